"""Feature permutations that are equivalent to mirroring the face."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ferbench.descriptors.lbp import BIN_OF_CODE, BINS


def _get_lbp_permutation(column_count: int, row_count: int, reflects_bits: bool) -> np.ndarray:
    bins = np.arange(BINS)
    if reflects_bits:  # the neighbour at p eighths of a turn moves to 4 - p
        codes = np.arange(256)
        bins[BIN_OF_CODE] = BIN_OF_CODE[sum((codes >> p & 1) << (4 - p) % 8 for p in range(8))]
    return (
        np.arange(row_count * column_count * BINS)
        .reshape(row_count, column_count, BINS)[:, ::-1, bins]
        .ravel()
    )


def _get_gabor_permutation(
    column_count: int, row_count: int, scales: int, orientations: int
) -> np.ndarray:
    columns = np.arange(scales * row_count * column_count * orientations)
    return columns.reshape(scales, row_count, column_count, -1)[
        :, :, ::-1, -np.arange(orientations)
    ].ravel()


def get_mirror_permutation(
    name: str, feature_count: int, settings: Mapping[str, Any] | None = None
) -> np.ndarray | None:
    """Return the indices for which ``vector[indices]`` describes the mirrored face.

    Parameters
    ----------
    name : str
        The descriptor's name.
    feature_count : int
        The length of its vectors.
    settings : Mapping[str, Any] | None
        Its settings, if they are not the defaults. They cannot be inferred from
        ``feature_count``: 9 x 8 blocks give as many values as 8 x 9.

    Returns
    -------
    ndarray of int, shape (feature_count,), or None
        None if the descriptor has no such permutation, or the settings give another length.
    """
    settings = settings or {}
    match name:
        case "lbp" | "lbp_xy" | "lbp_xt" | "lbp_yt":
            column_count, row_count = settings.get("blocks", (8, 9))
            order = _get_lbp_permutation(column_count, row_count, reflects_bits=name != "lbp_yt")
        case "gabor":
            column_count, row_count = settings.get("blocks", (8, 8))
            order = _get_gabor_permutation(
                column_count, row_count, settings.get("scales", 5), settings.get("orientations", 8)
            )
        case "geometry_shape" | "geometry_change":
            order = np.roll(np.arange(feature_count), feature_count // 2)
        case _:
            return None
    return order if len(order) == feature_count else None
