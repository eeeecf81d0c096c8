"""Streaming access to CSV files of hundreds of megabytes, with one row per line."""

import csv
import functools
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from ferbench.core import limits
from ferbench.core.errors import FerbenchError
from ferbench.io.failures import raise_if_resource_failure
from ferbench.io.tables import Row, normalize_column_name

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_BYTES = 2**16


def _split_cells(line: str, separator: str) -> list[str]:
    has_quotes = '"' in line
    cells = next(csv.reader([line], delimiter=separator)) if has_quotes else line.split(separator)
    return [cell.strip().strip('"') for cell in cells]


def find_header(path: Path, required: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """Find the header near the start of a table.

    Parameters
    ----------
    path : Path
        The CSV file.
    required : Sequence[str]
        Normalised column names that the header must contain.

    Returns
    -------
    tuple[int, str, list[str]] | None
        The header's line number from 1, its separator and its columns; None if there is none.
    """
    try:
        with path.open("rb") as file:
            first_lines = file.read(_HEADER_SEARCH_BYTES).decode(errors="replace").split("\n")
    except OSError as error:
        raise FerbenchError(f"{path} cannot be read: {error.strerror}.") from error
    for (line_number, line), separator in itertools.product(enumerate(first_lines, 1), _SEPARATORS):
        columns = [normalize_column_name(cell.strip()) for cell in line.split(separator)]
        if set(columns) >= set(required):
            return line_number, separator, columns
    return None


def stream_table(
    path: Path, required: Sequence[str], default_columns: Sequence[str] = ()
) -> Iterator[Row]:
    """Read a table one row at a time.

    Parameters
    ----------
    path : Path
        The CSV file.
    required : Sequence[str]
        Normalised column names that the header must contain.
    default_columns : Sequence[str]
        The columns of a file without a header. If empty, a header is required.

    Yields
    ------
    Row
        Each row after the header, except for blank rows and comments.
    """
    header = find_header(path, required) or (0, ",", list(default_columns))
    start, separator, columns = header
    if not columns:
        raise FerbenchError(
            f"{path} has no header with the columns {', '.join(required)}. "
            "Use the original file, or save it as 'CSV UTF-8' with Unix or Windows line ends."
        )
    if path.stat().st_size > limits.MAX_STREAMED_BYTES:
        raise FerbenchError(f"{path} is over the limit of {limits.MAX_STREAMED_BYTES >> 20} MB.")
    with path.open("rb", buffering=2**20) as file:
        for line_number, line in itertools.islice(enumerate(file, 1), start, None):
            try:
                cells = _split_cells(line.decode().lstrip("\ufeff"), separator)
            except (UnicodeDecodeError, csv.Error) as error:
                raise FerbenchError(
                    f"{path}: row {line_number} cannot be read: {error}."
                ) from error
            if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
                continue
            if len(cells) < len(columns) or any(cells[len(columns) :]):
                raise FerbenchError(
                    f"{path}: row {line_number} has {len(cells)} cells, not {len(columns)}. "
                    "If the file is truncated there, copy it again."
                )
            row = Row(zip(columns, cells, strict=False))
            row.number = line_number
            yield row


@functools.lru_cache(4)
def _index_lines(path: Path, *file_stamp: int) -> list[int]:
    with path.open("rb", buffering=2**20) as file:
        return list(itertools.accumulate(map(len, file), initial=0))


def read_longest_cell(path: Path, line_number: int) -> bytes:
    """Read the longest cell of one line. Line offsets are cached in the process.

    Parameters
    ----------
    path : Path
        The CSV file.
    line_number : int
        Counted from 1.

    Returns
    -------
    bytes
        The cell without quotes or padding; empty if the line does not exist.
    """
    status = path.stat()
    starts = _index_lines(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if not 0 < line_number < len(starts):
        return b""
    with path.open("rb", buffering=0) as file:
        file.seek(starts[line_number - 1])
        line = file.read(starts[line_number] - starts[line_number - 1])
    commas = bytes.maketrans(_SEPARATORS.encode(), b"," * len(_SEPARATORS))
    return max(line.translate(commas).split(b","), key=len).strip(b'" \r\n')


def hash_longest_cell(path: str, line_number: str) -> tuple[str, int]:
    """Return the digest and byte count of `read_longest_cell`, or ("", 0) if it is unreadable."""
    try:
        cell = read_longest_cell(Path(path), int(line_number))
    except OSError as error:
        raise_if_resource_failure(path, error)
        return "", 0
    return hashlib.sha256(cell).hexdigest()[:20], len(cell)
