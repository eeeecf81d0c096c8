"""The key findings at the top of the report."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from ferbench.core.text import format_count
from ferbench.evaluation.statistics import SIGNIFICANCE_LEVEL, adjust_holm
from ferbench.report import formatting
from ferbench.report.formatting import (
    describe_power,
    format_interval,
    format_percent,
    format_percentage_points,
    join_words,
)
from ferbench.report.html.provenance import average_kernel_weights
from ferbench.report.html.sections import EXTERNAL_WARNING, Section, get_excluded_samples
from ferbench.report.outcomes import Row, ScoredRun

_MAX_CONFUSIONS = 3
_OTHER_MODALITY = {"visible": "thermal", "thermal": "visible"}
_VERDICTS = {
    "fusion is better": "Clearly better than every input",
    "fusion is worse": "Clearly worse than the best input",
}
_WARNING_TEXTS = {
    formatting.SYNTHETIC: "The data is synthetic: these numbers say nothing about real faces.",
    formatting.SHARES_SUBJECTS: "Test subjects are in the training set too, so these numbers do "
    "not hold for new people.",
    formatting.SUBJECTS_UNKNOWN: "The data does not say who is who, so a test person may be in the "
    "training set too.",
    EXTERNAL_WARNING: "The predictions were made elsewhere, so ferbench cannot tell what they were "
    "trained or tuned on.",
}


@dataclass
class Finding:
    """The sentences on one topic."""

    topic: str
    sentences: list[str]
    lines: list[str] = field(default_factory=list)
    """List items that follow the sentences."""


def list_findings(section: Section, modalities: Mapping[str, str]) -> list[Finding]:
    """List the findings for one dataset and protocol.

    Parameters
    ----------
    section : Section
        The ranked runs.
    modalities : Mapping[str, str]
        Maps each descriptor to ``visible`` or ``thermal``.

    Returns
    -------
    list[Finding]
        The findings that have at least one sentence.
    """
    findings = (
        _describe_best_method(section),
        _describe_confusions(section),
        _describe_modalities(section, modalities),
        _describe_fusion(section),
        _describe_exclusions(section),
        _describe_warnings(section),
    )
    return [finding for finding in findings if finding.sentences]


def _join_names(section: Section, methods: Iterable[str], conjunction: str = "and") -> str:
    return join_words([*map(section.study.get_display_name, methods)], conjunction)


def _describe_best_method(section: Section) -> Finding:
    first, ranking, candidates = section.first, section.ranking, section.best_candidates
    name, score = (
        _join_names(section, [first.run.method]),
        f"{format_percent(first.outcome.accuracy)}%",
    )
    bounds = format_interval(*first.outcome.interval)
    estimate = score + (f", with a 95% interval of {bounds}" if bounds else "")
    if len(section.entries) == 1:
        return Finding(
            "Accuracy", [f"{name} scores {estimate}.", *_describe_headline_metrics(section)]
        )
    if len(section.tied_first) > 1:
        top_sentence = f"{_join_names(section, section.tied_first)} tie at {score}."
    else:
        verb = (
            "leads on shared samples, and scores" if section.has_unequal_samples else "leads with"
        )
        top_sentence = f"{name} {verb} {estimate}."
    if candidates == [first.run.method]:
        others = "The other method" if len(section.entries) == 2 else "Every other method"
        candidate_sentence = f"{others} is clearly not the best."
    elif len(candidates) < len(section.entries):
        candidate_sentence = f"The best could be {_join_names(section, candidates, 'or')}."
    else:
        quantifier = (
            "Either method" if len(candidates) == 2 else f"Any of the {len(candidates)} methods"
        )
        candidate_sentence = f"{quantifier} could be the best."
    detectable = (row["detectable"] for row in ranking.pairs)
    power = describe_power(detectable, len(candidates) < len(section.entries))
    return Finding(
        "Best method",
        [top_sentence, candidate_sentence, power, *_describe_headline_metrics(section)],
    )


def _describe_headline_metrics(section: Section) -> Iterator[str]:
    """Yield the best value of each of the dataset's headline metrics other than accuracy."""
    for title, column in formatting.HEADLINE_METRICS[section.dataset.metric].items():
        if column != "accuracy":
            scores = {
                scored.run.method: format_percent(scored.summary[column])
                for scored in section.entries
            }
            highest = max(scores.values(), key=float)
            top_methods = [method for method, score in scores.items() if score == highest]
            yield f"The highest {title} is {highest}%, of {_join_names(section, top_methods)}."


def _describe_confusions(section: Section) -> Finding:
    """Describe the largest off-diagonal cells of the top method's row-normalized matrix."""
    outcome, name = section.first.outcome, _join_names(section, [section.first.run.method])
    totals = outcome.confusion.sum(axis=1)
    errors = outcome.confusion - np.diag(outcome.confusion.diagonal())
    cells = sorted(
        map(tuple, np.argwhere(errors)), key=lambda cell: -errors[cell] / totals[cell[0]]
    )
    if not cells:
        return Finding("Confusions", [f"{name} makes no error."])
    descriptions = [
        f"{outcome.classes[actual]} for {outcome.classes[predicted]} "
        f"({errors[actual, predicted]:,} of {totals[actual]:,})"
        for actual, predicted in cells[:_MAX_CONFUSIONS]
    ]
    return Finding("Confusions", [f"{name} most often takes {join_words(descriptions)}."])


