"""A figure of an exact physical size, with one axes and footnotes.

Margins are computed from the labels, because a layout engine draws the figure once more and
cannot derive the figure's height from its content.
"""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ferbench.report.figures.labels import wrap_text
from ferbench.report.figures.style import MARGIN, MUTED, NOTE_FONT_SIZE, POINTS_PER_INCH, WARNING

_LINE_HEIGHT = 8


def create_figure(
    size: tuple[float, float],
    axes_box: tuple[float, float, float, float],
    notes: Sequence[str],
    cautions: Sequence[str],
) -> tuple[Figure, Axes]:
    """Create a figure whose footnotes keep its caveats with it when it is copied elsewhere.

    Parameters
    ----------
    size : width and height in points, without the footnotes.
    axes_box : left, top, width and height of the axes, in points from the top left corner.
    notes, cautions : the footnotes, in grey and in the warning colour.

    Returns
    -------
    Figure, Axes
    """
    width, content_height = size
    lines = [
        (line, colour)
        for texts, colour in ((notes, MUTED), (cautions, WARNING))
        for text in texts
        for line in wrap_text(text, width - 2 * MARGIN, NOTE_FONT_SIZE)
    ]
    height = content_height + _LINE_HEIGHT * len(lines) + MARGIN
    figure = Figure((width / POINTS_PER_INCH, height / POINTS_PER_INCH))
    left, top, axes_width, axes_height = axes_box
    axes = figure.add_axes(
        (left / width, 1 - (top + axes_height) / height, axes_width / width, axes_height / height)
    )
    for index, (line, colour) in enumerate(lines):
        baseline = content_height + _LINE_HEIGHT * index + NOTE_FONT_SIZE
        figure.text(MARGIN / width, 1 - baseline / height, line, size=NOTE_FONT_SIZE, color=colour)
    return figure, axes
