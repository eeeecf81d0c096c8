"""The simulator's ground truth matches its images, and real detectors find its faces."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferbench.core.config import Dataset
from ferbench.datasets.reading import read_dataset
from ferbench.datasets.simulator.demo import write_demo
from ferbench.datasets.simulator.render import sequence
from ferbench.datasets.synthetic.expressions import BASIC, EXPRESSION_UNITS
from ferbench.faces.aligners.mesh.networks import Networks, make_square_around
from ferbench.faces.cascade import viola_jones
from ferbench.faces.landmark_files import read_points
from ferbench.faces.schemes import EVALUATION_POINTS, IBUG, MESH

STATIC_OPTIONS = {"head_motion": 0, "noise": 0, "glasses": False}


def to_gray(frame):
    return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)


def sample_pixel(image, point):
    return cv2.getRectSubPix(image, (1, 1), point.tolist()).item()


def read_all_files(directory):
    return {
        path.relative_to(directory): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


def test_a_take_depends_on_its_arguments_alone():
    first = sequence(3, 1, "fear", frames=3)
    others = [sequence(4, 1, "fear", frames=3), sequence(3, 2, "fear", frames=3)]
    others.append(sequence(3, 1, "fear", frames=3, take=1))
    again = sequence(3, 1, "fear", frames=3)
    assert np.array_equal(first.frames, again.frames)
    assert np.array_equal(first.thermal, again.thermal)
    assert np.array_equal(first.frames, sequence(3, 1, "fear", frames=3, thermal=False).frames)
    assert not any(np.allclose(first.landmarks, other.landmarks, atol=0.5) for other in others)


@given(
    seed=st.integers(0, 2**31),
    label=st.sampled_from(list(EXPRESSION_UNITS)),
    shape=st.sampled_from(["rise", "peak", "speech"]),
    frames=st.integers(1, 4),
    size=st.tuples(st.integers(40, 200), st.integers(40, 200)),
    intensity=st.floats(0, 3),
)
def test_any_take_has_the_entire_face_in_the_frame(seed, label, shape, frames, size, intensity):
    take = sequence(seed, 0, label, shape=shape, frames=frames, size=size, intensity=intensity)
    assert take.frames.shape == (frames, size[1], size[0], 3)
    assert take.levels[take.apex] == take.levels.max() == 1
    assert (take.landmarks > 0).all() and (take.landmarks[:, 17:] < size).all()
    assert (take.landmarks[:, [37, 44], 1] < take.landmarks[:, [41, 46], 1]).all()
    assert 17 < take.thermal.min() < 28 and 31 < take.thermal.max() < 40


@pytest.mark.parametrize("shape", ["rise", "peak"])
def test_the_apex_is_the_frame_farthest_from_rest(shape):
    take = sequence(0, 0, "surprise", frames=15, shape=shape, **STATIC_OPTIONS)
    change = np.abs(take.frames.astype(int) - take.frames[0]).mean(axis=(1, 2, 3))
    assert change.argmax() == take.apex
    assert (change[-1] == 0) == (shape == "peak")
    assert np.ptp(take.thermal_landmarks[..., 1], axis=1).argmax() == take.thermal_apex


@pytest.mark.parametrize(
    ("label", "point", "direction"),
    [("happiness", 54, -1), ("sadness", 54, 1), ("surprise", 24, -1), ("anger", 22, 1),
     ("disgust", 35, -1), ("fear", 57, 1)],
)  # fmt: skip
def test_expressions_move_the_face_as_their_action_units_say(label, point, direction):
    takes = [
        sequence(0, n, label, frames=2, overlap=0, thermal=False, **STATIC_OPTIONS)
        for n in range(3)
    ]
    drop = np.mean([take.landmarks[1, point, 1] - take.landmarks[0, point, 1] for take in takes])
    assert direction * drop > 1


def test_optical_flow_follows_the_landmarks():
    take = sequence(0, 3, "surprise", frames=12, size=(320, 320), head_motion=2, glasses=False)
    brows_and_nose = take.landmarks[:, [18, 21, 22, 25, 32, 34]]
    tracked = brows_and_nose[0].copy()
    for before, after in zip(take.frames[:-1], take.frames[1:], strict=True):
        tracked = cv2.calcOpticalFlowPyrLK(
            to_gray(before), to_gray(after), tracked, None, winSize=(13, 13)
        )[0]
    assert np.linalg.norm(brows_and_nose[-1] - brows_and_nose[0], axis=1).mean() > 4
    assert np.linalg.norm(brows_and_nose[-1] - tracked, axis=1).mean() < 1


def test_real_detectors_find_the_faces_at_the_ground_truth_positions():
    networks, errors = Networks(), []
    for person in range(18):
        take = sequence(1, person, BASIC[person % 6], frames=1, thermal=False)
        image, ground_truth = cv2.cvtColor(take.frames[0], cv2.COLOR_RGB2BGR), take.landmarks[0]
        pupil_distance = IBUG.get_pupil_distance(ground_truth)
        (face,) = networks.detect(image)
        points, _ = networks.mesh(image, make_square_around(networks.mesh(image, face.square)[0]))
        offsets = MESH.points(points, EVALUATION_POINTS) - IBUG.points(
            ground_truth, EVALUATION_POINTS
        )
        errors.append(np.linalg.norm(offsets, axis=1).mean() / pupil_distance)
        box = next(viola_jones.detect_faces(to_gray(take.frames[0])))
        assert np.linalg.norm(box[:2] - ground_truth[29]) < 0.4 * pupil_distance
    assert np.mean(errors) < 0.035 and max(errors) < 0.06


def test_the_thermal_camera_has_its_own_view_unless_registered():
    unregistered = sequence(0, 0, "anger", thermal_size=(240, 240))
    registered = sequence(0, 0, "anger", thermal_size=(240, 240), registered=True)
    assert len(unregistered.thermal) == 4 and unregistered.thermal_apex == 3
    assert np.allclose(registered.thermal_landmarks[-1], registered.landmarks[-1])
    assert np.abs(unregistered.thermal_landmarks[-1] - unregistered.landmarks[-1]).mean() > 1


@pytest.mark.parametrize("person", range(3))
def test_thermal_faces_have_warm_canthi_a_cool_nose_and_opaque_glasses(person):
    bare, covered = (sequence(0, person, "neutral", frames=1, glasses=g) for g in (False, True))
    celsius, points = bare.thermal[0], bare.thermal_landmarks[0]
    warmest = cv2.minMaxLoc(cv2.blur(celsius, (3, 3)))[3]
    assert np.linalg.norm(points[[39, 42]] - warmest, axis=1).min() < 5
    assert sample_pixel(celsius, points[30]) < sample_pixel(celsius, points[27]) - 0.5
    eye = bare.thermal_points[0, 0]
    assert sample_pixel(covered.thermal[0], eye) < sample_pixel(celsius, eye) - 3


def test_explicit_warming_stays_in_its_region():
    plain, warm = (sequence(0, 0, "fear", warming=w, **STATIC_OPTIONS) for w in ({}, {"nose": 2.0}))
    gain = warm.thermal - plain.thermal
    eye, _, nose, jaw = warm.thermal_points[-1]
    assert not gain[0].any()
    assert sample_pixel(gain[-1], nose) == pytest.approx(2, abs=0.1)
    assert max(sample_pixel(gain[-1], eye), sample_pixel(gain[-1], jaw)) < 0.02


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [({"label": "joy"}, "joy.*happiness"), ({"frames": 0}, "one frame"),
     ({"warming": {"ear": 1}}, "ear.*forehead"), ({"shape": "wave"}, "wave.*peak"),
     ({"illumination": "above"}, "above.*front")],
)  # fmt: skip
def test_invalid_options_raise_value_error(options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        sequence(0, 0, **{"label": "fear"} | options)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo") / "d\u00e9mo data"
    write_demo(directory, 5, people=2)
    return directory


def test_the_demo_is_the_same_however_it_is_split(demo, tmp_path):
    for part in (2, 1, 0):
        assert not (tmp_path / "manifest.csv").exists()
        write_demo(tmp_path, 5, people=2, part=part, parts=3)
    assert read_all_files(tmp_path) == read_all_files(demo)


def test_the_demo_reads_as_a_synthetic_dataset_with_the_ground_truth(demo):
    sheet = read_dataset(Dataset(path=demo / "manifest.csv"))
    assert sheet.synthetic and not sheet.skipped
    assert [(s.subject, s.label) for s in sheet.samples] == [
        (subject, label) for subject in ("S01", "S02") for label in BASIC
    ]
    last = sheet.samples[-1]
    ground_truth = sequence(5, 1, "surprise")
    assert last.extra["illumination"] == ground_truth.illumination
    assert np.allclose(
        read_points(f"{last.source.landmarks}/09.txt"), ground_truth.landmarks[9], atol=0.01
    )
    assert np.allclose(np.load(last.source.thermal_path), ground_truth.thermal, atol=0.02)
