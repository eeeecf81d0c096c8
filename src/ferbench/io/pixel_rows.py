"""Square greyscale images that are stored as text in a table, as in FER2013."""

import math
from pathlib import Path

import numpy as np

from ferbench.core.errors import UnreadableError
from ferbench.io.containers import make_unreadable_error
from ferbench.io.large_tables import read_longest_cell

_MIN_SIDE = 8


def read_pixel_row(path: Path, line_number: int) -> np.ndarray:
    """Read the image in one row of a table.

    Parameters
    ----------
    path : Path
        The CSV file.
    line_number : int
        Counted from 1. The line's longest cell has the space-separated pixels.

    Returns
    -------
    ndarray of uint8, shape (side, side)
    """
    location = f"row {line_number} of {path.name}"
    try:
        cell = read_longest_cell(path, line_number)
    except OSError as error:
        raise make_unreadable_error(path, error) from error
    if not cell.replace(b" ", b"").isdigit():
        raise UnreadableError(f"{location} has no pixels: expected space-separated integers")
    pixels = np.fromstring(cell, np.int64, sep=" ")
    side = math.isqrt(len(pixels))
    if side**2 != len(pixels) or side < _MIN_SIDE:
        raise UnreadableError(
            f"{location} has {len(pixels)} pixels, which do not form a square image "
            f"of at least {_MIN_SIDE} x {_MIN_SIDE}"
        )
    if pixels.max() > 255:
        raise UnreadableError(f"{location} has pixels over 255")
    return pixels.astype(np.uint8).reshape(side, side)
