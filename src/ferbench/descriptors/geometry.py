"""Pose-normalised landmark shape, and its change from the onset."""

import numpy as np

from ferbench.core.clip import DETECTOR, Clip
from ferbench.core.errors import SampleError
from ferbench.faces.pose import compute_head_axes
from ferbench.faces.schemes import EYE_CORNERS, SCHEMES, Scheme


def compute_frontal_shape(landmarks: np.ndarray, scheme: Scheme) -> np.ndarray:
    """Normalise one face's landmarks to a frontal pose with horizontal eyes.

    Depth, which the mesh has, also removes yaw and pitch. No template is used, so the result
    depends on no other sample.

    Parameters
    ----------
    landmarks : ndarray, shape (points, 2 or 3)
        Coordinates in pixels.
    scheme : Scheme
        The landmark scheme.

    Returns
    -------
    ndarray of float64, shape (points, 2)
        The origin is the mean eye corner, and the outer eye corners are 1 apart.
    """
    points = landmarks.astype(np.float64)
    corners = np.array([points[scheme.groups[name], :].mean(axis=0) for name in EYE_CORNERS])
    eye_distance = np.linalg.norm(corners[3] - corners[0])
    if not eye_distance > 0:
        raise SampleError("the landmarks put both eyes at the same coordinates")
    x_axis, y_axis = compute_head_axes(points, scheme)
    return (
        (points - corners.mean(axis=0))
        @ np.stack([x_axis / eye_distance, y_axis], axis=1)
        / eye_distance
    )


def _split_sides(shape: np.ndarray, scheme: Scheme) -> np.ndarray:
    """Return (2, points, 2): one landmark of each symmetric pair, then its mirrored partner."""
    mirror = np.array(scheme.mirror)
    first = np.flatnonzero(np.arange(scheme.size) <= mirror)
    return np.stack([shape[first], shape[mirror[first]] * (-1, 1)])


def describe_clip(clip: Clip) -> np.ndarray:
    """Compute the descriptor ``geometry``: the key frames' mean shape and its change from onset.

    Frames in which only the detector found the face have no shape. A speech clip skips them, and
    any other sample raises `SampleError`.

    Parameters
    ----------
    clip : Clip
        The aligned clip, with landmarks.

    Returns
    -------
    ndarray of float32
        Flattened (shape | change, side, points, x | y). The change is zero for a still image.
        Mirroring the face swaps the two sides, in every landmark scheme.
    """
    scheme = SCHEMES[clip.scheme]
    if not scheme.size:
        raise SampleError("geometry needs landmarks, and this aligner gives none")
    frames = [clip.onset, *clip.key_frames()]
    measured = [frame for frame in frames if clip.fallback(frame) != DETECTOR]
    if len(measured) < (len(frames) if clip.has_apex else 2):
        raise SampleError("geometry needs landmarks, and only the detector found this face")
    onset, *key_shapes = (
        compute_frontal_shape(clip.landmarks[frame], scheme) for frame in measured
    )
    shape = np.mean(key_shapes, axis=0)
    change = shape - onset
    return (
        np.stack([_split_sides(shape, scheme), _split_sides(change, scheme)])
        .astype(np.float32)
        .ravel()
    )
