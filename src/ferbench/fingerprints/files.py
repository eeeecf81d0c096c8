"""Cached digests of file contents. A file is read again only if its stamp has changed."""

import atexit
import contextlib
import hashlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ferbench.io.files import read_json, write_json

WORKING_DIRECTORY = Path(".snakemake", "ferbench")
_CACHE_PATH = WORKING_DIRECTORY / "digests.json"
# A newer file is not cached: it could change again within one tick of its file system's clock.
_MIN_CACHED_AGE_NS = 2 * 10**9

_cache: dict[str, list[Any]] = {}
_unsaved_keys: set[str] = set()


def get_stamp(path: Path | str) -> list[int]:
    """Return a file's ``[size, mtime_ns, ctime_ns]``, or ``[]`` if `os.stat` fails.

    The ctime reveals a replacement that preserved the size and the mtime.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 - called for every raw frame
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def compute_cached(kind: str, path: Path, compute: Callable[[Path], Any]) -> Any:
    """Return ``compute(path)``, from the cache if the file's stamp is unchanged.

    Parameters
    ----------
    kind : str
        Identifies `compute` in the cache key.
    path : Path
        The file that the value depends on.
    compute : callable
        Maps `path` to a JSON-serializable value.

    Returns
    -------
    Any
        The cached or computed value.
    """
    key, current_stamp = f"{kind} {path.absolute()}", get_stamp(path)
    if (entry := _cache.get(key)) and entry[0] == current_stamp:
        return entry[1]
    value = compute(path)
    if current_stamp and time.time_ns() - current_stamp[-1] > _MIN_CACHED_AGE_NS:
        _cache[key] = [current_stamp, value]
        _unsaved_keys.add(key)
    return value


def compute_sha256(path: Path) -> str:
    """Return the digest of a file's content, without the cache."""
    with path.open("rb", buffering=0) as file:
        hasher = hashlib.sha256()
        while block := file.read(2**20):
            hasher.update(block)
    return hasher.hexdigest()[:20]


def hash_content(path: Path) -> str:
    """Return the cached digest of a file's content, or "" (never cached) if it is unreadable."""
    try:
        return compute_cached("content", path, compute_sha256)
    except OSError:
        return ""


def enable_cache() -> None:
    """Load the cache of earlier commands, and register `save_cache` to run at exit."""
    atexit.register(save_cache)
    with contextlib.suppress(OSError, ValueError):
        _cache.update(read_json(_CACHE_PATH))


def save_cache() -> None:
    """Write the cache to disk if it has new entries. A write error is ignored."""
    with contextlib.suppress(OSError):
        if _unsaved_keys:
            write_json(_CACHE_PATH, _cache, indent=None)
            _unsaved_keys.clear()
