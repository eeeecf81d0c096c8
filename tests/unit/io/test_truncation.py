"""Truncated videos are excluded in every container, and intact ones never are."""

from fractions import Fraction

import av
import numpy as np
import pytest

from ferbench.core.errors import UnreadableError
from ferbench.io.paths import VIDEO_SUFFIXES
from support.frame_helpers import load_frames, make_drifting_frames, open_frames

FRAME_COUNT = 12
# File name: video codec, audio codec, and the muxer's options.
CONTAINERS = {
    "a.avi": ("mpeg4", "pcm_s16le", {}),
    "a.mp4": ("libx264", "aac", {}),
    "a.m4v": ("libx264", "aac", {}),
    "a.mov": ("mpeg4", "pcm_s16le", {}),
    "a.3gp": ("h263", "aac", {}),
    "a.mkv": ("libx264", "pcm_s16le", {}),
    "a.webm": ("libvpx", "libopus", {}),
    "live.webm": ("libvpx", "libopus", {"live": "1"}),
    "live.mkv": ("mpeg4", "pcm_s16le", {"live": "1"}),
    "a.flv": ("flv", "aac", {}),
    "a.wmv": ("wmv2", "wmav2", {}),
    "a.mpg": ("mpeg1video", "mp2", {}),
    "a.mpeg": ("mpeg2video", "mp2", {}),
    "a.vob": ("mpeg2video", "ac3", {}),
    "a.ts": ("libx264", "aac", {}),
    "a.mts": ("mpeg2video", "mp2", {}),
    "a.m2ts": ("libx264", "ac3", {}),
    "a.ogv": ("libvpx", "libopus", {}),
    "a.dv": ("dvvideo", None, {}),
    "a.gif": ("gif", None, {}),
    "a.mxf": ("mpeg2video", None, {}),
}


def write_container(path, *, audio_seconds=0, frame_times=None, options=None, size=(128, 96)):
    """Encode `FRAME_COUNT` frames, at ``frame_times`` in 25ths of a second."""
    codec, audio_codec, muxer_options = CONTAINERS[path.name]
    size = (720, 576) if codec == "dvvideo" else size
    with av.open(str(path), "w", container_options=muxer_options) as container:
        video = container.add_stream(codec, rate=25, options=options or {})
        video.cctx.width, video.cctx.height = size
        video.cctx.pix_fmt, video.cctx.thread_count = "rgb8" if codec == "gif" else "yuv420p", 1
        if audio_seconds:
            audio = container.add_stream(audio_codec, rate=48000, layout="stereo")
            audio.cctx.bit_rate = 128_000
        for index, pixels in enumerate(make_drifting_frames(FRAME_COUNT, size, speed=3)):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = frame_times[index] if frame_times else index
            frame.time_base = Fraction(1, 25)
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if audio_seconds:
            silence = np.zeros((2, 48000 * audio_seconds), np.float32)
            block = av.AudioFrame.from_ndarray(silence, "fltp", "stereo")
            block.sample_rate, block.pts = 48000, 0
            container.mux(audio.encode(block) + audio.encode())
    return path.read_bytes()


def count_frames(path):
    return sum(1 for _ in open_frames(path, deinterlace="no"))


def test_every_video_suffix_is_covered():
    assert set(VIDEO_SUFFIXES) <= {name[name.index(".") :] for name in CONTAINERS}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_truncated_video_is_excluded(tmp_path, name):
    data = write_container(path := tmp_path / name)
    assert count_frames(path) == FRAME_COUNT
    for fraction in (0.31, 0.53, 0.71):
        path.write_bytes(data[: int(fraction * len(data))])
        with pytest.raises(UnreadableError, match="truncated"):
            count_frames(path)


@pytest.mark.parametrize("name", ["live.webm", "a.mpg", "a.ts", "a.m2ts", "a.ogv", "a.dv", "a.gif"])
def test_a_preallocated_download_is_excluded(tmp_path, name):
    data = write_container(path := tmp_path / name, size=(320, 240))
    path.write_bytes(data[: int(0.31 * len(data))].ljust(len(data), b"\0"))
    with pytest.raises(UnreadableError, match="truncated"):
        count_frames(path)


@pytest.mark.parametrize(
    ("name", "packet_size"), [("a.m2ts", 192), ("a.mts", 188), ("a.ts", 188), ("a.vob", 2048)]
)
def test_truncation_between_packets_is_detected_from_the_incomplete_frame(
    tmp_path, name, packet_size
):
    options = {"g": "1", "b": "8M"}
    data = write_container(path := tmp_path / name, options=options, size=(320, 240))
    path.write_bytes(data[: int(0.54 * len(data)) // packet_size * packet_size])
    with pytest.raises(UnreadableError, match="last frame is incomplete"):
        count_frames(path)


@pytest.mark.parametrize("name", [name for name, codecs in CONTAINERS.items() if codecs[1]])
def test_a_variable_frame_rate_and_longer_audio_are_accepted(tmp_path, name):
    frame_times = [0, 1, 2, 3, 4, 5, 9, 10, 18, 19, 20, 30]
    write_container(tmp_path / name, audio_seconds=3, frame_times=frame_times)
    assert count_frames(tmp_path / name) == FRAME_COUNT


@pytest.mark.parametrize("name", ["live.webm", "a.wmv", "a.mpg", "a.ts", "a.ogv", "a.gif"])
def test_appended_metadata_is_accepted(tmp_path, name):
    data = write_container(path := tmp_path / name)
    expected = load_frames(path)
    path.write_bytes(data + b"TAG" + b"appended by a camera".ljust(125))
    assert np.array_equal(load_frames(path), expected)


def test_a_gif_without_a_trailer_is_accepted(tmp_path):
    data = write_container(path := tmp_path / "a.gif")
    path.write_bytes(data.removesuffix(b";"))
    assert count_frames(path) == FRAME_COUNT


def test_a_final_access_unit_delimiter_is_accepted(tmp_path):
    write_container(tmp_path / "a.ts")
    with av.open(tmp_path / "a.ts") as container:
        data = b"".join(map(bytes, container.demux()))
    (tmp_path / "a.h264").write_bytes(data + b"\0\0\0\1\x09\xf0")
    assert count_frames(tmp_path / "a.h264") == FRAME_COUNT


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.ts", {"x264-params": "open-gop=1:keyint=4:scenecut=0:b-adapt=0:bframes=1"}),
        ("a.mts", {"g": "4", "bf": "1"}),
    ],
)
def test_a_seek_into_an_open_gop_is_not_mistaken_for_truncation(tmp_path, name, options):
    write_container(tmp_path / name, options=options)
    for start in range(FRAME_COUNT - 1):
        frames = open_frames(tmp_path / name, deinterlace="no")
        expected = list(frames.select_segment(0, FRAME_COUNT))
        assert np.array_equal(list(frames.select_segment(start, None)), expected[start:])
