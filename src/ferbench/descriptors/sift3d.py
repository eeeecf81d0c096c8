"""3D SIFT, after Scovanner, Ali and Shah 2007: gradients binned by azimuth and elevation."""

import math

import numba
import numpy as np

from ferbench.core.clip import Clip
from ferbench.core.errors import FerbenchError
from ferbench.descriptors.blocks import validate_integer
from ferbench.descriptors.volumes import ensure_frame_count, normalize_l2

AZIMUTHS, ELEVATIONS = 8, 4
BINS = AZIMUTHS * ELEVATIONS
CELL_SIZE = 4
"""Samples along each side of a cell."""
_MAX_BIN_VALUE = 0.2
_BIN_RADIANS = math.pi / 4
_SOLID_ANGLES = np.repeat(_BIN_RADIANS * np.diff(np.sin(np.arange(-2, 3) * _BIN_RADIANS)), AZIMUTHS)
_STRIDES = 1.2207440846057596 ** -np.arange(1.0, 4.0)
"""Powers of the root of x^4 = x + 1. Their multiples modulo 1 are a low-discrepancy sequence."""


@numba.njit(cache=True)
def _find_bin(x: float, y: float, t: float) -> int:
    """Return a gradient's bin: by ascending elevation, then azimuth, with 0 centred on +x."""
    elevation = int(t >= 0) + 1
    if t * t > x * x + y * y:
        elevation = 3 if t > 0 else 0
    return AZIMUTHS * elevation + math.floor(math.atan2(y, x) / _BIN_RADIANS + 0.5) % AZIMUTHS


@numba.njit(cache=True)
def _make_rotation(direction: int) -> np.ndarray:
    """Return three orthonormal rows, the first of which points at the centre of a bin."""
    azimuth, elevation = (
        direction % AZIMUTHS * _BIN_RADIANS,
        (direction // AZIMUTHS - 1.5) * _BIN_RADIANS,
    )
    a, b, c, d = math.cos(azimuth), math.sin(azimuth), math.cos(elevation), math.sin(elevation)
    return np.array([[a * c, b * c, d], [-b, a, 0.0], [-a * d, -b * d, c]])


@numba.njit(cache=True)
def _describe_patch(
    gradient: np.ndarray, centre: np.ndarray, axes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the (cells, 32) histograms of the cube around ``centre``, in the basis ``axes``."""
    side, index, rotated = len(weights), np.empty(3, np.int64), np.empty(3)
    cells, middle = side // CELL_SIZE, (side - 1) / 2
    histograms = np.zeros((cells**3, BINS))
    for k, j, i in np.ndindex(side, side, side):
        for axis in range(3):
            step = (i - middle) * axes[0, axis] + (j - middle) * axes[1, axis]
            nearest = math.floor(centre[axis] + step + (k - middle) * axes[2, axis] + 0.5)
            index[axis] = min(max(nearest, 0), gradient.shape[2 - axis] - 1)
        x, y, t = gradient[index[2], index[1], index[0]]
        for axis in range(3):
            rotated[axis] = axes[axis, 0] * x + axes[axis, 1] * y + axes[axis, 2] * t
        vote = math.sqrt(x * x + y * y + t * t) * weights[i] * weights[j] * weights[k]
        cell = (k // CELL_SIZE * cells + j // CELL_SIZE) * cells + i // CELL_SIZE
        histograms[cell, _find_bin(rotated[0], rotated[1], rotated[2])] += vote
    return histograms / _SOLID_ANGLES


@numba.njit(cache=True)
def _describe_patches(
    gradient: np.ndarray, centres: np.ndarray, weights: np.ndarray, upright: bool
) -> np.ndarray:
    histograms = np.empty((len(centres), (len(weights) // CELL_SIZE) ** 3, BINS))
    for index, centre in enumerate(centres):
        histograms[index] = _describe_patch(gradient, centre, np.eye(3), weights)
        if not upright:
            dominant = histograms[index].sum(axis=0).argmax()
            histograms[index] = _describe_patch(gradient, centre, _make_rotation(dominant), weights)
    return histograms


def sample_patch_centres(patch_count: int, shape: tuple[int, ...], side: int) -> np.ndarray:
    """Distribute cubic patches evenly and deterministically within a volume.

    Parameters
    ----------
    patch_count : int
        The number of patches.
    shape : tuple[int, ...]
        The volume's (frames, height, width).
    side : int
        A patch's edge length in voxels.

    Returns
    -------
    ndarray of float64, shape (patch_count, 3)
        The centres as (x, y, t).
    """
    fractions = (0.5 + np.arange(patch_count)[:, None] * _STRIDES) % 1
    return np.floor(fractions * (np.array(shape[::-1]) - side + 1)) + (side - 1) / 2


def compute_sift3d(volume: np.ndarray, patches: int, cells: int, upright: bool) -> np.ndarray:
    """Compute 3D SIFT on patches that are evenly distributed over a volume.

    Parameters
    ----------
    volume : ndarray, shape (frames, height, width)
        Greyscale frames of any real dtype.
    patches : int
        The number of patches.
    cells : int
        The number of cells along each edge of a patch.
    upright : bool
        If false, each patch is rotated so that its dominant gradient points along x.

    Returns
    -------
    ndarray of float32, shape (patches, cells**3 * 32)
        Each row has unit L2 norm, or is zero.
    """
    side = CELL_SIZE * cells
    if min(volume.shape) < side:
        raise FerbenchError(
            f"A patch of {side} pixels does not fit the face: lower cells or shrink."
        )
    gradient = np.stack([*np.gradient(volume.astype(np.float64), axis=(2, 1, 0))], axis=-1)
    weights = np.exp(-2 * ((np.arange(side) - (side - 1) / 2) / side) ** 2)
    histograms = _describe_patches(
        gradient, sample_patch_centres(patches, volume.shape, side), weights, upright
    )
    clipped = np.minimum(normalize_l2(histograms.reshape(patches, -1)), _MAX_BIN_VALUE)
    return normalize_l2(clipped).astype(np.float32)


def describe_clip(clip: Clip, patches: int, cells: int, shrink: int, upright: bool) -> np.ndarray:
    """Compute the descriptor ``sift3d`` from onset to apex.

    Parameters
    ----------
    clip : Clip
        The aligned clip.
    patches, cells, upright : int, int, bool
        See `compute_sift3d`.
    shrink : int
        The factor by which the frames are first downsampled.

    Returns
    -------
    ndarray of float32
        The flattened result of `compute_sift3d`.
    """
    if not isinstance(upright, bool):
        raise FerbenchError(f"upright must be true or false, got {upright!r}.")
    cells, shrink = validate_integer("cells", cells, 4), validate_integer("shrink", shrink, 16)
    volume = ensure_frame_count(clip.motion, CELL_SIZE * cells)
    height, width = (length // shrink * shrink for length in volume.shape[1:])
    row_sums = sum(volume[:, start:height:shrink].astype(np.uint16) for start in range(shrink))
    downsampled = sum(np.asarray(row_sums)[..., start:width:shrink] for start in range(shrink))
    return compute_sift3d(
        np.asarray(downsampled), validate_integer("patches", patches, 4096), cells, upright
    ).ravel()
