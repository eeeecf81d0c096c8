"""OpenCV's Viola-Jones detector of upright frontal faces."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np

PYRAMID_SIDES = (160, 320, 640, 1280)
"""Longer side of each resized copy that is searched. Large faces are found early, in small ones."""
MIN_WINDOW_SIZE = 20
"""Side length in pixels of the smallest box that the detector supports."""


@cache
def _load_detector() -> cv2.CascadeClassifier:
    data_directory = Path(cv2.__file__).with_name("data")
    return cv2.CascadeClassifier(str(data_directory / "haarcascade_frontalface_alt2.xml"))


def detect_faces(grey: np.ndarray) -> Iterator[np.ndarray]:
    """Detect faces lazily, from large to small.

    Parameters
    ----------
    grey : ndarray of uint8, shape (height, width)

    Yields
    ------
    ndarray of shape (3,)
        A square box: centre x, centre y and side length, in pixels of `grey`.
    """
    max_box_size = max(grey.shape)
    for side in PYRAMID_SIDES:
        zoom = min(side / max(grey.shape), 2.0)
        if min(grey.shape) * zoom < MIN_WINDOW_SIZE:
            continue
        interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
        resized = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=interpolation)
        # The detector skips low-contrast windows, which in a dark image would be all of them.
        cv2.normalize(resized, resized, 0, 255, cv2.NORM_MINMAX)
        size_limit = round(max_box_size * zoom)
        boxes = _load_detector().detectMultiScale(resized, 1.1, 3, maxSize=(size_limit, size_limit))
        for left, top, size, _ in sorted(map(tuple, boxes), key=lambda box: (-box[2], box)):
            yield np.array([left + size / 2, top + size / 2, size]) / zoom - [0.5, 0.5, 0]
        if zoom == 2.0:
            return
        max_box_size = 3 * MIN_WINDOW_SIZE / zoom


def estimate_pupils(box: np.ndarray) -> np.ndarray:
    """Return the typical pupil positions, (2, 2), in a `box` from `detect_faces`."""
    return box[:2] + box[2] * np.array([[-0.19, -0.11], [0.19, -0.11]])
