"""The plain-text summary that a run prints last. It reads the TSV files, without pandas."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from ferbench.io.files import read_tsv
from ferbench.report.formatting import (
    append_warnings,
    describe_power,
    format_interval,
    format_number,
    format_percent,
)

SCORE_HEADER = ("n", "accuracy %", "95% interval", "UAR %", "UF1 %", "kappa", "discrepancy")
LINE_WIDTH = 100

TsvRow = dict[str, str]


def format_summary(root: Path) -> str:
    """Format the rankings and notes of all datasets.

    Parameters
    ----------
    root : Path
        The results directory. A missing table counts as empty.

    Returns
    -------
    str
        One ranking per dataset and protocol, followed by the dataset's notes.
    """
    names = ("summary", "notes", "repeats", "comparisons")
    summary, notes, repeats, comparisons = (_read_table(root, name) for name in names)
    parts = []
    for dataset in sorted({row["dataset"] for row in summary + notes}):
        scores, dataset_notes, dataset_repeats, pairs = (
            [row for row in rows if row["dataset"] == dataset]
            for rows in (summary, notes, repeats, comparisons)
        )
        for protocol, rows in _group_rows(scores, "protocol").items():
            # Repeats have no `could_be_best`; they appear as the mean and SD over seeds.
            if rows[0]["could_be_best"] or not dataset_repeats:
                repeats_by_method = {
                    row["method"]: row for row in dataset_repeats if row["protocol"] == protocol
                }
                parts.append(
                    _format_ranking(
                        rows, repeats_by_method, _group_rows(pairs, "protocol").get(protocol, [])
                    )
                )
        parts.append("\n".join(_format_notes(dataset, dataset_notes)))
    return "\n\n".join(filter(None, parts))


def format_score_cells(scores: Mapping[str, Any]) -> list[str]:
    """Format the `SCORE_HEADER` columns from numbers or from a row of ``summary.tsv``."""
    return [
        str(scores["n"]),
        format_percent(_parse_float(scores["accuracy"])),
        format_interval(_parse_float(scores["ci_low"]), _parse_float(scores["ci_high"])),
        *(format_percent(_parse_float(scores[name])) for name in ("uar", "macro_f1")),
        *(format_number(_parse_float(scores[name])) for name in ("kappa", "discrepancy")),
    ]


def format_columns(rows: Iterable[Sequence[str]]) -> str:
    """Format `rows` as text, with the first column left-aligned and the others right-aligned."""
    cells = [[sanitize_text(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        paddings = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        right_aligned = (
            padding + cell for padding, cell in zip(paddings[1:], row[1:], strict=True)
        )
        lines.append("  ".join([row[0] + paddings[0], *right_aligned]).rstrip())
    return "\n".join(lines)


def sanitize_text(text: str) -> str:
    """Replace non-printable characters, which a terminal might interpret, by spaces."""
    return "".join(character if character.isprintable() else " " for character in text)


def format_best_legend(could_be_best: Sequence[bool], detectable: Iterable[float]) -> list[str]:
    """Format the legend of a table whose method names come from `mark_best`.

    Parameters
    ----------
    could_be_best : Sequence[bool]
        For each method, whether it is in the confidence set for the best.
    detectable : Iterable[float]
        The minimum detectable difference of each pair of methods, as a fraction or NaN.

    Returns
    -------
    list[str]
        One line, or none if there is a single method or the set is empty.
    """
    if len(could_be_best) < 2 or not any(could_be_best):
        return []
    legend = "* could be best."
    return [f"{legend} {describe_power(detectable, not all(could_be_best))}".strip()]


def mark_best(name: str, could_be_best: bool) -> str:
    """Append an asterisk to `name` if `could_be_best`."""
    return f"{name} *" if could_be_best else name


def _format_ranking(
    rows: list[TsvRow], repeats_by_method: dict[str, TsvRow], pairs: list[TsvRow]
) -> str:
    """Format the summary `rows` of one dataset and protocol as a table with its legend."""
    first, sharing = rows[0], {row["shares_subjects"] for row in rows}
    title = append_warnings(
        f"{first['dataset']}, {first['protocol']}, {first['aligner']} aligner",
        any(row["synthetic"] == "true" for row in rows),
        None if sharing == {""} else "true" in sharing,
    )
    any_excluded, any_leaked = (
        any(row[name] != "0" for row in rows) for name in ("excluded", "leaked")
    )
    could_be_best = {row["method"]: row["could_be_best"] == "true" for row in rows}
    table = [["method", *SCORE_HEADER]]
    if any_excluded:
        table[0] += ["excluded", "of all %"]
    if any_leaked:
        table[0] += ["leaked", "without %"]
    if repeats_by_method:
        table[0].append("over seeds %")
    for row in sorted(rows, key=lambda row: -float(row["accuracy"] or 0)):
        name = row["method"] + (" (made elsewhere)" if row.get("elsewhere") == "true" else "")
        cells = [
            mark_best(name, could_be_best[row["method"]] and len(rows) > 1),
            *format_score_cells(row),
        ]
        if any_excluded:
            cells += [row["excluded"], format_percent(_parse_float(row["accuracy_all"]))]
        if any_leaked:
            cells += [row["leaked"], format_percent(_parse_float(row["accuracy_without_leaks"]))]
        if repeats_by_method:
            repeat = repeats_by_method.get(row["method"], {})
            mean, sd = (
                format_percent(_parse_float(repeat.get(name, ""))) for name in ("mean", "sd")
            )
            cells.append(f"{mean} sd {sd}" if repeat else "")
        table.append(cells)
    lines = [sanitize_text(title), format_columns(table)]
    lines += format_best_legend(
        [*could_be_best.values()], (_parse_float(row["detectable"]) for row in pairs)
    )
    if any_excluded:
        lines.append(
            f"'of all' counts excluded samples wrong; see {first['dataset']}/excluded.tsv."
        )
    if any_leaked:
        lines.append(
            "'without' leaves out test samples whose copy or person was in training; "
            f"see {first['dataset']}/leaks.tsv."
        )
    if len({row["n"] for row in rows}) > 1:
        lines.append("n differs: comparisons.tsv compares each pair on the samples that both have.")
    return "\n".join(lines)


def _format_notes(dataset: str, notes: list[TsvRow]) -> Iterator[str]:
    """Yield one wrapped paragraph per distinct text in `notes`."""
    for text, rows in _group_rows(notes, "text").items():
        methods = ", ".join(row["method"] for row in rows)
        suffix = {"stopped": " stopped", "not run": f", not run ({methods})"}.get(rows[0]["kind"])
        line = sanitize_text(f"{dataset}{suffix or ''}: {text}" if dataset else text)
        yield textwrap.fill(
            line, LINE_WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )


def _read_table(root: Path, name: str) -> list[TsvRow]:
    path = Path(root) / f"{name}.tsv"
    return read_tsv(path) if path.exists() else []


def _group_rows(rows: list[TsvRow], column: str) -> dict[str, list[TsvRow]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


def _parse_float(cell: Any) -> float:
    return float("nan" if cell == "" else cell)
