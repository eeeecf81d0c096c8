import dataclasses
import runpy

import cv2
import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from ferbench.core.errors import FerbenchError, SampleError
from ferbench.core.sheet import Source
from ferbench.datasets.simulator import render
from ferbench.faces.align import align_frames, make_aligner
from ferbench.faces.cascade.features import compute_histograms
from ferbench.faces.cascade.model import sample_training_examples
from ferbench.faces.cascade.regression import Regressor
from ferbench.faces.cascade.training import CascadeAligner, train_cascade
from ferbench.faces.schemes import EVALUATION_POINTS, IBUG
from ferbench.io import store
from ferbench.io.transforms import apply_affine
from support.workflow_helpers import ROOT

LABELS = ("neutral", "happiness", "surprise", "disgust")


def render_frames(subject, label, **options):
    """Return BGR frames and true landmarks."""
    recording = render.sequence(5, subject, label, thermal=False, **options)
    return recording.frames[..., ::-1].copy(), recording.landmarks


def measure_error(predicted, true_landmarks):
    offsets = IBUG.points(predicted, EVALUATION_POINTS) - IBUG.points(
        true_landmarks, EVALUATION_POINTS
    )
    return np.linalg.norm(offsets, axis=-1).mean(axis=-1) / IBUG.get_pupil_distance(true_landmarks)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    directory, sources = tmp_path_factory.mktemp("annotated"), []
    for subject in range(16):
        frames, landmarks = render_frames(subject, LABELS[subject % 4], frames=1)
        photo, landmark_path = directory / f"{subject}.png", directory / f"{subject}.txt"
        cv2.imwrite(str(photo), frames[0])
        np.savetxt(landmark_path, landmarks[0])
        sources.append(Source(f"p{subject}", str(photo), landmarks=str(landmark_path)))
    return sources


@pytest.fixture(scope="module")
def cascade_path(sources, tmp_path_factory):
    output_path = tmp_path_factory.mktemp("cascade") / "cascade.h5"
    train_cascade(
        [*sources, dataclasses.replace(sources[0], sample="lost", path=f"{output_path}.png")],
        output_path,
    )
    return output_path


@pytest.fixture
def aligner(cascade_path):
    return make_aligner("cascade", cascade=cascade_path)


@pytest.fixture(scope="module")
def surprise():
    return render_frames(40, "surprise", frames=8, intensity=1.0)


@given(st.integers(0, 999), st.lists(st.integers(1, 30), min_size=2, max_size=6))
def test_updating_equals_retraining_on_all_rows(seed, batches):
    rng = np.random.default_rng(seed)
    parts = [(rng.normal(size=(rows, 20)), rng.normal(size=(rows, 3))) for rows in batches]
    regressor = Regressor.fit(*parts[0], ridge=0.5)
    for part in parts[1:]:
        regressor = regressor.with_rows(*part)
    features, targets = map(np.concatenate, zip(*parts, strict=True))
    retrained = Ridge(0.5, fit_intercept=False).fit(features, targets)
    assert np.allclose(regressor.weights, retrained.coef_.T, rtol=0, atol=1e-10)


def test_a_stored_cascade_update_satisfies_the_normal_equations(aligner, surprise):
    cascade, face = aligner.trained, aligner.trained.face_model
    image, transform = face.extract_close_up(
        surprise[0][-1], face.shape.parameters(surprise[1][-1])
    )
    fit = face.shape.parameters(apply_affine(transform, surprise[1][-1]))
    updated, rng = (
        cascade.with_update(image, fit, 10, np.random.default_rng(1)),
        np.random.default_rng(1),
    )
    for old, new in zip(cascade.stages, updated.stages, strict=True):
        features, steps = sample_training_examples(
            face, old.extractor, old.spread, image, fit, 10, rng
        )
        features, products = (
            features.astype(float),
            np.linalg.inv(old.regressor.inverse.astype(float)),
        )
        retrained = np.linalg.solve(
            products + features.T @ features, products @ old.regressor.weights + features.T @ steps
        )
        change = np.abs(retrained - old.regressor.weights).max()
        assert np.abs(new.regressor.weights - retrained).max() < 1e-4 * change


def test_histograms_equal_a_literal_loop():
    patch = np.random.default_rng(0).uniform(0, 255, (30, 30)).astype(np.float32)
    points, votes = np.array([[12, 15], [2, 27]]), np.zeros((2, 4, 4, 8))
    angles = np.arange(8) * np.pi / 4
    for y, x in np.ndindex(29, 29):
        (a, b), (c, d) = patch[y : y + 2, x : x + 2]
        gradient = complex(b + d - a - c, c + d - a - b)
        for number, point in enumerate(points):
            column, row = ((x, y) - point + 6) // 3
            if 0 <= column < 4 and 0 <= row < 4:
                vote_weights = np.cos(angles - np.angle(gradient)) - 0.5
                votes[number, row, column] += abs(gradient) * vote_weights.clip(0)
    votes = votes.reshape(2, -1)
    sums = votes.sum(axis=1, keepdims=True)
    actual = compute_histograms(patch, points.astype(float), 3.0)
    assert np.allclose(actual**2, votes / (sums + 0.1 * sums.mean()), atol=1e-5)


def test_the_file_records_the_training_metadata(cascade_path):
    with store.open_validated(cascade_path, "cascade") as file:
        assert (file.attrs["faces"], file.attrs["scheme"]) == (16, "ibug68")
        assert file.attrs["landmarks"] == "the dataset's own"
        assert list(store.read_failures(file)) == ["lost"]


