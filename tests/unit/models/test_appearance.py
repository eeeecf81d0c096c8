import dataclasses
import runpy
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import LinearNDInterpolator
from scipy.ndimage import map_coordinates
from sklearn.decomposition import PCA

from ferbench.core.clip import Clip
from ferbench.core.declarations import resolve_object
from ferbench.core.errors import FerbenchError
from ferbench.datasets.simulator import render
from ferbench.descriptors.appearance.rows import IMAGE_SIZE, unpack_rows
from ferbench.faces.schemes import IBUG
from ferbench.faces.shape_model import compute_procrustes_mean, separate_pose
from ferbench.io.feature_store import write_features
from ferbench.io.transforms import apply_affine, make_similarity, warp_image
from ferbench.models.appearance import AppearanceModel, texture
from ferbench.models.appearance.halves import split_halves
from ferbench.models.serialization.estimators import read_estimator, write_estimator
from ferbench.pipeline.stages import describe
from ferbench.registry.builtin.appearance import APPEARANCE, APPEARANCE_HALVES, HEAD_MOTION
from support.workflow_helpers import ROOT

appearance, head_motion, mark_by_halves = (
    resolve_object(descriptor.function)
    for descriptor in (APPEARANCE, HEAD_MOTION, APPEARANCE_HALVES)
)
SUBJECT_COUNT, LABELS = 20, ("happiness", "surprise")


def make_still_clip(person, label, angle=0.0):
    recording = render.sequence(
        3, person, label, frames=1, size=(160, 160), overlap=0, thermal=False
    )
    to_wide = make_similarity(0.9, angle, (80, 80), (80, 80))
    return Clip(
        volume=np.zeros((1, 128, 104), np.uint8),
        landmarks=recording.landmarks,
        scheme=IBUG.name,
        transforms=to_wide[None],
        status=np.zeros(1, np.uint8),
        onset=0,
        apex=0,
        wide=np.array(
            [
                np.zeros((160, 160, 3), np.uint8),
                warp_image(recording.frames[0], to_wide, (160, 160)),
            ]
        ),
        wide_transforms=np.array([np.zeros((2, 3)), to_wide]),
    )


@pytest.fixture(scope="module")
def rows():
    return np.array(
        [appearance(make_still_clip(p, label)) for p in range(SUBJECT_COUNT) for label in LABELS]
    )


@pytest.fixture(scope="module")
def model(rows):
    return AppearanceModel().fit(rows[:32])


def test_head_motion_is_the_change_per_frame_from_onset_to_apex():
    clip = make_still_clip(0, "fear")
    face = clip.landmarks[0]
    middle = IBUG.points(face, ("left_eye", "right_eye")).mean(axis=0)
    path = [
        make_similarity(1, 0.02 * time, middle, middle + time * np.array([3, -1]))
        for time in range(8)
    ]
    frames = apply_affine(np.array(path), face)
    frames[[0, 7]] += 50
    clip = dataclasses.replace(clip, landmarks=frames, onset=1, apex=6)
    assert head_motion(clip, "pixels") == pytest.approx([3, -1, 0.02], abs=1e-5)
    assert not head_motion(dataclasses.replace(clip, onset=6)).any()


def test_row_contains_the_entire_face_at_any_wide_crop_rotation(rows):
    _, landmarks, images = unpack_rows(rows)
    assert 0 < landmarks.min() < landmarks.max() < IMAGE_SIZE - 1
    _, rotated_landmarks, rotated_images = unpack_rows(
        appearance(make_still_clip(0, LABELS[0], angle=0.3))[None]
    )
    assert np.allclose(rotated_landmarks[0], landmarks[0], atol=1e-3)
    assert np.abs(rotated_images[0] - images[0])[20:-20, 20:-20].mean() < 2


