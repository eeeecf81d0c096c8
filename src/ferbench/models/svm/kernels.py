"""Squared distances and RBF kernels of scaled rows, without a scaled copy of the features."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.blas import dsyrk

_CHUNK_WIDTH = 512
"""Number of columns scaled at a time."""


def get_block_columns(blocks: Sequence[Sequence]) -> dict[str, slice]:
    """Map each descriptor's name to its column slice, given ``((name, width), ...)``."""
    stops = np.cumsum([width for _, width in blocks]).tolist()
    return {
        name: slice(stop - width, stop) for (name, width), stop in zip(blocks, stops, strict=True)
    }


def fit_range_scaling(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit the scaling ``(X - centre) * factor`` that maps each column to [-1, 1].

    Parameters
    ----------
    X
        Features, (samples, features).

    Returns
    -------
    centre, factor : np.ndarray
        float64, (features,). The factor of a constant column is 0.
    """
    low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
    return (low + high) / 2, np.divide(2, high - low, out=np.zeros_like(low), where=high > low)


def _scale_chunk(X: np.ndarray, centre: np.ndarray, factor: np.ndarray, start: int) -> np.ndarray:
    columns = slice(start, start + _CHUNK_WIDTH)
    scaled = X[:, columns].astype(np.float64, order="C")
    scaled -= centre[columns]
    scaled *= factor[columns]
    return scaled


def compute_pairwise_distances(X: np.ndarray, centre: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Compute squared Euclidean distances between the rows of ``(X - centre) * factor``.

    Parameters
    ----------
    X
        Features, (samples, features).
    centre, factor
        The scaling, (features,).

    Returns
    -------
    np.ndarray
        float64, (samples, samples).
    """
    upper = np.zeros((len(X), len(X)), order="F")
    for start in range(0, X.shape[1], _CHUNK_WIDTH):
        scaled = _scale_chunk(X, centre, factor, start)
        upper = dsyrk(-2.0, scaled.T, beta=1.0, c=upper, trans=1, overwrite_c=True)
    distances, norms = upper.T, upper.diagonal() / -2
    for row, norm in enumerate(norms):
        row_distances = np.maximum(distances[row, : row + 1] + (norms[: row + 1] + norm), 0)
        distances[row, : row + 1] = distances[: row + 1, row] = row_distances
    return distances


def compute_cross_distances(
    X: np.ndarray, training: np.ndarray, centre: np.ndarray, factor: np.ndarray
) -> np.ndarray:
    """Compute squared Euclidean distances from new rows to training rows, after scaling both.

    `X` is clipped to the training range. Otherwise a histogram bin that is almost constant in
    training would put a new sample far from every training sample, which inner folds cannot detect.

    Parameters
    ----------
    X
        Features, (samples, features).
    training
        Training features, (training samples, features).
    centre, factor
        The scaling, (features,).

    Returns
    -------
    np.ndarray
        float64, (samples, training samples).
    """
    distances = np.zeros((len(X), len(training)))
    left_norms, right_norms = np.zeros(len(X)), np.zeros(len(training))
    for start in range(0, X.shape[1], _CHUNK_WIDTH):
        left, right = (_scale_chunk(rows, centre, factor, start) for rows in (X, training))
        left.clip(right.min(axis=0), right.max(axis=0), out=left)
        left_norms += np.vecdot(left, left)
        right_norms += np.vecdot(right, right)
        distances += (-2 * left) @ right.T
    distances += left_norms[:, None]
    distances += right_norms
    return np.maximum(distances, 0, out=distances)


def compute_rbf(distances: np.ndarray, gamma: float, out: np.ndarray | None = None) -> np.ndarray:
    """Compute ``exp(-gamma * distances) - 1``.

    The offset does not change the SVM, and preserves precision at a very small `gamma`.

    Parameters
    ----------
    distances
        Squared distances.
    gamma
        Inverse kernel width.
    out
        Optional output array, which may be `distances`.

    Returns
    -------
    np.ndarray
        The kernel, with the shape of `distances`.
    """
    out = np.multiply(distances, -gamma, out=out)
    return np.expm1(out, out=out)


def select_complete_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows without NaN, and the boolean mask that selects them."""
    present = ~np.isnan(rows).any(axis=1)
    return rows if present.all() else rows[present], present


def impute_kernel_columns(kernel: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Fill the kernel's columns for missing samples with each row's mean.

    Parameters
    ----------
    kernel
        (rows, present samples).
    present
        Boolean mask of the samples that have a column, (samples,).

    Returns
    -------
    np.ndarray
        (rows, samples).
    """
    if present.all():
        return kernel
    imputed = np.repeat(kernel.mean(axis=1, keepdims=True), len(present), axis=1)
    imputed[:, present] = kernel
    return imputed
