"""Parsing the columns and class scores of prediction tables from external programs."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from ferbench.datasets.labels import normalize_label
from ferbench.datasets.overrides import MISSING_VALUES
from ferbench.datasets.subjects import normalize_subject
from ferbench.io.tables import Row, read_table

COLUMN_ALIASES = {
    "label": "label|actual|true|truth|true_label|y_true|ground_truth|target",
    "predicted": "predicted|prediction|pred|predicted_label|y_pred",
    "subject": "subject|subject_id|participant|person|actor",
    "sample": "sample|sample_id|path|file|filename|id",
    "fold": "fold",
    "method": "method|model",
}
SCORE_PREFIX = "score_"


def read_predictions(
    path: Path, required_column: str, problems: list[str]
) -> tuple[list[Row], dict[str, str]]:
    """Read a table of predictions, and identify its columns.

    Parameters
    ----------
    path : Path
        The table. It must have predicted labels or score columns.
    required_column : str
        The key of `COLUMN_ALIASES` that the table must also have.
    problems : list[str]
        Descriptions of malformed rows are appended to it.

    Returns
    -------
    rows : list[Row]
    columns : dict[str, str]
        The file's name for each key of `COLUMN_ALIASES` that it has. Optional columns without
        values are omitted.
    """
    table = read_table(
        path,
        (COLUMN_ALIASES[required_column], f"{COLUMN_ALIASES['predicted']}|{SCORE_PREFIX}*"),
        problems,
    )
    columns = {
        column: name
        for column, aliases in COLUMN_ALIASES.items()
        if (name := next((alias for alias in aliases.split("|") if alias in table[0]), None))
        and (column in (required_column, "predicted") or any(row[name] for row in table))
    }
    return table, columns


@lru_cache(1024)
def _normalize_name(text: str) -> str:
    # A column of codes with a missing value is written by pandas as 3.0 instead of 3.
    code = re.fullmatch(r"(-?\d{1,9})([.,]0+)?", text)
    name = str(int(code[1])) if code else normalize_label(text)
    return "" if name in MISSING_VALUES else name


@lru_cache(1024)
def _normalize_subject(text: str) -> str:
    return re.sub(r"^([0-9]+)[.,]0$", r"\1", normalize_subject(text))


def normalize_row(row: Row, columns: dict[str, str]) -> dict[str, str]:
    """Return a row's cell for every key of `COLUMN_ALIASES`.

    Parameters
    ----------
    row, columns : Row, dict[str, str]
        A row and the columns from `read_predictions`.

    Returns
    -------
    dict[str, str]
        Classes, folds and subjects have canonical spellings. Absent columns are empty.
    """
    cells = {column: row[columns[column]] if column in columns else "" for column in COLUMN_ALIASES}
    for column in ("label", "predicted", "fold"):
        cells[column] = _normalize_name(cells[column])
    cells["subject"] = _normalize_subject(cells["subject"])
    return cells


@lru_cache(1024)
def get_class_key(name: str) -> str:
    """Normalise a class name, so that its spellings in a dataset, cell and header are equal."""
    return _normalize_name(re.sub(r"(?<=\S)[\s_-]+", " ", name))


def _parse_row_scores(row: Row, columns: Sequence[str], problems: list[str]) -> list[float]:
    if all(row[column].lower() in MISSING_VALUES for column in columns):
        return []
    values = []
    for column in columns:
        text = row[column].replace(",", ".").replace("\N{MINUS SIGN}", "-")
        try:
            values.append(float(text.removesuffix("%")))
        except ValueError:
            values.append(math.nan)
        # The logarithm of a probability of 0 is the one infinity that is a score.
        if not values[-1] < math.inf:
            problems.append(f"row {row.number}: '{row[column]}' under '{column}' is not a number")
            return []
    return values if max(values) > -math.inf else []


def _has_sum(expected_sum: int, values: list[float]) -> bool:
    """Test for non-negative values with this sum, allowing for rounding to two decimals."""
    return min(values) >= 0 and abs(sum(values) / expected_sum - 1) <= 0.005 * len(values) + 1e-9


def parse_class_scores(table: Sequence[Row], problems: list[str]) -> list[dict[str, float]]:
    """Convert a table's score columns to probabilities.

    The majority of rows determines whether the scores are probabilities, percentages or logits, so
    that an error in one row is reported and affects no other row.

    Parameters
    ----------
    table : Sequence[Row]
        At least one row. The score columns start with `SCORE_PREFIX`.
    problems : list[str]
        Descriptions of invalid scores are appended to it.

    Returns
    -------
    list[dict[str, float]]
        Each row's probabilities by `get_class_key`; empty for a row without valid scores.
    """
    columns = [column for column in table[0] if column.startswith(SCORE_PREFIX)]
    names = [get_class_key(column.removeprefix(SCORE_PREFIX)) for column in columns]
    if len(set(names)) < len(names):
        problems.append(f"two of the columns {', '.join(columns)} are for one class; keep one")
    elif len(columns) == 1:
        problems.append(f"'{columns[0]}' is the only score; give a column for each class")
        columns = []
    parsed_rows = [_parse_row_scores(row, columns, problems) for row in table]
    scored_rows = [values for values in parsed_rows if values]
    majority_sums = (
        n
        for n in (1, 100)
        if 2 * sum(_has_sum(n, row_values) for row_values in scored_rows) > len(scored_rows)
    )
    expected_sum = next(majority_sums, 0)
    if (
        scored_rows
        and not expected_sum
        and all(0 <= value <= 1 for row_values in scored_rows for value in row_values)
    ):
        problems.append(
            "the scores lie between 0 and 1, but do not sum to 1 in a row; give the probabilities "
            "of all classes, or logits"
        )
    scores = []
    for row, values in zip(table, parsed_rows, strict=True):
        if values and not expected_sum:
            maximum = max(values)
            values = [math.exp(value - maximum) for value in values]
        elif values and not _has_sum(expected_sum, values):
            problems.append(
                f"row {row.number}: the scores are not probabilities that sum to {expected_sum}, "
                f"unlike those of other rows; they sum to {sum(values):.4g}"
            )
            values = []
        total = sum(values)
        scores.append({name: n / total for name, n in zip(names, values, strict=False)})
    return scores


def get_top_class(scores: dict[str, float]) -> str:
    """Return the class with the highest score, the alphabetically first in a tie, or "" if none."""
    return max(sorted(scores), key=scores.__getitem__, default="")
