"""Label and select samples by rated intensity, as Wang et al. 2014 did for NVIE."""

from collections import defaultdict
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from pathlib import Path

from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import Sample, Sheet, Skipped
from ferbench.datasets.duplicates import get_recording_path
from ferbench.datasets.labels import EXPRESSIONS, normalize_label
from ferbench.datasets.overrides import MISSING_VALUES
from ferbench.datasets.path_resolution import path_exists
from ferbench.io.tables import Row, raise_if_problems, read_table

CLASSES = ("disgust", "fear", "happiness")
"""The expressions used in the paper."""

MeanRatings = dict[str, Decimal]


def read_ratings(path: Path) -> dict[str, MeanRatings]:
    """Read a ratings table and average it over raters.

    Decimal arithmetic preserves ties and means of exactly 1.

    Parameters
    ----------
    path : Path
        A table with one row per sample and rater, a ``sample`` or ``path`` column, and one column
        per expression with intensities from 0 to 2.

    Returns
    -------
    dict[str, MeanRatings]
        The mean intensity by sample id and expression.
    """
    problems: list[str] = []
    rows = read_table(path, ["sample|path"], problems)
    key = "sample" if "sample" in rows[0] else "path"
    columns = {
        name: normalize_label(name) for name in rows[0] if normalize_label(name) in EXPRESSIONS
    }
    if len(set(columns.values())) < max(len(columns), 2):
        raise FerbenchError(
            f"{path} needs one column for each rated expression, such as happiness, fear and "
            f"disgust. It has {', '.join(rows[0])}."
        )
    rows_by_sample: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row[key]:
            rows_by_sample[row[key].replace("\\", "/")].append(row)
        else:
            problems.append(f"row {row.number}: no {key}")
    means = {
        sample: {
            name: _average_ratings(rater_rows, column, problems) for column, name in columns.items()
        }
        for sample, rater_rows in rows_by_sample.items()
    }
    raise_if_problems(path, problems)
    return means


def _average_ratings(rows: list[Row], column: str, problems: list[str]) -> Decimal:
    """Average the non-missing ratings in ``column``; at least one is required."""
    rated_rows = [row for row in rows if row[column].lower() not in MISSING_VALUES] or rows[:1]
    total = Decimal(0)
    for row in rated_rows:
        if (value := _parse_intensity(row[column])) is None:
            problems.append(
                f"row {row.number}: {column} is '{row[column]}'; write a number from 0 to 2"
            )
        else:
            total += value
    return total / len(rated_rows)


def _parse_intensity(text: str) -> Decimal | None:
    try:
        value = Decimal(text.replace(",", "."))
        return value if 0 <= value <= 2 else None
    except InvalidOperation:
        return None


def _get_exclusion_reason(
    sample: Sample, means: MeanRatings | None, required_fields: list[str]
) -> str | None:
    if means is None:
        return "not in the ratings table"
    highest = max(means.values())
    if highest <= 1:
        return "no mean rating above 1"
    if list(means.values()).count(highest) > 1:
        return "a tie for the highest mean rating"
    if not all(path_exists(getattr(sample.source, field)) for field in required_fields):
        return "lacks the visible or the thermal recording"
    return None


def apply_ratings(sheet: Sheet, path: Path) -> None:
    """Label each sample with the expression of its highest mean rating.

    A sample is kept only if that mean exceeds 1 and is not tied. If the dataset has both visible
    and thermal recordings, the sample must have both.

    Parameters
    ----------
    sheet : Sheet
        Modified in place.
    path : Path
        The ratings table; see `read_ratings`.
    """
    ratings = read_ratings(path)
    if ratings.keys().isdisjoint(sample.source.sample for sample in sheet.samples):
        raise FerbenchError(
            f"{path} rates none of the samples: it has ids such as '{next(iter(ratings))}', "
            f"and the dataset has ids such as '{sheet.samples[0].source.sample}'."
        )
    required_fields = [
        field
        for field in ("path", "thermal_path")
        if any(getattr(sample.source, field) for sample in sheet.samples)
    ]
    if len(required_fields) == 1:
        sheet.notes.append(
            "The dataset has one modality, so samples need not have both recordings."
        )
        required_fields = []
    if unknown_ids := sorted(ratings.keys() - {sample.source.sample for sample in sheet.samples}):
        sheet.notes.append(
            f"{len(unknown_ids)} rated ids match no sample, such as '{unknown_ids[0]}'."
        )
    if unrated_classes := [name for name in CLASSES if name not in next(iter(ratings.values()))]:
        sheet.notes.append(f"The ratings have no column for {' or '.join(unrated_classes)}.")
    kept = []
    for sample in sheet.samples:
        name = sample.source.sample
        if reason := _get_exclusion_reason(sample, ratings.get(name), required_fields):
            sheet.skipped.append(Skipped(name, get_recording_path(sample), reason))
        else:
            kept.append(replace(sample, label=max(ratings[name], key=ratings[name].__getitem__)))
    sheet.samples = kept