def test_the_warp_is_piecewise_affine(rows):
    _, landmarks, images = unpack_rows(rows)
    mean = compute_procrustes_mean(landmarks)
    inside, corners, weights = texture.build_grid(mean, 2000)
    matrix = texture.build_warp_matrix(corners, weights, len(mean))
    nodes = matrix.T @ mean
    spacing = np.ptp(nodes, axis=0) / np.ptp(np.argwhere(inside), axis=0)[::-1]
    assert np.allclose(
        nodes - nodes[0],
        (np.argwhere(inside) - np.argwhere(inside)[0])[:, ::-1] * spacing,
        atol=1e-6,
    )
    assert len(nodes) == pytest.approx(2000, rel=0.02)
    x, y = LinearNDInterpolator(mean, landmarks[5])(nodes).T
    expected = map_coordinates(images[5], [y, x], order=1)
    assert np.allclose(texture.sample_texture(images[5], landmarks[5], matrix), expected, atol=0.05)


def test_the_parameters_are_those_of_three_separate_pcas(rows, model):
    _, landmarks, images = unpack_rows(rows)
    matrix = texture.build_warp_matrix(model.corners_, model.weights_, landmarks.shape[1])
    intensities = np.array(
        [texture.sample_texture(*face, matrix) for face in zip(images, landmarks, strict=True)],
        float,
    )
    intensities = (intensities - intensities.mean(axis=1, keepdims=True)) / intensities.std(
        axis=1, keepdims=True
    )
    intensities /= np.sqrt(intensities.shape[1])
    shapes = separate_pose(landmarks, compute_procrustes_mean(landmarks[:32]))[1]
    shape_pca, texture_pca = (
        PCA(30, svd_solver="full").fit(values[:32]) for values in (shapes, intensities)
    )
    weight = np.sqrt(texture_pca.explained_variance_.sum() / shape_pca.explained_variance_.sum())
    coefficients = np.hstack(
        [weight * shape_pca.transform(shapes), texture_pca.transform(intensities)]
    )
    expected = PCA(30, svd_solver="full").fit(coefficients[:32]).transform(coefficients)
    actual = model.transform(rows)
    assert actual.shape == (40, 30)
    assert np.allclose(actual * np.sign((actual * expected).sum(axis=0)), expected, atol=1e-3)


def test_a_training_face_is_synthesised_from_its_parameters(rows, model):
    _, landmarks, images = unpack_rows(rows)
    shape, image = model.synthesise(model.transform(rows[:1])[0])
    deviation = separate_pose(landmarks[0], model.mean_shape_)[1].reshape(-1, 2)
    assert np.linalg.norm(shape - model.mean_shape_ - deviation) < 0.3 * np.linalg.norm(deviation)
    matrix = texture.build_warp_matrix(model.corners_, model.weights_, len(shape))
    sampled = texture.sample_texture(images[0], landmarks[0], matrix)
    assert np.corrcoef(image[model.inside_], sampled)[0, 1] > 0.98


def test_brightness_and_contrast_change_nothing(rows, model):
    dim = rows.copy()
    dim[:, -(IMAGE_SIZE**2) :] = 0.3 * dim[:, -(IMAGE_SIZE**2) :] + 20
    assert np.allclose(model.transform(dim), model.transform(rows), atol=1e-4)


def test_rows_are_transformed_independently(rows, model):
    assert np.allclose(model.transform(rows[35:36]), model.transform(rows)[35], atol=1e-6)
    assert np.allclose(AppearanceModel().fit_transform(rows[:32]), model.transform(rows[:32]))


def test_expressions_of_unseen_subjects_are_separable(rows, model):
    seen, unseen = model.transform(rows[:32]), model.transform(rows[32:])
    centres = seen.reshape(-1, 2, 30).mean(axis=0)
    nearest = np.linalg.norm(unseen[:, None] - centres, axis=-1).argmin(axis=1)
    assert nearest.tolist() == [0, 1] * 4


@pytest.mark.parametrize("count", [2, 3, 9])
def test_a_tiny_training_set_gives_fewer_values(rows, count):
    values = AppearanceModel().fit(rows[:count]).transform(rows)
    assert values.shape == (40, count - 1)
    assert np.isfinite(values).all()


@pytest.mark.parametrize("indices", [[0], [0, 0, 0], [3] * 7])
def test_one_distinct_face_is_rejected(rows, indices):
    with pytest.raises(FerbenchError, match="two training faces"):
        AppearanceModel().fit(rows[indices])


