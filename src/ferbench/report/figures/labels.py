"""Measuring, truncating and wrapping the text of figures. Lengths are in points."""

import unicodedata
from functools import lru_cache

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from ferbench.report.figures.fonts import select_families
from ferbench.report.figures.style import FONT_SIZE


@lru_cache(maxsize=4096)
def measure_width(line: str, font_size: float = FONT_SIZE) -> float:
    """Measure one line of text.

    Parameters
    ----------
    line : text without line breaks.
    font_size : in points.

    Returns
    -------
    float
        The width in points.
    """
    font = FontProperties(family=select_families(line), size=font_size)
    return text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]


def truncate_label(label: str, max_width: float, font_size: float = FONT_SIZE) -> str:
    """Shorten a label in the middle, since long labels often differ at their ends.

    Parameters
    ----------
    label : any text.
    max_width, font_size : in points.

    Returns
    -------
    str
        One line, in which ``?`` replaces control characters.
    """
    words = " ".join(unicodedata.normalize("NFC", label).split())
    line = "".join("?" if unicodedata.category(char) == "Cc" else char for char in words)
    truncated, length = line, len(line)
    while length > 2 and (width := measure_width(truncated, font_size)) > max_width:
        length = max(min(length - 1, int(length * max_width / width)), 2)
        truncated = f"{line[: length - length // 2]}…{line[-(length // 2) :]}"
    return truncated


def wrap_text(text: str, max_width: float, font_size: float) -> list[str]:
    """Break text at spaces, and truncate any word that is wider than a line.

    Parameters
    ----------
    text : any text.
    max_width, font_size : in points.

    Returns
    -------
    list of str
        The lines.
    """
    lines: list[str] = []
    for word in (truncate_label(word, max_width, font_size) for word in text.split()):
        if lines and measure_width(f"{lines[-1]} {word}", font_size) <= max_width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines
