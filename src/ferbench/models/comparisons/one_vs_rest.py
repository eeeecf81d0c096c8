"""One-vs-rest SVMs on a precomputed kernel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ferbench.models.calibration import fit_sharpness
from ferbench.models.fitting import Folds
from ferbench.models.svm import smo


class Solution(NamedTuple):
    """Fitted one-vs-rest SVMs. The class scores are ``kernel @ weights + intercepts``."""

    weights: np.ndarray
    """(samples, classes)"""
    intercepts: np.ndarray
    cost: float
    sharpness: float | None
    """Inverse temperature, fitted on the inner folds; None without folds."""


def _fit_svms(
    kernel: np.ndarray, codes: np.ndarray, costs: Sequence[float], rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit on `rows`. Return weights (costs, samples, classes), intercepts (costs, 1, classes)."""
    weights = np.zeros((len(costs), len(codes), codes.max() + 1))
    intercepts = np.full((len(costs), 1, codes.max() + 1), -1.0)
    for code in np.unique(codes[rows]):
        machines = smo.fit_machines(kernel, codes != code, costs, rows)
        weights[:, machines.rows, code] = machines.alphas[:, -1] - machines.alphas[:, 0]
        intercepts[:, 0, code] = machines.intercepts[:, 0, -1]
    return weights, intercepts


def tune_svms(
    kernel: np.ndarray, codes: np.ndarray, costs: Sequence[float], folds: Folds
) -> Solution:
    """Choose C on the inner folds, then fit on all samples.

    Parameters
    ----------
    kernel
        (samples, samples).
    codes
        Class indices from 0, (samples,).
    costs
        Ascending candidate values of C.
    folds
        ``(train_indices, test_indices)`` of each inner fold. May be empty.

    Returns
    -------
    Solution
        At the smallest C with the best pooled accuracy.
    """
    scores, test_codes = [np.empty((len(costs), 0, codes.max() + 1))], [codes[:0]]
    for rows, test in folds:
        weights, intercepts = _fit_svms(kernel, codes, costs, rows)
        scores.append(kernel[test] @ weights + intercepts)
        test_codes.append(codes[test])
    held_out, y_true = np.concatenate(scores, axis=1), np.concatenate(test_codes)
    best_index = (held_out.argmax(axis=-1) == y_true).sum(axis=1).argmax()
    sharpness = fit_sharpness(held_out[best_index], y_true) if folds else None
    weights, intercepts = _fit_svms(kernel, codes, [costs[best_index]], np.arange(len(codes)))
    return Solution(weights[0], intercepts[0, 0], costs[best_index], sharpness)
