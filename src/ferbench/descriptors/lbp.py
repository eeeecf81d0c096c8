"""Local binary patterns on three orthogonal planes (Zhao and Pietikäinen 2007).

Each pixel is compared with eight bilinearly sampled neighbours on a circle. The comparison is
made in integers and gives what exact arithmetic gives, ties included.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numba
import numpy as np

from ferbench.core.clip import Clip
from ferbench.core.errors import FerbenchError, SampleError
from ferbench.descriptors.blocks import (
    compute_block_membership,
    validate_blocks,
    validate_float,
    validate_greyscale,
    validate_integer,
)

BINS = 59
MAX_RADIUS = 16  # keeps the weighted sums within 32 bits

_CODES = np.arange(256, dtype=np.uint8)
_UNIFORM = np.bitwise_count(_CODES ^ (_CODES >> 1 | _CODES << 7)) <= 2
BIN_OF_CODE = np.where(_UNIFORM, np.cumsum(_UNIFORM) - 1, BINS - 1).astype(np.uint8)
"""One bin for each of the 58 uniform codes (at most two bit transitions), then one for the rest."""

PLANES = {"xy": (2, 1), "xt": (2, 0), "yt": (1, 0)}
"""Each plane's axes in a (t, y, x) volume. Bit p samples at (cos, -sin) of p eighths of a turn."""
_DIRECTIONS = ((1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1))


