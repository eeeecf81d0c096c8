"""Fingerprints of the input that one modality's alignment reads for a sample."""

from pathlib import Path
from typing import NamedTuple

from ferbench.core.sheet import Source
from ferbench.fingerprints import hash_values
from ferbench.fingerprints.files import get_stamp, hash_content
from ferbench.io.large_tables import hash_longest_cell
from ferbench.io.paths import PATH_FIELDS, list_source_files

_SELECTION_COLUMNS = ("onset", "apex", "offset", "view")
# Empty files and stubs are identical without being duplicates. Reading them reports the error.
_MIN_RECORDING_BYTES = 200


class RawState(NamedTuple):
    """The fingerprint of a sample's raw files and manifest columns."""

    digest: str
    """The digest of the sample's columns, with file names and contents instead of paths."""
    stamps: str
    """The digest of the files' stamps. While it is unchanged, so is `digest`."""
    size: int
    """The size of the input in bytes."""
    unreadable: str
    """The first of the sample's paths that cannot be read, or ""."""
    recording: str
    """Equal for samples that select the same frames of identical files, regardless of file names.
    Empty if the recording is missing, unreadable or a stub.
    """


def _list_files(source: Source, camera: str) -> dict[str, list[Path]]:
    """List the files by column. ``thermal_points`` may hold coordinates instead of a path."""
    return {
        name: list_source_files(source, [name])
        for name in PATH_FIELDS
        if name.startswith("thermal") == (camera == "thermal")
        and getattr(source, name).startswith("/")
    }


def _get_stamps(files: dict[str, list[Path]]) -> list[list[int]]:
    return [get_stamp(file) for paths in files.values() for file in paths]


def compute_raw_state(source: Source, camera: str) -> RawState:
    """Fingerprint a sample's input for one modality.

    Parameters
    ----------
    source : Source
        The sample's files and read settings.
    camera : {"faces", "thermal"}
        Selects the visible or the thermal columns.

    Returns
    -------
    RawState
    """
    files = _list_files(source, camera)
    stamps = _get_stamps(files)
    size = sum(file_stamp[0] for file_stamp in stamps if file_stamp)
    content_digests = {}
    if source.row and camera != "thermal":
        # The still is one cell of a pixel table, so only that cell is hashed.
        cell_digest, size = hash_longest_cell(source.path, source.row)
        content_digests["path"] = {"": cell_digest}
    for name in (name for name in files if name not in content_digests):
        content_digests[name] = {file.name: hash_content(file) for file in files[name]}
    columns = {
        name: value
        for name, value in vars(source).items()
        if name.startswith("thermal") == (camera == "thermal")
    }
    unreadable_paths = (
        getattr(source, name)
        for name, digests in content_digests.items()
        if not (digests and all(digests.values()))
    )
    recording_digests = [
        *content_digests.get("thermal_path" if camera == "thermal" else "path", {}).values()
    ]
    selection = [
        value
        for name, value in columns.items()
        if name.removeprefix("thermal_") in _SELECTION_COLUMNS
    ]
    recording = (
        hash_values(recording_digests, selection)
        if recording_digests and all(recording_digests) and size >= _MIN_RECORDING_BYTES
        else ""
    )
    sample_digest = hash_values(source.sample, columns | content_digests)
    return RawState(sample_digest, hash_values(stamps), size, next(unreadable_paths, ""), recording)


def is_unchanged(source: Source, camera: str, state: RawState) -> bool:
    """Return whether the input matches ``state``. Files are hashed only if a stamp differs."""
    return (
        hash_values(_get_stamps(_list_files(source, camera))) == state.stamps
        or compute_raw_state(source, camera).digest == state.digest
    )
