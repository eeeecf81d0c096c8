"""Video files: their tags, timing, interlacing and damage."""

import errno
import io
import struct
import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from ferbench.core.errors import SampleError, UnreadableError
from ferbench.io.failures import ResourceError
from support.frame_helpers import (
    compute_mean_difference,
    load_frames,
    make_drifting_frames,
    open_frames,
)
from support.replica_media import interlace_fields, write_av_frames, write_video

CODECS = {"avi": "mpeg4", "mp4": "libx264", "mkv": "ffv1", "flv": "flv"}


def set_rotation_tag(path):
    """Set an MP4's track matrix to what a phone writes when it is held upright."""
    data = path.read_bytes()
    identity, rotated = (
        struct.pack(">9i", a << 16, b << 16, 0, -b << 16, a << 16, 0, 0, 0, 1 << 30)
        for a, b in [(1, 0), (0, 1)]
    )
    start = data.index(b"tkhd")
    path.write_bytes(data[:start] + data[start:].replace(identity, rotated, 1))


@pytest.fixture(scope="module")
def real_clip(real_data):
    return real_data / "crema-d/VideoFlash/1001_DFA_HAP_XX.flv"


def test_a_rotation_tag_is_applied_and_recorded(tmp_path):
    upright = make_drifting_frames(3)[..., [0, 0, 0]]
    sideways = np.rot90(upright, axes=(1, 2)).copy()
    write_video(tmp_path / "a.mp4", sideways, "libx264", options={"qp": "0"})
    set_rotation_tag(tmp_path / "a.mp4")
    frames = open_frames(tmp_path / "a.mp4")
    assert compute_mean_difference(list(frames), upright) < 2
    assert frames.choices["rotation_tag"] == "90"


@pytest.mark.parametrize("header_frame_count", [4, 500, 10**6])
def test_a_wrong_frame_count_in_the_header_changes_nothing(tmp_path, header_frame_count):
    path = tmp_path / "a.avi"
    write_video(path, make_drifting_frames(12), "ffv1")
    expected, data = load_frames(path), bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"avih") + 24, header_frame_count)
    struct.pack_into("<I", data, data.index(b"strh") + 40, header_frame_count)
    path.write_bytes(data)
    frames = open_frames(path)
    assert len(expected) == 12
    assert np.array_equal(list(frames), expected)
    assert frames.choices["header_frames"] == str(header_frame_count)


@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize("fraction", [0.5, 0.9])
def test_truncated_videos_are_reported(tmp_path, suffix, fraction):
    path = tmp_path / f"a.{suffix}"
    write_video(path, make_drifting_frames(40), CODECS[suffix])
    assert len(load_frames(path)) == 40
    data = path.read_bytes()
    path.write_bytes(data[: int(fraction * len(data))])
    with pytest.raises(SampleError, match="truncated"):
        load_frames(path)


@pytest.mark.real
@pytest.mark.parametrize("padding", [b"", b"\0"])
def test_a_truncated_real_clip_is_reported(real_clip, tmp_path, padding):
    data = real_clip.read_bytes()
    (tmp_path / "a.flv").write_bytes(data[:150_000] + padding * (len(data) - 150_000))
    with pytest.raises(SampleError, match="truncated"):
        load_frames(tmp_path / "a.flv")


@pytest.mark.real
def test_a_real_clip_agrees_with_another_decoder(real_clip):
    capture = cv2.VideoCapture(str(real_clip))
    expected = [frame for _, frame in (capture.read() for _ in range(99)) if frame is not None]
    frames = open_frames(real_clip)
    for _ in range(2):
        assert max(cv2.absdiff(a, b).mean() for a, b in zip(frames, expected, strict=True)) < 1
    assert frames.choices == {"deinterlace": "false"}