def _describe_modalities(section: Section, modalities: Mapping[str, str]) -> Finding:
    """Describe each modality's gain, measured by fusions with exactly one input per modality."""

    def get_descriptors(modality: str, method: str) -> set[str]:
        return {
            descriptor
            for descriptor in section.methods[method].run.descriptors
            if modalities.get(descriptor) == modality
        }

    multimodal = [
        method
        for method in section.ranking.order
        if get_descriptors("visible", method) and get_descriptors("thermal", method)
    ]
    gains_by_modality = defaultdict(list)
    for fusion in section.fusions:
        if fusion.method in multimodal and len(section.study.methods[fusion.method]["fuses"]) == 2:
            for row, (modality, other) in product(fusion.gains, _OTHER_MODALITY.items()):
                input_descriptors = {*section.methods[row["other"]].run.descriptors}
                if input_descriptors == get_descriptors(other, fusion.method):
                    gains_by_modality[modality].append(row)
    sentences = [
        _describe_modality_gain(section, modality, gains_by_modality[modality])
        for modality in sorted(gains_by_modality)
    ]
    compared = {row["method"] for rows in gains_by_modality.values() for row in rows}
    others = [
        _join_names(section, [method])
        + _describe_thermal_weight(section.methods[method], get_descriptors("thermal", method))
        for method in multimodal
        if method not in compared
    ]
    if others:
        verb = ("also " if compared else "") + ("uses" if len(others) == 1 else "use")
        sentences.append(f"{join_words(others)} {verb} both cameras.")
    return Finding("Cameras", sentences)


def _describe_modality_gain(section: Section, modality: str, rows: list[Row]) -> str:
    rows = sorted(rows, key=lambda row: -row["difference"])
    gains = [
        f"{format_percentage_points(row['difference'])}{' points' if row is rows[0] else ''} in "
        + _join_names(section, [row["method"]])
        for row in rows
    ]
    adjusted = adjust_holm([row["p"] for row in rows])
    significant = [
        row["method"] for row, p in zip(rows, adjusted, strict=True) if p <= SIGNIFICANCE_LEVEL
    ]
    if len(rows) == 1:
        verdict = f"this difference is {'not ' if not significant else ''}clear"
    elif len(significant) in (0, len(rows)):
        verdict = f"{'each' if significant else 'none'} of these differences is clear"
    else:
        verdict = f"the difference is clear in {_join_names(section, significant)}"
    return (
        f"Adding the {modality} camera to the {_OTHER_MODALITY[modality]} one gives "
        f"{join_words(gains)}; {verdict}."
    )


def _describe_thermal_weight(scored: ScoredRun, thermal_descriptors: set[str]) -> str:
    weights = average_kernel_weights(scored.run)
    if not thermal_descriptors & weights.keys():
        return ""
    thermal_weight = sum(weights.get(descriptor, 0) for descriptor in thermal_descriptors)
    return f" (with {format_percent(thermal_weight, 0)}% of its weight on thermal)"


def _describe_fusion(section: Section) -> Finding:
    if not section.fusions:
        return Finding("Fusion", [])
    sentences = [
        f"{text}: {_join_names(section, methods)}."
        for verdict, text in _VERDICTS.items()
        if (methods := [fusion.method for fusion in section.fusions if fusion.verdict == verdict])
    ]
    if any(fusion.verdict not in _VERDICTS for fusion in section.fusions):
        sentences.append(
            f"No {'other ' if sentences else ''}fusion clearly differs from its best input."
        )
    lines = [
        f"{_join_names(section, [fusion.method])}: "
        + ", ".join(
            f"{format_percentage_points(row['difference'])} against "
            f"{_join_names(section, [row['other']])}"
            for row in fusion.gains
        )
        for fusion in section.fusions
    ]
    return Finding("Fusion", [*sentences, "The gains, in points:"], lines)


def _describe_exclusions(section: Section) -> Finding:
    dataset, sentences = section.dataset, []
    if excluded := get_excluded_samples(dataset):
        reasons = Counter(row["reason"] for row in dataset.excluded if row["stage"] != "layout")
        reason = ("such as: " if len(reasons) > 1 else "") + reasons.most_common(1)[0][0].rstrip(
            "."
        )
        sentences.append(
            f"Some or all methods could not use {len(excluded):,} of "
            f"{format_count(len(dataset.samples), 'sample')} ({reason})."
        )
    if skipped_count := sum(row["stage"] == "layout" for row in dataset.excluded):
        sentences.append(f"The layout passed over {format_count(skipped_count, 'item')}.")
    if dataset.not_run:
        sentences.append(f"Not run: {_join_names(section, sorted(dataset.not_run))}.")
    sentences += [
        note for note in section.notes if note.startswith(f"{section.protocol} uses the common")
    ]
    sentences = sentences or ["Nothing."]
    if leaked := max(scored.summary["leaked"] for scored in section.entries):
        sentences.append(f"The scores include {format_count(leaked, 'leaked test sample')}.")
    return Finding("Left out", sentences)


def _describe_warnings(section: Section) -> Finding:
    methods_by_warning = defaultdict(list)
    for scored in section.entries:
        for warning in section.list_run_warnings(scored):
            methods_by_warning[warning].append(scored.run.method)
    return Finding(
        "Beware",
        [
            ("" if warning in section.warnings else f"For {_join_names(section, methods)}: ")
            + _WARNING_TEXTS[warning]
            for warning, methods in methods_by_warning.items()
        ],
    )
