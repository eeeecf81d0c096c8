"""Feature ranking by the one-way ANOVA F statistic, and per-fold feature selection."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ferbench.models.fitting import Folds


def compute_f_statistic(features: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Compute each column's ratio of between-class to within-class mean square.

    Parameters
    ----------
    features
        (samples, features).
    codes
        Class indices, (samples,). Every index up to the maximum must occur.

    Returns
    -------
    np.ndarray
        (features,); 0 for a constant column.
    """
    counts = np.bincount(codes)
    shifted = features - features[0]  # Avoids cancellation, and makes a constant column zero.
    means = (np.eye(len(counts))[codes].T @ shifted) / counts[:, None]
    between = counts @ (means - counts @ means / len(codes)) ** 2
    shifted -= means[codes]
    within = np.einsum("nd,nd->d", shifted, shifted)
    dof_ratio = max(len(codes) - len(counts), 1) / max(len(counts) - 1, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(between > 0, dof_ratio * between / within, 0.0)


def rank_features(features: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return column indices by descending F statistic. The sort is stable."""
    return np.argsort(-compute_f_statistic(features, codes), kind="stable")


def select_features(
    features: np.ndarray, codes: np.ndarray, fixed_count: int, kept_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Select the first `fixed_count` columns and the best `kept_count` others.

    Parameters
    ----------
    features
        (samples, features).
    codes
        Class indices from 0, (samples,).
    fixed_count, kept_count
        Numbers of columns that are always kept, and that are kept by rank.

    Returns
    -------
    columns, means, deviations : np.ndarray
        Index, mean and standard deviation (1 if constant) of each selected column.
    """
    columns = np.r_[
        :fixed_count, fixed_count + rank_features(features[:, fixed_count:], codes)[:kept_count]
    ]
    selected = features[:, columns]
    deviations = (selected - selected[0]).std(axis=0)
    return columns, selected.mean(axis=0), np.where(deviations > 0, deviations, 1.0)


@dataclass
class InnerFold:
    """One inner fold, ranked and standardised on its training set alone."""

    train: np.ndarray
    """(samples, selected features): the fixed columns, then the others, best first."""
    codes: np.ndarray
    """The training samples' classes, as indices into `present`."""
    present: np.ndarray
    """The class indices that occur in the training set."""
    test: np.ndarray
    test_codes: np.ndarray
    """The test samples' classes, as indices into all classes."""

    def count_correct(self, scores: np.ndarray) -> np.ndarray:
        """Count correct argmax predictions of `scores`, (..., test samples, present classes)."""
        return (self.present[scores.argmax(axis=-1)] == self.test_codes).sum(axis=-1)


def iter_inner_folds(
    features: np.ndarray, codes: np.ndarray, folds: Folds, fixed_count: int, kept_count: int
) -> Iterator[InnerFold]:
    """Yield an `InnerFold` for each of `folds`. See `select_features` for the other parameters."""
    for train, test in folds:
        present, fold_codes = np.unique(codes[train], return_inverse=True)
        columns, means, deviations = select_features(
            features[train], fold_codes, fixed_count, kept_count
        )
        scaled = (features[:, columns] - means) / deviations
        yield InnerFold(scaled[train], fold_codes, present, scaled[test], codes[test])
