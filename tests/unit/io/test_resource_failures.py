"""A failure of the machine is never reported as a defect of the sample."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, WebPImagePlugin

from ferbench.core import config
from ferbench.core.errors import UnreadableError
from ferbench.datasets.layouts.tree import Tree
from ferbench.faces import speech
from ferbench.faces.landmark_files import read_points
from ferbench.faces.thermal.known_points import read_given_points
from ferbench.io.failures import ResourceError
from ferbench.io.pixel_rows import read_pixel_row
from ferbench.io.temperatures.recordings import Recording
from support.frame_helpers import NOISE, load_frames, make_drifting_frames
from support.replica_media import write_video

MEMORY_SWEEP = """
import os, resource, sys, zlib
from pathlib import Path

import cv2

from ferbench.core import config
from ferbench.datasets.reading import describe_path
from ferbench.core.errors import SampleError
from ferbench.io.frames import read_frames
from ferbench.io.temperatures.recordings import Recording

cv2.setNumThreads(0)
path = Path(sys.argv[1])
for megabytes in (4096, *range(0, 30, 2)):
    if process_id := os.fork():
        os.waitpid(process_id, 0)
        continue
    page_count = int(Path("/proc/self/statm").read_text().split()[0])
    limit = page_count * resource.getpagesize() + (megabytes << 20)
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    try:
        if path.stem == "thermal":
            frames = Recording(path, config.Thermal())
        else:
            frames = read_frames(describe_path(path))
        outcome = [zlib.crc32(frame.tobytes()) for frame in frames]
    except SampleError as error:
        outcome = f"excluded: {error}"
    except Exception:
        outcome = "failed"
    print(outcome, flush=True)
    os._exit(0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.mp4", "a.ts", "thermal.tif"])
def test_under_a_memory_limit_a_file_is_read_exactly_or_the_job_fails(tmp_path, name):
    path, frames = tmp_path / name, make_drifting_frames(3, (1600, 1200))
    if path.stem == "thermal":
        cv2.imwritemulti(path, list(frames[..., 0].astype(np.float32)))
    elif path.suffix in (".mp4", ".ts"):
        write_video(path, frames, "libx264", options={"preset": "ultrafast"})
    else:
        Image.fromarray(frames[0]).save(path, progressive=True, method=0, compress_level=1)
    command = [sys.executable, "-c", MEMORY_SWEEP, path]
    process = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    expected, *outcomes = process.stdout.splitlines()
    assert expected.startswith("[")
    assert set(outcomes) - {expected} == {"failed"}


READERS = {
    "a.png": load_frames,
    "a.mp4": load_frames,
    "a.txt": read_points,
    "points.txt": lambda path: read_given_points(str(path)),
    "pixels.csv": lambda path: read_pixel_row(path, 1),
    "a.npy": lambda path: Recording(path, config.Thermal()),
}


def make_failing_function(code):
    def raise_error(*_, **__):
        raise OSError(code, os.strerror(code))

    return raise_error


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (errno.EIO, ResourceError),
        (errno.EMFILE, ResourceError),
        (errno.ENOMEM, ResourceError),
        (errno.EACCES, UnreadableError),
    ],
)
def test_only_an_errno_about_the_file_excludes_it(tmp_path, monkeypatch, name, code, expected):
    (tmp_path / name).write_bytes(b"1 2")
    monkeypatch.setattr(Path, "open", make_failing_function(code))
    with pytest.raises(expected, match=os.strerror(code)):
        READERS[name](tmp_path / name)


def test_a_failed_directory_listing_does_not_drop_its_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "scandir", make_failing_function(errno.EMFILE))
    with pytest.raises(ResourceError, match="Too many open files"):
        Tree(tmp_path)


def test_a_codec_that_pillow_lacks_does_not_exclude_the_sample(tmp_path, monkeypatch):
    Image.fromarray(NOISE).save(tmp_path / "a.webp")
    monkeypatch.setattr(WebPImagePlugin, "SUPPORTED", False)
    with pytest.raises(ImportError, match="WEBP support not installed"):
        load_frames(tmp_path / "a.webp")


def test_a_codec_that_opencv_lacks_does_not_exclude_the_sample(tmp_path, monkeypatch):
    Image.fromarray(NOISE).save(tmp_path / "a.webp")
    monkeypatch.setattr(cv2, "imdecode", lambda *_: None)
    monkeypatch.setattr(cv2, "haveImageWriter", lambda _: False)
    with pytest.raises(ImportError, match=r"built without \.webp"):
        load_frames(tmp_path / "a.webp")


def test_registration_ignores_only_a_failure_to_converge(monkeypatch):
    volume = make_drifting_frames(3, (104, 128))[..., 0].copy()
    volume[1] = 0
    assert np.array_equal(
        speech._register_crops(volume)[1, 20:-20, 20:-20], volume[1, 20:-20, 20:-20]
    )

    def fail_allocation(*_):
        raise cv2.error("error: (-4:Insufficient memory) Failed to allocate 13312 bytes")

    monkeypatch.setattr(cv2, "findTransformECC", fail_allocation)
    with pytest.raises(cv2.error, match="Insufficient memory"):
        speech._register_crops(volume)
