"""`ferbench predict` and `Model.timeline` against decoding. Real clips need FERBENCH_REAL_DATA."""

import os
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from skimage.data import brick

from benchmarks.running import DECODE_COMMAND, FERBENCH_COMMAND, make_taskset_prefix, time_command
from ferbench.datasets.reading import describe_path
from ferbench.datasets.simulator import render
from ferbench.io.frames import read_frames
from ferbench.predictor import Model

METHODS = ("gabor", "motion_lbp_gabor")


def write_test_video(
    path: Path, frame_count: int, encoder_options: dict[str, str], with_face: bool = True
) -> Path:
    """Write a 720p H.264 video of a simulated speaker or of a brick wall.

    Parameters
    ----------
    path : Path
        The output file.
    frame_count : int
        The length. 50 frames repeat forwards and backwards.
    encoder_options : dict of str to str
        Options of libx264, such as the bit rate.
    with_face : bool
        Whether to show the speaker.

    Returns
    -------
    Path
        ``path``.
    """
    from support.replica_media import write_video

    recording = render.sequence(
        5, 0, "happiness", frames=50, size=(720, 720), shape="speech", thermal=False
    )
    padded_frames = np.pad(recording.frames, ((0, 0), (0, 0), (280, 280), (0, 0)), mode="edge")
    source_frames = (
        padded_frames
        if with_face
        else np.broadcast_to(np.tile(brick(), (2, 3))[:720, :1280, None], padded_frames.shape)
    )
    looped_frames = [source_frames[abs(index % 98 - 49)] for index in range(frame_count)]
    write_video(
        path, looped_frames, "libx264", rate=30, options={"preset": "veryfast", **encoder_options}
    )
    return path


def measure_cpu_time(process_video: Callable[[Path], Iterable], paths: list[Path]) -> float:
    """Return the CPU time of exhausting ``process_video(path)`` for all paths, in seconds."""
    start = time.process_time()
    for path in paths:
        deque(process_video(path), maxlen=0)
    return time.process_time() - start


def _iter_frames(path: Path) -> Iterable:
    return read_frames(describe_path(path)).iter_timed_frames()


def run_benchmark(quick: bool) -> list[dict]:
    """Return table rows by method and video. ``quick`` uses 300 frames instead of 2,000."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory, frame_count = Path(temporary_directory), 300 if quick else 2000
        methods_setting = f"methods={','.join(METHODS)}"
        time_command(
            [*FERBENCH_COMMAND, "run", "models", "--cores", 2, "--config", methods_setting],
            directory,
        )
        default_quality, camera_quality = {"crf": "23"}, {"b": "8M"}
        videos = {
            "720p at a camera's 8 Mbit/s": [
                write_test_video(directory / "camera.mp4", frame_count, camera_quality)
            ],
            "720p at x264's usual quality": [
                write_test_video(directory / "usual.mp4", frame_count, default_quality)
            ],
            "the same without a face": [
                write_test_video(
                    directory / "wall.mp4", frame_count, default_quality, with_face=False
                )
            ],
        }
        if data_directory := os.environ.get("FERBENCH_REAL_DATA"):
            videos["CREMA-D, 480 x 360"] = sorted(
                Path(data_directory).glob("crema-d/VideoFlash/*.flv")
            )
        predict_command = [
            *make_taskset_prefix(1),
            *FERBENCH_COMMAND,
            "predict",
            f"results/demo/models/{METHODS[-1]}.h5",
        ]
        decoding_seconds = {
            kind: measure_cpu_time(_iter_frames, paths) for kind, paths in videos.items()
        }
        rows = [
            {
                "task": f"`ferbench predict` on {frame_count:,} frames: {kind}",
                "baseline": "decoding",
                "ferbench_seconds": time_command([*predict_command, *videos[kind]], directory),
                "baseline_seconds": time_command(
                    [*make_taskset_prefix(1), *DECODE_COMMAND, *videos[kind]], directory
                ),
                "max_slowdown": 2,
                "note": "whole processes on one core",
            }
            for kind in list(videos)[:2]
        ]
        for method in METHODS:
            model = Model(directory / f"results/demo/models/{method}.h5")
            next(model.timeline(directory / "usual.mp4"))  # warm-up: compiles and loads the model
            rows += [
                {
                    "task": f"A timeline every 0.5 s by `{method}`: {kind}",
                    "baseline": "decoding",
                    "ferbench_seconds": measure_cpu_time(model.timeline, paths),
                    "baseline_seconds": decoding_seconds[kind],
                    "max_slowdown": 2,
                    "note": "CPU time, decoding included",
                }
                for kind, paths in videos.items()
            ]
        return rows
