"""Detect a directory's layout from its file names."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ferbench.core.declarations import Layout
from ferbench.core.errors import FerbenchError, format_suggestion
from ferbench.core.sheet import Sheet
from ferbench.datasets.labels import EXPRESSIONS, normalize_label
from ferbench.datasets.layouts import ckplus, class_directories, fer2013, ferplus
from ferbench.datasets.layouts.pattern import read_pattern
from ferbench.datasets.layouts.tree import IMAGE_PATTERN, VIDEO_PATTERN, Tree
from ferbench.datasets.layouts.unmatched_files import (
    find_common_directory,
    find_unmatched_recordings,
)
from ferbench.io.tables import TABLE_SUFFIXES


def _find_first_directory(layout: Layout, tree: Tree) -> str | None:
    return next((directory for directory, _ in tree.find(layout.file, layout.inside)), None)


def read_directory(root: Path, layout: str | None, layouts: Sequence[Layout]) -> Sheet:
    """Read a dataset directory.

    Parameters
    ----------
    root : Path
        The absolute path of the directory.
    layout : str | None
        A layout's name or alias, or a path pattern. None detects the only matching layout.
    layouts : Sequence[Layout]
        The candidate layouts.

    Returns
    -------
    Sheet
        The samples. Recordings that do not match the layout are listed as skipped.
    """
    tree, layouts_by_name = Tree(root), {candidate.name.lower(): candidate for candidate in layouts}
    if layout and "{" in layout:
        sheet = read_pattern(tree, layout)
    else:
        sheet = (
            _get_named_layout(tree, layout, layouts_by_name)
            if layout
            else _detect_layout(tree, layouts_by_name)
        ).read(tree)
        if (
            not layout
            and sheet.layout == "fer2013"
            and _find_first_directory(ferplus.FERPLUS, tree)
        ):
            sheet.notes.append(
                "These are the original labels. For those of FER+, set layout=ferplus."
            )
        search_all = not sheet.samples or sheet.layout == class_directories.FOLDERS.name
        search_root = root.as_posix() if search_all else find_common_directory(sheet)
        sheet.skipped += find_unmatched_recordings(
            tree, sheet, search_root, f"does not fit the {sheet.layout} layout"
        )
    if tree.unreadable:
        sheet.notes.append(
            f"{len(tree.unreadable)} directories are unreadable or too deep, "
            f"and were not searched, such as {tree.unreadable[0]}."
        )
    return sheet


def read_official_table(path: Path, layout: str | None) -> Sheet | None:
    """Read a FER2013 pixel table or a FER+ votes table, identified by its header.

    Parameters
    ----------
    path : Path
        The file.
    layout : str | None
        The requested layout, if any.

    Returns
    -------
    Sheet | None
        None if the file is neither, or if ``layout`` names a different layout.
    """
    if path.suffix.lower() != ".csv" or (layout or "").lower() == "manifest":
        return None
    is_ferplus = (layout or "").lower() in (ferplus.FERPLUS.name, *ferplus.FERPLUS.aliases)
    if ferplus.is_votes_table(path) and (is_ferplus or not layout):
        return ferplus.read_votes(path, Tree(path.parent.resolve()))
    names = ("", fer2013.FER2013.name, *fer2013.FER2013.aliases)
    if fer2013.is_table(path) and (layout or "").lower() in names:
        return fer2013.read_table(path)
    return None


def _get_named_layout(tree: Tree, name: str, layouts_by_name: dict[str, Layout]) -> Layout:
    name = next(
        (key for key, candidate in layouts_by_name.items() if name.lower() in candidate.aliases),
        name.lower(),
    )
    if name == "manifest":
        raise FerbenchError(f"{tree.root} holds no manifest.csv. Give the manifest's own path.")
    if name not in layouts_by_name:
        raise FerbenchError(
            f"Unknown layout '{name}': {format_suggestion(name, layouts_by_name)} "
            "(or give a pattern such as '{subject}/{label}/*.mp4')."
        )
    layout = layouts_by_name[name]
    if not _find_first_directory(layout, tree):
        _reject_kaggle_copy(tree)
        raise FerbenchError(
            f"{tree.root} is not in the {name} layout, which has files such as {layout.example}. "
            + _describe_contents(tree)
        )
    return layout


def _detect_layout(tree: Tree, layouts_by_name: dict[str, Layout]) -> Layout:
    candidates = (
        item for item in layouts_by_name.items() if item[0] != class_directories.FOLDERS.name
    )
    matches = {
        name: directory
        for name, layout in candidates
        if (directory := _find_first_directory(layout, tree))
    }
    if "fer2013" in matches:
        matches.pop("ferplus", None)
    if len(matches) == 1:
        return layouts_by_name[next(iter(matches))]
    if matches:
        locations = " and ".join(f"{name} (in {directory})" for name, directory in matches.items())
        raise FerbenchError(
            f"{tree.root} holds several datasets: {locations}. "
            "Give the directory of one, or set layout."
        )
    _reject_kaggle_copy(tree)
    if class_directories.has_class_directories(tree):
        return class_directories.FOLDERS
    raise FerbenchError(
        f"{tree.root} is in no known layout ({', '.join(layouts_by_name)}). "
        f"{_describe_contents(tree)}\n" + _format_layout_advice(tree)
    )


def _reject_kaggle_copy(tree: Tree) -> None:
    for directory, _ in tree.find(ckplus.FRAME_STEM + IMAGE_PATTERN):
        if normalize_label(Path(directory).name) in EXPRESSIONS:
            raise FerbenchError(
                f"{tree.root} looks like the 'CK+' that is shared on Kaggle: class directories "
                "of small stills, several from each sequence. It is not CK+, its results cannot "
                "be compared with published ones, and a split by file leaks subjects into the "
                "test set. To use it with subject-independent folds, set aligner to none and "
                f"give the path\n  '{Path(directory).parent}/{{label}}/{{subject}}_*_*.png'"
            )


def _describe_contents(tree: Tree) -> str:
    if not tree.folders:
        return "It cannot be listed: check its permissions."
    suffix_counts = Counter(
        name.rpartition(".")[2].lower() if "." in name else "other"
        for names in tree.folders.values()
        for name in names
    )
    if not suffix_counts:
        return "It holds no files."
    counts = ", ".join(f"{count} {suffix}" for suffix, count in suffix_counts.most_common(5))
    example = _find_example_file(tree)
    return f"Its files: {counts}" + (f"; for example {example}." if example else ".")


def _find_example_file(tree: Tree) -> Path | None:
    for suffix in (VIDEO_PATTERN, IMAGE_PATTERN):
        for directory, match in tree.find(f".*{suffix}"):
            return Path(directory, match[0]).relative_to(tree.root)
    return None


def _format_layout_advice(tree: Tree) -> str:
    lines = []
    root_files = tree.folders.get(tree.root.as_posix(), [])
    if archives := [
        name for name in root_files if name.lower().endswith((".zip", ".rar", ".7z", ".gz"))
    ]:
        lines.append(f"Unpack {', '.join(archives[:5])} first.")
    if tables := [name for name in root_files if name.lower().endswith(TABLE_SUFFIXES)]:
        lines.append(f"If {' or '.join(tables[:5])} is a manifest, give its path.")
    lines += [
        "Describe the directory by a manifest, a table with the columns path, subject and label,",
        "or by a pattern that says where the subject and the label are in each path, such as",
        f"  '{tree.root}/{{subject}}/{{label}}/*.mp4'",
        "A subject is never guessed. "
        "If the directories are classes, not people, set layout=folders.",
    ]
    return "\n".join(lines)
