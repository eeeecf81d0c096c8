"""Accuracy for each subject, from the hardest to the easiest for the first method."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ferbench.report.figures.labels import measure_width, truncate_label
from ferbench.report.figures.layout import create_figure
from ferbench.report.figures.style import BLUE, COLUMN_STYLE, COLUMN_WIDTH, MARGIN, use_style
from ferbench.report.tables.standings import Standings

_RANGE_COLOUR, _REFERENCE_COLOUR = "#b4bcc7", "#b34700"
_LEFT, _AXES_HEIGHT, _LEGEND_ROW_HEIGHT, _NAME_FONT_SIZE = 29, 95, 9, 5.5
_MAX_NAMED_SUBJECTS = 34


@use_style(COLUMN_STYLE)
def draw_subjects(standings: Standings) -> Figure:
    """Draw the first method, the reference and the range of all methods for each subject.

    Parameters
    ----------
    standings : the methods of one dataset and protocol. The dataset must have subjects.

    Returns
    -------
    Figure
    """
    accuracy = _compute_sorted_accuracy(standings)
    first = accuracy.columns[0]
    labels = {name: standings.label(name) for name in (first, standings.reference) if name}
    has_range = accuracy.shape[1] > len(labels)
    names = []
    if len(accuracy) <= _MAX_NAMED_SUBJECTS:
        names = [truncate_label(subject, 45, _NAME_FONT_SIZE) for subject in accuracy.index]
    name_height = max((measure_width(name, _NAME_FONT_SIZE) for name in names), default=0)
    top = MARGIN + _LEGEND_ROW_HEIGHT * (len(labels) + has_range) + 6
    width = COLUMN_WIDTH - MARGIN - _LEFT
    figure, axes = create_figure(
        (COLUMN_WIDTH, top + _AXES_HEIGHT + name_height + 21),
        (_LEFT, top, width, _AXES_HEIGHT),
        standings.legend(*labels.values()),
        standings.cautions,
    )

    positions, spacing = np.arange(len(accuracy)), width / len(accuracy)
    diameter = np.clip(spacing / 1.5, 1.2, 3.4)
    handles = []
    for name, label in labels.items():
        # The reference is a ring, so that both are visible where they are equal, and in greyscale.
        colour, fill, scale = (BLUE, BLUE, 1) if name == first else (_REFERENCE_COLOUR, "none", 1.5)
        marker: dict[str, Any] = {"marker": "o", "linestyle": "", "color": colour, "mfc": fill}
        size = diameter * scale
        axes.plot(
            positions, accuracy[name], ms=size, mew=size / 8, clip_on=False, zorder=3, **marker
        )
        text = truncate_label(label, 180) + label.marks
        handles.append(Line2D([], [], ms=3.4 * scale, mew=0.4 * scale, label=text, **marker))
    if has_range:
        low, high = accuracy.min(axis=1), accuracy.max(axis=1)
        axes.vlines(positions, low, high, color=_RANGE_COLOUR, linewidth=min(0.6 * spacing, 2.5))
        text = f"Range of all {accuracy.shape[1]} methods"
        handles.append(Line2D([], [], ls="", marker="|", mew=2.5, color=_RANGE_COLOUR, label=text))
    axes.legend(
        handles,
        [str(handle.get_label()) for handle in handles],
        loc="lower left",
        bbox_to_anchor=(0, 1 + 5 / _AXES_HEIGHT),
        borderaxespad=0,
        borderpad=0,
        handlelength=0.9,
        handletextpad=0.4,
        labelspacing=0.25,
    )
    axes.set(xlim=(-0.5, len(accuracy) - 0.5), ylim=(0, 100), yticks=range(0, 101, 25))
    axes.set_xticks(range(len(names)), names, size=_NAME_FONT_SIZE, rotation=90)
    axes.tick_params(axis="x", pad=4)
    axes.set_xlabel(f"Subjects ({len(accuracy):,}), sorted")
    axes.set_ylabel("Accuracy (%)", labelpad=2)
    axes.grid(axis="y", clip_on=False)
    axes.spines["left"].set_visible(False)
    return figure


def _compute_sorted_accuracy(standings: Standings) -> pd.DataFrame:
    """Return percentages (subjects, methods), sorted by the first method and then by the mean."""
    accuracy = pd.DataFrame(
        {
            name: outcome.table.groupby("subject")["correct"].mean()
            for name, outcome in standings.outcomes.items()
        }
    ).drop(index="", errors="ignore")
    keys = pd.DataFrame({"first": accuracy.iloc[:, 0], "all": accuracy.mean(axis=1)}).sort_index()
    return 100 * accuracy.loc[keys.sort_values(["first", "all"]).index]
