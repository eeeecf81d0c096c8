"""Detecting and removing interlacing: alternate lines of a frame captured at different times."""

import statistics
from collections.abc import Iterable
from itertools import islice, pairwise

import cv2
import numpy as np

_MAX_FRAMES = 150
_MAX_MEASUREMENTS = 9
_MAX_COLUMNS = 160


def can_be_interlaced(height: int) -> bool:
    """Return whether ``height`` is that of standard-definition or 1080i video."""
    return 16 <= height <= 608 or height in (1080, 1088)


def _extract_fields(frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return subsampled columns of the even lines, and of the odd lines interpolated to them."""
    green = frame[: len(frame) // 2 * 2, :: frame.shape[1] // _MAX_COLUMNS + 1, 1].astype(
        np.float32
    )
    return green[2::2], (green[1:-1:2] + green[3::2]) / 2


def is_interlaced(frames: Iterable[np.ndarray]) -> bool:
    """Detect whether the two fields of a video's frames are half a frame apart in time.

    The even lines of one frame are compared with the odd lines of the next, and vice versa. In
    progressive video both comparisons span one frame and have equal errors. In interlaced video one
    spans half a frame and the other one and a half, so the error that motion adds has the same
    asymmetry in every frame: 1 in theory, less after compression.

    Parameters
    ----------
    frames : iterable of ndarray of uint8, shape (height, width, 3)
        Consecutive BGR frames. At most `_MAX_FRAMES` are consumed.

    Returns
    -------
    bool
        False also if fewer than three pairs of frames have enough motion.
    """
    asymmetries = []
    for (even, odd), (next_even, next_odd) in pairwise(
        map(_extract_fields, islice(frames, _MAX_FRAMES))
    ):
        within, next_within, forward, backward = (
            cv2.norm(first, second, cv2.NORM_L2SQR) / first.size
            for first, second in (
                (even, odd),
                (next_even, next_odd),
                (even, next_odd),
                (next_even, odd),
            )
        )
        motion = forward + backward - within - next_within
        if motion > 0.5 + 0.075 * (within + next_within):
            asymmetries.append((forward - backward) / motion)
            if len(asymmetries) == _MAX_MEASUREMENTS:
                break
    return len(asymmetries) >= 3 and abs(statistics.median(asymmetries)) > 0.3


def deinterlace(frame: np.ndarray) -> np.ndarray:
    """Keep a frame's even lines and interpolate its odd lines, in place, and return it."""
    above, below = frame[:-2:2], frame[2::2]
    if len(below):
        frame[1:-1:2] = cv2.addWeighted(above, 0.5, below, 0.5, 0)
    if len(frame) % 2 == 0:
        frame[-1] = frame[-2]
    return frame
