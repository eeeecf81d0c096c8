"""Atomic file writes, so that a killed job or a full disk leaves no partial file."""

import csv
import json
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PARTIAL_PREFIX = ".partial-"

# A spreadsheet evaluates a cell that starts like a formula; a leading apostrophe keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")

_observers: list[Callable[[Path, Path], None]] = []


@contextmanager
def observe_replacements(observer: Callable[[Path, Path], None]) -> Iterator[None]:
    """Call ``observer(temporary_path, path)`` before each `replace_file` inside the block."""
    _observers.append(observer)
    try:
        yield
    finally:
        _observers.remove(observer)


def replace_file(temporary_path: Path, path: Path) -> None:
    """Rename the complete file ``temporary_path`` to ``path``, which may exist."""
    for observer in _observers:
        observer(temporary_path, path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path.replace(path)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Provide a temporary path that replaces ``path`` if the block succeeds.

    Parameters
    ----------
    path : Path
        The destination. Missing parent directories are created.

    Yields
    ------
    Path
        A path in the same directory with the same suffix. It is deleted if the block fails.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{PARTIAL_PREFIX}{secrets.token_hex(4)}{path.suffix}")
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        replace_file(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    """Write ``value`` as JSON atomically."""
    write_text(path, json.dumps(value, indent=indent))


def read_json(path: Path) -> Any:
    """Parse a JSON file."""
    return json.loads(path.read_bytes())


def escape_cell(value: Any) -> str:
    """Format a value as a table cell that a spreadsheet does not evaluate as a formula.

    Parameters
    ----------
    value : Any
        None is empty, a bool is ``true`` or ``false``, and a float has six decimals.

    Returns
    -------
    str
        The text, with a leading apostrophe if it starts like a formula and is not a number.
    """
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.6f}"
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unescape_cell(text: str) -> str:
    """Remove the apostrophe that `escape_cell` added."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_tsv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a tab-separated table atomically, formatting each cell with `escape_cell`.

    Parameters
    ----------
    path : Path
        The destination.
    columns : Sequence[str]
        The header, in order.
    rows : Iterable[Mapping[str, Any]]
        The values by column. Missing columns are empty, and other keys are ignored.
    """
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(map(escape_cell, columns))
        writer.writerows([escape_cell(row.get(column)) for column in columns] for row in rows)


def read_tsv(path: Path) -> list[dict[str, str]]:
    """Read the rows of a table that `write_tsv` wrote. For user tables, use `tables.read_table`."""
    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = ([*map(unescape_cell, row)] for row in csv.reader(file, delimiter="\t"))
    return [dict(zip(header, row, strict=True)) for row in rows]
