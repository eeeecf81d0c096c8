"""The tables of Zhao et al. 2017, with each result in three variants."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ferbench.report.formatting import (
    append_warnings,
    format_p_value,
    format_percent,
    format_percentage_points,
)
from ferbench.report.outcomes import ScoredRun, compute_paired_p_value, restrict_to_shared_samples
from ferbench.report.papers import published
from ferbench.report.papers.runs import ZHAO_FUSION, Variant, list_variants
from ferbench.report.papers.sources import (
    NOT_RUN,
    Estimate,
    Panels,
    PaperDataset,
    format_class_rows,
    format_matrix_header,
    format_score_row,
)
from ferbench.report.tables.breakdowns import iter_column_breakdown
from ferbench.report.tables.formats import Block, Table

DISPLAY_NAMES = {
    "lbp_xy": "LBP-XY",
    "lbp_xt": "LBP-XT",
    "lbp_yt": "LBP-YT",
    "lbp_top": "LBP-TOP",
    "motion_lbp": "Motion LBP",
    "gabor": "Gabor",
    ZHAO_FUSION: "Motion LBP + Gabor",
}
_VARIANTS_NOTE = (
    "As published (methods named {}): each frame has the paper's crop, and C and gamma are the "
    "paper's. Ours have the study's crop, and choose C and gamma on inner folds. The aligner in "
    "each heading stands in for the paper's tracker."
)


def get_variants(source: PaperDataset) -> list[Variant]:
    """Return the three variants for the role of `source`."""
    return list_variants(source.role.partition("_")[0] or None)


def format_variant_title(variant: Variant) -> str:
    """Format the variant's title and protocol, with a warning if it shares subjects."""
    return append_warnings(f"{variant.title}, {variant.protocol}", False, variant.shares_subjects)


def find_variant_run(source: PaperDataset, variant: Variant, method: str) -> ScoredRun | None:
    """Return the run of `method` in `variant`, or None."""
    return source.find_run(variant.protocol, method + variant.suffix)


def list_notes(source: PaperDataset, methods: Sequence[str]) -> list[str]:
    """List the table notes for all variants of `methods`."""
    runs = [
        (variant.protocol, method + variant.suffix)
        for variant in get_variants(source)
        for method in methods
    ]
    return [*source.list_notes(runs), _VARIANTS_NOTE.format(get_variants(source)[0].suffix)]


def iter_variant_headings(source: PaperDataset) -> Iterator[tuple[Variant, str]]:
    """Yield each variant with its block heading."""
    for variant in get_variants(source):
        yield (
            variant,
            source.format_heading(f"{variant.title}, {variant.protocol}", variant.shares_subjects),
        )


def build_class_count_table(sources: Sequence[PaperDataset]) -> Table:
    """Build Table 1: the samples per class that were found, aligned and published."""
    blocks = []
    for source in sources:
        dataset, published_counts = source.dataset, Counter(published.get_class_counts(source.role))
        samples = dataset.samples if dataset and not dataset.stopped else []
        excluded = dataset.excluded if dataset and samples else []
        failed = {row["sample"] for row in excluded if row["stage"] == "faces"}
        found = Counter(row["label"] for row in samples)
        aligned = Counter(row["label"] for row in samples if row["sample"] not in failed)
        counts = [
            (name, found[name], aligned[name], published_counts[name])
            for name in sorted({*found, *published_counts})
        ]
        counts.append(("Total", found.total(), aligned.total(), published_counts.total()))
        rows = [
            [
                label,
                *([str(found_count), str(aligned_count)] if samples else [NOT_RUN, ""]),
                *source.filter_published_cells(
                    str(published_count), f"{aligned_count - published_count:+}" if samples else ""
                ),
            ]
            for label, found_count, aligned_count, published_count in counts
        ]
        blocks.append(Block(source.format_heading(), rows))
    header = [
        "Expression",
        "Found",
        "Aligned",
        *sources[0].filter_published_cells("Published", "Difference"),
    ]
    table_notes = [note for source in sources for note in source.list_notes()]
    return Table("Samples in each class.", header, blocks, table_notes)


def build_confusion_table(source: PaperDataset, method: str) -> Table:
    """Build Table 2, 3 or 4: the confusion matrix of `method` in each variant."""
    blocks = []
    for variant, heading in iter_variant_headings(source):
        scored = find_variant_run(source, variant, method)
        overall = format_score_row(
            source, "Overall", source.format_cells(source.get_estimate(scored, method))
        )
        blocks.append(Block(heading, [*format_class_rows(source, scored, method, 1), overall]))
    caption = f"{DISPLAY_NAMES[method]} on {source.name}: counts of predictions, and recall (%)."
    return Table(
        caption,
        format_matrix_header(source),
        blocks,
        list_notes(source, [method]) + source.format_legend(),
    )


def build_gain_table(source: PaperDataset) -> Table:
    """Build Table 5: the fusion method's row-normalized confusions and its gain over LBP-TOP."""
    classes, published_gains = source.classes, published.get_fusion_gains(source.role)
    blocks, table_notes = [], []
    for variant, heading in iter_variant_headings(source):
        fused, baseline = (
            find_variant_run(source, variant, ZHAO_FUSION),
            find_variant_run(source, variant, "lbp_top"),
        )
        pair = (
            restrict_to_shared_samples([fused.outcome, baseline.outcome])
            if fused and baseline
            else []
        )
        rows = []
        for label in (*classes, None):
            percentages, gain = [""] * len(classes), ""
            if fused and label is not None:
                predicted_counts = Counter(fused.outcome.select_class(label).table["predicted"])
                percentages = [
                    format_percent(predicted_counts[name] / predicted_counts.total())
                    if predicted_counts
                    else ""
                    for name in classes
                ]
            if pair:
                gain = format_percentage_points(
                    pair[0].select_class(label).accuracy - pair[1].select_class(label).accuracy
                )
            recall = source.format_cells(source.get_estimate(fused, ZHAO_FUSION, label=label))
            published_gain = source.filter_published_cells(
                format_percentage_points(published_gains.get(label or ""))
            )
            rows.append([label or "Overall", *percentages, gain, *published_gain, *recall])
        blocks.append(Block(heading, rows))
        if pair:
            table_notes.append(
                f"Overall gain, {format_variant_title(variant)}: "
                f"paired p {format_p_value(compute_paired_p_value(*pair))}."
            )
    return Table(
        f"{DISPLAY_NAMES[ZHAO_FUSION]} on {source.name}: predictions as a share of each class (%), "
        "and the gain in recall over LBP-TOP (points).",
        [
            "Actual",
            *classes,
            "Gain",
            *source.filter_published_cells("Published gain"),
            *source.format_header(),
        ],
        blocks,
        table_notes + list_notes(source, [ZHAO_FUSION, "lbp_top"]) + source.format_legend(),
    )


def compute_recall_panels(source: PaperDataset, methods: Sequence[str]) -> Panels:
    """Return per-class recall and overall accuracy, with a panel per variant of `methods`."""
    return {
        format_variant_title(variant): {
            DISPLAY_NAMES[method]: {
                label or "Overall": source.get_estimate(
                    find_variant_run(source, variant, method), method, label=label
                )
                for label in (*source.classes, None)
            }
            for method in methods
        }
        for variant in get_variants(source)
    }


def build_recall_table(source: PaperDataset, caption: str, methods: Sequence[str]) -> Table:
    """Tabulate `compute_recall_panels`: one column per class, then the overall accuracy."""
    blocks = []
    for variant, heading in iter_variant_headings(source):
        rows = []
        for name, estimates in compute_recall_panels(source, methods)[
            format_variant_title(variant)
        ].items():
            *classes, overall = estimates.values()
            rows.append(
                [
                    name,
                    *(format_percent(estimate.value) for estimate in classes),
                    *source.format_cells(overall),
                ]
            )
        blocks.append(Block(heading, rows))
    header = ["Method", *source.classes, *source.format_header("Overall")]
    return Table(caption, header, blocks, list_notes(source, methods) + source.format_legend())


def compute_illumination_panels(sources: Sequence[PaperDataset]) -> Panels:
    """Compute the fusion method's accuracy under each illumination.

    Parameters
    ----------
    sources : Sequence[PaperDataset]
        One dataset per illumination for Oulu-CASIA, or one other dataset, which is split by its
        ``illumination`` column.

    Returns
    -------
    Panels
        One panel per variant, with one row per illumination.
    """
    panels: Panels = {}
    for variant in get_variants(sources[0]):
        rows = {}
        for source in sources:
            scored = find_variant_run(source, variant, ZHAO_FUSION)
            if source.role:
                light = source.role.partition("_")[2] or "strong"
                rows[light] = source.get_estimate(scored, ZHAO_FUSION)
            elif scored:
                for row in iter_column_breakdown(scored, "illumination"):
                    rows[row["value"] or "all"] = Estimate(
                        row["accuracy"], row["ci_low"], row["ci_high"]
                    )
        panels[format_variant_title(variant)] = {DISPLAY_NAMES[ZHAO_FUSION]: rows}
    placeholders = {
        row: Estimate(run=False)
        for panel in panels.values()
        for row in panel[DISPLAY_NAMES[ZHAO_FUSION]]
    }
    return {
        variant: {DISPLAY_NAMES[ZHAO_FUSION]: placeholders | panel[DISPLAY_NAMES[ZHAO_FUSION]]}
        for variant, panel in panels.items()
    }


def build_illumination_table(sources: Sequence[PaperDataset], caption: str) -> Table:
    """Tabulate `compute_illumination_panels`, with one block per illumination."""
    first, panels = sources[0], compute_illumination_panels(sources)
    blocks = []
    for index, light in enumerate(next(iter(panels.values()))[DISPLAY_NAMES[ZHAO_FUSION]]):
        rows = [
            [variant, *first.format_cells(panel[DISPLAY_NAMES[ZHAO_FUSION]][light], digits=2)]
            for variant, panel in panels.items()
        ]
        blocks.append(
            Block(sources[index if first.role else 0].format_heading(f"{light} light"), rows)
        )
    table_notes = [note for source in sources for note in list_notes(source, [ZHAO_FUSION])]
    return Table(
        caption, ["Protocol", *first.format_header()], blocks, table_notes + first.format_legend()
    )
