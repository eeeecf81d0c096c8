"""Build a dataset's sample sheet from its settings, without decoding images."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ferbench.core import config, limits
from ferbench.core.declarations import Layout
from ferbench.core.errors import FerbenchError, format_suggestion
from ferbench.core.sheet import Sheet, Skipped, Source
from ferbench.datasets import ratings
from ferbench.datasets.duplicates import drop_duplicates, get_recording_path
from ferbench.datasets.labels import normalize_label
from ferbench.datasets.layouts.detection import read_directory, read_official_table
from ferbench.datasets.manifest import check_sample_count, read_manifest
from ferbench.datasets.overrides import PARSERS, make_source
from ferbench.datasets.path_resolution import path_exists
from ferbench.datasets.relabelling import apply_label_map
from ferbench.datasets.splits import normalize_split
from ferbench.io.paths import PATH_FIELDS, is_image, is_video
from ferbench.io.tables import TABLE_SUFFIXES
from ferbench.registry.catalogue import Registry

SYNTHETIC_MARKER = "SYNTHETIC.txt"
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".rar", ".7z")


def read_dataset(settings: config.Dataset, layouts: Sequence[Layout] = ()) -> Sheet:
    """Read a dataset directory or manifest.

    Parameters
    ----------
    settings : config.Dataset
        The dataset's configuration.
    layouts : Sequence[Layout]
        The candidate layouts. Empty selects the built-in ones.

    Returns
    -------
    Sheet
        The samples sorted by id, and the skipped entries with their reasons.

    Raises
    ------
    FerbenchError
        If the dataset cannot be read or is unusable for classification.
    """
    path, layout = _resolve_path_and_layout(settings)
    sheet = _read_sheet(
        path, layout, layouts or Registry.from_builtins().layouts, settings.ratings is None
    )
    check_sample_count(path, len(sheet.samples))
    sheet.synthetic = sheet.synthetic or _is_marked_synthetic(path, sheet)
    if settings.ratings:
        ratings.apply_ratings(sheet, settings.ratings.expanduser())
        sheet.usual_classes = ratings.CLASSES
    apply_label_map(sheet, settings.labels)
    normalize_split(sheet)
    drop_duplicates(sheet)
    _filter_classes(sheet, settings.classes)
    sheet.samples.sort(key=lambda sample: sample.source.sample)
    sheet.skipped.sort(key=lambda skipped: (skipped.sample, skipped.path, skipped.reason))
    _check_usable(path, sheet)
    sheet.name = re.sub(r"[^\w-]+", "_", sheet.name).strip("_-") or "data"
    sheet.people = settings.people or sheet.people
    sheet.published_as = settings.published_as or sheet.published_as
    return sheet


def describe_path(path: str | Path, **overrides: object) -> Source:
    """Build the `Source` of a single recording.

    Parameters
    ----------
    path : str | Path
        A video, a frame directory or a still image.
    **overrides : object
        Values by manifest column. None and empty strings are ignored.

    Returns
    -------
    Source
        The source, with absolute paths.
    """
    settings = {name: str(value) for name, value in overrides.items() if value not in (None, "")}
    sample = settings.pop("sample", str(path))
    for name in settings.keys() - {*PARSERS, *PATH_FIELDS}:
        known = [*PARSERS, *PATH_FIELDS[1:]]
        raise FerbenchError(f"Unknown setting '{name}': {format_suggestion(name, known)}")
    paths = {
        name: str(Path(text).expanduser().absolute())
        for name, text in (settings | {"path": str(path)}).items()
        if name in PATH_FIELDS
    }
    source, problems = make_source(sample, paths, settings)
    if problems:
        raise FerbenchError(f"{path}: {'; '.join(problems)}")
    return source


def _resolve_path_and_layout(settings: config.Dataset) -> tuple[Path, str | None]:
    """Return the dataset's path and layout, splitting off a pattern at the end of the path."""
    if settings.path is None:
        raise FerbenchError("The dataset has no path. Give a directory or a manifest.")
    path, layout = settings.path.expanduser().absolute(), settings.layout
    if re.search(r"\{(subject|label)\}", str(path)) and not layout and not path_exists(str(path)):
        pattern_start = next(
            index for index, part in enumerate(path.parts) if re.search(r"[{*]", part)
        )
        path, layout = Path(*path.parts[:pattern_start]), "/".join(path.parts[pattern_start:])
    if not path_exists(str(path)):
        raise FerbenchError(f"{path} does not exist. Give a dataset's directory or a manifest.")
    return path, layout


def _read_sheet(
    path: Path, layout: str | None, layouts: Sequence[Layout], require_labels: bool
) -> Sheet:
    as_manifest = layout is None or layout.lower() == "manifest"
    if path.is_dir():
        manifests = [path / f"manifest{suffix}" for suffix in TABLE_SUFFIXES]
        manifests = [table for table in manifests if as_manifest and table.is_file()]
        if len(manifests) > 1:
            names = " and ".join(table.name for table in manifests)
            raise FerbenchError(f"{path} holds {names}. Name the one to read.")
        return (
            read_manifest(manifests[0], require_labels)
            if manifests
            else read_directory(path.resolve(), layout, layouts)
        )
    if path.suffix.lower() in _ARCHIVE_SUFFIXES:
        raise FerbenchError(f"{path} is an archive. Unpack it and give the directory.")
    if is_image(path.name) or is_video(path.name):
        raise FerbenchError(
            f"{path} is one recording, not a dataset. Give a directory or a manifest, "
            "or label it with `ferbench predict`."
        )
    if sheet := read_official_table(path, layout):
        return sheet
    if not as_manifest:
        raise FerbenchError(f"The layout '{layout}' describes a directory, but {path} is a file.")
    return read_manifest(path, require_labels)


def _is_marked_synthetic(path: Path, sheet: Sheet) -> bool:
    """Return whether `SYNTHETIC_MARKER` is in or above the dataset, or above any recording."""
    visited = set()
    recording_directories = {
        posixpath.dirname(get_recording_path(sample)) for sample in sheet.samples
    }
    for directory in (path.resolve().as_posix(), *recording_directories):
        while directory not in visited:
            if path_exists(f"{directory.rstrip('/')}/{SYNTHETIC_MARKER}"):
                return True
            visited.add(directory)
            directory = posixpath.dirname(directory)
    return False


def _filter_classes(sheet: Sheet, classes: Sequence[str] | None) -> None:
    present = sorted({sample.label for sample in sheet.samples})
    requested = [normalize_label(label) for label in classes or ()]
    if requested == ["all"] or not present:
        return
    if absent := [label for label in requested if label not in present]:
        raise FerbenchError(
            "; ".join(
                f"classes: no sample is labelled '{label}': {format_suggestion(label, present)}"
                for label in absent
            )
        )
    selected = set(requested or sheet.usual_classes or present)
    sheet.skipped += [
        Skipped(
            sample.source.sample,
            get_recording_path(sample),
            f"class {sample.label} is not among the chosen classes",
        )
        for sample in sheet.samples
        if sample.label not in selected
    ]
    sheet.samples = [sample for sample in sheet.samples if sample.label in selected]


def _check_usable(path: Path, sheet: Sheet) -> None:
    for first, second in zip(sheet.samples, sheet.samples[1:], strict=False):
        if first.source.sample == second.source.sample:
            raise FerbenchError(
                f"{get_recording_path(first)} and {get_recording_path(second)} are both sample "
                f"'{first.source.sample}', but differ. "
                "Give a directory with one copy of the dataset."
            )
    for text in map(get_recording_path, sheet.samples):
        # Python decodes a file name's non-UTF-8 bytes to these surrogates.
        if re.search("[\udc80-\udcff]", text):
            raise FerbenchError(f"The file name {text!a} is not UTF-8: rename it.")
    subjects = {sample.subject for sample in sheet.samples}
    labels = {sample.label for sample in sheet.samples}
    problems = [] if subjects else ["no samples"]
    if len(subjects) == 1 and sheet.has_subjects:
        problems.append(
            f"one subject only ({subjects.pop()}): subject-independent testing needs two or more"
        )
    if len(labels) == 1:
        problems.append(f"one class only ({labels.pop()}): recognition needs two or more")
    if len(labels) > limits.MAX_CLASSES:
        problems.append(
            f"{len(labels)} classes, over the limit of {limits.MAX_CLASSES}: "
            "is label the right column?"
        )
    if problems:
        reasons = Counter(skipped.reason for skipped in sheet.skipped).most_common(5)
        exclusion_summary = "".join(
            f"\n  left out: {count} x {reason}" for reason, count in reasons
        )
        raise FerbenchError(f"{path} has {'; and '.join(problems)}.{exclusion_summary}")
