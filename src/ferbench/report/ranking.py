"""Pairwise comparison and ranking of methods, each pair on its shared samples."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from ferbench.evaluation.statistics import MaxT
from ferbench.report.outcomes import Outcome, Row

MIN_SAMPLE_OVERLAP = 0.9
"""The fraction of one method's samples that another needs for their accuracies to be comparable."""


class Ranking:
    """Paired tests between all methods, and the 95% confidence set for the best one.

    The attribute ``could_be_best`` maps each method to whether it is in that set.

    Parameters
    ----------
    outcomes : Mapping[str, Outcome]
        The outcome of each method, by name. Their samples may differ.
    """

    def __init__(self, outcomes: Mapping[str, Outcome]) -> None:
        self.outcomes, self.names = outcomes, [*outcomes]
        tables = [outcome.table for outcome in outcomes.values()]
        subjects_first = sorted(outcomes.values(), key=lambda outcome: not outcome.has_subjects)
        units = pd.concat([outcome.table["unit"] for outcome in subjects_first])
        units = units[~units.index.duplicated()]
        unit_codes, unique_units = pd.factorize(units, sort=True)
        correctness = np.array(
            [table["correct"].astype(float).reindex(units.index) for table in tables]
        )
        is_predicted, is_correct = ~np.isnan(correctness), correctness == 1
        self._shared_counts = is_predicted.astype(float) @ is_predicted.T
        self._correct_counts = is_correct.astype(float) @ is_predicted.T
        """[i, j]: correct predictions of method i on the samples that it shares with method j."""

        pairs = [pair for pair in combinations(range(len(tables)), 2) if self._shared_counts[pair]]
        self._pair_indices = {pair: pair_index for pair_index, pair in enumerate(pairs)}
        dtype = np.min_scalar_type(-1 - np.bincount(unit_codes, minlength=1).max())
        gains, totals = np.zeros((2, len(pairs), len(unique_units)), dtype)
        for pair_index, (first, second) in enumerate(pairs):
            is_shared = is_predicted[first] & is_predicted[second]
            totals[pair_index] = np.bincount(unit_codes, is_shared)
            gains[pair_index] = np.bincount(
                unit_codes, is_shared * (is_correct[first].astype(int) - is_correct[second])
            )
        indices = np.array(pairs, int).reshape(-1, 2)
        cross_validated = np.array([outcome.cross_validated for outcome in outcomes.values()])
        tests = MaxT(indices, gains, totals, cross_validated[indices].any(axis=1))
        self._unit_counts, self._p_values = tests.units, tests.p
        self._adjusted_p_values, self._detectable = (
            tests.compute_adjusted_p_values(),
            tests.compute_detectable_differences(),
        )
        self.could_be_best = self._make_monotonic([*map(tests.could_be_best, range(len(tables)))])

    @property
    def order(self) -> list[str]:
        """Method names by pairwise wins minus losses; by accuracy if all have the same samples."""
        wins = dict(
            zip(
                self.names,
                np.sign(self._correct_counts - self._correct_counts.T).sum(axis=1),
                strict=True,
            )
        )
        return sorted(wins, key=lambda name: (-wins[name], -self.outcomes[name].accuracy, name))

    def compare_pair(self, method: str, other: str) -> Row:
        """Compare two methods on their shared samples.

        Parameters
        ----------
        method, other : str
            Method names.

        Returns
        -------
        Row
            method, other, n, subjects, accuracy, other_accuracy, difference, p, p_adjusted and
            detectable. Empty if the methods share no sample.
        """
        first, second = self.names.index(method), self.names.index(other)
        if not (sample_count := self._shared_counts[first, second]):
            return {}
        pair_index = self._pair_indices[min(first, second), max(first, second)]
        has_subjects = self.outcomes[method].has_subjects or self.outcomes[other].has_subjects
        return {
            "method": method,
            "other": other,
            "n": int(sample_count),
            "subjects": int(self._unit_counts[pair_index]) if has_subjects else None,
            "accuracy": self._correct_counts[first, second] / sample_count,
            "other_accuracy": self._correct_counts[second, first] / sample_count,
            "difference": (
                self._correct_counts[first, second] - self._correct_counts[second, first]
            )
            / sample_count,
            "p": self._p_values[pair_index],
            "p_adjusted": self._adjusted_p_values[pair_index],
            "detectable": self._detectable[pair_index],
        }

    @property
    def pairs(self) -> list[Row]:
        """The rows of `compare_pair` for all pairs, with the more accurate one as ``method``."""
        rows = filter(None, (self.compare_pair(*names) for names in combinations(self.order, 2)))
        return [
            row if row["difference"] >= 0 else self.compare_pair(row["other"], row["method"])
            for row in rows
        ]

    def _make_monotonic(self, passed: list[bool]) -> dict[str, bool]:
        """Add to the confidence set each comparable method that is as accurate as a member.

        The test alone can keep a high-variance method and reject a more accurate one with low
        variance.
        """
        accuracy = np.array([outcome.accuracy for outcome in self.outcomes.values()])
        # With different samples, pairwise wins can form a cycle that rejects every method.
        in_set = np.array(passed) | (not any(passed))
        for index in np.argsort(accuracy, kind="stable"):
            comparable = (
                self._shared_counts[index] >= MIN_SAMPLE_OVERLAP * self._shared_counts.diagonal()
            )
            in_set |= in_set[index] & comparable & (accuracy >= accuracy[index])
        return dict(zip(self.names, in_set.tolist(), strict=True))
