"""Read and write manifests: tables with one row per sample."""

import csv
import difflib
import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from ferbench.core import limits
from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import Sample, Sheet, Source
from ferbench.datasets import splits
from ferbench.datasets.labels import normalize_label
from ferbench.datasets.overrides import (
    FRAME_COLUMNS,
    MISSING_VALUES,
    PARSERS,
    make_source,
    parse_boolean,
)
from ferbench.datasets.path_resolution import Locator, path_exists
from ferbench.datasets.subjects import find_case_conflicts, normalize_subject
from ferbench.datasets.unknown_subjects import find_subject_column, format_no_subjects_note
from ferbench.io import positions
from ferbench.io.files import escape_cell, write_atomically
from ferbench.io.paths import PATH_FIELDS, is_table
from ferbench.io.tables import WORKBOOK_SUFFIXES, Row, raise_if_problems, read_table

COLUMNS = tuple(
    dict.fromkeys(
        ["sample", "path", "subject", "label", "fold", *PARSERS, *PATH_FIELDS, "synthetic"]
    )
)
"""The recognized columns; any other is stored in `Sample.extra`.

``split`` and ``row`` are stored there too, unless they specify a train/validation/test split and
the rows of a pixel table.
"""

_NUMBERS = re.compile(r"[-+0-9.,;\s()\[\]]+")


def read_manifest(path: Path, require_labels: bool = True) -> Sheet:
    """Read a manifest, with one sample per row.

    Parameters
    ----------
    path : Path
        The manifest. Relative paths in it are resolved against its directory.
    require_labels : bool
        False if a ratings table will supply the labels.

    Returns
    -------
    Sheet
        The samples in row order, with notes on suspected mistakes.

    Raises
    ------
    FerbenchError
        If the manifest is invalid. The message collects the problems of all rows.
    """
    problems: list[str] = []
    required = ["path|thermal_path|sample", *(["label"] if require_labels else [])]
    rows = read_table(path, required, problems)
    check_sample_count(path, len(rows))
    directory = path.parent.resolve()
    locator = Locator(directory, (row[name] for row in rows for name in PATH_FIELDS if name in row))
    samples, has_subjects = [], any(row.get("subject") for row in rows)
    known_columns = set(COLUMNS)
    if any(is_table(row.get("path", "")) for row in rows):
        known_columns.add("row")
    extra_columns = [column for column in rows[0] if column not in known_columns]
    for row in rows:
        sample, errors = _parse_row(row, locator, require_labels, extra_columns)
        if has_subjects and not sample.subject:
            errors.insert(0, "no subject, though other rows have one (it is never guessed)")
        samples.append(sample)
        if errors:
            problems.append(f"row {row.number}: {'. '.join(errors)}")
    samples = _add_segment_ids(rows, _set_segment_offsets(samples))
    synthetic = is_synthetic(rows, problems)
    problems += _find_id_conflicts(rows, samples) + _check_paths_exist(rows, samples, directory)
    name = directory.name if path.stem.lower() == "manifest" else path.stem
    sheet = Sheet(name, "manifest", samples, synthetic=synthetic)
    if "subject" not in rows[0] and (column := find_subject_column(sheet)):
        problems.append(
            f"no column 'subject'; rename '{column}' if that is it, "
            "or add an empty column 'subject' if the people are unknown"
        )
    if not _has_paths(rows[0]):
        problems += [
            f"no column 'path'; rename '{column}' if that is it"
            for column in extra_columns
            if all(
                row[column] and path_exists(locator.resolve_path(row[column])) for row in rows[:20]
            )
        ]
    raise_if_problems(path, problems + splits.extract_split_column(sheet))
    sheet.notes += _find_likely_typos(rows[0], sheet.samples) + _check_frame_numbering(
        rows, samples
    )
    if not has_subjects:
        extra_names = ", ".join(sheet.samples[0].extra)
        remedy = (
            f"If a column ({extra_names}) identifies the subject, name it"
            if extra_names
            else "Add a column"
        )
        sheet.notes.append(
            format_no_subjects_note(f"{remedy} 'subject' for subject-independent folds.")
        )
    if locator.windows_root:
        sheet.notes.append(f"Paths under {locator.windows_root} are read from {directory}.")
    return sheet


def check_sample_count(path: Path, sample_count: int) -> None:
    """Raise `FerbenchError` if the dataset at ``path`` exceeds `limits.MAX_SAMPLES`."""
    if sample_count > limits.MAX_SAMPLES:
        raise FerbenchError(
            f"{path} has {sample_count:,} samples, over the limit of {limits.MAX_SAMPLES:,}. "
            "Use a subset."
        )


def _has_paths(row: Row) -> bool:
    return "path" in row or "thermal_path" in row