def _compute_diagonal_weights(first: int, second: int) -> list[int]:
    """Return integer bilinear weights of the four pixels around (first, second) / sqrt(2).

    Each exact weight is (a + b sqrt(2)) / 4 for integers a and b, and so is a neighbour's
    difference from the centre. A convergent of sqrt(2) whose denominator exceeds every possible b
    gives all of those differences their exact sign, because no simpler fraction is as close.
    """

    def compute_axis_weights(radius: int) -> list[tuple[int, int]]:
        integer_part = math.isqrt(radius * radius // 2)
        return [(2 + 2 * integer_part, -radius), (-2 * integer_part, radius)]

    terms = [
        (a * c + 2 * b * d, a * d + b * c)
        for a, b in compute_axis_weights(first)
        for c, d in compute_axis_weights(second)
    ]
    numerator = denominator = 1
    while denominator <= 255 * sum(b for _, b in terms if b > 0):
        numerator, denominator = numerator + 2 * denominator, numerator + denominator
    return [a * denominator + b * numerator for a, b in terms]


@lru_cache(maxsize=32)
def _compute_neighbour_offsets(
    plane: str, radii: tuple[int, int, int], height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (8, 4) flat offsets of each neighbour's pixels, and the 4 diagonal weights."""
    plane_radii = [radii[axis] for axis in PLANES[plane]]
    strides = [(height * width, width, 1)[axis] for axis in PLANES[plane]]
    floor_offsets = [math.isqrt(radius * radius // 2) for radius in plane_radii]
    corners = [(floor_offsets[0] + i, floor_offsets[1] + j) for i in (0, 1) for j in (0, 1)]
    steps = np.array([corners if bit % 2 else [plane_radii] * 4 for bit in range(8)])
    offsets = (steps * np.array(_DIRECTIONS)[:, None]) @ strides
    return offsets, np.array(_compute_diagonal_weights(*plane_radii), dtype=np.int32)


@numba.njit(cache=True)
def _compute_codes(
    pixels: np.ndarray, start: int, offsets: np.ndarray, weights: np.ndarray, codes: np.ndarray
) -> None:
    """Fill ``codes`` for consecutive pixels from ``start``. Shifted views let loops vectorise."""
    centre = pixels[start:]
    wa, wb, wc, wd = weights[0], weights[1], weights[2], weights[3]
    total = wa + wb + wc + wd
    for i in range(len(codes)):
        codes[i] = 0
    for bit in range(0, 8, 2):
        axial, shifts = pixels[start + offsets[bit, 0] :], offsets[bit + 1]
        a, b = pixels[start + shifts[0] :], pixels[start + shifts[1] :]
        c, d = pixels[start + shifts[2] :], pixels[start + shifts[3] :]
        axial_bit, diagonal_bit = np.uint8(1 << bit), np.uint8(2 << bit)
        for i in range(len(codes)):
            difference = np.int32(wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i] - total * centre[i])
            codes[i] |= (axial_bit if axial[i] >= centre[i] else 0) | (
                diagonal_bit if difference >= 0 else 0
            )


@numba.njit(cache=True)
def _count_codes(
    volume: np.ndarray,
    margins: tuple[int, int],
    offsets: np.ndarray,
    weights: np.ndarray,
    row_cells: np.ndarray,
    column_cells: np.ndarray,
) -> np.ndarray:
    """Count the codes of all centre pixels by frame, into (cell rows, cell columns, 59)."""
    frame_count, height, width = volume.shape
    pixels = volume.reshape(volume.size)
    counts = np.zeros((row_cells[-1] + 1, column_cells[-1] + 1, BINS), dtype=np.int32)
    codes = np.empty((len(row_cells) - 1) * width + len(column_cells), dtype=np.uint8)
    for frame in range(margins[0], frame_count - margins[0]):
        _compute_codes(
            pixels, (frame * height + margins[1]) * width + margins[1], offsets, weights, codes
        )
        for y in range(len(row_cells)):
            line, cells = codes[y * width :], counts[row_cells[y]]
            for x in range(len(column_cells)):
                cells[column_cells[x], BIN_OF_CODE[line[x]]] += 1
    return counts


@lru_cache(maxsize=32)
def _split_into_cells(
    length: int, block_count: int, overlap: float
) -> tuple[np.ndarray, np.ndarray]:
    """Split an axis at all block edges. Return each pixel's cell and (blocks, cells) membership."""
    is_member = compute_block_membership(length, block_count, overlap)
    is_cell_start = np.append(True, (is_member[:, 1:] != is_member[:, :-1]).any(axis=0))
    return (np.cumsum(is_cell_start) - 1).astype(np.uint32), is_member[:, is_cell_start].astype(
        np.float64
    )


def _compute_histograms(
    volume: np.ndarray,
    planes: Sequence[str],
    blocks: Sequence[int],
    overlap: float,
    radius: int,
    time_radius: int,
) -> np.ndarray:
    """Return flattened float32 (planes, block rows, block columns, 59) histograms that sum to 1."""
    _, height, width = volume.shape
    radius = validate_integer("radius", radius, MAX_RADIUS)
    overlap = validate_float("overlap", overlap, 0, 1)
    if min(height, width) <= 2 * radius:
        raise FerbenchError(f"A {width} x {height} image is too small for radius {radius}.")
    column_count, row_count = validate_blocks(blocks, width - 2 * radius, height - 2 * radius)
    row_cells, rows = _split_into_cells(height - 2 * radius, row_count, overlap)
    column_cells, columns = _split_into_cells(width - 2 * radius, column_count, overlap)
    histograms = np.empty((len(planes), row_count, column_count, BINS))
    for plane, histogram in zip(planes, histograms, strict=True):
        offsets, weights = _compute_neighbour_offsets(
            plane, (time_radius, radius, radius), height, width
        )
        counts = _count_codes(
            volume, (time_radius, radius), offsets, weights, row_cells, column_cells
        )
        bands = rows @ counts.reshape(len(counts), -1).astype(np.float64)
        np.matmul(columns, bands.reshape(row_count, -1, BINS), out=histogram)
    histograms /= histograms.sum(axis=-1, keepdims=True)
    return histograms.astype(np.float32).ravel()


def upsample_frames(volume: np.ndarray, frame_count: int) -> np.ndarray:
    """Interpolate a short volume linearly in time, rounding halves up.

    Parameters
    ----------
    volume : ndarray of uint8, shape (frames, height, width)
        Greyscale frames.
    frame_count : int
        The minimum number of frames.

    Returns
    -------
    ndarray of uint8, shape (max(frames, frame_count), height, width)
        ``volume`` itself if it has enough frames.
    """
    if len(volume) >= frame_count:
        return volume
    interval_count = frame_count - 1
    before, weight = np.divmod(np.arange(frame_count) * (len(volume) - 1), interval_count)
    after, weight = np.minimum(before + 1, len(volume) - 1), weight[:, None, None]
    blend = volume[before] * (interval_count - weight) + volume[after] * weight
    return ((2 * blend + interval_count) // (2 * interval_count)).astype(np.uint8)


def lbp_top(
    volume: np.ndarray,
    blocks: Sequence[int] = (8, 9),
    overlap: float = 0.7,
    radius: int = 3,
    time_radius: int | None = None,
    planes: Sequence[str] = ("xy", "xt", "yt"),
) -> np.ndarray:
    """Compute block histograms of uniform local binary patterns on orthogonal planes.

    Parameters
    ----------
    volume : ndarray of uint8, shape (frames, height, width)
        At least two greyscale frames. Fewer than ``2 * time_radius + 1`` are upsampled.
    blocks : Sequence[int]
        The number of blocks as (columns, rows).
    overlap : float
        The overlap of adjacent blocks, as a fraction of a non-overlapping block's size.
    radius : int
        The spatial radius in pixels, from 1 to `MAX_RADIUS`.
    time_radius : int | None
        The temporal radius in frames. The default is ``radius``.
    planes : Sequence[str]
        Any of "xy", "xt" and "yt".

    Returns
    -------
    ndarray of float32
        Flattened (planes, rows, columns, 59): 12,744 values by default. Each histogram sums to
        1.
    """
    volume = validate_greyscale(volume, "frames", "height", "width")
    time_radius = validate_integer(
        "radius", radius if time_radius is None else time_radius, MAX_RADIUS
    )
    if not set(planes) <= set(PLANES):
        raise FerbenchError(f"planes must be among {', '.join(PLANES)}, got {planes!r}.")
    if len(volume) < 2:
        raise SampleError("motion needs at least two frames from onset to apex")
    volume = upsample_frames(volume, 2 * time_radius + 1)
    return _compute_histograms(volume, planes, blocks, overlap, radius, time_radius)


def motion_lbp(
    volume: np.ndarray,
    blocks: Sequence[int] = (8, 9),
    overlap: float = 0.7,
    radius: int = 3,
    time_radius: int | None = None,
) -> np.ndarray:
    """Compute the XT and YT planes of `lbp_top` (Zhao et al. 2017): 8,496 values by default."""
    return lbp_top(volume, blocks, overlap, radius, time_radius, planes=("xt", "yt"))


def describe_motion(
    clip: Clip,
    blocks: Sequence[int] = (8, 9),
    overlap: float = 0.7,
    radius: int = 3,
    time_radius: int | None = None,
) -> np.ndarray:
    """Compute the descriptor ``lbp_top``: all three planes of `lbp_top`, from onset to apex."""
    return lbp_top(clip.motion, blocks, overlap, radius, time_radius)


def describe_still(
    clip: Clip, blocks: Sequence[int] = (8, 9), overlap: float = 0.7, radius: int = 3
) -> np.ndarray:
    """Compute the descriptor ``lbp``: the XY plane of the key frames, 4,248 values by default."""
    faces = validate_greyscale(clip.volume[clip.key_frames()], "frames", "height", "width")
    return _compute_histograms(faces, ["xy"], blocks, overlap, radius, time_radius=0)
