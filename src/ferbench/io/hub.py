"""Models from the Hugging Face Hub: resolving a revision, and downloading and verifying files.

The cache is read first, so a cached model needs no network.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from ferbench.core.errors import FerbenchError

_LOCAL_ALTERNATIVE = "Without a network, give the path of a local copy instead of the name."


def _format_error(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition('\n')[0]}"


def resolve_commit(repository: str, revision: str | None, previous_commit: str = "") -> str:
    """Resolve a model's branch or tag to a commit hash.

    Parameters
    ----------
    repository
        The model's name on the Hub, such as ``facebook/dinov2-small``.
    revision
        A branch, tag or commit hash. None means the main branch.
    previous_commit
        The result of an earlier call. It is returned if the cache does not know the revision.

    Returns
    -------
    str
        The 40-digit hash from the cache, else `previous_commit`, else the hash from the Hub.
    """
    from huggingface_hub import resolve_revision

    # YAML parses a tag such as 2 as a number.
    resolve = partial(resolve_revision, repository, revision=str(revision or "main"))
    with suppress(Exception):
        return resolve(local_files_only=True).resolved
    try:
        return previous_commit or resolve().resolved
    except Exception as error:  # validation, transport and HTTP errors share no base class
        raise FerbenchError(
            f"The model '{repository}' is not a local path, and Hugging Face did not resolve its "
            f"revision '{revision or 'main'}'. Check the name, the revision and the network. "
            f"{_LOCAL_ALTERNATIVE}\n{_format_error(error)}"
        ) from None


def _is_corrupt(file: Path) -> bool:
    """The cache links each weights file to a blob that is named by its SHA-256."""
    try:
        if file.suffix == ".json":
            json.loads(file.read_bytes())
        elif file.is_symlink() and re.fullmatch("[0-9a-f]{64}", expected := file.readlink().name):
            with file.open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest() != expected
    except OSError, ValueError:
        return True
    return False


def _find_corrupt_files(snapshot: Path, patterns: Sequence[str]) -> list[str]:
    files = {file for pattern in patterns for file in snapshot.glob(pattern)}
    return sorted(file.name for file in files if _is_corrupt(file))


def download_model(repository: str, revision: str | None, patterns: Sequence[str]) -> Path:
    """Fill the cache with a model's files. Corrupt cached files are downloaded again.

    Parameters
    ----------
    repository, revision
        As for `resolve_commit`.
    patterns
        Glob patterns of the files to download.

    Returns
    -------
    Path
        The snapshot directory. A pattern that the repository does not match has no file there.
    """
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError

    commit = resolve_commit(repository, revision)
    download = partial(snapshot_download, repository, revision=commit, allow_patterns=[*patterns])
    corrupt_files: list[str] = []
    with suppress(OSError):
        snapshot = Path(download(local_files_only=True))
        corrupt_files = _find_corrupt_files(snapshot, patterns)
        if not corrupt_files and all(any(snapshot.glob(pattern)) for pattern in patterns):
            return snapshot
    try:
        snapshot = Path(download(force_download=bool(corrupt_files)))
    except (RepositoryNotFoundError, RevisionNotFoundError) as error:
        raise FerbenchError(
            f"Hugging Face did not supply the model '{repository}' at revision {commit}. Check the "
            f"name and the revision; a gated model needs `hf auth login`.\n{_format_error(error)}"
        ) from None
    except Exception as error:  # the HTTP and Xet clients raise unrelated types
        cause = _format_error(error)
        if corrupt_files:
            cause = f"the cached {corrupt_files[0]} is truncated or corrupt, and then {cause}"
    else:
        if not (corrupt_files := _find_corrupt_files(snapshot, patterns)):
            return snapshot
        cause = f"{corrupt_files[0]} arrived truncated or corrupt"
    raise FerbenchError(
        f"The download of '{repository}' is broken: {cause}\nRun the same command again with a "
        f"network connection. {format_recovery_hint(repository, commit)}"
    )


def format_recovery_hint(model: str, revision: str | None) -> str:
    """Say how to replace a model's files.

    Parameters
    ----------
    model
        A name on the Hub, or a local path.
    revision
        As for `resolve_commit`.

    Returns
    -------
    str
        One sentence for an error message.
    """
    if Path(model).expanduser().exists():
        return f"If {model} is a truncated or corrupt download, download it again."
    return (
        "To replace a truncated or corrupt download in the cache, run: hf download "
        f"{model} --revision {revision or 'main'} --force-download"
    )
