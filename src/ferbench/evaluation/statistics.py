"""Confidence intervals and tests that cluster by subject, as a subject's results are correlated.

Under cross-validation the subjects are not independent either, because each helps to train the
models that test the others. Predictions alone cannot show by how much, so the between-subject
variance is multiplied by `VARIANCE_INFLATION`, which ``benchmarks/quality_statistics.py`` checks.
"""

import hashlib
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, special

SIGNIFICANCE_LEVEL = 0.05
Z_CRITICAL = float(special.ndtri(1 - SIGNIFICANCE_LEVEL / 2))

PRIOR_CORRELATION = 0.2
"""Prior intraclass correlation of one subject's results."""

VARIANCE_INFLATION = 2
"""Factor on a variance under cross-validation.

One subject's influence on another's score adds to the variance, and the reciprocal influence can
add as much again.
"""

MIN_UNITS = 6
"""With fewer subjects, even a method that is better on all has p > `SIGNIFICANCE_LEVEL`."""
POWER = 0.8
MAX_PERMUTATIONS = 2**14
MAX_PERMUTATION_BLOCKS = 512


def compute_accuracy_interval(
    correct: ArrayLike, totals: ArrayLike, cross_validated: bool = False
) -> tuple[float, float]:
    """Compute a 95% Wilson interval for pooled accuracy, on the effective sample size.

    Parameters
    ----------
    correct, totals
        Each subject's number of correct predictions and of samples, (subjects,).
    cross_validated
        Whether to apply `VARIANCE_INFLATION`.

    Returns
    -------
    low, high : float
        In [0, 1]; NaN with fewer than two subjects.
    """
    correct_counts, sizes = np.asarray(correct, dtype=float), np.asarray(totals, dtype=float)
    if len(sizes) < 2:
        return np.nan, np.nan
    p = correct_counts.sum() / sizes.sum()
    n = (
        sizes.sum()
        / estimate_design_effect(correct_counts, sizes)
        / (VARIANCE_INFLATION if cross_validated else 1)
    )
    return _compute_lower_limit(p, n), 1 - _compute_lower_limit(1 - p, n)


def estimate_design_effect(correct_counts: np.ndarray, sizes: np.ndarray) -> float:
    """Estimate how many clustered samples are equivalent to one independent sample.

    Parameters
    ----------
    correct_counts, sizes
        Each subject's number of correct predictions and of samples, (subjects,).

    Returns
    -------
    float
        From 1 to the size-weighted mean of `sizes`.
    """
    n = sizes.sum()
    p = correct_counts.sum() / n
    weighted_size = (sizes**2).sum() / n
    # Between-subject variance, corrected for each one's leverage on p, over binomial variance.
    between = ((correct_counts - p * sizes) ** 2 / (1 - sizes / n)).sum()
    observed = between / (n * p * (1 - p)) if 0 < p < 1 else 0
    # Near 100% accuracy, only the few subjects with errors show how errors cluster. The prior
    # has the weight of one more such subject.
    informative_count = min(
        np.count_nonzero(correct_counts), np.count_nonzero(sizes - correct_counts)
    )
    prior = 1 + PRIOR_CORRELATION * (weighted_size - 1)
    effect = (informative_count * observed + prior) / (informative_count + 1)
    # Student's t allows for few subjects. Unequal sizes reduce the degrees of freedom further.
    t_critical = special.stdtrit(n / weighted_size, 1 - SIGNIFICANCE_LEVEL / 2)
    return float(np.clip(effect * (t_critical / Z_CRITICAL) ** 2, 1, weighted_size))


def _compute_lower_limit(p: float, n: float) -> float:
    if p == 0:
        return 0.0
    half_width = Z_CRITICAL * np.sqrt(p * (1 - p) / n + (Z_CRITICAL / (2 * n)) ** 2)
    wilson = (p + Z_CRITICAL**2 / (2 * n) - half_width) / (1 + Z_CRITICAL**2 / n)
    # With one or two events Wilson's limit undercovers, so the exact one-sided limit applies.
    return float(
        max(0, min(wilson, special.betaincinv(p * n, (1 - p) * n + 1, SIGNIFICANCE_LEVEL)))
    )


