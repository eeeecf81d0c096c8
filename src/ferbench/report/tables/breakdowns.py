"""Accuracy by subject, pose or manifest column, and its spread over seeds."""

from collections.abc import Iterator

import pandas as pd

from ferbench.report.outcomes import Row, RunGroups, ScoredRun, index_by_sample
from ferbench.report.results import DatasetResults


def get_sample_values(scored: ScoredRun, column: str) -> pd.Series:
    """Return `column` of ``samples.tsv`` for the run's predicted samples, indexed by sample id."""
    values = index_by_sample(scored.run.dataset.samples, [column])[column]
    return values.reindex(scored.outcome.table.index).fillna("")


def iter_column_breakdown(scored: ScoredRun, column: str) -> Iterator[Row]:
    """Compute a run's accuracy for each value of a sample column.

    Parameters
    ----------
    scored : ScoredRun
        The run.
    column : str
        A column of ``samples.tsv``.

    Yields
    ------
    Row
        Rows of ``breakdowns.tsv``, sorted by value.
    """
    table, key = scored.outcome.table, scored.key
    values = get_sample_values(scored, column)
    units = table["correct"].groupby([values, table["unit"]]).agg(["sum", "size"])
    counts = units.to_numpy()
    for value, rows in sorted(units.groupby(level=0).indices.items()):
        yield (
            key
            | {"column": column, "value": value}
            | scored.outcome.estimate_accuracy(*counts[rows].T)
        )


def list_breakdown_columns(dataset: DatasetResults) -> list[str]:
    """List those of subject, pose and the manifest's extra columns that group the samples."""
    samples = index_by_sample(dataset.samples, ["subject", *sorted({*dataset.columns, "pose"})])
    # Skip columns with a unique value per sample, such as free-text comments.
    is_grouping = samples.nunique() < len(samples)
    is_grouping["subject"] &= any(samples["subject"])
    is_grouping["pose"] &= len({*samples["pose"]} - {""}) > 1
    return is_grouping.index[is_grouping].tolist()


def iter_breakdowns(groups: RunGroups) -> Iterator[Row]:
    """Yield the rows of ``breakdowns.tsv`` for every run and breakdown column."""
    for methods in groups.values():
        columns = list_breakdown_columns(next(iter(methods.values())).run.dataset)
        for scored in methods.values():
            for column in columns:
                yield from iter_column_breakdown(scored, column)


def summarize_repeats(groups: RunGroups) -> Iterator[Row]:
    """Yield the rows of ``repeats.tsv``: statistics of pooled accuracy over all seeds."""
    summaries = pd.DataFrame(
        scored.summary | {"protocol": scored.run.repeat_of or scored.run.protocol}
        for methods in groups.values()
        for scored in methods.values()
    )
    for _, runs in summaries.groupby(["dataset", "protocol", "method"]) if groups else ():
        if len(runs) > 1:
            spread = runs["accuracy"].agg(mean="mean", sd="std", min="min", max="max")
            yield runs.to_dict("records")[0] | {"seeds": len(runs), **spread}
