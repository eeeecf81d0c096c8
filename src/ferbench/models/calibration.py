"""Class probabilities from any classifier's scores, by temperature scaling (Guo et al. 2017).

Only the inverse temperature ("sharpness") is fitted. It is positive, so the ranking of the classes,
and hence the predicted label, is unchanged.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from ferbench.core.errors import InvalidScoresError

_PREDICTED_CLASS_MARGIN = 1e-4
"""In log odds: large enough to be visible at the precision of ``predictions.tsv``."""


def _check_scores(estimator: Any, scores: np.ndarray) -> np.ndarray:
    """Return `scores`, or raise if a row has NaN, +inf, or -inf for every class."""
    if invalid_count := int((~np.isfinite(scores.max(axis=1))).sum()):
        raise InvalidScoresError(
            f"{type(estimator).__name__} returned NaN or infinite scores, or negative "
            f"probabilities, for {invalid_count} of {len(scores)} samples."
        )
    return scores


def _predict_class_codes(estimator: Any, X: np.ndarray, class_count: int) -> np.ndarray:
    """NumPy would broadcast or wrap around anything but one class code for each sample."""
    codes = np.asarray(estimator.predict(X))
    if codes.shape != (len(X),) or not np.isin(codes, np.arange(class_count)).all():
        raise InvalidScoresError(
            f"{type(estimator).__name__}.predict must return {len(X)} class codes from 0 to "
            f"{class_count - 1}, got shape {codes.shape} and values {np.unique(codes)[:5]}."
        )
    return codes.astype(int)


def compute_class_scores(estimator: Any, X: np.ndarray) -> np.ndarray:
    """Compute validated class scores with any classifier.

    Parameters
    ----------
    estimator
        A fitted classifier. The first available of ``class_scores``, ``predict_proba``,
        ``decision_function`` and ``predict`` is used.
    X
        Features, (samples, features).

    Returns
    -------
    np.ndarray
        Scores on a log scale, (samples, classes). Higher is more likely.
    """
    return _check_scores(estimator, _compute_scores(estimator, X))


def _compute_scores(estimator: Any, X: np.ndarray) -> np.ndarray:
    if hasattr(estimator, "class_scores"):
        return np.asarray(estimator.class_scores(X), float)
    if hasattr(estimator, "predict_proba"):
        return np.log(estimator.predict_proba(X) + 1e-6)
    if hasattr(estimator, "decision_function"):
        scores = estimator.decision_function(X)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    return (estimator.predict(X)[:, None] == estimator.classes_).astype(float)


def fit_sharpness(scores: np.ndarray, y: np.ndarray) -> float:
    """Fit the inverse temperature that minimises the log loss on held-out scores.

    As in Platt scaling, the targets are smoothed, so that a small set without errors does not yield
    probabilities of 0 and 1.

    Parameters
    ----------
    scores
        Held-out scores, (samples, classes).
    y
        True class indices, (samples,).

    Returns
    -------
    float
        The positive factor to apply to the scores before the softmax.
    """
    sample_count, class_count = scores.shape
    targets = np.full(scores.shape, 1 / (sample_count + class_count))
    targets[np.arange(sample_count), y] = (sample_count + 1) / (sample_count + class_count)

    # Scores have an arbitrary scale. The lower bound keeps the probabilities distinguishable.
    scale = float(np.median(np.ptp(scores, axis=1))) or 1.0

    def compute_loss(log_sharpness: float) -> float:
        return -(targets * log_softmax(scores / scale * np.exp(log_sharpness), axis=1)).sum()

    return float(np.exp(minimize_scalar(compute_loss, bounds=(-4, 7), method="bounded").x)) / scale


def predict_probabilities(estimator: Any, X: np.ndarray, sharpness: float) -> np.ndarray:
    """Compute calibrated class probabilities.

    Parameters
    ----------
    estimator
        A fitted classifier whose labels are class indices.
    X
        Features, (samples, features).
    sharpness
        Inverse temperature, from `fit_sharpness`.

    Returns
    -------
    np.ndarray
        (samples, classes). The predicted class has the highest probability.
    """
    scores = _check_scores(estimator, sharpness * compute_class_scores(estimator, X).astype(float))
    if not getattr(estimator, "predicts_highest_score", False):
        # A cyclic or tied one-vs-one vote may select a class without the highest score.
        codes = _predict_class_codes(estimator, X, scores.shape[1])
        scores[np.arange(len(X)), codes] = scores.max(axis=1) + _PREDICTED_CLASS_MARGIN
    return softmax(scores, axis=1)
