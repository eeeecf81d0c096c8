"""The report's provenance section: a study's data, settings, versions and timings."""

import hashlib
import json
import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import pandas as pd
import yaml

from ferbench.assets import PACKAGE
from ferbench.core.text import format_count
from ferbench.report.formatting import append_warnings, format_number, format_percent
from ferbench.report.html.sections import Section
from ferbench.report.results import Run, StudyResults
from ferbench.report.tables.formats import Block, Table

_EXECUTION_ONLY_KEYS = ("results", "shard_size", "fold_batch", "face_models")


@dataclass
class UsedComponents:
    """The components and settings that a study resolved from its config and registry."""

    cameras: dict[str, str] = field(default_factory=dict)
    """For each computed descriptor or part, ``visible`` or ``thermal``."""
    descriptors: dict[str, str] = field(default_factory=dict)
    """Each computed descriptor's settings, as text."""
    settings: dict[str, str] = field(default_factory=dict)
    """Each method's fixed settings, as text."""
    folders: dict[str, str] = field(default_factory=dict)
    """For each dataset, the base directory of the paths in its ``samples.tsv``."""
    models: list[list[str]] = field(default_factory=list)
    """For each pretrained model: the descriptor or network, the model's name and its revision."""


def _identify_source() -> str:
    """Return the source's digest and any git commit, which identify it within one version."""
    files = sorted(file for file in PACKAGE.rglob("*.py") if PACKAGE / "bundle" not in file.parents)
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
    if not ((clone := PACKAGE.parents[1]) / ".git").exists() or not shutil.which("git"):
        return digest
    command = ["git", "rev-parse", "--short", "HEAD"]
    commit = subprocess.run(command, cwd=clone, capture_output=True, text=True).stdout.strip()
    return f"{digest}, in a clone at commit {commit}" if commit else digest


def build_time_table(study: StudyResults, by_name: bool = False) -> Table:
    """Build the table of CPU time and peak memory.

    Parameters
    ----------
    study : StudyResults
        The study's results.
    by_name : bool
        If true, one row per descriptor and method. Otherwise one per stage.

    Returns
    -------
    Table
        One block per dataset, sorted by descending CPU time.
    """
    jobs = pd.DataFrame(
        study.timings, columns=["dataset", "stage", "name", "cpu_seconds", "peak_mb"]
    )
    if by_name:
        jobs = jobs[jobs["stage"].isin(["describe", "train"])]
        jobs = jobs.assign(stage=[f"{job.stage} {job.name}" for job in jobs.itertuples()])
    stages = jobs.groupby(["dataset", "stage"], sort=False, as_index=False).agg(
        jobs=("stage", "size"), cpu=("cpu_seconds", "sum"), peak=("peak_mb", "max")
    )
    total = stages["cpu"].sum() or 1
    return Table(
        "By descriptor and method" if by_name else "",
        ["Stage", "Jobs", "CPU seconds", "Share %", "Peak MB"],
        [
            Block(
                name,
                [
                    [
                        stage.stage,
                        str(stage.jobs),
                        format_number(stage.cpu, 1),
                        format_percent(stage.cpu / total, 0),
                        format_number(stage.peak, 0),
                    ]
                    for stage in dataset_stages.itertuples()
                ],
            )
            for name, dataset_stages in stages.sort_values(
                "cpu", ascending=False, kind="stable"
            ).groupby("dataset")
        ],
        [
            "Each job as it last ran. Where jobs share their libraries, as most do on one Linux "
            "machine, those count in the memory, and their loading does not count in the time."
        ],
    )


def build_tables(
    study: StudyResults, sections: Sequence[Section], used: UsedComponents
) -> list[Table]:
    """Build the tables of datasets, methods, descriptors, models, tuned values and versions.

    Parameters
    ----------
    study : StudyResults
        The study's results.
    sections : Sequence[Section]
        The report's sections.
    used : UsedComponents
        The resolved components and settings.

    Returns
    -------
    list of Table
        The tables that have rows.
    """
    datasets = [
        [
            append_warnings(name, dataset.synthetic),
            dataset.layout,
            dataset.aligner if dataset.shards else "",
            ", ".join(section.protocol for section in sections if section.dataset is dataset),
            dataset.fingerprint,
        ]
        for name, dataset in sorted(study.datasets.items())
    ]
    repeats = sorted({run.protocol for run in study.runs if run.repeat_of})
    seeds = f"The seed is {study.config.get('seed', 0)}."
    if repeats:
        seeds += f" Repeats have theirs in their names: {', '.join(repeats)}."
    descriptors = [[name, text or "none"] for name, text in sorted(used.descriptors.items())]
    versions = [
        *map(list, sorted(study.versions.items())),
        ["ferbench's source", _identify_source()],
    ]
    all_tables = [
        Table(
            "Data and seeds",
            ["Dataset", "Layout", "Aligner", "Protocols", "Fingerprint"],
            [Block("", datasets)],
            [seeds],
        ),
        Table(
            "Methods",
            ["Method", "What it is", "Descriptors", "Fixed settings", "After"],
            [Block("", [*_build_method_rows(study, used)])],
        ),
        Table("Descriptors", ["Descriptor", "Settings"], [Block("", descriptors)]),
        Table("Pretrained models", ["Used by", "Model", "Revision"], [Block("", used.models)]),
        Table(
            "Tuned values",
            ["Method", "Parameter", "Chosen on the training folds"],
            [
                Block(section.heading, rows)
                for section in sections
                if (rows := [*_build_tuning_rows(section)])
            ],
            ["Each run's details.json has the values of every fold."],
        ),
        Table(
            "Versions",
            ["Package", "Version"],
            [Block("", versions)],
            ["The source is given by the start of the SHA-256 of the package's Python files."],
        ),
    ]
    return [table for table in all_tables if table.rows]


