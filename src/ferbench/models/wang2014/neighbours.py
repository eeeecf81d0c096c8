"""The earlier method in Wang et al.'s Table 3: k-NN on concatenated features ranked by F."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from ferbench.models.fitting import Folds
from ferbench.models.wang2014.classifier import Blocks, Settings, WangClassifier, check_counts
from ferbench.models.wang2014.selection import InnerFold


def compute_log_votes(
    distances: np.ndarray, codes: np.ndarray, neighbour_counts: Sequence[int]
) -> np.ndarray:
    """Count the nearest neighbours' votes.

    A fractional bonus, too small to overturn a majority, breaks ties towards the nearest class.

    Parameters
    ----------
    distances
        (samples, training samples).
    codes
        Class indices of the training samples.
    neighbour_counts
        The values of k.

    Returns
    -------
    np.ndarray
        ``log(votes + 0.5)``, (values of k, samples, classes).
    """
    max_count = min(int(max(neighbour_counts)), distances.shape[1])
    # Only distances up to that of the last neighbour need sorting.
    radius = np.partition(distances, max_count - 1, axis=1)[:, [max_count - 1]]
    candidates = np.where(distances <= radius, distances, np.inf)
    nearest = codes[np.argsort(candidates, axis=1, kind="stable")[:, :max_count]]
    one_hot = np.eye(codes.max() + 1)[nearest]
    rank_weights = one_hot.shape[1] - np.arange(one_hot.shape[1])
    bonus = (one_hot * rank_weights[:, None]).max(axis=1) / (10 * one_hot.shape[1])
    return np.log([one_hot[:, : int(k)].sum(axis=1) + bonus + 0.5 for k in neighbour_counts])


class FeatureNeighbours(WangClassifier):
    """Euclidean k-NN on the best `kept` of all features.

    Parameters
    ----------
    kept, blocks, appearance
        See `WangClassifier`.
    neighbours
        Number of neighbours that vote.
    """

    tuned_parameter = "neighbours"
    prefers_large = True
    ranks_visible = True

    def __init__(
        self,
        kept: int = 30,
        neighbours: int = 5,
        blocks: Blocks = None,
        appearance: Settings = None,
    ) -> None:
        self.kept = kept
        self.neighbours = neighbours
        self.blocks = blocks
        self.appearance = appearance

    def tune(
        self, X: np.ndarray, y: np.ndarray, grid: Mapping[str, Sequence], folds: Folds
    ) -> Self:
        """Search and fit as `WangClassifier.tune` does, and keep `X` for the neighbour search."""
        super().tune(X, y, grid, folds)
        self.training_ = np.asarray(X)
        return self

    def _check_values(self, values: Sequence) -> None:
        check_counts(self.tuned_parameter, values)

    def _count_correct_by_candidate(
        self, folds: Iterable[InnerFold], widths: np.ndarray, values: Sequence
    ) -> np.ndarray:
        correct = np.zeros((len(widths), len(values)), int)
        for fold in folds:
            distances = np.zeros((len(fold.test), len(fold.train)))
            for row, (start, stop) in enumerate(zip([0, *widths[:-1]], widths, strict=True)):
                added = slice(start, stop)
                distances += cdist(fold.test[:, added], fold.train[:, added], "sqeuclidean")
                correct[row] += fold.count_correct(compute_log_votes(distances, fold.codes, values))
        return correct

    def _fit_selected(
        self, selected: np.ndarray, codes: np.ndarray, folds: Iterable[InnerFold]
    ) -> None:
        self.codes_ = codes

    def _score_selected(self, selected: np.ndarray) -> np.ndarray:
        training = self._standardize_selected(self._transform_inputs(self.training_))
        return compute_log_votes(
            self._compute_distances(selected, training), self.codes_, [self.neighbours]
        )[0]

    def _compute_distances(self, selected: np.ndarray, training: np.ndarray) -> np.ndarray:
        return cdist(selected, training, "sqeuclidean")
