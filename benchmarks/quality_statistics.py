"""Coverage of the intervals and error rates of the tests, in simulated studies that train models.

Each method gets its own noisy view of the same subjects, so methods with the same signal strength
have the same expected accuracy.

    python benchmarks/quality_statistics.py [protocols] [svm] [ranking] [rare]
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.svm import SVC

from ferbench.evaluation.statistics import (
    SIGNIFICANCE_LEVEL,
    MaxT,
    adjust_holm,
    compute_accuracy_interval,
    compute_paired_p_value,
)

Array = np.ndarray
Learner = Callable[[Array, Array, Array, Array], Array]
"""Maps features (methods, clips, features), one-hot labels (clips, classes), training masks
(folds, clips) and each clip's fold index to scores (methods, clips, classes)."""

EQUAL_METHOD_COUNT = 6
SIGNAL_STRENGTHS = (1,) * EQUAL_METHOD_COUNT + (0.65,)


def score_nearest_mean(X: Array, targets: Array, train_mask: Array, fold_indices: Array) -> Array:
    """A `Learner` that scores by the distance to each class mean."""
    members = train_mask[:, None, :] * targets.T
    means = members / members.sum(2, keepdims=True).clip(1) @ X[:, None]
    return (means[:, fold_indices] @ X[..., None])[..., 0] - (means**2).sum(3)[:, fold_indices] / 2


def score_ridge(X: Array, targets: Array, train_mask: Array, fold_indices: Array) -> Array:
    """A `Learner` that fits ridge regression to the one-hot labels."""
    X = np.concatenate([X, np.ones_like(X[..., :1])], 2)
    masked_transpose = X.mT[:, None] * train_mask[:, None, :]
    weights = np.linalg.solve(
        masked_transpose @ X[:, None] + 10 * np.eye(X.shape[2]), masked_transpose @ targets
    )
    return (X[:, :, None] @ weights[:, fold_indices])[:, :, 0]


def _compute_similarities(X: Array) -> Array:
    """Return pairwise -distance**2 / 2, up to a constant per row."""
    return X @ X.mT - (X**2).sum(2)[:, None] / 2


def score_nearest_neighbour(
    X: Array, targets: Array, train_mask: Array, fold_indices: Array
) -> Array:
    """A `Learner` that returns the one-hot label of the nearest training clip."""
    return targets[(_compute_similarities(X) - 1e6 * (1 - train_mask[fold_indices])).argmax(2)]


def score_parzen(X: Array, targets: Array, train_mask: Array, fold_indices: Array) -> Array:
    """A `Learner` that scores by each class's Gaussian kernel density."""
    votes = (
        np.exp(_compute_similarities(X) / X.shape[2] ** 0.5) * train_mask[fold_indices] @ targets
    )
    return votes / (train_mask @ targets).clip(1)[fold_indices]


def score_svm(X: Array, targets: Array, train_mask: Array, fold_indices: Array) -> Array:
    """A `Learner` that returns the one-hot prediction of an RBF SVM."""
    labels, predicted = targets.argmax(1), np.zeros(X.shape[:2], int)
    for view, view_predictions in zip(X, predicted, strict=True):
        kernel = np.exp(
            (2 * _compute_similarities(view[None])[0] - (view**2).sum(1)[:, None]) / X.shape[2]
        )
        for index, is_training in enumerate(train_mask > 0):
            model = SVC(C=10, kernel="precomputed").fit(
                kernel[is_training][:, is_training], labels[is_training]
            )
            view_predictions[fold_indices == index] = model.predict(
                kernel[fold_indices == index][:, is_training]
            )
    return np.eye(targets.shape[1])[predicted]


