"""Helpers that time subprocesses and cache the large simulated datasets."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import platformdirs

from ferbench.fingerprints import code
from ferbench.io.files import read_json

ROOT = Path(__file__).parents[1]
SNAKEMAKE_COMMAND = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile"]
DECODE_COMMAND = [
    sys.executable,
    "-c",
    "import cv2, sys\nfor path in sys.argv[1:]:\n"
    "    video = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])\n"
    "    while video.read()[0]: pass",
]
"""A command that decodes the videos given as arguments and discards the frames."""
FERBENCH_COMMAND = [Path(sys.executable).with_name("ferbench")]


def _write_part(write_dataset: Callable, directory: Path, part: int) -> None:
    write_dataset(directory, part=part, parts=2)


def get_cached_dataset(name: str, write_dataset: Callable) -> Path:
    """Return a simulated dataset from the user's cache, writing it if it is missing or stale.

    It is stale if the simulator's code has changed.

    Parameters
    ----------
    name : str
        The name of the dataset's directory.
    write_dataset : callable
        Called in two processes as ``write_dataset(directory, part=..., parts=2)``.

    Returns
    -------
    Path
        The dataset's directory.
    """
    directory = platformdirs.user_cache_path("ferbench") / "benchmarks" / name
    marker_path = directory / f".{code.hash_modules('ferbench.datasets.simulator.demo')}"
    if not marker_path.exists():
        shutil.rmtree(directory, ignore_errors=True)
        with ProcessPoolExecutor(2) as pool:
            list(pool.map(partial(_write_part, write_dataset, directory), range(2)))
        marker_path.touch()
    return directory


def time_command(command: list, directory: Path) -> float:
    """Run a command and measure its wall time.

    Parameters
    ----------
    command : list
        The arguments, which are converted to strings.
    directory : Path
        The working directory, created if necessary.

    Returns
    -------
    float
        Seconds.

    Raises
    ------
    RuntimeError
        If the command fails. The message is the end of its standard error.
    """
    directory.mkdir(parents=True, exist_ok=True)
    start = time.perf_counter()
    process = subprocess.run(list(map(str, command)), cwd=directory, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(process.stderr[-3000:])
    return time.perf_counter() - start


def make_taskset_prefix(core_count: int) -> list:
    """Return a command prefix that restricts the process to ``core_count`` cores."""
    return [
        "taskset",
        "--cpu-list",
        ",".join(map(str, sorted(os.sched_getaffinity(0))[:core_count])),
    ]


def read_job_usage(directory: Path, job_prefix: str) -> list[dict]:
    """Read the resource usage that the workflow recorded for its jobs.

    Parameters
    ----------
    directory : Path
        The workflow's working directory.
    job_prefix : str
        The leading components of the job names, such as ``align`` or ``describe/d/gabor``.

    Returns
    -------
    list of dict
        ``cpu_seconds`` and ``peak_mb`` of each matching job.
    """
    records = map(read_json, (directory / "results/.fingerprints").rglob("*.json"))
    usage_by_job = {
        name: job_usage for record in records for name, job_usage in record["usage"].items()
    }
    return [
        job_usage
        for name, job_usage in usage_by_job.items()
        if f"{name}/".startswith(f"{job_prefix}/")
    ]
