"""Non-frontal heads, open mouths and bystanders, and their handling by stored models."""

import dataclasses
import functools
import json
import shutil

import cv2
import h5py
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st

from ferbench.core.clip import DETECTOR, STATUSES, UNSURE
from ferbench.core.config import Crop
from ferbench.core.errors import FerbenchError, SampleError
from ferbench.core.sheet import Source
from ferbench.datasets.simulator.render import sequence
from ferbench.descriptors import geometry
from ferbench.descriptors.appearance.describe import describe_appearance
from ferbench.descriptors.head_motion import compute_head_motion
from ferbench.faces.align import align_frames, make_aligner
from ferbench.faces.aligners.mesh import aligner, weights
from ferbench.faces.alignment_metrics import measure_alignment
from ferbench.faces.pose import estimate_yaw_pitch
from ferbench.faces.schemes import IBUG, MESH
from ferbench.faces.tracking.frame_cache import FrameCache
from ferbench.io import store
from ferbench.io.tables import read_table
from ferbench.io.transforms import invert_affine, warp_image
from ferbench.models.serialization.migration import migrate_about
from ferbench.models.svm.kernel_fusion import KernelFusion
from ferbench.predictor import Model
from support import face_scenes as scenes
from support.stored_files import FORMATS_DIRECTORY


@pytest.fixture(scope="module")
def mesh():
    return make_aligner("mesh")


@functools.cache
def render_recording(subject_index=0):
    return sequence(3, subject_index, "surprise", frames=12, thermal=False, glasses=False)


def render_frames(subject_index=0):
    return list(render_recording(subject_index).frames[..., ::-1].copy())


@pytest.mark.parametrize(("max_keypoint_error", "fallback"), [(0.2, UNSURE), (0, DETECTOR)])
def test_a_face_that_the_mesh_rejects_is_kept_with_its_fallback_level(
    mesh, monkeypatch, tmp_path, max_keypoint_error, fallback
):
    monkeypatch.setattr(aligner, "_PRESENCE_THRESHOLD", 1000)
    monkeypatch.setattr(aligner, "_MAX_KEYPOINT_ERROR", max_keypoint_error)
    store.write_shard(
        tmp_path / "a.h5", "faces", [("a", align_frames(render_frames(), mesh, apex="last"))]
    )
    with store.open_shard(tmp_path / "a.h5") as clips:
        clip = clips["a"]
        assert list(clip.fallbacks) == [fallback] * 12
        measured = measure_alignment(clip, Source(""))
        assert measured["aligned_by"] == ("unsure_landmarks" if fallback == UNSURE else "detector")
        assert measured["pose"] == "frontal"
        error = scenes.measure_point_error(
            clip.landmarks, MESH.name, render_recording().landmarks, IBUG.name
        )
        assert error.mean() < 0.2
        assert (
            np.isfinite(compute_head_motion(clip)).all()
            and np.isfinite(describe_appearance(clip)).all()
        )
        if fallback == DETECTOR:
            with pytest.raises(SampleError, match="only the detector found this face"):
                geometry.describe_clip(clip)


def test_the_geometry_of_speech_ignores_frames_that_have_no_landmarks(mesh):
    clip = align_frames(render_frames()[:1] * 5, mesh, apex="none")
    corrupted = dataclasses.replace(
        clip, landmarks=clip.landmarks.copy(), fallbacks=[2, 0, 2, 0, 0]
    )
    corrupted.landmarks[[0, 2], :, 1] *= 2
    assert np.allclose(geometry.describe_clip(corrupted), geometry.describe_clip(clip), atol=0.02)


def test_kernel_fusion_learns_from_samples_that_lack_a_descriptor():
    y = np.arange(90) % 3
    X = np.tile(3 * np.eye(3)[y], 2) + np.random.default_rng(0).normal(0, 0.5, (90, 6))
    X[y == 2, 3:] = X[::7, 3:] = np.nan
    model = KernelFusion(blocks=[("one", 3), ("other", 3)]).fit(X[:60], y[:60])
    assert (model.predict(X[60:]) == y[60:]).all()


@pytest.mark.parametrize(("yaw", "pitch", "roll"), [(40, 0, 0), (-60, 0, 30), (0, 30, -20)])
def test_a_known_rotation_of_the_landmarks_is_measured(mesh, yaw, pitch, roll):
    points = align_frames(render_frames()[:1], mesh).landmarks[0].astype(float)
    before = estimate_yaw_pitch(points, MESH)
    for axis in np.radians(np.diag([-pitch, -yaw, roll])):
        points = points @ cv2.Rodrigues(axis)[0].T
    assert np.subtract(estimate_yaw_pitch(points, MESH), before) == pytest.approx(
        (yaw, pitch), abs=6
    )


@pytest.mark.parametrize("settings", [{}, {"eye_span": 0.95}, {"nose_height": 0.85}])
def test_the_crop_contains_an_opening_mouth_without_moving(mesh, settings):
    frames = [cv2.resize(frame, None, fx=1, fy=1.35) for frame in render_frames()]
    paper, clip = (
        align_frames(frames, mesh, Crop(rule=rule, **settings)) for rule in ("paper", "whole_face")
    )
    assert scenes.contains_face(clip) and not scenes.contains_face(paper)
    assert scenes.measure_crop_drift(clip.transforms, invert_affine(paper.transforms)) < 0.01
    direct = warp_image(frames[-1], clip.transforms[-1], (104, 128), grey=True)
    assert cv2.absdiff(clip.volume[-1], direct).mean() < 1


