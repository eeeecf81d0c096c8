"""AffectNet's manually annotated images. The test set is withheld, so validation replaces it."""

import functools
import io
import posixpath
from collections.abc import Iterator

from ferbench.core.declarations import Layout
from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import Sample, Sheet, Skipped, Source, Split
from ferbench.datasets import splits
from ferbench.datasets.layouts.label_lists import join_labels_with_paths, make_code_map
from ferbench.datasets.layouts.tree import IMAGE_PATTERN, Tree
from ferbench.io.failures import raise_if_resource_failure
from ferbench.io.large_tables import stream_table

_CLASSES = ("neutral", "happiness", "sadness", "surprise", "fear", "disgust", "anger", "contempt")
_CODES = make_code_map((*_CLASSES, "none", "uncertain", "no face"), 0)
_LABEL_FILE = r"(?P<number>\d+)_exp\.npy"
_LABEL_TABLE = r"(training|validation)\.csv"
_LIST_DIRECTORY = "Manually_Annotated_file_lists"
_COLUMNS = (
    *("subdirectory_filepath", "face_x", "face_y", "face_width", "face_height"),
    *("facial_landmarks", "expression", "valence", "arousal"),
)


def _make_entry(sample_id: str, code: str, split: Split) -> Sample | Skipped:
    if code not in _CODES:
        return Skipped(sample_id, "", "its label is no code from 0 to 10")
    if not split:
        return Skipped(sample_id, "", "in neither train_set nor val_set")
    return Sample(
        Source(sample_id), "", _CODES[code], split="train" if split == "train" else "test"
    )


@functools.lru_cache(64)
def _parse_label_code(content: bytes) -> str:
    """Decode a label's .npy file. Cached, since all files of one class are identical."""
    import numpy as np

    try:
        return str(np.load(io.BytesIO(content)).item())
    except ValueError, EOFError:
        return ""


def _get_subset_name(directory: str) -> str:
    return directory.split("/")[-2]


def _iter_array_entries(tree: Tree) -> Iterator[Sample | Skipped]:
    for directory, match in tree.find(_LABEL_FILE, "annotations"):
        try:
            with open(f"{directory}/{match[0]}", "rb", buffering=0) as file:  # noqa: PTH123
                code = _parse_label_code(file.read(4096))
        except OSError as error:
            raise_if_resource_failure(f"{directory}/{match[0]}", error)
            code = ""
        yield _make_entry(
            f"{_get_subset_name(directory)}/{match['number']}",
            code,
            splits.parse_split(_get_subset_name(directory)),
        )


def _iter_table_entries(tree: Tree) -> Iterator[Sample | Skipped]:
    for table in tree.find_files(_LABEL_TABLE, _LIST_DIRECTORY):
        # Some copies of validation.csv have no header.
        for row in stream_table(table, [_COLUMNS[0], "expression"], _COLUMNS):
            name = row[_COLUMNS[0]].replace("\\", "/")
            yield _make_entry(name, row["expression"], splits.parse_split(table.stem))


def _read_affectnet(tree: Tree) -> Sheet:
    sheet = Sheet("affectnet", "affectnet", [], usual_classes=_CLASSES)
    sheet.notes.append("The test set is withheld, so the validation set is used for testing.")
    if any(tree.find(_LABEL_FILE, "annotations")):
        sheet.aligner = "cropped"
        images = tree.find(rf"(\d+){IMAGE_PATTERN}", "images")
        paths = (
            (f"{_get_subset_name(directory)}/{match[1]}", f"{directory}/{match[0]}")
            for directory, match in images
        )
        join_labels_with_paths(sheet, _iter_array_entries(tree), paths)
        splits.check_official_sizes(sheet, "AffectNet", {"train": 287_651, "test": 3_999})
    else:
        images = tree.find(f".*{IMAGE_PATTERN}", r"Manually_Annotated[^/]*/\d+")
        paths = (
            (f"{posixpath.basename(directory)}/{match[0]}", f"{directory}/{match[0]}")
            for directory, match in images
        )
        join_labels_with_paths(sheet, _iter_table_entries(tree), paths)
        sheet.notes.append("Only the manually annotated images are read.")
    if {sample.split for sample in sheet.samples} != {"train", "test"}:
        raise FerbenchError(
            f"{tree.root} lacks the labels or the images of AffectNet's training or validation "
            "set. Unpack both, and give the directory that holds them."
        )
    return sheet


AFFECTNET = Layout(
    "affectnet",
    _read_affectnet,
    f"{_LABEL_FILE}|{_LABEL_TABLE}",
    rf"((train|val)_set/annotations|{_LIST_DIRECTORY})",
    "train_set/annotations/0_exp.npy",
)
