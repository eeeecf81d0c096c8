"""Gathering what finished jobs left, for the summary, the report and the papers."""

from collections.abc import Hashable
from typing import Any

from ferbench.core.text import format_count
from ferbench.evaluation.leakage.groups import format_kind_counts
from ferbench.io.files import read_json
from ferbench.pipeline.job import LAST_RULES, Job, job_name
from ferbench.report.results import DatasetResults, Run, StudyResults, resolve_subject_sharing

_EXACT = {None, "exact"}


def _is_numeric_mapping(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(v, int | float) for v in value.values())


def _drop_unreportable(summary: dict[str, Any]) -> dict[str, Any]:
    """Omit the keys that the report interprets, where a plugin gave them another structure."""
    curve = summary.get("curve")
    is_valid = {
        "solver": isinstance(summary.get("solver"), str),
        "weights": _is_numeric_mapping(summary.get("weights")),
        "curve": not isinstance(curve, list)
        or all(
            isinstance(row, dict) and isinstance(row.get("epoch"), int | float) for row in curve
        ),
        "chosen": isinstance(summary.get("chosen", {}).get("epoch", 0), Hashable),
    }
    return {key: value for key, value in summary.items() if is_valid.get(key, True)}


def load_results(job: Job) -> StudyResults:
    """After a failure, the arguments name the runs that failed and the datasets never listed."""
    args, failed = job.args, job.args.get("failed", {})
    datasets = {name: DatasetResults(job.root, name, **d) for name, d in args["datasets"].items()}
    for name, dataset in datasets.items():
        if name in args.get("unlisted", ()):
            dataset.samples, dataset.excluded, dataset.leaks = [], [], []
        else:
            alignment = read_json(dataset.folder / "faces.json")
            dataset.shards = alignment["shards"]
            dataset.notes = [*dataset.notes, *filter(None, [alignment["note"]])]
        if own := [row["kind"] for row in dataset.leaks if row["other_dataset"] == name]:
            dataset.notes.append(
                f"The leak audit found: {format_kind_counts(own)}; see leaks.tsv. "
                "Folds that ferbench makes keep these on one side; "
                "a dataset's own split is scored with and without them."
            )
    runs = []
    for planned in args["runs"]:
        fields = dict(planned)
        dataset = datasets[fields.pop("dataset")]
        if reason := failed.get(job_name(LAST_RULES[planned["elsewhere"]], planned)):
            dataset.not_run[fields["method"]] = f"failed under {fields['protocol']}: {reason}"
            dataset.stopped = dataset.stopped or reason
        else:
            runs.append(Run(dataset, **fields))
    for run in runs:
        run.dataset.stopped = ""
        folds = run.details["folds"]
        folds |= {fold: _drop_unreportable(summary) for fold, summary in folds.items()}
        run.shares_subjects = resolve_subject_sharing(run.shares_subjects, run.details)
        if guessed := len(run.details["guessed"]):
            lacked = "no answer" if run.elsewhere else "no features"
            run.dataset.notes.append(
                f"Under {run.protocol}, {run.method} had {lacked} for "
                f"{format_count(guessed, 'test sample')}, and answered with the commonest class."
            )
        run.dataset.notes += run.details.get("notes", [])
        if solvers := {fold.get("solver") for fold in run.details["folds"].values()} - _EXACT:
            run.dataset.notes.append(
                f"{run.method} was trained with the solver {' and '.join(sorted(solvers))}."
            )
    for dataset in datasets.values():
        dataset.notes = [*dict.fromkeys(dataset.notes)]
        if dataset.stopped:
            dataset.not_run = {}
    timings = []
    for name, usage in sorted(_usage(job).items()):
        stage, of, *parts = name.split("/")
        subject = parts[1] if stage in ("train", "pool") else "".join(parts[:1])
        timings.append({"stage": stage, "dataset": of, "name": subject, **usage})
    return StudyResults(
        job.root,
        datasets,
        runs,
        args["methods"],
        args["config"],
        args["versions"],
        timings,
        args["display_names"],
        args["reference"],
    )


def _usage(job: Job) -> dict[str, dict[str, float]]:
    """Of the jobs that its runs, and the datasets' listings, follow."""
    timed = (Job(job.root, rule, wildcards, "") for rule, wildcards in job.args["timed"])
    failed = job.args.get("failed", {})
    records = (each.record() for each in timed if each.name not in failed)
    return {name: used for record in records for name, used in record.get("usage", {}).items()}
