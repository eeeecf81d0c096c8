"""Fitting any estimator, and storing it without pickle."""

import json

import h5py
import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ferbench.core.errors import FerbenchError
from ferbench.models.fitting import fit_estimator, summarize_estimator
from ferbench.models.majority import Majority
from ferbench.models.serialization.estimators import read_estimator, write_estimator
from ferbench.models.svm.rbf import RbfSvm

Y = np.arange(60) % 3
X = (np.random.default_rng(0).normal(size=(60, 500)) + 0.2 * Y[:, None]).astype(np.float32)
FOLDS = [(np.arange(30), np.arange(30, 60)), (np.arange(30, 60), np.arange(30))]


class Constant(ClassifierMixin, BaseEstimator):
    def __init__(self, label=0):
        self.label = label

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.label)


@pytest.fixture
def h5_file(tmp_path):
    with h5py.File(tmp_path / "model.h5", "w") as h5_file:
        yield h5_file


def test_a_grid_is_ranked_by_pooled_accuracy_not_the_mean_of_folds():
    y = np.array([0, 1, 1, 1, 1, 1, 0, 0, 0, 1])
    folds = [(np.array([8, 9]), np.arange(1)), (np.array([8, 9]), np.arange(1, 8))]
    model = fit_estimator(Constant, X[:10], y, grid={"label": np.arange(2)}, folds=folds)
    assert json.dumps(summarize_estimator(model)) == '{"chosen": {"label": 1}}'


def test_single_class_training_folds_keep_the_default_parameters():
    folds = [(np.flatnonzero(Y == 0), np.flatnonzero(Y))]
    model = fit_estimator(
        LogisticRegression(alpha=3), X, Y, grid={"alpha": [1, 2], "tol": [0.01]}, folds=folds
    )
    assert (model.alpha, model.tol) == (3, 0.01)


def test_seed_is_set_on_nested_estimators_and_the_original_is_unmodified():
    pipeline = make_pipeline(StandardScaler(), RandomForestClassifier(3))
    first, repeated, other = (
        fit_estimator(pipeline, X, Y, seed=seed).predict_proba(X + 1) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)
    assert pipeline[-1].random_state is None


def test_majority_needs_no_features():
    model = fit_estimator(
        "ferbench.models.majority:Majority", np.empty((5, 0)), np.array([4, 2, 2, 4, 1])
    )
    assert model.predict(np.empty((2, 0))).tolist() == [2, 2]
    assert model.predict_proba(np.empty((1, 0))).tolist() == [[0.2, 0.4, 0.4]]


def test_builtin_model_references_its_training_rows(h5_file):
    model = fit_estimator(RbfSvm, X, Y, grid={"C": [1, 4]}, folds=FOLDS, blocks=[("all", 500)])
    write_estimator(h5_file, model, X)
    assert sum(dataset.nbytes for dataset in h5_file.values()) < X.nbytes / 10
    assert "skops" not in h5_file.attrs["estimator"]
    loaded = read_estimator(h5_file, X)
    assert np.array_equal(loaded.class_scores(X + 1), model.class_scores(X + 1))
    assert (summarize_estimator(loaded), loaded.get_params()) == (
        summarize_estimator(model),
        model.get_params(),
    )
    for other in (None, X[1:]):
        with pytest.raises(FerbenchError, match="training features"):
            read_estimator(h5_file, other)


def test_without_training_rows_a_model_is_self_contained(h5_file):
    model = RbfSvm().fit(X, np.array(["sad", "überrascht", "calm"])[Y])
    write_estimator(h5_file, model)
    assert np.array_equal(read_estimator(h5_file).predict(X), model.predict(X))


def test_nested_state_keeps_its_types(h5_file):
    model = Majority()
    model.state_ = {3: (1.5, [None, True]), "array": {"class": float("inf")}}
    model.inner_ = [Majority().fit(X, Y), np.zeros((0, 2), np.int8)]
    write_estimator(h5_file, model)
    loaded = read_estimator(h5_file)
    assert loaded.state_ == model.state_ and loaded.inner_[0].classes_.tolist() == [0, 1, 2]
    assert (loaded.inner_[1].shape, loaded.inner_[1].dtype) == ((0, 2), np.int8)


def test_sklearn_pipeline_keeps_its_predictions_and_selected_parameters(h5_file):
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier())
    model = fit_estimator(
        pipeline, X, Y, grid={"kneighborsclassifier__n_neighbors": [1, 7]}, folds=FOLDS
    )
    write_estimator(h5_file, model, X)
    loaded = read_estimator(h5_file, X)
    assert np.array_equal(loaded.predict_proba(X + 1), model.predict_proba(X + 1))
    assert summarize_estimator(loaded) == summarize_estimator(model) != {"chosen": {}}


def test_an_estimator_from_an_older_scikit_learn_gains_the_new_parameters(h5_file):
    model = make_pipeline(StandardScaler(), LogisticRegression(tol=0.01)).fit(X, Y)
    del model[-1].alpha
    write_estimator(h5_file, model)
    loaded = read_estimator(h5_file)
    assert loaded[-1].get_params() == LogisticRegression(tol=0.01).get_params()
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_user_class_loads_only_when_trusted(h5_file):
    write_estimator(h5_file, Constant(2).fit(X, Y))
    for trusted in ([], [__name__[:-1]]):
        with pytest.raises(FerbenchError, match="Constant, which is not trusted"):
            read_estimator(h5_file, trusted=trusted)
    for trusted in (__name__, f"{__name__}.Constant"):
        assert read_estimator(h5_file, trusted=[trusted]).predict(X[:1]) == 2


@pytest.mark.parametrize(
    "name",
    [
        "fractions.Fraction",
        "ferbench.models.svm.smo.fit_machines",
        "ferbench.models.majority.BaseEstimator",
    ],
)
def test_file_may_name_only_ferbench_estimators(h5_file, name):
    h5_file.attrs["estimator"] = json.dumps({"class": name, "parameters": {}, "fitted": {}})
    with pytest.raises(FerbenchError, match="no estimator of this ferbench"):
        read_estimator(h5_file)


def test_corrupt_model_file_is_reported(h5_file):
    write_estimator(h5_file, Majority().fit(X, Y))
    del h5_file["array1"]
    with pytest.raises(FerbenchError, match=r"model\.h5 is damaged"):
        read_estimator(h5_file)
