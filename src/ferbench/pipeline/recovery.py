"""Ending an interrupted run and removing its leftovers, so that the same command can continue."""

import shutil
import signal
import threading
from collections.abc import Collection
from pathlib import Path

from ferbench.core.errors import FerbenchError
from ferbench.io.files import PARTIAL_PREFIX

_BACKUPS = Path(".snakemake", "backups")


def defer_sigterm_handler() -> None:
    """Run the current SIGTERM handler on a new thread for each signal.

    Snakemake's handler acquires its scheduler's lock. Python runs handlers on the main thread,
    which deadlocks if it holds that lock when the signal arrives.
    """
    handler = signal.getsignal(signal.SIGTERM)
    if callable(handler) and threading.current_thread() is threading.main_thread():
        signal.signal(
            signal.SIGTERM,
            lambda *arguments: threading.Thread(target=handler, args=arguments).start(),
        )


def remove_scratch_files(root: Path) -> None:
    """Delete the incomplete files of killed jobs under the results directory ``root``."""
    for scratch in root.rglob(f"{PARTIAL_PREFIX}*"):
        scratch.unlink(missing_ok=True)


def remove_stale_backup(output: Path, recorded_files: Collection[Path]) -> None:
    """Delete the copy that Snakemake made of an ``update()`` output for an interrupted job.

    Snakemake cannot copy a directory over an earlier copy. It restores a directory by deleting it
    first, so a user's file that exists only in the copy is moved back. ``recorded_files`` are those
    of the job's last run; without any, the results were deleted and nothing is moved back.
    """
    backup = _BACKUPS / output.relative_to(output.anchor)
    if not backup.is_dir():
        backup.unlink(missing_ok=True)
        return
    for path in [path for path in backup.rglob("*") if path.is_file()]:
        original = output / path.relative_to(backup)
        is_generated = original in recorded_files or path.name.startswith(
            (PARTIAL_PREFIX, ".snakemake")
        )
        if recorded_files and not (is_generated or original.exists()):
            original.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, original)
    shutil.rmtree(backup)


def check_directory_output(output: Path) -> None:
    """Raise `FerbenchError` if Snakemake would fail to copy ``output`` before its job."""
    for path in output.rglob("*"):
        if not (path.is_file() or path.is_dir()):
            raise FerbenchError(
                f"{path} is a broken link or a special file, so {output} cannot be updated. If it "
                "is an editor's lock, save the file; otherwise remove it."
            )
