import runpy
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from ferbench import metrics
from ferbench.evaluation.statistics import (
    adjust_holm,
    compute_accuracy_interval,
    compute_paired_p_value,
)
from ferbench.report.outcomes import Outcome
from ferbench.report.ranking import Ranking
from support.workflow_helpers import ROOT

SIMULATION = runpy.run_path(ROOT / "benchmarks/quality_statistics.py")


make_max_t = SIMULATION["make_max_t"]
draw_clustered_counts = SIMULATION["draw_clustered_counts"]
SCENARIOS = SIMULATION["SCENARIOS"]
SIZES = {
    "1 to 6": lambda rng, subjects: rng.integers(1, 7, subjects),
    "skewed": lambda rng, subjects: np.ceil(rng.lognormal(1.8, 0.9, subjects)).astype(int),
    "80 each": lambda rng, subjects: np.full(subjects, 80),
    "6 each": lambda rng, subjects: np.full(subjects, 6),
}


def estimate_coverage(subjects, sizes, accuracy, correlation):
    rng = np.random.default_rng(0)
    counts = (SIZES[sizes](rng, subjects) for _ in range(1000))
    intervals = (
        compute_accuracy_interval(draw_clustered_counts(n, accuracy, correlation, rng), n)
        for n in counts
    )
    return np.mean([low <= accuracy <= high for low, high in intervals])


def estimate_rejection_rate(subjects, sizes, first, second, trials):
    rng = np.random.default_rng(0)
    counts = (SIZES[sizes](rng, subjects) for _ in range(trials))
    gains = (
        draw_clustered_counts(n, first, 0.15, rng) - draw_clustered_counts(n, second, 0.15, rng)
        for n in counts
    )
    return np.mean([compute_paired_p_value(differences) <= 0.05 for differences in gains])


@pytest.mark.parametrize("subjects", [10, 30, 100])
@pytest.mark.parametrize("sizes", ["1 to 6", "skewed", "80 each"])
def test_intervals_cover_95_percent(subjects, sizes):
    assert 0.93 <= estimate_coverage(subjects, sizes, 0.75, 0.15) <= 0.985
    assert estimate_coverage(subjects, sizes, 0.97, 0.1) >= 0.925


@pytest.mark.parametrize("subjects", [10, 30, 100])
def test_paired_test_controls_the_type_i_error(subjects):
    assert 0.01 <= estimate_rejection_rate(subjects, "skewed", 0.8, 0.8, 1000) <= 0.062


def test_the_paired_test_finds_a_real_difference():
    assert estimate_rejection_rate(50, "6 each", 0.85, 0.7, 200) > 0.8


@pytest.mark.parametrize(
    "subjects", [20, *(pytest.param(n, marks=pytest.mark.slow) for n in (10, 100))]
)
def test_intervals_and_tests_are_valid_under_simulated_cross_validation(subjects):
    studies = SIMULATION["simulate_cross_validation"](SCENARIOS[-1], subjects, 10, 300)
    rates = SIMULATION["compute_rates"](studies, 10)
    assert rates["plain coverage"] < 94 <= rates["coverage"]
    assert rates["plain false"] > 6 >= rates["false"]
    assert rates["any of 15 pairs"] <= 6
    assert rates["power"] > 15


@pytest.mark.slow
def test_confidence_set_includes_a_best_method_and_excludes_a_weak_one():
    rates = SIMULATION["compute_ranking_rates"](SCENARIOS[-1], 24, 100)
    assert rates["a given best left out"] <= 6
    assert rates["weak left out"] > 70
    assert rates["max-T power"] >= rates["Holm power"]


COUNTS = st.integers(2, 4).flatmap(
    lambda methods: st.lists(
        st.lists(st.integers(0, 4), min_size=methods, max_size=methods), min_size=2, max_size=9
    )
)


@given(COUNTS)
@settings(max_examples=40, deadline=None, derandomize=True)
def test_max_t_matches_exhaustive_step_down(counts):
    correct = np.array(counts).T
    gains = np.array([first - second for first, second in combinations(correct, 2)])
    signs = np.array([*product((1, -1), repeat=len(counts))])
    scores = np.abs(signs @ gains.T) / np.sqrt((gains**2).sum(axis=1).clip(1))
    steps = [np.mean(scores[:, scores[0] <= s].max(axis=1) >= s - 1e-9) for s in scores[0]]
    expected = [max(np.array(steps)[scores[0] >= s - 1e-9]) for s in scores[0]]
    assert make_max_t(
        correct, np.full(len(counts), 4), False
    ).compute_adjusted_p_values() == pytest.approx(expected)


@given(st.lists(st.integers(-5, 5), max_size=30))
def test_cross_validation_never_lowers_a_p_value(differences):
    assert (
        compute_paired_p_value(differences)
        <= compute_paired_p_value(differences, cross_validated=True)
        <= 1
    )


