"""The solver for large training sets: a least-squares SVM on Nyström features.

Rows are reduced to their principal components. Their kernel with a random basis of training samples
is mapped to features (Williams and Seeger 2001), on which each class is regressed one-vs-rest with
the ridge penalty 1 / (2 C) (Suykens and Vandewalle 1999). The normal equations are accumulated in
batches, so no array as large as the feature matrix is allocated.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.extmath import randomized_svd

from ferbench.models.calibration import fit_sharpness
from ferbench.models.fitting import Folds
from ferbench.models.svm import kernels, least_squares

MAX_COMPONENTS = 256
"""Principal components kept per descriptor."""
BASIS_SIZE = 3_000
"""Basis samples of the final model."""
SEARCH_BASIS_SIZE = 1_000
"""Basis samples of the models that compare kernels in the hyperparameter search."""

_MAX_PCA_ROWS = 8_000  # rows sampled to fit the principal axes
_BATCH_SIZE = 2_048
_JITTER = 1e-3  # added to the basis kernel's diagonal: duplicate samples make it singular

RowGetter = Callable[[slice | np.ndarray], np.ndarray]
"""Returns the selected rows of one descriptor, so that it need not be materialised in full."""


def _iter_batches(row_count: int) -> Iterator[slice]:
    return (slice(start, start + _BATCH_SIZE) for start in range(0, row_count, _BATCH_SIZE))


def _sample_indices(row_count: int, max_count: int, *seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(row_count)[:max_count])


class Projection(NamedTuple):
    """Clips rows to the training range, scales it to [-1, 1] and keeps the principal components."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    axes: np.ndarray
    """(columns, components), with the scaling folded in."""

    @classmethod
    def fit(
        cls,
        get_rows: RowGetter,
        row_count: int,
        seed: int,
        weights: np.ndarray | float = 1.0,
        scale: bool = True,
    ) -> Projection:
        """Fit the projection on the rows without NaN, of which there must be at least one.

        Parameters
        ----------
        get_rows
            Gives access to the descriptor.
        row_count
            Total number of rows.
        seed
            Random seed.
        weights
            Column weights, (columns,) or a scalar.
        scale
            Whether to scale each column to [-1, 1].

        Returns
        -------
        Projection
            With at most `MAX_COMPONENTS` components.
        """
        ranges, present = [], np.empty(row_count, bool)
        for batch in _iter_batches(row_count):
            complete_rows, present[batch] = kernels.select_complete_rows(get_rows(batch))
            ranges += (
                [complete_rows.min(axis=0), complete_rows.max(axis=0)] if len(complete_rows) else []
            )
        low, high = np.min(ranges, axis=0), np.max(ranges, axis=0)
        factor = weights * (
            kernels.fit_range_scaling(np.array([low, high]))[1] if scale else high > low
        )
        indices = np.flatnonzero(present)[_sample_indices(present.sum(), _MAX_PCA_ROWS, seed, 0)]
        sample = np.empty((len(indices), len(low)), np.result_type(low, np.float32))
        for batch in _iter_batches(len(indices)):
            sample[batch] = get_rows(indices[batch])
        mean = sample.mean(axis=0, dtype=np.float64).astype(sample.dtype)
        sample -= mean
        sample *= factor
        *_, axes = randomized_svd(
            sample, min(MAX_COMPONENTS, *sample.shape), n_iter=2, random_state=seed % 2**32
        )
        return cls(low, high, mean, (axes * factor).T.astype(sample.dtype))

    def transform(self, get_rows: RowGetter, row_count: int) -> np.ndarray:
        """Project all rows to float32 (row_count, components). A row with NaN stays NaN."""
        points = np.empty((row_count, self.axes.shape[1]), np.float32)
        for batch in _iter_batches(row_count):
            points[batch] = (get_rows(batch).clip(self.low, self.high) - self.mean) @ self.axes
        return points


class Term(NamedTuple):
    """One RBF kernel of a weighted sum."""

    points: np.ndarray
    gamma: float
    weight: float = 1.0

    def compute_kernel(self, others: np.ndarray) -> np.ndarray:
        """Return the weighted kernel, (others, points). A NaN row gets the mean over `points`."""
        complete_points, present = kernels.select_complete_rows(self.points)
        if not len(complete_points):
            return np.zeros((len(others), len(present)), np.float32)
        kernel = self._compute_centered_kernel(np.nan_to_num(others), complete_points)
        if (missing := np.isnan(others).any(axis=1)).any():
            kernel[missing] = self._compute_centered_kernel(complete_points, complete_points).mean(
                axis=0
            )
        return kernels.impute_kernel_columns(kernel, present)

    def _compute_centered_kernel(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return k(l, r) - k(l, 0) - k(0, r) + k(0, 0), where 0 is the training samples' mean.

        With an unpenalised intercept this gives the same model, and float32 is then precise enough
        at any gamma.
        """
        distances = euclidean_distances(left, right, squared=True)
        kernel = kernels.compute_rbf(distances, self.gamma, out=distances)
        kernel -= kernels.compute_rbf(np.vecdot(left, left), self.gamma)[:, None]
        kernel -= kernels.compute_rbf(np.vecdot(right, right), self.gamma)
        kernel *= self.weight
        return kernel


def estimate_gamma(points: np.ndarray) -> float:
    """Return 1 / the mean squared distance between zero-mean `points`, (samples, components)."""
    return 1 / float(2 * np.nanmean(np.vecdot(points, points), dtype=np.float64) or 1)


def _sum_kernels(basis: Sequence[Term], points: Sequence[np.ndarray]) -> np.ndarray:
    parts = (
        term.compute_kernel(term_points) for term, term_points in zip(basis, points, strict=True)
    )
    total = next(parts)
    for part in parts:
        total += part
    return total


class Machine(NamedTuple):
    """One-vs-rest regressions on the kernel with the basis. A model file can store it."""

    classes: np.ndarray
    basis: list[Term]
    weights: np.ndarray
    """(basis samples, classes)."""
    intercepts: np.ndarray

    def compute_scores(self, points: Sequence[np.ndarray]) -> np.ndarray:
        """Score each class.

        Parameters
        ----------
        points
            For each term of `basis`, the projected samples, (samples, components).

        Returns
        -------
        np.ndarray
            (samples, classes): near 1 for the true class and near -1 for the others.
        """
        scores = np.empty((len(points[0]), len(self.classes)))
        for batch in _iter_batches(len(scores)):
            scores[batch] = (
                _sum_kernels(self.basis, [term_points[batch] for term_points in points])
                @ self.weights
            )
        return scores + self.intercepts


def _compute_whitening(kernel: np.ndarray) -> np.ndarray:
    """Return W such that ``W.T @ kernel @ W`` is the identity. Any such W gives the same model.

    A Cholesky factorisation is much faster than an SVD, and its pivoting drops the directions that
    rounding error dominates.
    """
    upper, order, rank, _ = lapack.dpstrf(kernel, tol=_JITTER / 2)
    whitening = np.zeros((len(kernel), rank), np.float32)
    whitening[order[:rank] - 1] = np.triu(lapack.dtrtri(upper[:rank, :rank])[0])
    return whitening


class _Regression:
    """The normal equations of the rows added so far. The last feature is the constant 1."""

    def __init__(self, terms: Sequence[Term], y: np.ndarray, basis_size: int, seed: int) -> None:
        self.terms = terms
        self.classes, self.codes = np.unique(y, return_inverse=True)
        basis_indices = _sample_indices(len(y), basis_size, seed, 1)
        self.basis = [term._replace(points=term.points[basis_indices]) for term in terms]
        kernel = _sum_kernels(self.basis, [term.points for term in self.basis])
        self.kernel_scale = float(kernel.diagonal().mean()) or 1.0
        kernel /= self.kernel_scale
        kernel[np.diag_indices_from(kernel)] += _JITTER
        self.to_features = _compute_whitening(kernel) / self.kernel_scale
        self.gram = np.zeros((self.to_features.shape[1] + 1,) * 2)
        self.moments = np.zeros((len(self.gram), len(self.classes)))

    def _compute_kernel(self, rows: np.ndarray) -> np.ndarray:
        return _sum_kernels(self.basis, [term.points[rows] for term in self.terms])

    def add_rows(self, rows: np.ndarray) -> None:
        for batch in (rows[batch_slice] for batch_slice in _iter_batches(len(rows))):
            features = np.ones((len(batch), len(self.gram)))
            features[:, :-1] = self._compute_kernel(batch) @ self.to_features
            targets = least_squares.encode_targets(self.codes[batch], len(self.classes))
            self.gram += features.T @ features
            self.moments += features.T @ targets

    def solve(self, costs: Sequence[float]) -> list[Machine]:
        # A smaller ridge would fit the rounding of the single-precision kernel.
        min_ridge = 1e-7 * self.gram[-1, -1]
        ridges = [max(1 / (2 * cost * self.kernel_scale), min_ridge) for cost in costs]
        machines = {}
        for ridge in set(ridges):
            system = self.gram.copy()
            system[np.diag_indices(len(system) - 1)] += ridge
            solution = cho_solve(cho_factor(system.T, overwrite_a=True), self.moments)
            weights = self.to_features @ solution[:-1].astype(np.float32)
            machines[ridge] = Machine(self.classes, self.basis, weights, solution[-1])
        return [machines[ridge] for ridge in ridges]

    def compute_scores(self, costs: Sequence[float], rows: np.ndarray) -> np.ndarray:
        """Return the scores of `rows` at each cost, (costs, rows, classes)."""
        machines, scores = self.solve(costs), np.empty((len(costs), len(rows), len(self.classes)))
        for batch in _iter_batches(len(rows)):
            kernel = self._compute_kernel(rows[batch])
            scores[:, batch] = [
                kernel @ machine.weights + machine.intercepts for machine in machines
            ]
        return scores

    def compute_accuracy(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return (scores.argmax(axis=-1) == self.codes[rows]).mean(axis=-1)


def compute_held_out_scores(
    terms: Sequence[Term], y: np.ndarray, costs: Sequence[float], folds: Folds, seed: int
) -> np.ndarray:
    """Score the first inner fold with a small basis, in order to compare kernels.

    Parameters
    ----------
    terms
        The kernels to sum.
    y
        Class labels, (samples,).
    costs
        Ascending candidate values of C.
    folds
        ``(train_indices, test_indices)`` of each inner fold. May be empty.
    seed
        Random seed.

    Returns
    -------
    np.ndarray
        (costs, test rows, classes), with no rows if `folds` is empty.
    """
    if not folds:
        return np.empty((len(costs), 0, len(np.unique(y))))
    regression = _Regression(terms, y, SEARCH_BASIS_SIZE, seed)
    regression.add_rows(folds[0][0])
    return regression.compute_scores(costs, folds[0][1])


def compute_held_out_accuracy(
    terms: Sequence[Term], y: np.ndarray, costs: Sequence[float], folds: Folds, seed: int
) -> float:
    """Return the best accuracy over `costs` of `compute_held_out_scores`, or 0 without folds."""
    if not folds:
        return 0.0
    predicted = np.unique(y)[compute_held_out_scores(terms, y, costs, folds, seed).argmax(axis=-1)]
    return float((predicted == y[folds[0][1]]).mean(axis=-1).max())


def fit_machine(
    terms: Sequence[Term], y: np.ndarray, costs: Sequence[float], folds: Folds, seed: int
) -> tuple[Machine, float, float | None, float | None]:
    """Choose C on the first inner fold, then fit on all samples.

    Parameters
    ----------
    terms
        The kernels to sum.
    y
        Class labels, (samples,).
    costs
        Ascending candidate values of C.
    folds
        ``(train_indices, test_indices)`` of each inner fold. May be empty.
    seed
        Random seed.

    Returns
    -------
    machine : Machine
        Fitted on all samples.
    cost : float
        The smallest C with the best accuracy; ``costs[0]`` without folds.
    accuracy, sharpness : float or None
        Accuracy and inverse temperature on that fold; None without folds.
    """
    regression, remaining = _Regression(terms, y, BASIS_SIZE, seed), np.arange(len(y))
    cost, best_accuracy, sharpness = costs[0], None, None
    if folds:
        train_indices, test_indices = folds[0]
        regression.add_rows(train_indices)
        scores = regression.compute_scores(costs, test_indices)
        accuracy = regression.compute_accuracy(scores, test_indices)
        cost, best_accuracy = costs[int(accuracy.argmax())], float(accuracy.max())
        sharpness = fit_sharpness(scores[accuracy.argmax()], regression.codes[test_indices])
        remaining = np.setdiff1d(remaining, train_indices)
    regression.add_rows(remaining)
    return regression.solve([cost])[0], cost, best_accuracy, sharpness
