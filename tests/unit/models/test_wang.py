"""Wang's classifiers against SciPy, scikit-learn and literal versions of the paper's equations."""

import itertools
import json
from dataclasses import dataclass, replace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import multivariate_normal
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from ferbench.core.declarations import Method
from ferbench.core.errors import FerbenchError
from ferbench.descriptors.appearance.rows import pack_row
from ferbench.evaluation.training import build_estimator
from ferbench.models.fitting import fit_estimator, summarize_estimator
from ferbench.models.serialization.estimators import read_estimator, write_estimator
from ferbench.models.svm import coupling
from ferbench.models.wang2014.bayes import DecisionNetwork, GaussianNetwork
from ferbench.models.wang2014.neighbours import FeatureNeighbours
from ferbench.models.wang2014.selection import compute_f_statistic
from ferbench.models.wang2014.svm import DecisionSVM, FeatureSVM
from ferbench.registry.builtin import wang
from ferbench.registry.plugins import list_declarations

METHODS = {m.name: m for m in list_declarations(wang.__name__) if isinstance(m, Method)}
DEFAULT_METHODS = [name for name, method in METHODS.items() if method.default]
VISIBLE_WIDTH = 4
BLOCKS = (("head_motion", VISIBLE_WIDTH), ("thermal", 30))
KEPT = (2, 5, 9)
SEEDS = st.integers(0, 2**32 - 1)


@dataclass
class Dataset:
    X: np.ndarray
    y: np.ndarray
    folds: list


def make_dataset(seed=0, n=120, classes=3, visible=0.9, thermal=0.9, width=30, folds=4):
    """Return data in which the visible columns and the last five thermal ones are informative."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % (classes + 1) % classes)
    X = rng.normal(size=(n, VISIBLE_WIDTH + width))
    X[:, :VISIBLE_WIDTH] += visible * rng.normal(size=(classes, VISIBLE_WIDTH))[y]
    X[:, -5:] += thermal * rng.normal(size=(classes, 5))[y]
    X = X * rng.uniform(0.1, 10, X.shape[1]) + 3
    return Dataset(X, y, list(GroupKFold(folds).split(X, y, np.arange(n) // 3)))


def select_inputs(name, X):
    """Return the columns and blocks that the built-in method `name` receives."""
    blocks = [("head_motion", VISIBLE_WIDTH), ("thermal", X.shape[1] - VISIBLE_WIDTH)]
    if "visible" in name:
        return X[:, :VISIBLE_WIDTH], blocks[:1]
    return (X[:, VISIBLE_WIDTH:], blocks[1:]) if "thermal" in name else (X, blocks)


def fit_method(name, X, y, folds):
    method = METHODS[name]
    grid = {key: values[::3] for key, values in method.grid.items()}
    X, blocks = select_inputs(name, X)
    return fit_estimator(method.estimator, X, y, grid=grid, folds=folds, blocks=blocks)


def make_selector(kept):
    thermal = ("thermal", SelectKBest(k=kept), slice(VISIBLE_WIDTH, None))
    return ColumnTransformer([("visible", "passthrough", slice(VISIBLE_WIDTH)), thermal])


def compute_scipy_densities(train, y, test):
    classes = [train[y == code] for code in np.unique(y)]
    gaussians = [multivariate_normal(rows.mean(0), np.cov(rows.T, bias=True)) for rows in classes]
    return np.column_stack([gaussian.pdf(test) for gaussian in gaussians])


def normalize_rows(joint):
    return joint / joint.sum(axis=1, keepdims=True)


@given(SEEDS, st.integers(2, 6))
def test_f_statistic_matches_scikit_learn(seed, classes):
    data = make_dataset(seed, n=40, classes=classes)
    assert compute_f_statistic(data.X, data.y) == pytest.approx(
        f_classif(data.X, data.y)[0], rel=1e-7
    )


def test_a_constant_ranks_last_and_a_perfect_feature_first():
    data = make_dataset()
    data.X[:, 10], data.X[:, 11] = 0.1, data.y
    model = GaussianNetwork(kept=40, shrinkage=0).fit(data.X, data.y)
    ranking = model.summary()["ranking"]["thermal"]
    assert (ranking[0], ranking[-1]) == (11, 10)
    assert (model.predict(data.X) == data.y).all()


@given(SEEDS)
def test_posterior_is_prior_times_scipy_gaussian(seed):
    data = make_dataset(seed)
    model = GaussianNetwork(kept=3, shrinkage=0, blocks=BLOCKS).fit(data.X[:90], data.y[:90])
    kept = make_selector(3).fit(data.X[:90], data.y[:90]).transform(data.X)
    joint = np.bincount(data.y[:90]) * compute_scipy_densities(kept[:90], data.y[:90], kept[90:])
    assert model.predict_proba(data.X[90:]) == pytest.approx(normalize_rows(joint), abs=1e-6)


@pytest.mark.parametrize("variant", ["visible", "thermal", "feature", "decision"])
def test_a_network_as_published_has_the_covariances_of_equation_7(variant):
    data, method = make_dataset(n=40), METHODS[f"bn_{variant}_published"]
    X, blocks = select_inputs(variant, data.X)
    model = fit_estimator(
        build_estimator(method), X, data.y, grid=method.grid, folds=data.folds, blocks=blocks
    )
    scaled = StandardScaler().fit_transform(X[:, model.columns_])
    expected = [np.cov(scaled[data.y == code].T, bias=True) for code in range(3)]
    assert model.covariances_ == pytest.approx(np.array(expected), abs=1e-8)


def enumerate_network(train, y, test, seen):
    """Compute equation 9 by summing the joint distribution over both modalities' decisions."""
    classes, priors = range(y.max() + 1), np.bincount(y) / len(y)
    tables, densities = [], []
    for part, observed in zip(
        (slice(VISIBLE_WIDTH), slice(VISIBLE_WIDTH, None)), seen, strict=True
    ):
        decisions = (priors * compute_scipy_densities(train[:, part], y, train[:, part])).argmax(
            axis=1
        )
        tables.append([[np.mean(decisions[y == c] == v) for v in classes] for c in classes])
        density = compute_scipy_densities(train[:, part], y, test[:, part])
        densities.append(density if observed else np.ones_like(density))
    joint = np.zeros((len(test), len(priors)))
    for c, v, t in itertools.product(classes, repeat=3):
        probability = priors[c] * tables[0][c][v] * tables[1][c][t]
        joint[:, c] += probability * densities[0][:, v] * densities[1][:, t]
    return normalize_rows(joint)


