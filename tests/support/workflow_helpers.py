"""Helpers that run the workflow in a subprocess and write small synthetic datasets."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import yaml

from ferbench.io.files import read_tsv

ROOT = Path(__file__).parents[2]
FERBENCH = [str(Path(sys.executable).with_name("ferbench"))]


def prepare_run_command(directory, *arguments, cores=2, **config):
    """Write `config`, if any, to `directory`/study.yaml and return the `ferbench run` command.

    Parameters
    ----------
    directory : path-like
        Project directory, created if missing. The command must be run in it.
    *arguments
        Targets and options for `ferbench run`.
    cores : int
        Value of `--cores`.
    **config
        Study config. Values that JSON cannot represent, such as paths, become strings.

    Returns
    -------
    list of str
        The program and its arguments.
    """
    Path(directory).mkdir(parents=True, exist_ok=True)
    command = [*FERBENCH, "run", *map(str, arguments), "--cores", str(cores)]
    if not config:
        return command
    json_config = json.loads(json.dumps(config, default=str))
    Path(directory, "study.yaml").write_text(yaml.safe_dump(json_config, sort_keys=False))
    return [*command, "--configfile", "study.yaml"]


def run_command(command, directory, fails=False, **options):
    """Run `command` in `directory` and assert on its exit status.

    Parameters
    ----------
    command : sequence
        The program and its arguments, each converted with `str`.
    directory : path-like
        Working directory.
    fails : bool
        Whether a non-zero exit status is expected.
    **options
        Passed to `subprocess.run`.

    Returns
    -------
    str
        Standard output and standard error, interleaved.
    """
    process = subprocess.run(
        list(map(str, command)),
        cwd=directory,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        stdin=subprocess.DEVNULL,
        text=True,
        **options,
    )
    assert bool(process.returncode) == fails, process.stdout[-6000:]
    return process.stdout


def run_workflow(directory, *arguments, fails=False, cores=2, **config):
    """Run the workflow in `directory` and return its output.

    The parameters are those of `prepare_run_command` and `run_command`, for example
    `run_workflow(tmp_path, "papers", data=path, methods=["gabor"])`.
    """
    return run_command(
        prepare_run_command(directory, *arguments, cores=cores, **config), directory, fails
    )


def read_summary(directory):
    """Return the rows of results/summary.tsv, keyed by (dataset, protocol, method)."""
    rows = read_tsv(Path(directory, "results/summary.tsv"))
    return {(row["dataset"], row["protocol"], row["method"]): row for row in rows}


def read_reproducible_files(directory):
    """Return the bytes of the summary, predictions and folds, keyed by path under results/."""
    results = Path(directory, "results")
    files = [
        results / "summary.tsv",
        *results.rglob("predictions.tsv"),
        *results.rglob("folds.tsv"),
    ]
    return {str(file.relative_to(results)): file.read_bytes() for file in files}


def write_rows(path, rows):
    """Write a list of dicts to `path` as CSV and return `path`."""
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_rows(path):
    """Return the rows of a CSV file as dicts."""
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def make_grating(angle, seed):
    """Return a noisy sinusoidal grating, which replaces a face crop under `aligner: none`.

    Parameters
    ----------
    angle : float
        Orientation in radians, before Gaussian noise with a standard deviation of 0.25 is added.
    seed : int or sequence of int
        Seed of the orientation noise and the pixel noise.

    Returns
    -------
    ndarray of shape (128, 104), dtype uint8
    """
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:128, :104]
    angle += rng.normal(0, 0.25)
    wave = np.sin((x * np.cos(angle) + y * np.sin(angle)) / 1.5)
    return (128 + 25 * wave + rng.normal(0, 30, wave.shape)).clip(0, 255).astype(np.uint8)


def write_grating_stills(directory, subject_count, seed=0):
    """Write one grating image per subject and class, and return the manifest rows."""
    Path(directory).mkdir(parents=True, exist_ok=True)
    rows = []
    for subject_index in range(subject_count):
        for class_index, label in enumerate(("anger", "fear", "sadness")):
            rows.append(
                {
                    "path": f"p{subject_index}-{label}.png",
                    "subject": f"p{subject_index}",
                    "label": label,
                }
            )
            cv2.imwrite(
                f"{directory}/{rows[-1]['path']}",
                make_grating(class_index * 0.6, [seed, subject_index, class_index]),
            )
    return rows


def write_grating_dataset(
    directory, subject_count=6, labels=("anger", "fear", "sadness"), seed=0, prefix="p"
):
    """Write one two-frame clip per subject and label, and return the path of the manifest.

    The second frame's orientation encodes the label. Subject IDs start with `prefix`.
    """
    rows = []
    for subject_index in range(subject_count):
        for class_index, label in enumerate(labels):
            clip_directory = Path(directory, f"{prefix}{subject_index}", f"take{class_index}")
            clip_directory.mkdir(parents=True)
            for frame_index in range(2):
                image = make_grating(
                    class_index * 0.6 * frame_index, [seed, subject_index, class_index, frame_index]
                )
                cv2.imwrite(str(clip_directory / f"{frame_index}.pgm"), image)
            path = clip_directory.relative_to(directory).as_posix()
            rows.append(
                {
                    "path": path,
                    "subject": f"{prefix}{subject_index}",
                    "label": label,
                    "onset": 0,
                    "apex": "last",
                }
            )
    return write_rows(Path(directory, "manifest.csv"), rows)
