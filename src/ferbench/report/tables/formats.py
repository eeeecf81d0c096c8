"""Serialization of a table as TSV, Markdown and LaTeX, with every cell escaped."""

import csv
import io
import re
from pathlib import Path

from ferbench.io.files import escape_cell, write_text
from ferbench.report.tables.latex import as_latex, format_latex_document
from ferbench.report.tables.table import Block, Cell, ColumnSpec, Table, as_cell

__all__ = [
    "Block",
    "Cell",
    "Table",
    "as_latex",
    "escape_markdown",
    "format_latex_document",
    "write_table",
]


def write_table(table: Table, output_directory: Path, name: str) -> list[Path]:
    """Write a table in all three formats.

    Parameters
    ----------
    table : Table
        The table.
    output_directory : Path
        The destination.
    name : str
        The file stem.

    Returns
    -------
    list[Path]
        The paths of the ``.tsv``, ``.md`` and ``.tex`` files.
    """
    serializers = {"tsv": as_tsv, "md": as_markdown, "tex": as_latex}
    paths = [output_directory / f"{name}.{suffix}" for suffix in serializers]
    for path, serialize in zip(paths, serializers.values(), strict=True):
        write_text(path, serialize(table))
    return paths


def as_tsv(table: Table) -> str:
    """Serialize `table` as TSV.

    Block headings fill a first column, ``Group``, and notes become final rows in the group
    ``note``. Intervals and footnote symbols get separate columns, so that numbers stay parseable.
    """
    columns: list[ColumnSpec] = []
    for index, name in enumerate(table.header):
        cells = table.get_column(index)
        columns.append((index, name, str))
        if any(cell.interval for cell in cells):
            columns.append((index, f"{name}: 95% interval", lambda cell: cell.interval))
        if any(cell.bold or cell.marks for cell in cells):
            columns.append((index, f"{name}: marks", _format_marks))
    table = table.map_columns(columns)
    # Without block headings, only the caption names the dataset and its warnings.
    has_headings = any(block.heading for block in table.blocks)
    notes = table.notes if has_headings else [table.caption, *table.notes]
    rows = [["Group", *table.header]]
    rows += [[block.heading, *row] for block in table.blocks for row in block.rows]
    rows += [["note", note, *[""] * (len(table.header) - 1)] for note in notes]
    buffer = io.StringIO()
    csv.writer(buffer, delimiter="\t", lineterminator="\n").writerows(
        map(escape_cell, row) for row in rows
    )
    return buffer.getvalue()


def _format_marks(cell: Cell) -> str:
    return " ".join(["bold", *cell.marks] if cell.bold else cell.marks)


def escape_markdown(text: str) -> str:
    """Collapse whitespace, and escape Markdown and HTML syntax."""
    line = " ".join(text.split())
    line = re.sub(r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|^[#+-](?=\D)", r"\\\g<0>", line)
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def as_markdown(table: Table) -> str:
    """Serialize `table` as Markdown, with one pipe table per block."""

    def format_cell(cell: Cell) -> str:
        text = f"**{escape_markdown(cell)}**" if cell.bold else escape_markdown(cell)
        return f"{text}{escape_markdown(cell.marks)} {cell.interval}".rstrip()

    def format_row(cells: list[str]) -> str:
        return f"| {' | '.join(map(format_cell, map(as_cell, cells)))} |"

    delimiter_row = "|" + "".join("--:|" if numeric else "---|" for numeric in table.numeric)
    parts = [f"**{escape_markdown(table.caption)}**"]
    for block in table.blocks:
        parts.append(escape_markdown(block.heading))
        if block.rows:
            parts.append(
                "\n".join([format_row(table.header), delimiter_row, *map(format_row, block.rows)])
            )
    parts.append("\n".join(f"- {escape_markdown(note)}" for note in table.notes))
    return "\n\n".join(filter(None, parts)) + "\n"
