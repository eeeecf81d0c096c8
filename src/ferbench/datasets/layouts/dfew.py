"""DFEW: face clips from films, in five predefined folds. The clips have no apex."""

import posixpath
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
from ferbench.io.tables import raise_if_problems, read_table

_CODES = make_code_map(
    ("happiness", "sadness", "neutral", "anger", "surprise", "disgust", "fear"), 1
)
_LIST_FILE = r"set_\d\.csv"
_LIST_DIRECTORY = r"(train|test)\(single-labeled\)"
_CLIP_DIRECTORY = r"clip_224x224[^/]*/([^/]+/)?\d{5}"


def _read_labels(path: Path) -> dict[str, str]:
    labels, problems = {}, []
    for row in read_table(path, ["video_name", "label"]):
        number = row["video_name"].removesuffix(".0")
        if number.isdecimal() and row["label"] in _CODES:
            labels[number.zfill(5)] = _CODES[row["label"]]
        else:
            problems.append(f"row {row.number} needs a clip's number and a label from 1 to 7")
    raise_if_problems(path, problems)
    return labels


def _read_folds(tables: list[Path]) -> list[Sample]:
    """Assign each clip its test fold, and check that each fold trains on all other clips."""
    paths = {(path.parent.name.lower()[:4], path.stem[-1]): path for path in tables}
    test_sets = {
        fold: _read_labels(path) for (split, fold), path in paths.items() if split == "test"
    }
    labels = {clip: label for test_set in test_sets.values() for clip, label in test_set.items()}
    train_lists = ((fold, path) for (split, fold), path in paths.items() if split != "test")
    if len(labels) < sum(map(len, test_sets.values())) or any(
        _read_labels(path)
        != {clip: label for clip, label in labels.items() if clip not in test_sets.get(fold, {})}
        for fold, path in train_lists
    ):
        raise FerbenchError(
            f"The lists in {tables[0].parent.parent} do not divide the clips into folds, each "
            "trained on all the others. Use the original set_1.csv to set_5.csv."
        )
    return [
        Sample(Source(clip, kind="sequence", onset="0", apex="none"), "", label, fold)
        for fold, test_set in test_sets.items()
        for clip, label in test_set.items()
    ]


def _read_dfew(tree: Tree) -> Sheet:
    tables = tree.find_files(_LIST_FILE, _LIST_DIRECTORY) or tree.find_in_parents(
        "EmoLabel_DataSplit/*(single-labeled)/set_?.csv"
    )
    clips = [
        directory
        for directory in tree.folders
        if re.search(f"/{_CLIP_DIRECTORY}$", directory, re.IGNORECASE)
    ]
    if not (tables and clips):
        raise FerbenchError(
            f"{tree.root} lacks DFEW's lists or its faces. Give the directory that holds "
            "EmoLabel_DataSplit and Clip, with clip_224x224 or clip_224x224_16f unpacked."
        )
    releases = sorted(
        set(map(posixpath.dirname, clips)), key=lambda release: ("_16f" in release, release)
    )
    sheet = Sheet("dfew", "dfew", [], protocol="official", aligner="cropped", metric="war_uar")
    split_paths = (posixpath.split(clip) for clip in clips)
    paths = ((name, f"{release}/{name}") for release, name in split_paths if release == releases[0])
    join_labels_with_paths(
        sheet, _read_folds(tables), paths, "has no single label, and is in none of the folds"
    )
    add_release_note(sheet, releases)
    splits.check_official_sizes(sheet, "DFEW", {"": 11_697})
    return sheet


DFEW = Layout(
    "dfew",
    _read_dfew,
    rf"{_LIST_FILE}|[\d_]+{IMAGE_PATTERN}",
    f"({_LIST_DIRECTORY}|{_CLIP_DIRECTORY})",
    "EmoLabel_DataSplit/test(single-labeled)/set_1.csv",
)
