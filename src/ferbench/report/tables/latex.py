"""Serialization of a table as booktabs LaTeX, with every cell escaped."""

import itertools
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from ferbench.report.tables.table import Block, Cell, ColumnSpec, Table, as_cell

_MAX_PAGE_ROWS, _MAX_PAGE_COLUMNS = 45, 10
_MAX_INTERVAL_COLUMNS = 2
"""If more columns have intervals, each interval is set below its score instead of next to it."""

_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    # After a row's closing \\, a bare bracket or asterisk would be parsed as its argument.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\u2013": "\u2013",
    "\u2019": "\u2019",
}
_SYMBOL_COMMANDS = {
    "†": r"\dagger",
    "‡": r"\ddagger",
    "△": r"\bigtriangleup",
    "▽": r"\bigtriangledown",
}
_ESCAPES |= {mark: f"${command}$" for mark, command in _SYMBOL_COMMANDS.items()}


def escape_latex(text: str) -> str:
    """Collapse whitespace and escape `text`; characters that pdfLaTeX lacks become ``[U+XXXX]``."""
    line = "".join(map(_escape_character, " ".join(unicodedata.normalize("NFC", text).split())))
    return re.sub(r"^-(?=\d)", "$-$", re.sub(r"-(?=-)", "-{}", line))


def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    fallback = f"{{[}}U+{ord(character):04X}{{]}}"
    if not character.isprintable():
        return fallback
    decomposed = unicodedata.normalize("NFD", character)
    # pdfLaTeX's default fonts have Latin letters with the common accents (the ogonek is not one).
    is_supported_latin = (
        decomposed[0].isascii() and character < "\u017f" and "\u0328" not in decomposed
    )
    if is_supported_latin or character in "ßæÆøØœŒłŁ°±µ":
        return character
    return rf"\ifdefined\Umathcode {character}\else{fallback}\fi{{}}"


def as_latex(table: Table) -> str:
    """Serialize `table` as one float, or several if it exceeds a page's rows or columns."""
    has_intervals = [
        any(cell.interval for cell in table.get_column(index)) for index in range(len(table.header))
    ]
    if sum(has_intervals) <= _MAX_INTERVAL_COLUMNS:
        columns: list[ColumnSpec] = []
        for index, name in enumerate(table.header):
            columns.append((index, name, lambda cell: Cell(cell, cell.bold, cell.marks)))
            if has_intervals[index]:
                columns.append((index, "95% interval", lambda cell: cell.interval))
        table = table.map_columns(columns)
    stacked = sum(has_intervals) > _MAX_INTERVAL_COLUMNS
    pages = [
        replace(part, blocks=blocks)
        for part in _split_columns(table)
        for blocks in _paginate_blocks(
            part.blocks, _MAX_PAGE_ROWS // 2 if stacked else _MAX_PAGE_ROWS
        )
    ]
    floats = [
        replace(
            page,
            caption=table.caption + (" Continued." if number else ""),
            notes=table.notes if page is pages[-1] else [],
            label="" if number else table.label,
        )
        for number, page in enumerate(pages)
    ]
    package_comment = (
        "% Needs \\usepackage{booktabs}. With graphicx too, a wide table shrinks to fit.\n"
    )
    return package_comment + "".join(map(_format_float, floats))


def _split_columns(table: Table) -> list[Table]:
    """Split a wide, divisible table into parts of similar width that repeat the first column."""
    column_count = len(table.header) - 1
    if column_count <= _MAX_PAGE_COLUMNS or not table.divisible:
        return [table]
    width = math.ceil(column_count / math.ceil(column_count / _MAX_PAGE_COLUMNS))
    first, *others = [(index, name, as_cell) for index, name in enumerate(table.header)]
    return [
        table.map_columns([first, *others[index : index + width]])
        for index in range(0, column_count, width)
    ]


def _paginate_blocks(blocks: list[Block], max_rows: int) -> list[list[Block]]:
    """Split `blocks` into pages of `max_rows` rows, counting two extra rows per block."""
    pages: list[list[Block]] = [[]]
    for block in blocks:
        for start in range(0, max(len(block.rows), 1), max_rows):
            segment = Block(block.heading, block.rows[start : start + max_rows])
            if pages[-1] and sum(len(item.rows) + 2 for item in (*pages[-1], segment)) > max_rows:
                pages.append([])
            pages[-1].append(segment)
    return pages


def _format_header(table: Table) -> list[str]:
    names = [
        name.removeprefix(f"{span}: ") for name, span in zip(table.header, table.spans, strict=True)
    ]
    lines = [" & ".join(map(escape_latex, names)) + r" \\"]
    if not any(table.spans):
        return lines
    cells, rules, start = [], [], 1
    for span, members in itertools.groupby(table.spans):
        count = len([*members])
        text = r"\\".join(map(escape_latex, textwrap.wrap(span, 14 * count + 4)))
        cells.append(rf"\multicolumn{{{count}}}{{c}}{{\shortstack{{{text}\strut}}}}")
        if span:
            rules.append(rf"\cmidrule(lr){{{start}-{start + count - 1}}}")
        start += count
    return [" & ".join(cells) + r" \\", "".join(rules), *lines]


def _format_float(table: Table) -> str:
    numeric = table.numeric
    symbol_counts = [
        max((len(cell.marks) for cell in table.get_column(index)), default=0)
        for index in range(len(numeric))
    ]

    def format_cell(cell: Cell, index: int) -> str:
        text = rf"\textbf{{{escape_latex(cell)}}}" if cell.bold else escape_latex(cell)
        symbols = "".join(_SYMBOL_COMMANDS.get(mark, mark) for mark in cell.marks)
        if symbols:
            symbols = f"$^{{{symbols}}}$"
        # Reserve the same width for symbols in each cell of a column, so that digits align.
        boxed = numeric[index] and symbol_counts[index]
        return text + (
            rf"\makebox[{0.65 * symbol_counts[index]:g}em][l]{{{symbols}}}" if boxed else symbols
        )

    def format_row(row: list[str]) -> Iterator[str]:
        cells = [*map(as_cell, row)]
        has_intervals = any(cell.interval for cell in cells)
        scores = " & ".join(format_cell(cell, index) for index, cell in enumerate(cells))
        yield scores + r" \\" + ("[-2pt]" if has_intervals else "")
        if has_intervals:
            intervals = (
                (rf"\scriptsize {escape_latex(cell.interval)}" if cell.interval else "")
                for cell in cells
            )
            yield " & ".join(intervals) + r" \\[2pt]"

    body = []
    for block in table.blocks:
        heading = (
            rf"\multicolumn{{{len(table.header)}}}{{l}}{{\itshape {escape_latex(block.heading)}}}"
        )
        body.append(r"\midrule")
        if block.heading:
            body.append(heading + r" \\")
        body += [line for row in block.rows for line in format_row(row)]
    label = rf"\label{{tab:{table.label}}}" if table.label else ""
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{#3}",
        rf"\caption{{{escape_latex(table.caption)}}}{label}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join('r' if is_numeric else 'l' for is_numeric in numeric)}}}",
        r"\toprule",
        *_format_header(table),
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\par\smallskip\raggedright\footnotesize",
        *(escape_latex(note) + r"\par" for note in table.notes),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def format_latex_document(title: str, tables: list[Table]) -> str:
    """Format a standalone document with `title` as page header and each table on a new page."""
    lines = [
        r"\documentclass{article}",
        r"\usepackage[a4paper,margin=18mm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        rf"\pagestyle{{myheadings}}\markright{{{escape_latex(title)}}}",
        r"\begin{document}",
        *(as_latex(table) + r"\clearpage" for table in tables),
        r"\end{document}",
    ]
    return "\n".join(lines) + "\n"
