"""Write ``results/tables``: a study's tables and figures for a paper, and an index of them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from ferbench.io.files import write_text
from ferbench.report.figures.ranking import draw_ranking
from ferbench.report.figures.saving import save_column_figure
from ferbench.report.figures.subjects import draw_subjects
from ferbench.report.outcomes import Row
from ferbench.report.results import StudyResults
from ferbench.report.tables.datasets import build_dataset_table
from ferbench.report.tables.formats import (
    Table,
    escape_markdown,
    format_latex_document,
    write_table,
)
from ferbench.report.tables.methods import (
    build_breakdown_table,
    build_ranking_table,
    build_recall_table,
)
from ferbench.report.tables.standings import Standings

MAX_BREAKDOWN_VALUES = 200
"""A breakdown with more values than this is only in ``breakdowns.tsv``."""

Item = tuple[str, str, Table | None, Figure | None]
"""A name, a caption, and a table, a figure, both or neither."""


def write_tables(
    study: StudyResults, standings: Sequence[Standings], breakdowns: Sequence[Row]
) -> list[Figure]:
    """Write the directory ``tables`` under the study's root.

    Parameters
    ----------
    study : the study's results.
    standings : one for each dataset and protocol.
    breakdowns : the rows of ``breakdowns.tsv``.

    Returns
    -------
    list of Figure
        The figures that were written.
    """
    output_directory, overview = study.root / "tables", build_dataset_table(study, standings)
    breakdown_rows: dict[tuple[str, str], dict[str, list[Row]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for row in breakdowns:
        breakdown_rows[row["dataset"], row["protocol"]][row["column"]].append(row)
    items: list[Item] = [("datasets", overview.caption, overview, None)]
    for protocol_standings in standings:
        items += _build_items(
            protocol_standings,
            breakdown_rows[protocol_standings.run.dataset.name, protocol_standings.run.protocol],
        )

    tables, index_rows, used_names = [], [], set[str]()
    for preferred_name, caption, table, figure in items:
        name, files = _reserve_name(preferred_name, used_names), list[Path]()
        if table:
            tables.append(replace(table, label=name))
            files += write_table(tables[-1], output_directory, name)
        if figure:
            files += save_column_figure(figure, output_directory, name, caption)
        links = " ".join(f"[{path.suffix[1:]}]({path.name})" for path in files)
        index_rows.append(
            f"| {name} | {escape_markdown(caption)} | {links or 'in ../breakdowns.tsv'} |"
        )
    write_text(output_directory / "tables.tex", format_latex_document("", tables))
    introduction = [
        "# Tables and figures",
        "",
        "[tables.tex](tables.tex) holds every table and compiles by itself. A figure has no title:",
        "its caption is here. Each method's `confusion.pdf` lies beside its predictions.",
        "",
        "| Name | Caption | Files |",
        "|---|---|---|",
    ]
    write_text(output_directory / "README.md", "\n".join([*introduction, *index_rows]) + "\n")
    return [figure for *_, figure in items if figure]


def _build_items(standings: Standings, rows_by_column: dict[str, list[Row]]) -> Iterator[Item]:
    stem = f"{standings.run.dataset.name}-{standings.run.protocol}"
    table = build_ranking_table(standings)
    yield f"{stem}-ranking", table.caption, table, draw_ranking(standings)
    table = build_recall_table(standings)
    yield f"{stem}-recall", table.caption, table, None
    for column, rows in rows_by_column.items():
        fits_in_table = len({row["value"] for row in rows}) <= MAX_BREAKDOWN_VALUES
        yield (
            f"{stem}-by-{column[:40]}",
            standings.caption(f"Accuracy (%) by {column}"),
            build_breakdown_table(standings, column, rows) if fits_in_table else None,
            draw_subjects(standings) if column == "subject" and standings.subjects else None,
        )


def _reserve_name(preferred_name: str, used_names: set[str]) -> str:
    """Return a unique name that is safe in LaTeX, URLs and paths, and add it to ``used_names``."""
    name = sanitized_name = re.sub(r"[^A-Za-z0-9_-]+", "_", preferred_name)
    number = 1
    while name.lower() in used_names:
        number += 1
        name = f"{sanitized_name}-{number}"
    used_names.add(name.lower())
    return name
