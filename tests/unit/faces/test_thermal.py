"""Thermal points, alignment and features, on simulated and real faces."""

import dataclasses
import functools

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferbench.core.config import Thermal
from ferbench.core.errors import SampleError
from ferbench.core.sheet import Source
from ferbench.datasets.simulator import render
from ferbench.datasets.simulator.demo import write_image
from ferbench.datasets.synthetic.expressions import BASIC
from ferbench.descriptors.thermal import (
    compute_difference_features,
    describe_pair,
    describe_pair_as_published,
    feature_cells,
    feature_regions,
)
from ferbench.faces.align import align_sample, make_aligner
from ferbench.faces.thermal.align import align_thermal
from ferbench.faces.thermal.crop import TARGET_POINTS, get_eye_distance
from ferbench.io.transforms import apply_affine, compose_affine, invert_affine, make_similarity
from ferbench.models.wang2014.bayes import GaussianNetwork

OTHER_REGIONS = ("forehead", "cheeks", "mouth")
seeds = st.integers(0, 2**32 - 1)


@functools.cache
def render_recording(subject=0, label="happiness", frames=2, size=(32, 32), **options):
    return render.sequence(7, subject, label, frames=frames, size=size, **options)


@pytest.fixture
def align(tmp_path):
    def align_stack(frames, settings=None, visible=None, source=None, **columns):
        np.save(tmp_path / "stack.npy", frames)
        source = source or Source("sample", kind="absent")
        source = dataclasses.replace(source, thermal_path=str(tmp_path / "stack.npy"), **columns)
        return align_thermal(source, settings or Thermal(), visible)

    return align_stack


def test_an_unnumbered_file_among_numbered_frames_is_ignored(tmp_path):
    onset, apex = render_recording().thermal
    for name, frame in {"1": onset, "2": apex, "background": np.full_like(onset, 20)}.items():
        np.save(tmp_path / f"{name}.npy", frame)
    source = Source("s", kind="absent", thermal_path=str(tmp_path), thermal_apex="last")
    assert align_thermal(source, Thermal(), None).choices["thermal_unnumbered_files"] == "1"


def write_and_align_visible(recording, directory, quarter_turns=0, **columns):
    for number, frame in enumerate(recording.frames):
        write_image(directory / "frames" / f"{number}.png", np.rot90(frame, quarter_turns).copy())
    source = Source("sample", str(directory / "frames"), "sequence", **columns)
    return {"source": source, "visible": align_sample(source, make_aligner("mesh"))}


def test_a_segment_of_the_visible_recording_times_the_thermal_one(align, tmp_path):
    recording = render_recording(frames=12, size=(160, 160))
    visible_arguments = write_and_align_visible(
        recording, tmp_path, onset="4", apex="9", offset="10"
    )
    assert len(visible_arguments["visible"].volume) == 7
    pair = align(np.repeat(recording.thermal, 5, axis=0)[:23], **visible_arguments)
    assert (pair.choices["thermal_onset"], pair.choices["thermal_apex"]) == ("8", "18")


def format_points_cell(points):
    return " ".join(map(str, np.ravel(points)))


def test_as_published_the_apex_is_cropped_by_the_apex_points(align):
    """A vertical temperature ramp identifies the source row of each row of a crop."""
    frames = np.tile(30 + 0.02 * np.arange(120.0)[:, None], (2, 1, 120))
    frames[1, 0, 0] += 1
    onset = TARGET_POINTS + 10
    dropped = onset + np.array([[0, 0], [0, 0], [0, 0], [0, 5.6]])
    pair = align(frames, thermal_points=format_points_cell([onset, dropped]))
    onset, dropped = pair.points
    drops, target_drops = dropped[2:, 1] - dropped[0, 1], TARGET_POINTS[2:, 1] - 25.5
    source_row = dropped[0, 1] + (81.5 - 25.5) * (drops @ drops) / (drops @ target_drops)
    assert source_row > onset[3, 1] + 4
    assert describe_pair_as_published(pair)[-4] == pytest.approx(
        0.02 * (source_row - onset[3, 1]), abs=0.01
    )
    assert abs(describe_pair(pair)[-4]) < 0.03


def measure_point_error(pair, true_points):
    return np.linalg.norm(pair.points - true_points, axis=-1).mean() / get_eye_distance(
        true_points[0]
    )


