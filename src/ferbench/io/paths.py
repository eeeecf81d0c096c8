"""List and order the files of a sample. No function here reads file contents."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

from ferbench.core.sheet import Source
from ferbench.io.failures import raise_if_resource_failure

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".jp2"),
    *(".pgm", ".ppm", ".pnm", ".heic", ".heif", ".hif"),
)
THERMAL_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".npy", ".mat"),
    *(".tif", ".tiff", ".png", ".jpg", ".jpeg", ".bmp", ".pgm"),
)
VIDEO_SUFFIXES = (
    *(".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".flv", ".wmv", ".mpg", ".mpeg"),
    *(".mts", ".m2ts", ".ts", ".dv", ".ogv", ".3gp", ".gif"),
)
PATH_FIELDS = (
    *("path", "onset_path", "landmarks"),
    *("thermal_path", "thermal_onset_path", "thermal_points"),
)
"""The fields of a `Source` that name files."""

_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin"}
_DIGITS = re.compile(r"([0-9]+)")


def is_system_file(name: str) -> bool:
    """Return whether ``name`` is hidden or was created by an operating system or an archiver."""
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_FILES


def is_image(name: str) -> bool:
    """Return whether ``name`` has an image suffix, ignoring case."""
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_video(name: str) -> bool:
    """Return whether ``name`` has a video suffix, ignoring case."""
    return name.lower().endswith(VIDEO_SUFFIXES)


def is_table(name: str) -> bool:
    """Return whether a sample's path names a pixel table (.csv or .tsv)."""
    return name.lower().endswith((".csv", ".tsv"))


def infer_source_kind(
    path: str, onset_path: str = ""
) -> Literal["still", "pair", "sequence", "absent"]:
    """Return `Source.kind` for a visible recording's path and optional onset image."""
    if not path:
        return "absent"
    if is_table(path):
        return "still"
    if not is_image(path) or os.path.isdir(path):  # noqa: PTH112
        return "sequence"
    return "pair" if onset_path else "still"


def sort_frame_names(names: Iterable[str]) -> list[str]:
    """Sort file names in natural order: 1, 2, 10.

    If every name contains exactly one number and the numbers are distinct, only they determine the
    order, so that ``FirstF_000.jpeg`` precedes ``001.jpeg``.

    Parameters
    ----------
    names : Iterable[str]
        File names with suffixes.

    Returns
    -------
    list[str]
        The names in frame order.
    """
    tokens = {name: _DIGITS.split(name.rpartition(".")[0].lower()) for name in names}
    names_by_number = {int(parts[1]): name for name, parts in tokens.items() if len(parts) == 3}
    if len(names_by_number) == len(tokens):
        return [names_by_number[number] for number in sorted(names_by_number)]
    return sorted(
        tokens,
        key=lambda name: (
            [int(token) if index % 2 else token for index, token in enumerate(tokens[name])],
            name,
        ),
    )


def list_file_names(directory: str | Path) -> list[str]:
    """List a directory's non-system files, including broken links, which are reported later."""
    with os.scandir(directory) as entries:
        return [
            entry.name for entry in entries if not (is_system_file(entry.name) or entry.is_dir())
        ]


def find_unnumbered_names(names: Collection[str]) -> set[str]:
    """Return the names without a number, provided that most names have one.

    Such a file, for example ``preview.jpg``, would otherwise sort last and become the apex.
    """
    unnumbered = {name for name in names if not _DIGITS.search(name.rpartition(".")[0])}
    return unnumbered if 2 * len(unnumbered) < len(names) else set()


def list_frame_names(directory: str | Path, suffixes: Iterable[str] = IMAGE_SUFFIXES) -> list[str]:
    """List the frame files of a directory in frame order.

    Parameters
    ----------
    directory : str | Path
        The frame directory.
    suffixes : Iterable[str]
        The accepted suffixes, in lower case.

    Returns
    -------
    list[str]
        File names, without those of `find_unnumbered_names` and without trailing empty files, which
        some recorders leave.
    """
    suffix_tuple = tuple(suffixes)
    candidates = {
        name for name in list_file_names(directory) if name.lower().endswith(suffix_tuple)
    }
    names = sort_frame_names(candidates - find_unnumbered_names(candidates))
    while len(names) > 1 and _is_empty(f"{directory}/{names[-1]}"):
        names.pop()
    return names


def _is_empty(path: str) -> bool:
    try:
        return os.stat(path).st_size == 0  # noqa: PTH116
    except OSError as error:
        raise_if_resource_failure(path, error)
        return False


def list_frames(directory: str | Path, suffixes: Iterable[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Return the files of `list_frame_names` as paths."""
    base = Path(directory)
    return [base / name for name in list_frame_names(directory, suffixes)]


def list_source_files(source: Source, fields: Iterable[str] = PATH_FIELDS) -> list[Path]:
    """List the existing raw files that a sample reads.

    Parameters
    ----------
    source : Source
        The sample's source.
    fields : Iterable[str]
        The path fields to include.

    Returns
    -------
    list[Path]
        The files, with each directory expanded to its contents (only frames, for ``path``).
    """
    files: list[Path] = []
    for field in fields:
        if not (text := getattr(source, field)):
            continue
        path = Path(text)
        try:
            if path.is_dir():
                names = list_frame_names(path) if field == "path" else sorted(list_file_names(path))
                files += filter(Path.exists, (path / name for name in names))
            elif path.exists():
                files.append(path)
        except OSError as error:
            raise_if_resource_failure(path, error)
            continue  # Reading the sample reports it.
    return files
