"""The geometry and embedding descriptors, mirror permutations and kernel fusion."""

import socket

import cv2
import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold

from ferbench.core.errors import FerbenchError, SampleError
from ferbench.descriptors import embedding, gabor, gabor_histogram, geometry, lbp, lbp_top
from ferbench.descriptors.mirror import get_mirror_permutation
from ferbench.faces.align import align_frames, make_aligner
from ferbench.faces.schemes import SCHEMES
from ferbench.models.fitting import fit_estimator, summarize_estimator
from ferbench.models.serialization.estimators import read_estimator, write_estimator
from ferbench.models.serialization.migration import migrate_about
from ferbench.models.svm import least_squares
from ferbench.models.svm.kernel_fusion import KernelFusion
from ferbench.registry.builtin.baselines import EMBEDDING, METHODS
from support.array_clips import make_array_clip, make_uint8_noise

GRID = next(method.grid for method in METHODS if method.name == "kernel_fusion")
FOLDS = list(KFold(5).split(range(90)))
Y = np.arange(290) % 3


def make_landmarks(scheme, frames=2):
    size = frames, SCHEMES[scheme].size, 3 if scheme == "mesh468" else 2
    return np.random.default_rng(0).normal(0, 50, size)


def compute_geometry(points, scheme, **fields):
    return geometry.describe_clip(
        make_array_clip(landmarks=points, scheme=scheme, **fields)
    ).reshape(2, -1)


@pytest.mark.parametrize(
    "scheme, euler_angles",
    [("mesh468", (20, -15, 30)), ("ibug68", (20, 0, 0)), ("webmorph189", (99, 0, 0))],
)
def test_geometry_is_sensitive_to_expression_and_invariant_to_pose(scheme, euler_angles):
    static = make_landmarks(scheme, 1).repeat(2, axis=0)
    dimension_count = static.shape[-1]
    transformed = static.copy()
    transformed[1] = (
        1.7
        * static[1]
        @ Rotation.from_euler("zyx", euler_angles, True).as_matrix()[
            :dimension_count, :dimension_count
        ]
        + 40
    )
    assert np.allclose(
        compute_geometry(transformed, scheme), compute_geometry(static, scheme), atol=1e-5
    )
    assert not compute_geometry(static, scheme)[1].any()
    transformed[1, SCHEMES[scheme].groups["lower_lip"]] += 9
    assert np.count_nonzero(abs(compute_geometry(transformed, scheme)[1]) > 1e-4) == 4


def test_geometry_rejects_missing_or_degenerate_landmarks():
    with pytest.raises(SampleError, match="landmarks"):
        geometry.describe_clip(make_array_clip(make_uint8_noise(1, 128, 104)))
    with pytest.raises(SampleError, match="same coordinates"):
        compute_geometry(np.zeros((1, 68, 2)), "ibug68")


@pytest.mark.parametrize("scheme", ["mesh468", "ibug68", "webmorph189"])
def test_mirrored_geometry_is_a_permutation(scheme):
    points = make_landmarks(scheme)
    mirrored = points[:, SCHEMES[scheme].mirror].copy()
    mirrored[..., 0] *= -1
    original = compute_geometry(points, scheme)
    permutation = get_mirror_permutation("geometry_shape", original.shape[1])
    assert np.allclose(original[:, permutation], compute_geometry(mirrored, scheme), atol=1e-5)


def test_mirrored_histograms_are_permutations():
    def compute_histograms(volume):
        planes = dict(
            zip(["lbp_xy", "lbp_xt", "lbp_yt"], np.split(lbp_top(volume), 3), strict=True)
        )
        clip = make_array_clip(volume)
        return planes | {"lbp": lbp.describe_still(clip), "gabor": gabor.describe_clip(clip)}

    volume = make_uint8_noise(8, 128, 104)
    mirrored = compute_histograms(volume[..., ::-1])
    for name, original in compute_histograms(volume).items():
        assert np.array_equal(
            original[get_mirror_permutation(name, len(original))], mirrored[name]
        ), name
    assert get_mirror_permutation("gabor", len(gabor_histogram(volume[0], scales=2))) is None


def make_feature_blocks(**strengths):
    """Return `X` and its blocks, with ten columns per descriptor in `strengths`.

    In the first three columns, a class's mean is shifted by the descriptor's strength.
    """
    rng = np.random.default_rng(0)
    parts = [
        rng.normal(size=(len(Y), 10)) + strength * np.eye(3, 10)[Y]
        for strength in strengths.values()
    ]
    return np.hstack(parts).astype(np.float32), [(name, 10) for name in strengths]


def fit_fusion(X, blocks, folds=FOLDS, grid=GRID):
    return fit_estimator(KernelFusion, X[:90], Y[:90], grid=grid, folds=folds, blocks=blocks)


