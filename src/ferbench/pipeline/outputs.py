"""Tracking the files that a job writes, so that it never destroys a file that it did not write.

A job's record holds the digests of its last complete run. Its journal holds those of every file
written since, so that the outputs of an interrupted run are not mistaken for a user's edits.
"""

import contextlib
import json
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ferbench.fingerprints import hash_values
from ferbench.fingerprints.files import compute_sha256, hash_content
from ferbench.io.files import observe_replacements, write_atomically, write_json, write_text
from ferbench.pipeline.job import RECORDS, Job, log

EDITED_DIRECTORY = "_edited"
"""Copies of edited results. No dataset's name starts with an underscore."""
_NOTICES = f"{RECORDS}/notices"


def _get_journal_path(job: Job) -> Path:
    return job.record_file.with_suffix(".journal")


def _read_written_digests(job: Job) -> dict[str, set[str]]:
    """Return, by path relative to the results, the digests of the versions that ``job`` wrote."""
    entries = list(job.record().get("files", {}).items())
    with contextlib.suppress(FileNotFoundError):
        for line in _get_journal_path(job).read_bytes().splitlines():
            with contextlib.suppress(ValueError):  # A killed job may leave half a line.
                name, file_digest = json.loads(line)
                entries.append((name, file_digest))
    digests = defaultdict(set)
    for name, file_digest in entries:
        digests[name].add(file_digest)
    return digests


def _is_output(job: Job, path: Path) -> bool:
    return any(
        path.is_relative_to(output) and ".." not in path.relative_to(output).parts
        for output in job.output.values()
    )


def _preserve_file(root: Path, name: str, file_digest: str) -> None:
    """Copy a result to `EDITED_DIRECTORY`, and leave a notice for the end of the run."""
    copy = root / EDITED_DIRECTORY / name
    copy = copy.with_stem(f"{copy.stem}.{file_digest[:8]}")
    with write_atomically(copy) as scratch:
        shutil.copy2(root / name, scratch)
    notice = f"{root / name} was changed outside ferbench. That version is kept as {copy}"
    write_text(root / _NOTICES / hash_values(notice), notice)
    log.warning(notice)


@contextlib.contextmanager
def track_outputs(job: Job) -> Iterator[dict[str, str]]:
    """Track the outputs that ``job`` writes inside the block.

    An existing file that the job did not write is copied to `EDITED_DIRECTORY` before it is
    replaced. If the block succeeds, unedited outputs that the job no longer writes are deleted.

    Yields
    ------
    dict
        The digest of each file written so far, by its path relative to the results directory.
    """
    earlier, written = _read_written_digests(job), dict[str, str]()
    _get_journal_path(job).parent.mkdir(parents=True, exist_ok=True)

    def register_file(scratch: Path, path: Path) -> None:
        if not _is_output(job, path):
            return
        name, new_digest = str(path.relative_to(job.root)), compute_sha256(scratch)
        if path.is_file() and name not in written:
            old_digest = compute_sha256(path)
            if old_digest != new_digest and old_digest not in earlier.get(name, ()):
                _preserve_file(job.root, name, old_digest)
        with _get_journal_path(job).open("a", encoding="utf-8") as journal:
            journal.write(f"\n{json.dumps([name, new_digest])}")
        written[name] = new_digest

    with observe_replacements(register_file):
        yield written
    for name in earlier.keys() - written.keys():
        path = job.root / name
        if _is_output(job, path) and path.is_file() and hash_content(path) in earlier[name]:
            path.unlink()


def write_record(job: Job, record: dict[str, Any]) -> None:
    """Store the record of a complete run of ``job``, which supersedes its journal."""
    write_json(job.record_file, record)
    _get_journal_path(job).unlink(missing_ok=True)


def pop_notices(root: Path) -> list[str]:
    """Return the notices about preserved files that no run has shown yet, and delete them."""
    notices = []
    for path in (root / _NOTICES).glob("[!.]*"):
        notices.append(path.read_text(encoding="utf-8", errors="replace"))
        path.unlink()
    return sorted(notices)