@given(SEEDS, st.sampled_from([(True, True), (True, False), (False, True)]))
def test_decision_network_equals_enumeration_with_or_without_a_recording(seed, seen):
    data = make_dataset(seed)
    train, y, test = data.X[:90], data.y[:90], data.X[90:].copy()
    model = DecisionNetwork(kept=3, shrinkage=0, blocks=BLOCKS).fit(train, y)
    kept = make_selector(3).fit(train, y).transform(data.X)
    test[:, ~np.repeat(seen, [VISIBLE_WIDTH, 30])] = np.nan
    expected = enumerate_network(kept[:90], y, kept[90:], seen)
    assert model.predict_proba(test) == pytest.approx(expected, abs=1e-6)


def test_feature_network_without_a_recording_is_the_other_modalitys_network():
    data = make_dataset()
    fused = GaussianNetwork(kept=5, blocks=BLOCKS).fit(data.X, data.y)
    test = data.X.copy()
    test[:40, :VISIBLE_WIDTH] = test[40:80, VISIBLE_WIDTH:] = np.nan
    thermal = GaussianNetwork(kept=5).fit(data.X[:, VISIBLE_WIDTH:], data.y)
    visible = GaussianNetwork(blocks=BLOCKS[:1]).fit(data.X[:, :VISIBLE_WIDTH], data.y)
    expected = [
        thermal.predict_proba(test[:40, VISIBLE_WIDTH:]),
        visible.predict_proba(test[40:80, :VISIBLE_WIDTH]),
        fused.predict_proba(data.X[80:]),
    ]
    assert fused.predict_proba(test) == pytest.approx(np.vstack(expected))


def test_appearance_rows_become_30_features_and_may_be_missing():
    rng, data = np.random.default_rng(0), make_dataset(n=48)
    landmarks = rng.uniform(20, 76, (12, 2)) + rng.normal(0, 1, (48, 12, 2))
    images = rng.integers(0, 256, (48, 96, 96), dtype=np.uint8)
    rows = np.array([pack_row(1, *face) for face in zip(landmarks, images, strict=True)])
    blocks = (("appearance", rows.shape[1]), BLOCKS[1])
    X = np.hstack([rows, data.X[:, VISIBLE_WIDTH:]], dtype=np.float32)
    model = GaussianNetwork(blocks=blocks).fit(X[:40], data.y[:40])
    assert len(model.summary()["ranking"]["visible"]) == 30

    complete_scores = model.class_scores(X[40:])
    X[40:44, : rows.shape[1]] = np.nan
    thermal = GaussianNetwork().fit(X[:40, -30:], data.y[:40]).class_scores(X[40:44, -30:])
    assert model.class_scores(X[40:]) == pytest.approx(
        np.vstack([thermal, complete_scores[4:]]), abs=1e-3
    )