@pytest.mark.real
def test_real_frames_as_a_phone_and_a_camcorder_store_them(real_clip, tmp_path):
    upright = np.array(load_frames(real_clip)[:40])
    sideways = np.rot90(upright[:4, ..., ::-1], axes=(1, 2)).copy()
    write_video(tmp_path / "phone.mp4", sideways, "libx264", options={"preset": "ultrafast"})
    assert (
        compute_mean_difference(load_frames(tmp_path / "phone.mp4", rotation=90), upright[:4]) < 4
    )
    set_rotation_tag(tmp_path / "phone.mp4")
    assert compute_mean_difference(load_frames(tmp_path / "phone.mp4"), upright[:4]) < 4
    write_video(
        tmp_path / "woven.avi", interlace_fields(upright), "mpeg4", options={"flags": "+ildct"}
    )
    assert open_frames(tmp_path / "woven.avi").choices["deinterlace"] == "true"


def test_interlacing_is_detected_removed_and_can_be_overridden(tmp_path):
    fields = make_drifting_frames(24, (128, 96), speed=2)
    write_video(tmp_path / "woven.mkv", interlace_fields(fields), "ffv1")
    write_video(tmp_path / "plain.mkv", fields, "ffv1")
    assert open_frames(tmp_path / "plain.mkv").choices == {"deinterlace": "false"}
    frames = open_frames(tmp_path / "woven.mkv")
    assert frames.choices == {"deinterlace": "true"}
    grey = np.array([0.299, 0.587, 0.114])
    expected = fields[1::2] @ grey
    cleaned, combed = list(frames), load_frames(tmp_path / "woven.mkv", deinterlace="no")
    assert compute_mean_difference(cleaned @ grey[::-1], expected) < 0.4 * compute_mean_difference(
        combed @ grey[::-1], expected
    )


def test_pal_dv_gets_square_pixels(tmp_path):
    write_video(
        tmp_path / "a.avi", make_drifting_frames(2, (720, 576)), "dvvideo", aspect=Fraction(16, 15)
    )
    frames = open_frames(tmp_path / "a.avi")
    assert [frame.shape for frame in frames] == [(576, 768, 3)] * 2
    assert frames.choices == {"pixel_aspect": "1.06667", "deinterlace": "true"}
    assert load_frames(tmp_path / "a.avi", pixel_aspect=1)[0].shape == (576, 720, 3)


