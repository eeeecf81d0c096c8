"""Expressions over time: `Model.timeline` and `ferbench predict --every`."""

import contextlib
import csv
import io
import json
import math
import tracemalloc
from itertools import cycle, islice, pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from ferbench import FerbenchError, SampleError
from ferbench.cli import app
from ferbench.datasets.simulator import render
from ferbench.datasets.simulator.demo import write_image
from ferbench.faces.align import align_frames, make_aligner
from ferbench.predictor import Model
from support import face_scenes as scenes
from support.replica_media import write_video
from support.small_models import CLASSES, ModelCache, render_recording
from support.stored_files import FORMATS_DIRECTORY
from support.workflow_helpers import make_grating, read_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*was trained by ferbench")
BLANK_FRAME = np.full((160, 160, 3), 120, np.uint8)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return ModelCache(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def gratings():
    """A fast model that needs no face detection."""
    return Model(FORMATS_DIRECTORY / "1/models/gabor.h5")


def make_sustained_expression(person, label, fades=False):
    """Return 0.5 s of rise, 1 s of apex and, if ``fades``, 0.5 s of fall, at 16 fps."""
    rise = render_recording(person, label)
    return [*rise, *[rise[-1]] * 16, *(rise[::-1] if fades else [])]


def get_labels(windows):
    return [window.label or window.error for window in windows]


@pytest.mark.parametrize("kind", ["still", "motion", "shape"])
def test_sustained_expressions_keep_their_labels_and_a_gap_has_no_face(models, kind):
    frames = [
        *make_sustained_expression(0, "happiness", fades=True),
        *make_sustained_expression(0, "surprise"),
        *[BLANK_FRAME] * 16,
    ]
    actual = get_labels(
        models[kind].timeline(frames + make_sustained_expression(1, "anger"), fps=16)
    )
    assert actual[1:3] == ["happiness"] * 2
    assert actual[5:9] == ["surprise", "surprise", "no face", "no face"]
    assert actual[10:] == ["anger"] * 2


def test_a_speech_model_follows_a_change_of_expression(models):
    frames = [
        *render_recording(0, "happiness", 24, "speech"),
        *render_recording(0, "surprise", 40, "speech"),
    ]
    actual = get_labels(models["speech"].timeline(frames, fps=16))
    assert (actual[2], actual[-1]) == ("happiness", "surprise")


def test_after_a_cut_the_new_face_is_measured_from_its_neutral_frame(models):
    second = [*[render_recording(2, "anger")[0]] * 8, *make_sustained_expression(2, "anger")]
    alone = list(models["motion"].timeline(second, fps=16))[-1]
    after = list(
        models["motion"].timeline(make_sustained_expression(0, "surprise") + second, fps=16)
    )[-1]
    assert after.probabilities == pytest.approx(alone.probabilities, abs=0.05)


def test_the_track_switches_to_a_larger_face(models):
    room = np.full((240, 400, 3), 120, np.uint8)
    room = scenes.paste_image(
        room, cv2.resize(render_recording(1, "surprise")[-1], (110, 110)), 10, 10
    )
    both = scenes.paste_image(
        room, cv2.resize(render_recording(0, "happiness")[-1], (220, 220)), 170, 10
    )
    actual = get_labels(models["still"].timeline([room] * 2 + [both] * 10, fps=2))
    assert actual[0] == "surprise"
    assert actual[-3:] == ["happiness"] * 3


def test_a_rotated_face_is_detected_after_blank_frames(models):
    frames = [BLANK_FRAME] * 2 + [np.rot90(render_recording(0, "happiness")[-1])] * 2
    assert (
        get_labels(models["still"].timeline(frames, fps=2)) == ["no face"] * 2 + ["happiness"] * 2
    )


def test_a_long_window_is_the_mean_of_its_half_seconds_with_a_face(models):
    frames = [
        render_recording(0, "happiness")[-1],
        BLANK_FRAME,
        render_recording(0, "surprise")[-1],
        render_recording(0, "surprise")[-1],
    ]
    halves = [item.probabilities for item in models["still"].timeline(frames, fps=2) if item.label]
    (long_window,) = models["still"].timeline(frames, every=2, fps=2)
    assert long_window.label == "surprise"
    assert long_window.probabilities == pytest.approx(
        {name: np.mean([half[name] for half in halves]) for name in CLASSES}
    )


@given(
    count=st.integers(1, 20),
    fps=st.sampled_from([1, 7.5, 25, 30000 / 1001]),
    every=st.sampled_from([0.02, 0.1, 0.3, 0.5, 0.7, 60]),
)
def test_windows_tile_the_recording(gratings, count, fps, every):
    actual = list(gratings.timeline([make_grating(0, 0)] * count, every, fps=fps))
    assert len(actual) == math.ceil(round(count / fps / every, 6))
    assert (actual[0].start, actual[-1].end) == pytest.approx((0, count / fps), abs=1e-5)
    assert all(item.end == following.start for item, following in pairwise(actual))
    assert all(sum(item.probabilities.values()) == pytest.approx(1) for item in actual)


def test_an_endless_stream_is_labelled_incrementally_in_bounded_memory(gratings):
    frame, frame_index = make_grating(0, 0), 0

    def stream_frames():
        nonlocal frame_index
        for frame_index, item in enumerate(cycle([frame])):  # noqa: B007
            yield item.copy()

    windows = gratings.timeline(stream_frames(), fps=400)
    next(windows)
    assert frame_index == 200
    tracemalloc.start()
    *_, last = islice(windows, 110)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert last.end == 55.5
    assert frame_index > 20_000
    assert peak < 1000 * frame.nbytes


def test_the_windows_before_an_error_are_kept(gratings):
    windows = gratings.timeline([make_grating(0, 0)] * 3 + [np.zeros(5)], fps=2)
    assert [window.end for window in islice(windows, 3)] == [0.5, 1, 1.5]
    with pytest.raises(SampleError, match="uint8"):
        next(windows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "set fps to their frame rate"),
        ({"fps": 0}, "fps must be finite"),
        ({"fps": 5, "every": 0}, "every must be finite"),
        ({"fps": 5, "every": math.nan}, "every must be finite"),
        ({"fps": 5, "apex": 3}, "omit apex"),
    ],
)
def test_invalid_arguments_are_rejected(gratings, arguments, message):
    with pytest.raises(FerbenchError, match=message):
        list(gratings.timeline([make_grating(0, 0)], **arguments))