@pytest.mark.parametrize("name", ["bn_decision", "svm_feature", "svm_decision", "knn_feature"])
def test_variant_settings_are_passed_to_the_appearance_model(name):
    rng, data = np.random.default_rng(0), make_dataset(n=24)
    landmarks = rng.uniform(20, 76, (12, 2)) + rng.normal(0, 1, (24, 12, 2))
    images = rng.integers(0, 256, (24, 96, 96), dtype=np.uint8)
    rows = np.array([pack_row(1, *face) for face in zip(landmarks, images, strict=True)])
    X = np.hstack([rows, data.X[:, VISIBLE_WIDTH:]], dtype=np.float32)

    def fit_variant(**appearance):
        estimator = build_estimator(replace(METHODS[name], settings={"appearance": appearance}))
        return fit_estimator(
            estimator, X, data.y, blocks=(("appearance", rows.shape[1]), BLOCKS[1])
        )

    model = fit_variant(components=7, share=0.9, pixels=500)
    assert len(model.summary()["ranking"]["visible"]) == 7
    assert model.appearance_["appearance"].inside_.sum() == pytest.approx(500, rel=0.2)
    with pytest.raises(FerbenchError, match="may set components, pixels, share"):
        fit_variant(modes=7)
    with pytest.raises(FerbenchError, match=r"appearance\.share must be a number from 0 to 1"):
        fit_variant(share=98)


def test_svm_rejects_a_missing_recording():
    data = make_dataset()
    model = FeatureSVM(blocks=BLOCKS).fit(data.X, data.y)
    data.X[0, VISIBLE_WIDTH:] = np.nan
    with pytest.raises(ValueError, match="needs every recording"):
        model.predict(data.X)


@given(SEEDS, st.integers(2, 7))
def test_coupling_recovers_known_probabilities(seed, classes):
    expected = np.random.default_rng(seed).dirichlet(np.ones(classes), size=5)
    first, second = np.triu_indices(classes, 1)
    pairwise = expected[:, first] / (expected[:, first] + expected[:, second])
    assert coupling.couple_probabilities(pairwise, classes) == pytest.approx(expected, abs=1e-6)


def test_coupling_of_inconsistent_pairs_minimises_wu_lin_and_wengs_objective():
    pairs, r = list(itertools.combinations(range(4), 2)), [0.9, 0.2, 0.6, 0.8, 0.3, 0.55]

    def compute_objective(p):
        return sum(((1 - x) * p[i] - x * p[j]) ** 2 for (i, j), x in zip(pairs, r, strict=True))

    sums_to_one = {"type": "eq", "fun": lambda p: p.sum() - 1}
    expected = minimize(compute_objective, np.full(4, 0.25), constraints=sums_to_one, tol=1e-12).x
    assert coupling.couple_probabilities(np.array([r]), 4)[0] == pytest.approx(expected, abs=1e-5)


def test_sigmoid_recovers_its_parameters_and_has_no_negative_slope():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20_000, 1))
    codes = (rng.random(len(values)) > expit(2 * values[:, 0] - 0.5)).astype(np.int64)
    assert coupling.fit_sigmoids(values, codes, 2)[0] == pytest.approx([2, -0.5], abs=0.07)
    slope, offset = coupling.fit_sigmoids(-values, codes, 2)[0]
    assert (slope, expit(offset)) == pytest.approx((0, np.mean(codes == 0)), abs=1e-3)