def compute_paired_p_value(differences: ArrayLike, cross_validated: bool = False) -> float:
    """Run a paired permutation test that exchanges two methods within subjects.

    The differences are integers, so the null distribution over all 2^subjects sign flips is a
    convolution of binomials.

    Parameters
    ----------
    differences
        For each subject, one method's number of correct predictions minus the other's.
    cross_validated
        Whether to apply `VARIANCE_INFLATION`.

    Returns
    -------
    float
        The two-sided p value.
    """
    gains = np.asarray(differences, dtype=int)
    sizes, counts = np.unique(np.abs(gains[gains != 0]), return_counts=True)
    total, squares = sizes @ counts, sizes**2 @ counts
    if not gains.sum():
        return 1.0
    length = fft.next_fast_len(int(total) + 1, real=True)
    angles = np.pi * fft.rfftfreq(length)
    spectrum = (np.cos(np.outer(angles, sizes)) ** counts).prod(axis=1)
    # Null distribution of the sum of the absolute differences that get a positive sign.
    pmf = fft.irfft(spectrum * np.exp(-1j * angles * total), length)
    corrected_sum = abs(
        _compute_test_statistic(gains.sum(), squares, len(gains), cross_validated)
    ) * np.sqrt(squares)
    cdf = np.cumsum(pmf)
    exact = cdf[(total - abs(gains.sum())) // 2]
    # The variance-corrected sum falls between attainable sums, so interpolate.
    interpolated = np.interp((total - corrected_sum) / 2, np.arange(length) + 0.5, cdf)
    return float(np.clip(round(2 * max(exact, interpolated), 12), 0, 1))


def _compute_test_statistic(
    sums: np.ndarray, squares: np.ndarray, units: ArrayLike, cross_validated: ArrayLike
) -> np.ndarray:
    """Return the differences' sum over the root of their sum of squares, which is flip-invariant.

    The statistic is monotonic in Student's t. Under cross-validation it corresponds to a t whose
    variance is multiplied by `VARIANCE_INFLATION`.
    """
    factor = np.where(cross_validated, VARIANCE_INFLATION, 1)
    explained = np.square(sums) / np.maximum(units, 1)
    return sums / np.sqrt(np.maximum(factor * (squares - explained) + explained, 1e-12))


@dataclass
class MaxT:
    """Max-T permutation tests of many method pairs, flipping a subject in all pairs together."""

    pairs: np.ndarray
    """(pairs, 2): method indices."""
    gains: np.ndarray
    """(pairs, subjects): the first method's correct count minus the second's, on shared samples."""
    totals: np.ndarray
    """(pairs, subjects): the number of shared samples."""
    cross_validated: ArrayLike
    """Boolean, scalar or (pairs,)."""

    def __post_init__(self) -> None:
        self.units = np.count_nonzero(self.totals, axis=1)
        self.squares = np.einsum("ij,ij->i", self.gains, self.gains, dtype=float)
        sums = self.gains.sum(axis=1)
        self.observed = _compute_test_statistic(
            sums, self.squares, self.units, self.cross_validated
        )
        self.p = np.array(
            [
                compute_paired_p_value(gains[totals > 0], cross_validated)
                for gains, totals, cross_validated in zip(
                    self.gains,
                    self.totals,
                    np.broadcast_to(self.cross_validated, len(sums)),
                    strict=True,
                )
            ]
        )
        # Flipping a large study's subjects in blocks gives the same distribution in bounded time.
        block_sums = self.gains[:, :MAX_PERMUTATION_BLOCKS].astype(np.float32)
        for start in range(MAX_PERMUTATION_BLOCKS, self.gains.shape[1], MAX_PERMUTATION_BLOCKS):
            chunk = self.gains[:, start : start + MAX_PERMUTATION_BLOCKS]
            block_sums[:, : chunk.shape[1]] += chunk
        # Sums of integers are exact, so they do not depend on the summation order.
        self.null_statistics = block_sums @ _generate_signs(block_sums.shape[1])
        self.null_statistics /= np.sqrt(
            np.square(block_sums, dtype=float).sum(axis=1, keepdims=True).clip(1)
        )

    def compute_adjusted_p_values(self) -> np.ndarray:
        """Return Westfall-Young step-down p values, (pairs,), which control family-wise error."""
        order = np.argsort(np.abs(self.observed), kind="stable")
        null_maxima, p = np.zeros(self.null_statistics.shape[1], np.float32), self.p.copy()
        for pair in order:
            np.maximum(null_maxima, np.abs(self.null_statistics[pair]), out=null_maxima)
            p[pair] = max(p[pair], _compute_tail_probability(null_maxima, abs(self.observed[pair])))
        p[order[::-1]] = np.maximum.accumulate(p[order[::-1]])
        return p

    def _compute_deficits(self, method: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the method's pair indices, its deficit in each, and the maximum per flip."""
        pair_indices, positions = np.nonzero(self.pairs == method)
        signs = np.where(positions, 1, -1).astype(np.float32)
        null_maxima = (signs[:, None] * self.null_statistics[pair_indices]).max(axis=0, initial=0)
        return pair_indices, signs * self.observed[pair_indices], null_maxima

    def could_be_best(self, method: int) -> bool:
        """Return whether the method with index `method` is in the 95% confidence set for the best.

        It is, unless its largest deficit is significant under the permutation distribution.
        """
        pair_indices, deficits, null_maxima = self._compute_deficits(method)
        # A one-sided test alone would exclude one of two equal methods 10% of the time.
        return (
            _compute_tail_probability(
                null_maxima, deficits[self.p[pair_indices] <= SIGNIFICANCE_LEVEL].max(initial=0)
            )
            > SIGNIFICANCE_LEVEL
        )

    def compute_detectable_differences(self) -> np.ndarray:
        """Approximate the smallest difference that excludes the worse method with power `POWER`.

        Returns
        -------
        np.ndarray
            Accuracy differences, (pairs,); NaN where there are too few subjects to detect any.
        """
        units, n = self.units.clip(2), self.totals.sum(axis=1).clip(1)
        worse = np.where(self.observed < 0, *self.pairs.T)
        limits = {
            method: np.quantile(self._compute_deficits(method)[2], 1 - SIGNIFICANCE_LEVEL)
            for method in set(worse.tolist())
        }
        critical = np.maximum([limits[method] for method in worse], Z_CRITICAL) ** 2
        t_critical = np.sqrt(critical * (units - 1) / (units - critical).clip(1e-9))
        factor = np.where(self.cross_validated, VARIANCE_INFLATION, 1)
        residuals = [
            np.square(gains - totals * (gains.sum() / count)).sum()
            for gains, totals, count in zip(self.gains, self.totals, n, strict=True)
        ]
        standard_error = np.sqrt(factor * residuals * units / (units - 1))
        # Methods that never disagree show no variance, but a difference needs some disagreements.
        minimum = (
            np.maximum((t_critical + special.stdtrit(units - 1, POWER)) * standard_error, MIN_UNITS)
            / n
        )
        return np.where((self.units >= MIN_UNITS) & (minimum <= 1), minimum, np.nan)


def _compute_tail_probability(null_statistics: np.ndarray, observed: float) -> float:
    return float(np.count_nonzero(null_statistics >= observed - 1e-5) / len(null_statistics))


@lru_cache(maxsize=1)
def _generate_signs(unit_count: int) -> np.ndarray:
    """Return ±1 signs, (units, permutations): all, or a version-independent random sample."""
    bits: np.ndarray
    if 2**unit_count <= MAX_PERMUTATIONS:
        bits = np.arange(2**unit_count) >> np.arange(unit_count)[:, None] & 1
    else:
        stream = hashlib.shake_128(b"ferbench").digest(unit_count * MAX_PERMUTATIONS // 8)
        bits = np.unpackbits(np.frombuffer(stream, np.uint8)).reshape(unit_count, MAX_PERMUTATIONS)
    return 1 - 2 * bits.astype(np.float32)


def adjust_holm(p_values: ArrayLike) -> np.ndarray:
    """Apply Holm's step-down adjustment, which controls the family-wise error rate.

    Parameters
    ----------
    p_values
        Unadjusted p values, (tests,).

    Returns
    -------
    np.ndarray
        Adjusted p values, in the same order.
    """
    raw = np.asarray(p_values, dtype=float)
    order = np.argsort(raw, kind="stable")
    adjusted = np.empty_like(raw)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return np.minimum(adjusted, 1)
