"""The Gabor multiorientation fusion histogram of Zhao et al. 2017.

At scale v and orientation u of n, with k = (pi / 2) / sqrt(2)^v along the angle u pi / n, the
kernel is ``g(x) g(y) (exp(i (kx x + ky y)) - dc)``. The Gaussian g has standard deviation
sigma / k, is truncated at three standard deviations and sums to 1; dc makes the kernel sum to zero.

Both terms are separable, so the image is filtered vertically and then horizontally, with cosine
and sine taps. The angles u and n - u differ only in the sign of kx, so they share those passes.

The filters run in float32. The few pixels at which rounding could change the strongest orientation
are then resolved individually in float64.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numba
import numpy as np

from ferbench.core.clip import Clip
from ferbench.core.errors import FerbenchError
from ferbench.descriptors.blocks import (
    compute_block_membership,
    validate_blocks,
    validate_float,
    validate_greyscale,
    validate_integer,
)

TIE = 1e-9
"""Tie tolerance of magnitudes, in grey levels: far above rounding error, far below signal."""
_FLOAT32_MARGIN = 5e-5
"""A difference of magnitudes that exceeds float32 rounding error. It is scaled up with dc."""
_UNRESOLVED = 255
MAX_SIDE = 1024

# Images are filtered in strips, _LANES pixels wide and stored flat, so that a row of a strip is
# one SIMD vector and an entire strip fits in the L1 cache.
_LANES = 16
_TAPS_PER_PASS = 6


@lru_cache(maxsize=32)
def _build_filter_bank(scale: int, orientations: int, sigma: float) -> tuple[np.ndarray, ...]:
    """Return one scale's taps, their non-negative offsets in float32, and each angle's dc.

    The taps have the axes (vertical | horizontal, angles up to 90 degrees, cos | sin, offsets).
    """
    k = math.pi / 2 / math.sqrt(2) ** scale
    radius = math.ceil(3 * sigma / k - 1e-9)
    offsets = np.arange(-radius, radius + 1)
    envelope = np.exp(-((offsets * k / sigma) ** 2) / 2)
    angles = np.arange(orientations // 2 + 1) * math.pi / orientations
    phases = k * np.stack([np.sin(angles), np.cos(angles)])[..., None] * offsets
    taps = np.stack([np.cos(phases), np.sin(phases)], axis=2) * envelope / envelope.sum()
    dc = taps[:, :, 0].sum(axis=-1).prod(axis=0)
    half_taps = np.pad(taps[..., radius:], [(0, 0)] * 3 + [(0, -radius % _TAPS_PER_PASS)])
    return taps, half_taps.astype(np.float32), dc


@numba.njit(inline="always")
def _get_index(row: int, lane: int) -> np.uint64:
    """Return a flat strip index. It is unsigned, since negative indexing prevents vectorisation."""
    return np.uint64(row * _LANES + lane)


@numba.njit(cache=True)
def _allocate_strips(strip_count: int, row_count: int) -> np.ndarray:
    """Allocate ``strip_count`` uninitialised strips, aligned to a cache line."""
    size = strip_count * row_count * _LANES
    buffer = np.empty(size + _LANES, np.float32)
    offset = -np.int64(buffer.ctypes.data // 4) % _LANES
    return buffer[offset : offset + size].reshape(strip_count, row_count * _LANES)


@numba.njit(cache=True)
def _reflect_borders(padded: np.ndarray, radius: int) -> None:
    """Fill ``radius`` rows at each end of a strip by symmetric padding, as ``cba|abc``."""
    end = len(padded) // _LANES - radius
    lanes = len(padded) // (end + radius)  # a constant here would be unrolled, not vectorised
    for step in range(radius):
        for lane in range(lanes):
            padded[_get_index(radius - 1 - step, lane)] = padded[_get_index(radius + step, lane)]
        for lane in range(lanes):
            padded[_get_index(end + step, lane)] = padded[_get_index(end - 1 - step, lane)]


@numba.njit(cache=True)
def _pad_strip(strip: np.ndarray, padded: np.ndarray, radius: int) -> None:
    for i in range(len(strip)):
        padded[_get_index(radius, i)] = strip[i]
    _reflect_borders(padded, radius)


@numba.njit(cache=True, fastmath={"contract"})
def _correlate_strip(
    padded: np.ndarray, taps: np.ndarray, even: np.ndarray, odd: np.ndarray
) -> None:
    """Filter a padded strip along its length with the cosine and with the sine taps."""
    radius = taps.shape[1] - 1
    middle, weight = padded[radius * _LANES :], taps[0, 0]
    for i in range(len(even)):
        even[i], odd[i] = weight * middle[i], 0.0
    for first in range(1, radius + 1, _TAPS_PER_PASS):
        cos, sin = taps[0, first:], taps[1, first:]
        after = padded[(radius + first) * _LANES :]
        before = padded[(radius - first - _TAPS_PER_PASS + 1) * _LANES :]
        for i in range(len(even)):
            real, imaginary = even[i], odd[i]
            for tap in range(_TAPS_PER_PASS):
                ahead = after[_get_index(tap, i)]
                behind = before[_get_index(_TAPS_PER_PASS - 1 - tap, i)]
                real += cos[tap] * (ahead + behind)
                imaginary += sin[tap] * (ahead - behind)
            even[i], odd[i] = real, imaginary


@numba.njit(cache=True)
def _filter_vertically(centred_image: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Return (bands, angles, cos | sin, width x lanes): horizontal strips of `_LANES` rows."""
    height, width = centred_image.shape
    band_count, radius = -(-height // _LANES), taps.shape[2] - 1
    filtered = _allocate_strips(band_count * len(taps) * 2, width).reshape(
        band_count, len(taps), 2, width * _LANES
    )
    padded, parts = (
        _allocate_strips(1, height + 2 * radius)[0],
        _allocate_strips(2, band_count * _LANES),
    )
    parts[:] = 0.0
    for left in range(0, width, _LANES):
        for y in range(height):
            for lane in range(_LANES):
                padded[_get_index(radius + y, lane)] = centred_image[
                    y, np.uint64(min(left + lane, width - 1))
                ]
        _reflect_borders(padded, radius)
        for u in range(len(taps)):
            _correlate_strip(
                padded, taps[u], parts[0, : height * _LANES], parts[1, : height * _LANES]
            )
            for part in range(2 if u else 1):
                for band in range(band_count):
                    for x in range(min(_LANES, width - left)):
                        for y in range(_LANES):
                            value = parts[part, _get_index(band * _LANES + y, x)]
                            filtered[band, u, part, _get_index(left + x, y)] = value
    return filtered


@numba.njit(cache=True)
def _find_strongest_orientation(
    energies: np.ndarray, margin: np.float32, workspace: np.ndarray
) -> np.ndarray:
    """Return each pixel's strongest orientation, or `_UNRESOLVED` for a tie within ``margin``."""
    first, second, labels = workspace[0], workspace[1], workspace[2]
    for i in range(len(labels)):
        first[i], second[i], labels[i] = energies[0, i], 0.0, 0.0
    for u in range(1, len(energies)):
        energy, label = energies[u], np.float32(u)
        for i in range(len(labels)):
            current, best, runner_up, best_label = energy[i], first[i], second[i], labels[i]
            lesser = best if current > best else current
            first[i], labels[i] = (
                current if current > best else best,
                label if current > best else best_label,
            )
            second[i] = lesser if lesser > runner_up else runner_up
    for i in range(len(labels)):
        difference, label = np.sqrt(first[i]) - np.sqrt(second[i]), labels[i]
        labels[i] = label if difference > margin else np.float32(_UNRESOLVED)
    return labels


@numba.njit(inline="always")
def _compute_energies(real: Any, cs: Any, sc: Any, ss: Any) -> tuple[Any, Any]:
    """Return the squared magnitudes at an angle and at its mirrored angle.

    ``cs`` is the response to the vertical cosine taps followed by the horizontal sine taps.
    """
    return (real - ss) ** 2 + (cs + sc) ** 2, (real + ss) ** 2 + (cs - sc) ** 2


@numba.njit(cache=True, fastmath={"contract", "reassoc"})
def _resolve_pixels(
    padded: np.ndarray, taps: np.ndarray, dc: np.ndarray, orientations: int, image: np.ndarray
) -> None:
    """Give each unresolved pixel the first orientation within `TIE` of the largest magnitude."""
    length = taps.shape[3]
    vertical, magnitudes = np.empty((2 * len(dc), length)), np.empty(orientations + 1)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            if image[y, x] != _UNRESOLVED:
                continue
            image[y, x], differs = 0, 0
            for row in range(length):
                line = padded[y + row, x:]
                for i in range(length):
                    differs |= line[i] ^ padded[y, x]
            if not differs:
                continue
            vertical[:] = 0.0
            for row in range(length):
                line = padded[y + row, x:]
                for part in range(len(vertical)):
                    tap, sums = taps[0, part // 2, part % 2, row], vertical[part]
                    for i in range(length):
                        sums[i] += tap * line[i]
            for u in range(len(dc)):
                real = cs = sc = ss = 0.0
                for i in range(length):
                    cos, sin = taps[1, u, 0, i], taps[1, u, 1, i]
                    real += cos * vertical[2 * u, i] - dc[u] * taps[0, 0, 0, i] * vertical[0, i]
                    cs += sin * vertical[2 * u, i]
                    sc += cos * vertical[2 * u + 1, i]
                    ss += sin * vertical[2 * u + 1, i]
                energy, mirrored = _compute_energies(real, cs, sc, ss)
                magnitudes[orientations - u], magnitudes[u] = math.sqrt(mirrored), math.sqrt(energy)
            threshold = magnitudes[:orientations].max() - TIE
            while magnitudes[image[y, x]] < threshold:
                image[y, x] += 1


@numba.njit(cache=True)
def _fuse_orientations(
    centred_image: np.ndarray, taps: np.ndarray, dc: np.ndarray, orientations: int
) -> np.ndarray:
    """Compute one scale's fusion image in float32, with `_UNRESOLVED` at near ties."""
    (height, width), radius = centred_image.shape, taps.shape[3] - 1
    filtered, margin = (
        _filter_vertically(centred_image, taps[0]),
        np.float32(_FLOAT32_MARGIN * (1 + 10 * dc.max())),
    )
    padded, energies = (
        _allocate_strips(1, width + 2 * radius)[0],
        _allocate_strips(orientations + 1, width),
    )
    workspace = _allocate_strips(6, width)
    cc, cs, sc, ss, blurred, unused = (
        workspace[0],
        workspace[1],
        workspace[2],
        workspace[3],
        workspace[4],
        workspace[5],
    )
    image = np.empty(centred_image.shape, np.uint8)
    for band in range(len(filtered)):
        for u in range(len(dc)):
            _pad_strip(filtered[band, u, 0], padded, radius)
            _correlate_strip(padded, taps[1, u], cc, cs)
            if u:
                _pad_strip(filtered[band, u, 1], padded, radius)
                _correlate_strip(padded, taps[1, u], sc, ss)
            else:  # ky is 0: the vertical taps are the Gaussian alone, and there is no sine part
                _correlate_strip(padded, taps[0, 0], blurred, unused)
                for i in range(len(cc)):
                    sc[i] = ss[i] = 0.0
            # At 0 and 90 degrees the mirrored angle is the angle itself: it goes to a spare row.
            mirrored_index = orientations - u if 2 * u < orientations else orientations
            energy, mirrored, dc_offset = energies[u], energies[mirrored_index], np.float32(dc[u])
            for i in range(len(cc)):
                real = cc[i] - dc_offset * blurred[i]
                energy[i], mirrored[i] = _compute_energies(real, cs[i], sc[i], ss[i])
        labels = _find_strongest_orientation(energies[:orientations], margin, workspace)
        for y in range(band * _LANES, min((band + 1) * _LANES, height)):
            for x in range(width):
                image[y, x] = labels[_get_index(x, y % _LANES)]
    return image


def fusion_images(
    face: np.ndarray, scales: int = 5, orientations: int = 8, sigma: float = 2 * math.pi
) -> np.ndarray:
    """Find the orientation with the largest Gabor magnitude at each pixel and scale.

    Parameters
    ----------
    face : ndarray of uint8, shape (height, width)
        A greyscale image of at most `MAX_SIDE` pixels per side.
    scales, orientations : int
        The size of the filter bank: 1 to 10 scales and 1 to 32 orientations.
    sigma : float
        The Gaussian's standard deviation in radians of the carrier wave, from 1 to 20.

    Returns
    -------
    ndarray of uint8, shape (scales, height, width)
        Orientation indices. Ties, and therefore constant regions, take the lowest index.
    """
    face = validate_greyscale(face, "height", "width")
    if not 0 < min(face.shape) <= max(face.shape) <= MAX_SIDE:
        raise FerbenchError(f"face must have 1 to {MAX_SIDE} pixels per side, got {face.shape}.")
    scales = validate_integer("scales", scales, 10)
    orientations = validate_integer("orientations", orientations, 32)
    sigma = validate_float("sigma", sigma, 1, 20)
    banks = [_build_filter_bank(scale, orientations, sigma) for scale in range(scales)]
    # No kernel responds to the mean, and smaller values have smaller rounding errors.
    centred_image, max_radius = face - np.float32(round(face.mean())), banks[-1][0].shape[-1] // 2
    padded = np.pad(face, max_radius, mode="symmetric")
    images = np.empty((scales, *face.shape), np.uint8)
    for image, (taps, half_taps, dc) in zip(images, banks, strict=True):
        image[:], excess_padding = (
            _fuse_orientations(centred_image, half_taps, dc, orientations),
            max_radius - taps.shape[-1] // 2,
        )
        _resolve_pixels(
            np.ascontiguousarray(padded[excess_padding:, excess_padding:]),
            taps,
            dc,
            orientations,
            image,
        )
    return images


@numba.njit(cache=True)
def _count_orientations(
    images: np.ndarray, rows: np.ndarray, columns: np.ndarray, bin_count: int
) -> np.ndarray:
    counts = np.zeros((len(images), rows[-1] + 1, columns[-1] + 1, bin_count), dtype=np.int32)
    for y in range(len(rows)):
        for x in range(len(columns)):
            for scale in range(len(images)):
                counts[scale, rows[y], columns[x], images[scale, y, x]] += 1
    return counts


@lru_cache(maxsize=16)
def _assign_blocks(length: int, block_count: int) -> np.ndarray:
    return compute_block_membership(length, block_count).argmax(axis=0).astype(np.uint32)


def gabor_histogram(
    face: np.ndarray,
    blocks: Sequence[int] = (8, 8),
    scales: int = 5,
    orientations: int = 8,
    sigma: float = 2 * math.pi,
) -> np.ndarray:
    """Compute the block histograms of a face's fusion images.

    Parameters
    ----------
    face : ndarray of uint8, shape (height, width)
        A greyscale image.
    blocks : Sequence[int]
        The number of blocks as (columns, rows).
    scales, orientations, sigma : int, int, float
        See `fusion_images`.

    Returns
    -------
    ndarray of float32
        Flattened (scales, rows, columns, orientations): 2,560 values by default. Each histogram
        sums to 1.
    """
    images = fusion_images(face, scales, orientations, sigma)
    _, height, width = images.shape
    column_count, row_count = validate_blocks(blocks, width, height)
    rows, columns = _assign_blocks(height, row_count), _assign_blocks(width, column_count)
    counts = _count_orientations(images, rows, columns, int(orientations))
    return (counts / counts.sum(axis=-1, keepdims=True)).astype(np.float32).ravel()


def describe_clip(
    clip: Clip,
    blocks: Sequence[int] = (8, 8),
    scales: int = 5,
    orientations: int = 8,
    sigma: float = 2 * math.pi,
) -> np.ndarray:
    """Compute the descriptor ``gabor``: the mean `gabor_histogram` of the clip's key frames."""
    faces = clip.volume[clip.key_frames()]
    histograms = [gabor_histogram(face, blocks, scales, orientations, sigma) for face in faces]
    return np.mean(histograms, axis=0)
