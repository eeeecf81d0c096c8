"""A least-squares SVM for each descriptor, and a weighted mean of their scores."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from ferbench.core.errors import FerbenchError
from ferbench.core.training_limits import choose_solver
from ferbench.descriptors.mirror import get_mirror_permutation
from ferbench.models.calibration import fit_sharpness
from ferbench.models.fitting import Folds, get_candidates, parse_positive_numbers
from ferbench.models.highest_score import HighestScore
from ferbench.models.svm import kernels, least_squares, nystroem
from ferbench.models.svm.stacking import average_scores, fit_stack

MIRRORED_SUFFIX = "_mirrored"
"""The descriptor ``<name>_mirrored`` is the descriptor ``<name>`` of the mirrored face."""
_UNSCALED_DESCRIPTORS = ("geometry_shape", "geometry_change")
"""Their columns share a unit. Scaling would weight a landmark's jitter like lip movement."""


def _fit_scaling(name: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre, factor = kernels.fit_range_scaling(rows)
    return centre, np.sign(factor) if name in _UNSCALED_DESCRIPTORS else factor


class KernelFusion(HighestScore):
    """Stacks one least-squares RBF SVM per descriptor.

    Each kernel's width is the descriptor's mean squared distance. The stacking weights are fitted
    on the inner folds' scores, and are equal without folds. A missing descriptor is NaN, and the
    remaining descriptors determine the scores.

    To save time, the Nyström solver fits only one full-size model, on the weighted sum of the
    kernels.

    Parameters
    ----------
    C
        Regularisation parameter.
    mirror
        Whether to average each sample's features with those of its mirror image.
    blocks
        ``(name, width)`` of each descriptor, in column order.
    block_settings
        Each descriptor's settings, by name.
    solver
        ``"exact"``, ``"nystroem"``, or ``"auto"`` to choose by the training set's size.
    random_state
        Seeds the Nyström solver.
    """

    allows_missing = True
    trains_on_missing = True
    nystroem_: nystroem.Machine | None = None

    def __init__(
        self,
        C: float = 4.0,
        mirror: bool = False,
        blocks: Sequence[tuple[str, int]] = (),
        block_settings: Mapping[str, Mapping[str, Any]] | None = None,
        solver: str = "auto",
        random_state: int = 0,
    ) -> None:
        self.C = C
        self.mirror = mirror
        self.blocks = blocks
        self.block_settings = block_settings
        self.solver = solver
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Fit with the current parameters and equal weights, without a search."""
        return self.tune(X, y, {}, [])

    def tune(
        self, X: np.ndarray, y: np.ndarray, grid: Mapping[str, Sequence[Any]], folds: Folds
    ) -> Self:
        """Search C and mirror for the least held-out squared error, then fit on all of `X`.

        A tie takes the first value of mirror, then the smallest C.

        Parameters
        ----------
        X
            Features, (samples, features).
        y
            Class labels, (samples,).
        grid
            Candidate values by parameter name.
        folds
            ``(train_indices, test_indices)`` of each inner fold. Each must train on all samples
            that it does not test.

        Returns
        -------
        Self
            The fitted estimator.
        """
        exact = choose_solver(self.solver, len(X)) == "exact"
        X, y = validate_data(self, X, y, ensure_all_finite="allow-nan")
        options = get_candidates(self, grid, folds, ("C", "mirror"))
        if any(mirror not in (True, False) for mirror in options["mirror"]):
            raise FerbenchError(f"mirror must be true or false, not {options['mirror']}.")
        self.classes_, codes = np.unique(y, return_inverse=True)
        solve = self._tune_exact if exact else self._tune_nystroem
        solve(
            X,
            codes,
            parse_positive_numbers("C", options["C"]),
            [*map(bool, options["mirror"])],
            folds,
        )
        return self

    def _tune_exact(
        self,
        X: np.ndarray,
        codes: np.ndarray,
        costs: Sequence[float],
        mirrors: Sequence[bool],
        folds: Folds,
    ) -> None:
        self.training_, self.nystroem_ = X, None
        targets, best_error = least_squares.encode_targets(codes, len(self.classes_)), np.inf
        test_indices = np.concatenate([np.empty(0, int), *(test for _, test in folds)])
        for mirror in mirrors:
            gammas, coefficients, held_out = {}, {}, []
            for name in self._select_descriptors(X):
                rows, present = kernels.select_complete_rows(
                    self._extract_descriptor(X, name, mirror)
                )
                distances = kernels.compute_pairwise_distances(rows, *_fit_scaling(name, rows))
                gammas[name] = 1 / float(distances.mean() or 1)
                kernel = kernels.compute_rbf(distances, gammas[name], out=distances)
                present_indices = np.cumsum(present) - 1
                test_folds = [present_indices[test[present[test]]] for _, test in folds]
                scores = np.full((len(costs), len(test_indices), len(self.classes_)), np.nan)
                for cost, cost_scores in zip(costs, scores, strict=True):
                    coefficients[name, cost], fold_scores = least_squares.fit_coefficients(
                        kernel, targets[present], cost, test_folds
                    )
                    cost_scores[present[test_indices]] = np.concatenate([targets[:0], *fold_scores])
                held_out.append(scores)
                del distances, kernel
            for cost, scores in zip(costs, np.stack(held_out, axis=1), strict=True):
                weights, error = fit_stack(scores, targets[test_indices])
                if error < best_error:
                    best_error, fused = error, average_scores(scores, weights)
                    self.chosen_: dict[str, Any] = {"C": cost, "mirror": mirror}
                    self.weights_ = dict(zip(gammas, weights.tolist(), strict=True))
                    self.gammas_ = gammas
                    self.coefficients_ = {name: coefficients[name, cost] for name in gammas}
        y_true = codes[test_indices]
        self.inner_accuracy_ = float((fused.argmax(axis=1) == y_true).mean()) if folds else None
        self.sharpness_ = fit_sharpness(fused, y_true) if folds else None

    def _tune_nystroem(
        self,
        X: np.ndarray,
        codes: np.ndarray,
        costs: Sequence[float],
        mirrors: Sequence[bool],
        folds: Folds,
    ) -> None:
        seed, best_error = self.random_state, np.inf
        test_indices = folds[0][1] if folds else np.empty(0, int)
        targets = least_squares.encode_targets(codes[test_indices], len(self.classes_))
        for mirror in mirrors:
            projections, terms = {}, []
            for name in self._select_descriptors(X):
                get_rows = self._make_row_getter(X, name, mirror)
                projection = nystroem.Projection.fit(
                    get_rows, len(X), seed, scale=name not in _UNSCALED_DESCRIPTORS
                )
                projections[name], points = projection, projection.transform(get_rows, len(X))
                terms.append(nystroem.Term(points, nystroem.estimate_gamma(points)))
            held_out = [
                nystroem.compute_held_out_scores([t], codes, costs, folds, seed) for t in terms
            ]
            for scores in np.stack(held_out, axis=1):
                scores[[np.isnan(term.points[test_indices, 0]) for term in terms]] = np.nan
                weights, error = fit_stack(scores, targets)
                if error < best_error:
                    best_error, best_terms = error, terms
                    self.chosen_, self.projections_ = {"C": None, "mirror": mirror}, projections
                    self.weights_ = dict(zip(projections, weights.tolist(), strict=True))
        pairs = zip(best_terms, self.weights_.values(), strict=True)
        self.nystroem_, self.chosen_["C"], self.inner_accuracy_, self.sharpness_ = (
            nystroem.fit_machine(
                [term._replace(weight=weight) for term, weight in pairs], codes, costs, folds, seed
            )
        )

    def _get_columns(self) -> dict[str, slice]:
        return kernels.get_block_columns(self.blocks or [("features", self.n_features_in_)])

    def _select_descriptors(self, X: np.ndarray) -> list[str]:
        """List the descriptors that some row has, omitting constant ones unless all are."""
        ranges = {
            name: np.fmax.reduce(X[:, columns]) - np.fmin.reduce(X[:, columns])
            for name, columns in self._get_columns().items()
            if not name.endswith(MIRRORED_SUFFIX)
        }
        available = [name for name, span in ranges.items() if not np.isnan(span).any()]
        return [name for name in available if ranges[name].any()] or available

    def _extract_descriptor(self, X: np.ndarray, name: str, mirror: bool) -> np.ndarray:
        """Return a descriptor's columns; with `mirror`, averaged with any mirrored version."""
        columns = self._get_columns()
        original = X[:, columns[name]]
        if not mirror:
            return original
        if name + MIRRORED_SUFFIX in columns:
            mirrored = X[:, columns[name + MIRRORED_SUFFIX]]
            if mirrored.shape != original.shape:
                raise FerbenchError(
                    f"Give the descriptor {name}{MIRRORED_SUFFIX} the settings of {name}."
                )
            return (original + mirrored) / 2
        order = get_mirror_permutation(
            name, original.shape[1], (self.block_settings or {}).get(name)
        )
        return original if order is None else (original + original[:, order]) / 2

    def _make_row_getter(self, X: np.ndarray, name: str, mirror: bool) -> nystroem.RowGetter:
        return lambda rows: self._extract_descriptor(X[rows], name, mirror)

    def _score_descriptor(self, X: np.ndarray, name: str) -> np.ndarray:
        """Score with one descriptor's exact SVM. A row that lacks the descriptor gets NaN."""
        rows, training = (
            self._extract_descriptor(features, name, self.chosen_["mirror"])
            for features in (X, self.training_)
        )
        training = kernels.select_complete_rows(training)[0]
        distances = kernels.compute_cross_distances(rows, training, *_fit_scaling(name, training))
        kernel = kernels.compute_rbf(distances, self.gammas_[name], out=distances)
        return least_squares.compute_scores(kernel, self.coefficients_[name])

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        """Return (samples, classes): near 1 for the true class and near -1 for the others."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
        if self.nystroem_:
            getters = {
                name: self._make_row_getter(X, name, self.chosen_["mirror"])
                for name in self.weights_
            }
            points = [self.projections_[name].transform(getters[name], len(X)) for name in getters]
            return self.nystroem_.compute_scores(points)
        scores = np.array([self._score_descriptor(X, name) for name in self.weights_])
        return average_scores(scores, np.array([*self.weights_.values()]))

    def summary(self) -> dict[str, Any]:
        """Return the chosen parameters, inner accuracy, descriptor weights and solver."""
        return {
            "chosen": self.chosen_,
            "inner_accuracy": self.inner_accuracy_,
            "weights": self.weights_,
            "solver": "nystroem" if self.nystroem_ else "exact",
        }
