"""Find recordings that a layout neither read as samples nor listed as skipped."""

import posixpath
import unicodedata
from collections.abc import Iterator

from ferbench.core.sheet import Sheet, Skipped
from ferbench.datasets.layouts.tree import Tree
from ferbench.io.paths import is_image, is_video


def find_common_directory(sheet: Sheet) -> str:
    """Return the deepest directory that contains all samples; it excludes Oulu's other subsets."""
    return posixpath.commonpath({posixpath.dirname(sample.source.path) for sample in sheet.samples})


def find_unmatched_recordings(
    tree: Tree, sheet: Sheet, search_root: str, reason: str
) -> list[Skipped]:
    """List the recordings that the sheet does not account for.

    Parameters
    ----------
    tree : Tree
        The dataset's directory listing.
    sheet : Sheet
        The layout's result.
    search_root : str
        Only this directory is searched, recursively.
    reason : str
        The exclusion reason of the entries.

    Returns
    -------
    list[Skipped]
        One entry per video, still image or frame directory.
    """
    prefix_length = len(tree.root.as_posix().rstrip("/")) + 1
    return [
        Skipped(
            unicodedata.normalize("NFC", _escape_path(path[prefix_length:] or tree.root.name)),
            _escape_path(path),
            reason,
        )
        for path in _iter_unmatched_paths(tree, sheet, search_root.rstrip("/") + "/")
    ]


def _iter_unmatched_paths(tree: Tree, sheet: Sheet, search_root: str) -> Iterator[str]:
    sample_paths = {sample.source.path for sample in sheet.samples}
    known_paths = sample_paths | {skipped.path for skipped in sheet.skipped}
    known_directories = set(map(posixpath.dirname, known_paths))
    has_stills = not sample_paths or any(sample.source.kind == "still" for sample in sheet.samples)
    for directory, names in tree.folders.items():
        prefix = directory.rstrip("/") + "/"
        if directory in sample_paths or not prefix.startswith(search_root):
            continue
        unmatched = [prefix + name for name in names if prefix + name not in known_paths]
        yield from filter(is_video, unmatched)
        if has_stills and (directory in known_directories or not sample_paths):
            yield from filter(is_image, unmatched)
        elif (
            directory not in known_paths
            and directory not in known_directories
            and any(map(is_image, unmatched))
        ):
            yield directory


def _escape_path(path: str) -> str:
    """Escape the bytes of a path that are not valid UTF-8."""
    return path.encode(errors="backslashreplace").decode()
