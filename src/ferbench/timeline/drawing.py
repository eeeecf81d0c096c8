"""Plot a timeline, with one panel for each class's probability."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ferbench.core.errors import FerbenchError
from ferbench.report.figures.saving import save_figure
from ferbench.report.figures.style import use_style
from ferbench.timeline.windows import Window

_TOP_CLASS_COLOUR, _OTHER_CLASS_COLOUR, _NO_FACE_COLOUR = "#0c4484", "#9dbbdd", "#f3dfc6"
_MAX_COLUMNS = 2000
"""Above this count, adjacent windows are averaged, since the figure could not resolve them."""


@use_style({})
def draw_timeline(windows: Iterable[Window], path: str | Path, title: str = "") -> None:
    """Plot each class's probability over time, and save the figure.

    Parameters
    ----------
    windows : iterable of Window
        The output of `Model.timeline`.
    path : str or Path
        The output file. Its suffix selects the format, such as PNG, PDF or SVG.
    title : str
        The figure's title.

    Raises
    ------
    FerbenchError
        If `windows` is empty.
    """
    window_list = list(windows)
    if not window_list:
        raise FerbenchError("There are no windows to draw.")
    classes = next((list(window.probabilities) for window in window_list if window.label), [""])
    starts = np.arange(0, len(window_list), -(-len(window_list) // _MAX_COLUMNS))
    edges = [*(window_list[start].start for start in starts), window_list[-1].end]
    probabilities = np.add.reduceat(
        [[window.probabilities.get(name, 0.0) for name in classes] for window in window_list],
        starts,
    )
    labelled_counts = np.add.reduceat(
        [float(window.label is not None) for window in window_list], starts
    )
    probabilities /= np.maximum(labelled_counts, 1)[:, None]

    figure = Figure((11, 1.3 + 0.55 * len(classes)), layout="constrained")
    grid = figure.subplots(len(classes), sharex=True, squeeze=False)[:, 0]
    for class_index, (name, axes) in enumerate(zip(classes, grid, strict=True)):
        top_probabilities = probabilities[:, class_index] * (
            probabilities.argmax(axis=1) == class_index
        )
        for heights, colour in (
            (labelled_counts == 0, _NO_FACE_COLOUR),
            (probabilities[:, class_index], _OTHER_CLASS_COLOUR),
            (top_probabilities, _TOP_CLASS_COLOUR),
        ):
            axes.stairs(heights * 1.0, edges, fill=True, color=colour, linewidth=0)
        axes.set(xlim=(edges[0], edges[-1]), ylim=(0, 1), yticks=[0, 1])
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
        axes.tick_params(axis="y", labelsize=7)
    if edges[-1] > 300:
        ticks = 60 * np.array(MaxNLocator(10, integer=True).tick_values(0, edges[-1] / 60))
        axes.set_xticks(ticks[ticks <= edges[-1]])
        axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds / 60:g}"))
    axes.set_xlabel("Minutes" if edges[-1] > 300 else "Seconds")
    legend_colours = {
        "likeliest class": _TOP_CLASS_COLOUR,
        "probability of another": _OTHER_CLASS_COLOUR,
        "no face": _NO_FACE_COLOUR,
    }
    patches = [Patch(color=colour, label=label) for label, colour in legend_colours.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=3)
    figure.suptitle(title)
    save_figure(figure, [Path(path)], dpi=110)
