"""Ranked methods of one dataset and protocol, with display names, footnote symbols and notes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from ferbench.core.text import format_count
from ferbench.evaluation.statistics import SIGNIFICANCE_LEVEL
from ferbench.report.formatting import (
    EXTERNAL_PREDICTIONS_NOTE,
    RELATIVE_INTENSITY_NOTE,
    SPLIT_HALF_NOTE,
    format_interval,
    format_number,
    format_percent,
    join_words,
    list_warnings,
)
from ferbench.report.outcomes import Outcome, Row, ScoredRun
from ferbench.report.ranking import Ranking
from ferbench.report.results import Run, StudyResults
from ferbench.report.tables.comparisons import add_holm_p_values
from ferbench.report.tables.formats import Cell

NOT_BEST_SYMBOL, BETTER_SYMBOL, WORSE_SYMBOL, EXTERNAL_SYMBOL, FEWER_SAMPLES_SYMBOL = (
    "*",
    "△",
    "▽",
    "†",
    "‡",
)


def make_score_cells(texts: Mapping[str, str]) -> dict[str, Cell]:
    """Convert formatted scores to cells, with the maximum in bold.

    Parameters
    ----------
    texts : Mapping[str, str]
        The formatted score of each method, or an empty string. Equal texts are tied.

    Returns
    -------
    dict[str, Cell]
        The cell of each method. With a single score, none is bold.
    """
    values = {name: float(text) for name, text in texts.items() if text}
    best = max(values.values()) if len(values) > 1 else None
    return {
        name: Cell(text, bold=name in values and values[name] == best)
        for name, text in texts.items()
    }


@dataclass
class Standings:
    """The scored runs of one dataset and protocol, with their ranking."""

    study: StudyResults
    methods: dict[str, ScoredRun]
    ranking: Ranking

    @cached_property
    def outcomes(self) -> dict[str, Outcome]:
        """The outcome of each method, in rank order."""
        return {name: self.methods[name].outcome for name in self.ranking.order}

    @property
    def run(self) -> Run:
        """An arbitrary run, for the attributes that all runs share."""
        return next(iter(self.methods.values())).run

    @property
    def reference(self) -> str | None:
        """The study's reference method, or None if it has no run here."""
        return self.study.reference if self.study.reference in self.methods else None

    @cached_property
    def _subject_by_sample(self) -> dict[str, str]:
        """The subject of each sample that at least one method predicted."""
        tables = (outcome.table for outcome in self.outcomes.values())
        return {sample: subject for table in tables for sample, subject in table["subject"].items()}

    @cached_property
    def subjects(self) -> int:
        """The number of known test subjects."""
        return len({*self._subject_by_sample.values()} - {""})

    @cached_property
    def _warnings(self) -> dict[str, list[str]]:
        """Maps each warning to the display names of the methods that it applies to."""
        methods_by_warning: dict[str, list[str]] = {}
        for name, scored in self.methods.items():
            for warning in list_warnings(scored.key["synthetic"], scored.key["shares_subjects"]):
                methods_by_warning.setdefault(warning, []).append(self.study.get_display_name(name))
        return methods_by_warning

    @property
    def dataset(self) -> str:
        """The dataset's display name."""
        return self.study.get_display_name(self.run.dataset.name)

    def append_warnings(self, text: str) -> str:
        """Append the warnings that apply to any method to `text`, in parentheses."""
        return f"{text} ({', '.join(self._warnings)})" if self._warnings else text

    @property
    def protocol(self) -> str:
        """The final clause of a caption: protocol, and sample, subject and fold counts."""
        fold_count = max(outcome.table["fold"].nunique() for outcome in self.outcomes.values())
        summary = f" ({self.run.protocol_summary})" if self.run.protocol_summary else ""
        subjects = f" of {format_count(self.subjects, 'subject')}" if self.subjects else ""
        pooled = f", pooled over {fold_count:,} folds" if fold_count > 1 else ""
        samples = format_count(len(self._subject_by_sample), "test sample")
        return f"protocol {self.run.protocol}{summary}, {samples}{subjects}{pooled}."

    def caption(self, topic: str) -> str:
        """Format a caption from `topic`, the dataset, its warnings and the protocol."""
        return f"{topic} on {self.append_warnings(self.dataset)}: {self.protocol}"

    def label(self, name: str) -> Cell:
        """Return the display name of the method `name`, with its footnote symbols."""
        has_fewer_samples = len(self.outcomes[name]) < len(self._subject_by_sample)
        symbols = EXTERNAL_SYMBOL if self.methods[name].run.elsewhere else ""
        if has_fewer_samples:
            symbols += FEWER_SAMPLES_SYMBOL
        return Cell(self.study.get_display_name(name), marks=symbols)

    def format_scores(self, column: str) -> dict[str, Cell]:
        """Format `column` of ``summary.tsv`` as one cell per method."""
        if column == "accuracy":
            return self.accuracies
        formatter = format_number if column == "kappa" else format_percent
        return make_score_cells(
            {name: formatter(self.methods[name].summary[column]) for name in self.outcomes}
        )

    @cached_property
    def accuracies(self) -> dict[str, Cell]:
        """The accuracy cell of each method, in rank order."""
        estimates = {name: outcome.scores for name, outcome in self.outcomes.items()}
        return self.format_accuracy_cells(estimates, self.ranking)

    def format_accuracy_cells(
        self, estimates: Mapping[str, Row], ranking: Ranking | None
    ) -> dict[str, Cell]:
        """Format accuracies with their intervals and significance symbols.

        Parameters
        ----------
        estimates : Mapping[str, Row]
            The result of `Outcome.estimate_accuracy` for each method.
        ranking : Ranking | None
            A ranking on the same samples, or None to omit the symbols.

        Returns
        -------
        dict[str, Cell]
            The cell of each method, in percent.
        """
        cells = make_score_cells(
            {name: format_percent(row["accuracy"]) for name, row in estimates.items()}
        )
        symbols = self._get_significance_symbols(ranking) if ranking else {}
        for name, row in estimates.items():
            cells[name].marks = symbols.get(name, "")
            cells[name].interval = format_interval(row["ci_low"], row["ci_high"])
        return cells

    def compare_with_reference(self, ranking: Ranking) -> dict[str, Row]:
        """Compare each other method with the reference method.

        The reference is chosen in advance, so Holm's correction covers these comparisons only.

        Parameters
        ----------
        ranking : Ranking
            The ranking that provides the paired tests.

        Returns
        -------
        dict[str, Row]
            Each method's row of `Ranking.compare_pair`, with ``p_holm``. Empty if `ranking` has no
            reference method.
        """
        if not self.reference or self.reference not in ranking.names:
            return {}
        others = (name for name in ranking.names if name != self.reference)
        pairs = filter(None, (ranking.compare_pair(name, self.reference) for name in others))
        return {row["method"]: row for row in add_holm_p_values([*pairs])}

    def _get_significance_symbols(self, ranking: Ranking) -> dict[str, str]:
        if not self.reference:
            return {
                name: NOT_BEST_SYMBOL
                for name, in_set in ranking.could_be_best.items()
                if not in_set
            }
        return {
            name: BETTER_SYMBOL if row["difference"] > 0 else WORSE_SYMBOL
            for name, row in self.compare_with_reference(ranking).items()
            if row["p_holm"] <= SIGNIFICANCE_LEVEL
        }

    def legend(self, *cells: Cell) -> list[str]:
        """Return one legend line for each kind of footnote symbol in `cells`."""
        reference = self.study.get_display_name(self.reference or "")
        paired = f"Significantly more or less accurate than {reference}"
        meanings = {
            NOT_BEST_SYMBOL: "Significantly worse than the best (95% confidence set for the best).",
            f"{BETTER_SYMBOL} {WORSE_SYMBOL}": f"{paired} (paired test, "
            "Holm's correction, 5% level).",
            EXTERNAL_SYMBOL: EXTERNAL_PREDICTIONS_NOTE,
            FEWER_SAMPLES_SYMBOL: "Scored on fewer samples. "
            "Tests use those that both methods have.",
        }
        used = {mark for cell in cells for mark in cell.marks}
        return [f"{symbols} {text}" for symbols, text in meanings.items() if used & {*symbols}]

    @cached_property
    def cautions(self) -> list[str]:
        """The warnings that every table and figure must show."""
        lines = [
            f"{warning.capitalize()}: {join_words(names)}."
            if len(names) < len(self.methods)
            else f"{warning.capitalize()}."
            for warning, names in self._warnings.items()
        ]
        if leaked := self._get_maximum("leaked"):
            lines.append(f"The scores include {format_count(leaked, 'leaked test sample')}.")
        return lines + [note for note in self.run.dataset.notes if note == RELATIVE_INTENSITY_NOTE]

    @cached_property
    def table_notes(self) -> list[str]:
        """Notes for a table, without the warnings for all methods, which are in its caption."""
        in_caption = {f"{warning.capitalize()}." for warning in self._warnings}
        lines = [line for line in self.cautions if line not in in_caption]
        if excluded := self._get_maximum("excluded"):
            all_equal = all(
                scored.summary["excluded"] == excluded for scored in self.methods.values()
            )
            prefix = "" if all_equal else "Up to "
            lines.append(f"{prefix}{format_count(excluded, 'sample')} could not be used.")
        if self.study.reference and not self.reference:
            reference = self.study.get_display_name(self.study.reference)
            lines.append(f"The reference method {reference} has no result here.")
        has_split_half = any(name.endswith("_halves") for name in self.methods)
        lines += self.run.dataset.get_protocol_notes(self.run.protocol)
        return [*lines, SPLIT_HALF_NOTE] if has_split_half else lines

    def _get_maximum(self, column: str) -> int:
        return max(scored.summary[column] for scored in self.methods.values())


def format_table_legend(standings: Iterable[Standings], rows: list[list[str]]) -> list[str]:
    """Explain the bold type, intervals and footnote symbols that occur in `rows`.

    Parameters
    ----------
    standings : Iterable[Standings]
        The standings that the table shows; at least one.
    rows : list[list[str]]
        The table's rows.

    Returns
    -------
    list[str]
        The legend's lines.
    """
    cells = [cell for row in rows for cell in row if isinstance(cell, Cell)]
    sentences = (
        ["The highest score of a column is bold."] if any(cell.bold for cell in cells) else []
    )
    if any(cell.interval for cell in cells):
        sentences.append("Brackets hold 95% intervals.")
    notes = [" ".join(sentences)] if sentences else []
    # Prefer standings that include the reference method, since the legend names it.
    return notes + max(standings, key=lambda entry: bool(entry.reference)).legend(*cells)
