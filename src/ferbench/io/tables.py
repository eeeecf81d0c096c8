"""Reading user tables: CSV with commas, semicolons or tabs, and Excel workbooks."""

import csv
import datetime
import difflib
import fnmatch
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from ferbench.core import limits
from ferbench.core.errors import FerbenchError
from ferbench.io.files import unescape_cell

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)

_HEADER_SEARCH_ROWS = 50
_MAX_LISTED_PROBLEMS = 30
_BLANKS = " \t\r\n\xa0\u200b\u202f\u3000\ufeff\x1a"

Lines = Iterable[tuple[int, list[str]]]


class Row(dict[str, str]):
    """A row's stripped text for every column of its table."""

    number: int
    """The line number from 1, as an editor or a spreadsheet shows it."""


def normalize_column_name(header: str) -> str:
    """Convert a header cell to snake case: ``Thermal Path`` becomes ``thermal_path``."""
    return re.sub(r"[\s\-_]+", "_", header.strip('\ufeff#" \t\xa0').lower())


def raise_if_problems(path: Path, problems: Sequence[str]) -> None:
    """Raise one `FerbenchError` that lists a file's ``problems``, if there are any."""
    if len(problems) == 1:
        raise FerbenchError(f"{path}: {problems[0]}")
    if problems:
        more = (
            [f"and {len(problems) - _MAX_LISTED_PROBLEMS} more"]
            if len(problems) > _MAX_LISTED_PROBLEMS
            else []
        )
        heading = f"{path} has {len(problems)} problems:"
        raise FerbenchError("\n  ".join([heading, *problems[:_MAX_LISTED_PROBLEMS], *more]))


def read_table(
    path: str | Path, required: Sequence[str] = (), problems: list[str] | None = None
) -> list[Row]:
    """Read a CSV file or an Excel workbook.

    Parameters
    ----------
    path : str | Path
        The table. Its header is the first row near the top with the most required columns.
    required : Sequence[str]
        Patterns of required columns: ``a|b*`` matches ``a`` or any name that starts with ``b``.
    problems : list[str] | None
        If given, malformed rows are described in it and skipped, instead of raising an error.

    Returns
    -------
    list[Row]
        The rows after the header. There is at least one.
    """
    path = Path(path)
    try:
        _check_size(path, path.stat().st_size)
        read_lines = (
            _read_workbook_lines if path.suffix.lower() in WORKBOOK_SUFFIXES else _read_text_lines
        )
        lines = [
            (line_number, cells) for line_number, cells in read_lines(path, required) if any(cells)
        ]
    except OSError as error:
        raise FerbenchError(f"{path} cannot be read: {error.strerror}.") from error
    if not lines:
        raise FerbenchError(f"{path} is empty.")
    start = _find_header(lines, required)[1]
    columns = [normalize_column_name(cell) for cell in lines[start][1]]
    raise_if_problems(path, _find_header_problems(columns, required))
    row_problems = [] if problems is None else problems
    rows = list(_iter_rows(columns, lines[start + 1 :], row_problems))
    if problems is None or not rows:
        raise_if_problems(path, row_problems)
    if not rows:
        raise FerbenchError(f"{path} has a header and no rows.")
    return rows


def _check_size(path: Path, size: int) -> None:
    if size > limits.MAX_TABLE_BYTES:
        raise FerbenchError(
            f"{path} holds {size >> 20} MB, over the limit of {limits.MAX_TABLE_BYTES >> 20} MB "
            "for a table."
        )


def _has_column(columns: Collection[str], pattern: str) -> bool:
    return any(fnmatch.filter(columns, name) for name in pattern.split("|"))


def _find_header(lines: Lines, required: Sequence[str]) -> tuple[tuple[int, int], int]:
    """Return the score and the index of the line that best matches a header."""
    best = (0, 0), 0
    for index, (_, cells) in enumerate(islice(lines, _HEADER_SEARCH_ROWS)):
        names = {normalize_column_name(cell) for cell in cells} - {""}
        match_count = sum(_has_column(names, pattern) for pattern in required)
        score = match_count, min(len(names), 2)
        if score > best[0]:
            best = score, index
    return best


