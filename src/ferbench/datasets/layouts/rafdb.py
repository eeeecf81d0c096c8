"""RAF-DB's basic expressions: faces from the web, with a training and a test set."""

import re
from pathlib import Path

from ferbench.core.declarations import Layout
from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import Sample, Sheet, Source
from ferbench.datasets import splits
from ferbench.datasets.layouts.label_lists import (
    add_release_note,
    join_labels_with_paths,
    make_code_map,
)
from ferbench.datasets.layouts.tree import IMAGE_PATTERN, Tree
from ferbench.io.tables import raise_if_problems

_LIST_FILE = "list_patition_label.txt"
_IMAGE_FILE = rf"(?P<stem>(?P<part>train|test)_\d+)(?P<aligned>_aligned)?{IMAGE_PATTERN}"
_CODES = make_code_map(
    ("surprise", "fear", "disgust", "happiness", "sadness", "anger", "neutral"), 1
)


def _is_basic(tree: Tree, path: str) -> bool:
    """Return false for the compound subset, which has the same file names but other codes."""
    return "compound" not in path.removeprefix(tree.root.parent.as_posix()).lower()


def _read_label_list(path: Path) -> list[Sample]:
    samples, problems = [], []
    try:
        lines = path.read_text("utf-8-sig", "replace").splitlines()
    except OSError as error:
        raise FerbenchError(f"{path} cannot be read: {error.strerror}.") from error
    for line_number, line in enumerate(lines, 1):
        match = re.fullmatch(rf"{_IMAGE_FILE}[\s,;]+(?P<code>\S+)", line.strip(), re.IGNORECASE)
        if match and match["code"] in _CODES:
            source, split = Source(match["stem"].lower()), splits.parse_split(match["part"])
            samples.append(Sample(source, "", _CODES[match["code"]], split=split))
        elif line.strip():
            problems.append(
                f"line {line_number} is '{line[:60]}', not an image and a code from 1 to 7"
            )
    raise_if_problems(path, problems)
    return samples


def _read_rafdb(tree: Tree) -> Sheet:
    list_paths = tree.find_files(re.escape(_LIST_FILE)) or tree.find_in_parents(
        f"EmoLabel/{_LIST_FILE}"
    )
    basic_list_paths = [path for path in list_paths if _is_basic(tree, path.as_posix())]
    images = [entry for entry in tree.find(_IMAGE_FILE) if _is_basic(tree, entry[0])]
    if not (basic_list_paths and images):
        raise FerbenchError(
            f"{tree.root} lacks the labels or the images of RAF-DB's basic expressions. "
            f"Give the directory that holds EmoLabel/{_LIST_FILE} and Image, "
            "with its archives unpacked."
        )
    aligned = [(directory, match) for directory, match in images if match["aligned"]]
    sheet = Sheet("rafdb", "rafdb", [], aligner="cropped" if aligned else "", metric="war_uar")
    paths = (
        (match["stem"].lower(), f"{directory}/{match[0]}") for directory, match in aligned or images
    )
    join_labels_with_paths(sheet, _read_label_list(basic_list_paths[0]), paths)
    originals = [directory for directory, match in images if not match["aligned"]]
    if aligned and originals and aligned[0][0] != originals[0]:
        add_release_note(sheet, [aligned[0][0], originals[0]])
    if len(basic_list_paths) < len(list_paths):
        sheet.notes.append("The compound expressions are not read.")
    splits.check_official_sizes(sheet, "RAF-DB", {"train": 12_271, "test": 3_068})
    return sheet


RAFDB = Layout(
    "rafdb",
    _read_rafdb,
    rf"{re.escape(_LIST_FILE)}|(train|test)_\d{{4,5}}(_aligned)?\.jpg",
    "(EmoLabel|aligned|Image/original)",
    f"basic/EmoLabel/{_LIST_FILE}",
    aliases=["raf-db", "raf"],
)
