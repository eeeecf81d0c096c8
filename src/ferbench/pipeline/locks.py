"""One run at a time in a results folder. Snakemake's own lock covers one working folder only."""

import atexit
import contextlib
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path
from typing import Any

import psutil

from ferbench.core.errors import FerbenchError
from ferbench.pipeline.recovery import remove_scratch_files

_held: set[Path] = set()


def _file(root: Path) -> Path:
    return root.absolute() / ".lock"


def _is_running(owner: dict[str, Any]) -> bool:
    """A process that started at another time has merely been given the same id."""
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(owner["pid"])
        same = abs(process.create_time() - owner["started"]) < 60
        return same and process.status() != psutil.STATUS_ZOMBIE
    return False


def _cluster_jobs(folder: str) -> list[str]:
    line = ["squeue", "--me", "--noheader", "--format=%i\t%k\t%Z"]
    queue = subprocess.run(line, capture_output=True, text=True)
    if queue.returncode:
        raise FerbenchError(f"Cannot tell whether jobs of a killed run remain: {queue.stderr}")
    jobs = (row.split("\t", 2) for row in queue.stdout.splitlines())
    return [n for n, comment, where in jobs if comment.startswith("rule_") and where == folder]


def holder(root: Path) -> str:
    """Why the folder may not be written to now; empty if it may."""
    try:
        owner = json.loads(_file(root).read_bytes())
    except FileNotFoundError, ValueError:
        return ""
    if owner["host"] != socket.gethostname() or _is_running(owner):
        return (
            f"Another run is using {root.resolve()}: process {owner['pid']} on {owner['host']}. "
            "Wait for it; if it is dead, run once with --unlock."
        )
    if owner["cluster"] and shutil.which("squeue") and (jobs := _cluster_jobs(owner["folder"])):
        return f"Cluster jobs of a killed run are still going. Wait, or: scancel {' '.join(jobs)}"
    return ""


def release(root: Path) -> None:
    _file(root).unlink(missing_ok=True)


def acquire(root: Path, cluster: bool = False) -> None:
    """Hold the folder until this process ends."""
    if root.absolute() in _held:
        return
    if reason := holder(root):
        raise FerbenchError(reason)
    if _file(root).exists():
        release(root)
        remove_scratch_files(root)
    owner = {"pid": os.getpid(), "started": psutil.Process().create_time(), "cluster": cluster}
    owner |= {"host": socket.gethostname(), "folder": str(Path.cwd())}
    root.mkdir(parents=True, exist_ok=True)
    try:
        with _file(root).open("x") as file:
            file.write(json.dumps(owner))
    except FileExistsError:
        raise FerbenchError(f"Another run has just started in {root.resolve()}.") from None
    _held.add(root.absolute())
    atexit.register(release, root.absolute())
