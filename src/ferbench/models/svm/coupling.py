"""Class probabilities from one-against-one decision values."""

import numba
import numpy as np

_MIN_PROBABILITY = 1e-7


@numba.njit(cache=True)
def _compute_cross_entropy(
    values: np.ndarray, targets: np.ndarray, slope: float, offset: float
) -> float:
    total = 0.0
    for i in range(len(values)):
        logit = slope * values[i] + offset
        total += max(logit, 0.0) + np.log1p(np.exp(-abs(logit))) - targets[i] * logit
    return total


@numba.njit(cache=True)
def fit_sigmoid(values: np.ndarray, positive: np.ndarray) -> tuple[float, float]:
    """Fit Platt scaling by damped Newton steps on the cross-entropy with smoothed targets.

    Parameters
    ----------
    values
        Decision values, (samples,).
    positive
        Boolean mask of the positive samples, (samples,).

    Returns
    -------
    slope, offset : float
        ``P(positive) = 1 / (1 + exp(-(slope * value + offset)))``.
    """
    positive_count, negative_count = positive.sum(), len(positive) - positive.sum()
    targets = np.where(
        positive, (positive_count + 1) / (positive_count + 2), 1 / (negative_count + 2)
    )
    slope, offset = 0.0, np.log((positive_count + 1) / (negative_count + 1))
    loss = _compute_cross_entropy(values, targets, slope, offset)
    for _ in range(100):
        slope_gradient = offset_gradient = cross_hessian = 0.0
        slope_hessian = offset_hessian = 1e-12
        for i in range(len(values)):
            probability = 1 / (1 + np.exp(-(slope * values[i] + offset)))
            weight = probability * (1 - probability)
            slope_gradient += (probability - targets[i]) * values[i]
            offset_gradient += probability - targets[i]
            slope_hessian += weight * values[i] ** 2
            cross_hessian += weight * values[i]
            offset_hessian += weight
        determinant = slope_hessian * offset_hessian - cross_hessian**2
        if max(abs(slope_gradient), abs(offset_gradient)) < 1e-5 or determinant <= 0:
            break
        slope_step = (
            cross_hessian * offset_gradient - offset_hessian * slope_gradient
        ) / determinant
        offset_step = (
            cross_hessian * slope_gradient - slope_hessian * offset_gradient
        ) / determinant
        for _ in range(30):
            trial_loss = _compute_cross_entropy(
                values, targets, slope + slope_step, offset + offset_step
            )
            if trial_loss < loss:
                break
            slope_step, offset_step = slope_step / 2, offset_step / 2
        else:
            break
        slope, offset, loss = slope + slope_step, offset + offset_step, trial_loss
    return slope, offset


@numba.njit(cache=True)
def fit_sigmoids(values: np.ndarray, codes: np.ndarray, class_count: int) -> np.ndarray:
    """Fit Platt scaling for each pair of classes, with non-negative slopes.

    Uninformative held-out decisions correlate negatively with the true labels, because a fold that
    tests more of a class trains on less of it. That does not generalise to new samples.

    Parameters
    ----------
    values
        Decision values, (samples, pairs). Pairs are ordered (0, 1), (0, 2), ...
    codes
        Class indices from 0, (samples,).
    class_count
        Number of classes.

    Returns
    -------
    np.ndarray
        Slopes and offsets, (pairs, 2).
    """
    sigmoids = np.empty((values.shape[1], 2))
    pair = 0
    for first in range(class_count):
        for second in range(first + 1, class_count):
            rows = np.flatnonzero((codes == first) | (codes == second))
            sigmoids[pair] = fit_sigmoid(values[rows, pair], codes[rows] == first)
            if sigmoids[pair, 0] < 0:
                sigmoids[pair] = fit_sigmoid(np.zeros(len(rows)), codes[rows] == first)
            pair += 1
    return sigmoids


def couple_probabilities(pairwise: np.ndarray, class_count: int) -> np.ndarray:
    """Combine pairwise probabilities by the second method of Wu, Lin and Weng 2004.

    It minimises the sum of (r_ji p_i - r_ij p_j)^2 subject to the p summing to 1, which is one
    linear system per sample.

    Parameters
    ----------
    pairwise
        Estimates r_ij of P(i | i or j) for i < j, (samples, pairs).
    class_count
        Number of classes.

    Returns
    -------
    np.ndarray
        Class probabilities, (samples, classes).
    """
    first, second = np.triu_indices(class_count, 1)
    ratios = np.zeros((len(pairwise), class_count, class_count))
    ratios[:, first, second] = pairwise.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    ratios[:, second, first] = 1 - ratios[:, first, second]
    system = np.ones((len(pairwise), class_count + 1, class_count + 1))
    system[:, :-1, :-1] = -ratios * ratios.transpose(0, 2, 1)
    system[:, range(class_count), range(class_count)] = (ratios**2).sum(axis=1)
    system[:, -1, -1] = 0
    return np.linalg.solve(system, np.eye(class_count + 1)[-1])[:, :-1].clip(0, 1)


def compute_probabilities(values: np.ndarray, sigmoids: np.ndarray, class_count: int) -> np.ndarray:
    """Convert one-vs-one decision values to class probabilities.

    Parameters
    ----------
    values
        Decision values, (samples, pairs).
    sigmoids
        (pairs, 2), from `fit_sigmoids`.
    class_count
        Number of classes.

    Returns
    -------
    np.ndarray
        (samples, classes).
    """
    logits = values * sigmoids[:, 0] + sigmoids[:, 1]
    return couple_probabilities(0.5 + 0.5 * np.tanh(logits / 2), class_count)
