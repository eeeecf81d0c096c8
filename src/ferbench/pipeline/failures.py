"""The message that a failed job leaves for the main process, also if a signal ends the job."""

import errno
import signal
from pathlib import Path

from ferbench.core.errors import FerbenchError, InvalidScoresError, iterate_causes

_MEMORY_HINT = (
    "Run fewer jobs at once (--cores), or on a cluster raise the limit "
    "(--set-resources {rule}:mem_mb=N)."
)
_CRASH_SIGNALS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE")


def get_error_path(job_file: Path | str) -> Path:
    """Return the path of the failure message of the job whose arguments are in ``job_file``."""
    return Path(job_file).with_suffix(".error")


def _format_memory_hint(job_name: str) -> str:
    return _MEMORY_HINT.format(rule=job_name.partition("/")[0])


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether ``error`` or one of its causes reports a failed allocation."""
    return any(
        isinstance(cause, MemoryError)
        or getattr(cause, "errno", None) == errno.ENOMEM
        # OpenCV and PyTorch have no exception class for it.
        or any(
            text in str(cause)
            for text in ("Insufficient memory", "bad_alloc", "can't allocate memory")
        )
        for cause in iterate_causes(error)
    )


def format_exception(job_name: str, error: BaseException, log_file: Path | str) -> str:
    """Return the failure message of a job that raised ``error``."""
    if isinstance(error, KeyboardInterrupt):
        return format_signal(job_name, signal.SIGINT)
    if is_out_of_memory(error):
        return f"The job {job_name} ran out of memory. {_format_memory_hint(job_name)}"
    if isinstance(error, InvalidScoresError):
        return f"The job {job_name} failed: {error}"
    if isinstance(error, FerbenchError) and str(error):
        return str(error)
    return f"The job {job_name} failed: {type(error).__name__}: {error} (see {log_file})"


def format_signal(job_name: str, signal_number: int | None) -> str:
    """Return the failure message of a job that a signal ended.

    ``signal_number`` is None if no process survived to observe it, which only SIGKILL or the loss
    of the machine causes on Linux.
    """
    names: dict[int | None, str] = {member.value: member.name for member in signal.Signals}
    name = names.get(signal_number, f"signal {signal_number}")
    if signal_number is None or name == "SIGKILL":
        cause = "a signal, probably SIGKILL" if signal_number is None else name
        return (
            f"The job {job_name} was killed by {cause}. The system sends SIGKILL when memory runs "
            f"out. {_format_memory_hint(job_name)}"
        )
    if name in _CRASH_SIGNALS:
        return f"The job {job_name} crashed in native code with {name}."
    return f"The job {job_name} was stopped by {name}. Run the same command to continue."
