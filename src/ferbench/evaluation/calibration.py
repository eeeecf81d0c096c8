"""Temperature scaling of a fitted method, using only its training samples."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ferbench.core.declarations import Method
from ferbench.evaluation.features import FeatureTable, LabelledSample
from ferbench.evaluation.training import FittedMethod, train_method
from ferbench.models.calibration import compute_class_scores, fit_sharpness
from ferbench.models.fitting import Folds, summarize_estimator


def _fix_chosen_parameters(method: Method, model: FittedMethod) -> Method:
    report = summarize_estimator(model.estimator)
    grid = {
        name: [report["chosen"][name]] if report["chosen"].get(name) in values else values
        for name, values in method.grid.items()
    }
    settings = dict(method.settings)
    if "solver" in report and getattr(model.estimator, "solver", None) == "auto":
        # With fewer samples it might choose the other solver, whose scores have another scale.
        settings["solver"] = report["solver"]
    return dataclasses.replace(method, grid=grid, settings=settings)


def estimate_sharpness(
    method: Method,
    model: FittedMethod,
    table: FeatureTable,
    rows: Sequence[LabelledSample],
    folds: Folds,
    seed: int,
) -> float | None:
    """Fit the inverse temperature on held-out groups of the training set.

    An estimator without a ``sharpness_`` from its own search is refitted for each fold.

    Parameters
    ----------
    method, model
        The declaration and the fitted method.
    table
        The method's features.
    rows
        The training rows.
    folds
        ``(train_indices, test_indices)`` into `rows`.
    seed
        Random seed.

    Returns
    -------
    float or None
        None if a refit is needed and no fold trains on every class.
    """
    if sharpness := getattr(model.estimator, "sharpness_", None):
        return sharpness
    scores, y_true, fixed_method = [], [], _fix_chosen_parameters(method, model)
    for train_indices, test_indices in folds:
        fold_model = train_method(
            fixed_method, table, [rows[index] for index in train_indices], seed
        )[0]
        if fold_model.classes == model.classes:
            held_out = [rows[index] for index in test_indices]
            scores.append(compute_class_scores(fold_model.estimator, table.features(held_out)))
            y_true += [model.classes.index(row.label) for row in held_out]
    return fit_sharpness(np.concatenate(scores), np.array(y_true)) if scores else None
