"""The tables of Wang et al. 2014, and the data of its figures."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ferbench.descriptors.thermal import feature_cells, feature_regions
from ferbench.report.formatting import SPLIT_HALF_NOTE, format_number, format_percent
from ferbench.report.outcomes import ScoredRun
from ferbench.report.papers.runs import WANG_INPUTS, get_published_method_name
from ferbench.report.papers.sources import (
    NOT_RUN,
    PaperDataset,
    format_class_rows,
    format_matrix_header,
    format_score_row,
)
from ferbench.report.tables.formats import Block, Table

MODELS = {"bn": "BN", "svm": "SVM"}
INPUTS = {
    "decision": "decision fusion",
    "feature": "feature fusion",
    "visible": "visible only",
    "thermal": "thermal only",
}
FUSIONS = ("bn_decision", "bn_feature", "svm_decision", "svm_feature")
HEAD_MOTION = ("head motion: x", "head motion: y", "head motion: angle")
TOP_FEATURE_COUNT = 50
_VARIANTS_NOTE = (
    "Methods named _published follow the paper. Ours, without that suffix, shrink the covariances "
    "of the networks, scale head motion to the face, and crop the thermal apex as the onset."
)
_SINGULAR_COVARIANCE_NOTE = (
    "The paper's maximum-likelihood covariance is singular for a class with no more training "
    "samples than features. 1e-9 on its diagonal then gives it a density."
)


def format_method_title(method: str) -> str:
    """Format a method name such as ``bn_feature`` as ``BN feature fusion``."""
    model, inputs = method.split("_")[:2]
    return f"{MODELS[model]} {INPUTS[inputs]}"


def describe_folds(source: PaperDataset) -> str:
    """Describe the dataset's protocol for a caption."""
    return f"ten folds by {source.protocol.removesuffix('10')}"


def find_published_run(source: PaperDataset, method: str) -> ScoredRun | None:
    """Return the run of `method` with the paper's settings, or None."""
    return source.find_run(source.protocol, get_published_method_name(method, source.role))


def list_notes(
    source: PaperDataset, methods: Sequence[str], include_variants: bool = False
) -> list[str]:
    """List the table notes for `methods`; with `include_variants`, for ferbench's variants too."""
    names = [
        *(get_published_method_name(method, source.role) for method in methods),
        *(methods if include_variants else ()),
    ]
    table_notes = source.list_notes((source.protocol, name) for name in names)
    if include_variants:
        table_notes.append(_VARIANTS_NOTE)
        if any(name.startswith("bn_") for name in names):
            table_notes.append(_SINGULAR_COVARIANCE_NOTE)
    if any("_halves" in name for name in names):
        table_notes.append(SPLIT_HALF_NOTE)
    return table_notes


def build_confusion_table(source: PaperDataset, model: str) -> Table:
    """Build Table 1 (`model` is ``bn``) or 2 (``svm``): a confusion matrix per input type."""
    methods = [f"{model}_{inputs}" for inputs in WANG_INPUTS]
    blocks = []
    for method in methods:
        scored = find_published_run(source, method)
        accuracy = source.format_cells(source.get_estimate(scored, method), digits=2)
        rows = [
            *format_class_rows(source, scored, method, 2),
            format_score_row(source, "Accuracy", accuracy),
        ]
        for score in ("kappa", "discrepancy"):
            cells = source.format_cells(
                source.get_estimate(scored, method, score), scale=1, digits=3
            )
            rows.append(format_score_row(source, score.title(), cells))
        variant_run = source.find_run(source.protocol, method)
        for score, scale, digits in (("accuracy", 100, 2), ("kappa", 1, 3)):
            estimate = replace(source.get_estimate(variant_run, method, score), published=None)
            cells = source.format_cells(estimate, scale, digits)
            rows.append(format_score_row(source, f"Our {method}: {score}", cells))
        heading = source.format_heading(
            f"{format_method_title(method)}, {get_published_method_name(method, source.role)}"
        )
        blocks.append(Block(heading, rows))
    caption = (
        f"{MODELS[model]} methods on {source.name}, {describe_folds(source)}: counts of "
        "predictions, recall and accuracy (%), kappa and discrepancy."
    )
    table_notes = list_notes(source, methods, include_variants=True) + source.format_legend()
    return Table(caption, format_matrix_header(source), blocks, table_notes)


def get_fold_summaries(source: PaperDataset, method: str) -> list[dict[str, Any]]:
    """Return the estimator summary of each fold of the published `method`, if it ran."""
    scored = find_published_run(source, method)
    return [*scored.run.details["folds"].values()] if scored else []


def get_feature_rankings(source: PaperDataset, block: str) -> list[list[int]]:
    """Return each fold's feature indices by descending F statistic, for one modality's `block`."""
    summaries = get_fold_summaries(source, f"bn_{block}")
    return [fold["ranking"][block] for fold in summaries if block in fold.get("ranking", {})]


def get_top_thermal_features(source: PaperDataset) -> np.ndarray:
    """Return the top thermal feature indices, (n_folds, `TOP_FEATURE_COUNT`); empty if not run."""
    return np.array(
        [ranking[:TOP_FEATURE_COUNT] for ranking in get_feature_rankings(source, "thermal")]
    )


