"""After SIGKILL, a full disk or a corrupt file, the same command gives the same results."""

import fcntl
import os
import resource
import shutil
import signal
import subprocess
import time

import h5py
import pytest

from ferbench.io.feature_store import read_features
from support.workflow_helpers import (
    prepare_run_command,
    read_reproducible_files,
    run_command,
    run_workflow,
    write_grating_dataset,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """The config, reproducible files and project directory of an uninterrupted run."""
    directory = tmp_path_factory.mktemp("clean")
    manifest = write_grating_dataset(directory / "raw")
    config = {"data": manifest, "name": "d", "aligner": "none", "methods": ["motion_lbp_gabor"]}
    run_workflow(directory, **config)
    return config, read_reproducible_files(directory), directory


def start_run(directory, config, pattern):
    """Start a run in a new process group, and return it once a file matches `pattern`."""
    redirections = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(
        prepare_run_command(directory, **config),
        cwd=directory,
        start_new_session=True,
        **redirections,
    )
    while not any(directory.glob(pattern)):
        assert process.poll() is None, f"The run ended before it wrote {pattern}"
        time.sleep(0.002)
    return process


def test_run_recovers_from_sigkill_at_every_stage(tmp_path, reference):
    config, expected, _ = reference
    for pattern in (
        "results/.lock",
        "results/d/faces/.partial-*",
        "results/d/features/parts/*/*.h5",
        "results/d/subject10/*/batch-*/fold-1.h5",
        "results/d/subject10/*/models/fold-1.h5",
        "results/d/subject10/*/predictions.tsv",
        "results/summary.tsv",
    ):
        process = start_run(tmp_path, config, pattern)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        assert (tmp_path / "results/.lock").exists()
    run_workflow(tmp_path, **config)
    assert read_reproducible_files(tmp_path) == expected
    assert not list(tmp_path.glob("results/d/**/.partial-*"))


def test_active_run_locks_its_results_against_runs_from_any_directory(tmp_path, reference):
    config, expected, _ = reference
    process = start_run(tmp_path, config, "results/logs/align/d/*")
    process.send_signal(signal.SIGSTOP)
    try:
        other_config = config | {"seed": 1, "results": tmp_path / "results"}
        assert f"process {process.pid}" in run_workflow(
            tmp_path / "elsewhere", fails=True, **other_config
        )
        assert f"process {process.pid}" in run_workflow(tmp_path, fails=True, **config, seed=1)
        run_workflow(tmp_path, "--dry-run", **config, seed=2)
    finally:
        process.send_signal(signal.SIGCONT)
    assert process.wait() == 0
    assert read_reproducible_files(tmp_path) == expected


def test_truncated_results_are_recomputed(tmp_path, reference):
    config, expected, directory = reference
    shutil.copytree(directory / "results", tmp_path / "results")
    for name in ("features/gabor.h5", "faces/0.h5", "subject10/motion_lbp_gabor/predictions.tsv"):
        file = tmp_path / "results/d" / name
        size = file.stat().st_size
        os.truncate(file, size // 2)
        run_workflow(tmp_path, **config)
        assert file.stat().st_size == size
        assert read_reproducible_files(tmp_path) == expected


def test_run_recovers_from_failed_writes(tmp_path, reference):
    config, expected, _ = reference

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    output = run_command(
        prepare_run_command(tmp_path, **config), tmp_path, fails=True, preexec_fn=limit_file_size
    )
    assert "File too large" in output
    assert not list(tmp_path.glob("results/d/faces/*.h5"))
    run_workflow(tmp_path, **config)
    assert read_reproducible_files(tmp_path) == expected


def test_run_recovers_from_a_full_disk(tmp_path, reference):
    config, expected, _ = reference
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("cannot mount a small file system here")
    (tmp_path / "small").mkdir()
    script = """
        mount -t tmpfs -o size=2m tmpfs small && cp study.yaml small && cd small || exit 1
        "$@" && exit 1
        mount -o remount,size=200m . && "$@" && cp -r results ..
    """
    output = run_command(
        ["unshare", "-rm", "sh", "-c", script, "sh", *prepare_run_command(tmp_path, **config)],
        tmp_path,
    )
    assert "No space left on device" in output
    assert read_reproducible_files(tmp_path) == expected


def test_feature_store_is_readable_when_file_locking_fails(reference):
    """An existing lock makes `flock` fail, as on a file system without lock support."""
    path = reference[2] / "results/d/features/gabor.h5"
    with path.open() as locked_file:
        fcntl.flock(locked_file, fcntl.LOCK_EX)
        with pytest.raises(OSError, match="lock"):
            h5py.File(path, "r", locking=True)
        samples, features = read_features(path)
    assert features.shape == (len(samples), 2560) == (18, 2560)
