"""Draw the papers' figures. Series differ in marker and colour, so they suit greyscale too."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ferbench.report.figures.saving import save_figure
from ferbench.report.figures.style import use_style
from ferbench.report.formatting import shorten_label
from ferbench.report.papers.sources import NOT_RUN, Estimate, Panels

WIDTH = 7.2
# From Okabe and Ito's palette for colour-blind readers.
SERIES = (("#0072b2", "o"), ("#d55e00", "s"), ("#009e73", "^"), ("#cc79a7", "v"))
STYLE = {"font.size": 8, "axes.titlesize": 8, "grid.color": "#e3e6ea"}

Drawing = Callable[[Figure], None]


def write_figure(
    draw: Drawing, title: Sequence[str], output_directory: Path, name: str
) -> list[Path]:
    """Draw a figure and save it as PNG and PDF, without timestamps, so reruns are byte-identical.

    Parameters
    ----------
    draw : callable
        Draws into an empty `Figure`.
    title : Sequence[str]
        The title's lines. Long lines are wrapped.
    output_directory : Path
        Where the files are written.
    name : str
        The stem of the file names.

    Returns
    -------
    list of Path
        The PNG and the PDF file.
    """
    paths = [output_directory / f"{name}.png", output_directory / f"{name}.pdf"]
    with use_style(STYLE):
        figure = Figure(figsize=(WIDTH, 3), layout="constrained")
        draw(figure)
        lines = [line for text in title for line in textwrap.wrap(text, 112)]
        figure.set_figheight(figure.get_figheight() + 0.15 * len(lines))
        figure.suptitle("\n".join(lines), x=0.01, ha="left", fontsize=8.5, linespacing=1.4)
        save_figure(figure, paths, dpi=200)
    return paths


def draw_estimates(figure: Figure, panels: Panels) -> None:
    """Plot each panel's estimates with 95% intervals, and the published values as crosses."""
    first_panel = next(iter(panels.values()))
    rows = [*next(iter(first_panel.values()))]
    figure.set_figheight(min(1.4 + len(rows) * (0.14 + 0.1 * len(first_panel)), 40))
    grid = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    all_estimates = [
        estimate
        for panel in panels.values()
        for series in panel.values()
        for estimate in series.values()
    ]
    for axes, (name, panel) in zip(grid, panels.items(), strict=True):
        for index, series in enumerate(panel.values()):
            offset = (index - (len(panel) - 1) / 2) * 0.76 / len(panel)
            _draw_series(axes, [*series.values()], offset, *SERIES[index])
        for row in range(0, len(rows), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f5f7", linewidth=0, zorder=0)
        axes.set(title=name.replace(" (", "\n("), xlabel="Recognition rate (%)")
        axes.grid(axis="x")
        axes.tick_params(axis="y", length=0)
    x_values = [
        x for estimate in all_estimates for x in (estimate.low, estimate.value, estimate.published)
    ]
    x_min = min((x for x in x_values if x is not None and not math.isnan(x)), default=0)
    grid[0].set(xlim=(10 * math.floor(10 * min(x_min, 0.8)) - 3, 103), ylim=(len(rows) - 0.5, -0.5))
    grid[0].set_yticks(range(len(rows)), [shorten_label(row, 36) for row in rows])
    handles = [
        Line2D([], [], color=colour, marker=marker, markersize=4, linewidth=1, label=name)
        for name, (colour, marker) in zip(first_panel, SERIES, strict=False)
    ]
    if any(estimate.published is not None for estimate in all_estimates):
        handles.append(Line2D([], [], color="k", marker="x", linestyle="", label="Published"))
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles))


def _draw_series(
    axes: Axes, series: list[Estimate], offset: float, colour: str, marker: str
) -> None:
    y = np.arange(len(series)) + offset
    table = [
        [estimate.value, estimate.low, estimate.high, estimate.published] for estimate in series
    ]
    value, low, high, published = 100 * np.array(table, dtype=float).T
    axes.hlines(y, low, high, color=colour, linewidth=1)
    axes.plot(value, y, marker, color=colour, markersize=4)
    axes.plot(published, y, "x", color="k", markersize=5)
    for row_y, estimate in zip(y, series, strict=True):
        if not estimate.run:
            transform = axes.get_yaxis_transform()
            axes.text(
                0.03, row_y, NOT_RUN, transform=transform, va="center", fontsize=6, color=colour
            )


