"""AdaLBP, after Zhao et al. 2011: LBP-TOP with a learnt weight for each block on each plane."""

from typing import Any, Self

import numba
import numpy as np
from sklearn.utils.validation import validate_data

from ferbench.core.errors import FerbenchError
from ferbench.descriptors.lbp import BINS
from ferbench.models.comparisons.base import Grid
from ferbench.models.comparisons.chi_square import compute_chi_square
from ferbench.models.fitting import Folds
from ferbench.models.svm.rbf import RbfSvm

_MAX_PAIRWISE_SAMPLES = 500
"""Samples whose pairwise distances give the weights. A larger training set is subsampled."""


@numba.njit(cache=True)
def _accumulate_moments(slices: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return (count | sum | sum of squares, within | between classes, slices) of distances."""
    moments = np.zeros((3, 2, slices.shape[1]))
    for first in range(len(slices)):
        for second in range(first):
            is_between_class = int(codes[first] != codes[second])
            for index in range(slices.shape[1]):
                distance = compute_chi_square(slices[first, index], slices[second, index])
                moments[0, is_between_class, index] += 1
                moments[1, is_between_class, index] += distance
                moments[2, is_between_class, index] += distance * distance
    return moments


def compute_fisher_weights(slices: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Weight each slice by Fisher's criterion for within-class and between-class distances.

    Parameters
    ----------
    slices
        float32 histograms, (samples, slices, 59).
    codes
        Class indices from 0, (samples,).

    Returns
    -------
    np.ndarray
        (slices,), with mean 1. A slice whose within-class distances are the larger gets 0. If all
        weights would be 0, all are 1.
    """
    counts, sums, squares = _accumulate_moments(slices, codes)
    means = sums / np.maximum(counts, 1)
    variances = squares / np.maximum(counts, 1) - means**2
    weights = np.maximum(means[1] - means[0], 0) ** 2 / (variances.sum(axis=0) + 1e-12)
    return weights / weights.mean() if weights.any() else np.ones_like(weights)


class WeightedSlices(RbfSvm):
    """An `RbfSvm` whose squared distance weights each 59-bin histogram by Fisher's criterion."""

    def tune(self, X: np.ndarray, y: np.ndarray, grid: Grid, folds: Folds) -> Self:
        """Fit the slice weights, then search and fit as `RbfSvm.tune` does."""
        X, y = validate_data(self, X, y)
        if X.shape[1] % BINS:
            raise FerbenchError(f"Rows of {X.shape[1]} values are not LBP histograms.")
        rows = np.sort(
            np.random.default_rng(self.random_state).permutation(len(X))[:_MAX_PAIRWISE_SAMPLES]
        )
        slices = X[rows].astype(np.float32, copy=False).reshape(len(rows), -1, BINS)
        self.slice_weights_ = compute_fisher_weights(
            slices, np.unique(y, return_inverse=True)[1][rows]
        )
        super().tune(X, y, grid, folds)
        self.sharpness_ = None  # overestimated: the weights used the inner folds' labels
        return self

    def _get_column_weights(self, alpha: float | None) -> np.ndarray:
        return super()._get_column_weights(alpha) * np.repeat(np.sqrt(self.slice_weights_), BINS)

    def summary(self) -> dict[str, Any]:
        """Return the SVM's summary and the slice weights."""
        return super().summary() | {"slice_weights": self.slice_weights_.round(3).tolist()}
