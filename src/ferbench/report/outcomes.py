"""Predictions as data frames, with the metrics and paired tests that the tables are built from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ferbench import metrics
from ferbench.evaluation import statistics
from ferbench.report.results import DatasetResults, Run, StudyResults

Row = dict[str, Any]


def index_by_sample(rows: Sequence[Mapping[str, str]], columns: Sequence[str]) -> pd.DataFrame:
    """Convert TSV rows to a data frame that is indexed by sample id.

    Parameters
    ----------
    rows : Sequence[Mapping[str, str]]
        Rows with a ``sample`` key.
    columns : Sequence[str]
        The columns to keep.

    Returns
    -------
    pd.DataFrame
        Strings, with dtype object. A missing cell is an empty string.
    """
    cells = {name: [row.get(name, "") for row in rows] for name in columns}
    return pd.DataFrame(cells, pd.Index([row["sample"] for row in rows], object), dtype=object)


def get_measurements(dataset: DatasetResults, column: str) -> pd.Series:
    """Read a numeric column of ``samples.tsv``.

    Parameters
    ----------
    dataset : DatasetResults
        The dataset to read.
    column : str
        One of `ferbench.report.results.MEASURED_COLUMNS`.

    Returns
    -------
    pd.Series
        float64, indexed by sample id, without empty cells. Empty if `column` is a manifest column.
    """
    cells = index_by_sample(dataset.samples, [column])[column]
    # A manifest column of the same name need not be numeric.
    return cells[(cells != "") & (column not in dataset.columns)].astype(float)


@dataclass
class Outcome:
    """One method's predictions and their metrics."""

    table: pd.DataFrame
    """Sorted by sample id: subject, fold, label, predicted, correct and unit.

    The unit of analysis is the sample's group, else its subject, else the sample itself.
    """
    cross_validated: bool
    """Whether the predictions come from several folds. Subsets inherit the value."""

    @classmethod
    def of(cls, predictions: Sequence[Mapping[str, str]]) -> Outcome:
        """Create an outcome from rows of ``predictions.tsv``."""
        table = index_by_sample(predictions, ("subject", "fold", "label", "predicted"))
        units = [row.get("group") or row["subject"] or row["sample"] for row in predictions]
        table = table.assign(unit=units, correct=table["label"] == table["predicted"])
        return cls(table.sort_index(), table["fold"].nunique() > 1)

    def __len__(self) -> int:
        return len(self.table)

    def select_samples(self, indexer: ArrayLike) -> Outcome:
        """Return the subset selected by `indexer`: a boolean mask or sample ids."""
        return Outcome(self.table.loc[indexer], self.cross_validated)

    def select_class(self, label: str | None) -> Outcome:
        """Return the subset whose ground truth is `label`, or all samples if it is None."""
        return self if label is None else self.select_samples(self.table["label"] == label)

    @cached_property
    def has_subjects(self) -> bool:
        return bool((self.table["subject"] != "").any())

    @cached_property
    def classes(self) -> list[str]:
        return sorted({*self.table["label"], *self.table["predicted"]})

    @cached_property
    def confusion(self) -> np.ndarray:
        """Counts (n_classes, n_classes), with the ground truth in rows, ordered as `classes`."""
        return metrics.confusion_matrix(self.table["label"], self.table["predicted"], self.classes)

    @cached_property
    def counts_by_unit(self) -> tuple[np.ndarray, np.ndarray]:
        """Correct predictions and samples per unit, each (n_units,), sorted by unit name."""
        units = self.table.groupby("unit")["correct"]
        return units.sum().to_numpy(), units.size().to_numpy()

    @cached_property
    def accuracy(self) -> float:
        return float(self.table["correct"].mean())

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of `accuracy`."""
        return statistics.compute_accuracy_interval(*self.counts_by_unit, self.cross_validated)

    @property
    def kappa_interval(self) -> tuple[float, float]:
        """`interval` on the kappa scale, with chance agreement fixed at its observed value."""
        chance = metrics.chance_agreement(self.confusion)
        low, high = self.interval
        denominator = (1 - chance) or np.nan
        return (low - chance) / denominator, (high - chance) / denominator

    def estimate_accuracy(self, correct_counts: np.ndarray, sample_counts: np.ndarray) -> Row:
        """Compute the pooled accuracy and its 95% interval over all or a subset of the units.

        Parameters
        ----------
        correct_counts, sample_counts : np.ndarray
            Integer counts per unit, (n_units,).

        Returns
        -------
        Row
            n, subjects (None if unknown), and accuracy, ci_low and ci_high as fractions.
        """
        low, high = statistics.compute_accuracy_interval(
            correct_counts, sample_counts, self.cross_validated
        )
        sample_count = int(sample_counts.sum())
        counts = {"n": sample_count, "subjects": len(sample_counts) if self.has_subjects else None}
        return counts | {
            "accuracy": correct_counts.sum() / (sample_count or np.nan),
            "ci_low": low,
            "ci_high": high,
        }

    @cached_property
    def scores(self) -> Row:
        """The result of `estimate_accuracy`, with uar, macro_f1, kappa and discrepancy."""
        return self.estimate_accuracy(*self.counts_by_unit) | {
            "uar": metrics.uar(self.confusion),
            "macro_f1": metrics.macro_f1(self.confusion),
            "kappa": metrics.kappa(self.confusion),
            "discrepancy": metrics.discrepancy(self.confusion),
        }


def compute_probability_metrics(predictions: Sequence[Mapping[str, str]]) -> Row:
    """Compute the metrics that need class probabilities.

    Parameters
    ----------
    predictions : Sequence[Mapping[str, str]]
        Rows with ``label`` and the columns ``score_<class>``.

    Returns
    -------
    Row
        auc, ece and log_loss; all NaN unless every label has a score column.
    """
    scorers = {"auc": metrics.auc, "ece": metrics.calibration_error, "log_loss": metrics.log_loss}
    columns = [name for row in predictions[:1] for name in row if name.startswith("score_")]
    y_true = pd.Index(columns).get_indexer([f"score_{row['label']}" for row in predictions])
    if not columns or (y_true < 0).any():
        return dict.fromkeys(scorers, np.nan)
    y_prob = np.array([[row[name] for name in columns] for row in predictions], float)
    return {name: scorer(y_true, y_prob) for name, scorer in scorers.items()}


def restrict_to_shared_samples(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Restrict each outcome to the samples that all `outcomes` contain."""
    shared = reduce(pd.Index.intersection, (outcome.table.index for outcome in outcomes))
    return [
        outcome if len(outcome) == len(shared) else outcome.select_samples(shared)
        for outcome in outcomes
    ]