def draw_fusion_images(figure: Figure, face: np.ndarray, images: np.ndarray) -> None:
    """Plot a greyscale ``face`` and its Gabor fusion ``images``, (scales, height, width)."""
    figure.set_figheight(2.35)
    grid = figure.subplots(1, 1 + len(images))
    grid[0].imshow(face, cmap="gray", interpolation="none")
    grid[0].set_title("Face")
    colormap = matplotlib.colormaps["cividis"].resampled(8)
    for scale, (axes, image) in enumerate(zip(grid[1:], images, strict=True)):
        mappable = axes.imshow(image, cmap=colormap, vmin=-0.5, vmax=7.5, interpolation="none")
        axes.set_title(f"Scale {scale + 1}")
    for axes in grid:
        axes.set_axis_off()
    colorbar = figure.colorbar(mappable, ax=grid, location="bottom", shrink=0.6, aspect=40)
    colorbar.set_ticks(range(8), labels=[f"{22.5 * step:g}°" for step in range(8)])
    colorbar.set_label("Orientation with the largest magnitude")


def draw_regions(figure: Figure, counts: Mapping[str, np.ndarray], cells: np.ndarray) -> None:
    """Plot the number of selected thermal features by facial region and by grid cell.

    Parameters
    ----------
    figure : Figure
        An empty figure.
    counts : Mapping[str, ndarray]
        For each region, its count in each fold.
    cells : ndarray, shape (rows, columns)
        The mean count of each cell. The rows of the eyes are NaN.
    """
    bar_axes, face_axes = figure.subplots(1, 2, width_ratios=(3, 2))
    positions = np.arange(len(counts))
    means = [fold_counts.mean() for fold_counts in counts.values()]
    bar_axes.bar(positions, means, 0.6, color="#9cc3e0", label="Mean")
    for index, fold_counts in enumerate(counts.values()):
        x = index + np.linspace(-0.2, 0.2, len(fold_counts))
        bar_axes.plot(
            x, fold_counts, "k.", markersize=3, clip_on=False, label=None if index else "Each fold"
        )
    bar_axes.set_xticks(positions, [*counts])
    bar_axes.set_ylabel("Features")
    bar_axes.grid(axis="y")
    figure.legend(loc="outside lower left", ncols=2)
    colormap = matplotlib.colormaps["Blues"].with_extremes(bad="#d5d5d5")
    figure.colorbar(
        face_axes.imshow(cells, cmap=colormap, vmin=0), label="Features in the cell, mean"
    )
    eye_row = np.flatnonzero(np.isnan(cells).all(axis=1)).mean()
    face_axes.text(cells.shape[1] / 2 - 0.5, eye_row, "eyes: left out", ha="center", va="center")
    face_axes.set(xticks=[], yticks=[], title="The thermal crop's cells")
    face_axes.spines[:].set_visible(True)


def draw_curves(figure: Figure, panels: Mapping[str, tuple[list[int], np.ndarray] | None]) -> None:
    """Plot validation accuracy against the number of selected thermal features.

    Parameters
    ----------
    figure : Figure
        An empty figure.
    panels : Mapping[str, tuple or None]
        Four panels by title. Each has the feature counts and the accuracies from 0 to 1, of shape
        (outer folds, feature counts), or is None if the method was not run.
    """
    figure.set_figheight(4.8)
    grid = figure.subplots(2, 2, sharex=True, sharey=True)
    for axes, letter, (name, curve) in zip(grid.flat, "abcd", panels.items(), strict=True):
        axes.set_title(f"({letter}) {name}", loc="left")
        axes.grid(axis="y")
        if curve is None:
            axes.text(0.5, 0.5, NOT_RUN, transform=axes.transAxes, ha="center")
            continue
        feature_counts, accuracy = curve
        axes.plot(feature_counts, 100 * accuracy.T, color="#a9b1bb", linewidth=0.6)
        axes.plot(feature_counts, 100 * accuracy.mean(axis=0), color=SERIES[0][0], linewidth=2.2)
    for axes in grid[1]:
        axes.set_xlabel("Thermal features kept")
    for axes in grid[:, 0]:
        axes.set_ylabel("Validation accuracy (%)")
    handles = [
        Line2D([], [], color="#a9b1bb", linewidth=0.6, label="Each outer fold"),
        Line2D([], [], color=SERIES[0][0], linewidth=2.2, label="Mean"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=2)
