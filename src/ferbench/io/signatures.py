"""A shard's signatures for the leak audit, stored separately so that the shard can be deleted."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ferbench.io.files import write_atomically


def write_signatures(path: Path, signatures: Mapping[str, np.ndarray]) -> None:
    """Write each sample's signature rows, concatenated along axis 0, to an ``.npz`` atomically."""
    rows = np.concatenate([*signatures.values()]) if signatures else np.empty(0)
    ends = np.cumsum([len(signature) for signature in signatures.values()], dtype=int)
    with write_atomically(path) as temporary_path:
        np.savez(temporary_path, sample=np.array([*signatures], str), ends=ends, rows=rows)


def read_signatures(path: Path) -> dict[str, np.ndarray]:
    """Read the signature rows that `write_signatures` wrote, by sample id."""
    with np.load(path) as file:
        return dict(
            zip(file["sample"].tolist(), np.split(file["rows"], file["ends"]), strict=False)
        )
