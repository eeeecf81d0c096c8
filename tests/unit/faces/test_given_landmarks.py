"""The aligners `given` and `none`, and the landmark files."""

import cv2
import numpy as np
import pytest

from ferbench.core.clip import STATUSES
from ferbench.core.errors import SampleError
from ferbench.core.sheet import Source
from ferbench.datasets.simulator.render import sequence
from ferbench.faces.align import align_frames, align_sample, make_aligner
from ferbench.faces.alignment_metrics import measure_alignment
from ferbench.faces.landmark_files import read_points
from support import face_scenes as scenes
from support.replica_media import write_video


@pytest.fixture(scope="module")
def recording():
    return sequence(3, 0, "happiness", frames=8, thermal=False, glasses=False)


def format_points(points):
    return "".join(f"   {x:.7e}   {y:.7e}\r\n" for x, y in points)


def format_openface_table(rows):
    """Format `rows` of (frame number from 1, success, points) as an OpenFace CSV table."""
    names = [f"{axis}_{i}" for axis in "xy" for i in range(68)]
    table = [["frame", "face_id", "success", "eye_lmk_x_0", *names, "X_0"]]
    table += [[frame, 0, success, 1, *points.T.ravel(), 1] for frame, success, points in rows]
    return "".join(", ".join(map(str, row)) + "\n" for row in table)


def write_sample(directory, frames, landmarks, **columns):
    """Write frames and landmarks with the file names of CK+, and return their source."""
    for name in ("frames", "landmarks"):
        (directory / name).mkdir()
    for index, (frame, points) in enumerate(zip(frames, landmarks, strict=True)):
        cv2.imwrite(directory / "frames" / f"S1_{index:03}.png", frame[..., ::-1])
        (directory / "landmarks" / f"S1_{index:03}_landmarks.txt").write_text(format_points(points))
    landmark_directory = str(directory / "landmarks")
    return Source(
        "", str(directory / "frames"), "sequence", landmarks=landmark_directory, **columns
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", format_points),
        ("a.pts", lambda points: f"version: 1\nn_points:  68\n{{\n{format_points(points)}}}"),
        ("a.tem", lambda points: f"68\n{format_points(points)}44\n0\n2\n0 0\n"),
        ("a.csv", lambda points: format_openface_table([(1, 0, 0 * points), (2, 1, points)])),
    ],
)
def test_each_format_gives_the_same_points(tmp_path, recording, name, text):
    (tmp_path / name).write_text(text(recording.landmarks[0]))
    assert np.allclose(read_points(tmp_path / name), recording.landmarks[0])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "", "not a complete list"),
        ("a.txt", "1 2\nnan 3\n", "not a complete list"),
        ("a.tem", "189\n1 2\n3 4\n", "not a complete list"),
        ("a.pts", "version: 1\n{\n1 2\n", "not a complete list"),
        ("a.txt", "1 2\n3 4\n", "has 2 landmarks; known sets have 68, 189, 468"),
        ("a.csv", "frame, AU01_r\n1, 0\n", "no columns x_0"),
        ("a.csv", "x_0, y_0\n1\n", "line 2"),
        ("a.txt", format_points(np.zeros((68, 2))), "too small"),
    ],
)
def test_a_bad_landmark_file_is_named(tmp_path, recording, name, text, message):
    cv2.imwrite(tmp_path / "a.png", recording.frames[0])
    (tmp_path / name).write_text(text)
    source = Source("", str(tmp_path / "a.png"), landmarks=str(tmp_path / name))
    with pytest.raises(SampleError, match=message):
        align_sample(source, make_aligner("given"))


def test_given_landmarks_are_kept_and_joined_to_frames_by_name(tmp_path, recording):
    source = write_sample(tmp_path, recording.frames, recording.landmarks, apex="last")
    (tmp_path / "frames" / "S1_002.png").unlink()
    (tmp_path / "landmarks" / "S1_005_landmarks.txt").unlink()
    (tmp_path / "landmarks" / "._S1_005_landmarks.txt").write_bytes(b"\0\5")
    clip = align_sample(source, make_aligner("given"))
    assert clip.scheme == "ibug68"
    assert np.allclose(clip.landmarks, recording.landmarks[[0, 1, 3, 4, 4, 6, 7]])
    assert [STATUSES[status] for status in clip.status].index("filled") == 4
    assert measure_alignment(clip, source)["landmark_error"] == pytest.approx(0, abs=1e-6)


