"""The tables and figures of each paper, for one assignment of datasets to roles."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ferbench.core.clip import HEIGHT, WIDTH
from ferbench.core.config import Crop
from ferbench.datasets.simulator import render
from ferbench.descriptors.gabor import fusion_images
from ferbench.faces.crops import ANCHORS, compute_paper_transform
from ferbench.faces.schemes import SCHEMES
from ferbench.io.transforms import as_complex, from_complex, warp_image
from ferbench.report.papers import figures, quoted_results
from ferbench.report.papers import wang2014 as wang
from ferbench.report.papers import zhao2017 as zhao
from ferbench.report.papers.runs import LBP_PLANE_METHODS, ZHAO_DATASETS, ZHAO_FUSION
from ferbench.report.papers.runtime import build_runtime_table
from ferbench.report.papers.sources import AFFECTED_SEPARATOR, NOT_RUN, Panels, PaperDataset
from ferbench.report.results import StudyResults
from ferbench.report.tables.formats import Table

DatasetsByRole = Mapping[str, PaperDataset]
"""The dataset of each role; see `ferbench.report.papers.sources.CONFIG_EXAMPLES`."""
_NOT_RECORDED_REASON = "The runs did not record these numbers."


@dataclass
class PaperItem:
    """A table, or a figure with an optional table of its data."""

    name: str
    caption: str
    sources: list[PaperDataset]
    table: Table | None = None
    drawing: figures.Drawing | None = None
    missing_reasons: list[str] = field(default_factory=list)
    """The reasons why the item is incomplete or cannot be written."""

    @property
    def title(self) -> list[str]:
        """The title lines of a figure. They include the caveats, since it can be shared alone."""
        lines = [self.caption]
        for source in self.sources:
            if source.dataset:
                lines += [
                    f"Data: {source.format_heading()}",
                    *source.disclaimer,
                    *source.dataset.notes,
                ]
        return [*dict.fromkeys(lines)]


def _make_item(
    name: str, sources: list[PaperDataset], table: Table, draw: figures.Drawing | None = None
) -> PaperItem:
    """Create an item without the blocks that have no run; with no block left, it has no table."""
    blocks = [block for block in table.blocks if any(NOT_RUN not in row for row in block.rows)]
    missing_dataset_notes = [
        note for source in sources if not source.dataset for note in source.list_notes()
    ]
    if not blocks:
        reasons = [note.partition(AFFECTED_SEPARATOR)[0] for note in table.notes if NOT_RUN in note]
        return PaperItem(
            name, table.caption, sources, missing_reasons=reasons or [_NOT_RECORDED_REASON]
        )
    table = replace(
        table,
        blocks=blocks,
        notes=[note for note in table.notes if note not in missing_dataset_notes],
    )
    return PaperItem(
        name,
        table.caption,
        [source for source in sources if source.dataset],
        table,
        draw,
        missing_dataset_notes,
    )


def _make_estimate_plot(panels: Panels) -> figures.Drawing:
    """Return a drawing function for the `panels` that have at least one run."""
    shown = {
        name: panel
        for name, panel in panels.items()
        if any(estimate.run for row in panel.values() for estimate in row.values())
    }
    return partial(figures.draw_estimates, panels=shown)


def iter_zhao_items(study: StudyResults, datasets: DatasetsByRole) -> Iterator[PaperItem]:
    """Yield Tables 1 to 9 and Figures 8 to 10 of Zhao et al. 2017."""
    ckplus = datasets["ckplus"]
    # A dataset from neither paper fills every role, and is listed once.
    is_paper_data = bool(ckplus.role)
    sources = [datasets[role] for role in ZHAO_DATASETS] if is_paper_data else [ckplus]
    light_sources = (
        [datasets[role] for role in ("oulu", "oulu_weak", "oulu_dark")]
        if is_paper_data
        else [ckplus]
    )

    yield _make_item("table1", sources, zhao.build_class_count_table(sources))
    for number, method in enumerate(("motion_lbp", "gabor", ZHAO_FUSION), 2):
        yield _make_item(f"table{number}", [ckplus], zhao.build_confusion_table(ckplus, method))
    yield _make_item("table5", [ckplus], zhao.build_gain_table(ckplus))
    for number, source in enumerate(sources, 6):
        name = f"table{number}" if is_paper_data else "table6-8"
        yield _make_item(name, [source], quoted_results.build_zhao_table(source))
    yield _make_item("table9", sources, build_runtime_table(sources))

    for name, description, methods in (
        ("figure8", "each LBP plane and of all three", LBP_PLANE_METHODS),
        ("figure9", "LBP-TOP and motion LBP", ("lbp_top", "motion_lbp")),
    ):
        table = zhao.build_recall_table(ckplus, f"Recognition rates (%) of {description}.", methods)
        yield _make_item(
            name, [ckplus], table, _make_estimate_plot(zhao.compute_recall_panels(ckplus, methods))
        )
    table = zhao.build_illumination_table(light_sources, "Recognition rate (%) under each light.")
    if not is_paper_data and ckplus.dataset and "illumination" not in ckplus.dataset.columns:
        reason = f"{ckplus.name}: {NOT_RUN}: its manifest has no column illumination."
        table = replace(table, blocks=[], notes=[reason])
    available = [source for source in light_sources if source.dataset] or light_sources
    yield _make_item(
        "figure10",
        light_sources,
        table,
        _make_estimate_plot(zhao.compute_illumination_panels(available)),
    )


def make_fusion_figure() -> PaperItem:
    """Create Zhao's Figure 5 from a simulated face, since licensed faces may not be republished."""
    face = _render_simulated_face()
    draw = partial(figures.draw_fusion_images, face=face, images=fusion_images(face))
    return PaperItem(
        "figure5", "Gabor fusion images on five scales, of a synthetic face.", [], None, draw
    )


def _render_simulated_face() -> np.ndarray:
    sequence = render.sequence(0, 1, "surprise", frames=1, noise=0.3, glasses=False, thermal=False)
    anchors = as_complex(SCHEMES["ibug68"].points(sequence.landmarks, ANCHORS))
    transform = from_complex(*compute_paper_transform(anchors, Crop()))[0]
    return warp_image(sequence.frames[0, ..., ::-1].copy(), transform, (WIDTH, HEIGHT), grey=True)


def iter_wang_items(study: StudyResults, datasets: DatasetsByRole) -> Iterator[PaperItem]:
    """Yield Tables 1 to 3, the visible feature ranking and Figures 4 and 5 of Wang et al. 2014."""
    nvie = datasets["nvie"]
    yield _make_item("table1", [nvie], wang.build_confusion_table(nvie, "bn"))
    yield _make_item("table2", [nvie], wang.build_confusion_table(nvie, "svm"))
    yield _make_item("table3", [nvie], quoted_results.build_wang_table(nvie))
    yield _make_item("visible_ranking", [nvie], wang.build_visible_ranking_table(nvie))

    counts = wang.count_features_by_region(nvie)
    draw = (
        partial(figures.draw_regions, counts=counts, cells=wang.count_features_by_cell(nvie))
        if counts
        else None
    )
    yield _make_item("figure4", [nvie], wang.build_region_table(nvie), draw)

    curves = wang.get_validation_curves(nvie)
    panels = {name: curves.get(name) for name in map(wang.format_method_title, wang.FUSIONS)}
    draw = partial(figures.draw_curves, panels=panels) if curves else None
    yield _make_item("figure5", [nvie], wang.build_curve_table(nvie), draw)
