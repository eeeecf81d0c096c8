"""Tone mapping that emphasises the small temperature range within a face over its outline."""

import cv2
import numpy as np


def stretch_contrast(frame: np.ndarray, low_percentile: float) -> np.ndarray:
    """Map `frame` linearly to uint8, from the percentile `low_percentile` to the 99.5th."""
    low, high = np.percentile(frame[::2, ::2], [low_percentile, 99.5])
    return to_grey((frame - low) / max(high - low, 1e-6))


def normalize_temperatures(values: np.ndarray, face_values: np.ndarray) -> np.ndarray:
    """Normalise temperatures to a face's range, which removes their unit and offset.

    Parameters
    ----------
    values : np.ndarray
        Temperatures of any shape.
    face_values : np.ndarray
        Temperatures of face pixels. Their median maps to 0, and their 99th percentile to 1.

    Returns
    -------
    ndarray of float32
        With the shape of `values`.
    """
    median, high = np.percentile(face_values, [50, 99])
    return ((values - median) / max(high - median, 1e-6)).astype(np.float32)


def compute_local_contrast(normalized: np.ndarray, sigma: float) -> np.ndarray:
    """Return the difference, compressed to (-1, 1), from a Gaussian mean of `sigma` pixels."""
    local_mean = cv2.GaussianBlur(np.maximum(normalized, -3), (0, 0), sigma)
    return np.arctan(1.5 * (normalized - local_mean)) * np.float32(2 / np.pi)


def compress_to_grey(normalized: np.ndarray) -> np.ndarray:
    """Map normalised temperatures to uint8, with the face in the mid-tones and soft saturation."""
    return to_grey(0.6 + np.arctan(0.7 * normalized) / 3)


def to_grey(intensities: np.ndarray) -> np.ndarray:
    """Convert intensities from 0 to 1 to uint8, clipping those outside that range."""
    return (255 * intensities).clip(0, 255).astype(np.uint8)