def test_it_tracks_an_unseen_face_into_an_open_mouth(aligner, surprise):
    frames, true_landmarks = surprise
    clip = align_frames(frames, aligner)
    assert not clip.status.any()
    assert measure_error(clip.landmarks, true_landmarks).max() < 0.05
    predicted, expected = (
        np.diff(IBUG.points(landmarks[[0, -1]], ("upper_lip", "lower_lip"))[..., 1]).ravel()
        for landmarks in (clip.landmarks, true_landmarks)
    )
    assert predicted[1] - predicted[0] == pytest.approx(expected[1] - expected[0], rel=0.3)


def test_updates_act_within_a_clip_and_end_with_it(aligner, cascade_path, surprise):
    first = align_frames(surprise[0], aligner).landmarks
    align_frames(render_frames(41, "fear", frames=7)[0], aligner)
    assert np.array_equal(align_frames(surprise[0], aligner).landmarks, first)
    fixed = align_frames(surprise[0], CascadeAligner(cascade_path, incremental=False)).landmarks
    assert np.array_equal(fixed[0], first[0])
    assert not np.array_equal(fixed[-1], first[-1])


def test_a_full_frame_search_does_not_update_the_cascade(aligner, surprise):
    fits = [aligner.fit(surprise[0][0], 0, None).points for _ in range(2)]
    assert np.array_equal(*fits)


@pytest.mark.parametrize("kind", ["blank", "noise", "clouds", "upside down", "sliver"])
def test_a_false_fit_is_rejected(aligner, surprise, kind):
    noise = np.random.default_rng(0).integers(0, 256, (240, 240), np.uint8)
    frame = {
        "blank": np.full((240, 240), 90, np.uint8),
        "noise": noise,
        "clouds": cv2.resize(noise[:20, :20], (240, 240), interpolation=cv2.INTER_CUBIC),
        "upside down": surprise[0][0, ::-1].copy(),
        "sliver": noise[:1],
    }[kind]
    assert aligner.fit(frame, 1, surprise[1][0]) is None
    assert aligner.cascade is aligner.trained


def test_a_clip_without_a_face_is_excluded(aligner):
    with pytest.raises(SampleError, match="no face"):
        align_frames([np.full((60, 80), 90, np.uint8)] * 2, aligner)


def test_it_finds_the_face_again_after_a_gap_and_a_jump(aligner, surprise):
    frames, true_landmarks = surprise[0].copy(), surprise[1].copy()
    frames[3], frames[4:] = 0, np.roll(frames[4:], 45, axis=2)
    true_landmarks[4:, :, 0] += 45
    clip = align_frames(frames, aligner)
    assert np.flatnonzero(clip.status).tolist() == [3]
    assert measure_error(clip.landmarks, true_landmarks)[4:].max() < 0.05


def test_it_takes_the_larger_face_and_never_jumps_to_the_other(aligner, surprise):
    frame, true_landmarks = surprise[0][0], surprise[1][0]
    other = cv2.copyMakeBorder(
        render_frames(42, "neutral", frames=1, size=(160, 160))[0][0], 40, 40, 0, 0, 1
    )
    two_faces = np.hstack([frame, other])
    assert measure_error(aligner.fit(two_faces, 0, None).points, true_landmarks) < 0.05
    two_faces[:, :240] = 90
    assert aligner.fit(two_faces, 1, None) is not None
    assert aligner.fit(two_faces, 1, true_landmarks) is None


@pytest.mark.parametrize("change", ["sideways", "dark", "small"])
def test_a_hard_photo_is_aligned(aligner, surprise, change):
    frame, true_landmarks = surprise[0][0], surprise[1][0]
    if change == "small":
        frame = np.pad(frame, [(500, 340), (1200, 480), (0, 0)], mode="edge")
        true_landmarks = true_landmarks + np.array([1200, 500])
    frame = {"sideways": np.rot90(frame).copy(), "dark": frame // 8}.get(change, frame)
    assert measure_error(align_frames([frame], aligner).landmarks, true_landmarks) < 0.05


def test_too_few_faces_and_a_wrong_file_are_rejected(sources, tmp_path):
    with pytest.raises(FerbenchError, match="needs 8 faces"):
        train_cascade(sources[:3], tmp_path / "cascade.h5")
    assert not list(tmp_path.iterdir())
    with pytest.raises(FerbenchError, match="not HDF5"):
        CascadeAligner(sources[0].path)


@pytest.mark.slow
def test_partly_annotated_data_is_annotated_by_the_mesh_in_any_order(sources, tmp_path):
    partly_annotated = [dataclasses.replace(sources[0], landmarks=""), *sources[1:9]]
    train_cascade(partly_annotated, tmp_path / "one.h5")
    train_cascade(partly_annotated[::-1], tmp_path / "other.h5")
    with h5py.File(tmp_path / "one.h5") as first_file, h5py.File(tmp_path / "other.h5") as other:
        assert first_file.attrs["scheme"] == "mesh468"
        assert "model-labelled" in first_file.attrs["landmarks"]
        assert np.array_equal(first_file["stages/4/weights"], other["stages/4/weights"])


@pytest.mark.real
@pytest.mark.slow
def test_trained_on_half_of_london_it_fits_the_rest_and_tracks_speech(real_data, tmp_path):
    quality = runpy.run_path(str(ROOT / "benchmarks/quality_shape.py"))
    cascade = tmp_path / "cascade.h5"
    train_cascade(quality["select_london_half"](real_data, 0), cascade)
    held_out = quality["measure_held_out_errors"](real_data, cascade, trained_half=0)
    assert held_out["photos"] == 51
    assert held_out["error"] < 3.5
    speech = quality["measure_speech_errors"](real_data, CascadeAligner(cascade))
    assert speech["lost"] == 0
    assert speech["error"] < 3.5
