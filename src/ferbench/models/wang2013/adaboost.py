"""AdaBoost on summary statistics of each landmark's displacement."""

from typing import Self

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted, validate_data

from ferbench.descriptors.trajectories import as_sequences
from ferbench.models.highest_score import HighestScore
from ferbench.models.wang2014.classifier import check_counts


def summarize_trajectories(rows: np.ndarray) -> np.ndarray:
    """Compute each coordinate's mean, standard deviation, minimum and maximum over time.

    Parameters
    ----------
    rows
        Rows of the ``trajectories`` descriptor, (samples, steps * coordinates).

    Returns
    -------
    np.ndarray
        (samples, 4 * coordinates), in float32 as scikit-learn's trees use.
    """
    sequences = as_sequences(rows)
    summaries = [statistic(sequences, axis=1) for statistic in (np.mean, np.std, np.min, np.max)]
    return np.hstack(summaries, dtype=np.float32)


def _export_stumps(booster: AdaBoostClassifier) -> np.ndarray:
    """Return (rounds, 4): feature, threshold, left vote and right vote. The weights sum to 1."""
    rows = []
    for stump, weight in zip(booster.estimators_, booster.estimator_weights_, strict=False):
        tree = stump.tree_
        signs = 2 * tree.value[:, 0].argmax(axis=1) - 1
        leaf_votes = signs[1:] if tree.node_count > 1 else signs[[0, 0]]
        rows.append([max(tree.feature[0], 0), tree.threshold[0], *weight * leaf_votes])
    return np.array(rows) / [1, 1, *[booster.estimator_weights_.sum()] * 2]


class BoostedStumps(HighestScore):
    """One-vs-rest discrete AdaBoost: the class with the largest weighted vote is predicted.

    Each stump chooses among sqrt(features) random features. Stumps are kept as arrays, so that a
    stored model holds no scikit-learn tree.

    Parameters
    ----------
    rounds
        Maximum number of stumps per class.
    random_state
        Seeds the feature sampling.
    """

    def __init__(self, rounds: int = 100, random_state: int = 0) -> None:
        self.rounds = rounds
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Fit one ensemble per class on rows `X` of the ``trajectories`` descriptor."""
        check_counts("rounds", [self.rounds])
        X, y = validate_data(self, X, y)
        self.classes_, features = np.unique(y), summarize_trajectories(X)
        self.stumps_ = [self._fit_stumps(features, y == label) for label in self.classes_]
        return self

    def _fit_stumps(self, features: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
        stump = DecisionTreeClassifier(max_depth=1, max_features="sqrt")
        booster = AdaBoostClassifier(
            stump, n_estimators=int(self.rounds), random_state=self.random_state
        )
        try:
            return _export_stumps(booster.fit(features, is_positive))
        except ValueError:  # Not even the first stump beats chance.
            return np.zeros((1, 4))

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        """Return the weighted votes, (samples, classes), in [-1, 1]."""
        check_is_fitted(self)
        features = summarize_trajectories(validate_data(self, X, reset=False))
        votes = [
            np.sum(np.where(features[:, column.astype(int)] <= threshold, below, above), axis=1)
            for column, threshold, below, above in (stumps.T for stumps in self.stumps_)
        ]
        return np.column_stack(votes)
