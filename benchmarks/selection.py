"""Wang's nested feature selection on data of NVIE's size, against `GridSearchCV` over pipelines."""

import time
from itertools import product

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from ferbench.models.fitting import count_correct
from ferbench.models.wang2014.svm import FeatureSVM
from ferbench.registry.builtin.wang import svm_feature

VISIBLE_FEATURE_COUNT, THERMAL_FEATURE_COUNT = 33, 1120


def make_nvie_sized_data(seed: int = 0) -> tuple[np.ndarray, np.ndarray, list]:
    """Simulate 535 samples of 123 subjects in three classes that overlap about as the paper's do.

    Parameters
    ----------
    seed : int
        The random seed.

    Returns
    -------
    X : ndarray of float32, shape (535, 1153)
        The visible features, then the thermal features.
    y : ndarray of int, shape (535,)
    folds : list of (ndarray, ndarray)
        Training and validation indices of ten subject-disjoint folds.
    """
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(range(3), (167, 140, 228)))
    X = rng.normal(size=(535, VISIBLE_FEATURE_COUNT + THERMAL_FEATURE_COUNT))
    X[:, :VISIBLE_FEATURE_COUNT] += rng.normal(0, 0.25, (3, VISIBLE_FEATURE_COUNT))[y]
    X[:, VISIBLE_FEATURE_COUNT : VISIBLE_FEATURE_COUNT + 60] += rng.normal(0, 0.12, (3, 60))[y]
    folds = list(GroupKFold(10).split(X, y, rng.integers(123, size=535)))
    return X.astype(np.float32), y, folds


def run_grid_search(X, y, feature_counts, costs, folds) -> GridSearchCV:
    """Tune the number of thermal features and the SVM's C with scikit-learn."""
    columns = [("visible", "passthrough", slice(VISIBLE_FEATURE_COUNT))]
    columns.append(("thermal", SelectKBest(), slice(VISIBLE_FEATURE_COUNT, None)))
    svm = SVC(kernel="linear", break_ties=True)
    pipeline = make_pipeline(ColumnTransformer(columns), StandardScaler(), svm)
    grid = {"columntransformer__thermal__k": list(feature_counts), "svc__C": list(costs)}
    return GridSearchCV(pipeline, grid, scoring=count_correct, cv=folds, refit=False).fit(X, y)


def run_benchmark(quick: bool = False) -> list[dict]:
    """Return the table row of the selection. ``quick`` times the baseline on one inner fold."""
    X, y, folds = make_nvie_sized_data()
    grid = svm_feature.grid
    model = FeatureSVM(
        blocks=(("visible", VISIBLE_FEATURE_COUNT), ("thermal", THERMAL_FEATURE_COUNT))
    )
    model.fit(X, y)  # Loads the compiled solver.
    start = time.process_time()
    model.tune(X, y, grid, folds)
    ferbench_seconds = time.process_time() - start

    timed_folds = folds[:1] if quick else folds
    start = time.process_time()
    run_grid_search(X, y, grid["kept"], grid["C"], timed_folds)
    baseline_seconds = (time.process_time() - start) * len(folds) / len(timed_folds)
    candidate_count = len(list(product(*grid.values())))
    return [
        {
            "task": "Wang's nested selection, 535 x 1,153",
            "baseline": "GridSearchCV over SelectKBest pipelines",
            "ferbench_seconds": ferbench_seconds,
            "baseline_seconds": baseline_seconds,
            "min_speedup": 10,
            "note": f"svm_feature, {candidate_count} candidates; the library timed on "
            f"{len(timed_folds)} of {len(folds)} inner folds",
        }
    ]
