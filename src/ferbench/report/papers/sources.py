"""A study's dataset in the role of a paper's dataset, with measured and published scores."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ferbench.core.text import format_count
from ferbench.report.formatting import (
    append_warnings,
    format_interval,
    format_number,
    join_words,
    round_half_up,
)
from ferbench.report.outcomes import RunGroups, ScoredRun
from ferbench.report.papers import published
from ferbench.report.papers.runs import get_common_protocol
from ferbench.report.results import DatasetResults

NOT_RUN = "not run"
AFFECTED_SEPARATOR = " This affects "
"""In a note, separates a reason from the list of methods that were not run because of it."""
CONFIG_EXAMPLES = {
    "ckplus": "ckplus: {path: /path/to/CK+}",
    "mmi": "mmi: {path: /path/to/MMI}",
    "oulu": "oulu: {path: /path/to/Oulu-CASIA/VL/Strong}",
    "oulu_weak": "oulu_weak: {path: /path/to/Oulu-CASIA/VL/Weak}",
    "oulu_dark": "oulu_dark: {path: /path/to/Oulu-CASIA/VL/Dark}",
    "nvie": "nvie: {path: /path/to/manifest.csv, published_as: nvie}",
}
"""For each role, a config entry that would add its dataset."""


@dataclass(frozen=True)
class Estimate:
    """A measured value with its 95% interval, and the published value if there is one."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    published: float | None = None
    withheld: str = ""
    """The reason why the two values are not comparable; empty if they are."""
    run: bool = True

    @property
    def verdict(self) -> str:
        """Whether the published value is inside the interval, or why no verdict is given."""
        if self.published is None or math.isnan(self.value):
            return ""
        if self.withheld:
            return f"withheld: {self.withheld}"
        if math.isnan(self.low):
            return ""
        return "inside" if self.low <= self.published <= self.high else "outside"


Panels = dict[str, dict[str, dict[str, Estimate]]]
"""The data of a figure: estimates by panel, series and row."""


