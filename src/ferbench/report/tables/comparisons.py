"""Paired comparisons of fusion methods with their inputs, and between protocols."""

from collections.abc import Iterator, Mapping

from ferbench.evaluation.statistics import SIGNIFICANCE_LEVEL, adjust_holm
from ferbench.report.outcomes import (
    Outcome,
    Row,
    RunGroups,
    ScoredRun,
    compute_paired_p_value,
    restrict_to_shared_samples,
)


def compute_fusion_gains(
    methods: Mapping[str, ScoredRun], method_metadata: Mapping[str, Row]
) -> list[Row]:
    """Compare each fusion method with the best method that uses one of its inputs alone.

    Parameters
    ----------
    methods : Mapping[str, ScoredRun]
        The runs of one dataset and protocol, by method name.
    method_metadata : Mapping[str, Row]
        `StudyResults.methods`, whose ``fuses`` entries name the input methods.

    Returns
    -------
    list[Row]
        Rows of ``fusion.tsv``, with Holm's correction over the fusion methods.
    """
    rows = []
    for name, fusion in methods.items():
        input_methods = method_metadata.get(name, {}).get("fuses", ())
        comparisons = {
            input_method: compare_outcomes(fusion.outcome, methods[input_method].outcome)
            for input_method in sorted(input_methods)
            if input_method in methods
        }
        overlapping = {input_method: row for input_method, row in comparisons.items() if row["n"]}
        if not (inputs := [*overlapping]):
            continue
        best = min(inputs, key=lambda candidate: overlapping[candidate]["difference"])
        # The best input is selected on the test samples. A gain therefore takes the largest p
        # against any input, and a loss gets a Bonferroni correction over the inputs.
        if overlapping[best]["difference"] > 0:
            p = max(comparison["p"] for comparison in overlapping.values())
        else:
            p = min(1.0, overlapping[best]["p"] * len(inputs))
        columns = {"other": best, "inputs": ",".join(inputs), "p": p}
        rows.append(fusion.key | overlapping[best] | columns)
    return [row | {"verdict": _get_verdict(row)} for row in add_holm_p_values(rows)]


def compute_protocol_gaps(groups: RunGroups) -> list[Row]:
    """Compute the accuracy that each method gains when test subjects are in the training set.

    Parameters
    ----------
    groups : RunGroups
        The scored runs, without repeats.

    Returns
    -------
    list[Row]
        Rows of ``protocol_gap.tsv``, with Holm's correction within each dataset and protocol.
    """
    return [
        row
        for (dataset, protocol), methods in groups.items()
        for row in add_holm_p_values([*_iter_protocol_gaps(groups, dataset, methods)])
    ]


def _iter_protocol_gaps(
    groups: RunGroups, dataset: str, methods: dict[str, ScoredRun]
) -> Iterator[Row]:
    """Compare each subject-sharing run with the subject-wise run of the closest fold count."""
    for name, scored in methods.items():
        runs = (
            group[name]
            for (group_dataset, _), group in groups.items()
            if group_dataset == dataset and name in group
        )
        candidates = [
            run for run in runs if run.key["shares_subjects"] is False and not run.training_dataset
        ]
        if scored.key["shares_subjects"] and candidates:
            fold_count = scored.outcome.table["fold"].nunique()
            subject_wise = min(
                candidates, key=lambda run: abs(run.outcome.table["fold"].nunique() - fold_count)
            )
            yield (
                scored.key
                | {"other": subject_wise.run.protocol}
                | compare_outcomes(scored.outcome, subject_wise.outcome)
            )


def compare_outcomes(first: Outcome, second: Outcome) -> Row:
    """Compare two outcomes on their shared samples.

    Parameters
    ----------
    first, second : Outcome
        The outcomes.

    Returns
    -------
    Row
        `Outcome.estimate_accuracy` of `first`, with other_accuracy, difference (`first` minus
        `second`) and the paired p value.
    """
    first, second = restrict_to_shared_samples([first, second])
    return first.estimate_accuracy(*first.counts_by_unit) | {
        "other_accuracy": second.accuracy,
        "difference": first.accuracy - second.accuracy,
        "p": compute_paired_p_value(first, second),
    }


def add_holm_p_values(rows: list[Row]) -> list[Row]:
    """Return `rows` with a column ``p_holm``: their ``p`` after Holm's correction."""
    adjusted = adjust_holm([row["p"] for row in rows]).tolist()
    return [row | {"p_holm": p} for row, p in zip(rows, adjusted, strict=True)]


def _get_verdict(row: Row) -> str:
    if row["p_holm"] > SIGNIFICANCE_LEVEL:
        return "no clear difference"
    return "fusion is better" if row["difference"] > 0 else "fusion is worse"
