"""Writing figures atomically, with reproducible bytes."""

import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path

# Imported here, so that the fork server loads the backends once instead of each job.
from matplotlib.backends import backend_agg, backend_pdf  # noqa: F401
from matplotlib.figure import Figure
from matplotlib.patheffects import Normal
from matplotlib.text import Text

from ferbench.io.files import write_atomically
from ferbench.report.figures.fonts import MISSING_FONT_MESSAGE, is_font_missing, select_families
from ferbench.report.figures.style import COLUMN_STYLE, use_style


@cache
def _log_missing_font_once() -> None:
    logging.getLogger(__name__).warning(MISSING_FONT_MESSAGE)


def save_figure(figure: Figure, paths: Sequence[Path], dpi: float, title: str = "") -> None:
    """Write a figure. Call this within the `use_style` context in which it was drawn.

    Parameters
    ----------
    figure : its texts receive the fallback fonts that they need.
    paths : the output files. Each suffix selects a format.
    dpi : the resolution of raster formats.
    title : for the PDF's metadata. It is not drawn.
    """
    for text in figure.findobj(Text):
        if is_font_missing(text.get_text()):
            _log_missing_font_once()
        if len(families := select_families(text.get_text())) > 1:
            text.set_fontfamily(families)
            # Drawn as outlines: most CJK fonts have CFF glyphs, which are invalid as TrueType.
            text.set_path_effects([Normal()])
    metadata = {
        ".pdf": {"Creator": "ferbench", "CreationDate": None, "Title": title or None},
        ".svg": {"Date": None},
    }
    for path in paths:
        with write_atomically(path) as temporary_path:
            figure.savefig(temporary_path, dpi=dpi, metadata=metadata.get(path.suffix.lower()))
        figure.set_layout_engine("none")  # the other formats reuse the layout


@use_style(COLUMN_STYLE)
def save_column_figure(figure: Figure, directory: Path, name: str, title: str) -> list[Path]:
    """Write a figure that was drawn in `COLUMN_STYLE` as PDF, and as PNG at 300 dpi.

    Parameters
    ----------
    figure, title : as for `save_figure`.
    directory : the output directory.
    name : the file name without a suffix.

    Returns
    -------
    list of Path
        The PDF and the PNG.
    """
    paths = [directory / f"{name}.pdf", directory / f"{name}.png"]
    save_figure(figure, paths, 300, title)
    return paths