def compute_paired_p_value(first: Outcome, second: Outcome) -> float:
    """Test two outcomes for equal accuracy with a paired permutation test over units.

    Parameters
    ----------
    first, second : Outcome
        Outcomes with identical samples.

    Returns
    -------
    float
        The two-sided p value.
    """
    differences = first.table["correct"].astype(int) - second.table["correct"]
    cross_validated = first.cross_validated or second.cross_validated
    return statistics.compute_paired_p_value(
        differences.groupby(first.table["unit"]).sum(), cross_validated
    )


@dataclass
class ScoredRun:
    """A run and its outcome."""

    run: Run
    outcome: Outcome

    @property
    def key(self) -> Row:
        """The columns that identify the run in a table, and its warning flags."""
        run = self.run
        return {
            "dataset": run.dataset.name,
            "protocol": run.protocol,
            "method": run.method,
            "aligner": run.dataset.aligner,
            "synthetic": run.synthetic,
            "shares_subjects": run.shares_subjects if self.outcome.has_subjects else None,
        }

    @property
    def training_dataset(self) -> str:
        """The training dataset of a cross-dataset protocol; otherwise an empty string."""
        protocol = self.run.protocol
        return protocol.removeprefix("from_") if protocol.startswith("from_") else ""

    @cached_property
    def summary(self) -> Row:
        """The run's row of ``summary.tsv``, without ``could_be_best``."""
        excluded = len(self.run.details["excluded"])
        attempted = len(self.outcome) + excluded
        accuracy_all = self.outcome.confusion.trace() / attempted if attempted else np.nan
        correct = self.outcome.table["correct"]
        leaked = correct.index.isin(self.run.details.get("leaked", []))
        extra_columns = {
            "elsewhere": self.run.elsewhere,
            "excluded": excluded,
            "accuracy_all": accuracy_all,
            "leaked": int(leaked.sum()),
            "accuracy_without_leaks": float(correct[~leaked].mean()) if leaked.any() else None,
        }
        return (
            self.key
            | self.outcome.scores
            | extra_columns
            | compute_probability_metrics(self.run.predictions)
        )


RunGroups = dict[tuple[str, str], dict[str, ScoredRun]]
"""Maps (dataset, protocol) to the scored runs by method name; both levels are sorted."""


def score_study(study: StudyResults) -> RunGroups:
    """Score and group the runs of all datasets that did not stop."""
    groups: RunGroups = {}
    for run in sorted(study.runs, key=lambda run: (run.dataset.name, run.protocol, run.method)):
        if not run.dataset.stopped:
            methods = groups.setdefault((run.dataset.name, run.protocol), {})
            methods[run.method] = ScoredRun(run, Outcome.of(run.predictions))
    return groups


def drop_repeats(groups: RunGroups) -> RunGroups:
    """Return `groups` without the protocols that repeat another with a different seed."""
    return {
        key: methods
        for key, methods in groups.items()
        if not any(scored.run.repeat_of for scored in methods.values())
    }
