"""Labelled face images for a network, read lazily from a pixel store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ferbench.io import store

_MAX_CACHED_BYTES = 2**30
"""A larger store is read from disk on each access."""


@dataclass
class Samples:
    """A sequence of (faces, label). It serves as a PyTorch dataset, with any number of workers."""

    store: Path
    shape: tuple[int, ...]
    """(frames, size, size, channels)."""
    classes: list[str]
    ids: list[str]
    subjects: list[str]
    """Empty strings where the subject is unknown."""
    labels: np.ndarray
    """int64: indices into `classes`."""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        return self.faces([index])[0], int(self.labels[index])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_pixels"}

    @cached_property
    def _pixels(self) -> tuple[Any, np.ndarray]:
        """The pixel table, in memory if it is small, and each sample's row index in it."""
        with store.open_validated(self.store, "features") as file:
            row_indices = {
                sample: row for row, sample in enumerate(store.read_strings(file, "sample"))
            }
            rows = np.array([row_indices[sample] for sample in self.ids], int)
            if file["features"].size <= _MAX_CACHED_BYTES:
                return file["features"][()][rows], np.arange(len(rows))
        return store.open_file(self.store)["features"], rows

    def faces(self, indices: Sequence[int] | np.ndarray) -> np.ndarray:
        """Read face images.

        Parameters
        ----------
        indices
            Indices of samples.

        Returns
        -------
        np.ndarray
            uint8 (samples, frames, size, size, channels), RGB or greyscale.
        """
        table, rows = self._pixels
        return np.array([table[row] for row in rows[indices]], np.uint8).reshape(-1, *self.shape)

    def batches(
        self, size: int, seed: int | Sequence[int] | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Iterate over every sample once, in batches of nearly equal length.

        Parameters
        ----------
        size
            Maximum batch size.
        seed
            Shuffles the samples, unless it is None.

        Returns
        -------
        Iterator
            ``(faces, labels)`` of each batch.
        """
        count = len(self)
        order = np.arange(count) if seed is None else np.random.default_rng(seed).permutation(count)
        for indices in np.array_split(order, -(-count // size)) if count else ():
            yield self.faces(indices), self.labels[indices]
