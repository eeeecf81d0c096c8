"""Fitting an estimator on one training set, with a hyperparameter search on inner folds."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from ferbench.core.declarations import resolve_object
from ferbench.core.errors import FerbenchError

Folds = Sequence[tuple[np.ndarray, np.ndarray]]
"""Indices of the training and the test samples of each inner fold."""


def get_candidates(
    estimator: Any, grid: Mapping[str, Sequence[Any]], folds: Folds, names: Sequence[str]
) -> dict[str, list[Any]]:
    """List the candidate values of each parameter, for a ``tune`` method.

    Parameters
    ----------
    estimator
        Supplies the value of a parameter that `grid` omits, or that has several candidates but no
        `folds` to evaluate them on.
    grid
        Candidate values by parameter name.
    folds
        ``(train_indices, test_indices)`` of each inner fold. May be empty.
    names
        The searchable parameters. Any other key in `grid` raises `FerbenchError`.

    Returns
    -------
    dict
        The candidates for each of `names`.
    """
    if unknown := sorted(set(grid) - set(names)):
        raise FerbenchError(
            f"{type(estimator).__name__} cannot search {', '.join(unknown)}: "
            f"its grid may name {', '.join(names)}."
        )
    return {
        name: list(grid[name])
        if name in grid and (folds or len(grid[name]) == 1)
        else [getattr(estimator, name)]
        for name in names
    }


def parse_positive_numbers(
    name: str, values: Sequence[Any], upper_bound: float = math.inf
) -> list[float]:
    """Validate and sort a parameter's candidate values.

    Parameters
    ----------
    name
        The parameter's name, for the error message.
    values
        Numbers or numeric strings, since YAML parses ``1e-9`` as a string.
    upper_bound
        Exclusive upper bound.

    Returns
    -------
    list of float
        The distinct values, ascending.
    """
    try:
        numbers = sorted({float(value) for value in values})
    except TypeError, ValueError:
        numbers = []
    if not numbers or not all(0 < number < upper_bound for number in numbers):
        limit = f" below {upper_bound:g}" if upper_bound < math.inf else ""
        raise FerbenchError(f"{name} must be a positive number{limit}, not {values}.")
    return numbers


def count_correct(estimator: Any, X: np.ndarray, y: np.ndarray) -> int:
    """Count correct predictions: a scorer whose mean over folds ranks like pooled accuracy."""
    return int((estimator.predict(X) == y).sum())


def _run_grid_search(
    estimator: Any, X: np.ndarray, y: np.ndarray, grid: Mapping[str, Sequence[Any]], folds: Folds
) -> Any:
    from sklearn.model_selection import GridSearchCV  # slow to import, and rarely needed

    # Most classifiers raise on a single class, and such a fold cannot rank the candidates.
    folds = [(train, test) for train, test in folds if len(np.unique(y[train])) > 1]
    if not folds:
        fixed = {name: values[0] for name, values in grid.items() if len(values) == 1}
        return estimator.set_params(**fixed).fit(X, y)
    parameter_grid = {name: list(values) for name, values in grid.items()}
    search = GridSearchCV(estimator, parameter_grid, scoring=count_correct, cv=folds).fit(X, y)
    best = search.best_estimator_
    best.grid_choice_ = {
        name: _to_json_scalar(value) for name, value in search.best_params_.items()
    }
    return best


def _to_json_scalar(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, bool | int | float | str | None) else str(value)


def make_estimator(estimator: Any) -> Any:
    """Return an unfitted estimator from an instance, a class or its ``"module:name"``."""
    estimator = resolve_object(estimator)
    return estimator() if isinstance(estimator, type) else clone(estimator)


def fit_estimator(
    estimator: Any,
    X: np.ndarray,
    y: np.ndarray,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    folds: Folds = (),
    blocks: Sequence[tuple[str, int]] = (),
    block_settings: Mapping[str, Mapping[str, Any]] | None = None,
    seed: int = 0,
) -> Any:
    """Fit a copy of an estimator, searching `grid` on `folds`.

    The search uses the estimator's ``tune`` method if it has one, and otherwise `GridSearchCV` with
    pooled accuracy.

    Parameters
    ----------
    estimator
        An instance, a class or its ``"module:name"``.
    X
        Features, (samples, features).
    y
        Class labels, (samples,).
    grid
        Candidate values by parameter name.
    folds
        ``(train_indices, test_indices)`` of each inner fold. May be empty.
    blocks
        ``(name, width)`` of each descriptor in `X`, in column order.
    block_settings
        Each descriptor's settings, by name.
    seed
        Sets ``random_state``, and any nested ``random_state`` that is None.

    Returns
    -------
    Any
        The fitted copy.
    """
    estimator = make_estimator(estimator)
    parameters, grid = estimator.get_params(), grid or {}
    injected: dict[str, Any] = {
        name: seed
        for name, value in parameters.items()
        if name == "random_state" or (name.endswith("__random_state") and value is None)
    }
    # In a third-party estimator, parameters with these names have another meaning.
    is_builtin = any(
        cls.__module__.startswith("ferbench.models.") for cls in type(estimator).__mro__
    )
    if is_builtin and "blocks" in parameters:
        injected["blocks"] = tuple((name, int(width)) for name, width in blocks)
    if is_builtin and "block_settings" in parameters and block_settings:
        injected["block_settings"] = {
            name: dict(settings) for name, settings in block_settings.items()
        }
    estimator.set_params(**injected)
    if empty := [name for name, values in grid.items() if not len(values)]:
        raise FerbenchError(f"The grid has no values for {', '.join(empty)}: give at least one.")
    if hasattr(estimator, "tune"):
        return estimator.tune(X, y, grid, list(folds))
    return _run_grid_search(estimator, X, y, grid, folds) if grid else estimator.fit(X, y)


def summarize_estimator(estimator: Any) -> dict[str, Any]:
    """Return a fitted estimator's report as JSON values. It always has the key ``chosen``."""
    report = dict(estimator.summary()) if hasattr(estimator, "summary") else {}
    return report | {"chosen": getattr(estimator, "grid_choice_", {}) | report.get("chosen", {})}
