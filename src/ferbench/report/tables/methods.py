"""Tables of one dataset and protocol, with one row per method."""

import re
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from ferbench.report.formatting import format_p_value, format_percentage_points
from ferbench.report.outcomes import Row
from ferbench.report.ranking import Ranking
from ferbench.report.tables.breakdowns import get_sample_values
from ferbench.report.tables.formats import Block, Table
from ferbench.report.tables.standings import Standings, format_table_legend

MethodColumns = list[tuple[str, Mapping[str, str]]]
"""The header of each column, and its cells by method name."""
MAX_TESTED_COLUMNS = 12
"""A table with more columns is a lookup table and gets no significance symbols."""


def build_ranking_table(standings: Standings) -> Table:
    """Build the table of overall metrics, with the methods in rank order."""
    summaries = [scored.summary for scored in standings.methods.values()]
    scores = {"Accuracy %": "accuracy", "UAR %": "uar", "UF1 %": "macro_f1", "Kappa": "kappa"}
    notes = ["UAR is the mean recall of the classes, and UF1 their mean F1."]
    if any(row["excluded"] for row in summaries):
        scores["Of all %"] = "accuracy_all"
        notes.append("Of all: the accuracy if samples that could not be used count as wrong.")
    if any(row["leaked"] for row in summaries):
        scores["Without leaks %"] = "accuracy_without_leaks"
    columns: MethodColumns = [
        (title, standings.format_scores(score)) for title, score in scores.items()
    ]
    if len({row["n"] for row in summaries}) > 1:
        columns.insert(0, ("n", {row["method"]: f"{row['n']:,}" for row in summaries}))
        notes.append("Methods are ordered by their wins in pairs, on the samples that both have.")
    if pairs := standings.compare_with_reference(standings.ranking):
        columns.append(
            (
                "Gain",
                {name: format_percentage_points(row["difference"]) for name, row in pairs.items()},
            )
        )
        columns.append(
            ("p (Holm)", {name: format_p_value(row["p_holm"]) for name, row in pairs.items()})
        )
        reference = standings.study.get_display_name(standings.reference or "")
        notes.append(f"Gain: points of accuracy over {reference}.")
    return _build_table(standings, "Methods ranked by accuracy", columns, notes)


def build_recall_table(standings: Standings) -> Table:
    """Build the table of per-class recall and UAR."""
    breakdown_rows = (
        scored.key
        | {"value": label}
        | scored.outcome.estimate_accuracy(*scored.outcome.select_class(label).counts_by_unit)
        for scored in standings.methods.values()
        for label in scored.outcome.table["label"].unique()
    )
    labels = {name: outcome.table["label"] for name, outcome in standings.outcomes.items()}
    columns, sample_counts, notes = _build_value_columns(standings, breakdown_rows, labels)
    notes.append("UAR is the mean recall of the classes.")
    columns.append(("UAR", standings.format_scores("uar")))
    return _build_table(standings, "Recall (%) of each class", columns, notes, sample_counts)


def build_breakdown_table(
    standings: Standings, column: str, breakdown_rows: Iterable[Row]
) -> Table:
    """Build the table of accuracy for each value of a sample column.

    Parameters
    ----------
    standings : Standings
        The methods to show.
    column : str
        A column of ``samples.tsv``. ``subject`` gets no significance tests.
    breakdown_rows : Iterable[Row]
        The rows of ``breakdowns.tsv`` for this dataset, protocol and column.

    Returns
    -------
    Table
        One column per value, and a final row of sample counts.
    """
    values = None
    if column != "subject":
        values = {
            name: get_sample_values(scored, column) for name, scored in standings.methods.items()
        }
    columns, sample_counts, notes = _build_value_columns(standings, breakdown_rows, values)
    return _build_table(standings, f"Accuracy (%) by {column}", columns, notes, sample_counts)


def _build_value_columns(
    standings: Standings, breakdown_rows: Iterable[Row], values: Mapping[str, pd.Series] | None
) -> tuple[MethodColumns, list[str], list[str]]:
    """Return one column per value, the columns' sample counts, and the table's notes.

    `values` maps each method to the value of each of its samples; None disables the significance
    tests.
    """
    estimates: dict[str, dict[str, Row]] = {}
    for row in breakdown_rows:
        estimates.setdefault(row["value"], {})[row["method"]] = row
    columns: MethodColumns = []
    sample_counts = []
    tested_values = (
        values if len(estimates) <= MAX_TESTED_COLUMNS and len(standings.methods) > 1 else None
    )
    for value, rows in sorted(estimates.items(), key=lambda item: _get_natural_sort_key(item[0])):
        ranking = None
        if tested_values:
            ranking = Ranking(
                {
                    name: standings.outcomes[name].select_samples(tested_values[name] == value)
                    for name in rows
                }
            )
        columns.append((value or "(empty)", standings.format_accuracy_cells(rows, ranking)))
        sample_counts.append(f"{max(row['n'] for row in rows.values()):,}")
    untested_notes = (
        ["These columns are not tested for significance."] if len(standings.methods) > 1 else []
    )
    return (
        columns,
        sample_counts,
        ["Each column is tested by itself."] if tested_values else untested_notes,
    )


def _get_natural_sort_key(value: str) -> list[str | int]:
    """Return a key that sorts ``s2`` before ``s10``."""
    return [
        int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", value))
    ]


def _build_table(
    standings: Standings,
    topic: str,
    columns: MethodColumns,
    notes: list[str],
    sample_counts: Sequence[str] = (),
) -> Table:
    rows = [
        [standings.label(name), *(cells.get(name, "") for _, cells in columns)]
        for name in standings.outcomes
    ]
    return Table(
        standings.caption(topic),
        ["Method", *(heading for heading, _ in columns)],
        [Block("", [*rows, ["Samples", *sample_counts]] if sample_counts else rows)],
        [*format_table_legend([standings], rows), " ".join(notes), *standings.table_notes],
        divisible=bool(sample_counts),
    )
