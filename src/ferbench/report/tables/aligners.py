"""Comparison of aligners across datasets that read the same raw data."""

from collections.abc import Iterator

import pandas as pd

from ferbench.report.outcomes import (
    Row,
    RunGroups,
    compute_paired_p_value,
    get_measurements,
    restrict_to_shared_samples,
)
from ferbench.report.results import DatasetResults, StudyResults


def compare_aligners(study: StudyResults, groups: RunGroups) -> Iterator[Row]:
    """Compare datasets that have the same fingerprint and different aligners.

    Parameters
    ----------
    study : StudyResults
        The study.
    groups : RunGroups
        Its scored runs, without repeats.

    Yields
    ------
    Row
        A row of ``aligners.tsv`` per dataset, protocol and method. A dataset without runs gets one
        row without scores.
    """
    loaded = [
        dataset
        for _, dataset in sorted(study.datasets.items())
        if (dataset.folder / "samples.tsv").exists()
    ]
    for fingerprint in dict.fromkeys(dataset.fingerprint for dataset in loaded):
        variants = [dataset for dataset in loaded if dataset.fingerprint == fingerprint]
        for dataset in variants if len({dataset.aligner for dataset in variants}) > 1 else ():
            alignment = _summarize_alignment(dataset, variants)
            yield from (
                alignment | row for row in [*_iter_score_rows(dataset, variants, groups)] or [{}]
            )


def _summarize_alignment(dataset: DatasetResults, variants: list[DatasetResults]) -> Row:
    align_ms, frame_counts = get_measurements(dataset, "align_ms").align(
        get_measurements(dataset, "frames"), join="inner"
    )
    return {
        "data": variants[0].name,
        "dataset": dataset.name,
        "aligner": dataset.aligner,
        "synthetic": dataset.synthetic,
        "samples": len(dataset.samples),
        "failures": sum(row["stage"] == "faces" for row in dataset.excluded),
        "landmark_error": _compute_shared_mean(dataset, variants, "landmark_error"),
        "jitter": _compute_shared_mean(dataset, variants, "jitter"),
        "ms_per_frame": align_ms.sum() / frame_counts.sum() if len(align_ms) else None,
        "stopped": dataset.stopped,
    }


def _compute_shared_mean(
    dataset: DatasetResults, variants: list[DatasetResults], column: str
) -> float:
    """Average `column` over the samples that all variants measured.

    An aligner that fails on difficult faces thus gains no advantage.
    """
    others = filter(
        len, (get_measurements(variant, column) for variant in variants if not variant.stopped)
    )
    return (
        pd.concat([get_measurements(dataset, column), *others], axis=1, join="inner")
        .iloc[:, 0]
        .mean()
    )


def _iter_score_rows(
    dataset: DatasetResults, variants: list[DatasetResults], groups: RunGroups
) -> Iterator[Row]:
    """Score each run on the samples that all variants share, and test it against the first."""
    for (name, protocol), methods in groups.items():
        for method, scored in methods.items() if name == dataset.name else ():
            runs = [groups.get((variant.name, protocol), {}).get(method) for variant in variants]
            outcome, baseline, *_ = restrict_to_shared_samples(
                [run.outcome for run in (scored, *runs) if run]
            )
            p = (
                compute_paired_p_value(outcome, baseline)
                if runs[0] and runs[0] is not scored
                else None
            )
            yield scored.summary | outcome.scores | {"p": p}
