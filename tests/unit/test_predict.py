"""Prediction from in-memory images, and reproducing a prediction from its onset and apex."""

import io

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image, ImageSequence
from typer.testing import CliRunner

from ferbench import FerbenchError, SampleError
from ferbench.cli import app
from ferbench.datasets.simulator.demo import write_image
from ferbench.faces.align import align_frames, make_aligner
from support.replica_media import write_video
from support.small_models import ModelCache, render_recording


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return ModelCache(tmp_path_factory.mktemp("models"))


def make_exif_rotated_image(frame):
    """Return a Pillow image rotated by 90 degrees, with the EXIF orientation that undoes it."""
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(frame)).save(file, "PNG", exif=exif)
    return Image.open(file)


def make_tiff_iterator(frames):
    """Return an iterator over a multi-page TIFF; Pillow yields the same object for every page."""
    file, (first, *rest) = io.BytesIO(), map(Image.fromarray, frames)
    first.save(file, "TIFF", save_all=True, append_images=rest)
    return ImageSequence.Iterator(Image.open(file))


def test_every_colour_input_format_gives_the_same_clip(models):
    rgb, model, aligner = (
        render_recording(0, "happiness")[::7],
        models["still"],
        make_aligner("mesh"),
    )
    bgr = rgb[..., ::-1]
    expected = align_frames(bgr, aligner).wide
    assert np.array_equal(model.predict(rgb).clip.wide, expected)
    assert not np.array_equal(align_frames(rgb, aligner).wide, expected)
    input_formats = [
        ("rgb", lambda: rgb),
        ("bgr", lambda: iter(bgr)),
        ("bgr", lambda: np.pad(bgr, ((0, 0), (0, 0), (0, 0), (0, 1)))),
        ("bgr", lambda: [Image.fromarray(frame).convert("RGBA") for frame in rgb]),
        ("rgb", lambda: [*map(make_exif_rotated_image, rgb)]),
        ("bgr", lambda: make_tiff_iterator(rgb)),
    ]
    for channels, make_frames in input_formats:
        clip = align_frames(make_frames(), aligner, rotation=0, channels=channels)
        assert np.array_equal(clip.wide, expected)
        assert np.array_equal(model.predict(make_frames(), channels=channels).clip.wide, expected)


def test_single_pillow_image_is_converted_and_validated(models):
    image = Image.fromarray(render_recording(0, "surprise")[-1]).quantize()
    expected = models["still"].predict(np.array(image.convert("RGB")))
    assert models["still"].predict(image).probabilities == expected.probabilities
    with pytest.raises(FerbenchError, match="one image"):
        align_frames(image, make_aligner("none"))
    with pytest.raises(FerbenchError, match="'rgb' or 'bgr'"):
        models["still"].predict(image, channels="hsv")
    with pytest.raises(SampleError, match="uint16"):
        models["still"].predict(Image.new("I;16", (50, 50)))


@given(
    kind=st.sampled_from(["motion", "searched", "shape", "speech"]),
    shape=st.sampled_from(["peak", "speech", "rise"]),
    blank_indices=st.sets(st.integers(0, 17), max_size=3),
    onset=st.sampled_from([None, "auto", 2]),
    apex=st.sampled_from([None, "auto", "none", "last", 11]),
)
def test_returned_onset_and_apex_reproduce_the_prediction(
    models, kind, shape, blank_indices, onset, apex
):
    frames = render_recording(4, "happiness", 18, shape).copy()
    frames[list(blank_indices)] = 0
    try:
        prediction = models[kind].predict(frames, onset, apex)
    except SampleError:
        assume(False)
    repeated = models[kind].predict(frames, prediction.onset, prediction.apex)
    assert np.array_equal(repeated.features, prediction.features)
    assert repeated.probabilities == prediction.probabilities
    assert (repeated.onset, repeated.apex) == (prediction.onset, prediction.apex)


def predict_and_verify_round_trip(model, path):
    """Return the row that `predict` prints, and assert that its onset and apex reproduce it."""
    arguments = ["predict", str(model.path), str(path)]
    output = CliRunner().invoke(app, arguments).stdout
    row = dict(zip(*(text.split("\t") for text in output.splitlines()), strict=True))
    repeated = CliRunner().invoke(app, [*arguments, "--onset", row["onset"], "--apex", row["apex"]])
    assert repeated.exit_code == 0
    assert repeated.stdout == output
    return row


def test_printed_onset_and_apex_round_trip_for_speech_and_numbered_files(models, tmp_path):
    for number, frame in enumerate(render_recording(4, "happiness", 18, "peak"), 3):
        write_image(tmp_path / f"img{number}.png", frame)
    assert predict_and_verify_round_trip(models["speech"], tmp_path)["apex"] == "none"
    assert predict_and_verify_round_trip(models["searched"], tmp_path)["apex"].startswith("img")
    assert predict_and_verify_round_trip(models["still"], tmp_path / "img9.png")["apex"] == "0"


@pytest.mark.slow
def test_printed_onset_and_apex_are_relative_to_the_start_of_a_long_video(models, tmp_path):
    peak = render_recording(4, "happiness", 18, "peak")
    write_video(tmp_path / "long.mp4", [peak[0]] * 600 + list(peak), "mpeg4")
    assert (
        int(predict_and_verify_round_trip(models["searched"], tmp_path / "long.mp4")["apex"]) > 600
    )
