"""Wang et al.'s linear SVMs: single modality, feature fusion and decision fusion."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ferbench.models.fitting import Folds
from ferbench.models.svm import smo
from ferbench.models.svm.coupling import compute_probabilities, fit_sigmoids
from ferbench.models.wang2014.classifier import Blocks, Settings, WangClassifier
from ferbench.models.wang2014.selection import InnerFold

_FALLBACK_FOLD_COUNT = 5


def _fit_hyperplanes(features: np.ndarray, codes: np.ndarray, cost: float) -> np.ndarray:
    """Return (features + 1, classes, classes): each class pair's weights, then its intercept."""
    machines = smo.fit_machines(features @ features.T, codes, [cost])
    intercepts = machines.intercepts
    return np.concatenate([machines.compute_decisions(features.T)[0] - intercepts, intercepts])


def _compute_decisions(features: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Return (samples, classes, classes): entry [a, b] is positive when a is preferred to b."""
    return np.tensordot(features, planes[:-1], 1) + planes[-1]


def _count_votes(decisions: np.ndarray) -> np.ndarray:
    """Return (..., classes): the votes, plus a tie-breaker in (-1/3, 1/3) from summed margins."""
    margins = decisions.sum(axis=-1)
    return (decisions > 0).sum(axis=-1) + margins / (3 * (np.abs(margins) + 1))


def _iter_decisions_by_width(
    fold: InnerFold, start: int, stops: Sequence[int] | np.ndarray, costs: Sequence[float]
) -> Iterator[np.ndarray]:
    """For each stop, yield (costs, test samples, classes, classes) decisions on columns start:stop.

    A linear kernel is a sum over features, so each step adds only the new columns to it.
    """
    kernel = np.zeros((len(fold.train), len(fold.train)))
    for begin, stop in zip([start, *stops[:-1]], stops, strict=True):
        added = fold.train[:, begin:stop]
        kernel += added @ added.T.copy()  # NumPy's symmetric product is slower for few columns.
        machines = smo.fit_machines(kernel, fold.codes, costs)
        yield machines.compute_decisions(fold.test[:, start:stop] @ fold.train[:, start:stop].T)


class FeatureSVM(WangClassifier):
    """A linear one-vs-one SVM on the standardised features.

    Parameters
    ----------
    kept, blocks, appearance
        See `WangClassifier`.
    C
        Regularisation parameter.
    """

    tuned_parameter = "C"

    def __init__(
        self, kept: int = 55, C: float = 0.1, blocks: Blocks = None, appearance: Settings = None
    ) -> None:
        self.kept = kept
        self.C = C
        self.blocks = blocks
        self.appearance = appearance

    def _count_correct_by_candidate(
        self, folds: Iterable[InnerFold], widths: np.ndarray, values: Sequence
    ) -> np.ndarray:
        correct = np.zeros((len(widths), len(values)), int)
        for fold in folds:
            correct += fold.count_correct(
                _count_votes(np.array([*_iter_decisions_by_width(fold, 0, widths, values)]))
            )
        return correct

    def _fit_selected(
        self, selected: np.ndarray, codes: np.ndarray, folds: Iterable[InnerFold]
    ) -> None:
        self.planes_ = _fit_hyperplanes(selected, codes, self.C)

    def _score_selected(self, selected: np.ndarray) -> np.ndarray:
        return _count_votes(_compute_decisions(selected, self.planes_))


class DecisionSVM(WangClassifier):
    """One linear SVM per modality, and a third on their class probabilities.

    The sigmoids and the third SVM are fitted on out-of-fold decisions, because decisions on
    training samples are overconfident, especially after feature selection.

    Parameters
    ----------
    kept, blocks, appearance
        See `WangClassifier`.
    C, fusion_C
        Regularisation parameters of the modalities' SVMs and of the third SVM.
    """

    tuned_parameter = "C"

    def __init__(
        self,
        kept: int = 55,
        C: float = 0.1,
        fusion_C: float = 1.0,
        blocks: Blocks = None,
        appearance: Settings = None,
    ) -> None:
        self.kept = kept
        self.C = C
        self.fusion_C = fusion_C
        self.blocks = blocks
        self.appearance = appearance

    def _flatten_pairs(self, decisions: np.ndarray, present: np.ndarray) -> np.ndarray:
        """Return (..., pairs of all classes). A class absent from training loses to any other."""
        is_present = np.isin(np.arange(len(self.classes_)), present).astype(float)
        full = np.empty((*decisions.shape[:-2], len(is_present), len(is_present)))
        full[:] = is_present[:, None] - is_present
        full[..., present[:, None], present] = decisions
        return full[(..., *np.triu_indices(len(is_present), 1))]

    def _compute_held_out_decisions(
        self, folds: Sequence[InnerFold], widths: np.ndarray, costs: Sequence[float]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return visible (costs, n, pairs) and thermal (widths, costs, n, pairs) decisions, and y.

        The n samples are the folds' concatenated test sets.
        """
        visible, thermal = [], []
        for fold in folds:
            decisions = next(_iter_decisions_by_width(fold, 0, [self.visible_], costs))
            visible.append(self._flatten_pairs(decisions, fold.present))
            decisions = np.array([*_iter_decisions_by_width(fold, self.visible_, widths, costs)])
            thermal.append(self._flatten_pairs(decisions, fold.present))
        y_true = np.concatenate([fold.test_codes for fold in folds])
        return np.concatenate(visible, axis=-2), np.concatenate(thermal, axis=-2), y_true

    def _count_correct_by_candidate(
        self, folds: Iterable[InnerFold], widths: np.ndarray, values: Sequence
    ) -> np.ndarray:
        """Validate on each fold a second stage fitted on the other folds' decisions."""
        folds = list(folds)
        visible, thermal, y_true = self._compute_held_out_decisions(folds, widths, values)
        fold_indices = np.repeat(range(len(folds)), [len(fold.test_codes) for fold in folds])
        correct = np.zeros((len(widths), len(values)), int)
        if len(folds) < 2:
            return correct
        class_count = len(self.classes_)

        def calibrate_decisions(decisions: np.ndarray, rows: np.ndarray) -> np.ndarray:
            sigmoids = fit_sigmoids(decisions[rows], y_true[rows], class_count)
            return compute_probabilities(decisions, sigmoids, class_count)

        for index, column in np.ndindex(len(folds), len(values)):
            train, test = np.flatnonzero(fold_indices != index), fold_indices == index
            visible_probabilities = calibrate_decisions(visible[column], train)
            for row in range(len(widths)):
                stacked = np.hstack(
                    [visible_probabilities, calibrate_decisions(thermal[row, column], train)]
                )
                machines = smo.fit_machines(
                    stacked[train] @ stacked[train].T, y_true[train], [self.fusion_C]
                )
                votes = _count_votes(
                    machines.compute_decisions(stacked[test] @ stacked[train].T)[0]
                )
                correct[row, column] += (machines.classes[votes.argmax(-1)] == y_true[test]).sum()
        return correct

    def _get_refit_folds(self, folds: Folds, codes: np.ndarray) -> Folds:
        """Return `folds` if they test every class, and otherwise up to five stratified folds."""
        if len(folds) and np.isin(codes, codes[np.concatenate([test for _, test in folds])]).all():
            return folds
        fold_count = min(_FALLBACK_FOLD_COUNT, len(codes))
        assignments = np.argsort(np.argsort(codes, kind="stable")) % fold_count
        return [
            (np.flatnonzero(assignments != k), np.flatnonzero(assignments == k))
            for k in range(fold_count)
        ]

    def _fit_selected(
        self, selected: np.ndarray, codes: np.ndarray, folds: Iterable[InnerFold]
    ) -> None:
        self.planes_ = [
            _fit_hyperplanes(part, codes, self.C) for part in np.hsplit(selected, [self.visible_])
        ]
        visible, thermal, y_true = self._compute_held_out_decisions(
            [*folds], np.array(selected.shape[1:]), [self.C]
        )
        decisions = visible[0], thermal[0, 0]
        self.sigmoids_ = np.array([fit_sigmoids(d, y_true, len(self.classes_)) for d in decisions])
        self.fusion_ = _fit_hyperplanes(
            self._compute_probabilities(decisions), y_true, self.fusion_C
        )

    def _compute_probabilities(self, decisions: Sequence[np.ndarray]) -> np.ndarray:
        modalities = zip(decisions, self.sigmoids_, strict=True)
        return np.hstack(
            [compute_probabilities(*modality, len(self.classes_)) for modality in modalities]
        )

    def _score_selected(self, selected: np.ndarray) -> np.ndarray:
        all_classes = np.arange(len(self.classes_))
        decisions = [
            self._flatten_pairs(_compute_decisions(part, planes), all_classes)
            for part, planes in zip(np.hsplit(selected, [self.visible_]), self.planes_, strict=True)
        ]
        return _count_votes(
            _compute_decisions(self._compute_probabilities(decisions), self.fusion_)
        )