def test_predict_every_writes_rows_and_a_plot(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = [*make_sustained_expression(0, "happiness"), *[BLANK_FRAME] * 12]
    write_video(tmp_path / "$a_$b.mp4", frames, "mpeg4", rate=16)
    command = ["predict", str(models["motion"].path), "--every", "0.5"]
    result = CliRunner().invoke(app, [*command, "$a_$b.mp4"])
    rows = list(csv.DictReader(io.StringIO(result.stdout), delimiter="\t"))
    assert result.exit_code == 0
    assert [float(row["end"]) for row in rows] == [0.5, 1, 1.5, 2, 2.25]
    assert [row["predicted"] or row["error"] for row in rows] == ["happiness"] * 3 + ["no face"] * 2
    assert cv2.imread("1-$a_$b.timeline.png").std() > 20

    for index, frame in enumerate(frames):
        write_image(tmp_path / f"frames/{index}.png", frame)
    result = CliRunner().invoke(app, [*command, "frames", "gone.mp4", "--fps", "16", "--json"])
    *directory_rows, missing_row = json.loads(result.stdout)
    assert result.exit_code == 1
    assert [row["predicted"] or "" for row in directory_rows] == [row["predicted"] for row in rows]
    assert missing_row["path"] == "gone.mp4"
    assert missing_row["error"]


def test_given_landmarks_are_joined_to_the_right_frames(models, tmp_path):
    rendered = render.sequence(2, 0, "happiness", frames=6, size=(160, 160), thermal=False)
    (tmp_path / "points").mkdir()
    for index, (frame, points) in enumerate(zip(rendered.frames, rendered.landmarks, strict=True)):
        write_image(tmp_path / f"frames/{index}.png", frame)
        if index not in (2, 3):
            np.savetxt(tmp_path / f"points/{index}.txt", points)
    model = Model(models["motion"].path)
    model.about["aligner"] = "given"
    actual = model.timeline(tmp_path / "frames", fps=4, landmarks=tmp_path / "points")
    assert [window.error for window in actual] == [None, "no face", None]


@pytest.mark.real
def test_a_face_that_needs_a_fallback_fit_is_labelled(models, real_data):
    directory, mesh = real_data / "cmu-faces", make_aligner("mesh")
    images = (
        cv2.imread(str(directory / row["path"])) for row in read_rows(directory / "turned.csv")
    )

    def needs_fallback(image):
        with contextlib.suppress(SampleError):
            return align_frames([image], mesh).fallback(0)

    fallback_images = list(islice(filter(needs_fallback, images), 5))
    assert len(fallback_images) == 5
    for image in fallback_images:
        windows = list(models["speech"].timeline([image] * 12, fps=8))
        assert len(windows) == 3
        assert all(window.label for window in windows)