@pytest.mark.parametrize("apex", ["none", 11])
@pytest.mark.parametrize(
    ("scale", "bystander", "subject"),
    [
        (1.3, range(4), range(12)),
        (1.8, range(3), range(3, 12)),
        (0.8, range(12), range(3, 12)),
        (1.4, range(3, 8), range(12)),
    ],
)
def test_the_main_face_is_chosen_over_the_whole_clip(mesh, scale, bystander, subject, apex):
    other, _ = scenes.transform_image(render_frames(1)[0], scale=scale)
    frames = []
    for index, face in enumerate(render_frames()):
        background = np.full((440, 680, 3), 110, np.uint8)
        background = (
            scenes.paste_image(background, other, 240, 0) if index in bystander else background
        )
        frames.append(
            scenes.paste_image(background, face, 0, 100) if index in subject else background
        )
    clip = align_frames(frames, mesh, apex=apex)
    assert np.flatnonzero(clip.status != STATUSES.index("filled")).tolist() == list(subject)
    true_landmarks = render_recording().landmarks[subject] + np.array([0, 100])
    assert (
        scenes.measure_point_error(
            clip.landmarks[subject], MESH.name, true_landmarks, IBUG.name
        ).max()
        < 0.15
    )


@given(st.integers(4, 300), st.floats(0, 1))
def test_a_face_in_over_half_of_a_clip_is_in_a_frame_that_is_searched(length, start_fraction):
    cache = FrameCache([np.zeros((1, 1), np.uint8)] * length, [], 0)
    assert cache.get(length) is None
    visible_count = length // 2 + 1
    start = round(start_fraction * (length - visible_count))
    assert len(cache.get_checkpoint_indices()) == 2
    assert set(cache.get_checkpoint_indices()) & set(range(start, start + visible_count))


def test_head_motion_does_not_depend_on_the_resolution(mesh):
    frames, _ = scenes.simulate_head_motion(render_frames()[0], 5, np.random.default_rng(0))
    small, large = (
        align_frames(
            [scenes.transform_image(f, scale=scale)[0] for f in frames], mesh, onset=0, apex="last"
        )
        for scale in (1, 3)
    )
    assert compute_head_motion(large)[:2] == pytest.approx(compute_head_motion(small)[:2], rel=0.15)
    assert compute_head_motion(large, "pixels")[0] == pytest.approx(
        3 * compute_head_motion(small, "pixels")[0], 0.15
    )
    with pytest.raises(FerbenchError, match="did you mean 'pixels'"):
        compute_head_motion(small, "pixel")


@pytest.mark.filterwarnings("ignore:.*was trained by ferbench")
def test_a_model_of_version_1_keeps_its_crop_and_its_pixels(mesh, tmp_path):
    path = shutil.copy(FORMATS_DIRECTORY / "1/models/gabor.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        about = json.loads(file.attrs["about"]) | {"aligner": "mesh"}
        file.attrs["about"] = json.dumps(about)
    tall = cv2.resize(render_frames()[-1], None, fx=1, fy=1.35)
    face = Model(path).predict(tall[..., ::-1].copy()).clip.face
    assert np.array_equal(face, align_frames([tall], mesh, Crop(rule="paper")).face)
    assert not np.array_equal(face, align_frames([tall], mesh).face)
    about["blocks"][0] |= {"descriptor": "head_motion", "settings": {}}
    assert migrate_about(about, 1)["blocks"][0]["settings"] == {"unit": "pixels"}
    assert migrate_about(about, 2) == about


def test_a_directory_without_the_full_range_detector_names_it_when_it_is_needed(tmp_path):
    for name in (weights.DETECTOR, weights.MESH):
        shutil.copy(weights.network(name), tmp_path)
    with pytest.raises(FerbenchError, match=weights.FULL_RANGE):
        weights.face_models(tmp_path)
    mesh = make_aligner("mesh", face_models=tmp_path)
    assert align_frames(render_frames(), mesh).quality > 0.5
    with pytest.raises(FerbenchError, match=weights.FULL_RANGE):
        align_frames([skimage.data.brick()], mesh)


def test_patches_without_a_face_are_rejected(mesh):
    for image in scenes.iter_faceless_patches(np.random.default_rng(0), patches_per_image=3):
        with pytest.raises(SampleError, match="no face found"):
            align_frames([image], mesh)


@pytest.mark.real
def test_turned_real_faces_are_contained_and_their_pose_is_classified(mesh, real_data):
    rows, contained_count, correct_pose_count = (
        read_table(real_data / "cmu-faces" / "turned.csv"),
        0,
        0,
    )
    assert rows
    for row in rows:
        try:
            clip = align_frames([cv2.imread(real_data / "cmu-faces" / row["path"])], mesh)
        except SampleError:
            continue
        contained_count += scenes.contains_face(clip)
        correct_pose_count += (
            measure_alignment(clip, Source(""))["pose"]
            == {"left": "turned", "up": "tilted"}[row["pose"]]
        )
    assert contained_count >= 0.97 * len(rows) and correct_pose_count >= 0.9 * contained_count
