"""Pose-normalised landmark trajectories from onset to apex."""

import numpy as np

from ferbench.core.clip import DETECTOR, Clip
from ferbench.core.errors import SampleError
from ferbench.descriptors.geometry import compute_frontal_shape
from ferbench.faces.schemes import SCHEMES

STEPS = 16


def describe_clip(clip: Clip) -> np.ndarray:
    """Compute the descriptor ``trajectories``.

    Each step is the frontal shape minus that of the onset. A speech clip has no neutral frame to
    subtract, and keeps the shape itself. Frames in which only the detector found the face are
    interpolated.

    Parameters
    ----------
    clip : Clip
        The aligned clip, with landmarks.

    Returns
    -------
    ndarray of float32
        Flattened (`STEPS`, points, x | y), evenly spaced in time.
    """
    scheme = SCHEMES[clip.scheme]
    frames = [
        frame for frame in range(clip.onset, clip.apex + 1) if clip.fallback(frame) != DETECTOR
    ]
    if len(frames) < 2 or (clip.has_apex and (frames[0], frames[-1]) != (clip.onset, clip.apex)):
        raise SampleError("trajectories need landmarks, and only the detector found this face")
    shapes = np.array(
        [
            compute_frontal_shape(clip.landmarks[frame], scheme)[scheme.appearance]
            for frame in frames
        ]
    )
    if clip.has_apex:
        shapes -= shapes[0]
    times = np.linspace(frames[0], frames[-1], STEPS)
    paths = [np.interp(times, frames, path) for path in shapes.reshape(len(frames), -1).T]
    return np.transpose(paths).astype(np.float32).ravel()


def as_sequences(rows: np.ndarray) -> np.ndarray:
    """Reshape the descriptor's feature rows to float64 (samples, `STEPS`, coordinates)."""
    return np.asarray(rows, float).reshape(len(rows), STEPS, -1)
