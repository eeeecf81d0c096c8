"""Clips built directly from arrays, for testing descriptors without an aligner."""

import numpy as np

from ferbench.core.clip import Clip


def make_array_clip(volume=None, landmarks=None, scheme="none", **fields):
    frame_count = len(landmarks if volume is None else volume)
    identity = np.eye(2, 3, dtype=np.float32)
    return Clip(
        volume=np.zeros((frame_count, 128, 104), np.uint8) if volume is None else volume,
        landmarks=np.zeros((frame_count, 0, 2), np.float32) if landmarks is None else landmarks,
        scheme=scheme,
        transforms=np.tile(identity, (frame_count, 1, 1)),
        status=np.zeros(frame_count, np.uint8),
        wide=np.zeros((2, 8, 8, 3), np.uint8),
        wide_transforms=np.tile(identity, (2, 1, 1)),
        **{"onset": 0, "apex": frame_count - 1} | fields,
    )


def make_uint8_noise(*shape, low=0, high=255, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape, np.uint8, endpoint=True)
