"""The papers' published results, read from ``config/published``."""

import csv
from functools import cache

from ferbench.assets import asset

CITATIONS = {"wang2014": "Wang et al. 2014", "zhao2017": "Zhao et al. 2017"}
DATASETS = {"ckplus": "CK+", "mmi": "MMI", "oulu": "Oulu-CASIA", "nvie": "USTC-NVIE"}


@cache
def _read_rows(name: str, dataset: str) -> list[dict[str, str]]:
    with asset(f"config/published/{name}.csv").open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if row["dataset"] == dataset]


def get_class_counts(dataset: str) -> dict[str, int]:
    """Return the published number of samples per class of `dataset`."""
    return {row["label"]: int(row["count"]) for row in _read_rows("class_counts", dataset)}


def get_confusion_row(dataset: str, method: str, label: str) -> dict[str, int]:
    """Return the published counts by predicted class for the true class `label`, if any."""
    return {
        row["predicted"]: int(row["count"])
        for row in _read_rows("confusion", dataset)
        if (row["method"], row["actual"]) == (method, label)
    }


def get_recall(dataset: str, method: str, label: str) -> float | None:
    """Return the published recall of the class `label` as a fraction, or None."""
    counts = get_confusion_row(dataset, method, label)
    return counts[label] / sum(counts.values()) if counts else None


def get_scores(dataset: str, method: str) -> dict[str, float]:
    """Return whichever of accuracy (a fraction), kappa and discrepancy the paper reports."""
    for row in _read_rows("scores", dataset):
        if row["method"] == method:
            others = {name: float(row[name]) for name in ("kappa", "discrepancy") if row[name]}
            return {"accuracy": float(row["accuracy_percent"]) / 100, **others}
    return {}


def list_quoted_rows(dataset: str) -> list[dict[str, str]]:
    """List the rows of other authors' results that the paper quotes for `dataset`."""
    return [row for row in _read_rows("scores", dataset) if row["quoted_from"]]


def get_fusion_gains(dataset: str) -> dict[str, float]:
    """Return the gain of fusion over LBP-TOP per class, as fractions; the key "" is overall."""
    return {row["label"]: float(row["gain_points"]) / 100 for row in _read_rows("gains", dataset)}


def get_ms_per_frame(dataset: str) -> dict[str, float]:
    """Return the published runtime of each method, in milliseconds per frame."""
    return {row["method"]: float(row["ms_per_frame"]) for row in _read_rows("runtime", dataset)}
