"""One-vs-one support vector machines on a precomputed kernel, in double precision.

The solver is sequential minimal optimisation with second-order working set selection (Fan, Chen and
Lin 2005) and libsvm's stopping criterion. Unlike libsvm, it keeps the kernel in float64 and solves
an ascending list of costs, warm-starting each from the previous solution.

Adding a constant to the kernel changes no decision, so ``expm1`` may replace ``exp``.
"""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numba
import numpy as np

from ferbench.models.calibration import fit_sharpness

TOLERANCE = 1e-3
MAX_STEPS = 10_000_000

_SIMD_LANES = 16  # problems are padded to a multiple of this, so that no loop has a scalar tail
_INDEX_MASK = 2**20 - 1
_INT64_MIN = -(2**63)

# Below, `beta` is each multiplier times its sample's sign, between `lower` and `upper`, and
# `residual` is ``sign - kernel @ beta``. Padding has both bounds at zero, so it stays zero.


@numba.njit(inline="always")
def _pack_sort_key(value: float, index: int) -> Any:
    """Return an int64 that sorts as `value`, with `index` in its low bits, for a SIMD argmax."""
    bits = np.float64(value).view(np.int64)
    return (bits ^ ((bits >> 63) & ~_INT64_MIN)) & ~_INDEX_MASK | index


@numba.njit(cache=True, error_model="numpy")
def _run_smo_steps(
    kernel: np.ndarray,
    beta: np.ndarray,
    residual: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    tolerance: float,
    max_steps: int,
) -> int:
    """Optimise pairs of multipliers in place. Return the step count, which is 0 at the optimum."""
    n = len(beta)
    diagonal = np.empty(n)
    for t in range(n):
        diagonal[t] = kernel[t, t]
    for step_count in range(max_steps):
        first_key = _INT64_MIN
        for t in range(n):
            first_key = max(
                first_key, _pack_sort_key(residual[t] if beta[t] < upper[t] else -np.inf, t)
            )
        i = first_key & _INDEX_MASK
        if beta[i] == upper[i]:
            return step_count
        residual_i, diagonal_i, row_i = residual[i], diagonal[i], kernel[i]
        second_key, violation_count = _INT64_MIN, 0
        for t in range(n):
            slope = max(residual_i - residual[t], 0.0) if beta[t] > lower[t] else 0.0
            curvature = max(diagonal_i + diagonal[t] - 2 * row_i[t], 1e-100)
            second_key = max(second_key, _pack_sort_key(slope * slope / curvature, t))
            violation_count += slope >= tolerance
        if not violation_count:
            return step_count
        j = second_key & _INDEX_MASK
        curvature, row_j = max(diagonal_i + diagonal[j] - 2 * row_i[j], 1e-100), kernel[j]
        slack_i, slack_j = upper[i] - beta[i], beta[j] - lower[j]
        step = min((residual_i - residual[j]) / curvature, slack_i, slack_j)
        beta[i] = upper[i] if step == slack_i else min(beta[i] + step, upper[i])
        beta[j] = lower[j] if step == slack_j else max(beta[j] - step, lower[j])
        for t in range(n):
            residual[t] -= step * (row_i[t] - row_j[t])
    return max_steps