def test_another_landmark_scheme_is_rejected(rows, model):
    mixed = rows.copy()
    mixed[20:, 0] += 1
    with pytest.raises(FerbenchError, match="mix several"):
        AppearanceModel().fit(mixed)
    with pytest.raises(FerbenchError, match="another landmark scheme"):
        model.transform(mixed[20:])


def test_a_stored_model_is_small_and_gives_the_same_values(rows, model, tmp_path):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        write_estimator(file, model)
        assert np.array_equal(read_estimator(file).transform(rows), model.transform(rows))
    assert (tmp_path / "model.h5").stat().st_size < 400_000


@given(st.lists(st.sampled_from(["left", "front", "right", ""]), min_size=2), st.integers(0, 99))
def test_halves_are_stratified_by_illumination_in_any_row_order(illuminations, seed):
    samples = [
        {"sample": f"s{row}", "illumination": illumination}
        for row, illumination in enumerate(illuminations)
    ]
    first, second = split_halves(samples, seed)
    assert sorted([*first, *second]) == list(range(len(illuminations)))
    assert abs(len(first) - len(second)) <= 1
    for illumination in set(illuminations):
        assert (
            abs(
                illuminations.count(illumination)
                - 2 * sum(illuminations[row] == illumination for row in first)
            )
            <= 1
        )
    assert (
        len(illuminations) - 1 - split_halves(samples[::-1], seed)[0]
    ).tolist() == first.tolist()


@pytest.mark.slow
def test_each_half_is_annotated_by_a_search_trained_on_the_other(rows):
    samples = [{"sample": f"s{row}"} for row in range(len(rows))]
    before = rows.copy()
    annotated = np.array(mark_by_halves(rows, samples, 0))
    assert np.array_equal(rows, before)
    (_, landmarks, images), (_, searched, output_images) = unpack_rows(rows), unpack_rows(annotated)
    assert np.array_equal(output_images, images)
    error = np.linalg.norm(searched - landmarks, axis=-1).mean()
    assert 0 < error < 0.5 * np.linalg.norm(landmarks - landmarks.mean(axis=0), axis=-1).mean()

    first, second = split_halves(samples, 0)
    unpack_rows(before)[1][first] += 1.5
    reannotated = np.array(mark_by_halves(before[::-1], samples[::-1], 0)[::-1])
    assert np.array_equal(reannotated[first], annotated[first])
    assert not np.allclose(reannotated[second], annotated[second], atol=1)


def test_a_failed_search_excludes_its_sample(rows, tmp_path):
    displaced = rows[:16].copy()
    _, landmarks, images = unpack_rows(displaced)
    images[5] = np.roll(images[5], 30, axis=1)  # beyond the search's range
    landmarks[5] += (30, 0)
    samples = {f"s{row:02}": {"sample": f"s{row}"} for row in range(len(displaced))}
    metadata = {"descriptor": "appearance", "parameters": {}, "code_digest": ""}
    write_features(tmp_path / "a.h5", metadata, zip(samples, displaced, strict=True))
    job = SimpleNamespace(
        input={"store": [tmp_path / "a.h5"]}, args={"samples": samples, "seed": 0}
    )
    results = dict(describe._from_store(job, APPEARANCE_HALVES))
    assert results["s05"].startswith("the appearance search failed")
    assert [sample for sample, row in results.items() if isinstance(row, str)] == ["s05"]


def test_too_few_samples_for_halves_are_rejected(rows):
    with pytest.raises(FerbenchError, match="4 samples"):
        mark_by_halves(rows[:3], [{"sample": name} for name in "abc"], 0)


@pytest.mark.real
def test_search_recovers_ground_truth_landmarks_of_unseen_london_subjects(real_data):
    quality = runpy.run_path(str(ROOT / "benchmarks/quality_shape.py"))
    errors = quality["measure_search_errors"](real_data, trained_half=0)
    assert errors["all marks"] < 4 < errors["at the start"]