@dataclass
class PaperDataset:
    """A role in the papers' tables, and the dataset that fills it, if any."""

    role: str
    """A key of `CONFIG_EXAMPLES`, or empty for other data, which gets no published values."""
    dataset: DatasetResults | None
    groups: RunGroups

    def find_run(self, protocol: str, method: str) -> ScoredRun | None:
        """Return the dataset's run of `method` under `protocol`, or None."""
        name = self.dataset.name if self.dataset else ""
        return self.groups.get((name, protocol), {}).get(method)

    @property
    def has_runs(self) -> bool:
        return any(self.dataset and name == self.dataset.name for name, _ in self.groups)

    @cached_property
    def protocol(self) -> str:
        """The common protocol: ``sample10`` if the subjects are unknown, else ``subject10``."""
        samples = self.dataset.samples if self.dataset and self.has_runs else []
        return get_common_protocol(not samples or any(row["subject"] for row in samples))

    @property
    def name(self) -> str:
        """The dataset's name in the papers, or else its name in the study."""
        default = self.dataset.name if self.dataset else self.role
        return published.DATASETS.get(self.role, default)

    @property
    def classes(self) -> list[str]:
        """The sorted union of the published and the observed classes."""
        observed = [
            label
            for (name, _), methods in self.groups.items()
            if self.dataset and name == self.dataset.name
            for scored in methods.values()
            for label in scored.outcome.classes
        ]
        return sorted({*published.get_class_counts(self.role), *observed})

    def format_heading(self, detail: str = "", shares_subjects: bool = False) -> str:
        """Format a block heading from the dataset, its aligner, `detail` and its warnings."""
        if not self.dataset:
            return f"{self.name}{detail and ': '}{detail}"
        text = f"{self.dataset.name}, {self.dataset.aligner} aligner{detail and ': '}{detail}"
        has_subjects = self.protocol == get_common_protocol(True)
        return append_warnings(
            text, self.dataset.synthetic, shares_subjects if has_subjects else None
        )

    @property
    def disclaimer(self) -> list[str]:
        text = f"{self.name} is not the paper's data, so nothing here is compared with the paper."
        return [] if self.role else [text]

    def get_estimate(
        self,
        scored: ScoredRun | None,
        method: str,
        score: str = "accuracy",
        label: str | None = None,
    ) -> Estimate:
        """Pair a measured score with the published one.

        Parameters
        ----------
        scored : ScoredRun | None
            The run, or None if it did not run.
        method : str
            The method's name in ``config/published``.
        score : str
            ``accuracy``, ``kappa`` or ``discrepancy``. Discrepancy has no interval.
        label : str | None
            A class, to get its recall instead of an overall score.

        Returns
        -------
        Estimate
            Unscaled values: accuracy and recall are fractions.
        """
        if label is None:
            published_value = published.get_scores(self.role, method).get(score)
        else:
            published_value = published.get_recall(self.role, method, label)
        if not scored:
            return Estimate(published=published_value, run=False)
        outcome = scored.outcome.select_class(label)
        intervals = {"accuracy": outcome.interval, "kappa": outcome.kappa_interval}
        low, high = intervals.get(score, (math.nan, math.nan))
        return Estimate(
            outcome.scores[score], low, high, published_value, self.get_withheld_reason(scored)
        )

    def get_withheld_reason(self, scored: ScoredRun) -> str:
        """Return why `scored` is not comparable with the paper, or an empty string."""
        if scored.run.synthetic:
            return "synthetic"
        return "class counts differ" if self._describe_count_differences(scored) else ""

    def format_header(self, value_title: str = "Ours") -> list[str]:
        """Return the column titles for `format_cells`."""
        return [
            value_title,
            "95% interval",
            *self.filter_published_cells("Published", "Difference", "Verdict"),
        ]

    def format_cells(self, estimate: Estimate, scale: float = 100, digits: int = 1) -> list[str]:
        """Format `estimate`, multiplied by `scale`, with `digits` decimals."""
        published_value = math.nan if estimate.published is None else scale * estimate.published
        value = scale * estimate.value
        # Subtract the rounded values, so that the printed numbers are consistent.
        difference = round_half_up(value, digits) - round_half_up(published_value, digits)
        return [
            format_number(value, digits) if estimate.run else NOT_RUN,
            format_interval(estimate.low, estimate.high, scale, digits),
            *self.filter_published_cells(
                format_number(published_value, digits),
                format_number(difference, digits, "+"),
                estimate.verdict,
            ),
        ]

    def filter_published_cells(self, *cells: str) -> list[str]:
        """Return `cells` if the dataset has published values, else an empty list."""
        return [*cells] if self.role else []

    def list_notes(self, runs: Iterable[tuple[str, str]] = ()) -> list[str]:
        """List the caveats of the (protocol, method) `runs`, and the reasons for missing ones."""
        dataset = self.dataset
        if not dataset:
            setting = f"datasets: {{{CONFIG_EXAMPLES[self.role]}}}"
            return [f"{self.name}: {NOT_RUN}. This line of config would run it: {setting}"]
        if dataset.stopped:
            return [f"{dataset.name}: {NOT_RUN}, because it stopped: {dataset.stopped}"]
        notes = [*self.disclaimer, *(f"{dataset.name}: {note}" for note in dataset.notes)]
        if dataset.synthetic:
            notes.append(f"{dataset.name} is synthetic: its numbers say nothing about real faces.")
        methods_by_reason: dict[str, dict[str, None]] = defaultdict(dict)
        for protocol, method in runs:
            if not (scored := self.find_run(protocol, method)):
                reason = dataset.not_run.get(method, f"the data gives no folds for {protocol}")
                methods_by_reason[reason][method] = None
                continue
            if excluded := scored.summary["excluded"]:
                notes.append(
                    f"{dataset.name}: {format_count(excluded, 'sample')} had to be excluded."
                )
            if differences := self._describe_count_differences(scored):
                notes.append(
                    f"{dataset.name}: class counts differ from the paper's: {differences}."
                )
        return notes + [
            f"{dataset.name}: {NOT_RUN}: {reason.rstrip('.')}."
            f"{AFFECTED_SEPARATOR}{join_words([*methods])}."
            for reason, methods in methods_by_reason.items()
        ]

    def _describe_count_differences(self, scored: ScoredRun) -> str:
        counts = Counter(scored.outcome.table["label"])
        published_counts = Counter(published.get_class_counts(self.role))
        return ", ".join(
            f"{label} {counts[label]} against {published_counts[label]}"
            for label in sorted({*counts, *published_counts})
            if published_counts and counts[label] != published_counts[label]
        )

    def format_legend(self) -> list[str]:
        """Return the note that explains the verdict column, if the table has that column."""
        return self.filter_published_cells(
            "The verdict says whether the published number lies inside our 95% interval, "
            "which takes the subject as the unit."
        )


def format_class_rows(
    source: PaperDataset, scored: ScoredRun | None, method: str, digits: int
) -> list[list[str]]:
    """Format a confusion matrix with each class's measured and published recall.

    Parameters
    ----------
    source : PaperDataset
        The dataset.
    scored : ScoredRun | None
        The run, or None if it did not run.
    method : str
        The method's name in ``config/published``.
    digits : int
        The number of decimals of the recall, in percent.

    Returns
    -------
    list[list[str]]
        One row per class, with the columns of `format_matrix_header`.
    """
    rows, classes = [], source.classes
    for label in classes:
        counts = [""] * len(classes)
        if scored:
            predicted_counts = Counter(scored.outcome.select_class(label).table["predicted"])
            counts = [str(predicted_counts[other]) for other in classes]
        published_counts = published.get_confusion_row(source.role, method, label)
        published_text = (
            " ".join(str(published_counts.get(other, "-")) for other in classes)
            if published_counts
            else ""
        )
        recall = source.format_cells(
            source.get_estimate(scored, method, label=label), digits=digits
        )
        rows.append([label, *counts, *source.filter_published_cells(published_text), *recall])
    return rows


def format_matrix_header(source: PaperDataset) -> list[str]:
    """Return the column titles for `format_class_rows` and `format_score_row`."""
    return [
        "Actual",
        *source.classes,
        *source.filter_published_cells("Published row"),
        *source.format_header(),
    ]


def format_score_row(source: PaperDataset, title: str, cells: list[str]) -> list[str]:
    """Pad the `cells` of one overall score to the columns of `format_matrix_header`."""
    return [title, *[""] * len(source.classes), *source.filter_published_cells(""), *cells]
