"""The classifier of Zhao et al. 2017: scaled features, an RBF SVM and a nested grid search."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ferbench.core.errors import FerbenchError
from ferbench.core.training_limits import choose_solver
from ferbench.models.fitting import Folds, get_candidates, parse_positive_numbers
from ferbench.models.svm import kernels, nystroem, smo

_MIN_DECISION_RANGE = 10
"""Minimum of C * gamma * mean squared distance * samples, which bounds a decision's range."""


def compute_inner_accuracy(
    distances: np.ndarray,
    y: np.ndarray,
    costs: Sequence[float],
    gammas: Sequence[float],
    folds: Folds,
) -> np.ndarray:
    """Cross-validate every pair of C and gamma.

    Parameters
    ----------
    distances
        Squared distances, (samples, samples).
    y
        Class labels, (samples,).
    costs
        Ascending candidate values of C.
    gammas
        Candidate values of gamma.
    folds
        ``(train_indices, test_indices)`` of each inner fold.

    Returns
    -------
    np.ndarray
        Accuracy pooled over the folds' test samples, (costs, gammas).
    """
    kernel = np.empty_like(distances)
    columns = [
        smo.compute_held_out_accuracy(
            kernels.compute_rbf(distances, gamma, out=kernel), y, costs, folds, distances
        )
        for gamma in gammas
    ]
    return np.stack(columns, axis=1)


class RbfSvm(ClassifierMixin, BaseEstimator):
    """A one-vs-one RBF SVM on features scaled to [-1, 1] over the training set.

    A tied vote goes to the tied class with the nearest training sample. This describes the exact
    solver; see `nystroem` for the other.

    Parameters
    ----------
    C
        Regularisation parameter.
    gamma
        Inverse kernel width. None uses 1 / the mean squared distance between training samples.
    alpha
        If set, the two scaled descriptors P and Q are concatenated as ``[alpha P, (1 - alpha) Q]``.
    blocks
        ``(name, width)`` of each descriptor, in column order.
    solver
        ``"exact"``, ``"nystroem"``, or ``"auto"`` to choose by the training set's size.
    random_state
        Seeds the Nyström solver.
    """

    nystroem_: nystroem.Machine | None = None

    def __init__(
        self,
        C: float = 16.0,
        gamma: float | None = None,
        alpha: float | None = None,
        blocks: Sequence[tuple[str, int]] = (),
        solver: str = "auto",
        random_state: int = 0,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.alpha = alpha
        self.blocks = blocks
        self.solver = solver
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Fit with the current parameters, without a search."""
        return self.tune(X, y, {}, [])

    def tune(
        self, X: np.ndarray, y: np.ndarray, grid: Mapping[str, Sequence[Any]], folds: Folds
    ) -> Self:
        """Search C, gamma and alpha, then fit on all of `X`.

        A tie takes the smallest alpha, then the smallest C, then the smallest gamma. The Nyström
        solver chooses alpha and gamma first, and then C.

        Parameters
        ----------
        X
            Features, (samples, features).
        y
            Class labels, (samples,).
        grid
            Candidate values by parameter name.
        folds
            ``(train_indices, test_indices)`` of each inner fold. May be empty.

        Returns
        -------
        Self
            The fitted estimator.
        """
        exact = choose_solver(self.solver, len(X)) == "exact"
        X, y = validate_data(self, X, y)
        options = get_candidates(self, grid, folds, ("C", "gamma", "alpha"))
        costs = parse_positive_numbers("C", options["C"])
        alphas = (
            [None]
            if options["alpha"] == [None]
            else parse_positive_numbers("alpha", options["alpha"], 1)
        )
        gammas = (
            [] if options["gamma"] == [None] else parse_positive_numbers("gamma", options["gamma"])
        )
        solve = self._tune_exact if exact else self._tune_nystroem
        solve(X, y, costs, gammas, alphas, folds)
        return self

    def _record_choice(self, cost: float, gamma: float, alpha: float | None) -> None:
        self.chosen_ = {"C": cost, "gamma": gamma} | ({"alpha": alpha} if alpha else {})

    def _tune_exact(
        self,
        X: np.ndarray,
        y: np.ndarray,
        costs: Sequence[float],
        given_gammas: Sequence[float],
        alphas: Sequence[float | None],
        folds: Folds,
    ) -> None:
        self.training_, self.nystroem_ = X, None
        self.center_, factor = kernels.fit_range_scaling(X)
        best_accuracy = -1.0
        for alpha in alphas:
            weighted_factor = factor * self._get_column_weights(alpha)
            distances = kernels.compute_pairwise_distances(X, self.center_, weighted_factor)
            gammas = given_gammas or [1 / float(distances.mean() or 1)]
            searched = bool(folds) and len(alphas) * len(costs) * len(gammas) > 1
            accuracy = (
                compute_inner_accuracy(distances, y, costs, gammas, folds)
                if searched
                else np.zeros(1)
            )
            if searched and len(folds) == 1 and np.ptp(np.unique(y, return_counts=True)[1]):
                # A kernel too flat to outweigh the intercept scores well on a single fold with
                # balanced classes, but predicts the majority class once refitted on all of X.
                degenerate = (
                    np.outer(costs, gammas) * distances.mean() * len(y) < _MIN_DECISION_RANGE
                )
                accuracy[degenerate & ~degenerate.all()] = 0
            if accuracy.max() > best_accuracy:
                best_accuracy = float(accuracy.max())
                row, column = divmod(int(accuracy.argmax()), len(gammas))
                self._record_choice(costs[row], gammas[column], alpha)
                self.inner_accuracy_ = best_accuracy if searched else None
                self.factor_ = weighted_factor
                kernel = kernels.compute_rbf(distances, gammas[column], out=distances)
                self.machines_ = smo.fit_machines(kernel, y, [costs[row]])
                self.sharpness_ = smo.fit_held_out_sharpness(kernel, y, costs[row], folds)
        self.classes_ = self.machines_.classes

    def _tune_nystroem(
        self,
        X: np.ndarray,
        y: np.ndarray,
        costs: Sequence[float],
        gammas: Sequence[float],
        alphas: Sequence[float | None],
        folds: Folds,
    ) -> None:
        seed, best_accuracy = self.random_state, -1.0
        search_folds = folds if len(alphas) > 1 or len(gammas) > 1 else []
        for alpha in alphas:
            projection = nystroem.Projection.fit(
                X.__getitem__, len(X), seed, self._get_column_weights(alpha)
            )
            points = projection.transform(X.__getitem__, len(X))
            for gamma in gammas or [nystroem.estimate_gamma(points)]:
                term = nystroem.Term(points, gamma)
                accuracy = nystroem.compute_held_out_accuracy([term], y, costs, search_folds, seed)
                if accuracy > best_accuracy:
                    best_accuracy, best_term, best_alpha = accuracy, term, alpha
                    self.projection_ = projection
        self.nystroem_, cost, self.inner_accuracy_, self.sharpness_ = nystroem.fit_machine(
            [best_term], y, costs, folds, seed
        )
        self._record_choice(cost, best_term.gamma, best_alpha)
        self.classes_ = self.nystroem_.classes

    def _get_column_weights(self, alpha: float | None) -> np.ndarray | float:
        if alpha is None:
            return 1.0
        if len(self.blocks) != 2:
            raise FerbenchError(
                f"alpha weighs two descriptors, and this method has {len(self.blocks) or 1}. "
                "Give it two, or set alpha to null."
            )
        return np.repeat([alpha, 1 - alpha], [width for _, width in self.blocks])

    def _compute_kernel_and_distances(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the kernel and the squared distances, both (samples, training samples)."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        distances = kernels.compute_cross_distances(X, self.training_, self.center_, self.factor_)
        return kernels.compute_rbf(distances, self.chosen_["gamma"]), distances

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the predicted label of each row of `X`, (samples,)."""
        if self.nystroem_:
            return self.classes_[self.class_scores(X).argmax(axis=1)]
        kernel, distances = self._compute_kernel_and_distances(X)
        return self.machines_.predict(kernel, distances)[0]

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        """Return (samples, classes): minimum one-vs-one margins, or Nyström regression outputs."""
        if self.nystroem_:
            X = validate_data(self, X, reset=False)
            return self.nystroem_.compute_scores(
                [self.projection_.transform(X.__getitem__, len(X))]
            )
        kernel, _ = self._compute_kernel_and_distances(X)
        return smo.compute_class_margins(self.machines_.compute_decisions(kernel)[0])

    def summary(self) -> dict[str, Any]:
        """Return the chosen parameters, inner accuracy, solver and any support vector count."""
        report = {"chosen": self.chosen_, "inner_accuracy": self.inner_accuracy_}
        if self.nystroem_:
            return report | {"solver": "nystroem"}
        support_count = int(self.machines_.alphas[0].any(axis=0).sum())
        return report | {"solver": "exact", "support_vectors": support_count}
