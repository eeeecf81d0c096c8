"""One directory of images or videos per class, optionally under train, validation and test."""

import posixpath
import re
import unicodedata
from collections import defaultdict

from PIL import Image

from ferbench.core.declarations import Layout
from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import Sample, Sheet, Source
from ferbench.datasets import splits
from ferbench.datasets.labels import EXPRESSIONS, normalize_label
from ferbench.datasets.layouts.tree import IMAGE_PATTERN, VIDEO_PATTERN, Tree
from ferbench.datasets.unknown_subjects import format_no_subjects_note
from ferbench.io.failures import raise_if_resource_failure
from ferbench.io.paths import is_image, is_video

_MAX_SIZE_PROBES = 200
_MAX_CROP_SIDE = 128
"""Square images with at most this side length in pixels are treated as face crops."""


def _find_class_directories(tree: Tree) -> tuple[str, list[str]]:
    """Return the dataset root and its class directories; empty unless they share that root."""
    media_directories = [
        directory
        for directory, names in tree.folders.items()
        if directory != tree.root.as_posix()
        and any(is_image(name) or is_video(name) for name in names)
    ]
    split_directories = [
        directory for directory in media_directories if splits.parse_split(directory.split("/")[-2])
    ]
    roots = {directory.rsplit("/", 2)[0] for directory in split_directories}
    if len(roots) == 1 and f"{min(roots)}/".startswith(f"{tree.root.as_posix()}/"):
        return roots.pop(), split_directories
    roots = set(map(posixpath.dirname, media_directories))
    if len(roots) == 1 and not any(
        splits.parse_split(posixpath.basename(directory)) for directory in media_directories
    ):
        return roots.pop(), media_directories
    return "", []


def _are_expressions(labels: set[str]) -> bool:
    return 2 * len(labels.intersection(EXPRESSIONS)) >= max(len(labels), 3)


def has_class_directories(tree: Tree) -> bool:
    """Return whether the directories denote classes rather than subjects.

    They do if their names are expressions, or if every split has the same names.
    """
    labels_by_split = defaultdict(set)
    for directory in _find_class_directories(tree)[1]:
        parent, name = posixpath.split(directory)
        labels_by_split[parent].add(normalize_label(name))
    labels = set().union(*labels_by_split.values())
    return _are_expressions(labels) or (
        len(labels_by_split) > 1
        and all(split_labels == labels for split_labels in labels_by_split.values())
    )


def _read_class_directories(tree: Tree) -> Sheet:
    root, directories = _find_class_directories(tree)
    if not directories:
        raise FerbenchError(
            f"{tree.root} does not hold class directories side by side, each with its images or "
            "videos. Give a pattern such as '{label}/{subject}/*.jpg'."
        )
    sheet = Sheet(tree.root.name, "folders", [])
    for directory in directories:
        relative_path = directory[len(root) + 1 :]
        split, _, label = relative_path.rpartition("/")
        label = normalize_label(label)
        for name in tree.folders[directory]:
            if is_image(name) or is_video(name):
                sample_id = unicodedata.normalize("NFC", f"{relative_path}/{name}")
                source = Source(
                    sample_id, f"{directory}/{name}", "still" if is_image(name) else "sequence"
                )
                sheet.samples.append(Sample(source, "", label, split=splits.parse_split(split)))
    labels = {sample.label for sample in sheet.samples}
    pattern_prefix = f"{root}/{{split}}" if sheet.samples[0].split else root
    if not _are_expressions(labels):
        sheet.notes.append(
            f"The directories {', '.join(sorted(labels)[:5])} are taken as classes. "
            "If they are people, give a pattern or a manifest."
        )
    remedy = (
        "If the names include the subject, give a pattern: "
        f"'{pattern_prefix}/{{label}}/{{subject}}_*'."
    )
    sheet.notes.append(format_no_subjects_note(_describe_shared_prefixes(sheet) + remedy))
    _detect_face_crops(sheet)
    return sheet


def _describe_shared_prefixes(sheet: Sheet) -> str:
    """Return a hint if file name prefixes recur across classes, as subject ids would."""
    labels_by_prefix = defaultdict(set)
    for sample in sheet.samples:
        if prefix := re.match(r"([^_ -]+)[_ -]", posixpath.basename(sample.source.sample)):
            labels_by_prefix[prefix[1]].add(sample.label)
    shared = sorted(prefix for prefix, labels in labels_by_prefix.items() if len(labels) > 1)
    if len(shared) < 3 or 2 * len(shared) < len(labels_by_prefix):
        return ""
    return f"Names that start with {', '.join(shared[:3])} occur in several classes. "


def _detect_face_crops(sheet: Sheet) -> None:
    """Set the default aligner from the header sizes of evenly spaced images."""
    if any(sample.source.kind != "still" for sample in sheet.samples):
        return
    sizes = set()
    for sample in sheet.samples[:: len(sheet.samples) // _MAX_SIZE_PROBES + 1]:
        try:
            with Image.open(sample.source.path) as image:
                sizes.add(image.size)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise_if_resource_failure(sample.source.path, error)
            continue  # Reading the sample reports it.
    if len(sizes) != 1 or len(sides := set(sizes.pop())) != 1:
        return
    side = sides.pop()
    if side <= _MAX_CROP_SIDE:
        sheet.aligner = "cropped"
        sheet.notes.append(
            f"The images are {side} x {side} pixels, so they are taken as face crops. "
            "To search them for faces, set aligner to mesh."
        )
    elif side <= 2 * _MAX_CROP_SIDE:
        sheet.notes.append("If the images are cropped to the face, set aligner to cropped.")


FOLDERS = Layout(
    "folders",
    _read_class_directories,
    f".*(?:{IMAGE_PATTERN}|{VIDEO_PATTERN})",
    example="train/happy/1.jpg",
)
