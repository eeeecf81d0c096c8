"""The recursive directory listing that all layouts read from."""

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from ferbench.core import limits
from ferbench.core.errors import FerbenchError
from ferbench.io.failures import raise_if_resource_failure
from ferbench.io.paths import IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_system_file
from ferbench.io.tables import read_table

IMAGE_PATTERN = f"(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})"
VIDEO_PATTERN = f"(?:{'|'.join(map(re.escape, VIDEO_SUFFIXES))})"
"""Regular expressions that match the file name suffixes."""
_MAX_PARENT_LEVELS = 3


class Tree:
    """All files under a directory, listed once. Layouts match files at any depth.

    Parameters
    ----------
    root : Path
        The absolute path of the directory.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folders: dict[str, list[str]] = {}
        """Sorted file names by absolute directory path, without system files."""
        self.unreadable: list[str] = []
        self._entry_count = 0
        self._scan_directory(root.as_posix(), (root.as_posix(),))

    def _scan_directory(self, directory: str, real_ancestors: tuple[str, ...]) -> None:
        try:
            with os.scandir(directory) as listing:
                entries = [entry for entry in listing if not is_system_file(entry.name)]
            subdirectories = sorted(
                (entry for entry in entries if entry.is_dir()), key=lambda entry: entry.name
            )
        except OSError as error:
            raise_if_resource_failure(directory, error)
            self.unreadable.append(directory)
            return
        self._entry_count += len(entries)
        if self._entry_count > limits.MAX_FILES:
            raise FerbenchError(
                f"{self.root} holds over {limits.MAX_FILES:,} files, the limit. "
                "Give the dataset's own directory, or a manifest."
            )
        self.folders[directory] = sorted(entry.name for entry in entries if not entry.is_dir())
        for entry in subdirectories:
            # On Windows, entry.path has a backslash, and layouts split paths at "/".
            path = posixpath.join(directory, entry.name)
            is_link = entry.is_symlink()
            real_path = os.path.realpath(path) if is_link else f"{real_ancestors[-1]}/{entry.name}"
            if real_path in real_ancestors:
                continue
            if len(real_ancestors) > limits.MAX_DEPTH:
                self.unreadable.append(path)
            else:
                self._scan_directory(path, (*real_ancestors, real_path))

    def find(self, name: str, inside: str = "") -> Iterator[tuple[str, re.Match[str]]]:
        """Find files by name, ignoring case.

        Parameters
        ----------
        name : str
            A regular expression that the entire file name must match.
        inside : str
            A regular expression that the last components of the directory path must match.

        Returns
        -------
        iterator of (str, re.Match)
            The absolute directory and the name's match, for each file.
        """
        match_name = re.compile(name, re.IGNORECASE).fullmatch
        match_directory = re.compile(f"/{inside}$" if inside else "", re.IGNORECASE).search
        for directory, names in self.folders.items():
            if names and match_directory(directory):
                for match in filter(None, map(match_name, names)):
                    yield directory, match

    def find_files(self, name: str, inside: str = "") -> list[Path]:
        """Return the files of `find` as paths."""
        return [Path(directory, match[0]) for directory, match in self.find(name, inside)]

    def find_in_parents(self, glob: str) -> list[Path]:
        """Return the matches of ``glob`` in the nearest parent directory that has any.

        This finds the labels when `root` is the directory of the frames.
        """
        matches = (sorted(parent.glob(glob)) for parent in self.root.parents[:_MAX_PARENT_LEVELS])
        return next(filter(None, matches), [])

    def read_metadata_table(
        self, name: str, key: str, columns: dict[str, str], notes: list[str]
    ) -> dict[str, dict[str, str]]:
        """Read an optional metadata table that is distributed with the dataset.

        Parameters
        ----------
        name : str
            The table's file name.
        key : str
            The column that identifies a row.
        columns : dict[str, str]
            Maps each column to read to its name in the result.
        notes : list[str]
            Receives a note for each such table that cannot be read.

        Returns
        -------
        dict[str, dict[str, str]]
            The renamed columns by value of ``key``; empty if there is no readable table.
        """
        for directory, match in self.find(re.escape(name)):
            try:
                rows = read_table(Path(directory, match[0]), [key, *columns])
            except FerbenchError as error:
                raise_if_resource_failure(directory, error)
                notes.append(f"Not used: {error}")
            else:
                return {row[key]: {new: row[old] for old, new in columns.items()} for row in rows}
        return {}