def test_large_study_matches_normal_theory():
    correct = np.random.default_rng(0).random((3, 30_000)) < [[0.7], [0.69], [0.7]]
    tests = make_max_t(correct.astype(int), np.ones(30_000, int), True)
    t = np.abs(stats.ttest_1samp(tests.gains, 0, axis=1).statistic) / 2**0.5
    assert tests.p == pytest.approx(2 * stats.norm.sf(t), abs=0.01)
    tukey = stats.studentized_range.sf(t.max() * 2**0.5, 3, np.inf)
    assert tests.compute_adjusted_p_values().min() == pytest.approx(tukey, abs=0.015)


def test_one_of_two_equal_methods_is_rarely_excluded():
    rng, totals = np.random.default_rng(0), np.full(12, 40)
    studies = (
        np.array([draw_clustered_counts(totals, 0.7, 0.1, rng) for _ in "ab"]) for _ in range(1000)
    )
    tests = (make_max_t(correct, totals, False) for correct in studies)
    assert np.mean([not (t.could_be_best(0) and t.could_be_best(1)) for t in tests]) <= 0.06


def test_detectable_difference_has_about_80_percent_power():
    rng, totals = np.random.default_rng(0), np.full(24, 12)

    def simulate_study(gap):
        accuracies = [0.6 + gap / 2, *[0.6 - gap / 2] * 4]
        return make_max_t(
            np.array([draw_clustered_counts(totals, p, 0.1, rng) for p in accuracies]),
            totals,
            False,
        )

    gap = np.median([simulate_study(0).compute_detectable_differences() for _ in range(30)])
    assert 0.7 <= np.mean([not simulate_study(gap).could_be_best(1) for _ in range(200)]) <= 0.9


def test_the_kappa_interval_covers():
    rng, covered = np.random.default_rng(0), 0
    prior, subjects = np.array([0.6, 0.3, 0.1]), np.repeat(np.arange(20), 8)
    true_kappa = metrics.kappa(0.6 * np.diag(prior) + 0.4 * np.outer(prior, [1 / 3] * 3))
    for _ in range(500):
        labels = rng.choice(3, len(subjects), p=prior)
        known = rng.random(len(subjects)) < rng.beta(3, 2, 20)[subjects]
        predicted = np.where(known, labels, rng.choice(3, len(subjects)))
        cells = enumerate(zip(subjects, labels, predicted, strict=True))
        rows = [{"sample": n, "subject": s, "label": a, "predicted": b} for n, (s, a, b) in cells]
        low, high = Outcome.of(rows).kappa_interval
        covered += low <= true_kappa <= high
    assert 0.93 <= covered / 500 <= 0.99


def test_one_sample_per_subject_gives_the_wilson_interval():
    expected = stats.binomtest(30, 50).proportion_ci(method="wilson")
    assert compute_accuracy_interval([1] * 30 + [0] * 20, [1] * 50) == pytest.approx(
        tuple(expected)
    )


def test_duplicate_samples_do_not_narrow_the_interval():
    correct = np.array([1] * 15 + [0] * 5)
    single = compute_accuracy_interval(correct, [1] * 20)
    assert compute_accuracy_interval(50 * correct, [50] * 20) == pytest.approx(single, abs=0.005)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)).filter(sum), min_size=2))
def test_interval_contains_its_estimate_and_has_positive_width(subjects):
    correct, incorrect = np.array(subjects).T
    low, high = compute_accuracy_interval(correct, correct + incorrect)
    assert 0 <= low <= correct.sum() / np.sum(subjects) <= high <= 1
    assert high > low


def test_one_subject_gives_no_interval():
    assert np.isnan(compute_accuracy_interval([3], [6])).all()


@given(st.lists(st.integers(-5, 5), max_size=9))
def test_paired_test_matches_exhaustive_sign_flips(differences):
    totals = [np.dot(signs, differences) for signs in product((-1, 1), repeat=len(differences))]
    assert compute_paired_p_value(differences) == pytest.approx(
        np.mean(np.abs(totals) >= abs(sum(differences)))
    )


def test_thousands_of_subjects_give_the_sign_test():
    assert compute_paired_p_value([1] * 2100 + [-1] * 1900) == pytest.approx(
        stats.binomtest(2100, 4000).pvalue
    )


def test_holm_matches_known_values():
    assert adjust_holm([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx(
        [0.09, 0.04, 0.09, 0.025, 0.9]
    )
    assert adjust_holm([0.6, 0.7]).tolist() == [1, 1]


@given(st.lists(st.lists(st.integers(0, 3), min_size=9, max_size=9), min_size=1, max_size=5))
@settings(max_examples=25, deadline=None, derandomize=True)
def test_the_methods_that_could_be_best_are_the_top_of_the_ranking(counts):
    def make_outcome(correct):
        cells = product(enumerate(correct), range(3))
        return Outcome.of(
            [
                {"sample": f"{s}/{n}", "subject": str(s), "label": "x", "predicted": "xy"[n >= r]}
                for (s, r), n in cells
            ]
        )

    ranking = Ranking({str(n): make_outcome(correct) for n, correct in enumerate(counts)})
    kept = [ranking.could_be_best[name] for name in ranking.order]
    assert kept[0]
    assert kept == sorted(kept, reverse=True)
