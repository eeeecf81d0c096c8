"""Tables that only the HTML report shows: comparisons, breakdowns, files, leaks and exclusions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from ferbench.core.text import format_count
from ferbench.evaluation.statistics import SIGNIFICANCE_LEVEL
from ferbench.report.formatting import (
    format_number,
    format_p_value,
    format_percent,
    format_percentage_points,
)
from ferbench.report.html.sections import Section, apply_display_names, get_excluded_samples
from ferbench.report.results import DatasetResults
from ferbench.report.tables import breakdowns
from ferbench.report.tables.formats import Block, Table
from ferbench.report.tables.study import build_breakdown_table

MAX_ROWS = 200
"""The maximum number of rows shown per list. The TSV files are complete."""


def build_fusion_table(sections: Sequence[Section]) -> Table:
    """Build the table that compares each fusion method with each of its inputs."""

    def iter_rows(section: Section) -> Iterator[list[str]]:
        get_name = section.study.get_display_name
        for fusion in section.fusions:
            for row in fusion.gains:
                yield [
                    get_name(fusion.method),
                    get_name(row["other"]),
                    str(row["n"]),
                    format_percent(row["accuracy"]),
                    format_percent(row["other_accuracy"]),
                    format_percentage_points(row["difference"]),
                    format_p_value(row["p"]),
                    fusion.verdict if row is fusion.gains[0] else "",
                ]

    return Table(
        "What does each fusion add to each of its inputs?",
        ["Fusion", "Input", "n", "Fusion %", "Input %", "Gain", "p", "Against the best input"],
        [Block(section.heading, [*iter_rows(section)]) for section in sections if section.fusions],
        [
            "p is for that pair alone, as in comparisons.tsv. The answer in the last column rests "
            "on the p of fusion.tsv, which can be larger because the best input was picked on the "
            "same samples: a gain takes the largest p against any input, and the p of a loss is "
            "multiplied by the number of inputs. Holm's correction over the fusions follows."
        ],
    )


def build_top_method_table(sections: Sequence[Section]) -> Table:
    """Build the table that compares each method with the top-ranked one of its section."""
    blocks = []
    for section in sections:
        ranking, get_name = section.ranking, section.study.get_display_name
        first, *others = ranking.order
        wins = Counter(
            row["method"] for row in ranking.pairs if row["p_adjusted"] <= SIGNIFICANCE_LEVEL
        )
        rows = [
            [
                get_name(row["method"]),
                "could be best" if ranking.could_be_best[row["method"]] else "clearly not best",
                str(row["n"]),
                format_percent(row["accuracy"]),
                format_percentage_points(row["difference"]),
                format_p_value(row["p"]),
                format_p_value(row["p_adjusted"]),
                str(wins[row["method"]]),
            ]
            for row in filter(None, (ranking.compare_pair(other, first) for other in others))
        ]
        if rows:
            blocks.append(Block(f"{section.heading}: against {get_name(first)}", rows))
    header = ["Method", "Answer", "n", "Accuracy %", "Difference", "p", "p (adjusted)"]
    return Table(
        "Is the first method really ahead?",
        [*header, "Methods it beats"],
        blocks,
        [
            "The answer asks one question of each method: does any other beat it? The adjusted p "
            "allows for looking at every pair (step-down max-T), and so needs more evidence."
        ],
    )


def list_table_files(root: Path) -> list[tuple[str, list[Path]]]:
    """List each table or figure in ``root/tables`` with its file paths, relative to `root`."""
    paths_by_stem = defaultdict(list)
    for path in sorted((root / "tables").glob("[!.]*")):
        paths_by_stem[f"tables/{path.stem}"].append(path.relative_to(root))
    return [*paths_by_stem.items()]


def iter_breakdown_tables(sections: Sequence[Section]) -> Iterator[Table]:
    """Yield one table per breakdown column, for the top-ranked method of each section.

    A breakdown with more than `MAX_ROWS` values keeps those of lowest accuracy.
    """
    rows_by_column = defaultdict(list)
    for section in sections:
        for column in breakdowns.list_breakdown_columns(section.dataset):
            rows = [
                apply_display_names(section.study, row)
                for row in breakdowns.iter_column_breakdown(section.first, column)
            ]
            if column == "subject" or len(rows) > MAX_ROWS:
                rows.sort(key=lambda row: row["accuracy"])
            rows_by_column[column].append(rows)
    for column in sorted(rows_by_column, key=lambda column: (column == "subject", column)):
        shown = [row for rows in rows_by_column[column] for row in rows[:MAX_ROWS]]
        table = build_breakdown_table(shown, column)
        if len(shown) < sum(map(len, rows_by_column[column])):
            table.notes.append(f"Only the {MAX_ROWS} lowest are shown.")
        yield table


def summarize_leaks(dataset: DatasetResults) -> tuple[str, Table]:
    """Return the leak counts by kind as text, and a table that samples the kinds round-robin."""
    leaks = pd.DataFrame(dataset.leaks)
    kinds = leaks.groupby("kind")
    summary = ", ".join(f"{kind} {count:,}" for kind, count in kinds.size().items())
    shown = leaks.loc[kinds.cumcount().sort_values(kind="stable").index[:MAX_ROWS]].sort_index()
    shown["similarity"] = [cell and format_number(float(cell)) for cell in shown["similarity"]]
    header = [name.replace("_", " ").capitalize() for name in leaks.columns]
    notes = (
        [f"{MAX_ROWS} of them; {dataset.name}/leaks.tsv has all."] if len(leaks) > MAX_ROWS else []
    )
    return summary, Table("", header, [Block("", shown.to_numpy().tolist())], notes)


def summarize_exclusions(dataset: DatasetResults) -> tuple[str, Table | None]:
    """Return the exclusion counts as text, and a table of exclusions or None if there are none."""
    if not (dataset.folder / "excluded.tsv").exists():
        return "no samples were read", None
    excluded_count = len(get_excluded_samples(dataset))
    summary = f"{excluded_count:,} of {format_count(len(dataset.samples), 'sample')} excluded"
    if skipped_count := sum(row["stage"] == "layout" for row in dataset.excluded):
        summary += f"; the layout passed over {format_count(skipped_count, 'other item')}"
    shown = sorted(dataset.excluded, key=lambda row: row["stage"] == "layout")[:MAX_ROWS]
    rows = [[row["sample"], row["stage"], row["reason"]] for row in shown]
    notes = []
    if len(dataset.excluded) > MAX_ROWS:
        notes.append(f"The first {MAX_ROWS}; {dataset.name}/excluded.tsv has all.")
    table = Table("", ["Sample", "Stage", "Reason"], [Block("", rows)], notes) if rows else None
    return summary, table
