"""CPU time of the default aligner and of MediaPipe on the same clips and still images.

MediaPipe 0.10.21 is the last release that ships the networks which ferbench uses. It needs old
versions of Python and NumPy, so it gets a separate virtual environment in the user's cache. Both
start from decoded frames and a loaded model, and both must detect the face again in each clip.
ferbench also stabilises and extracts the crops; MediaPipe only returns landmarks.
"""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from itertools import chain, compress
from pathlib import Path

import cv2
import numpy as np
import platformdirs
from uv import find_uv_bin

from ferbench.core.clip import Clip
from ferbench.core.errors import SampleError
from ferbench.core.sheet import Source
from ferbench.faces.align import align_frames, make_aligner
from ferbench.faces.aligners.mesh.networks import make_square_around
from ferbench.faces.schemes import MESH
from ferbench.io.frames import read_frames

MEDIAPIPE_REQUIREMENT = "mediapipe==0.10.21"
# Only what the face mesh imports: MediaPipe's declared dependencies add 1 GB of JAX.
MEDIAPIPE_DEPENDENCIES = [
    *("numpy<2", "protobuf>=4.25.3,<5", "opencv-contrib-python-headless<4.12"),
    *("absl-py", "attrs", "flatbuffers", "matplotlib"),
]


def run_mediapipe(*arguments: object) -> str:
    """Run ``mediapipe_side.py`` and return its output. The first call builds its environment."""
    directory = platformdirs.user_cache_path("ferbench") / MEDIAPIPE_REQUIREMENT.replace("==", "-")
    python, marker_path = directory / "bin" / "python", directory / "ready"
    if not marker_path.exists():
        uv = [find_uv_bin(), "--quiet", "--no-config"]
        subprocess.run([*uv, "venv", "--clear", "--python", ">=3.10,<3.13", directory], check=True)
        for packages in (MEDIAPIPE_DEPENDENCIES, ["--no-deps", MEDIAPIPE_REQUIREMENT]):
            subprocess.run([*uv, "pip", "install", "--python", python, *packages], check=True)
        marker_path.touch()
    command = [python, "-P", Path(__file__).with_name("mediapipe_side.py"), *arguments]
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout


def time_mediapipe(mode: str, clips: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Time MediaPipe's face mesh.

    Parameters
    ----------
    mode : {"track", "stills"}
        Whether to track the face or to detect it in every frame.
    clips : list of ndarray of uint8, shape (n_frames, height, width, 3)
        BGR frames.

    Returns
    -------
    seconds : ndarray of shape (n_total_frames,)
        CPU time per frame.
    points : ndarray of shape (n_total_frames, 468, 2)
        Landmarks in pixels, or NaN where no face was found.
    """
    with tempfile.TemporaryDirectory() as directory:
        np.savez(input_path := Path(directory, "clips.npz"), *clips)
        run_mediapipe(mode, input_path, output_path := Path(directory, "out.npz"))
        with np.load(output_path) as results:
            return results["seconds"], results["points"]


def time_ferbench(clips: list[np.ndarray]) -> tuple[np.ndarray, list[Clip | None]]:
    """Time the ``mesh`` aligner.

    Parameters
    ----------
    clips : list of ndarray of uint8, shape (n_frames, height, width[, 3])
        Grey or BGR frames.

    Returns
    -------
    seconds : ndarray of shape (n_clips,)
        CPU time per clip, in the faster of two runs.
    aligned_clips : list of Clip or None
        None where alignment failed.
    """
    aligner = make_aligner("mesh")

    def time_clip(frames: np.ndarray) -> tuple[float, Clip | None]:
        start, clip = time.process_time(), None
        with contextlib.suppress(SampleError):
            clip = align_frames(frames, aligner, apex="none")
        return time.process_time() - start, clip

    fastest_runs = [
        min(time_clip(frames), time_clip(frames), key=lambda timed_run: timed_run[0])
        for frames in clips
    ]
    return np.array([seconds for seconds, _ in fastest_runs]), [clip for _, clip in fastest_runs]


def format_landmark_errors(
    frames: list[np.ndarray], ferbench_points: np.ndarray, mediapipe_points: np.ndarray
) -> str:
    """Format both aligners' mean distance from a reference fit, relative to the pupil distance.

    The reference is the mean of the mesh's plain and mirrored fit, initialised from the mean of
    both aligners' landmarks.

    Parameters
    ----------
    frames : list of ndarray of uint8
        Grey or BGR images.
    ferbench_points, mediapipe_points : ndarray of shape (n_frames, 468, 2 or 3)
        Landmarks in pixels. Frames with NaN are skipped.

    Returns
    -------
    str
        A note for the table.
    """
    networks, relative_errors = make_aligner("mesh").networks, []
    for frame, points in zip(
        frames, np.stack([ferbench_points[..., :2], mediapipe_points], 1), strict=True
    ):
        if not np.isnan(points).any():
            reference = networks.mesh(
                frame, make_square_around(points.mean(axis=0)), both_ways=True
            )[0]
            distances = np.linalg.norm(points - reference[:, :2], axis=-1).mean(axis=1)
            relative_errors.append(distances / MESH.get_pupil_distance(reference))
    return "landmarks from the mesh's best fit: {:.2%} against {:.2%}".format(
        *np.mean(relative_errors, axis=0)
    )


def _benchmark_tracking(dataset_name: str, videos: list[Path]) -> dict:
    clips = [np.array([*read_frames(Source("", str(video), "sequence"))]) for video in videos]
    (ferbench_seconds, aligned_clips), (mediapipe_seconds, mediapipe_points) = (
        time_ferbench(clips),
        time_mediapipe("track", clips),
    )
    frames = [*chain(*clips)]
    ferbench_points = np.concatenate([clip.landmarks for clip in aligned_clips])
    return {
        "task": f"Tracking {len(frames):,} frames of {dataset_name}",
        "baseline": "MediaPipe 0.10.21's tracker",
        "ferbench_seconds": ferbench_seconds.sum(),
        "baseline_seconds": mediapipe_seconds.sum(),
        "min_speedup": 2.5,
        "note": format_landmark_errors(frames[::3], ferbench_points[::3], mediapipe_points[::3]),
    }


def _benchmark_stills(paths: list[Path]) -> dict:
    images = np.array([cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in paths])
    ferbench_seconds, clips = time_ferbench(list(images[:, None]))
    mediapipe_seconds, mediapipe_points = time_mediapipe(
        "stills", [np.stack([images] * 3, axis=-1)]
    )
    ferbench_found = np.array([*map(bool, clips)])
    mediapipe_found = ~np.isnan(mediapipe_points[:, 0, 0])
    both_found = ferbench_found & mediapipe_found
    ferbench_points = np.array([clip.landmarks[0] for clip in compress(clips, both_found)])
    return {
        "task": f"Aligning the {both_found.sum():,} of {len(paths):,} "
        "FER2013 test pictures both find",
        "baseline": "MediaPipe's static mode",
        "ferbench_seconds": ferbench_seconds[both_found].sum(),
        "baseline_seconds": mediapipe_seconds[both_found].sum(),
        "min_speedup": 1.5,
        "note": f"we find {ferbench_found.sum():,} and it {mediapipe_found.sum():,}; "
        "a miss takes us "
        f"at most {1e3 * ferbench_seconds[~ferbench_found].max(initial=0):.0f} ms; "
        + format_landmark_errors(
            list(images[both_found]), ferbench_points, mediapipe_points[both_found]
        ),
    }


def run_benchmark(quick: bool = False) -> Iterator[dict]:
    """Yield a table row for each real dataset whose environment variable is set."""
    cv2.setNumThreads(1)
    if directory := os.environ.get("FERBENCH_JAVANESE"):
        videos = sorted(Path(directory).glob("*.mp4"))[120 :: 15 if quick else 5]
        yield _benchmark_tracking("Javanese actors 06-10", videos)
    if directory := os.environ.get("FERBENCH_REAL_DATA"):
        videos = sorted(Path(directory).glob("crema-d/VideoFlash/*.flv"))
        yield _benchmark_tracking("CREMA-D, which tuned it", videos)
    if directory := os.environ.get("FERBENCH_FER2013"):
        yield _benchmark_stills(
            sorted(Path(directory).rglob("PrivateTest_*.jpg"))[:: 12 if quick else 3]
        )
