import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.svm import SVC

from ferbench.core.errors import FerbenchError
from ferbench.models.fitting import count_correct, fit_estimator, summarize_estimator
from ferbench.models.svm import kernels, smo
from ferbench.models.svm.rbf import RbfSvm
from ferbench.registry.builtin.zhao import GRID, PUBLISHED
from support.svm_helpers import make_blobs, scale_features


def make_group_folds(y, fold_count=4):
    return list(GroupKFold(fold_count).split(y, y, np.arange(len(y)) // 5))


@given(
    samples=st.integers(4, 150),
    width=st.sampled_from([2, 10, 200]),
    classes=st.integers(3, 4),
    linear=st.booleans(),
    seed=st.integers(0, 999),
)
def test_warm_started_solutions_match_libsvm(samples, width, classes, linear, seed):
    X, y = make_blobs(samples, width, classes, seed=seed)
    kernel = X @ X.T / width if linear else np.exp(-cdist(X, X, "sqeuclidean") / width)
    kernel = kernel.astype(np.float32).astype(float)  # as libsvm's cache rounds it
    kernel, costs = (kernel + kernel.T) / 2, [0.01, 0.3, 1, 7, 20]
    decisions = smo.fit_machines(kernel, y, costs, tolerance=1e-7).compute_decisions(kernel)
    for cost, actual in zip(costs, decisions, strict=True):
        svm = SVC(C=cost, kernel="precomputed", tol=1e-7, decision_function_shape="ovo")
        expected = svm.fit(kernel, y).decision_function(kernel)
        assert np.allclose(actual[:, *np.triu_indices(classes, 1)], expected, atol=2e-3)


def test_identical_samples_with_different_labels_are_solved():
    y = np.array([0, 0, 0, 1, 1])
    assert (
        smo.fit_machines(np.zeros((5, 5)), y, [1, 2.0**22]).predict(np.zeros((1, 5))) == 0
    ).all()


def test_predictions_match_scikit_learn_and_ties_go_to_the_nearest_sample():
    X, y = make_blobs(1500, class_count=6, separation=0.2)
    training, test = scale_features(X[:120], X[120:], np.repeat([0.3, 0.7], [10, 20]))
    model = RbfSvm(C=8, gamma=0.25, alpha=0.3, blocks=(("p", 10), ("q", 20))).fit(X[:120], y[:120])
    svm = SVC(C=8, gamma=0.25, decision_function_shape="ovo").fit(training, y[:120])
    decisions = svm.decision_function(test)
    winners = np.where(decisions > 0, *np.triu_indices(6, 1))
    votes = (winners[..., None] == np.arange(6)).sum(axis=1)
    leading = votes == votes.max(axis=1, keepdims=True)
    tied, has_margin = leading.sum(axis=1) > 1, abs(decisions).min(axis=1) > 2e-3
    nearest = y[np.where(leading[:, y[:120]], cdist(test, training), np.inf).argmin(axis=1)]
    predicted, svc_predicted = model.predict(X[120:]), svm.predict(test)
    assert np.array_equal(predicted[has_margin & ~tied], svc_predicted[has_margin & ~tied])
    assert np.array_equal(predicted[has_margin & tied], nearest[has_margin & tied])
    assert (nearest != svc_predicted)[has_margin & tied].sum() > 20
    unbeaten = votes.max(axis=1) == 5
    scores = model.class_scores(X[120:])
    assert np.array_equal(
        scores.argmax(axis=1)[unbeaten & has_margin], predicted[unbeaten & has_margin]
    )


def test_the_published_tiny_gamma_loses_no_precision():
    """As gamma approaches 0, the SVM converges to the linear one with the cost 2 C gamma."""
    X, y = make_blobs(200, class_count=2)
    training, test = scale_features(X[:100], X[100:])
    cost = 2 * PUBLISHED["mmi"]["C"] * PUBLISHED["mmi"]["gamma"]
    linear = SVC(kernel="linear", C=cost).fit(training, y[:100]).decision_function(test)
    model = RbfSvm(**PUBLISHED["mmi"]).fit(X[:100], y[:100])
    assert np.allclose(model.class_scores(X[100:])[:, 1], linear, atol=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_search_matches_grid_search_cv(seed):
    X, y = make_blobs(160, class_count=2, separation=0.25, seed=seed)
    training, test = scale_features(X[:100], X[100:])
    grid, folds = {"C": [1, 4, 16, 64], "gamma": [2**-10, 2**-6, 2**-2]}, make_group_folds(y[:100])
    search = GridSearchCV(SVC(), grid, scoring=count_correct, cv=folds).fit(training, y[:100])
    model = fit_estimator(RbfSvm, X[:100], y[:100], grid=grid, folds=folds)
    assert summarize_estimator(model)["chosen"] == search.best_params_
    assert summarize_estimator(model)["inner_accuracy"] == pytest.approx(search.best_score_ / 25)
    assert np.array_equal(model.predict(X[100:]), search.predict(test))


def test_a_tie_takes_the_smallest_cost_then_the_smallest_gamma():
    X, y = make_blobs(separation=9)
    grid = {"C": [64, 16], "gamma": [0.1, "1e-2"]}
    assert fit_estimator(RbfSvm, X, y, grid=grid, folds=make_group_folds(y)).chosen_ == {
        "C": 16,
        "gamma": 0.01,
    }


def test_alpha_can_be_searched():
    X, y = make_blobs(width=210)
    X[:, :200] = np.random.default_rng(1).normal(size=(120, 200))
    X[:, 200:204] += 2 * np.eye(4)[y]
    grid, blocks = GRID | {"alpha": [0.1, 0.5, 0.9]}, [("noise", 200), ("signal", 10)]
    assert (
        fit_estimator(RbfSvm, X, y, grid=grid, folds=make_group_folds(y), blocks=blocks).chosen_[
            "alpha"
        ]
        == 0.1
    )


def test_a_column_that_is_constant_in_training_is_ignored():
    X, y = make_blobs()
    model = RbfSvm().fit(np.c_[X, np.ones(120)], y)
    assert np.allclose(model.class_scores(np.c_[X, 99 * y]), RbfSvm().fit(X, y).class_scores(X))


def test_rare_and_absent_classes_and_folds_of_one_class():
    X, y = make_blobs(40, class_count=2, separation=3)
    y = 2 * y + 1
    y[0] = 7
    folds = [*make_group_folds(y), (np.flatnonzero(y == 1), np.flatnonzero(y != 1))]
    model = fit_estimator(RbfSvm, X, y, grid=GRID, folds=folds)
    assert model.classes_.tolist() == [1, 3, 7] and model.class_scores(X).shape == (40, 3)
    assert np.array_equal(model.predict(X[1:]), y[1:])
    assert (RbfSvm().fit(X, np.full(40, 2)).predict(X) == 2).all()


def test_default_parameters_are_accurate_without_inner_folds():
    X, y = make_blobs(60, width=3000, separation=0.5)
    assert fit_estimator(RbfSvm, X[:12], y[:12], grid=GRID).score(X[:12], y[:12]) == 1
    assert fit_estimator(RbfSvm, X[:40], y[:40], grid=GRID).score(X[40:], y[40:]) == 1


def test_distances_are_correct_across_column_chunks():
    X, _ = make_blobs(20, width=1300)
    training, test = scale_features(X[:15], X[15:])
    scaling = kernels.fit_range_scaling(X[:15])
    within = kernels.compute_pairwise_distances(X[:15], *scaling)
    assert np.allclose(within, cdist(training, training, "sqeuclidean"))
    between = kernels.compute_cross_distances(X[15:], X[:15], *scaling)
    assert np.allclose(between, cdist(test, training, "sqeuclidean"))


@pytest.mark.parametrize(
    "model, grid, message",
    [
        (RbfSvm(C=0), {}, "C must"),
        (RbfSvm(gamma="scale"), {}, "gamma must"),
        (RbfSvm(alpha=1.5), {}, "below 1"),
        (RbfSvm(alpha=0.5), {}, "two descriptors"),
        (RbfSvm(), {"degree": [2]}, "cannot search degree"),
        (RbfSvm(), {"C": []}, "no values"),
    ],
)
def test_invalid_parameters_are_named_in_the_error(model, grid, message):
    with pytest.raises(FerbenchError, match=message):
        fit_estimator(model, *make_blobs(), grid=grid)


@pytest.mark.parametrize("seed", range(6))
def test_one_balanced_inner_fold_does_not_select_a_degenerate_kernel(seed):
    rng = np.random.default_rng(seed)
    y = np.arange(113) % 3
    X = rng.normal(size=(113, 60)) + 3 * np.eye(3, 60)[y]
    grid = {"C": [1.0, 64.0], "gamma": [2.0**-30, 2.0**-8]}
    model = RbfSvm().tune(X[:53], y[:53], grid, [(np.arange(36), np.arange(36, 53))])
    assert set(model.predict(X[53:])) == {0, 1, 2}
