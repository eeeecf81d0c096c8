"""The table of methods by datasets, with each dataset's headline metrics."""

from collections.abc import Sequence

from ferbench.report.formatting import HEADLINE_METRICS
from ferbench.report.results import StudyResults
from ferbench.report.tables.formats import Block, Cell, Table
from ferbench.report.tables.standings import Standings, format_table_legend


def build_dataset_table(study: StudyResults, standings: Sequence[Standings]) -> Table:
    """Build a table with one row per method and one column per dataset, protocol and metric.

    Parameters
    ----------
    study : StudyResults
        The study, for display names and stopped datasets.
    standings : Sequence[Standings]
        One entry per dataset and protocol.

    Returns
    -------
    Table
        The table. A cell is empty where a method did not run.
    """
    header, spans, columns = ["Method"], [""], []
    for entry in standings:
        scores = HEADLINE_METRICS[entry.run.dataset.metric]
        # Always include accuracy, which the intervals and significance tests refer to.
        scores = scores if "accuracy" in scores.values() else scores | {"accuracy": "accuracy"}
        for title, score in scores.items():
            spans.append(entry.append_warnings(f"{entry.dataset}, {entry.run.protocol}"))
            header.append(f"{spans[-1]}: {title} %")
            columns.append(
                {
                    name: Cell(cell, cell.bold, cell.marks + entry.label(name).marks, cell.interval)
                    for name, cell in entry.format_scores(score).items()
                }
            )
    names = sorted({name for column in columns for name in column})
    rows = [
        [study.get_display_name(name), *(column.get(name, "") for column in columns)]
        for name in names
    ]
    notes = format_table_legend(standings, rows) if standings else []
    if any("" in row for row in rows):
        notes.append("An empty cell means that the method did not run.")
    notes += [
        f"{entry.dataset}: {note}"
        if note in entry.run.dataset.notes
        else f"{entry.dataset}, {entry.run.protocol}: {note}"
        for entry in standings
        for note in entry.table_notes
    ]
    notes += [
        f"{study.get_display_name(name)} has no results: {dataset.stopped}"
        for name, dataset in sorted(study.datasets.items())
        if dataset.stopped
    ]
    protocols = (f"{entry.append_warnings(entry.dataset)}: {entry.protocol}" for entry in standings)
    caption = " ".join(["Methods by datasets.", *protocols])
    return Table(caption, header, ([Block("", rows)] if rows else []), notes, spans, divisible=True)
