"""Distinguishing a defect of a file from a failure of the machine that reads it.

Only the first may exclude a sample: an exclusion is stored, and a rerun does not repeat the read.
"""

import errno
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ferbench.core.errors import FerbenchError, UnreadableError, iterate_causes

BASE_DECODER_BYTES = 64 << 20
"""Upper bound on the memory that a decoder needs besides its pixel buffers."""
MAX_PROBE_BYTES = 2 << 30
"""FFmpeg's largest single allocation."""

FILE_ERRNOS = {
    *(errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG),
    *(errno.EACCES, errno.EPERM),
    errno.EINVAL,  # an invalid file name, or a seek to an offset from a damaged header
}


class ResourceError(FerbenchError):
    """The operating system failed to read a file, as with EIO or EMFILE. It fails the job."""


def raise_if_resource_failure(path: Path | str, error: BaseException) -> None:
    """Raise if ``error``, or an exception that it wraps, is not caused by a defect of the file.

    Parameters
    ----------
    path : Path | str
        The file or directory that was being read.
    error : BaseException
        The exception that reading raised.

    Raises
    ------
    MemoryError, ImportError
        If the exception chain contains one.
    ResourceError
        If it contains an `OSError` whose errno is not in `FILE_ERRNOS`.
    """
    for cause in iterate_causes(error):
        if isinstance(cause, MemoryError | ImportError):
            raise cause
        if isinstance(cause, OSError) and cause.errno and cause.errno not in FILE_ERRNOS:
            raise ResourceError(f"{path} could not be read: {cause.strerror}.") from error


def require_memory(path: Path, buffer_bytes: int = 0) -> None:
    """Raise `MemoryError` unless a decoder could allocate its buffers now.

    OpenCV, FFmpeg, libheif and Pillow report some failed allocations exactly as they report damaged
    data. Call this before attributing their failure to the file.

    Parameters
    ----------
    path : Path
        The file that is decoded.
    buffer_bytes : int
        Upper bound on the size of the decoder's pixel buffers.
    """
    byte_count = min(BASE_DECODER_BYTES + buffer_bytes, MAX_PROBE_BYTES)
    try:
        mmap.mmap(-1, byte_count, access=mmap.ACCESS_COPY).close()  # touches no page
    except OSError:
        raise MemoryError(
            f"{path.name} could not be decoded: {byte_count >> 20} MB could not be allocated."
        ) from None


@contextmanager
def report_damage(path: Path, reason: str, buffer_bytes: int = 0) -> Iterator[None]:
    """Convert a third-party parser's exception to `UnreadableError`, unless a resource failed.

    Such parsers raise arbitrary exception types on damaged input.

    Parameters
    ----------
    path : Path
        The file that is parsed within the context.
    reason : str
        The message after the file's name. ``{error}`` is replaced by the exception's text.
    buffer_bytes : int
        See `require_memory`.
    """
    try:
        yield
    except FerbenchError:
        raise
    except Exception as error:
        raise_if_resource_failure(path, error)
        require_memory(path, buffer_bytes)
        if isinstance(error, OSError) and error.errno == errno.EINVAL:
            error.errno = None  # The pipeline treats a cause with an errno as a failed read.
        raise UnreadableError(f"{path.name} {reason.format(error=error)}") from error


def is_missing(path: Path | str) -> bool:
    """Test for a missing path. Unlike with `Path.exists`, a resource failure raises.

    Parameters
    ----------
    path : Path | str
        A file or directory.

    Returns
    -------
    bool
        True if ``path`` cannot be looked up.
    """
    try:
        os.stat(path)  # noqa: PTH116
    except (OSError, ValueError) as error:
        raise_if_resource_failure(path, error)
        return True
    return False
