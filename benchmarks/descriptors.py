"""Speed of Zhao's descriptors against scikit-image and OpenCV, on a noisy synthetic face."""

import math
import time
from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
from skimage.feature import local_binary_pattern

from ferbench.descriptors import gabor_histogram, motion_lbp
from ferbench.descriptors.blocks import compute_block_membership
from ferbench.descriptors.gabor import TIE
from ferbench.descriptors.lbp import BIN_OF_CODE, BINS, upsample_frames


@cache
def _get_block_slices(length: int, block_count: int, overlap: float) -> list[slice]:
    block_pixels = map(np.flatnonzero, compute_block_membership(length, block_count, overlap))
    return [slice(pixels[0], pixels[-1] + 1) for pixels in block_pixels]


def _compute_block_histograms(
    labels: np.ndarray, bin_count: int, blocks: tuple, overlap: float
) -> np.ndarray:
    height, width = labels.shape[-2:]
    counts = np.array(
        [
            np.bincount(labels[..., rows, columns].ravel(), minlength=bin_count)
            for rows in _get_block_slices(height, blocks[1], overlap)
            for columns in _get_block_slices(width, blocks[0], overlap)
        ]
    )
    return (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32).ravel()


def compute_reference_motion_codes(volume: np.ndarray) -> list[np.ndarray]:
    """Compute LBP codes slice by slice with scikit-image, whose rounding breaks some exact ties.

    Parameters
    ----------
    volume : ndarray of uint8, shape (n_frames, height, width)
        Grey face crops.

    Returns
    -------
    list of ndarray of uint8, shape (n_frames - 6, height - 6, width - 6)
        The XT and the YT codes.
    """
    _, height, width = volume.shape
    xt = [local_binary_pattern(volume[:, y], 8, 3)[3:-3, 3:-3] for y in range(3, height - 3)]
    yt = [local_binary_pattern(volume[:, :, x], 8, 3)[3:-3, 3:-3] for x in range(3, width - 3)]
    return [np.stack(xt, axis=1).astype(np.uint8), np.stack(yt, axis=2).astype(np.uint8)]


def compute_reference_motion_lbp(volume: np.ndarray) -> np.ndarray:
    """Compute `motion_lbp` of a uint8 volume (n_frames, height, width) with scikit-image."""
    planes = compute_reference_motion_codes(upsample_frames(volume, 7))
    return np.concatenate(
        [_compute_block_histograms(BIN_OF_CODE[codes], BINS, (8, 9), 0.7) for codes in planes]
    )


@cache
def make_gabor_kernel(scale: int, orientation: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the real and the imaginary part of a zero-mean Gabor kernel."""
    wave_number = math.pi / 2 / 2 ** (scale / 2)
    angle = orientation * math.pi / 8
    sigma = 2 * math.pi
    radius = math.ceil(round(3 * sigma / wave_number, 6))
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    envelope = np.exp(-(wave_number**2) * (x**2 + y**2) / (2 * sigma**2))
    envelope /= envelope.sum()
    wave = np.exp(1j * wave_number * (x * math.cos(angle) + y * math.sin(angle)))
    kernel = envelope * (wave - (envelope * wave).sum())
    return kernel.real.copy(), kernel.imag.copy()


def compute_reference_gabor_histogram(face: np.ndarray) -> np.ndarray:
    """Compute `gabor_histogram` of a grey face (height, width) with `cv2.filter2D`."""
    image, histograms = face.astype(np.float64), []

    def compute_magnitude(scale: int, orientation: int) -> np.ndarray:
        real, imaginary = (
            cv2.filter2D(image, -1, part, borderType=cv2.BORDER_REFLECT)
            for part in make_gabor_kernel(scale, orientation)
        )
        return cv2.magnitude(real, imaginary)

    for scale in range(5):
        magnitudes = np.array([compute_magnitude(scale, orientation) for orientation in range(8)])
        dominant_orientations = (magnitudes >= magnitudes.max(axis=0) - TIE).argmax(axis=0)
        histograms.append(_compute_block_histograms(dominant_orientations, 8, (8, 8), 0.0))
    return np.concatenate(histograms)


def make_face_volume(frame_count: int = 20) -> np.ndarray:
    """Draw a noisy face whose mouth opens, as uint8 (frame_count, 128, 104)."""
    rng = np.random.default_rng(0)
    skin = cv2.resize(rng.normal(150, 20, (8, 7)), (104, 128), interpolation=cv2.INTER_CUBIC)
    volume = np.repeat(skin[None], frame_count, axis=0)
    for index, frame in enumerate(volume):
        for x in (28, 76):
            cv2.ellipse(frame, (x, 48), (12, 5), 0, 0, 360, 60, -1)
        cv2.ellipse(frame, (52, 106), (20, 2 + 10 * index // frame_count), 0, 0, 360, 40, -1)
        frame[:] = cv2.GaussianBlur(frame, (0, 0), 1.2)
    return (volume + rng.normal(0, 2, volume.shape)).clip(0, 255).astype(np.uint8)


def _measure_median_time(function: Callable, argument: np.ndarray, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function(argument)
        times.append(time.process_time() - start)
    return float(np.median(times))


def run_benchmark(quick: bool = False) -> list[dict]:
    """Return a table row for each descriptor. ``quick`` reduces the number of repeats."""
    cv2.setNumThreads(1)
    volume, repeats, rows = make_face_volume(), 3 if quick else 15, []
    for task, baseline, min_speedup, function, reference_function, argument in (
        (
            "Motion LBP, 20 frames",
            "scikit-image",
            60,
            motion_lbp,
            compute_reference_motion_lbp,
            volume,
        ),
        (
            "Gabor histogram",
            "cv2.filter2D",
            10,
            gabor_histogram,
            compute_reference_gabor_histogram,
            volume[-1],
        ),
    ):
        features = function(argument)
        mismatch_fraction = (
            np.abs(features - reference_function(argument)).sum() / 2 / features.sum()
        )
        rows.append(
            {
                "task": task,
                "baseline": baseline,
                "ferbench_seconds": _measure_median_time(function, argument, 10 * repeats),
                "baseline_seconds": _measure_median_time(reference_function, argument, repeats),
                "min_speedup": min_speedup,
                "note": f"{mismatch_fraction:.2%} of the counts differ"
                if mismatch_fraction
                else "identical histograms",
            }
        )
    return rows
