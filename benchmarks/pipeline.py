"""Wall time of `snakemake` on a CK+ replica and on real clips, against decoding and a script.

Each stage of the baseline script is timed on a fraction of its input and extrapolated.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from sklearn.model_selection import GroupKFold

from benchmarks.alignment import run_mediapipe
from benchmarks.descriptors import compute_reference_gabor_histogram, compute_reference_motion_lbp
from benchmarks.running import (
    DECODE_COMMAND,
    SNAKEMAKE_COMMAND,
    get_cached_dataset,
    make_taskset_prefix,
    read_job_usage,
    time_command,
)
from benchmarks.search import scale_features, tune_libsvm
from ferbench.io.feature_store import read_features
from ferbench.io.files import read_tsv
from ferbench.io.images import read_image
from support.replicas import write_ckplus


def time_decoding(frame_paths: list[Path], read_frame: Callable) -> float:
    """Return the wall time of reading every frame, in seconds."""
    start = time.perf_counter()
    for path in frame_paths:
        read_frame(path)
    return time.perf_counter() - start


def time_baseline_stages(
    data_directory: Path, results_directory: Path, quick: bool
) -> dict[str, float]:
    """Estimate the CPU time of the same study with MediaPipe, scikit-image, OpenCV and libsvm.

    Parameters
    ----------
    data_directory : Path
        The dataset.
    results_directory : Path
        ferbench's results for that dataset, which provide the samples and the features.
    quick : bool
        Whether to align and describe every 30th clip instead of every 10th.

    Returns
    -------
    dict of str to float
        Seconds per stage, extrapolated to all frames and to ten folds.
    """
    rows = read_tsv(results_directory / "samples.tsv")
    subset, volumes_path = rows[:: 30 if quick else 10], results_directory / "volumes.npz"
    total_frame_count = sum(int(row["frames"]) for row in rows)
    frame_ratio = total_frame_count / sum(int(row["frames"]) for row in subset)
    clip_directories = [data_directory / row["path"] for row in subset]
    times = {"faces": frame_ratio * float(run_mediapipe("crop", volumes_path, *clip_directories))}

    start = time.process_time()
    for volume in np.load(volumes_path).values():
        compute_reference_motion_lbp(volume)
        compute_reference_gabor_histogram(volume[-1])
    times["descriptors"] = frame_ratio * (time.process_time() - start)

    lbp, gabor = (
        read_features(results_directory / f"features/{name}.h5")[1] for name in ("lbp_top", "gabor")
    )
    X = np.hstack([lbp[:, lbp.shape[1] // 3 :], gabor])
    y, subjects = (
        np.unique([row[key] for row in rows], return_inverse=True)[1]
        for key in ("label", "subject")
    )
    train, test = next(GroupKFold(10).split(X, y, subjects))
    inner_folds = [*GroupKFold(10).split(train, y[train], subjects[train])]
    start = time.process_time()
    tune_libsvm(scale_features(X[train], X[test])[0], y[train], inner_folds)
    times["search"] = 10 * (time.process_time() - start)
    return times


def time_workflow(directory: Path, core_count: int, target: str, *config: str) -> float:
    """Return the wall time of building ``target`` for `motion_lbp_gabor`, in seconds."""
    settings = ["--config", *config, "name=d", "methods=motion_lbp_gabor"]
    command = [*SNAKEMAKE_COMMAND, target, "--cores", core_count, *settings]
    return time_command([*make_taskset_prefix(core_count), *command], directory)


def _format_times(times: dict[str, float]) -> str:
    return ", ".join(f"{stage} {duration:.1f} s" for stage, duration in times.items())


def _format_job_times(directory: Path, *job_prefixes: str) -> str:
    return _format_times(
        {
            prefix: sum(job_usage["cpu_seconds"] for job_usage in read_job_usage(directory, prefix))
            for prefix in job_prefixes
        }
    )


def _make_two_core_row(one_core_seconds: float, two_core_seconds: float) -> dict:
    row = {"task": "The same on two cores", "baseline": "one core", "min_speedup": 1.85, "note": ""}
    return row | {"ferbench_seconds": two_core_seconds, "baseline_seconds": one_core_seconds}


def _benchmark_replica(temporary_directory: Path, quick: bool) -> Iterator[dict]:
    data_directory = get_cached_dataset(
        "ckplus", partial(write_ckplus, real_counts=True, full_size=True, extras=False)
    )
    frame_paths, data_setting = sorted(data_directory.rglob("[!.]*.png")), f"data={data_directory}"
    # Warm-up: compiles the numba code and fills the page cache.
    time_workflow(temporary_directory / "warm", 2, "all", data_setting)
    decoder_seconds = time_decoding(frame_paths, read_image)
    opencv_seconds = time_decoding(frame_paths, partial(cv2.imread, flags=cv2.IMREAD_UNCHANGED))
    feature_seconds = time_workflow(temporary_directory / "features", 1, "features", data_setting)
    yield {
        "task": f"{len(frame_paths):,} PNG frames of 640x490 to stored features",
        "baseline": "decoding them with `cv2.imread`",
        "ferbench_seconds": feature_seconds,
        "baseline_seconds": opencv_seconds,
        "max_slowdown": 1.5,
        "note": f"{feature_seconds / decoder_seconds:.1f}x the {decoder_seconds:.1f} s "
        "of our own decoder",
    }
    one_core_seconds = time_workflow(temporary_directory / "one", 1, "all", data_setting)
    baseline_times = time_baseline_stages(
        data_directory, temporary_directory / "one/results/d", quick
    )
    seconds_with_same_decoder = sum(baseline_times.values()) - opencv_seconds + decoder_seconds
    job_times = _format_job_times(temporary_directory / "one", "align", "describe", "train")
    yield {
        "task": "Raw frames to tables, `motion_lbp_gabor`, one core",
        "baseline": "MediaPipe, scikit-image, filter2D, SVC on precomputed kernels",
        "ferbench_seconds": one_core_seconds,
        "baseline_seconds": sum(baseline_times.values()),
        "min_speedup": 4,
        "note": f"ours: {job_times}; theirs: {_format_times(baseline_times)}; "
        f"{seconds_with_same_decoder / one_core_seconds:.2f}x if it had our decoder",
    }
    yield _make_two_core_row(
        one_core_seconds, time_workflow(temporary_directory / "two", 2, "all", data_setting)
    )


def _benchmark_javanese(temporary_directory: Path, directory: Path) -> Iterator[dict]:
    videos = sorted(directory.glob("*.mp4"))
    data_setting = f"data={directory}/{{subject}}-*-{{label}}_*.mp4"
    one_core_seconds = time_workflow(temporary_directory / "clips", 1, "features", data_setting)
    yield {
        "task": f"{len(videos)} Javanese clips from MP4 to stored features",
        "baseline": "decoding them",
        "ferbench_seconds": one_core_seconds,
        "baseline_seconds": time_command(
            [*make_taskset_prefix(1), *DECODE_COMMAND, *videos], temporary_directory
        ),
        "max_slowdown": 5,
        "note": _format_job_times(temporary_directory / "clips", "survey", "align", "describe"),
    }
    yield _make_two_core_row(
        one_core_seconds, time_workflow(temporary_directory / "clips2", 2, "features", data_setting)
    )


def run_benchmark(quick: bool = False) -> Iterator[dict]:
    """Yield table rows for the replica, and for the Javanese clips if FERBENCH_JAVANESE is set."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        yield from _benchmark_replica(Path(temporary_directory), quick)
        if directory := os.environ.get("FERBENCH_JAVANESE"):
            yield from _benchmark_javanese(Path(temporary_directory), Path(directory).resolve())
