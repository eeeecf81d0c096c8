"""Temperature matrices in delimited text, as camera software and spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from ferbench.core.errors import UnreadableError

MIN_SIDE = 16
"""A line with fewer numbers than this is a header, not a row of pixels."""

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_UNIT = re.compile(r"(?<=\d)\s*([°\ufffd]\s*[CK]?|[CK]\b)")
_ONLY_NUMBERS = re.compile(r'[-+\d\s.,;|"eE]+')
_FRAME_LABEL = re.compile(r"frame\W*\d+\W*", re.IGNORECASE)


def _split_cells(line: str) -> list[str]:
    """Split a line into cells with decimal points, dropping trailing empty cells."""
    line = line.replace("\N{MINUS SIGN}", "-")
    if "C" in line or "K" in line or not line.isascii():
        line = _UNIT.sub("", line)
    delimiter = max(";\t|", key=line.count)
    if line.count(delimiter) >= MIN_SIDE - 1:
        cells = next(csv.reader([line.replace(",", ".")], delimiter=delimiter))
    elif line.count(",") < MIN_SIDE - 1 or len(re.findall(r"\d\s+-?\d", line)) >= MIN_SIDE - 1:
        cells = line.replace(",", ".").split()
    else:
        cells = next(csv.reader([line], skipinitialspace=True))
        if '"' in line:
            cells = [cell.replace(",", ".") for cell in cells]
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def _parse_row(cells: list[str], location: str) -> np.ndarray | None:
    """Parse a line's pixels, or return None for a line of text."""
    start = next((i for i, cell in enumerate(cells) if cell.strip()), 0)
    if cells and not _is_number(cells[start]) and cells[start].strip().lower() != "nan":
        start += 1
    if len(cells) - start < MIN_SIDE:
        return None
    try:
        return np.array(cells[start:], dtype=np.float32)
    except ValueError:
        invalid_indices = [i for i in range(start, len(cells)) if not _is_number(cells[i])]
    if 2 * len(invalid_indices) > len(cells):
        return None
    description = (
        f"'{cells[invalid_indices[0]][:20]}'" if cells[invalid_indices[0]].strip() else "empty"
    )
    raise UnreadableError(
        f"{location}, column {invalid_indices[0] + 1} is {description}, but must be a number"
    )


def _is_index_sequence(values: np.ndarray) -> bool:
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def _build_matrix(rows: list[tuple[int, np.ndarray]], name: str) -> np.ndarray:
    """Stack (line number, pixels) rows into a frame, dropping any index row and index column."""
    if len(rows) > 1 and (_is_index_sequence(rows[0][1]) or _is_index_sequence(rows[0][1][1:])):
        rows = rows[1:]
    width = int(np.median([len(row) for _, row in rows]))
    for line_number, row in rows:
        if len(row) != width:
            raise UnreadableError(
                f"{name}, line {line_number} has {len(row)} numbers, but other lines have {width}: "
                "the file is truncated, or that line starts or ends with a missing value"
            )
    matrix = np.array([row for _, row in rows])
    if len(matrix) > 1 and _is_index_sequence(matrix[:, 0]):
        matrix = matrix[:, 1:]
    steps = [np.abs(matrix[:, lag:] - matrix[:, :-lag]).mean() for lag in (1, 2)]
    if (
        not (matrix % 1).any()
        and np.ptp(matrix[:, 1::2]) < 1000
        and _has_split_decimals(matrix, *steps)
    ):
        raise UnreadableError(
            f"{name} seems to use commas both between values and as the decimal mark: "
            "export it with semicolons or with decimal points"
        )
    return matrix


def _has_split_decimals(matrix: np.ndarray, step: float, double_step: float) -> bool:
    """Test if columns alternate integer and fractional parts, so adjacent ones differ the most."""
    return matrix.shape[1] % 2 == 0 and step > 1.2 * double_step


def _iter_row_runs(path: Path) -> Iterator[list[tuple[int, np.ndarray]]]:
    """Yield runs of pixel rows, which are separated by text or by a label such as "Frame 2"."""
    run: list[tuple[int, np.ndarray]] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line_number, line in enumerate(file, 1):
            if "\0" in line:
                raise UnreadableError(f"{path.name} is not UTF-8 text: save it as CSV UTF-8")
            if not line.strip(' \t\r\n,;|"'):
                continue
            cells = _split_cells(line.rstrip("\r\n"))
            row = _parse_row(cells, f"{path.name}, line {line_number}")
            if run and row is None and _ONLY_NUMBERS.fullmatch(line):
                raise UnreadableError(
                    f"{path.name}, line {line_number} is a truncated row of pixels"
                )
            if run and (row is None or _FRAME_LABEL.fullmatch(cells[0])):
                yield run
                run = []
            if row is not None:
                run.append((line_number, row))
    if run:
        yield run


def _split_at_blank_lines(run: list[tuple[int, np.ndarray]]) -> list[list[tuple[int, np.ndarray]]]:
    """Split a run into frames at blank lines if they are evenly spaced. Otherwise ignore them."""
    blanks_before = groupby(enumerate(run), key=lambda item: item[1][0] - item[0])
    segments = [[row for _, row in segment] for _, segment in blanks_before]
    is_regular = len({len(segment) for segment in segments}) == 1 and len(segments[0]) >= MIN_SIDE
    return segments if is_regular else [run]


def read_matrices(path: Path) -> list[np.ndarray]:
    """Read the temperature matrices in a text file.

    Parameters
    ----------
    path : Path
        Delimited UTF-8 text with one or more frames.

    Returns
    -------
    list of ndarray of float32, shape (height, width)
        At least one frame. All have the same shape.
    """
    try:
        segments = [
            segment for run in _iter_row_runs(path) for segment in _split_at_blank_lines(run)
        ]
    except csv.Error as error:
        raise UnreadableError(f"{path.name} is not a table: {error}") from None
    frames = [_build_matrix(segment, path.name) for segment in segments]
    if not frames:
        raise UnreadableError(
            f"{path.name} holds no matrix of at least {MIN_SIDE} numbers per line"
        )
    for segment, frame in zip(segments, frames, strict=True):
        if frame.shape != frames[0].shape:
            raise UnreadableError(
                f"{path.name}: text above line {segment[0][0]} splits the numbers into matrices of "
                "different sizes"
            )
    return frames
