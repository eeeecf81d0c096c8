"""The nested RBF search on data of CK+'s size, against `GridSearchCV` on precomputed kernels."""

import time
from collections.abc import Sequence

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from ferbench.models.fitting import count_correct
from ferbench.models.svm.rbf import RbfSvm
from ferbench.registry.builtin.zhao import GRID

BLOCKS = (("motion_lbp", 8496), ("gabor", 2560))


class NearestTieSVC(SVC):
    """`SVC` that breaks tied votes by the nearest training sample, as the paper does.

    It requires ``decision_function_shape="ovo"``.
    """

    def fit(self, X, y):
        self.X_train_, self.y_train_ = X, y
        return super().fit(X, y)

    def predict(self, X):
        if len(self.classes_) == 2:
            return super().predict(X)
        first, second = np.triu_indices(len(self.classes_), 1)
        winners = np.where(self.decision_function(X) > 0, first, second)
        votes = (winners[..., None] == np.arange(len(self.classes_))).sum(axis=1)
        is_tied = votes == votes.max(axis=1, keepdims=True)
        predicted = self.classes_[votes.argmax(axis=1)]
        for row in np.flatnonzero(is_tied.sum(axis=1) > 1):
            distances = (
                -X[row]
                if self.kernel == "precomputed"
                else euclidean_distances(X[[row]], self.X_train_)[0]
            )
            is_candidate = np.isin(self.y_train_, self.classes_[is_tied[row]])
            predicted[row] = self.y_train_[is_candidate][distances[is_candidate].argmin()]
        return predicted


def scale_features(X_train: np.ndarray, X_test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scale features to the training set's [-1, 1] with scikit-learn, then multiply by alpha = 0.5.

    Parameters
    ----------
    X_train, X_test : ndarray of shape (n_samples, n_features)
        The features. Test values outside the training range are clipped.

    Returns
    -------
    X_train, X_test : ndarray of float64
        Without the columns that are constant in the training set.
    """
    is_varying = np.ptp(X_train, axis=0) > 0
    X_train, X_test = (X[:, is_varying].astype(np.float64) for X in (X_train, X_test))
    scaler = MinMaxScaler((-1, 1), clip=True).fit(X_train)
    return 0.5 * scaler.transform(X_train), 0.5 * scaler.transform(X_test)


def tune_libsvm(X_scaled: np.ndarray, y: np.ndarray, folds: Sequence) -> dict[str, float]:
    """Search `GRID` with `GridSearchCV` on precomputed RBF kernels.

    Parameters
    ----------
    X_scaled : ndarray of shape (n_samples, n_features)
        Features from `scale_features`.
    y : ndarray of shape (n_samples,)
        Class labels.
    folds : sequence of (ndarray, ndarray)
        Training and validation indices.

    Returns
    -------
    dict of str to float
        ``C`` and ``gamma``. As in `RbfSvm`, ties go to the smallest C, then the smallest gamma.
    """
    squared_distances = euclidean_distances(X_scaled, squared=True)
    svm = NearestTieSVC(kernel="precomputed", decision_function_shape="ovo")
    search = GridSearchCV(svm, {"C": GRID["C"]}, scoring=count_correct, cv=folds, refit=False)
    scores = [
        search.fit(np.exp(-gamma * squared_distances), y).cv_results_["mean_test_score"]
        for gamma in GRID["gamma"]
    ]
    cost_index, gamma_index = divmod(int(np.transpose(scores).argmax()), len(scores))
    return {"C": GRID["C"][cost_index], "gamma": GRID["gamma"][gamma_index]}


def make_ckplus_sized_data(
    seed: int = 0, test_count: int = 60
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Simulate 309 samples with CK+'s class counts, followed by test samples of other subjects.

    Parameters
    ----------
    seed : int
        The random seed.
    test_count : int
        The number of test samples.

    Returns
    -------
    X : ndarray of float32, shape (309 + test_count, 11056)
    y, subjects : ndarray of int, shape (309 + test_count,)
    """
    rng = np.random.default_rng(seed)
    y = np.append(np.repeat(range(6), (45, 59, 25, 69, 28, 83)), np.arange(test_count) % 6)
    subjects = np.append(rng.integers(106, size=309), 106 + np.arange(test_count) // 6)
    latent_factors = rng.normal(size=(subjects.max() + 1, 60))[subjects] + rng.normal(
        size=(len(y), 60)
    )
    latent_factors += rng.normal(0, 0.7, (6, 60))[y]
    X = latent_factors @ rng.normal(size=(60, 11_056)) + rng.normal(0, 15, (len(y), 11_056))
    return X.astype(np.float32), y, subjects


def run_benchmark(quick: bool = False) -> list[dict]:
    """Return the table row of the search. ``quick`` has no effect."""
    X, y, subjects = make_ckplus_sized_data()
    X, X_test, y = X[:309], X[309:], y[:309]
    folds = list(GroupKFold(10).split(X, y, subjects[:309]))
    model = RbfSvm(alpha=0.5, blocks=BLOCKS).fit(X, y)  # loads the compiled solver
    start = time.process_time()
    model.tune(X, y, GRID, folds)
    ferbench_seconds = time.process_time() - start

    start = time.process_time()
    X_scaled, X_test_scaled = scale_features(X, X_test)
    best_params = tune_libsvm(X_scaled, y, folds)
    baseline_seconds = time.process_time() - start

    svm = NearestTieSVC(decision_function_shape="ovo", **best_params).fit(X_scaled, y)
    agreement_count = (svm.predict(X_test_scaled) == model.predict(X_test)).sum()
    comparison = "the same" if best_params.items() <= model.chosen_.items() else "ANOTHER"
    return [
        {
            "task": "Nested RBF search, 309 x 11,056",
            "baseline": "GridSearchCV on SVC with precomputed kernels",
            "ferbench_seconds": ferbench_seconds,
            "baseline_seconds": baseline_seconds,
            "min_speedup": 2,
            "note": f"libsvm chooses {comparison} C and gamma, "
            f"and {agreement_count} of {len(X_test)} new predictions agree",
        }
    ]
