"""Formatting of numbers and warnings, shared by the terminal, tables and figures."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

SYNTHETIC = "synthetic"
SHARES_SUBJECTS = "shares subjects"
SUBJECTS_UNKNOWN = "subjects unknown"
RELATIVE_INTENSITY_NOTE = "Thermal values are relative intensity, not temperatures."
EXTERNAL_PREDICTIONS_NOTE = (
    "Predictions made elsewhere: ferbench did not see how they were trained."
)
SPLIT_HALF_NOTE = (
    "Methods named _halves mark faces as Wang et al. did: an appearance model trained on one half "
    "of the samples searches the other. It sees no labels, but does see test subjects' faces."
)

HEADLINE_METRICS = {
    "accuracy": {"accuracy": "accuracy"},
    "war_uar": {"WAR": "accuracy", "UAR": "uar"},
    "uf1_uar": {"UF1": "macro_f1", "UAR": "uar"},
}
"""For each value of a dataset's ``metric``: its metrics' titles and their summary columns."""


def list_warnings(synthetic: bool, shares_subjects: bool | None = False) -> list[str]:
    """List the warnings that must accompany a score.

    Parameters
    ----------
    synthetic : bool
        Whether the data is synthetic.
    shares_subjects : bool | None
        Whether the training and test sets share subjects; None if the subjects are unknown.

    Returns
    -------
    list[str]
        Short phrases, such as `SYNTHETIC`.
    """
    subject_warnings = {True: [SHARES_SUBJECTS], False: [], None: [SUBJECTS_UNKNOWN]}
    warnings = subject_warnings[shares_subjects]
    return [SYNTHETIC, *warnings] if synthetic else warnings


def append_warnings(text: str, synthetic: bool, shares_subjects: bool | None = False) -> str:
    """Append the result of `list_warnings`, if any, to `text` in parentheses."""
    warnings = list_warnings(synthetic, shares_subjects)
    return f"{text} ({', '.join(warnings)})" if warnings else text


def shorten_label(label: str, length: int = 24) -> str:
    """Shorten a label to one line of ``length`` characters. Labels often differ at the end."""
    line = " ".join(label.split())
    return line if len(line) <= length else f"{line[: length - 9]}…{line[-8:]}"


def replace_nan(row: Mapping[str, Any]) -> dict[str, Any]:
    """Replace NaN values by None, which is written as an empty TSV cell or a JSON null."""
    return {
        key: None if isinstance(value, float) and math.isnan(value) else value
        for key, value in row.items()
    }


def round_half_up(value: float, digits: int) -> float:
    """Round to `digits` decimals, with ties away from zero (62.5 gives 63)."""
    if not math.isfinite(value):
        return value
    # Start from the six decimals that TSV files store, so that HTML and terminal output agree.
    return float(Decimal(f"{value:.6f}").quantize(Decimal(10) ** -digits, ROUND_HALF_UP))


def format_number(value: float | None, digits: int = 3, sign: str = "") -> str:
    """Format a number with fixed decimals, rounded by `round_half_up`.

    Parameters
    ----------
    value : float | None
        The number.
    digits : int
        The number of decimals.
    sign : str
        The sign option of a format specification, such as ``+``.

    Returns
    -------
    str
        Empty if `value` is None or NaN.
    """
    if value is None or math.isnan(value):
        return ""
    return f"{round_half_up(value, digits):{sign}z.{digits}f}"


def format_percent(fraction: float | None, digits: int = 1, sign: str = "") -> str:
    """Format `fraction` as a percentage without the percent sign; see `format_number`."""
    return format_number(
        None if fraction is None else 100 * round(float(fraction), 6), digits, sign
    )


def format_percentage_points(difference: float | None, digits: int = 1) -> str:
    """Format a difference of two fractions as signed percentage points."""
    return format_percent(difference, digits, "+")


def format_interval(low: float, high: float, scale: float = 100, digits: int = 1) -> str:
    """Format ``[low, high]`` multiplied by `scale`; return an empty string if `low` is NaN."""
    if math.isnan(low):
        return ""
    lower, upper = (format_number(scale * round(bound, 6), digits) for bound in (low, high))
    return f"[{lower}, {upper}]"


def format_p_value(p: float) -> str:
    """Format a p value with three decimals, or as ``<0.001``."""
    return "<0.001" if p < 0.001 else format_number(p)


def describe_power(detectable: Iterable[float], any_ruled_out: bool) -> str:
    """Describe in one sentence which accuracy differences the study can detect.

    Parameters
    ----------
    detectable : Iterable[float]
        The minimum detectable difference of each pair of methods, as a fraction; NaN if none is.
    any_ruled_out : bool
        Whether any method is outside the confidence set for the best.

    Returns
    -------
    str
        Empty if there are no pairs.
    """
    sizes = [math.inf if math.isnan(size) else round(size, 6) for size in detectable]
    if not sizes:
        return ""
    if min(sizes) == math.inf and not any_ruled_out:
        return "The study is too small to show any difference between its methods."
    if (median := statistics.median(sizes)) == math.inf:
        return "The study is too small to tell most pairs of its methods apart."
    size = format_percent(median, 0 if median >= 0.1 else 1)
    return f"A method must trail by about {size} points for this study to rule it out reliably."


def join_words(words: Sequence[str], conjunction: str = "and") -> str:
    """Join `words` as in ``a, b and c``."""
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