def test_a_long_clip_streams_in_bounded_memory(tmp_path):
    write_video(tmp_path / "a.avi", [*make_drifting_frames(64, (128, 96))] * 32, "mpeg4")
    tracemalloc.start()
    count = sum(1 for _ in open_frames(tmp_path / "a.avi"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 2048
    assert peak < 50 * 128 * 96 * 3


def test_a_static_video_keeps_all_frames_after_interlacing_detection(tmp_path):
    write_video(tmp_path / "a.avi", [make_drifting_frames(1, (640, 480))[0]] * 60, "mpeg4")
    assert sum(1 for _ in open_frames(tmp_path / "a.avi")) == 60


def make_video_frames(frames, pixel_format="bgr24"):
    return [
        av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), pixel_format) for frame in frames
    ]


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_display_matrix_may_mirror(tmp_path, degrees, mirrored):
    """FFmpeg writes it as a counterclockwise rotation, and then a flip."""
    frames = make_drifting_frames(2)
    turn = degrees, mirrored
    write_av_frames(tmp_path / "a.mov", make_video_frames(frames), "png", "rgb24", turn=turn)
    expected = np.rot90(frames, degrees // 90, axes=(1, 2))
    actual = open_frames(tmp_path / "a.mov")
    assert np.array_equal(list(actual), expected[:, :, ::-1] if mirrored else expected)
    assert ("mirrored" in actual.choices.get("rotation_tag", "")) == mirrored


def encode_hdr(bgr, transfer):
    """Map SDR pixels to an HDR signal by ITU-R BT.2408, with white at 203 cd/m2."""
    to_2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    light = 203 * (bgr[..., ::-1] / 255) ** 2.4 @ np.transpose(to_2020) + 1e-9
    if transfer == "pq":
        power = (light / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    luminance = (light / 1000 @ [0.2627, 0.6780, 0.0593])[..., None]
    scene = light / 1000 * luminance ** (-0.2 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


@pytest.mark.parametrize(("transfer", "code"), [("hlg", 18), ("pq", 16)])
def test_hdr_video_is_tone_mapped_to_sdr(tmp_path, transfer, code):
    skin = np.linspace(0.1, 1, 64)[:, None] * (140, 165, 215)
    image = np.repeat([skin, np.linspace(0, 215, 64)[:, None] * (1, 1, 1)], 24, axis=0)
    signal = make_video_frames(
        [(encode_hdr(image, transfer) * 65535).astype(np.uint16)], "rgb48le"
    )[0]
    frame = signal.reformat(format="yuv444p10le", dst_colorspace="BT2020", dst_color_range="MPEG")
    tags = {"color_trc": code, "color_primaries": 9, "colorspace": 9, "color_range": 1}
    write_av_frames(tmp_path / "a.mkv", [frame], "ffv1", "yuv444p10le", **tags)
    (actual,) = load_frames(tmp_path / "a.mkv")
    assert np.abs((actual - image) @ [0.114, 0.587, 0.299]).max() < 4
    assert compute_mean_difference(actual, image) < 3


@pytest.mark.parametrize("size", [(720, 576), (720, 480)])
@pytest.mark.parametrize(("aspect", "width"), [(None, 720), (Fraction(8, 9), 640)])
def test_only_a_tag_makes_pixels_other_than_square(tmp_path, size, aspect, width):
    options = {"preset": "ultrafast"}
    write_video(
        tmp_path / "a.mp4", make_drifting_frames(1, size), "libx264", aspect=aspect, options=options
    )
    assert load_frames(tmp_path / "a.mp4")[0].shape == (size[1], width, 3)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.avi", "libx264"), ("a.avi", "mpeg4"), ("a.ts", "libx264"), ("a.mpg", "mpeg2video")],
)
def test_times_start_at_zero_and_keep_their_order(tmp_path, name, codec):
    write_video(tmp_path / name, make_drifting_frames(12), codec, options={"bf": "2"})
    assert [time for time, _ in open_frames(tmp_path / name).iter_timed_frames()] == pytest.approx(
        np.arange(12) / 25
    )


def test_damage_among_the_frames_is_reported_and_attributed_to_the_file(tmp_path):
    path = tmp_path / "a.mov"
    write_av_frames(path, make_video_frames(make_drifting_frames(6)), "png", "rgb24")
    parts = path.read_bytes().split(b"\x89PNG")
    path.write_bytes(b"\x89PNG".join([*parts[:3], parts[3] + b"junk" + parts[4], *parts[5:]]))
    with pytest.raises(UnreadableError, match="damaged: frame 3") as caught:
        load_frames(path)
    assert caught.value.__context__ is None


@pytest.mark.parametrize("suffix", ["avi", "mp4"])
def test_a_video_whose_tags_are_not_utf8_is_read(tmp_path, suffix):
    write_video(path := tmp_path / f"a.{suffix}", make_drifting_frames(3), CODECS[suffix])
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Café".encode("latin-1")))
    assert len(load_frames(path)) == 3


def test_a_failing_disk_does_not_exclude_the_sample(tmp_path, monkeypatch):
    write_video(tmp_path / "a.mkv", make_drifting_frames(90, (128, 96)), "ffv1")
    data = (tmp_path / "a.mkv").read_bytes()

    class FailingFile(io.BytesIO):
        def read(self, size=-1):
            if 0.5 < self.tell() / len(data) < 0.9:
                raise OSError(errno.EIO, "Input/output error")
            return super().read(size)

    monkeypatch.setattr(Path, "open", lambda *_, **__: FailingFile(data))
    with pytest.raises(ResourceError, match="Input/output error"):
        load_frames(tmp_path / "a.mkv")