def test_svm_search_matches_scikit_learn_pipelines():
    data, costs = make_dataset(classes=4, visible=0.5, thermal=0.5), (0.03, 0.3)
    model = FeatureSVM(blocks=BLOCKS).tune(data.X, data.y, {"kept": KEPT, "C": costs}, data.folds)

    def make_reference(kept, C):
        svm = SVC(kernel="linear", C=C, break_ties=True, tol=1e-6)
        return make_pipeline(make_selector(kept), StandardScaler(), svm)

    def compute_accuracy(*setting):
        y_pred = cross_val_predict(make_reference(*setting), data.X, data.y, cv=data.folds)
        return np.mean(y_pred == data.y)

    expected = [max(compute_accuracy(kept, C) for C in costs) for kept in KEPT]
    report = model.summary()
    assert report["curve"] == {"kept": list(KEPT), "accuracy": pytest.approx(expected)}
    assert report["chosen"]["kept"] == KEPT[np.argmax(expected)]
    X_new = make_dataset(1, classes=4).X
    assert (
        model.predict(X_new)
        == make_reference(**report["chosen"]).fit(data.X, data.y).predict(X_new)
    ).all()


def test_neighbours_match_scikit_learn_on_two_classes():
    data = make_dataset(classes=2, visible=0.4, thermal=0.4)
    reference = make_pipeline(SelectKBest(k=6), StandardScaler(), KNeighborsClassifier(5))
    model = FeatureNeighbours(kept=6, neighbours=5, blocks=BLOCKS)
    expected = reference.fit(data.X[:80], data.y[:80]).predict(data.X[80:])
    assert (model.fit(data.X[:80], data.y[:80]).predict(data.X[80:]) == expected).all()


def test_a_tied_vote_goes_to_the_nearest_class():
    model = FeatureNeighbours(neighbours=2).fit(np.array([[0.0], [1.0], [9.0]]), [7, 3, 3])
    assert model.predict(np.array([[0.4], [0.6]])).tolist() == [7, 3]


@pytest.mark.parametrize(
    ("estimator_class", "values"),
    [(GaussianNetwork, (0, 0.5)), (DecisionNetwork, (0, 0.5)), (FeatureNeighbours, (1, 4))],
)
def test_incremental_search_matches_refitting_each_candidate(estimator_class, values):
    data = make_dataset(visible=0.5, thermal=0.5)
    model = estimator_class(blocks=BLOCKS).tune(
        data.X, data.y, {"kept": KEPT, estimator_class.tuned_parameter: values}, data.folds
    )

    def compute_accuracy(kept, value):
        candidate = estimator_class(kept, value, blocks=BLOCKS)
        return np.mean(cross_val_predict(candidate, data.X, data.y, cv=data.folds) == data.y)

    expected = [max(compute_accuracy(kept, value) for value in values) for kept in KEPT]
    assert model.summary()["curve"]["accuracy"] == pytest.approx(expected)
    assert compute_accuracy(*model.summary()["chosen"].values()) == pytest.approx(max(expected))


@pytest.mark.parametrize("name", [name for name in DEFAULT_METHODS if "visible" not in name])
def test_selecting_among_1120_noise_features_scores_chance(name):
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(120, VISIBLE_WIDTH + 1120)), np.arange(120) % 3
    subjects = np.arange(120) // 3
    correct_count, inner_best = 0, []
    for train, test in GroupKFold(4).split(X, y, subjects):
        inner = list(GroupKFold(4).split(train, groups=subjects[train]))
        model = fit_method(name, X[train], y[train], inner)
        correct_count += (model.predict(select_inputs(name, X[test])[0]) == y[test]).sum()
        inner_best.append(max(summarize_estimator(model)["curve"]["accuracy"]))
    assert correct_count / 120 < 0.46
    assert np.mean(inner_best) < 0.5

    leaked = SelectKBest(k=30).fit_transform(X, y)
    assert np.mean(cross_val_predict(SVC(kernel="linear"), leaked, y, cv=4) == y) > 0.55


