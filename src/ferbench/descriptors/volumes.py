"""Helpers for the descriptors of a (frames, height, width) volume."""

from typing import Any

import numpy as np

from ferbench.core.errors import FerbenchError
from ferbench.descriptors.blocks import validate_greyscale, validate_integer
from ferbench.descriptors.lbp import upsample_frames


def ensure_frame_count(volume: np.ndarray, frame_count: int) -> np.ndarray:
    """Validate a uint8 volume, and upsample it in time if it has under ``frame_count`` frames."""
    return upsample_frames(validate_greyscale(volume, "frames", "height", "width"), frame_count)


def validate_xyt_counts(name: str, value: Any, maximum: int) -> np.ndarray:
    """Return the setting ``name`` as an array of three integers (x, y, t) in [1, ``maximum``]."""
    if np.shape(value) != (3,):
        raise FerbenchError(f"{name} must be three numbers, [across, down, time], got {value!r}.")
    return np.array(
        [validate_integer(f"Each element of {name}", count, maximum) for count in value]
    )


def normalize_l2(histograms: np.ndarray) -> np.ndarray:
    """Scale each vector along the last axis to unit L2 norm. Zero vectors are unchanged."""
    return histograms / np.maximum(np.linalg.norm(histograms, axis=-1, keepdims=True), 1e-9)
