"""Checks that a raw file is present and complete, without decoding it."""

from pathlib import Path

from ferbench.core.errors import UnreadableError
from ferbench.io.failures import raise_if_resource_failure
from ferbench.io.truncation import is_truncated

_LFS_POINTER_PREFIX = b"version https://git-lfs"


def check_file_complete(path: Path) -> None:
    """Raise `UnreadableError` for a missing or empty file, LFS pointer or truncated video."""
    try:
        with path.open("rb") as file:
            head = file.read(32)
            size = file.seek(0, 2)
            is_incomplete = is_truncated(file)
    except OSError as error:
        raise make_unreadable_error(path, error) from error
    check_file_head(path, head)
    if is_incomplete:
        raise UnreadableError(
            f"{path.name} is truncated: it ends after {size:,} bytes; copy it again"
        )


def make_unreadable_error(path: Path, error: OSError) -> UnreadableError:
    """Return the error for a missing or forbidden file. A resource failure is raised instead."""
    raise_if_resource_failure(path, error)
    if isinstance(error, FileNotFoundError):
        return UnreadableError(f"{path.name} does not exist")
    return UnreadableError(f"{path.name} cannot be read: {error.strerror}")


def check_file_head(path: Path, head: bytes) -> None:
    """Raise `UnreadableError` if a file's first bytes are empty or those of a Git LFS pointer."""
    if not head:
        raise UnreadableError(f"{path.name} is an empty file")
    if head.startswith(_LFS_POINTER_PREFIX):
        raise UnreadableError(
            f"{path.name} is a Git LFS pointer, not the recording: "
            "clone the dataset with Git LFS installed, or run `git lfs pull`"
        )