@pytest.mark.parametrize("family", ["bn", "svm"])
def test_fusion_separates_classes_that_neither_modality_separates(family):
    """The visible features encode ``y % 2`` only, and the thermal features ``y // 2`` only."""
    rng = np.random.default_rng(0)
    y = np.arange(320) % 4
    X = rng.normal(size=(320, VISIBLE_WIDTH + 30))
    X[:, :2] += 2.5 * (y % 2)[:, None]
    X[:, -2:] += 2.5 * (y // 2)[:, None]
    folds = list(GroupKFold(4).split(y[:160], groups=np.arange(160) // 4))
    scores = {}
    for variant in ("visible", "thermal", "feature", "decision"):
        model = fit_method(f"{family}_{variant}", X[:160], y[:160], folds)
        scores[variant] = model.score(select_inputs(variant, X[160:])[0], y[160:])
    assert max(scores["visible"], scores["thermal"]) < 0.6
    assert min(scores["feature"], scores["decision"]) > 0.8


def test_decision_svm_is_robust_to_an_overfitted_modality():
    data = make_dataset(n=200, visible=1.8, thermal=0, width=600)
    blocks = (BLOCKS[0], ("thermal", 600))
    model = DecisionSVM(kept=80, C=1, blocks=blocks).fit(data.X[:100], data.y[:100])
    visible_only = FeatureSVM(C=1, blocks=blocks[:1]).fit(
        data.X[:100, :VISIBLE_WIDTH], data.y[:100]
    )
    baseline = visible_only.score(data.X[100:, :VISIBLE_WIDTH], data.y[100:])
    assert baseline > 0.75
    assert model.score(data.X[100:], data.y[100:]) > baseline - 0.06


@pytest.mark.parametrize("name", DEFAULT_METHODS)
@pytest.mark.parametrize("labels", [[2, 2, 5, 5, 2, 5, 9], [4, 1], [3, 3, 3]])
@pytest.mark.parametrize("has_inner_folds", [False, True])
def test_tiny_and_imbalanced_training_sets(name, labels, has_inner_folds):
    X, y = make_dataset().X[: len(labels)], np.array(labels)
    folds = list(GroupKFold(2).split(y, groups=np.arange(len(y)) % 2)) if has_inner_folds else []
    model = fit_method(name, X, y, folds)
    scores = model.class_scores(select_inputs(name, make_dataset(1).X)[0])
    assert scores.shape == (120, len(set(labels)))
    assert np.isfinite(scores).all()
    assert set(model.predict(select_inputs(name, X)[0])) <= set(labels)


@pytest.mark.parametrize("name", DEFAULT_METHODS)
def test_a_stored_model_predicts_and_reports_the_same(name, tmp_path):
    data = make_dataset()
    model = fit_method(name, data.X, data.y, data.folds)
    with h5py.File(tmp_path / "model.h5", "w") as file:
        write_estimator(file, model)
        loaded = read_estimator(file)
    X_new = select_inputs(name, make_dataset(1).X)[0]
    assert (loaded.class_scores(X_new) == model.class_scores(X_new)).all()
    assert json.dumps(summarize_estimator(loaded)) == json.dumps(summarize_estimator(model))


def test_rankings_index_each_block_and_block_order_does_not_matter():
    data = make_dataset()
    model = GaussianNetwork(blocks=BLOCKS).fit(data.X, data.y)
    ranking = model.summary()["ranking"]
    assert (
        ranking["visible"] == np.argsort(-f_classif(data.X[:, :VISIBLE_WIDTH], data.y)[0]).tolist()
    )
    assert (
        ranking["thermal"] == np.argsort(-f_classif(data.X[:, VISIBLE_WIDTH:], data.y)[0]).tolist()
    )
    swapped = np.roll(data.X, -VISIBLE_WIDTH, axis=1)
    other = GaussianNetwork(blocks=BLOCKS[::-1]).fit(swapped, data.y)
    assert other.class_scores(swapped) == pytest.approx(model.class_scores(data.X))


@pytest.mark.parametrize(
    ("estimator_class", "grid", "message"),
    [
        (FeatureSVM, {"gamma": [1]}, "gamma"),
        (FeatureSVM, {"C": [0, 1]}, "C must be above 0"),
        (FeatureSVM, {"kept": [0, 5]}, "kept must be an integer >= 1"),
        (GaussianNetwork, {"shrinkage": [0.5, 2]}, "from 0 to 1"),
        (FeatureNeighbours, {"neighbours": [0.5, 3]}, "neighbours must be an integer >= 1"),
    ],
)
def test_invalid_grid_is_named_in_the_error(estimator_class, grid, message):
    data = make_dataset()
    with pytest.raises(FerbenchError, match=message):
        estimator_class().tune(data.X, data.y, grid, data.folds)


def test_fusion_declarations_list_their_inputs_descriptors():
    assert len(DEFAULT_METHODS) == 9
    assert any(method.fuses for method in METHODS.values())
    for method in METHODS.values():
        parts = [name for single in method.fuses for name in METHODS[single].descriptors]
        assert not parts or tuple(parts) == tuple(method.descriptors)
        assert ("appearance_halves" in method.descriptors) == method.name.endswith("_halves")