def test_fusion_beats_each_input_and_discounts_noise():
    X, blocks = make_feature_blocks(a=1.7, b=1.7, c=1.7, noise=0)
    model = fit_fusion(X, blocks)
    weights = summarize_estimator(model)["weights"]
    assert weights["noise"] < 0.1 and sum(weights.values()) == pytest.approx(1)
    for part in np.split(X, 4, axis=1):
        assert model.score(X[90:], Y[90:]) > fit_fusion(part, ()).score(part[90:], Y[90:]) + 0.08


def test_weights_are_equal_without_folds_and_omit_a_constant_descriptor():
    X, blocks = make_feature_blocks(a=2, b=0, constant=0)
    X[:, 20:] = 1
    assert fit_fusion(X, blocks, folds=[]).weights_ == {"a": 0.5, "b": 0.5}


@pytest.mark.parametrize("sign, expected_mirror", [(1, True), (-1, False)])
def test_mirroring_is_chosen_only_when_expressions_are_symmetric(sign, expected_mirror):
    X, blocks = make_feature_blocks(embedding=2, embedding_mirrored=2 * sign)
    model = fit_fusion(X, blocks)
    assert model.chosen_["mirror"] is expected_mirror and list(model.weights_) == ["embedding"]


def test_mirrored_descriptor_of_another_length_is_reported():
    with pytest.raises(FerbenchError, match="embedding_mirrored the settings of embedding"):
        fit_fusion(make_feature_blocks(a=1)[0], [("embedding", 6), ("embedding_mirrored", 4)])


def test_mirrored_model_is_invariant_to_mirroring():
    X, blocks = make_feature_blocks(geometry_shape=2)
    model = fit_fusion(X, blocks, grid={"mirror": [True]})
    assert np.allclose(model.class_scores(X), model.class_scores(np.roll(X, 5, axis=1)))


def test_missing_descriptor_falls_back_to_the_others(tmp_path):
    X, blocks = make_feature_blocks(visible=5, thermal=5)
    training = X[:90]
    model = fit_estimator(KernelFusion, training, Y[:90], grid=GRID, folds=FOLDS, blocks=blocks)
    test = X[90:].copy()
    test[::2, 10:] = np.nan
    assert model.score(test[::2], Y[90::2]) > 0.95
    assert np.allclose(model.class_scores(test)[1::2], model.class_scores(X[91::2]))
    with h5py.File(tmp_path / "model.h5", "w") as file:
        write_estimator(file, model, training)
        loaded = read_estimator(file, training)
    assert np.array_equal(loaded.class_scores(test), model.class_scores(test))


@settings(max_examples=20)
@given(
    sample_count=st.integers(5, 40), cost=st.sampled_from([0.1, 4, 1e3]), seed=st.integers(0, 99)
)
def test_held_out_scores_equal_those_of_a_model_fitted_without_the_fold(sample_count, cost, seed):
    kernel = rbf_kernel(np.random.default_rng(seed).normal(size=(sample_count, 4)))
    targets = least_squares.encode_targets(Y[:sample_count], 3)
    folds = list(KFold(4, shuffle=True, random_state=seed).split(kernel))
    held_out = least_squares.fit_coefficients(kernel, targets, cost, [test for _, test in folds])[1]
    for (train, test), actual in zip(folds, held_out, strict=True):
        train_kernel, test_kernel = kernel[np.ix_(train, train)], kernel[np.ix_(test, train)]
        oracle = KernelRidge(1 / (2 * cost), kernel="precomputed").fit(
            train_kernel + 10, targets[train]
        )
        assert np.allclose(actual, oracle.predict(test_kernel + 10), atol=1e-6)
        coefficients = least_squares.fit_coefficients(train_kernel, targets[train], cost, [])[0]
        assert np.allclose(
            actual, least_squares.compute_scores(test_kernel, coefficients), atol=1e-6
        )


def test_informative_descriptor_outweighs_many_noise_descriptors():
    X, blocks = make_feature_blocks(good=3, **{f"noise{index}": 0 for index in range(8)})
    baseline = fit_fusion(X[:, :10], ()).score(X[90:, :10], Y[90:])
    assert fit_fusion(X, blocks).score(X[90:], Y[90:]) > baseline - 0.03


@pytest.mark.parametrize("solver", ["exact", "nystroem"])
def test_low_variance_landmarks_weigh_less_than_moving_ones(solver):
    X = np.c_[
        make_feature_blocks(lips=3)[0][:, :3],
        0.01 * np.random.default_rng(1).normal(size=(len(Y), 900)),
    ]
    geometry_accuracy, other_accuracy = (
        fit_estimator(KernelFusion(solver=solver), X[:90], Y[:90], blocks=[(name, 903)]).score(
            X[90:], Y[90:]
        )
        for name in ("geometry_shape", "other")
    )
    assert geometry_accuracy > 0.9 and other_accuracy < 0.8


