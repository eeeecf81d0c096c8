"""A confusion matrix, shaded by each cell's share of its row."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from ferbench.report.figures.labels import measure_width, truncate_label
from ferbench.report.figures.layout import create_figure
from ferbench.report.figures.style import (
    COLUMN_STYLE,
    COLUMN_WIDTH,
    FONT_SIZE,
    MARGIN,
    PAGE_WIDTH,
    use_style,
)
from ferbench.report.formatting import format_percent

_COLOUR_MAP = LinearSegmentedColormap.from_list("confusion", ["#f6f9fc", "#0c4484"], N=1024)
"""One hue, which is legible in greyscale and without colour vision."""
_MAX_CELL_SIZE, _MIN_COLUMN_CELL_SIZE, _MIN_ANNOTATED_CELL_SIZE = 44, 18, 12


def get_cell_colours(share: float) -> tuple[str, str]:
    """Return a cell's colours, which have a contrast of at least 4.5:1.

    Parameters
    ----------
    share : the cell's share of its row, from 0 to 1.

    Returns
    -------
    str, str
        The fill colour and the text colour, in hexadecimal.
    """
    return to_hex(_COLOUR_MAP(float(share))), "#ffffff" if share > 0.71 else "#000000"


@use_style(COLUMN_STYLE)
def draw_confusion(counts: np.ndarray, classes: Sequence[str], cautions: Sequence[str]) -> Figure:
    """Draw a matrix as wide as a column, or as a page if the cells would be too small.

    Parameters
    ----------
    counts : int (classes, classes), with the actual class in the rows.
    classes : the labels of the rows and columns.
    cautions : footnotes, such as "Synthetic."

    Returns
    -------
    Figure
    """
    labels, class_count = [truncate_label(label, 62) for label in classes], max(len(classes), 1)
    label_width = max(map(measure_width, labels), default=0)
    left = MARGIN + 16 + label_width
    fits_column = left + class_count * _MIN_COLUMN_CELL_SIZE <= COLUMN_WIDTH - MARGIN
    width = COLUMN_WIDTH if fits_column else PAGE_WIDTH
    cell_size = min((width - MARGIN - left) / class_count, _MAX_CELL_SIZE)
    side, font_size = cell_size * class_count, max(min(FONT_SIZE, cell_size), 1)
    left += (width - MARGIN - left - side) / 2
    angle = 0 if label_width + 3 <= cell_size else 45 if cell_size >= 1.4 * font_size else 90
    scaled_width = label_width * font_size / FONT_SIZE
    label_height = font_size + math.sin(math.radians(angle)) * scaled_width
    is_annotated = cell_size >= _MIN_ANNOTATED_CELL_SIZE
    note = "Percent of the row (count)." if is_annotated else "Darker cells hold more of their row."
    figure, axes = create_figure(
        (width, MARGIN + side + label_height + 19), (left, MARGIN, side, side), [note], cautions
    )

    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    if is_annotated:
        edges = np.arange(len(classes) + 1) - 0.5
        gap = min(cell_size / 20, 0.8)
        if classes:
            axes.pcolormesh(edges, edges, shares, cmap=_COLOUR_MAP, vmin=0, vmax=1, ec="w", lw=gap)
        _annotate_cells(axes, counts, shares, cell_size)
    else:
        axes.imshow(shares, cmap=_COLOUR_MAP, vmin=0, vmax=1, interpolation="none")
    axes.set(xlim=(-0.5, class_count - 0.5), ylim=(class_count - 0.5, -0.5))
    axes.set_xticks(range(len(labels)), labels, size=font_size, rotation=angle)
    if angle == 45:
        for label in axes.get_xticklabels():
            label.set(ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(labels)), labels, size=font_size)
    axes.spines[:].set_visible(False)
    # With fixed label positions, matplotlib does not measure every tick label again.
    axes.set_xlabel("Predicted")
    axes.xaxis.set_label_coords(0.5, -(label_height + 7) / side)
    axes.set_ylabel("Actual")
    axes.yaxis.set_label_coords(-(scaled_width + 7) / side, 0.5)
    return figure


def _annotate_cells(axes: Axes, counts: np.ndarray, shares: np.ndarray, cell_size: float) -> None:
    digits, max_width = int(cell_size >= 23), cell_size - 2.5
    share_size = FONT_SIZE * min(1, max_width / measure_width(format_percent(1, digits)))
    count_width = measure_width(f"({counts.max(initial=0)})")
    count_size = min(share_size - 1, FONT_SIZE * max_width / count_width)
    figure = axes.get_figure(root=True)
    upper_line = offset_copy(axes.transData, figure, y=0.12 * share_size, units="points")
    lower_line = offset_copy(axes.transData, figure, y=-0.9 * share_size, units="points")
    for row, column in np.argwhere(counts):
        share, count = format_percent(shares[row, column], digits), f"({counts[row, column]})"
        colour = get_cell_colours(shares[row, column])[1]
        for text, size, line in ((share, share_size, upper_line), (count, count_size, lower_line)):
            axes.text(column, row, text, size=size, color=colour, ha="center", transform=line)