def apply_random_motion(frame, rng):
    centre = np.array(frame.shape[::-1]) / 2
    shift = rng.uniform(-0.05, 0.05, 2) * frame.shape[1]
    motion = make_similarity(
        rng.uniform(0.9, 1.1), rng.uniform(-0.17, 0.17), centre, centre + shift
    )
    moved = cv2.warpAffine(
        frame, motion, frame.shape[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return moved + rng.normal(0.3, 0.06, frame.shape), motion


def measure_misalignment(pair, motion):
    round_trip = compose_affine(
        pair.transforms[1], compose_affine(motion, invert_affine(pair.transforms[0]))
    )
    return np.linalg.norm(apply_affine(round_trip, TARGET_POINTS) - TARGET_POINTS, axis=1).max()


def test_features_equal_a_literal_loop():
    onset, apex = np.random.default_rng(0).normal(size=(2, 84, 80))
    expected, cells = [], []
    for top in [*range(0, 12, 4), *range(40, 84, 4)]:
        for left in range(0, 80, 4):
            block = (apex - onset)[top : top + 4, left : left + 4]
            expected += [block.mean(), block.std(), block.min(), block.max()]
            cells += [(top // 4, left // 4)] * 4
    assert len(expected) == len(feature_regions()) == 1120
    assert compute_difference_features(onset, apex) == pytest.approx(expected)
    assert feature_cells() == cells


@given(seeds, st.floats(-300, 300))
def test_a_constant_and_the_eye_band_change_no_feature(seed, constant):
    rng = np.random.default_rng(seed)
    crops = rng.normal(33, 1, (2, 84, 80))
    other = crops + constant
    other[:, 12:40] = rng.normal(20, 9, (2, 28, 80))
    assert compute_difference_features(*other) == pytest.approx(
        compute_difference_features(*crops), abs=1e-9
    )


def test_a_warmer_camera_or_another_unit_changes_no_feature_from_raw_frames(align):
    frames = render_recording().thermal.astype(np.float64)
    features = describe_pair(align(frames))
    assert np.abs(features).max() > 1
    assert describe_pair(align(frames + 2)) == pytest.approx(features, abs=0.01)
    assert describe_pair(align(frames + 273.15, Thermal(unit="kelvin"))) == pytest.approx(
        features, abs=1e-3
    )


def test_glasses_lie_within_the_eye_band(align):
    bare, covered = (render_recording(glasses=glasses, noise=0) for glasses in (False, True))
    transform = align(covered.thermal).transforms[0]
    hidden = cv2.warpAffine(bare.thermal[0] - covered.thermal[0], transform, (80, 84)) > 1
    assert hidden[12:40].sum() > 500
    assert hidden.sum() == hidden[12:40].sum()


@pytest.mark.parametrize("glasses", [False, True])
def test_detected_points_are_near_the_ground_truth(align, glasses):
    recordings = [
        render_recording(subject, BASIC[subject % 6], glasses=glasses) for subject in range(6)
    ]
    assert (
        np.mean(
            [
                measure_point_error(align(recording.thermal), recording.thermal_points)
                for recording in recordings
            ]
        )
        < 0.05
    )


@pytest.mark.parametrize(
    "region", ["nose", *(pytest.param(name, marks=pytest.mark.slow) for name in OTHER_REGIONS)]
)
def test_injected_warming_tops_the_ranking(align, region):
    rows = []
    for subject in range(6):
        for rise in (0.0, 2.0):
            options = {"size": (32, 32), "frames": 2, "take": int(rise), "head_motion": 0.3}
            recording = render.sequence(7, subject, "neutral", warming={region: rise}, **options)
            rows.append(describe_pair(align(recording.thermal)))
    best = GaussianNetwork().fit(np.array(rows), [0, 1] * 6).summary()["ranking"]["thermal"][:20]
    regions = [feature_regions()[index] for index in best]
    assert regions[0] == region
    assert regions.count(region) >= 14


def test_noisy_given_points_are_refined_against_the_onset(align):
    rng, points = np.random.default_rng(0), render_recording().thermal_points[0]
    moved, motion = apply_random_motion(render_recording().thermal[0], rng)
    noisy_points = apply_affine(motion, points) + rng.normal(0, 1.5, (4, 2))
    for given_points in ([points], [points, noisy_points], [points[[1, 0, 2, 3]]]):
        pair = align(
            [render_recording().thermal[0], moved], thermal_points=format_points_cell(given_points)
        )
        assert pair.points[0] == pytest.approx(points)
        assert measure_misalignment(pair, motion) < 0.2


def test_points_may_come_from_a_file_and_recorded_ones_repeat_the_fit(align, tmp_path):
    detected = align(render_recording().thermal)
    pairs = np.reshape(detected.choices["thermal_points"].split(), (8, 2))
    (tmp_path / "points.csv").write_text("x,y\n" + "\n".join(map(",".join, pairs)))
    repeated = align(render_recording().thermal, thermal_points=str(tmp_path / "points.csv"))
    assert repeated.choices["thermal_points_from"] == "given"
    assert repeated.points == pytest.approx(detected.points, abs=0.1)


@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_registered_cameras_of_different_sizes_share_landmarks(align, tmp_path, quarter_turns):
    recording = render_recording(frames=4, size=(288, 336), registered=True, glasses=True)
    visible_arguments = write_and_align_visible(
        recording, tmp_path, quarter_turns, onset="0", apex="last"
    )
    frames = np.rot90(recording.thermal, quarter_turns, axes=(1, 2))
    pair = align(frames, Thermal(registered=True), **visible_arguments)
    assert pair.choices["thermal_points_from"] == "visible"
    assert measure_point_error(pair, recording.thermal_points) < 0.08
    with pytest.raises(SampleError, match=r"thermal\.registered.*same view"):
        align(frames[:, :100], Thermal(registered=True), **visible_arguments)


def test_onset_and_apex_follow_the_visible_clip_at_another_frame_rate(align, tmp_path):
    recording = render_recording(frames=10, size=(160, 160))
    visible_arguments = write_and_align_visible(recording, tmp_path, onset="3", apex="6")
    choices = align(recording.thermal, **visible_arguments).choices
    assert (len(recording.thermal), choices["thermal_onset"], choices["thermal_apex"]) == (
        4,
        "1",
        "2",
    )
    given_pair = align(
        recording.thermal, thermal_onset="0", thermal_apex="last", **visible_arguments
    )
    assert "thermal_apex" not in given_pair.choices
    assert (given_pair.crops == align(recording.thermal[[0, 3]]).crops).all()


@pytest.mark.parametrize("label", ["happiness", "surprise", "disgust"])
def test_without_a_visible_clip_the_apex_is_detected_in_the_thermal_frames(align, label):
    recording = render_recording(1, label, frames=22, shape="peak")
    assert 1 < recording.thermal_apex < len(recording.thermal) - 2
    assert abs(int(align(recording.thermal).choices["thermal_apex"]) - recording.thermal_apex) <= 1


def test_grey_frames_give_the_same_points(align):
    grey = ((render_recording().thermal - 18) * 12).clip(0, 255).astype(np.uint8)
    pair = align(grey, Thermal(unit="relative"))
    assert pair.points == pytest.approx(align(render_recording().thermal).points, abs=1)


def test_a_small_face_in_a_large_frame_with_a_hot_lamp(align):
    frames = np.random.default_rng(0).normal(22, 0.1, (2, 480, 640))
    frames[:, 300:468, 420:564] = render_recording().thermal
    frames[:, 20:80, 20:80] = 90
    assert (
        measure_point_error(align(frames), render_recording().thermal_points + np.array([420, 300]))
        < 0.07
    )


def test_invalid_recordings_are_excluded_with_the_reason(align):
    onset, apex = render_recording().thermal
    points = render_recording().thermal_points[0]
    rng = np.random.default_rng(0)
    wall = 30 + 20 * cv2.GaussianBlur(rng.normal(size=onset.shape), (0, 0), 5)
    behind_hand = apex.copy()
    behind_hand[20:105] = rng.normal(32, 0.2, (85, 144))
    for frames, columns, message in [
        ([wall, apex], {}, "no face in the thermal onset frame"),
        ([onset, behind_hand], {}, "unreliable thermal fit at the apex"),
        ([onset, onset], {}, "identical images"),
        ([onset], {}, "has one frame"),
        ([onset + 15, apex + 15], {}, "implausible skin temperature.*the face"),
        ([onset, apex], {"thermal_apex": "2"}, "thermal frames are 0 to 1"),
        ([onset, apex], {"thermal_onset": "last"}, "not after the onset"),
        ([onset, apex], {"thermal_points": "1 2 3"}, "has 3 numbers"),
        ([onset, apex], {"thermal_points": "absent.txt"}, "cannot read absent.txt"),
        (
            [onset, apex],
            {"thermal_points": format_points_cell(points[::-1])},
            "are not arranged as",
        ),
        ([onset, apex], {"thermal_points": format_points_cell(points / 144)}, "too small"),
        ([onset, apex], {"thermal_points": format_points_cell(points * 2)}, "outside the frame"),
    ]:
        with pytest.raises(SampleError, match=message):
            align(frames, **columns)
    rescued = align(
        [onset, behind_hand], thermal_points=format_points_cell(render_recording().thermal_points)
    )
    assert rescued.quality == 0
    assert rescued.points == pytest.approx(render_recording().thermal_points)


@pytest.mark.real
def test_known_motion_of_real_faces_is_recovered(align, real_data):
    rng, errors = np.random.default_rng(1), []
    for path in sorted((real_data / "thermal-faces").glob("*.tif")):
        frame = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        moved, motion = apply_random_motion(frame, rng)
        errors.append(measure_misalignment(align([frame, moved]), motion))
    assert len(errors) == 30
    assert max(errors) < 0.5
