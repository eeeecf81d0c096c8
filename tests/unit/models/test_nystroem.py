"""The Nyström solver and the limits on the training set's size."""

import tracemalloc
from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from ferbench.core import training_limits
from ferbench.core.config import Config
from ferbench.core.declarations import Method
from ferbench.core.errors import FerbenchError
from ferbench.evaluation.calibration import estimate_sharpness
from ferbench.evaluation.features import FeatureBlock, FeatureTable
from ferbench.evaluation.training import make_inner_folds, train_method
from ferbench.io.feature_store import write_features
from ferbench.models.fitting import fit_estimator, summarize_estimator
from ferbench.models.serialization.estimators import read_estimator, write_estimator
from ferbench.models.svm import nystroem
from ferbench.models.svm.kernel_fusion import KernelFusion
from ferbench.models.svm.rbf import RbfSvm
from ferbench.registry.builtin.zhao import GRID, PUBLISHED
from ferbench.registry.catalogue import Registry
from support.svm_helpers import make_blobs, scale_features

STORE_METADATA = {"descriptor": "d", "parameters": {}, "code_digest": ""}
BLOCKS = (("noise", 20), ("signal", 4))


@pytest.fixture(autouse=True, scope="module")
def small_bases():
    with pytest.MonkeyPatch.context() as patch:
        for name, size in {"BASIS_SIZE": 200, "SEARCH_BASIS_SIZE": 60, "_BATCH_SIZE": 256}.items():
            patch.setattr(nystroem, name, size)
        yield


