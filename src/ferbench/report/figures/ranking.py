"""Methods in the order of their ranking, each with its accuracy and interval."""

import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from ferbench.report.figures.labels import measure_width, truncate_label
from ferbench.report.figures.layout import create_figure
from ferbench.report.figures.style import BLUE, COLUMN_STYLE, COLUMN_WIDTH, MARGIN, MUTED, use_style
from ferbench.report.tables.standings import Standings

_ROW_HEIGHT, _SCORE_WIDTH = 10.5, 27


@use_style(COLUMN_STYLE)
def draw_ranking(standings: Standings) -> Figure:
    """Draw one row for each method.

    Parameters
    ----------
    standings : the methods of one dataset and protocol.

    Returns
    -------
    Figure
    """
    cells, outcomes = standings.accuracies, standings.outcomes
    labels = [standings.label(name) for name in cells]
    names = [truncate_label(label, 100) + label.marks for label in labels]
    left = MARGIN + max(map(measure_width, names)) + 7
    marks_width = max(measure_width(cell.marks) for cell in cells.values())
    width = COLUMN_WIDTH - MARGIN - marks_width - _SCORE_WIDTH - left
    height = _ROW_HEIGHT * len(cells)
    key = "Bars are 95% intervals."
    if standings.reference:
        key += " The dark line is the reference."
    figure, axes = create_figure(
        (COLUMN_WIDTH, MARGIN + height + 26),
        (left, MARGIN, width, height),
        [key, *standings.legend(*cells.values(), *labels)],
        standings.cautions,
    )

    rows = np.arange(len(cells))
    scores = 100 * np.array([(outcomes[name].accuracy, *outcomes[name].interval) for name in cells])
    accuracy, low, high = scores.T
    if standings.reference:
        reference = 100 * outcomes[standings.reference].accuracy
        axes.axvline(reference, color=MUTED, linewidth=0.5, clip_on=False)
    axes.hlines(rows, low, high, color=BLUE, linewidth=1)
    axes.plot(accuracy, rows, "o", color=BLUE, markersize=3.3, clip_on=False, zorder=3)
    ticks = _select_ticks(np.nanmin(scores), np.nanmax(scores), min(width // 17 - 1, 5))
    axes.set(xticks=ticks, xlim=(ticks[0], ticks[-1]), ylim=(len(cells) - 0.5, -0.5))
    axes.set_xlabel("Accuracy (%)")
    axes.set_yticks(rows, names)
    axes.tick_params(axis="y", pad=6)
    axes.grid(axis="x", clip_on=False)
    axes.spines["left"].set_visible(False)
    score_column = offset_copy(
        axes.get_yaxis_transform(), figure, x=_SCORE_WIDTH, y=-2.5, units="points"
    )
    for row, cell in enumerate(cells.values()):
        axes.text(1, row, cell, ha="right", transform=score_column)
        axes.text(1, row, cell.marks, transform=score_column)
    return figure


def _select_ticks(minimum: float, maximum: float, max_steps: float) -> range:
    """Return integer percentages that enclose ``minimum`` and ``maximum``."""
    step = next((step for step in (1, 2, 5, 10, 20) if maximum - minimum <= max_steps * step), 25)
    first = min(step * math.floor(round(minimum, 6) / step), 100 - step)
    last = max(step * math.ceil(round(maximum, 6) / step), first + step)
    return range(first, last + 1, step)
