"""Head pose estimation, and a face scale and roll that are robust to yaw."""

import numpy as np

from ferbench.faces.schemes import EYE_CORNERS, Scheme
from ferbench.io.transforms import as_complex

MIN_TURNED_YAW, MIN_TILTED_PITCH = 25, 20
"""Absolute yaw and pitch, in degrees, from which a head is no longer frontal."""

_EYE_TO_LIP_DISTANCE = 0.82
"""From the eyes to the upper lip of a frontal face, in outer eye corner distances."""
_BLEND_START, _BLEND_END = 0.15, 0.35
"""Lateral nose tip offsets, in the same unit, between which the eye-to-mouth line replaces the eye
line."""
_NOSE_DOWN, _NOSE_FORWARD = 0.44, 0.42
"""Typical nose tip offset from the midpoint of the outer eye corners, in the same unit."""
_MESH_VERTICAL_AXIS = (10, 2)
"""Mesh indices of the forehead's top and the nose's base: a line unaffected by expression."""
_MESH_PITCH_OFFSET = 5.0
"""Backward inclination of that line in a frontal face, in degrees."""


def estimate_eye_line(points: np.ndarray, scheme: Scheme) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the eyes' midpoint and the yaw-corrected vector between the outer eye corners.

    Yaw shortens and skews the line between the eyes, but not the line from the eyes to the mouth,
    which therefore gains weight with the lateral offset of the nose.

    Parameters
    ----------
    points : ndarray of shape (..., n_points, 2 or 3)
        Landmarks in pixels.
    scheme : Scheme
        The scheme of `points`.

    Returns
    -------
    eye_centre, eye_vector : ndarray of complex, shape (...)
        In pixels. `eye_vector` points from the left corner to the right.
    """
    z = as_complex(scheme.points(points, (*EYE_CORNERS, "nose_tip")))
    eye_centre, eye_vector = z[..., :4].sum(axis=-1) / 4, z[..., 3] - z[..., 0]
    span = abs(eye_vector)
    nose_offset = abs(((z[..., 4] - eye_centre) * eye_vector.conj()).real) / (span**2 + 1e-9)
    if (nose_offset <= _BLEND_START).all():
        return eye_centre, eye_vector
    weight = np.clip((nose_offset - _BLEND_START) / (_BLEND_END - _BLEND_START), 0, 1)
    mouth = as_complex(scheme.points(points, ("upper_lip", "left_mouth", "right_mouth")))
    span = span + weight * np.maximum(
        abs(mouth[..., 0] - eye_centre) / _EYE_TO_LIP_DISTANCE - span, 0
    )
    horizontal = (mouth[..., 1:].mean(axis=-1) - eye_centre) * -1j
    angle = np.angle(eye_vector) + weight * np.angle(horizontal * eye_vector.conj())
    return eye_centre, np.where(weight > 0, span * np.exp(1j * angle), eye_vector)


def compute_head_axes(points: np.ndarray, scheme: Scheme) -> tuple[np.ndarray, np.ndarray]:
    """Compute the horizontal and vertical axes of one head.

    Parameters
    ----------
    points : ndarray of shape (n_points, 2 or 3)
        Landmarks in pixels. 3D landmarks must be the mesh's.
    scheme : Scheme
        The scheme of `points`.

    Returns
    -------
    eye_vector : ndarray of shape (2 or 3,)
        From the left outer eye corner to the right, in pixels.
    down : ndarray of shape (2 or 3,)
        Unit vector towards the chin, orthogonal to `eye_vector`.
    """
    left, right = (points[scheme.groups[name], :].mean(axis=0) for name in EYE_CORNERS[::3])
    eye_vector = right - left
    if points.shape[1] == 3:
        down = points[_MESH_VERTICAL_AXIS[1]] - points[_MESH_VERTICAL_AXIS[0]]
        down -= (down @ eye_vector) / (eye_vector @ eye_vector) * eye_vector
    else:
        down = np.array([-eye_vector[1], eye_vector[0]])
    return eye_vector, down / np.linalg.norm(down)


def estimate_yaw_pitch(points: np.ndarray, scheme: Scheme) -> tuple[float, float]:
    """Estimate the yaw and pitch of one head.

    Parameters
    ----------
    points : ndarray of shape (n_points, 2 or 3)
        Landmarks. Without depth, the angles follow from the nose tip, assuming a typical nose.
    scheme : Scheme
        The scheme of `points`.

    Returns
    -------
    yaw, pitch : float
        Degrees, positive towards the right of the image and upwards.
    """
    if points.shape[1] == 3:
        eye_vector, down = compute_head_axes(points.astype(np.float64), scheme)
        forward = np.cross(down, eye_vector / np.linalg.norm(eye_vector))
        # Rotate the head's vertical axis onto the image's, so that roll affects neither angle.
        facing = complex(*forward[:2]) * 1j / np.exp(1j * np.arctan2(down[1], down[0]))
        yaw, pitch = np.degrees(np.arcsin(np.clip([facing.real, -down[2]], -1, 1)))
        return float(yaw), float(pitch - _MESH_PITCH_OFFSET)
    left, right, nose = as_complex(scheme.points(points, ("left_outer", "right_outer", "nose_tip")))
    nose_offset = (nose - (left + right) / 2) / (right - left)
    yaw = np.arctan(nose_offset.real / _NOSE_FORWARD)
    nose_drop = np.clip(nose_offset.imag * np.cos(yaw) / np.hypot(_NOSE_DOWN, _NOSE_FORWARD), -1, 1)
    pitch = np.arctan2(_NOSE_DOWN, _NOSE_FORWARD) - np.arcsin(nose_drop)
    return float(np.degrees(yaw)), float(np.degrees(pitch))


def classify_pose(yaw: float, pitch: float) -> str:
    """Return "turned", "tilted" or "frontal" for `yaw` and `pitch` in degrees."""
    if abs(yaw) >= MIN_TURNED_YAW:
        return "turned"
    return "tilted" if abs(pitch) >= MIN_TILTED_PITCH else "frontal"