def count_features_by_region(source: PaperDataset) -> dict[str, np.ndarray]:
    """Count the top thermal features per face region, (n_folds,) each; empty if not run."""
    ranked, regions = get_top_thermal_features(source), np.array(feature_regions())
    if not len(ranked):
        return {}
    return {
        region: (regions[ranked] == region).sum(axis=1)
        for region in dict.fromkeys(regions.tolist())
    }


def count_features_by_cell(source: PaperDataset) -> np.ndarray:
    """Count the top thermal features in each grid cell of the thermal crop.

    Parameters
    ----------
    source : PaperDataset
        A dataset on which the published ``bn_thermal`` ran.

    Returns
    -------
    np.ndarray
        float64 (n_rows, n_columns): the mean count over folds, or NaN for a cell without features.
    """
    ranked, cells = get_top_thermal_features(source), np.array(feature_cells())
    grid = np.full(cells.max(axis=0) + 1, np.nan)
    grid[*cells.T] = 0
    np.add.at(grid, tuple(cells[ranked.ravel()].T), 1 / len(ranked))
    return grid


def build_region_table(source: PaperDataset) -> Table:
    """Build the table of Figure 4: the top thermal features by face region."""
    rows = [
        [region, str(feature_regions().count(region)), *_format_mean_min_max(counts)]
        for region, counts in count_features_by_region(source).items()
    ]
    published_notes = source.filter_published_cells(
        "The paper finds most of them on the mouth and cheeks."
    )
    return Table(
        f"Regions of the {TOP_FEATURE_COUNT} thermal features with the highest F statistic on "
        f"{source.name}, over the training folds.",
        ["Region", "Features", f"Among the best {TOP_FEATURE_COUNT}, mean", "Least", "Most"],
        [Block(source.format_heading(), rows or [[NOT_RUN]])],
        list_notes(source, ["bn_thermal"]) + published_notes,
    )


def build_visible_ranking_table(source: PaperDataset) -> Table:
    """Build the table of visible features, ordered by their mean rank over the folds."""
    # A small training fold gives an appearance model with fewer than 30 parameters.
    ranks = defaultdict(list)
    for ranking in get_feature_rankings(source, "visible"):
        for rank, column in enumerate(ranking, 1):
            ranks[column].append(rank)
    names = [*HEAD_MOTION, *(f"appearance {index + 1}" for index in range(len(ranks)))]
    order = sorted(ranks, key=lambda column: (np.mean(ranks[column]), column))
    rows = [[names[column], *_format_mean_min_max(np.array(ranks[column]))] for column in order]
    table_notes = [
        "Each fold fits its own appearance model; a parameter's number is its order there.",
        *source.filter_published_cells(
            "The paper finds the head motion features high in this order."
        ),
    ]
    return Table(
        f"The visible features on {source.name}, ranked by F statistic over the training folds.",
        ["Feature", "Mean rank", "Best", "Worst"],
        [Block(source.format_heading(), rows or [[NOT_RUN]])],
        list_notes(source, ["bn_visible"]) + table_notes,
    )


def get_validation_curves(source: PaperDataset) -> dict[str, tuple[list[int], np.ndarray]]:
    """Collect validation accuracy against the number of selected thermal features.

    Parameters
    ----------
    source : PaperDataset
        The dataset.

    Returns
    -------
    dict[str, tuple[list[int], np.ndarray]]
        By title of each fusion method that ran: the feature counts, and the accuracy as fractions,
        (n_folds, n_counts).
    """
    curves = {}
    for method in FUSIONS:
        fold_curves = [
            fold["curve"] for fold in get_fold_summaries(source, method) if "curve" in fold
        ]
        if fold_curves:
            curves[format_method_title(method)] = (
                fold_curves[0]["kept"],
                np.array([fold["accuracy"] for fold in fold_curves]),
            )
    return curves


def build_curve_table(source: PaperDataset) -> Table:
    """Build the table of Figure 5: `get_validation_curves` averaged over the folds."""
    means = {
        name: dict(zip(feature_counts, accuracy.mean(axis=0), strict=True))
        for name, (feature_counts, accuracy) in get_validation_curves(source).items()
    }
    names = [*map(format_method_title, FUSIONS)]
    rows = [
        [
            str(feature_count),
            *(format_percent(means.get(name, {}).get(feature_count)) for name in names),
        ]
        for feature_count in sorted(
            {feature_count for curve in means.values() for feature_count in curve}
        )
    ]
    peaks = source.filter_published_cells(
        "The paper's mean peaks near 15 for BN decision fusion and near 55 for SVM decision fusion."
    )
    return Table(
        f"Validation accuracy (%) on {source.name} against the number of thermal features kept.",
        ["Kept", *names],
        [Block(source.format_heading(), rows or [[NOT_RUN]])],
        [
            "Each value is the mean over the outer folds, for the method as published.",
            *list_notes(source, FUSIONS),
            *peaks,
        ],
    )


def _format_mean_min_max(values: np.ndarray) -> list[str]:
    return [format_number(values.mean(), 1), str(values.min()), str(values.max())]
