"""Multi-scale search windows, so that the 128-pixel detector can find faces of any size."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from ferbench.faces.aligners.mesh.networks import make_square

_MIN_WINDOW_SIZE = 160
"""In pixels. The detector finds faces of a sixth of this, the smallest that the mesh can use."""
_MAX_ZOOM = 16
"""Maximum ratio of the image's longer side to a window's side, which bounds the search."""
_OVERLAP = 1 / 3
"""With this overlap, a face too small for one level is entirely inside a window of the next."""
_ROTATION_RADIANS = math.radians(35)
_MAX_WINDOW_TO_FACE_RATIO = 6
"""The detector finds a face in a window of up to this many times its size."""
_MAX_BLANK_RANGE = 2
"""Maximum range of grey levels in each channel of a blank image."""


def is_blank(frame: np.ndarray) -> bool:
    """Return whether `frame` is uniform, as in a video's lead-in.

    It tests every fourth pixel, which suffices for the smallest face.
    """
    size = [-(-side // 4) for side in frame.shape[1::-1]]
    subsampled = cv2.resize(frame, size, interpolation=cv2.INTER_NEAREST)
    return all(np.ptp(channel) <= _MAX_BLANK_RANGE for channel in cv2.split(subsampled))


def iter_search_windows(
    width: int, height: int, *, include_rotated: bool = True, face_size: float = 0
) -> Iterator[list[np.ndarray]]:
    """Generate levels of squares that cover an image, from the largest faces to the smallest.

    Parameters
    ----------
    width, height : int
        Image size in pixels.
    include_rotated : bool
        Whether to include rotated squares, for faces with a large roll.
    face_size : float
        If positive, stop after the level that would detect a face of this many pixels.

    Yields
    ------
    list of ndarray of shape (2, 3)
        The squares of one level.
    """
    centre, longer_side = complex(width - 1, height - 1) / 2, max(width, height)
    yield [make_square(centre, longer_side)]
    if longer_side < _MAX_WINDOW_TO_FACE_RATIO * face_size:
        return
    # The detector misses a face with a large roll, or one that extends beyond the image.
    rotated = [
        make_square(centre, longer_side, angle)
        for angle in (-_ROTATION_RADIANS, _ROTATION_RADIANS)
        if include_rotated
    ]
    yield [*rotated, make_square(centre, 2 * longer_side)]
    min_side = max(_MIN_WINDOW_SIZE, longer_side / _MAX_ZOOM)
    level_count = math.ceil(math.log2(longer_side / min_side))
    for level in range(1, level_count + 1):
        side = longer_side * (min_side / longer_side) ** (level / level_count)
        yield [
            make_square(complex(x, y), side)
            for y in _compute_window_centres(height, side)
            for x in _compute_window_centres(width, side)
        ]
        if side < _MAX_WINDOW_TO_FACE_RATIO * face_size:
            return


def _compute_window_centres(length: int, side: float) -> np.ndarray:
    if length <= side:
        return np.array([(length - 1) / 2])
    count = 1 + math.ceil((length - side) / (side * (1 - _OVERLAP)))
    return np.linspace(side / 2, length - side / 2, count) - 0.5