def _build_method_rows(study: StudyResults, used: UsedComponents) -> Iterator[list[str]]:
    runs: dict[str, list[Run]] = defaultdict(list)
    for run in study.runs:
        runs[run.method].append(run)
    for name, method_runs in sorted(runs.items()):
        metadata, display_name = study.methods.get(name, {}), study.get_display_name(name)
        inputs = {run.dataset.name: ", ".join(run.descriptors) for run in method_runs}
        inputs_by_dataset = "; ".join(f"on {dataset}: {names}" for dataset, names in inputs.items())
        yield [
            name if display_name == name else f"{display_name} ({name})",
            "Predictions made elsewhere"
            if method_runs[0].elsewhere
            else metadata.get("summary", ""),
            inputs_by_dataset
            if len({*inputs.values()}) > 1
            else inputs[method_runs[0].dataset.name],
            used.settings.get(name, ""),
            metadata.get("citation", ""),
        ]


def _build_tuning_rows(section: Section) -> Iterator[list[str]]:
    for scored in section.entries:
        name, folds = section.study.get_display_name(scored.run.method), scored.run.details["folds"]
        chosen: dict[str, Counter[str]] = defaultdict(Counter)
        for fold in folds.values():
            for parameter, value in fold.get("chosen", {}).items():
                chosen[parameter][f"{value:g}" if isinstance(value, float) else f"{value}"] += 1
        for parameter, counts in chosen.items():
            cells = (
                f"{value} in {format_count(count, 'fold')}" if len(folds) > 1 else value
                for value, count in counts.most_common()
            )
            yield [name, parameter, "; ".join(cells)]
        if weights := average_kernel_weights(scored.run):
            cells = (f"{kernel} {format_percent(weight, 0)}%" for kernel, weight in weights.items())
            yield [name, "mean weights", "; ".join(cells)]


def average_kernel_weights(run: Run) -> dict[str, float]:
    """Return each descriptor's normalised weight, averaged over folds; empty if there are none."""
    folds = (fold.get("weights") for fold in run.details["folds"].values())
    weights = [
        fold_weights
        for fold_weights in folds
        if isinstance(fold_weights, dict) and sum(fold_weights.values())
    ]
    return {
        name: fmean(
            fold_weights.get(name, 0) / sum(fold_weights.values()) for fold_weights in weights
        )
        for name in dict.fromkeys(name for fold_weights in weights for name in fold_weights)
    }


def format_config(study: StudyResults, used: UsedComponents) -> str:
    """Return the effective config as YAML, with the methods that ran and no unused settings."""
    config = json.loads(json.dumps(study.config, default=str))
    runs = [run for run in study.runs if not run.repeat_of]
    config["methods"] = [*dict.fromkeys(run.method for run in runs if not run.elsewhere)]
    protocols = {
        name: {run.protocol for run in runs if run.dataset.name == name} for name in study.datasets
    }
    aligners = {dataset.aligner for dataset in study.datasets.values() if dataset.shards}
    # These keys are set only if all datasets agree. The dataset table shows any differences.
    if len(protocol_sets := {*map(frozenset, filter(None, protocols.values()))}) == 1:
        config["protocols"] = sorted(*protocol_sets)
    if len(aligners) == 1:
        config["aligner"] = min(aligners)
    unused = {
        "demo": not any(dataset.synthetic for dataset in study.datasets.values()),
        "cascade_data": "cascade" not in aligners,
        "crop": not aligners - {"cropped", "none"},
        "thermal": "thermal" not in used.cameras.values(),
    }
    dropped = {*_EXECUTION_ONLY_KEYS, *(key for key, is_unused in unused.items() if is_unused)}
    kept = {key: value for key, value in _drop_empty_values(config).items() if key not in dropped}
    for entry in [*kept.get("datasets", {}).values(), kept.get("cascade_data", {})]:
        if unused["thermal"] or entry is kept.get("cascade_data"):
            entry.pop("thermal", None)
    return yaml.safe_dump(kept, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _drop_empty_values(settings: dict[str, Any]) -> dict[str, Any]:
    """Recursively remove the values that are None, an empty list or an empty dict."""
    nested = {
        key: _drop_empty_values(value) if isinstance(value, dict) else value
        for key, value in settings.items()
    }
    return {key: value for key, value in nested.items() if value not in (None, [], {})}
