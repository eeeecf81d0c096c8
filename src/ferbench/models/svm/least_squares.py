"""The exact least-squares SVM (Suykens and Vandewalle 1999), with closed-form cross-validation.

Each class is regressed one-vs-rest with the ridge penalty 1 / (2 C). If A is the inverse of the
system matrix, the held-out scores of the samples i are ``y[i] - A[i, i]^-1 (A y)[i]``.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri

_INTERCEPT = 10.0  # added to the kernel, so that the intercept is almost unpenalised
_MIN_RIDGE = 1e-8  # duplicate samples make the kernel singular


def encode_targets(codes: np.ndarray, class_count: int) -> np.ndarray:
    """Encode class indices as (samples, classes): 1 for the true class and -1 for the others."""
    return 2 * np.eye(class_count)[codes] - 1


def fit_coefficients(
    kernel: np.ndarray, targets: np.ndarray, cost: float, held_out: Sequence[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Solve the least-squares SVM and cross-validate it.

    Parameters
    ----------
    kernel
        (samples, samples).
    targets
        (samples, classes), from `encode_targets`.
    cost
        The regularisation parameter C.
    held_out
        Row indices of each test fold.

    Returns
    -------
    coefficients : np.ndarray
        (samples, classes), fitted on all samples.
    held_out_scores : list of np.ndarray
        For each fold, its (rows, classes) scores from the SVM fitted on all other rows.
    """
    system = kernel + _INTERCEPT
    system[np.diag_indices_from(system)] += max(1 / (2 * cost), _MIN_RIDGE)
    factor = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
    inverse_factor = dtrtri(factor, lower=True, overwrite_c=True)[0]
    coefficients, held_out_scores = inverse_factor.T @ (inverse_factor @ targets), []
    for rows in held_out:
        columns = inverse_factor[:, rows]
        held_out_scores.append(
            targets[rows] - np.linalg.solve(columns.T @ columns, coefficients[rows])
        )
    return coefficients, held_out_scores


def compute_scores(kernel: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return (samples, classes) scores from a (samples, training samples) kernel."""
    return kernel @ coefficients + _INTERCEPT * coefficients.sum(axis=0)
