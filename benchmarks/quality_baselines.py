"""`python -m benchmarks.quality_baselines DIRECTORY JAVANESE`: the tables of docs/baselines.md.

It runs the workflow in DIRECTORY on the datasets in $FERBENCH_REAL_DATA and on the clips in the
directory JAVANESE, first without the embedding and then with it. All seeds use the same subjects,
so an interval is the mean of the runs' intervals. Each Javanese fold is one actor for any seed, so
that dataset runs once.
"""

import json
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

import numpy as np

from benchmarks.running import SNAKEMAKE_COMMAND, time_command
from ferbench.datasets.layouts.cmu import write_manifests
from ferbench.evaluation.statistics import compute_accuracy_interval, compute_paired_p_value
from ferbench.io.files import read_tsv

DATASET_NAMES = ("london", "stills", "pairs", "javanese")
SINGLE_DESCRIPTOR_METHODS = (
    "lbp_xy",
    "lbp_xt",
    "lbp_yt",
    "lbp_top",
    "motion_lbp",
    "gabor",
    "lbp",
    "geometry",
    "embedding",
)
RECOMMENDED_METHOD = "kernel_fusion with the embedding"
JAVANESE_LABELS = ("neutral", "sadness", "happiness", "surprise", "fear", "anger")

Run = list[dict[str, str]]
"""The rows of one predictions.tsv."""
Results = dict[str, dict[str, list[Run]]]
"""By method, then by dataset: one run per seed."""


def run_studies(directory: Path, javanese_directory: Path) -> Results:
    """Run the workflow in ``directory``, and return the predictions of every method."""
    data_directory = Path(os.environ["FERBENCH_REAL_DATA"]).resolve()
    manifest_directory = directory.resolve() / "cmu"
    if not manifest_directory.exists():
        write_manifests(data_directory / "cmu-faces", manifest_directory)
    photo_datasets = {"london": data_directory / "london"} | {
        name: manifest_directory / f"{name}.csv" for name in ("stills", "pairs")
    }
    javanese_dataset = {
        "path": javanese_directory.resolve(),
        "layout": "{subject}-*-{label}_*.mp4",
        "labels": {f"{number:02}": name for number, name in enumerate(JAVANESE_LABELS, 1)},
    }
    results: Results = defaultdict(lambda: defaultdict(list))
    for datasets, repeats in ((photo_datasets, 5), ({"javanese": javanese_dataset}, 1)):
        for methods in (None, ["embedding", "kernel_fusion"]):
            config = {"datasets": datasets, "repeats": repeats, "methods": methods}
            (directory / "study.json").write_text(json.dumps(config, default=str))
            time_command(
                [*SNAKEMAKE_COMMAND, "--cores", "all", "--configfile", "study.json"], directory
            )
            for row in read_tsv(directory / "results/summary.tsv"):
                name, method = row["dataset"], row["method"]
                path = directory / "results" / name / row["protocol"] / method / "predictions.tsv"
                label = RECOMMENDED_METHOD if methods and method == "kernel_fusion" else method
                results[label][name].append(read_tsv(path))
    return results


def select_held_out_rows(dataset_name: str, run: Run) -> Run:
    """Drop the subjects that were used to design the fusion and the embedding."""
    subjects = sorted({row["subject"] for row in run})
    tuning_subjects = (
        {subject for subject in subjects if int(subject) <= 5}
        if dataset_name == "javanese"
        else set(subjects[::2])
    )
    return [row for row in run if row["subject"] not in tuning_subjects]


def count_correct_by_group(run: Run, sample_ids: Collection[str] | None = None) -> Counter:
    """Count correct predictions per group (subject), optionally only among ``sample_ids``."""
    rows = (row for row in run if sample_ids is None or row["sample"] in sample_ids)
    return Counter(row["group"] for row in rows if row["label"] == row["predicted"])


def compute_mean_accuracy(runs: list[Run]) -> np.ndarray:
    """Return the accuracy and its lower and upper confidence limit, in percent, over the runs."""
    estimates = []
    for run in runs:
        correct, group_sizes = count_correct_by_group(run), Counter(row["group"] for row in run)
        interval = compute_accuracy_interval(
            [correct[group] for group in group_sizes], [*group_sizes.values()], True
        )
        estimates.append([correct.total() / len(run), *interval])
    return 100 * np.mean(estimates, axis=0)


def print_accuracies(results: Results) -> None:
    """Print a Markdown table of accuracy by method and dataset."""
    headings = (f"{name} ({len(results[RECOMMENDED_METHOD][name][0])})" for name in DATASET_NAMES)
    print(f"| Method | {' | '.join(headings)} | Mean |\n|---|---|---|---|---|--:|")
    for method, runs_by_dataset in results.items():
        accuracies = {name: compute_mean_accuracy(runs) for name, runs in runs_by_dataset.items()}
        cells = (
            "{:.1f} ({:.0f}-{:.0f})".format(*accuracies[name]) if name in accuracies else ""
            for name in DATASET_NAMES
        )
        mean = (
            f"{np.mean([*accuracies.values()], axis=0)[0]:.1f}"
            if len(accuracies) == len(DATASET_NAMES)
            else ""
        )
        print(f"| `{method}` | {' | '.join(cells)} | {mean} |")


def compare_runs(run: Run, baseline_run: Run) -> tuple[float, float]:
    """Compare two runs on the samples that both predict.

    Parameters
    ----------
    run, baseline_run : Run
        The predictions of the two methods.

    Returns
    -------
    difference : float
        The accuracy of ``run`` minus that of ``baseline_run``, in percentage points.
    p_value : float
        Of the paired test if the difference is negative, and otherwise 1.
    """
    shared_ids = {row["sample"] for row in run} & {row["sample"] for row in baseline_run}
    correct = count_correct_by_group(run, shared_ids)
    baseline_correct = count_correct_by_group(baseline_run, shared_ids)
    differences = [
        correct[group] - baseline_correct[group] for group in {row["group"] for row in run}
    ]
    p_value = compute_paired_p_value(differences, True) if sum(differences) < 0 else 1
    return 100 * sum(differences) / len(shared_ids), p_value


def print_differences(results: Results, method: str) -> None:
    """Print a Markdown table that compares ``method`` with each single-descriptor method."""
    print(f"| Lead of `{method}` over | Mean | Least | Least p of a loss |\n|---|--:|--:|--:|")
    for baseline in SINGLE_DESCRIPTOR_METHODS:
        comparisons = [
            np.array(
                [
                    compare_runs(*runs)
                    for runs in zip(results[method][name], baseline_runs, strict=True)
                ]
            )
            for name, baseline_runs in results[baseline].items()
        ]
        differences = [comparison[:, 0].mean() for comparison in comparisons]
        min_p_value = min(comparison[:, 1].min() for comparison in comparisons)
        print(
            f"| `{baseline}` | {np.mean(differences):+.1f} | {min(differences):+.1f} "
            f"| {min_p_value:.2f} |"
        )


def print_report(results: Results) -> None:
    """Print the tables for all subjects, and then for the held-out subjects."""
    held_out_results = {
        method: {
            name: [select_held_out_rows(name, run) for run in runs]
            for name, runs in runs_by_dataset.items()
        }
        for method, runs_by_dataset in results.items()
    }
    for title, subset in (
        ("Everyone", results),
        ("The people who tuned nothing", held_out_results),
    ):
        print(f"\n## {title}\n")
        print_accuracies(subset)
        for method in (RECOMMENDED_METHOD, "kernel_fusion"):
            print()
            print_differences(subset, method)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print_report(run_studies(*map(Path, sys.argv[1:])))