def test_jitter_in_given_landmarks_does_not_reach_the_crop(tmp_path, recording):
    noisy_landmarks = recording.landmarks[0] + np.random.default_rng(0).normal(0, 0.7, (12, 68, 2))
    clip = align_sample(
        write_sample(tmp_path, [recording.frames[0]] * 12, noisy_landmarks), make_aligner("given")
    )
    assert scenes.measure_crop_drift(clip.transforms) < 0.1


def test_landmarks_rotate_with_their_frames(tmp_path, recording):
    sideways = np.stack([recording.landmarks[..., 1], 239 - recording.landmarks[..., 0]], axis=-1)
    source = write_sample(tmp_path, np.rot90(recording.frames, axes=(1, 2)), sideways)
    clip = align_sample(Source(**{**vars(source), "rotation": "90"}), make_aligner("given"))
    assert np.allclose(clip.landmarks, recording.landmarks, atol=1e-3)
    mesh_clip = align_sample(source, make_aligner("mesh"))
    expected = scenes.measure_point_error(
        mesh_clip.landmarks, mesh_clip.scheme, recording.landmarks, "ibug68"
    )
    spaced = expected[np.linspace(0, len(expected) - 1, 4).astype(int)]
    assert measure_alignment(mesh_clip, source)["landmark_error"] == pytest.approx(
        spaced.mean(), abs=1e-4
    )


def test_an_openface_table_annotates_a_video(tmp_path, recording):
    write_video(tmp_path / "a.avi", recording.frames, "mpeg4")
    rows = [
        (index + 1, int(index != 3), points) for index, points in enumerate(recording.landmarks)
    ]
    rows += [(2, 1, recording.landmarks[0] / 3)]
    (tmp_path / "a.csv").write_text(format_openface_table(rows))
    source = Source("", str(tmp_path / "a.avi"), "sequence", landmarks=str(tmp_path / "a.csv"))
    clip = align_sample(source, make_aligner("given"))
    assert np.allclose(clip.landmarks, recording.landmarks[[0, 1, 2, 2, 4, 5, 6, 7]])


def test_a_pair_takes_its_landmarks_from_a_directory(tmp_path, recording):
    landmark_directory = write_sample(tmp_path, recording.frames, recording.landmarks).landmarks
    onset, apex = (str(tmp_path / "frames" / f"S1_00{index}.png") for index in (0, 7))
    clip = align_sample(
        Source("", apex, "pair", onset, landmarks=landmark_directory), make_aligner("given")
    )
    assert np.allclose(clip.landmarks, recording.landmarks[[0, 7]])


def test_missing_or_misplaced_landmarks_are_explained(tmp_path, recording):
    source = write_sample(tmp_path, recording.frames, recording.landmarks + 500)
    for landmarks, message in [
        (source.landmarks, "outside the image"),
        ("", "'landmarks' column"),
        (source.path, "no landmarks in frames"),
    ]:
        with pytest.raises(SampleError, match=message):
            align_sample(Source(**{**vars(source), "landmarks": landmarks}), make_aligner("given"))


def test_precropped_faces_are_only_resized():
    peak = sequence(3, 0, "happiness", frames=15, shape="peak", thermal=False)
    faces = list(align_frames(peak.frames[..., ::-1], make_aligner("mesh")).volume)
    clip = align_frames(faces, make_aligner("none"))
    assert np.array_equal(clip.volume, faces)
    assert clip.landmarks.shape == (15, 0, 2) and abs(clip.apex - peak.apex) <= 2
    small = [cv2.resize(face, (48, 48), interpolation=cv2.INTER_AREA) for face in faces[:3]]
    clip = align_frames([small[0], small[1] * 0, small[2]], make_aligner("none"))
    assert cv2.absdiff(clip.volume[0], cv2.resize(small[0], (104, 128))).max() <= 2
    assert STATUSES[clip.status[1]] == "filled"
    with pytest.raises(SampleError, match="blank"):
        align_frames([small[0] * 0], make_aligner("none"))
