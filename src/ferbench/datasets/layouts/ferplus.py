"""FER+: ten new votes for each FER2013 image (Barsoum et al. 2016)."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from ferbench.core.declarations import Layout
from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import Sample, Sheet, Skipped, Source, Split
from ferbench.datasets import splits
from ferbench.datasets.layouts import fer2013
from ferbench.datasets.layouts.label_lists import join_labels_with_paths
from ferbench.datasets.layouts.tree import Tree
from ferbench.io.large_tables import find_header
from ferbench.io.tables import Row, raise_if_problems, read_table

_VOTES_FILE = r"fer2013new\.csv"
_CLASSES = ("neutral", "happiness", "surprise", "sadness", "anger", "disgust", "fear", "contempt")
_EXCLUSION_REASONS = {
    "unknown": "most votes are for 'unknown'",
    "nf": "most votes are for 'not a face'",
}
_COLUMNS = ("usage", "image_name", *_CLASSES, *_EXCLUSION_REASONS)
_OFFICIAL_SIZES: dict[Split, int] = {"train": 25_060, "validation": 3_199, "test": 3_153}


def is_votes_table(path: Path) -> bool:
    """Return whether the file has the columns of the FER+ votes table."""
    return bool(find_header(path, ["usage", "image_name", "nf"]))


def _make_entry(sample_id: str, row: Row, problems: list[str]) -> Sample | Skipped:
    """Apply the authors' rule: drop single votes, then require more than half of the rest."""
    cells = {column: row[column].removesuffix(".0") for column in _COLUMNS[2:]}
    if not (split := splits.parse_split(row["usage"])):
        problems.append(f"row {row.number}: Usage is '{row['usage']}'")
    if invalid_columns := [column for column, text in cells.items() if not text.isdecimal()]:
        problems.append(
            f"row {row.number}: {invalid_columns[0]} is '{row[invalid_columns[0]]}', "
            "not a count of votes"
        )
    if invalid_columns or not row["image_name"]:
        return Skipped(sample_id, "", "excluded by the authors of FER+")
    votes = {column: int(text) if int(text) > 1 else 0 for column, text in cells.items()}
    label = max(votes, key=votes.__getitem__)
    if 2 * votes[label] <= sum(votes.values()):
        return Skipped(sample_id, "", "no class has a majority of the votes")
    if label in _EXCLUSION_REASONS:
        return Skipped(sample_id, "", _EXCLUSION_REASONS[label])
    return Sample(Source(sample_id), "", label, split=split)


def _join_by_row(
    sheet: Sheet, rows: list[Row], entries: list[Sample | Skipped], table: Path
) -> None:
    table_samples = fer2013.read_table_samples(table)
    if [splits.parse_split(row["usage"]) for row in rows] != [
        table_sample.split for table_sample in table_samples
    ]:
        raise FerbenchError(
            f"The {len(rows):,} rows of votes and the {len(table_samples):,} of {table} differ in "
            "number or in Usage. They are joined by row: use both unmodified."
        )
    agreement_count = 0
    for entry, table_sample in zip(entries, table_samples, strict=True):
        if isinstance(entry, Skipped):
            sheet.skipped.append(replace(entry, path=table_sample.source.path))
        else:
            sheet.samples.append(replace(table_sample, label=entry.label))
            agreement_count += entry.label == table_sample.label
    if 3 * agreement_count < len(sheet.samples):
        sheet.notes.append(
            f"Only {agreement_count:,} of {len(sheet.samples):,} labels agree with those of "
            f"{table.name}, which is near chance. "
            "The tables are joined by row: has one been sorted?"
        )


def read_votes(path: Path, tree: Tree) -> Sheet:
    """Read the FER+ votes and join them with FER2013's images.

    Parameters
    ----------
    path : Path
        The votes table.
    tree : Tree
        Contains FER2013's pixel table, or the images that the authors' script extracts from it.

    Returns
    -------
    Sheet
        The samples with a majority label.
    """
    problems: list[str] = []
    rows = read_table(path, _COLUMNS, problems)
    entries = [
        _make_entry(fer2013.format_row_id(index), row, problems) for index, row in enumerate(rows)
    ]
    names = [row["image_name"].lower() for row in rows]
    # Four names are out of order in the original table.
    if 100 * sum(previous > current for previous, current in pairwise(filter(None, names))) > len(
        rows
    ):
        problems.append("it has been sorted, but is joined by row: keep the original order")
    raise_if_problems(path, problems)
    sheet = Sheet("ferplus", "ferplus", [], aligner="cropped")
    if table := fer2013.find_table(tree):
        _join_by_row(sheet, rows, entries, table)
    elif files := {
        match[0].lower(): f"{directory}/{match[0]}"
        for directory, match in tree.find(r"fer\d+\.png")
    }:
        paths = (
            (fer2013.format_row_id(index), files[name])
            for index, name in enumerate(names)
            if name in files
        )
        join_labels_with_paths(sheet, entries, paths)
    else:
        raise FerbenchError(
            f"{path} has only votes. Put fer2013.csv beside it. Class directories of FER2013 "
            "cannot be used, since their file names do not identify the row."
        )
    splits.check_official_sizes(sheet, "FER+", _OFFICIAL_SIZES)
    return sheet


def _read_ferplus(tree: Tree) -> Sheet:
    return read_votes(tree.find_files(_VOTES_FILE)[0], tree)


FERPLUS = Layout("ferplus", _read_ferplus, _VOTES_FILE, example="fer2013new.csv", aliases=["fer+"])
