"""Reading and validation of the prediction files that ``ferbench score`` is given."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product, zip_longest
from pathlib import Path

import pandas as pd

from ferbench.core import limits
from ferbench.core.errors import FerbenchError
from ferbench.datasets.labels import find_abbreviations
from ferbench.datasets.manifest import is_synthetic
from ferbench.datasets.subjects import find_case_conflicts, get_subject_key
from ferbench.evaluation.prediction_files import (
    SCORE_PREFIX,
    get_class_key,
    get_top_class,
    normalize_row,
    parse_class_scores,
    read_predictions,
)
from ferbench.io.tables import Row, raise_if_problems, read_table
from ferbench.report.outcomes import Outcome, index_by_sample

MAX_METHODS = 50

_NATIVE_COLUMNS = ("sample", "subject", "fold", "label", "predicted", "group")
"""The columns of a ``predictions.tsv`` that ferbench wrote, without the class scores."""


@dataclass
class Submission:
    """The prediction rows of one method. A column that the file lacks is empty in every row."""

    name: str
    path: Path
    rows: list[dict[str, str]]
    synthetic: bool
    codes: dict[str, str]
    """Maps each abbreviation in the file to the class name that replaced it."""

    def has_column(self, column: str) -> bool:
        return bool(self.rows[0][column])

    @cached_property
    def predicted_rows(self) -> list[dict[str, str]]:
        return [row for row in self.rows if row["predicted"]]

    @cached_property
    def outcome(self) -> Outcome:
        numbered = enumerate(self.predicted_rows)
        return Outcome.of(
            [row | {"sample": row["sample"] or str(index)} for index, row in numbered]
        )

    @cached_property
    def fold_codes(self) -> pd.Series:
        """An integer code for each sample's fold, indexed by sample id."""
        return self.outcome.table["fold"].astype("category").cat.codes.astype(int)

    @property
    def shares_subjects(self) -> bool | None:
        """Whether the folds are known to share subjects; None without a subject column."""
        return bool(self.shared_subjects) if self.has_column("subject") else None

    @cached_property
    def shared_subjects(self) -> list[str] | None:
        """The subjects in more than one fold; None without a subject or a fold column."""
        if not (self.has_column("subject") and self.has_column("fold")):
            return None
        folds = index_by_sample(self.rows, ("subject", "fold")).groupby("subject")["fold"].nunique()
        return folds.index[folds > 1].tolist()


def read_submissions(paths: Sequence[Path]) -> list[Submission]:
    """Read and validate prediction files. Invalid or inconsistent ones raise `FerbenchError`.

    Parameters
    ----------
    paths : Sequence[Path]
        The prediction tables.

    Returns
    -------
    list[Submission]
        One uniquely named submission per file, or per value of a file's ``method`` column.
    """
    submissions = [submission for path in paths for submission in _read_file(path)]
    _disambiguate_names(submissions)
    if len(submissions) > 1:
        _check_comparable(submissions)
    return submissions


def _disambiguate_names(submissions: list[Submission]) -> None:
    """Prefix duplicate names with the last path component that differs, or else a number."""
    by_name = defaultdict(list)
    for submission in submissions:
        by_name[submission.name].append(submission)
    for duplicates in (group for group in by_name.values() if len(group) > 1):
        paths = [submission.path.resolve() for submission in duplicates]
        levels = [
            *zip_longest(*([path.stem, *path.parent.parts[::-1]] for path in paths), fillvalue="")
        ]
        prefixes = next((level for level in levels if len(set(level)) == len(paths)), None)
        for submission, prefix in zip(
            duplicates, prefixes or range(1, len(paths) + 1), strict=True
        ):
            submission.name = f"{prefix}/{submission.name}"
    if len({submission.name for submission in submissions}) < len(submissions):
        _disambiguate_names(submissions)