@dataclass(frozen=True)
class Scenario:
    """A learner and a data model: class signal, subject and subject-by-class effects, and noise."""

    learner: Learner
    class_count: int
    clips_per_subject: int
    """0 gives unequal counts, from 1 to about 20."""
    feature_count: int
    signal: float
    """The norm of a class mean. The noise has unit variance in each feature."""
    subject_variance_fraction: float
    """The fraction of the noise variance that is due to the subject."""
    noise_correlation: float = 0.0
    """The correlation between two methods' noise."""

    def draw_dataset(
        self, subject_count: int, strengths: Sequence[float], rng: np.random.Generator
    ) -> list[Array]:
        """Simulate one dataset.

        Parameters
        ----------
        subject_count : int
            The number of subjects.
        strengths : sequence of float
            Each method's multiplier of `signal`.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        X : ndarray of shape (n_methods, n_clips, n_features)
        y, subject_indices : ndarray of int, shape (n_clips,)
        """
        uneven_counts = np.ceil(rng.lognormal(1.3, 0.8, subject_count)).astype(int)
        subject_indices = np.repeat(
            np.arange(subject_count), self.clips_per_subject or uneven_counts
        )
        clip_indices = np.arange(len(subject_indices))
        label_offsets = rng.integers(self.class_count, size=subject_count)
        y = (clip_indices + label_offsets[subject_indices]) % self.class_count
        correlation, fraction = self.noise_correlation, self.subject_variance_fraction

        def draw_noise(*shape: int) -> Array:
            size = (len(strengths) + 1, *shape, self.feature_count)
            normal = rng.standard_normal(size, np.float32)
            return (1 - correlation) ** 0.5 * normal[1:] + correlation**0.5 * normal[0]

        subject_noise = (
            draw_noise(subject_count)[:, subject_indices]
            + draw_noise(subject_count, self.class_count)[:, subject_indices, y]
        )
        clip_noise = draw_noise(len(clip_indices))
        X = (fraction / 2) ** 0.5 * subject_noise + (1 - fraction) ** 0.5 * clip_noise
        intensity = rng.lognormal(0, 0.25, subject_count)[subject_indices]
        X[:, clip_indices, y] += self.signal * np.outer(strengths, intensity)
        return [X, y, subject_indices]

    def check_predictions(
        self, X: Array, y: Array, train_mask: Array, fold_indices: Array
    ) -> Array:
        """Run the learner, and return whether each prediction is correct, (n_methods, n_clips)."""
        targets = np.eye(self.class_count, dtype=np.float32)[y]
        return self.learner(X, targets, train_mask.astype(np.float32), fold_indices).argmax(2) == y


# None of these was used to choose `VARIANCE_INFLATION`.
SCENARIOS = (
    Scenario(score_nearest_mean, 6, 6, 30, 2.2, 0.5, 0.3),
    Scenario(score_nearest_mean, 2, 4, 40, 0.6, 0.6),
    Scenario(score_ridge, 4, 0, 12, 1.6, 0.3, 0.6),
    Scenario(score_ridge, 3, 3, 10, 3.0, 0.5),
    Scenario(score_parzen, 3, 1, 16, 1.5, 0.5),
    Scenario(score_nearest_neighbour, 4, 4, 12, 2.3, 0.7),
)
Study = tuple[Array, Array, float]
"""Correct counts (methods, subjects), clip counts (subjects,), and the true accuracy."""


def _count_by_subject(is_correct: Array, subject_indices: Array) -> tuple[Array, Array]:
    correct_counts = np.array([np.bincount(subject_indices, row) for row in is_correct], int)
    return correct_counts, np.bincount(subject_indices)


def _compute_pooled_accuracies(studies: Sequence[tuple[Array, Array]]) -> Array:
    return np.array(
        [
            correct_counts[:EQUAL_METHOD_COUNT].mean(0).sum() / totals.sum()
            for correct_counts, totals in studies
        ]
    )


def simulate_cross_validation(
    scenario: Scenario,
    subject_count: int,
    fold_count: int,
    trial_count: int,
    strengths: Sequence[float] = SIGNAL_STRENGTHS,
) -> list[Study]:
    """Simulate studies with subject-disjoint cross-validation.

    Parameters
    ----------
    scenario : Scenario
        The learner and the data model.
    subject_count, fold_count, trial_count : int
        The numbers of subjects and of folds per study, and the number of studies.
    strengths : sequence of float
        Each method's multiplier of the signal.

    Returns
    -------
    list of Study
        The true accuracy is the mean over all studies of the first `EQUAL_METHOD_COUNT`
        methods.
    """
    rng, studies = np.random.default_rng([subject_count, fold_count, scenario.feature_count]), []
    for _ in range(trial_count):
        X, y, subject_indices = scenario.draw_dataset(subject_count, strengths, rng)
        fold_indices = subject_indices % fold_count
        train_mask = fold_indices != np.arange(fold_count)[:, None]
        is_correct = scenario.check_predictions(X, y, train_mask, fold_indices)
        studies.append(_count_by_subject(is_correct, subject_indices))
    true_accuracy = _compute_pooled_accuracies(studies).mean()
    return [(*study, true_accuracy) for study in studies]


def simulate_single_split(
    scenario: Scenario, subject_count: int, trial_count: int
) -> Iterator[Study]:
    """Simulate studies with one train-test split.

    Each model is trained on 20 subjects and evaluated on 100 test sets.

    Parameters
    ----------
    scenario : Scenario
        The learner and the data model.
    subject_count : int
        The number of subjects per test set.
    trial_count : int
        The number of studies, rounded down to a multiple of 100.

    Yields
    ------
    Study
        The true accuracy is the model's mean on the other 99 test sets.
    """
    rng = np.random.default_rng([subject_count, scenario.feature_count])
    for _ in range(trial_count // 100):
        X_train, y_train, _ = scenario.draw_dataset(20, [1], rng)
        studies = []
        for _ in range(100):
            X, y, subject_indices = scenario.draw_dataset(subject_count, SIGNAL_STRENGTHS, rng)
            X, y = np.hstack([X_train.repeat(len(X), 0), X]), np.hstack([y_train, y])
            train_mask = np.arange(len(y)) < len(y_train)
            is_correct = scenario.check_predictions(X, y, train_mask[None], np.zeros_like(y))
            studies.append(_count_by_subject(is_correct[:, ~train_mask], subject_indices))
        accuracies = _compute_pooled_accuracies(studies)
        for study, accuracy in zip(studies, accuracies, strict=True):
            yield *study, (accuracies.sum() - accuracy) / 99


def make_max_t(correct_counts: Array, totals: Array, is_cross_validated: bool) -> MaxT:
    """Build the max-T tests of all pairs of methods from ``correct_counts`` (methods, subjects)."""
    pairs = np.array([*combinations(range(len(correct_counts)), 2)])
    differences = correct_counts[pairs[:, 0]] - correct_counts[pairs[:, 1]]
    return MaxT(pairs, differences, np.broadcast_to(totals, differences.shape), is_cross_validated)


def compute_nadeau_bengio_p_values(differences: Array, totals: Array, fold_count: int) -> Array:
    """Run Nadeau and Bengio's corrected t test on each row of ``differences`` (pairs, subjects)."""
    fold_indices = np.arange(len(totals)) % fold_count
    fold_sums = np.array([np.bincount(fold_indices, row) for row in differences])
    means = fold_sums / np.bincount(fold_indices, totals)
    variance = means.var(1, ddof=1) * (1 / fold_count + 1 / (fold_count - 1))
    standard_error = np.sqrt(variance).clip(1e-9)
    return 2 * stats.t.sf(np.abs(means.mean(1)) / standard_error, fold_count - 1)


def compute_rates(studies: Sequence[Study], fold_count: int) -> pd.Series:
    """Compute coverage, false-positive rates and power.

    Parameters
    ----------
    studies : sequence of Study
        With `EQUAL_METHOD_COUNT` equal methods, followed by a weak one.
    fold_count : int
        The number of folds, or 1 for a single split.

    Returns
    -------
    pandas.Series
        Percentages. The "plain" entries treat the subjects as independent.
    """
    rows, is_cross_validated = [], fold_count > 1
    for correct_counts, totals, true_accuracy in studies:
        tests = make_max_t(correct_counts[:EQUAL_METHOD_COUNT], totals, is_cross_validated)
        weak_differences = correct_counts[:EQUAL_METHOD_COUNT] - correct_counts[EQUAL_METHOD_COUNT]
        row = {
            "accuracy": true_accuracy,
            "any of 15 pairs": tests.compute_adjusted_p_values().min() <= SIGNIFICANCE_LEVEL,
        }
        for prefix, is_corrected in {"": is_cross_validated, "plain ": False}.items():
            low, high = np.array(
                [
                    compute_accuracy_interval(method_counts, totals, is_corrected)
                    for method_counts in correct_counts[:EQUAL_METHOD_COUNT]
                ]
            ).T
            p_values = (
                tests.p
                if is_corrected == is_cross_validated
                else np.array([*map(compute_paired_p_value, tests.gains)])
            )
            row[f"{prefix}coverage"] = np.mean((low <= true_accuracy) & (true_accuracy <= high))
            row[f"{prefix}false"] = np.mean(p_values <= SIGNIFICANCE_LEVEL)
            row[f"{prefix}power"] = np.mean(
                [
                    compute_paired_p_value(difference, is_corrected) <= SIGNIFICANCE_LEVEL
                    for difference in weak_differences[:3]
                ]
            )
        if is_cross_validated:
            row["Nadeau-Bengio power"] = np.mean(
                compute_nadeau_bengio_p_values(weak_differences[:3], totals, fold_count)
                <= SIGNIFICANCE_LEVEL
            )
        rows.append(row)
    return 100 * pd.DataFrame(rows).mean()


def evaluate_protocols(trial_count: int = 400) -> pd.DataFrame:
    """Tabulate each rate's mean, minimum and maximum over `SCENARIOS`, by protocol and size."""
    rows = {}
    for protocol, subject_count in product(
        ("ten folds", "leave one out", "one split"), (10, 20, 50, 100)
    ):
        fold_count = {"ten folds": 10, "leave one out": subject_count, "one split": 1}[protocol]
        if protocol != "leave one out" or subject_count > 10:
            studies = (
                simulate_cross_validation(scenario, subject_count, fold_count, trial_count)
                if fold_count > 1
                else [*simulate_single_split(scenario, subject_count, trial_count)]
                for scenario in SCENARIOS
            )
            scenario_rates = pd.DataFrame(
                [compute_rates(scenario_studies, fold_count) for scenario_studies in studies]
            )
            rows[protocol, subject_count] = scenario_rates.agg(
                lambda column: f"{column.mean():.1f} ({column.min():.1f}-{column.max():.1f})"
            )
    return pd.DataFrame(rows).T


def evaluate_svms(trial_count: int = 200) -> pd.DataFrame:
    """Tabulate the rates of RBF SVMs under ten folds, by subjects and clips per subject."""
    rows = {}
    for subject_count, clips_per_subject in ((10, 6), (20, 18), (50, 3)):
        scenario = Scenario(score_svm, 3, clips_per_subject, 30, 1.3, 0.6)
        rows[subject_count, clips_per_subject] = compute_rates(
            simulate_cross_validation(scenario, subject_count, 10, trial_count), 10
        )
    return pd.DataFrame(rows).T


def compute_ranking_rates(scenario: Scenario, subject_count: int, trial_count: int) -> pd.Series:
    """Return error rates and power in percent for 20 methods: all equal, then with one weak."""
    rows = []
    for correct_counts, totals, true_accuracy in simulate_cross_validation(
        scenario, subject_count, 10, trial_count, (1,) * 20 + (0.65,)
    ):
        equal_tests = make_max_t(correct_counts[:20], totals, True)
        mixed_tests = make_max_t(correct_counts[1:], totals, True)
        in_confidence_set = [*map(equal_tests.could_be_best, range(20))]
        is_weak_pair = mixed_tests.pairs[:, 1] == 19
        rows.append(
            {
                "true gap": true_accuracy - correct_counts[20].sum() / totals.sum(),
                "detectable": np.median(
                    np.nan_to_num(mixed_tests.compute_detectable_differences(), nan=1)
                ),
                "max-T false": equal_tests.compute_adjusted_p_values().min() <= SIGNIFICANCE_LEVEL,
                "a given best left out": 1 - np.mean(in_confidence_set),
                "some best left out": not all(in_confidence_set),
                "Holm power": np.mean(
                    adjust_holm(mixed_tests.p)[is_weak_pair] <= SIGNIFICANCE_LEVEL
                ),
                "max-T power": np.mean(
                    mixed_tests.compute_adjusted_p_values()[is_weak_pair] <= SIGNIFICANCE_LEVEL
                ),
                "weak left out": not mixed_tests.could_be_best(19),
            }
        )
    return 100 * pd.DataFrame(rows).mean()


def evaluate_rankings(trial_count: int = 250) -> pd.DataFrame:
    """Tabulate `compute_ranking_rates` by learner and number of subjects."""
    cases = product((SCENARIOS[0], SCENARIOS[-1]), (12, 24, 50))
    rows = {}
    for scenario, subject_count in cases:
        learner_name = scenario.learner.__name__.removeprefix("score_")
        rows[learner_name, subject_count] = compute_ranking_rates(
            scenario, subject_count, trial_count
        )
    return pd.DataFrame(rows).T


def draw_clustered_counts(
    totals: Array, accuracy: float, correlation: float, rng: np.random.Generator
) -> Array:
    """Draw the correct counts of a fixed model whose accuracy per subject is beta-distributed.

    Parameters
    ----------
    totals : ndarray of int, shape (n_subjects,)
        Each subject's number of samples.
    accuracy : float
        The mean accuracy, in (0, 1).
    correlation : float
        The intraclass correlation, in (0, 1).
    rng : numpy.random.Generator
        The source of randomness.

    Returns
    -------
    ndarray of int, shape (n_subjects,)
    """
    concentration = 1 / correlation - 1
    return rng.binomial(
        totals, rng.beta(accuracy * concentration, (1 - accuracy) * concentration, len(totals))
    )


def evaluate_rare_errors(trial_count: int = 1500) -> pd.DataFrame:
    """Tabulate coverage on one split when errors cluster in few subjects, of 80 samples each."""
    rng, rows = np.random.default_rng(0), {}
    for subject_count, accuracy in product((10, 20, 50, 100), (0.8, 0.95, 0.99)):
        totals = np.full(subject_count, 80)
        intervals = (
            compute_accuracy_interval(draw_clustered_counts(totals, accuracy, 0.4, rng), totals)
            for _ in range(trial_count)
        )
        rows[subject_count, accuracy] = 100 * np.mean(
            [low <= accuracy <= high for low, high in intervals]
        )
    return pd.Series(rows).unstack()


if __name__ == "__main__":
    SECTIONS = {
        "protocols": evaluate_protocols,
        "svm": evaluate_svms,
        "ranking": evaluate_rankings,
        "rare": evaluate_rare_errors,
    }
    for section in sys.argv[1:] or SECTIONS:
        print(
            section,
            SECTIONS[section]().to_string(float_format="%.1f"),
            sep="\n",
            end="\n\n",
            flush=True,
        )
