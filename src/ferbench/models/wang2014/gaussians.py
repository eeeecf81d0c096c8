"""Wang et al.'s Bayesian networks as array functions (their equations 5 to 10)."""

import numpy as np
from scipy.linalg import solve_triangular

# Added to the variances of standardised features, so that a class with fewer samples than
# features has a density even without shrinkage.
VARIANCE_FLOOR = 1e-9


def estimate_class_moments(features: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Estimate each class's prior and Gaussian by maximum likelihood.

    Parameters
    ----------
    features
        (samples, features).
    codes
        Class indices, (samples,). Every index up to the maximum must occur.

    Returns
    -------
    priors, means, covariances : np.ndarray
        (classes,), (classes, features) and (classes, features, features).
    """
    class_rows = [features[codes == code] for code in range(codes.max() + 1)]
    means = np.array([rows.mean(axis=0) for rows in class_rows])
    centred = [rows - mean for rows, mean in zip(class_rows, means, strict=True)]
    covariances = np.array([rows.T @ rows / len(rows) for rows in centred])
    return np.bincount(codes) / len(codes), means, covariances


def shrink_covariances(covariances: np.ndarray, priors: np.ndarray, shrinkage: float) -> np.ndarray:
    """Shrink each class's covariance towards the diagonal of pooled within-class variances.

    Parameters
    ----------
    covariances
        (classes, features, features).
    priors
        (classes,).
    shrinkage
        Weight of the pooled diagonal, in [0, 1].

    Returns
    -------
    np.ndarray
        The shrunk covariances, with `VARIANCE_FLOOR` added to the diagonal.
    """
    pooled = priors @ np.diagonal(covariances, axis1=1, axis2=2)
    return (1 - shrinkage) * covariances + np.diag(shrinkage * pooled + VARIANCE_FLOOR)


def compute_prefix_log_densities(
    features: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> np.ndarray:
    """Compute each class's log density of the first k features, for every k.

    The Cholesky factor of a leading block is the leading block of the factor, so one factorisation
    serves every k.

    Parameters
    ----------
    features
        (samples, features).
    means, covariances
        (classes, features) and (classes, features, features).

    Returns
    -------
    np.ndarray
        (features + 1, samples, classes), indexed by k.
    """
    terms = np.zeros((features.shape[1] + 1, len(features), len(means)))
    for code, factor in enumerate(np.linalg.cholesky(covariances)):
        whitened = solve_triangular(
            factor, (features - means[code]).T, lower=True, check_finite=False
        )
        scale = np.log(np.diagonal(factor) * np.sqrt(2 * np.pi))
        terms[1:, :, code] = -0.5 * whitened**2 - scale[:, None]
    return terms.cumsum(axis=0)


def compute_marginal_log_densities(
    features: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> np.ndarray:
    """Compute each class's log density, marginalising over each row's NaN features.

    Parameters
    ----------
    features
        (samples, features).
    means, covariances
        (classes, features) and (classes, features, features).

    Returns
    -------
    np.ndarray
        (samples, classes).
    """
    densities = np.zeros((len(features), len(means)))
    patterns, pattern_indices = np.unique(~np.isnan(features), axis=0, return_inverse=True)
    for index, observed in enumerate(patterns):
        rows = pattern_indices == index
        if observed.any():
            marginal = means[:, observed], covariances[:, observed][:, :, observed]
            densities[rows] = compute_prefix_log_densities(features[rows][:, observed], *marginal)[
                -1
            ]
    return densities


def estimate_decision_table(
    densities: np.ndarray, priors: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """Estimate P(decision | class) for one modality's classifier (equation 8).

    Parameters
    ----------
    densities
        Log densities, (..., samples, classes).
    priors
        (classes,).
    codes
        Class indices from 0, (samples,).

    Returns
    -------
    np.ndarray
        (..., class, decision).
    """
    identity = np.eye(len(priors))
    counts = identity[codes].T @ identity[(densities + np.log(priors)).argmax(axis=-1)]
    return counts / counts.sum(axis=-1, keepdims=True)


def compute_log_evidence(densities: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Compute one modality's factor of equation 9, sum(P(decision | class) P(F | decision)).

    Parameters
    ----------
    densities
        Log densities, (..., samples, classes). They are 0 for a missing recording, which gives a
        factor of 1.
    table
        (..., class, decision), from `estimate_decision_table`.

    Returns
    -------
    np.ndarray
        The log of the factor, (..., samples, classes).
    """
    with np.errstate(divide="ignore"):
        terms = densities[..., :, None, :] + np.log(table)[..., None, :, :]
    peak = terms.max(axis=-1)
    return peak + np.log(np.exp(terms - peak[..., None]).sum(axis=-1))