def _read_file(path: Path) -> Iterator[Submission]:
    problems: list[str] = []
    table, columns = read_predictions(path, "label", problems)
    has_native_columns = (
        tuple(name for name in table[0] if not name.startswith(SCORE_PREFIX)) == _NATIVE_COLUMNS
    )
    scores = [{}] * len(table) if "predicted" in columns else parse_class_scores(table, problems)
    class_rows = _read_sibling_classes(path)
    methods: dict[str, list[dict[str, str]]] = defaultdict(list)
    first_seen: dict[tuple[str, str], int] = {}
    subjects = []
    parsed_rows = [normalize_row(row, columns) for row in table]
    labels = {get_class_key(cell): cell for cell in {cells["label"] for cells in parsed_rows}}
    for row, cells, row_scores in zip(table, parsed_rows, scores, strict=True):
        if top_class := get_top_class(row_scores):
            cells["predicted"] = labels.get(top_class, top_class)
        # In an external file, `group` may have another meaning, such as patients and controls.
        cells["group"] = row.get("group", "") if class_rows or has_native_columns else ""
        subjects.append((cells["subject"], f"row {row.number}"))
        problems += [
            f"row {row.number} has no {column}"
            for column in columns
            if column != "predicted" and not cells[column]
        ]
        first_row_number = first_seen.setdefault((cells["method"], cells["sample"]), row.number)
        if cells["sample"] and first_row_number != row.number:
            problems.append(
                f"row {row.number} repeats the sample '{cells['sample']}' of row "
                f"{first_row_number}; remove one, or distinguish them in a 'method' column"
            )
        methods[cells["method"]].append(cells)
    synthetic = is_synthetic(table + class_rows, problems)
    raise_if_problems(path, problems + find_case_conflicts(subjects))
    for method, rows in methods.items():
        # Map all spellings of one subject id to the first in sorted order.
        spellings = {
            get_subject_key(subject): subject
            for subject in sorted({row["subject"] for row in rows}, reverse=True)
        }
        for cells in rows:
            cells["subject"] = spellings[get_subject_key(cells["subject"])]
        codes = find_abbreviations(
            {row[column] for row in rows for column in ("label", "predicted")}
        )
        for cells, column in product(rows, ("label", "predicted")):
            cells[column] = codes.get(cells[column], cells[column])
        raise_if_problems(path, [*_validate_classes(rows)])
        name = method or (path.resolve().parent.name if class_rows else path.stem)
        yield Submission(name, path, rows, synthetic, codes)


def _validate_classes(rows: list[dict[str, str]]) -> Iterator[str]:
    """Yield an error message if the label and predicted columns cannot hold the same classes."""
    labels, predictions = ({row[name] for row in rows} - {""} for name in ("label", "predicted"))
    if len(labels | predictions) > limits.MAX_CLASSES:
        yield (
            f"label and predicted hold {len(labels | predictions)} different values, over the "
            f"limit of {limits.MAX_CLASSES} classes; give class names, not scores or probabilities"
        )
    elif not predictions:
        yield "the column 'predicted' is empty"
    elif labels.isdisjoint(predictions):
        yield (
            f"no prediction (such as '{min(predictions)}') is one of the labels (such as "
            f"'{min(labels)}'); write both columns with the same class names"
        )


def _read_sibling_classes(path: Path) -> list[Row]:
    """Read the ``classes.tsv`` next to a run's ``predictions.tsv``; it has the warning flags."""
    classes_path = path.with_name("classes.tsv")
    return (
        read_table(classes_path)
        if path.name == "predictions.tsv" and classes_path.is_file()
        else []
    )


def _check_comparable(submissions: list[Submission]) -> None:
    """Raise `FerbenchError` unless the submissions can be compared sample by sample."""
    if len(submissions) > MAX_METHODS:
        raise FerbenchError(
            f"There are {len(submissions)} methods, over the limit of {MAX_METHODS}."
        )
    first_values: dict[tuple[str, str], tuple[str, str]] = {}
    for submission in submissions:
        if not submission.has_column("sample"):
            raise FerbenchError(f"{submission.path} needs a column 'sample' for a comparison.")
        for column in filter(submission.has_column, ("subject", "label")):
            for row in submission.rows:
                name, first_value = first_values.setdefault(
                    (row["sample"], column), (submission.name, row[column])
                )
                if row[column] != first_value:
                    raise FerbenchError(
                        f"The sample '{row['sample']}' has the {column} '{first_value}' in "
                        f"{name} and '{row[column]}' in {submission.name}: they cannot be compared."
                    )
