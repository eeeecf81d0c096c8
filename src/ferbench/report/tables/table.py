"""A format-independent representation of a display table."""

import html
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

_NUMERIC_CELL_PATTERN = re.compile(r"[\[<+-]*\d[\d.,% \]-]*|not run|")


class Cell(str):
    """A cell's text, with its bold flag, footnote symbols and confidence interval."""

    bold: bool
    marks: str
    """Footnote symbols, one character each."""
    interval: str

    def __new__(cls, text: str, bold: bool = False, marks: str = "", interval: str = "") -> Self:
        cell = super().__new__(cls, text)
        cell.bold, cell.marks, cell.interval = bold, marks, interval
        return cell

    def __html__(self) -> str:
        """Render the cell for Jinja templates."""
        text, marks, interval = map(html.escape, (str(self), self.marks, self.interval))
        text = f"<b>{text}</b>" if self.bold else text
        if marks:
            text += f"<sup>{marks}</sup>"
        if interval:
            text += f" <small>{interval}</small>"
        return text


def as_cell(text: str) -> Cell:
    """Wrap `text` in a `Cell` unless it is one."""
    return text if isinstance(text, Cell) else Cell(text)


@dataclass
class Block:
    """Rows under one heading, which names their dataset and includes its warnings."""

    heading: str
    rows: list[list[str]]


@dataclass
class Table:
    """A table of text cells. Short rows are padded; empty and duplicate notes are dropped."""

    caption: str
    header: list[str]
    blocks: list[Block]
    notes: list[str] = field(default_factory=list)
    spans: list[str] = field(default_factory=list)
    """For each column, a header prefix that LaTeX sets once above adjacent columns that share it.
    """
    label: str = ""
    r"""For ``\ref{tab:LABEL}``."""
    divisible: bool = False
    """Whether each column depends on the first only, so that LaTeX may split a wide table."""

    def __post_init__(self) -> None:
        self.notes = [*filter(None, dict.fromkeys(self.notes))]
        self.spans = self.spans or [""] * len(self.header)
        for block in self.blocks:
            block.rows = [row + [""] * (len(self.header) - len(row)) for row in block.rows]

    @property
    def rows(self) -> list[list[str]]:
        return [row for block in self.blocks for row in block.rows]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it is numeric and therefore right-aligned."""
        rows = self.rows
        return [
            column > 0 and all(_NUMERIC_CELL_PATTERN.fullmatch(row[column]) for row in rows)
            for column in range(len(self.header))
        ]

    def get_column(self, index: int) -> list[Cell]:
        """Return the cells of column `index` across all blocks."""
        return [as_cell(row[index]) for row in self.rows]

    def map_columns(self, columns: Sequence[ColumnSpec]) -> Table:
        """Return a copy whose columns are derived from this table's as `columns` specifies."""
        blocks = [
            Block(
                block.heading,
                [
                    [convert(as_cell(row[index])) for index, _, convert in columns]
                    for row in block.rows
                ],
            )
            for block in self.blocks
        ]
        header, spans = (
            [name for _, name, _ in columns],
            [self.spans[index] for index, _, _ in columns],
        )
        return replace(self, header=header, blocks=blocks, spans=spans)


ColumnSpec = tuple[int, str, Callable[[Cell], str]]
"""A derived column: the source column's index, the header, and a function applied to each cell."""
