"""Font selection: matplotlib's DejaVu Sans, and system fonts for Chinese, Japanese and Korean."""

import contextlib
import re
from functools import cache
from pathlib import Path

from matplotlib import font_manager

DEFAULT_FAMILY = "DejaVu Sans"
CJK_FAMILIES = (
    *("Noto Sans CJK JP", "Source Han Sans", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei"),
    *("Noto Sans JP", "Noto Sans SC", "Noto Sans TC", "Noto Sans KR"),
    *("Droid Sans Fallback", "IPAexGothic", "IPAGothic", "NanumGothic"),
    *("Hiragino Sans", "Hiragino Sans GB", "Apple SD Gothic Neo", "Arial Unicode MS"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)
"""In order of preference: the fonts of Linux distributions, macOS and Windows."""
MISSING_FONT_MESSAGE = (
    "Figures show boxes for Chinese, Japanese or Korean characters that no installed font has. "
    "Install Noto Sans CJK (Debian and Ubuntu: `apt install fonts-noto-cjk`)."
)

_CJK_CHARACTER = re.compile(
    "[\u1100-\u11ff\u2e80-\u4dbf\u4e00-\u9fff\uac00-\ud7ff\uf900-\ufaff\uff00-\uffef"
    "\U00020000-\U0003ffff]"
)


@cache
def _find_cjk_fonts() -> dict[str, frozenset[int]]:
    """Return the code points of each installed family of `CJK_FAMILIES`."""
    manager = font_manager.fontManager
    # matplotlib caches its font list on disk, so it lacks the fonts that were installed later.
    cached_paths = {entry.fname for entry in manager.ttflist}
    for path in sorted({*font_manager.findSystemFonts()} - cached_paths):
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # unreadable or bitmap font
            manager.addfont(path)
    installed = {
        entry.name
        for entry in manager.ttflist
        if entry.name in CJK_FAMILIES and Path(entry.fname).exists()
    }
    paths = {
        family: manager.findfont(font_manager.FontProperties(family=[family]))
        for family in CJK_FAMILIES
        if family in installed
    }
    return {
        family: frozenset(font_manager.get_font(path).get_charmap())
        for family, path in paths.items()
    }


def _find_cjk_family(character: str) -> str | None:
    fonts = _find_cjk_fonts()
    return next((family for family in fonts if ord(character) in fonts[family]), None)


def select_families(text: str) -> list[str]:
    """Select the font families for a text. Only CJK characters cause a search of the system.

    Parameters
    ----------
    text : the text to draw.

    Returns
    -------
    list of str
        `DEFAULT_FAMILY`, then the installed fallback families that ``text`` needs.
    """
    required = {*map(_find_cjk_family, _CJK_CHARACTER.findall(text))}
    return [DEFAULT_FAMILY, *(family for family in CJK_FAMILIES if family in required)]


def is_font_missing(text: str) -> bool:
    """Test for a Chinese, Japanese or Korean character that no installed font has.

    Parameters
    ----------
    text : the text to draw.

    Returns
    -------
    bool
    """
    return not all(map(_find_cjk_family, _CJK_CHARACTER.findall(text)))