def _parse_row(
    row: Row, locator: Locator, require_labels: bool, extra_columns: list[str]
) -> tuple[Sample, list[str]]:
    """Return the row's sample and its validation errors."""
    paths = {
        name: text
        if name == "thermal_points" and _NUMBERS.fullmatch(text)
        else locator.resolve_path(text)
        for name in PATH_FIELDS
        if (text := row.get(name, "")).lower() not in MISSING_VALUES
    }
    main_field = "path" if "path" in paths else "thermal_path"
    name = row.get("sample") or (
        locator.get_sample_id(row[main_field], paths[main_field]) if main_field in paths else ""
    )
    source, errors = make_source(name, paths, row)
    subject = normalize_subject(row.get("subject", ""))
    label = normalize_label(row.get("label", ""))
    if not _has_paths(row):
        if not name:
            errors.append("no sample")
    elif main_field not in paths:
        errors.append("no path")
    if require_labels and label in MISSING_VALUES:
        quoted_label = f" ('{row['label']}')" if label else ""
        errors.append(f"no label{quoted_label}; fill it in or delete the row")
    fold = re.sub(r"^([0-9]+)\.0$", r"\1", row.get("fold", "").lower())
    extra = {column: row[column] for column in extra_columns}
    return Sample(source, subject, label, "" if fold in MISSING_VALUES else fold, extra), errors


def _set_segment_offsets(samples: list[Sample]) -> list[Sample]:
    """Default the offset to the apex where several rows are segments of one recording.

    The frames between segments may show another subject, however short the recording is.
    """
    spans = defaultdict(set)
    for source in (sample.source for sample in samples):
        spans[source.path].add((source.onset, source.apex, source.offset))

    def set_offset(source: Source) -> Source:
        if source.kind != "sequence" or source.offset or len(spans[source.path]) == 1:
            return source
        is_fixed = positions.is_fixed(source.onset) and positions.is_fixed(source.apex)
        return replace(source, offset=source.apex) if is_fixed else source

    return [replace(sample, source=set_offset(sample.source)) for sample in samples]


def _format_segment(source: Source) -> str:
    offset = f"-{source.offset}" if source.offset not in ("", source.apex) else ""
    return source.row or f"{source.onset}-{source.apex}{offset}{source.view}"


def _add_segment_ids(rows: list[Row], samples: list[Sample]) -> list[Sample]:
    """Append ``@<segment>`` to the default ids of different segments of one recording."""
    segments = defaultdict(set)
    for sample in samples:
        segments[sample.source.sample].add(_format_segment(sample.source))
    renamed = []
    for row, sample in zip(rows, samples, strict=True):
        source = sample.source
        if len(segments[source.sample]) > 1 and not row.get("sample"):
            sample_id = f"{source.sample}@{_format_segment(source)}"
            sample = replace(sample, source=replace(source, sample=sample_id))
        renamed.append(sample)
    return renamed


def _check_frame_numbering(rows: list[Row], samples: list[Sample]) -> list[str]:
    """Return a note if a zero-based frame index also matches a one-based frame file name."""
    for row, sample in zip(rows, samples, strict=True):
        for path_field, (columns, suffixes) in FRAME_COLUMNS.items():
            cells = ((name, getattr(sample.source, name)) for name in columns)
            numbers = [
                int(text)
                for name, text in cells
                if text.isdecimal() and _NUMBERS.fullmatch(row.get(name, ""))
            ]
            path = getattr(sample.source, path_field)
            names = positions.try_list_frame_names(path, suffixes) if any(numbers) else []
            for number, index in positions.match_file_numbers(numbers, names).items():
                selected = names[number] if number < len(names) else "past the end"
                return [
                    f"Frame numbers are positions from 0: {number} in row {row.number} "
                    f"is {selected}. If {names[index]} is meant, write the files' names."
                ]
    return []


def is_synthetic(rows: list[Row], problems: list[str]) -> bool:
    """Return whether any row's ``synthetic`` cell is true; append invalid cells to ``problems``."""
    synthetic = False
    for row in rows:
        if (text := row.get("synthetic", "").lower()) not in MISSING_VALUES:
            try:
                synthetic |= parse_boolean(text) == "true"
            except ValueError as error:
                problems.append(f"row {row.number}: synthetic is '{text}'; write {error}")
    return synthetic


def _find_id_conflicts(rows: list[Row], samples: list[Sample]) -> list[str]:
    """Report sample ids that are not unique, and subject ids that differ only in case."""
    problems = []
    by_id: dict[str, tuple[int, Source]] = {}
    for row, sample in zip(rows, samples, strict=True):
        number, source = by_id.setdefault(sample.source.sample, (row.number, sample.source))
        differs = source != sample.source or not _has_paths(row)
        if source.sample and row.get("sample") and number != row.number and differs:
            problems.append(f"row {row.number}: sample '{source.sample}' is also in row {number}")
    locations = (f"row {row.number}" for row in rows)
    return problems + find_case_conflicts(
        zip((sample.subject for sample in samples), locations, strict=True)
    )


def _check_paths_exist(rows: list[Row], samples: list[Sample], directory: Path) -> list[str]:
    """Report a problem if none of the recordings exists."""
    paths = [
        (row.number, path)
        for row, sample in zip(rows, samples, strict=True)
        for path in (sample.source.path, sample.source.thermal_path)
        if path
    ]
    if not paths or any(path_exists(path) for _, path in paths):
        return []
    number, path = paths[0]
    return [
        f"none of its paths exists. Row {number} resolves to {path}; "
        f"paths are relative to the manifest's directory, {directory}"
    ]


def _find_likely_typos(row: Row, samples: list[Sample]) -> list[str]:
    """Return notes on column names and rare labels that are valid but look misspelled."""
    notes = []
    absent_columns = [name for name in (*COLUMNS, "split") if name not in row]
    for column in samples[0].extra:
        matches = difflib.get_close_matches(
            column.removesuffix("_frame"), absent_columns, n=1, cutoff=0.8
        )
        if "split" in absent_columns and all(
            splits.parse_split(sample.extra[column]) for sample in samples
        ):
            matches = ["split"]
        if matches:
            notes.append(
                f"Column '{column}' is only kept as metadata; "
                f"to take effect it must be '{matches[0]}'."
            )
    counts = Counter(sample.label for sample in samples)
    common_labels = [label for label, count in counts.most_common(50) if count > 2]
    for label in sorted(label for label, count in counts.items() if count <= 2)[:50]:
        if matches := difflib.get_close_matches(label, common_labels, n=1, cutoff=0.8):
            notes.append(f"The rare label '{label}' is a class of its own; is it '{matches[0]}'?")
    return notes


def write_manifest(sheet: Sheet, path: Path) -> None:
    """Write a manifest that reads back to the same samples.

    Parameters
    ----------
    sheet : Sheet
        The samples to write.
    path : Path
        A .csv, .tsv or .xlsx file. Recording paths are written relative to its directory.

    Raises
    ------
    FerbenchError
        If ``path`` has another suffix, cannot be written or exists. An existing file is never
        replaced, since it may contain manual edits.
    """
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".xlsx"):
        raise FerbenchError(f"Name the manifest .csv, .tsv or .xlsx, not {path.name}.")
    if path.exists():
        raise FerbenchError(f"{path} exists already. Delete it or choose another name.")
    directory = path.parent.resolve()
    rows = [_format_row(sample, directory, sheet.synthetic) for sample in sheet.samples]
    editable_columns = ("subject", "onset", "apex", "rotation", "view")
    columns = [
        name
        for name in COLUMNS
        if name in editable_columns or any(row[name] not in ("", "auto") for row in rows)
    ]
    if any(sample.source.row for sample in sheet.samples):
        columns.append("row")
    if any(sample.split for sample in sheet.samples):
        columns.append("split")
    columns += dict.fromkeys(name for sample in sheet.samples for name in sample.extra)
    table = [columns, *([row.get(name, "") for name in columns] for row in rows)]
    try:
        with write_atomically(path) as temporary_path:
            if suffix in WORKBOOK_SUFFIXES:
                _write_workbook(temporary_path, table)
            else:
                # Excel needs the byte-order mark to detect UTF-8.
                with temporary_path.open("w", encoding="utf-8-sig", newline="") as file:
                    writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",")
                    writer.writerows(map(escape_cell, cells) for cells in table)
    except OSError as error:
        raise FerbenchError(f"{path} cannot be written: {error.strerror}.") from error


def _format_row(sample: Sample, directory: Path, synthetic: bool) -> dict[str, str]:
    row = vars(sample.source) | {"split": sample.split} | sample.extra
    for path_field, (columns, suffixes) in FRAME_COLUMNS.items():
        row |= positions.format_frame_cells(
            {name: row[name] for name in columns}, row[path_field], suffixes
        )
    for name in PATH_FIELDS:
        if Path(row[name]).is_absolute():
            row[name] = os.path.relpath(row[name], directory)
    annotations = {"fold": sample.fold, "synthetic": "true" if synthetic else ""}
    return row | {"subject": sample.subject, "label": sample.label} | annotations


def _write_workbook(path: Path, table: list[list[str]]) -> None:
    """Write all cells as text, so that Excel keeps leading zeros and evaluates no formulas."""
    import openpyxl

    workbook = openpyxl.Workbook()
    worksheet = workbook.active
    for row_number, cells in enumerate(table, 1):
        for column, text in enumerate(cells, 1):
            cell = worksheet.cell(row_number, column, text)
            cell.data_type, cell.number_format = "s", "@"
    worksheet.freeze_panes = "A2"
    workbook.save(path)
