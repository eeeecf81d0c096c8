"""Weights for several models' scores, fitted on held-out samples (Breiman's stacked regression).

Scores have the shape (models, samples, classes), with NaN where a model cannot score a sample.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

_SHRINKAGE = 40.0
"""Strength of the penalty towards equal weights. It is fixed, so it fades with more samples."""
_MIN_WEIGHT = 1e-6  # so that a zero-weight model decides when all others are NaN


def average_scores(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute the weighted mean over the models that scored each sample.

    Parameters
    ----------
    scores
        (models, samples, classes).
    weights
        (models,).

    Returns
    -------
    np.ndarray
        (samples, classes); zero for a sample that no model scored.
    """
    masked_weights = np.maximum(weights, _MIN_WEIGHT)[:, None, None] * ~np.isnan(scores)
    return np.nansum(masked_weights * scores, axis=0) / np.maximum(
        masked_weights.sum(axis=0), _MIN_WEIGHT
    )


class Stack(NamedTuple):
    """The result of `fit_stack`."""

    weights: np.ndarray
    """(models,): non-negative, summing to 1."""
    error: float
    """The residual sum of squares, including the shrinkage penalty."""


def fit_stack(scores: np.ndarray, targets: np.ndarray) -> Stack:
    """Fit non-negative weights whose combination of `scores` is closest to `targets`.

    Parameters
    ----------
    scores
        Held-out scores, (models, samples, classes).
    targets
        (samples, classes).

    Returns
    -------
    Stack
        The weights are equal if there are no samples.
    """
    uniform = np.full(len(scores), 1 / len(scores))
    scores = np.where(np.isnan(scores), average_scores(scores, uniform), scores)
    # An offset common to all classes of a sample carries no information.
    scores, targets = (array - array.mean(axis=-1, keepdims=True) for array in (scores, targets))
    penalty = np.sqrt(_SHRINKAGE) * np.eye(len(uniform))
    columns = scores.reshape(len(uniform), targets.size).T
    weights, residual = nnls(
        np.vstack([columns, penalty]), np.r_[targets.ravel(), penalty @ uniform]
    )
    return Stack(weights / weights.sum() if weights.any() else uniform, residual**2)
