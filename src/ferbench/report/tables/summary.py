"""The study's numeric tables: ``summary.tsv`` and the detailed TSV files next to it."""

from collections.abc import Iterable, Iterator

from matplotlib.figure import Figure
from matplotlib.text import Text

from ferbench.io.files import write_tsv
from ferbench.report.figures.fonts import MISSING_FONT_MESSAGE, is_font_missing
from ferbench.report.formatting import replace_nan
from ferbench.report.outcomes import Row, RunGroups, drop_repeats, score_study
from ferbench.report.ranking import Ranking
from ferbench.report.results import StudyResults
from ferbench.report.tables import breakdowns, comparisons
from ferbench.report.tables.aligners import compare_aligners
from ferbench.report.tables.directory import write_tables
from ferbench.report.tables.standings import Standings

_RUN_COLUMNS = "dataset protocol method"
_WARNING_COLUMNS = "synthetic shares_subjects"
_PAIRED_COLUMNS = "n subjects accuracy other_accuracy difference p"
COLUMNS = {
    "summary": f"{_RUN_COLUMNS} n accuracy ci_low ci_high uar macro_f1 kappa discrepancy "
    f"excluded accuracy_all aligner {_WARNING_COLUMNS} could_be_best leaked "
    "accuracy_without_leaks auc ece log_loss elsewhere",
    "comparisons": f"{_RUN_COLUMNS} other {_PAIRED_COLUMNS} p_adjusted {_WARNING_COLUMNS} "
    "detectable",
    "fusion": f"{_RUN_COLUMNS} other inputs {_PAIRED_COLUMNS} p_holm verdict {_WARNING_COLUMNS}",
    "protocol_gap": f"{_RUN_COLUMNS} other {_PAIRED_COLUMNS} p_holm {_WARNING_COLUMNS}",
    "breakdowns": f"{_RUN_COLUMNS} column value n subjects accuracy ci_low ci_high "
    f"{_WARNING_COLUMNS}",
    "repeats": f"{_RUN_COLUMNS} seeds mean sd min max {_WARNING_COLUMNS}",
    "aligners": "data dataset aligner samples failures landmark_error jitter ms_per_frame protocol "
    f"method n accuracy ci_low ci_high accuracy_all p stopped {_WARNING_COLUMNS}",
    "notes": "dataset kind method text",
}


def write_summary(study: StudyResults) -> None:
    """Write the tables in `COLUMNS`, ``summary.tsv`` last, and the directory ``tables``.

    Empty tables are written too, so that no file remains from an earlier study.

    Parameters
    ----------
    study : StudyResults
        The study. Its ``root`` is the destination.
    """
    groups = score_study(study)
    primary_groups = drop_repeats(groups)
    rankings, breakdown_rows = (
        rank_groups(primary_groups),
        [*breakdowns.iter_breakdowns(primary_groups)],
    )
    tables: dict[str, Iterable[Row]] = {
        "summary": [
            scored.summary
            | {"could_be_best": rankings[key].could_be_best[name] if key in rankings else None}
            for key, methods in groups.items()
            for name, scored in methods.items()
        ],
        "comparisons": [
            groups[key][row["method"]].key | row
            for key, ranking in rankings.items()
            for row in ranking.pairs
        ],
        "breakdowns": breakdown_rows,
        **compute_secondary_tables(study, groups),
    }
    figures = write_tables(
        study,
        [Standings(study, primary_groups[key], rankings[key]) for key in primary_groups],
        breakdown_rows,
    )
    tables["notes"] = [*_iter_note_rows(study), *_check_fonts(figures, primary_groups)]
    for name in sorted(tables, key=lambda name: name == "summary"):
        rows = map(replace_nan, tables[name])
        write_tsv(study.root / f"{name}.tsv", COLUMNS[name].split(), rows)


def rank_groups(groups: RunGroups) -> dict[tuple[str, str], Ranking]:
    """Rank the methods of each (dataset, protocol) group."""
    return {
        key: Ranking({name: scored.outcome for name, scored in methods.items()})
        for key, methods in groups.items()
    }


def compute_secondary_tables(study: StudyResults, groups: RunGroups) -> dict[str, list[Row]]:
    """Compute the rows of the tables fusion, protocol_gap, repeats and aligners, by name."""
    primary_groups = drop_repeats(groups)
    return {
        "fusion": [
            row
            for methods in primary_groups.values()
            for row in comparisons.compute_fusion_gains(methods, study.methods)
        ],
        "protocol_gap": comparisons.compute_protocol_gaps(primary_groups),
        "repeats": [*breakdowns.summarize_repeats(groups)],
        "aligners": [*compare_aligners(study, primary_groups)],
    }


def _check_fonts(figures: Iterable[Figure], groups: RunGroups) -> Iterator[Row]:
    """Yield one note for the run: the jobs that draw the confusion matrices write only to logs."""
    texts = {text.get_text() for figure in figures for text in figure.findobj(Text)}
    for methods in groups.values():
        for scored in methods.values():
            texts.update(scored.outcome.classes)
    if any(map(is_font_missing, texts)):
        message = f"{MISSING_FONT_MESSAGE} Then run with `--forcerun score summarise`."
        yield {"dataset": "", "kind": "font", "method": "", "text": message}


def _iter_note_rows(study: StudyResults) -> Iterator[Row]:
    for name, dataset in sorted(study.datasets.items()):
        if dataset.stopped:
            yield {"dataset": name, "kind": "stopped", "method": "", "text": dataset.stopped}
        for note in dataset.notes:
            yield {"dataset": name, "kind": "note", "method": "", "text": note}
        for method, reason in sorted(dataset.not_run.items()):
            yield {"dataset": name, "kind": "not run", "method": method, "text": reason}