@pytest.mark.parametrize("solver", ["exact", "nystroem"])
def test_descriptor_may_be_missing_from_an_entire_inner_fold(solver):
    X, blocks = make_feature_blocks(visible=4, thermal=4)
    X[:18, 10:] = np.nan
    model = fit_estimator(
        KernelFusion(solver=solver), X[:90], Y[:90], grid=GRID, folds=FOLDS, blocks=blocks
    )
    assert model.score(X[90:], Y[90:]) > 0.95
    assert np.isfinite(model.class_scores(np.full((1, 20), np.nan))).all()


@pytest.fixture
def embedded_batches(monkeypatch):
    """The batches of images passed to `embedding.embed`, which is replaced by a stub."""
    batches = []
    monkeypatch.setattr(
        embedding, "embed_faces", lambda faces: batches.append(faces) or np.ones((1, 1))
    )
    return batches


def make_red_disc(x, width=90):
    return cv2.circle(np.full((150, width, 3), 200, np.uint8), (x, 75), 20, (0, 0, 255), -1)


def find_red_pixels(image):
    return np.argwhere((image[..., 0] > 150) & (image[..., 1] < 100))


def test_embedding_input_keeps_colour_and_aspect_ratio(embedded_batches):
    clip = align_frames([make_red_disc(30)], make_aligner("none"))
    embedding.describe_clip(clip)
    embedding.describe_mirrored(clip)
    (original,), (mirrored,) = embedded_batches
    height, width = np.ptp(find_red_pixels(original), axis=0)
    assert height > 30 and abs(height - width) <= 1
    assert np.array_equal(mirrored, original[:, ::-1])
    with pytest.raises(FerbenchError, match="colour"):
        embedding.describe_clip(clip, picture="color")


def test_speech_is_embedded_from_frames_across_the_clip(embedded_batches):
    frames = [make_red_disc(x, 122) for x in range(25, 97, 8)]
    embedding.describe_clip(align_frames(frames, make_aligner("none"), apex="none"))
    x_positions = [find_red_pixels(image)[:, 1].mean() for image in embedded_batches[0]]
    assert len(x_positions) == 5 and (np.diff(x_positions) > 8).all()


def test_directory_without_a_model_is_reported(tmp_path):
    with pytest.raises(FerbenchError, match="safetensors"):
        embedding.prepare(str(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("kind, feature_count", [("ViT", 5 * 8), ("ResNet", 4 * 8)])
def test_model_in_a_local_directory_embeds_faces(tmp_path, kind, feature_count):
    pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    sizes = {
        "ViT": {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1},
        "ResNet": {"embedding_size": 8, "hidden_sizes": [8], "depths": [1]},
    }
    config = getattr(transformers, f"{kind}Config")(**sizes[kind])
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor"}'
    )
    volume, settings = make_uint8_noise(9, 128, 104), {"model": str(tmp_path), "cells": 2}
    embeddings = embedding.embed_faces(volume, **settings)
    legacy = {"blocks": [{"descriptor": "embedding", "settings": settings, "plugin_code": ""}]}
    legacy = migrate_about(legacy | {"crop": {}}, 1)["blocks"][0]["settings"]
    assert embeddings.shape == (9, feature_count) and np.ptp(embeddings, axis=0).all()
    speech = embedding.describe_clip(make_array_clip(volume, has_apex=False), **legacy)
    assert np.allclose(speech, embeddings[::2].mean(axis=0), atol=1e-5)
    mirrored = embedding.describe_mirrored(make_array_clip(volume[..., ::-1]), **legacy)
    assert np.allclose(mirrored, embeddings[-1], atol=1e-5)
    if kind == "ViT":
        with pytest.raises(FerbenchError, match="check `size`"):
            embedding.embed_faces(volume, **settings, size=64)


@pytest.mark.slow
def test_the_default_model_needs_no_network_once_prepared(monkeypatch):
    pytest.importorskip("torch")
    embedding.prepare(**EMBEDDING.settings)
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda *address: attempts.append(address))
    clip = make_array_clip(make_uint8_noise(1, 128, 104))
    first, second = (embedding.describe_clip(clip, **EMBEDDING.settings) for _ in range(2))
    assert first.shape == (17 * 384,) and np.array_equal(first, second) and not attempts


@pytest.mark.parametrize(
    ("name", "describe", "settings"),
    [
        ("lbp", lbp.describe_still, {"blocks": [9, 8]}),
        ("gabor", gabor.describe_clip, {"blocks": [4, 16]}),
        ("gabor", gabor.describe_clip, {"blocks": [4, 2], "scales": 2, "orientations": 4}),
    ],
)
def test_fusion_mirrors_with_the_block_settings_of_the_descriptor(name, describe, settings):
    faces = make_uint8_noise(6, 128, 104)[:, None]
    X, mirrored = (
        np.array([describe(make_array_clip(face), **settings) for face in batch])
        for batch in (faces, faces[..., ::-1])
    )
    model = fit_estimator(
        KernelFusion(mirror=True),
        X,
        np.arange(6) % 2,
        blocks=[(name, X.shape[1])],
        block_settings={name: settings},
    )
    assert np.allclose(model.class_scores(X), model.class_scores(mirrored), atol=1e-4)
