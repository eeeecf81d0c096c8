"""Sizes, colours and matplotlib settings that all figures share. Lengths are in points."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib.style

POINTS_PER_INCH = 72
COLUMN_WIDTH, PAGE_WIDTH = 234, 495
"""3.25 and 6.875 inches: one column of a two-column paper, and both."""
FONT_SIZE, NOTE_FONT_SIZE, MARGIN = 7.0, 6.0, 2
MUTED, WARNING, BLUE = "#4d5663", "#9a3f00", "#0072b2"

BASE_STYLE = {
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # TrueType: publishers reject the default, Type 3
    "svg.hashsalt": "ferbench",  # reproducible element ids
    "text.parse_math": False,  # labels are user input
}
COLUMN_STYLE = {
    "axes.linewidth": 0.5,
    "font.size": FONT_SIZE,
    "grid.color": "#dde1e6",
    "grid.linewidth": 0.5,
    "text.hinting": "no_hinting",  # the PNG's text is as wide as the PDF's
    "xtick.major.pad": 3,
    "xtick.major.size": 0,
    "ytick.major.pad": 3,
    "ytick.major.size": 0,
}


@contextmanager
def use_style(settings: Mapping[str, Any]) -> Iterator[None]:
    """Apply `BASE_STYLE` and ``settings`` in place of the user's matplotlibrc.

    A figure must be both drawn and saved in this context, which also works as a decorator.

    Parameters
    ----------
    settings : matplotlib's ``rcParams``.
    """
    with matplotlib.style.context(["default", BASE_STYLE, {**settings}]), warnings.catch_warnings():
        # matplotlib warns for each glyph. `save_figure` logs one message instead.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield
