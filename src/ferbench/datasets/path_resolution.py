"""Resolve manifest paths, including those written on another operating system."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from ferbench.io.failures import is_missing, raise_if_resource_failure

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:/|//")


def path_exists(path: str) -> bool:
    """Return whether ``path`` exists; false for a name that the system cannot even look up."""
    return not is_missing(path)


def _normalize_path(text: str) -> str:
    return posixpath.normpath(text.strip('"').replace("\\", "/"))


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class Locator:
    """Resolve a manifest's paths to absolute paths.

    Windows and macOS ignore case and Unicode normalization, so a path that does not exist as
    written is also looked up case-insensitively and in NFC form.

    Parameters
    ----------
    directory : Path
        The manifest's directory, the base of relative paths.
    path_cells : Iterable[str]
        All paths in the manifest, used to infer `windows_root`.
    """

    def __init__(self, directory: Path, path_cells: Iterable[str]) -> None:
        self._base = directory.as_posix().rstrip("/") + "/"
        self._listings: dict[str, dict[str, list[str]]] = {}
        self.windows_root = self._find_windows_root(path_cells)
        """The Windows path prefix that maps to the manifest's directory, or an empty string."""

    def resolve_path(self, text: str) -> str:
        """Return the absolute path for the cell ``text``. The path may not exist."""
        normalized = _normalize_path(text)
        if self.windows_root and _fold_name(normalized).startswith(_fold_name(self.windows_root)):
            normalized = normalized[len(self.windows_root) :]
        elif normalized.startswith("~/"):
            normalized = Path(normalized).expanduser().as_posix()
        has_drive = normalized[1:2] == ":" and Path(normalized).is_absolute()  # only on Windows
        path = posixpath.normpath(
            normalized if has_drive else posixpath.join(self._base, normalized)
        )
        return path if path_exists(path) else self._find_case_insensitive(path) or path

    def get_sample_id(self, text: str, path: str) -> str:
        """Return an id that is stable when the manifest and its data are moved together.

        Parameters
        ----------
        text : str
            The path as written in the manifest.
        path : str
            The result of `resolve_path` for ``text``.

        Returns
        -------
        str
            The path in NFC form, relative to the manifest's directory where possible.
        """
        normalized = _normalize_path(text)
        if normalized.startswith("../"):
            return unicodedata.normalize("NFC", normalized)
        return unicodedata.normalize("NFC", path.removeprefix(self._base))

    def _find_case_insensitive(self, path: str) -> str | None:
        """Return the only existing path that equals ``path`` up to case and normalization."""
        parent, name = posixpath.split(path)
        if parent not in self._listings:
            listing = self._listings.setdefault(parent, {})
            real_parent = (
                parent if path_exists(parent) or not name else self._find_case_insensitive(parent)
            )
            try:
                for entry in Path(real_parent).iterdir() if real_parent else ():
                    listing.setdefault(_fold_name(entry.name), []).append(entry.as_posix())
            except OSError as error:
                raise_if_resource_failure(parent, error)
        matches = self._listings[parent].get(_fold_name(name), [])
        return matches[0] if len(matches) == 1 else None

    def _find_windows_root(self, path_cells: Iterable[str]) -> str:
        """Choose one prefix for all rows, so none resolves to a same-named file elsewhere."""
        normalized = (_normalize_path(text) for text in path_cells if text[1:2] in (":", "\\", "/"))
        windows_paths = sorted(
            path for path in normalized if _WINDOWS_ROOT.match(path) and not path_exists(path)
        )
        if not windows_paths:
            return ""
        common_prefix = posixpath.commonprefix(windows_paths)
        probe_paths = windows_paths[:: len(windows_paths) // 50 + 1]
        hit_counts = {
            common_prefix[: slash.end()]: sum(
                bool(self._find_case_insensitive(self._base + path[slash.end() :]))
                for path in probe_paths
            )
            for slash in re.finditer("/+", common_prefix)
        }
        best_prefix = max(hit_counts, key=hit_counts.__getitem__, default="")
        return best_prefix if hit_counts.get(best_prefix) else ""
