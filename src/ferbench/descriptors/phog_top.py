"""PHOG-TOP, after Fan and Tjahjadi 2015: pyramids of gradient histograms on three planes."""

import math

import numba
import numpy as np

from ferbench.core.clip import Clip
from ferbench.descriptors.blocks import compute_block_membership, validate_integer
from ferbench.descriptors.volumes import ensure_frame_count

BINS = 8
_TANGENT = math.tan(math.pi / BINS)
_OCTANTS = np.array([[5, 4, 3], [6, 0, 2], [7, 0, 1]], np.uint8)
"""Bin by the signs of a gradient's nearest compass direction. Bin 0 is centred on the first axis.
"""


@numba.njit(cache=True)
def _add_vote(histogram: np.ndarray, first: np.int64, second: np.int64) -> None:
    a = np.sign(first) if abs(first) > _TANGENT * abs(second) else 0
    b = np.sign(second) if abs(second) > _TANGENT * abs(first) else 0
    histogram[_OCTANTS[a + 1, b + 1]] += math.sqrt(first * first + second * second)


@numba.njit(cache=True)
def _compute_finest_level(
    volume: np.ndarray,
    times: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    cells_per_side: int,
) -> np.ndarray:
    """Return (bands, planes, cells, cells, 8), given each interior pixel's cell along each axis."""
    histograms = np.zeros(
        ((rows[-1] + 1) // cells_per_side, 3, cells_per_side, cells_per_side, BINS)
    )
    for t, time_cell in enumerate(times):
        previous, current, following = volume[t], volume[t + 1], volume[t + 2]
        for y in range(1, len(rows) + 1):
            band, row = histograms[rows[y - 1] // cells_per_side], rows[y - 1] % cells_per_side
            xy, xt, yt = band[0, row], band[1, time_cell], band[2, time_cell, row]
            for x in range(1, len(columns) + 1):
                dx = np.int64(current[y, x + 1]) - np.int64(current[y, x - 1])
                dy = np.int64(current[y + 1, x]) - np.int64(current[y - 1, x])
                dt = np.int64(following[y, x]) - np.int64(previous[y, x])
                _add_vote(xy[columns[x - 1]], dx, dy)
                _add_vote(xt[columns[x - 1]], dx, dt)
                _add_vote(yt, dy, dt)
    return histograms


def compute_phog_top(volume: np.ndarray, bands: int, levels: int) -> np.ndarray:
    """Compute pyramids of gradient orientation histograms on the XY, XT and YT planes.

    Parameters
    ----------
    volume : ndarray of uint8, shape (frames, height, width)
        Greyscale frames. Fewer than ``2**levels + 2`` are upsampled in time.
    bands : int
        The number of horizontal bands, each of which has its own pyramids.
    levels : int
        The finest level, from 1 to 4. Level l splits both axes of a plane into 2^l cells.

    Returns
    -------
    ndarray of float32, shape (bands, 3, cells, 8)
        The cells of levels 0 to ``levels``. Each level of each plane sums to 1, or is zero.
    """
    cells_per_side = 2 ** validate_integer("levels", levels, 4)
    volume = ensure_frame_count(volume, cells_per_side + 2)
    bands = validate_integer("bands", bands, (volume.shape[1] - 2) // cells_per_side)
    times, rows, columns = (
        compute_block_membership(length - 2, count).argmax(axis=0)
        for length, count in zip(
            volume.shape, (cells_per_side, bands * cells_per_side, cells_per_side), strict=True
        )
    )
    finest = _compute_finest_level(volume, times, rows, columns, cells_per_side)
    finest /= np.maximum(finest.sum(axis=(2, 3, 4), keepdims=True), 1)
    pyramid = [
        finest.reshape(bands, 3, n, cells_per_side // n, n, cells_per_side // n, BINS).sum(
            axis=(3, 5)
        )
        for n in 2 ** np.arange(levels + 1)
    ]
    cells = [level.reshape(bands, 3, -1, BINS) for level in pyramid]
    return np.concatenate(cells, axis=2, dtype=np.float32)


def describe_clip(clip: Clip, bands: int, levels: int) -> np.ndarray:
    """Compute the descriptor ``phog_top``: the flattened `compute_phog_top` from onset to apex."""
    return compute_phog_top(clip.motion, bands, levels).ravel()