def _find_header_problems(columns: list[str], required: Sequence[str]) -> list[str]:
    named = [name for name in columns if name]
    problems = [
        f"{count} columns are named '{name}'; rename or delete all but one"
        for name, count in Counter(named).items()
        if count > 1
    ]
    for pattern in required:
        names = pattern.split("|")
        if not _has_column(named, pattern):
            close_matches = difflib.get_close_matches(names[0], named, n=1)
            hint = (
                f"rename '{close_matches[0]}' if that is it"
                if close_matches
                else "add it, or rename one"
            )
            problems.append(
                f"no column '{names[0]}' in the header ({', '.join(named[:20])[:300]}); {hint}"
            )
    return problems


def _iter_rows(columns: list[str], lines: Lines, problems: list[str]) -> Iterator[Row]:
    width = len(columns)
    for line_number, cells in lines:
        is_comment = width > 1 and cells[0].startswith("#") and not any(cells[1:])
        repeats_header = normalize_column_name(cells[-1]) == columns[-1] and columns == [
            *map(normalize_column_name, cells)
        ]
        if is_comment or repeats_header:
            continue
        if any(cells[width:]):
            problems.append(
                f"row {line_number} has {len(cells)} cells under a header of {width}; "
                "quote any value that contains the separator"
            )
            continue
        row = Row(zip(columns, map(unescape_cell, cells + [""] * width), strict=False))
        row.pop("", None)
        row.number = line_number
        yield row


def _read_text_lines(path: Path, required: Sequence[str]) -> Lines:
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise FerbenchError(f"{path} is in a format that is not read. Save it as .xlsx or CSV.")
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FerbenchError(
            f"{path} is not UTF-8 text (line {line}). Save it as 'CSV UTF-8' or as .xlsx."
        ) from error

    def score_separator(separator: str) -> tuple[tuple[int, int], int]:
        first_lines = text[: 2**20].splitlines()[:_HEADER_SEARCH_ROWS]
        lines = [(0, line.split(separator)) for line in first_lines]
        score, index = _find_header(lines, required)
        return score, len(lines[index][1]) if lines else 0

    separator = max(",;\t|", key=score_separator)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line_number, odd_quotes = 1, text.count('"') % 2
    try:
        for cells in reader:
            if reader.line_num > line_number and _has_unclosed_quote(cells, separator, odd_quotes):
                raise csv.Error("a quote is opened and not closed in that row")
            yield line_number, [cell.strip(_BLANKS) for cell in cells]
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise FerbenchError(f"{path}: row {line_number} cannot be read: {error}.") from error


def _has_unclosed_quote(cells: list[str], separator: str, odd_quotes: int) -> bool:
    """Return whether a multi-line cell results from an unclosed quote, not from multi-line text."""
    later_lines = [line for cell in cells for line in cell.splitlines()[1:]]
    min_separators = 1 if odd_quotes else max(len(cells) - 1, 2)
    return any(line.count(separator) >= min_separators for line in later_lines)


def _read_workbook_lines(path: Path, required: Sequence[str]) -> Lines:
    """Read the lines of the first sheet that best matches the header."""
    import openpyxl

    def iter_lines(sheet: Any) -> Lines:
        sheet.reset_dimensions()
        for line_number, cells in enumerate(sheet.iter_rows(), 1):
            texts = [_format_cell(cell) for cell in cells]
            while texts and not texts[-1]:
                texts.pop()
            if texts:
                yield line_number, texts

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            best_sheet = max(sheets, key=lambda sheet: _find_header(iter_lines(sheet), required)[0])
            sheet_lines = list(iter_lines(best_sheet))
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise FerbenchError(
            f"{path} is not a readable Excel workbook ({error}). Save it again as .xlsx or CSV."
        ) from error
    if sheet_lines:
        # A comment beside the table has no header; unlike in CSV, it shifts nothing.
        header = sheet_lines[_find_header(sheet_lines, required)[1]][1]
        sheet_lines = [(line_number, cells[: len(header)]) for line_number, cells in sheet_lines]
    return sheet_lines


def _format_cell(cell: Any) -> str:
    """Return a cell's text as displayed: the number 7 with the format ``000`` is ``007``."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.time) and (cell.number_format or "").startswith("h"):
        # Excel parses a typed 1:30 as hours and minutes, and still displays 1:30.
        return str(value) if "s" in cell.number_format else f"{value.hour}:{value.minute:02}"
    if isinstance(value, int | float) and value == int(value):
        padded = re.fullmatch("0+", cell.number_format or "")
        return str(int(value)).zfill(len(padded[0]) if padded else 0)
    return str(value).strip(_BLANKS)
