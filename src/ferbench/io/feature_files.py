"""Externally computed features, keyed by sample id: a table, an ``.npz`` or an HDF5 file."""

import logging
import re
import textwrap
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ferbench.core.errors import FerbenchError
from ferbench.io.tables import raise_if_problems, read_table

# A table of features often repeats the manifest, and a numeric label must not become a feature.
_METADATA_COLUMN = re.compile(
    r"sample|path|fold|split|synthetic|index|unnamed:.*|y_true"
    r"|(subject|label|class|emotion|expression|target)(_id)?"
)
log = logging.getLogger("ferbench")

IdsAndVectors = tuple[list[str], Sequence[Any]]


def _read_feature_table(path: Path) -> IdsAndVectors:
    problems: list[str] = []
    rows = read_table(path, ("sample",), problems)
    columns = [name for name in rows[0] if not _METADATA_COLUMN.fullmatch(name)]
    log.info(
        "%s: %d features, %s", path.name, len(columns), textwrap.shorten(", ".join(columns), 200)
    )
    cells = [row[name] for row in rows for name in columns]
    has_decimal_comma = not any("." in cell for cell in cells)
    vectors = np.empty((len(rows), len(columns)))
    for row, vector in zip(rows, vectors, strict=True):
        for index, name in enumerate(columns):
            try:
                vector[index] = float(
                    row[name].replace(",", ".") if has_decimal_comma else row[name]
                )
            except ValueError:
                problems.append(f"row {row.number}: '{row[name]}' under '{name}' is not a number")
                break
    raise_if_problems(path, problems)
    return [row["sample"] for row in rows], list(vectors)


def _read_feature_arrays(path: Path, arrays: Mapping[str, Any]) -> IdsAndVectors:
    """Read the arrays ``sample`` and ``features``, as in a feature store, or one per sample."""
    if not {"sample", "features"} <= arrays.keys():
        return list(arrays), [array[()] for array in arrays.values()]
    ids = [
        sample.decode() if isinstance(sample, bytes) else str(sample)
        for sample in arrays["sample"][()]
    ]
    if len(ids) != len(arrays["features"]):
        raise FerbenchError(f"{path} has {len(ids)} ids for {len(arrays['features'])} rows.")
    return ids, arrays["features"][()]


def _read_vectors(path: Path) -> IdsAndVectors:
    try:
        if path.suffix.lower() == ".npz":
            with np.load(path, allow_pickle=False) as archive:
                return _read_feature_arrays(path, dict(archive))
        if path.suffix.lower() in (".h5", ".hdf5"):
            with h5py.File(path, "r", locking=False) as file:
                items: dict[str, Any] = {}
                file.visititems(items.__setitem__)
                return _read_feature_arrays(
                    path,
                    {name: item for name, item in items.items() if isinstance(item, h5py.Dataset)},
                )
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise FerbenchError(f"{path} cannot be read as plain arrays: {error}") from None
    return _read_feature_table(path)


def read_feature_file(path: Path, samples: Sequence[str]) -> dict[str, Any]:
    """Read externally computed feature vectors.

    Parameters
    ----------
    path : Path
        A table with a column ``sample``, an ``.npz`` file or an HDF5 file.
    samples : Sequence[str]
        The dataset's sample ids. The file must contain at least one of them.

    Returns
    -------
    dict[str, Any]
        The unvalidated vector of every sample id in the file.
    """
    ids, vectors = _read_vectors(path)
    raise_if_problems(
        path,
        [
            f"sample '{sample}' occurs {count} times"
            for sample, count in Counter(ids).items()
            if count > 1
        ],
    )
    if set(ids).isdisjoint(samples):
        raise FerbenchError(
            f"{path} names none of the dataset's samples: its ids are like {ids[:1]}, and the "
            f"dataset's like {samples[:1]}. They must be those of samples.tsv."
        )
    return dict(zip(ids, vectors, strict=True))
