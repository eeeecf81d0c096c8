"""In local runs on Linux, jobs are forked from a server. This must affect only their speed."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest

from support.workflow_helpers import (
    prepare_run_command,
    read_reproducible_files,
    run_command,
    write_grating_dataset,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its jobs")


def prepare_study_command(directory, *arguments):
    manifest = write_grating_dataset(directory / "raw", subject_count=4)
    return prepare_run_command(
        directory, *arguments, data=manifest, name="d", aligner="none", methods=["gabor"]
    )


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return result


def restore_default_signals():
    """Reset SIGINT and SIGHUP, which tests run in the background inherit as ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_results_are_identical_when_the_socket_cannot_be_created(tmp_path):
    (long_directory := tmp_path / ("long" * 30)).mkdir()
    for name, temporary_directory in (("forked", tempfile.gettempdir()), ("alone", long_directory)):
        run_command(
            prepare_study_command(tmp_path / name),
            tmp_path / name,
            env=os.environ | {"TMPDIR": str(temporary_directory)},
        )
    assert read_reproducible_files(tmp_path / "forked") == read_reproducible_files(
        tmp_path / "alone"
    )
    assert not list(long_directory.glob("ferbench-*"))


@pytest.mark.parametrize("target", ["command", "worker", "main", "SIGINT", "SIGHUP"])
def test_terminated_job_fails_and_leaves_no_process_or_socket(tmp_path, target):
    # Face detection in large noise images keeps a job running for at least a second.
    rng, logs = np.random.default_rng(0), tmp_path / "results/logs/align/d"
    for number in range(4):
        cv2.imwrite(tmp_path / f"{number}.png", rng.integers(0, 256, (1500, 1500), np.uint8))
    rows = "".join(f"{number}.png,{number},{number % 2}\n" for number in range(4))
    (tmp_path / "manifest.csv").write_text("path,subject,label\n" + rows)
    arguments = prepare_run_command(tmp_path, "faces", cores=1, data="manifest.csv", name="d")
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        (tmp_path / "output.txt").open("w") as stderr_file,
    ):
        main_process = psutil.Popen(
            arguments,
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": temporary_directory},
            start_new_session=True,
            preexec_fn=restore_default_signals,
            stdout=subprocess.DEVNULL,
            stderr=stderr_file,
        )
        (log,) = wait_until(lambda: list(logs.glob("*")))
        descendants = main_process.children(recursive=True)
        (server,) = (
            child
            for child in main_process.children()
            if "ferbench.pipeline.forking.server" in child.cmdline()
        )
        workers = server.children()
        commands = [
            child
            for child in descendants
            if "-P" in child.cmdline() and child not in (server, *workers)
        ]
        assert workers and commands
        if target.startswith("SIG"):
            os.killpg(main_process.pid, signal.Signals[target])
        for process in {"command": commands, "worker": workers, "main": [main_process]}.get(
            target, ()
        ):
            process.kill()
        wait_until(lambda: all(map(has_exited, workers + commands)))
        assert main_process.wait(60)
        wait_until(lambda: all(map(has_exited, descendants)))
        assert not list(Path(temporary_directory).glob("ferbench-*"))
    expected_messages = {
        "command": "probably SIGKILL",
        "worker": "killed by SIGKILL",
        "SIGINT": "by SIGINT",
    }
    if target in expected_messages:
        assert expected_messages[target] in (tmp_path / "output.txt").read_text()
    assert not (tmp_path / f"results/d/faces/{log.stem}.json").exists()
