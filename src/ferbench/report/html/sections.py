"""Sections of the HTML pages: the results of one dataset under one protocol."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ferbench.report import formatting
from ferbench.report.outcomes import Row, RunGroups, ScoredRun
from ferbench.report.ranking import Ranking
from ferbench.report.results import DatasetResults, StudyResults
from ferbench.report.tables.comparisons import compute_fusion_gains
from ferbench.report.tables.summary import rank_groups

EXTERNAL_WARNING = "made elsewhere"


@dataclass
class FusionComparison:
    """A fusion method compared with its input methods."""

    method: str
    verdict: str
    """The verdict against the best input, as in ``fusion.tsv``."""
    gains: list[Row]
    """One row per input, best input first, with the values of ``comparisons.tsv``."""


@dataclass
class Section:
    """The ranked runs of one dataset and protocol."""

    study: StudyResults
    ranking: Ranking
    methods: dict[str, ScoredRun]

    @cached_property
    def entries(self) -> list[ScoredRun]:
        """The runs in rank order."""
        return [self.methods[name] for name in self.ranking.order]

    @property
    def first(self) -> ScoredRun:
        return self.entries[0]

    @property
    def dataset(self) -> DatasetResults:
        return self.first.run.dataset

    @property
    def protocol(self) -> str:
        return self.first.run.protocol

    @property
    def title(self) -> str:
        return f"{self.study.get_display_name(self.dataset.name)}, {self.protocol}"

    @property
    def warnings(self) -> list[str]:
        """The warnings that apply to all methods."""
        run_warnings = [self.list_run_warnings(scored) for scored in self.entries]
        return [
            warning
            for warning in run_warnings[0]
            if all(warning in warnings for warnings in run_warnings)
        ]

    @staticmethod
    def list_run_warnings(scored: ScoredRun) -> list[str]:
        """List the warnings that apply to one run."""
        warnings = formatting.list_warnings(scored.run.synthetic, scored.key["shares_subjects"])
        return [*warnings, EXTERNAL_WARNING] if scored.run.elsewhere else warnings

    @property
    def heading(self) -> str:
        return self.title + (f" ({', '.join(self.warnings)})" if self.warnings else "")

    @property
    def notes(self) -> list[str]:
        """The dataset's notes for this protocol, and those of a separate training dataset."""
        notes = self.dataset.get_protocol_notes(self.protocol)
        if training_dataset := self.study.datasets.get(self.first.training_dataset):
            name = self.study.get_display_name(training_dataset.name)
            notes += [
                f"Trained on {name}: {note}" for note in training_dataset.get_protocol_notes("")
            ]
        return notes

    @cached_property
    def tied_first(self) -> list[str]:
        """The top-ranked method and those that tie with it."""
        first, *others = self.ranking.order
        return [first] + [
            other
            for other in others
            if self.ranking.compare_pair(first, other).get("difference") == 0
            and self.methods[other].outcome.accuracy == self.first.outcome.accuracy
        ]

    @property
    def best_candidates(self) -> list[str]:
        """The confidence set for the best method, in rank order."""
        return [name for name in self.ranking.order if self.ranking.could_be_best[name]]

    @cached_property
    def has_unequal_samples(self) -> bool:
        """Whether the methods differ in their predicted samples."""
        samples = self.first.outcome.table.index
        return not all(scored.outcome.table.index.equals(samples) for scored in self.entries)

    @cached_property
    def fusions(self) -> list[FusionComparison]:
        rows = {
            row["method"]: row for row in compute_fusion_gains(self.methods, self.study.methods)
        }
        return [
            FusionComparison(
                name, rows[name]["verdict"], self._compare_with_inputs(name, rows[name]["inputs"])
            )
            for name in self.ranking.order
            if name in rows
        ]

    def _compare_with_inputs(self, fusion: str, inputs: str) -> list[Row]:
        gains = (
            self.ranking.compare_pair(fusion, input_method) for input_method in inputs.split(",")
        )
        return sorted(gains, key=lambda row: row["difference"])

    def has_nonzero(self, column: str) -> bool:
        """Test whether any run has a nonzero value in the summary's `column`."""
        return any(scored.summary[column] for scored in self.entries)

    def filter_defined_metrics(self, **titles: str) -> dict[str, str]:
        """Filter `titles`, keyed by summary column, to the metrics that any run has a value for."""
        return {
            column: title
            for column, title in titles.items()
            if any(formatting.format_number(scored.summary[column]) for scored in self.entries)
        }


def iter_sections(study: StudyResults, groups: RunGroups) -> Iterator[Section]:
    """Yield the sections by dataset, subject-independent protocols before subject-sharing ones."""
    yield from sorted(
        (Section(study, ranking, groups[key]) for key, ranking in rank_groups(groups).items()),
        key=lambda section: (
            section.dataset.name,
            formatting.SHARES_SUBJECTS in section.warnings,
            section.first.training_dataset,
        ),
    )


def get_excluded_samples(dataset: DatasetResults) -> set[str]:
    """Return the ids that any method excluded. Items that the layout skipped are not samples."""
    return {row["sample"] for row in dataset.excluded if row["stage"] != "layout"}


def apply_display_names(study: StudyResults, row: Row) -> Row:
    """Return `row` with display names in its dataset and method columns."""
    return row | {
        key: study.get_display_name(row[key]) for key in {"dataset", "method"} & row.keys()
    }
