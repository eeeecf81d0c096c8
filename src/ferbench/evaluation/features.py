"""A method's view of a dataset: labelled rows, and their columns in the feature stores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ferbench.evaluation.splits import LabelledSample
from ferbench.io import feature_store

# Stores smaller than this are read once for all the folds of a job.
_MAX_CACHED_VALUES = 2**25


def get_part_columns(width: int, part: Sequence[int]) -> slice:
    """Return the columns that a `Part` takes of a descriptor.

    Parameters
    ----------
    width
        The descriptor's column count.
    part
        ``(start, stop, segment_count)``: a range of equal-width segments.

    Returns
    -------
    slice
        The columns.
    """
    start, stop, segment_count = part
    return slice(width * start // segment_count, width * stop // segment_count)


@dataclass
class FeatureBlock:
    """The columns that one descriptor, or part of one, gives a method."""

    name: str
    store: Path
    columns: slice
    digest: str
    samples: frozenset[str]
    settings: dict[str, Any]

    @classmethod
    def at(cls, path: Path, block: Mapping[str, Any]) -> FeatureBlock:
        """Verify a feature store and read its index.

        Parameters
        ----------
        path
            The store.
        block
            The block's ``name``, and under ``piece`` the `part` for `get_part_columns`.

        Returns
        -------
        FeatureBlock
            No feature values are kept in it.
        """
        feature_store.verify_checksum(path)
        index = feature_store.read_index(path)
        columns = get_part_columns(index.width, block["piece"])
        return cls(
            block["name"], path, columns, index.digest, frozenset(index.samples), index.parameters
        )

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.columns.stop - self.columns.start


def read_feature_matrix(blocks: Sequence[FeatureBlock], samples: Sequence[str]) -> np.ndarray:
    """Read and concatenate feature blocks.

    Parameters
    ----------
    blocks
        The blocks, in column order.
    samples
        Sample ids, in row order.

    Returns
    -------
    np.ndarray
        float32 (samples, features), with NaN where a store lacks a sample.
    """
    features = np.empty((len(samples), sum(block.width for block in blocks)), np.float32)
    start = 0
    for block in blocks:
        feature_store.read_features_into(
            block.store, samples, block.columns, features[:, start : start + block.width]
        )
        start += block.width
    return features


class FeatureTable:
    """Labelled rows with access to their features, which are cached if they are small.

    Parameters
    ----------
    blocks
        The method's feature blocks, in column order.
    rows
        The fields of each `LabelledSample`.
    """

    def __init__(self, blocks: Iterable[FeatureBlock], rows: Iterable[Sequence[Any]]) -> None:
        self.blocks, self.rows = list(blocks), [LabelledSample(*row) for row in rows]
        self._row_indices = {row.sample: index for index, row in enumerate(self.rows)}
        is_small = len(self.rows) * sum(block.width for block in self.blocks) <= _MAX_CACHED_VALUES
        self._cached_features = (
            read_feature_matrix(self.blocks, list(self._row_indices)) if is_small else None
        )

    @property
    def prediction_batch_size(self) -> int:
        """Rows per prediction batch. Bounds the memory of their features and of their kernel."""
        width = sum(block.width for block in self.blocks)
        return max(1, min(4000, 4 * _MAX_CACHED_VALUES // max(width, 1)))

    def has_all_descriptors(self, row: LabelledSample) -> bool:
        """Return whether every block has the sample."""
        return all(row.sample in block.samples for block in self.blocks)

    def has_any_descriptor(self, row: LabelledSample) -> bool:
        """Return whether any block has the sample. True if there are no blocks."""
        return not self.blocks or any(row.sample in block.samples for block in self.blocks)

    def features(self, rows: Sequence[LabelledSample]) -> np.ndarray:
        """Return float32 (rows, features), with NaN for missing descriptors."""
        if self._cached_features is None:
            return read_feature_matrix(self.blocks, [row.sample for row in rows])
        return self._cached_features[[self._row_indices[row.sample] for row in rows]]
