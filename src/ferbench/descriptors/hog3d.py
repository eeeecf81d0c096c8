"""HOG3D, after Kläser, Marszałek and Schmid 2008: mean gradients binned on an icosahedron."""

import itertools
import math
from collections.abc import Sequence

import numba
import numpy as np

from ferbench.core.clip import Clip
from ferbench.core.errors import FerbenchError
from ferbench.descriptors.blocks import validate_integer
from ferbench.descriptors.volumes import ensure_frame_count, normalize_l2, validate_xyt_counts

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_SIGNS = (1, -1)
FACE_NORMALS = np.array(
    [
        *itertools.product(_SIGNS, repeat=3),
        *(
            np.roll((0, a / _GOLDEN_RATIO, b * _GOLDEN_RATIO), shift)
            for shift in range(3)
            for a, b in itertools.product(_SIGNS, repeat=2)
        ),
    ]
) / math.sqrt(3)
"""(20, 3): the unit vectors (x, y, t) to the centres of an icosahedron's faces."""
_ADJACENT_FACE_COSINE = math.sqrt(5) / 3
"""The vote threshold, so that a gradient along one face normal votes for no other face."""


@numba.njit(cache=True)
def _compute_mean_gradient(
    volume: np.ndarray, x: int, y: int, t: int, size: np.ndarray
) -> tuple[float, float, float]:
    """Return a box's mean gradient. Forward differences telescope, so only its sides are read."""
    width, height, length = size[0], size[1], size[2]
    dx = dy = dt = np.int64(0)
    for k in range(t, t + length):
        for j in range(y, y + height):
            dx += np.int64(volume[k, j, x + width]) - np.int64(volume[k, j, x])
        for i in range(x, x + width):
            dy += np.int64(volume[k, y + height, i]) - np.int64(volume[k, y, i])
    for j in range(y, y + height):
        for i in range(x, x + width):
            dt += np.int64(volume[t + length, j, i]) - np.int64(volume[t, j, i])
    voxel_count = width * height * length
    return dx / voxel_count, dy / voxel_count, dt / voxel_count


@numba.njit(cache=True)
def _compute_histograms(
    volume: np.ndarray, cells: np.ndarray, subblocks: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """Return (cells, 20), given the corners (x, y, t) of the cells and of a cell's subblocks."""
    histograms, votes = np.zeros((len(cells), len(FACE_NORMALS))), np.empty(len(FACE_NORMALS))
    for cell in range(len(cells)):
        left, top, first_frame = cells[cell]
        for x, y, t in subblocks:
            dx, dy, dt = _compute_mean_gradient(volume, left + x, top + y, first_frame + t, size)
            magnitude = math.sqrt(dx**2 + dy**2 + dt**2)
            if magnitude == 0:
                continue
            for face in range(len(FACE_NORMALS)):
                projection = (
                    FACE_NORMALS[face, 0] * dx
                    + FACE_NORMALS[face, 1] * dy
                    + FACE_NORMALS[face, 2] * dt
                )
                votes[face] = max(projection - _ADJACENT_FACE_COSINE * magnitude, 0.0)
            scale = magnitude / votes.sum()
            for face in range(len(FACE_NORMALS)):
                histograms[cell, face] += scale * votes[face]
    return histograms


def _make_grid(*axes: np.ndarray) -> np.ndarray:
    """Return every (x, y, t) combination of the coordinates in ``axes``, with x varying fastest."""
    return np.stack(np.meshgrid(*axes[::-1], indexing="ij")[::-1], axis=-1).reshape(-1, 3)


def compute_hog3d(
    volume: np.ndarray,
    patches: Sequence[int],
    cells: Sequence[int],
    subblocks: int,
    subblock: Sequence[int],
) -> np.ndarray:
    """Compute HOG3D on patches that are evenly spaced over a volume.

    Parameters
    ----------
    volume : ndarray of uint8, shape (frames, height, width)
        Greyscale frames. A volume shorter than a patch is upsampled in time.
    patches : Sequence[int]
        The number of patches along (x, y, t).
    cells : Sequence[int]
        The number of cells in a patch along (x, y, t).
    subblocks : int
        The number of subblocks in a cell along each axis.
    subblock : Sequence[int]
        The size of a subblock along (x, y, t), in pixels and frames.

    Returns
    -------
    ndarray of float32, shape (n_patches, n_cells, 20)
        Each cell's histogram has unit L2 norm, or is zero.
    """
    patch_counts, cell_counts = (
        validate_xyt_counts("patches", patches, 32),
        validate_xyt_counts("cells", cells, 8),
    )
    subblock_size = validate_xyt_counts("subblock", subblock, 16)
    cell_size = validate_integer("subblocks", subblocks, 8) * subblock_size
    patch_size = cell_counts * cell_size + 1
    volume = ensure_frame_count(volume, patch_size[2])
    max_offsets = volume.shape[::-1] - patch_size
    if max_offsets.min() < 0:
        raise FerbenchError(
            f"A patch of {patch_size[0]} x {patch_size[1]} pixels does not fit the face: "
            "lower cells, subblocks or subblock."
        )
    starts = _make_grid(
        *(
            np.linspace(0, max_offset, count).astype(int)
            for max_offset, count in zip(max_offsets, patch_counts, strict=True)
        )
    )
    corners = starts[:, None] + cell_size * _make_grid(*map(np.arange, cell_counts))
    subblock_offsets = subblock_size * _make_grid(*[np.arange(subblocks)] * 3)
    histograms = _compute_histograms(
        volume, corners.reshape(-1, 3), subblock_offsets, subblock_size
    )
    return normalize_l2(histograms).reshape(*corners.shape[:2], -1).astype(np.float32)


def describe_clip(
    clip: Clip,
    patches: Sequence[int],
    cells: Sequence[int],
    subblocks: int,
    subblock: Sequence[int],
) -> np.ndarray:
    """Compute the descriptor ``hog3d``: the flattened `compute_hog3d` from onset to apex."""
    return compute_hog3d(clip.motion, patches, cells, subblocks, subblock).ravel()