@numba.njit(cache=True)
def _extract_padded_kernel(kernel: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the kernel submatrix of `rows`, zero-padded to a multiple of `_SIMD_LANES`."""
    size = (len(rows) + _SIMD_LANES - 1) // _SIMD_LANES * _SIMD_LANES
    submatrix = np.zeros((size, size))
    for s in range(len(rows)):
        source, target = kernel[rows[s]], submatrix[s]
        for t in range(len(rows)):
            target[t] = source[np.uint64(rows[t])]
    return submatrix


@numba.njit(cache=True)
def _find_residual_bounds(
    beta: np.ndarray, residual: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[float, float]:
    """Return the maximum residual of multipliers below `upper`, and the minimum above `lower`."""
    top, bottom = -np.inf, np.inf
    for t in range(len(beta)):
        top = max(top, residual[t]) if beta[t] < upper[t] else top
        bottom = min(bottom, residual[t]) if beta[t] > lower[t] else bottom
    return top, bottom


@numba.njit(cache=True, error_model="numpy")
def _solve_dual(
    kernel: np.ndarray,
    beta: np.ndarray,
    residual: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    tolerance: float,
) -> bool:
    """Maximise ``sign . beta - beta . kernel . beta / 2`` in place, keeping ``sum(beta)`` fixed.

    Passes over all multipliers alternate with longer ones over the active set (shrinking). Return
    whether it converged.
    """
    n, remaining_steps = len(beta), MAX_STEPS
    rows = np.empty(n, dtype=np.int64)
    while remaining_steps > 0:
        if _run_smo_steps(kernel, beta, residual, lower, upper, tolerance, n // 2) < n // 2:
            return True
        remaining_steps -= n // 2
        top, bottom = _find_residual_bounds(beta, residual, lower, upper)
        active_count = 0
        for t in range(n):
            can_increase = beta[t] < upper[t] and residual[t] >= bottom
            if can_increase or (beta[t] > lower[t] and residual[t] <= top):
                rows[active_count] = t
                active_count += 1
        if 3 * active_count > 2 * n:
            continue
        active_kernel = _extract_padded_kernel(kernel, rows[:active_count])
        state = np.zeros((4, len(active_kernel)))
        for s, t in enumerate(rows[:active_count]):
            state[0, s], state[1, s] = beta[t], residual[t]
            state[2, s], state[3, s] = lower[t], upper[t]
        active_tolerance = max(tolerance, (top - bottom) / 10)
        remaining_steps -= _run_smo_steps(
            active_kernel, state[0], state[1], state[2], state[3], active_tolerance, 10 * n
        )
        for s, t in enumerate(rows[:active_count]):
            change, row = state[0, s] - beta[t], kernel[t]
            beta[t] = state[0, s]
            for other in range(n):
                residual[other] -= change * row[other]
    return False


@numba.njit(cache=True, error_model="numpy")
def _compute_intercept(
    beta: np.ndarray, residual: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> float:
    """Return the free support vectors' mean residual, or else the feasible range's midpoint."""
    total, free_count = 0.0, 0
    for t in range(len(beta)):
        if lower[t] < beta[t] < upper[t]:
            total += residual[t]
            free_count += 1
    top, bottom = _find_residual_bounds(beta, residual, lower, upper)
    return total / free_count if free_count else (top + bottom) / 2


@numba.njit(cache=True, error_model="numpy")
def _solve_path(
    kernel: np.ndarray, rows: np.ndarray, positive_count: int, costs: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Solve ``rows[:positive_count]`` against the other rows, at each cost.

    Return the multipliers (costs, rows), the intercepts (costs,), and whether all converged.
    """
    n, pair_kernel = len(rows), _extract_padded_kernel(kernel, rows)
    size = len(pair_kernel)
    beta, residual, lower, upper = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    sign = np.empty(n)
    for t in range(n):
        sign[t] = residual[t] = 1.0 if t < positive_count else -1.0
    alphas, intercepts = np.empty((len(costs), n)), np.empty(len(costs))
    bounded = converged = True
    for c, cost in enumerate(costs):
        # Once no multiplier is at its bound, a larger cost has the same solution.
        if bounded:
            # Warm-start from the best multiple of the previous solution within the new bound.
            linear = quadratic = 0.0
            for t in range(n):
                linear += beta[t] * sign[t]
                quadratic += beta[t] * (sign[t] - residual[t])
            previous_cost = costs[max(c - 1, 0)]
            ratio = cost / previous_cost
            scale = max(linear / quadratic, 1.0) if linear < ratio * quadratic else ratio
            for t in range(n):
                stays_at_bound = scale == ratio and abs(beta[t]) == previous_cost
                beta[t] = sign[t] * (cost if stays_at_bound else min(abs(beta[t]) * scale, cost))
                residual[t] = sign[t] - scale * (sign[t] - residual[t])
                lower[t], upper[t] = min(sign[t] * cost, 0.0), max(sign[t] * cost, 0.0)
            converged &= _solve_dual(pair_kernel, beta, residual, lower, upper, tolerance)
        intercepts[c] = _compute_intercept(beta, residual, lower, upper)
        bounded = False
        for t in range(n):
            alphas[c, t] = abs(beta[t])
            bounded |= alphas[c, t] == cost
    return alphas, intercepts, converged


class Machines(NamedTuple):
    """One binary SVM for each pair of classes, at each cost. A model file can store it."""

    classes: np.ndarray
    """(classes,): the training labels, ascending."""
    rows: np.ndarray
    """(samples,): the training samples' indices in the kernel, grouped by class."""
    starts: np.ndarray
    """(classes + 1,): where each class begins in `rows`."""
    alphas: np.ndarray
    """(costs, classes, samples): each sample's multiplier against each other class."""
    intercepts: np.ndarray
    """(costs, classes, classes), antisymmetric."""

    def compute_decisions(self, kernel: np.ndarray) -> np.ndarray:
        """Compute the one-vs-one decision values.

        Parameters
        ----------
        kernel
            One row per test sample, with the columns of the kernel given to `fit_machines`.

        Returns
        -------
        np.ndarray
            (costs, test samples, classes, classes). Entry ``[a, b]`` is positive when class a is
            preferred to class b.
        """
        cost_count, class_count, _ = self.alphas.shape
        alphas, columns = self.alphas.reshape(cost_count * class_count, -1), kernel[:, self.rows]
        spans = map(slice, self.starts[:-1], self.starts[1:], strict=True)
        support = np.stack([alphas[:, span] @ columns[:, span].T for span in spans])
        support = support.reshape(class_count, cost_count, class_count, len(kernel)).transpose(
            1, 3, 0, 2
        )
        return support - support.swapaxes(2, 3) + self.intercepts[:, None]

    def compute_nearest_distances(self, distances: np.ndarray) -> np.ndarray:
        """Return the minimum of kernel-shaped `distances` per class, (test samples, classes)."""
        return np.minimum.reduceat(distances[:, self.rows], self.starts[:-1], axis=1)

    def predict(self, kernel: np.ndarray, distances: np.ndarray | None = None) -> np.ndarray:
        """Predict the label with the most votes.

        Parameters
        ----------
        kernel
            As for `compute_decisions`.
        distances
            Same shape as `kernel`. A tie goes to the tied class with the nearest training sample
            (Zhao et al. 2017) or, without `distances`, to the first tied class, as in libsvm.

        Returns
        -------
        np.ndarray
            Labels, (costs, test samples).
        """
        votes = (self.compute_decisions(kernel) > 0).sum(axis=-1)
        if distances is None:
            return self.classes[votes.argmax(axis=-1)]
        tied = votes == votes.max(axis=-1, keepdims=True)
        return self.classes[
            np.where(tied, self.compute_nearest_distances(distances), np.inf).argmin(axis=-1)
        ]


def fit_machines(
    kernel: np.ndarray,
    y: np.ndarray,
    costs: Sequence[float] | np.ndarray,
    rows: np.ndarray | None = None,
    tolerance: float = TOLERANCE,
) -> Machines:
    """Fit one-vs-one SVMs at each cost.

    Parameters
    ----------
    kernel
        (samples, samples).
    y
        Class labels, (samples,).
    costs
        Ascending candidate values of C.
    rows
        Indices of the training samples; all by default.
    tolerance
        Stopping tolerance on the violation of the optimality conditions.

    Returns
    -------
    Machines
        The fitted SVMs.
    """
    kernel = np.ascontiguousarray(kernel, dtype=np.float64)
    costs = np.array(costs, dtype=np.float64)
    if kernel.shape != (len(y), len(y)):
        raise ValueError(f"{len(y)} labels do not match a kernel of shape {kernel.shape}")
    if not (np.isfinite(costs).all() and costs[0] > 0 and (np.diff(costs) >= 0).all()):
        raise ValueError(f"Costs must be positive, finite and ascending, not {costs}")
    rows = np.arange(len(y)) if rows is None else np.asarray(rows, dtype=np.int64)
    rows = rows[np.argsort(y[rows], kind="stable")]
    classes, starts = np.unique(y[rows], return_index=True)
    starts = np.append(starts, len(rows))
    spans = [*map(slice, starts[:-1].tolist(), starts[1:].tolist(), strict=True)]
    alphas = np.zeros((len(costs), len(classes), len(rows)))
    intercepts = np.zeros((len(costs), len(classes), len(classes)))
    for a, first in enumerate(spans):
        size = first.stop - first.start
        for b, second in enumerate(spans[a + 1 :], a + 1):
            pair = np.concatenate([rows[first], rows[second]])
            pair_alphas, intercept, converged = _solve_path(kernel, pair, size, costs, tolerance)
            if not converged:
                warnings.warn(
                    f"An SVM did not converge in {MAX_STEPS:,} steps: its classes overlap too "
                    f"much for C up to {costs[-1]:g}.",
                    RuntimeWarning,
                    stacklevel=2,
                )
            intercepts[:, a, b] = intercept
            alphas[:, b, first], alphas[:, a, second] = pair_alphas[:, :size], pair_alphas[:, size:]
    return Machines(classes, rows, starts, alphas, intercepts - intercepts.swapaxes(1, 2))


def compute_held_out_accuracy(
    kernel: np.ndarray,
    y: np.ndarray,
    costs: Sequence[float],
    folds: Sequence[tuple[np.ndarray, np.ndarray]],
    distances: np.ndarray,
) -> np.ndarray:
    """Cross-validate each cost.

    Parameters
    ----------
    kernel
        (samples, samples).
    y
        Class labels, (samples,).
    costs
        Ascending candidate values of C.
    folds
        ``(train_indices, test_indices)`` of each inner fold.
    distances
        (samples, samples), to break tied votes.

    Returns
    -------
    np.ndarray
        Accuracy pooled over the folds' test samples, (costs,).
    """
    correct = np.zeros(len(costs))
    for rows, test in folds:
        predicted = fit_machines(kernel, y, costs, rows).predict(kernel[test], distances[test])
        correct += (predicted == y[test]).sum(axis=1)
    return correct / sum(len(test) for _, test in folds)


def fit_held_out_sharpness(
    kernel: np.ndarray, y: np.ndarray, cost: float, folds: Sequence[tuple[np.ndarray, np.ndarray]]
) -> float | None:
    """Fit the inverse temperature for `compute_class_margins` by cross-validation.

    Parameters
    ----------
    kernel
        (samples, samples).
    y
        Class labels, (samples,).
    cost
        The regularisation parameter C.
    folds
        ``(train_indices, test_indices)`` of each inner fold. May be empty.

    Returns
    -------
    float or None
        From the folds that train on every class; None if there are none.
    """
    classes, codes = np.unique(y, return_inverse=True)
    complete_folds = [
        (rows, test) for rows, test in folds if len(np.unique(y[rows])) == len(classes)
    ]
    if not complete_folds:
        return None
    decisions = [
        fit_machines(kernel, y, [cost], rows).compute_decisions(kernel[test])[0]
        for rows, test in complete_folds
    ]
    y_true = np.concatenate([codes[test] for _, test in complete_folds])
    return fit_sharpness(compute_class_margins(np.concatenate(decisions)), y_true)


def compute_class_margins(decisions: np.ndarray) -> np.ndarray:
    """Reduce one-vs-one decisions to each class's minimum decision against another class.

    Parameters
    ----------
    decisions
        (..., classes, classes).

    Returns
    -------
    np.ndarray
        (..., classes): positive for a class that wins all its comparisons.
    """
    class_count = decisions.shape[-1]
    if class_count == 1:
        return decisions[..., 0]
    return np.where(np.eye(class_count, dtype=bool), np.inf, decisions).min(axis=-1)