def make_rings(sample_count, seed=0):
    """Return 20 noise columns and 4 whose norm gives the class: not linearly separable."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(sample_count, 24)).astype(np.float32), rng.integers(0, 3, sample_count)
    X[:, 20:] *= (1 + y[:, None]) / np.linalg.norm(X[:, 20:], axis=1, keepdims=True)
    return X, 10 * y


def make_holdout_fold(sample_count):
    return [(np.arange(sample_count // 5, sample_count), np.arange(sample_count // 5))]


@pytest.mark.parametrize("parameters", [{"C": 2, "gamma": 0.2}, PUBLISHED["mmi"]])
def test_with_every_sample_in_the_basis_it_is_the_least_squares_svm(parameters):
    X, y = make_blobs(250)
    training, test = scale_features(X[:150], X[150:])
    kernel = np.expm1(-parameters["gamma"] * cdist([*training, *test], training, "sqeuclidean"))
    system = np.ones((151, 151))
    system[:150, :150], system[150, 150] = kernel[:150] + np.eye(150) / (2 * parameters["C"]), 0
    solution = np.linalg.solve(system, np.r_[2 * np.eye(4)[y[:150]] - 1, np.zeros((1, 4))])
    model = RbfSvm(**parameters, solver="nystroem").fit(X[:150], y[:150])
    expected = kernel[150:] @ solution[:150] + solution[150]
    np.testing.assert_allclose(model.class_scores(X[150:]), expected, atol=0.01)


def test_sample_count_selects_the_solver_and_the_summary_reports_it():
    X, y = make_rings(training_limits.NYSTROEM_THRESHOLD + 1)
    for estimator in (RbfSvm, KernelFusion):
        assert summarize_estimator(fit_estimator(estimator, X[:50], y[:50]))["solver"] == "exact"
        assert summarize_estimator(fit_estimator(estimator, X, y))["solver"] == "nystroem"


def test_search_refits_on_training_and_validation_rows():
    X, y = make_rings(1500)
    grid = {"C": GRID["C"], "gamma": [1e-6, 1], "alpha": [0.01, 0.99]}
    estimator = RbfSvm(solver="nystroem")
    model = fit_estimator(
        estimator, X[:1000], y[:1000], grid=grid, folds=make_holdout_fold(1000), blocks=BLOCKS
    )
    assert (model.chosen_["gamma"], model.chosen_["alpha"]) == (1, 0.01)
    assert model.score(X[1000:], y[1000:]) > 0.95
    refitted = fit_estimator(
        estimator.set_params(**model.chosen_), X[:1000], y[:1000], blocks=BLOCKS
    )
    np.testing.assert_allclose(refitted.class_scores(X), model.class_scores(X), atol=0.01)


def test_inner_accuracy_is_measured_on_held_out_rows():
    X, y = make_blobs(200, separation=0)
    model = fit_estimator(RbfSvm(solver="nystroem", C=1e4), X, y, folds=make_holdout_fold(200))
    assert model.inner_accuracy_ < 0.5 and model.score(X, y) == 1


def test_fusion_downweights_noise_and_tolerates_a_missing_descriptor():
    X, y = make_rings(1500)
    X = np.c_[X, X[:, 20:], np.ones(1500), np.full(1500, np.nan)]
    X[::4, 20:24] = np.nan
    blocks = (*BLOCKS, ("second", 4), ("constant", 1), ("absent", 1))
    grid = {"C": [1, 16], "mirror": [True, False]}
    estimator = KernelFusion(solver="nystroem")
    model = fit_estimator(
        estimator, X[:1000], y[:1000], grid=grid, folds=make_holdout_fold(1000), blocks=blocks
    )
    assert list(model.weights_) == ["noise", "signal", "second"]
    assert model.weights_["noise"] < 0.1
    assert model.score(X[1000::4], y[1000::4]) > 0.9
    assert np.isfinite(model.class_scores(np.full((1, 30), np.nan))).all()


def test_fusion_with_mirror_is_invariant_to_mirroring():
    X, y = make_blobs(300)
    model = fit_estimator(
        KernelFusion(mirror=True, solver="nystroem"), X, y, blocks=[("geometry_shape", 30)]
    )
    np.testing.assert_array_equal(model.class_scores(X), model.class_scores(np.roll(X, 15, 1)))


@pytest.mark.parametrize("estimator_class", [RbfSvm, KernelFusion])
def test_stored_model_round_trips_with_a_size_independent_of_sample_count(
    estimator_class, tmp_path
):
    sizes = []
    for sample_count in (400, 4000):
        X, y = make_rings(sample_count)
        model = fit_estimator(estimator_class(solver="nystroem"), X, y, blocks=BLOCKS, seed=3)
        with h5py.File(tmp_path / "model.h5", "w") as file:
            write_estimator(file, model)
            assert "skops" not in file.attrs["estimator"]
            loaded = read_estimator(file)
        sizes.append((tmp_path / "model.h5").stat().st_size)
        np.testing.assert_array_equal(loaded.class_scores(X), model.class_scores(X))
    assert sizes[1] < 1.05 * sizes[0]


@pytest.mark.parametrize("estimator_class", [RbfSvm, KernelFusion])
def test_no_copy_of_the_features_is_made(estimator_class, monkeypatch):
    monkeypatch.setattr(nystroem, "MAX_COMPONENTS", 16)
    monkeypatch.setattr(nystroem, "_MAX_PCA_ROWS", 300)
    X, y = make_blobs(20_000, width=400)
    tracemalloc.start()
    predicted = fit_estimator(
        estimator_class, X, y, grid={"C": [1, 4]}, folds=make_holdout_fold(len(X))
    ).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4 and (predicted == y).mean() > 0.99


@settings(max_examples=25)
@given(
    distinct=st.integers(1, 5),
    width=st.integers(1, 3),
    cost=st.sampled_from([1, 2.0**22]),
    gamma=st.sampled_from([None, 1e-9, 1e3]),
)
def test_duplicate_rows_keep_the_system_solvable(distinct, width, cost, gamma):
    X, y = make_blobs(distinct, width, class_count=2)
    model = RbfSvm(cost, gamma, solver="nystroem").fit(np.tile(X, (150, 1)), np.tile(y, 150))
    assert abs(model.class_scores(X)).max() < 2


def test_full_kernel_methods_are_rejected_above_the_limit():
    methods, over_limit = (
        Registry.from_config(Config()).methods,
        training_limits.MAX_FULL_KERNEL_SAMPLES + 1,
    )
    rejected = set()
    for name, entry in methods.items():
        training_limits.check_training_size(entry.item, training_limits.MAX_FULL_KERNEL_SAMPLES)
        try:
            training_limits.check_training_size(entry.item, over_limit)
        except FerbenchError:
            rejected.add(name)
    exact = ("svm_", "knn_", "aam_", "ga_knn", "hog3d", "sift3d")
    assert rejected == {name for name in methods if name.startswith(exact)}
    with pytest.raises(FerbenchError, match=r"'lbp'.* at most 15,000 samples"):
        training_limits.check_training_size(
            replace(methods["lbp"].item, settings={"solver": "exact"}), over_limit
        )
    with pytest.raises(FerbenchError, match="at most 15,000 samples"):
        RbfSvm(solver="exact").fit(*make_blobs(over_limit, width=1))
    with pytest.raises(FerbenchError, match="solver must be one of"):
        KernelFusion(solver="quick").fit(*make_blobs())


def test_calibration_just_above_the_threshold_keeps_the_solver(tmp_path, monkeypatch):
    X, y = make_blobs(200)
    rows = [(str(k), str(k % 20), str(label), "") for k, label in enumerate(y)]
    write_features(tmp_path / "d.h5", STORE_METADATA, zip(map(str, range(200)), X, strict=True))
    table = FeatureTable(
        [FeatureBlock.at(tmp_path / "d.h5", {"name": "d", "piece": [0, 1, 1]})], rows
    )
    monkeypatch.setattr(training_limits, "NYSTROEM_THRESHOLD", 199)
    sharpness_values = set()
    for solver in ("auto", "nystroem"):
        method = Method("m", ["d"], RbfSvm, settings={"solver": solver})
        model = train_method(method, table, table.rows, 0)[0]
        del model.estimator.sharpness_
        sharpness_values.add(
            estimate_sharpness(method, model, table, table.rows, make_inner_folds(table.rows, 0), 0)
        )
    assert len(sharpness_values) == 1
    assert None not in sharpness_values
