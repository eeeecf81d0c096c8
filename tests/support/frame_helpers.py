"""Small images and frame readers for the tests of frames and videos."""

import cv2
import numpy as np

from ferbench.datasets.reading import describe_path
from ferbench.io.frames import read_frames

NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def open_frames(path, **overrides):
    return read_frames(describe_path(path, **overrides))


def load_frames(path, **overrides):
    return list(open_frames(path, **overrides))


def make_drifting_frames(count, size=(64, 48), speed=1):
    """Return (count, height, width, 3) frames of a texture moving ``speed`` pixels per frame."""
    texture = cv2.resize(NOISE[:12, :16], size, interpolation=cv2.INTER_CUBIC)
    return np.array([np.roll(texture, speed * step, axis=1) for step in range(count)])


def compute_mean_difference(first, second):
    return np.abs(np.asarray(first, float) - second).mean()
