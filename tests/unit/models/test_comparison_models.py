"""The comparison methods' estimators, against scikit-learn and literal loops."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics.pairwise import additive_chi2_kernel, chi2_kernel
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from ferbench.core.errors import FerbenchError
from ferbench.datasets.simulator import render
from ferbench.descriptors.appearance import pair
from ferbench.descriptors.appearance.describe import describe_appearance
from ferbench.faces.align import align_frames, make_aligner
from ferbench.models.calibration import fit_sharpness
from ferbench.models.comparisons import boosted_lbp, one_vs_rest
from ferbench.models.comparisons.aam import AamSvm
from ferbench.models.comparisons.bag_of_words import BagOfWords
from ferbench.models.comparisons.weighted_slices import WeightedSlices, compute_fisher_weights

CODES = np.arange(30) % 3


def make_histograms(*shape, seed=0):
    return np.random.default_rng(seed).dirichlet(np.ones(59), shape).astype(np.float32)


def add_class_peaks(cells):
    """Return the histograms, each with a peak at the bin of its class."""
    return (cells + np.eye(59)[CODES].reshape(30, *[1] * (cells.ndim - 2), 59)) / 2


def test_one_vs_rest_matches_scikit_learn():
    X = np.random.default_rng(0).normal(size=(30, 4)) + np.eye(3, 4)[CODES]
    folds = [(np.arange(21), np.arange(21, 30))]
    solution = one_vs_rest.tune_svms(X @ X.T, CODES, [0.5], folds)
    reference = OneVsRestClassifier(SVC(C=0.5, kernel="linear", tol=1e-6))
    scores = X @ X.T @ solution.weights + solution.intercepts
    np.testing.assert_allclose(scores, reference.fit(X, CODES).decision_function(X), atol=0.01)
    held_out = reference.fit(X[:21], CODES[:21]).decision_function(X[21:])
    assert solution.sharpness == pytest.approx(fit_sharpness(held_out, CODES[21:]), rel=0.02)


def test_a_class_that_an_inner_fold_lacks_is_still_learnt():
    X = np.eye(3)[CODES]
    fold = (np.flatnonzero(CODES != 2), np.flatnonzero(CODES == 2))
    solution = one_vs_rest.tune_svms(X @ X.T, CODES, [1.0, 4.0], [fold])
    assert ((X @ X.T @ solution.weights + solution.intercepts).argmax(axis=1) == CODES).all()


def test_bag_of_words_counts_nearest_words_regardless_of_patch_order():
    patches = np.random.default_rng(0).normal(size=(30, 12, 5)) + 2 * np.eye(3, 5)[CODES, None]
    model = BagOfWords(words=6, C=2.0, block_settings={"any": {"patches": [3, 4]}})
    model.fit(patches.reshape(30, -1), CODES)
    nearest = np.linalg.norm(patches[:, :, None] - model.codebook_, axis=-1).argmin(axis=-1)
    bags = (nearest[..., None] == np.arange(6)).mean(axis=1)
    kernel = chi2_kernel(bags, gamma=-1 / additive_chi2_kernel(bags).mean())
    reference = OneVsRestClassifier(SVC(C=2, kernel="precomputed", tol=1e-6)).fit(kernel, CODES)
    scores = model.class_scores(patches[:, ::-1].reshape(30, -1))
    np.testing.assert_allclose(scores, reference.decision_function(kernel), atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_boosting_matches_literal_adaboost_mh(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(3, size=200)
    is_correct = rng.random((200, 12)) < np.linspace(0.05, 0.6, 12)
    predictions = np.where(is_correct, codes[:, None], rng.integers(3, size=(200, 12))).astype(
        np.int16
    )
    signs = 2 * np.eye(3) - 1
    weights, expected = np.full((200, 3), 1 / 600), []
    for _ in range(6):
        agreement = {
            j: signs[codes] * signs[predictions[:, j]] for j in range(12) if j not in expected
        }
        errors = {j: weights[margins < 0].sum() for j, margins in agreement.items()}
        expected.append(best := min(errors, key=errors.get))
        weights *= np.exp(-0.5 * np.log((1 - errors[best]) / errors[best]) * agreement[best])
        weights /= weights.sum()
    assert boosted_lbp.select_by_adaboost(predictions, codes, 6).tolist() == expected


def test_a_windows_histogram_is_the_mean_of_its_cells():
    cells, windows = make_histograms(5, 6), boosted_lbp.enumerate_windows(6, 5)
    assert len(windows) == (4 + 3 + 2) * (5 + 4 + 3 + 2)
    expected = [cells[a:b, c:d].mean(axis=(0, 1)) for a, b, c, d in windows]
    np.testing.assert_allclose(boosted_lbp.pool_histograms(cells, windows), expected, atol=1e-6)


def test_weak_classifier_predicts_the_nearest_leave_one_out_mean():
    faces, windows = make_histograms(30, 2, 3), boosted_lbp.enumerate_windows(3, 2)
    predictions = boosted_lbp.predict_weak_classifiers(faces, CODES, windows)
    for face, (window, (a, b, c, d)) in itertools.product(range(30), enumerate(windows)):
        pooled, others = faces[:, a:b, c:d].mean(axis=(1, 2)), np.arange(30) != face
        means = np.array([pooled[others & (code == CODES)].mean(axis=0) for code in range(3)])
        assert predictions[face, window] == additive_chi2_kernel(pooled[[face]], means).argmax()


def test_boosted_lbp_selects_the_informative_corner():
    train, test = make_histograms(30, 7, 9), make_histograms(30, 7, 9, seed=1)
    for cells in (train, test):
        cells[:, 5:, :2] = add_class_peaks(cells[:, 5:, :2])
    model = boosted_lbp.BoostedLbp(windows=3, block_settings={"any": {"blocks": [9, 7]}})
    model.fit(train.reshape(30, -1), CODES)
    windows = model.summary()["windows"]
    assert len(windows) == 3
    assert all(bottom > 5 and left < 2 for _, bottom, left, _ in windows)
    assert (model.predict(test.reshape(30, -1)) == CODES).all()


def test_slice_weights_are_fishers_criterion_on_pairs():
    slices = make_histograms(30, 6)
    slices[:, 2] = 0.9 * slices[:, 2] + 0.1 * add_class_peaks(slices[:, 2])
    pairs = np.array([*itertools.combinations(range(30), 2)]).T
    same, expected = CODES[pairs[0]] == CODES[pairs[1]], []
    for index in range(6):
        distances = -additive_chi2_kernel(slices[:, index].astype(float))[*pairs]
        within, between = distances[same], distances[~same]
        expected.append(
            max(between.mean() - within.mean(), 0) ** 2 / (within.var() + between.var())
        )
    np.testing.assert_allclose(
        compute_fisher_weights(slices, CODES), expected / np.mean(expected), atol=1e-3
    )


def test_a_slice_without_weight_cannot_change_the_scores():
    slices = make_histograms(30, 6)
    slices[:, 2] = add_class_peaks(slices[:, 2])
    model = WeightedSlices().fit(slices.reshape(30, -1), CODES)
    unused, other = model.slice_weights_ == 0, slices.copy()
    assert unused.any()
    assert model.slice_weights_.argmax() == 2
    other[:, unused] = other[::-1, unused]
    np.testing.assert_allclose(*(model.class_scores(X.reshape(30, -1)) for X in (slices, other)))


@pytest.fixture(scope="module")
def clips():
    aligner, labels = make_aligner("mesh"), ("happiness", "surprise")
    recordings = (
        render.sequence(3, p, c, frames=2, thermal=False) for p in range(3) for c in labels
    )
    return [
        align_frames(recording.frames[..., ::-1].copy(), aligner, onset=0, apex=1)
        for recording in recordings
    ]


def test_the_pair_holds_the_onset_and_the_apex_with_their_weights(clips):
    clip = clips[0]
    onset, apex = pair.describe_appearance_pair(clip).reshape(2, -1)
    still = replace(
        clip, apex=0, wide=clip.wide[[0, 0]], wide_transforms=clip.wide_transforms[[0, 0]]
    )
    np.testing.assert_array_equal(onset, [-1, *describe_appearance(still)])
    np.testing.assert_array_equal(apex, [1, *describe_appearance(clip)])
    for without_neutral in (still, replace(clip, has_apex=False)):
        assert pair.describe_appearance_pair(without_neutral).reshape(2, -1)[:, 0].tolist() == [
            0.5,
            0.5,
        ]


def test_aam_features_ignore_pose_and_illumination_but_not_expression(clips):
    X = np.array([pair.describe_appearance_pair(clip) for clip in clips])
    model = AamSvm().fit(X, np.arange(6) % 2)
    onset = X[0].reshape(2, -1)[0]
    points, image = onset[2 : -(96**2)].reshape(-1, 2), onset[-(96**2) :].reshape(96, 96)
    rotated = np.column_stack([points[:, 1], 95 - points[:, 0]])
    transformed = [*onset, 1, onset[1], *rotated.ravel(), *(0.5 * np.rot90(image).ravel() + 20)]
    features = model.compute_features(np.array([transformed, X[0]]))
    assert features.keys() == {"shape", "appearance"}
    for values in features.values():
        assert np.linalg.norm(values[0]) < 0.02 * np.linalg.norm(values[1])


def test_combined_averages_the_two_probabilities(clips):
    X, y = np.array([pair.describe_appearance_pair(clip) for clip in clips]), np.arange(6) % 2
    folds = [(np.arange(2, 6), np.arange(2)), (np.arange(4), np.arange(4, 6))]
    shape, texture, both = (
        np.exp(AamSvm(features).tune(X, y, {"C": [1, 4]}, folds).class_scores(X))
        for features in (["shape"], ["appearance"], ["shape", "appearance"])
    )
    np.testing.assert_allclose(both, (shape + texture) / 2)
    assert not np.allclose(shape, texture)
    assert (both.argmax(axis=1) == y).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (AamSvm("shape"), "features must list shape, appearance or both"),
        (BagOfWords(), "needs one descriptor with the setting patches"),
        (boosted_lbp.BoostedLbp(), "needs one LBP descriptor"),
        (WeightedSlices(), "not LBP histograms"),
    ],
)
def test_invalid_input_is_named_in_the_error(model, message):
    with pytest.raises(FerbenchError, match=message):
        model.fit(np.eye(30), CODES)
