"""The 84 x 80 thermal crop of Wang et al. from four points, and an overlay to inspect them."""

import cv2
import numpy as np

from ferbench.core.errors import SampleError
from ferbench.faces.thermal import tone_mapping
from ferbench.io.transforms import (
    apply_affine,
    as_complex,
    compose_affine,
    fit_similarity,
    invert_affine,
    warp_image,
)

POINT_NAMES = ("left_eye", "right_eye", "nose_tip", "chin")
"""The four points, as `ferbench.faces.schemes` names them."""
CROP_SIZE = (80, 84)
TARGET_POINTS = np.array([[20.5, 25.5], [58.5, 25.5], [39.5, 45.0], [39.5, 81.5]])
"""Their positions in the crop. The eyes are in the middle of the band that the features omit."""
SKIN_REGION = np.s_[40:64, 16:64]
"""Nose, cheeks and lips, which are uncovered on nearly all subjects."""

_MIN_EYE_DISTANCE = 10
_MAX_OUTSIDE_FRACTION = 0.15
_OVERLAY_SIZE = 160
_OVERLAY_EYES = np.array([[56.0, 58.0], [103.0, 58.0]])


def get_eye_distance(points: np.ndarray) -> float:
    """Return the distance between the eye centres, the first two of `points`."""
    return float(np.linalg.norm(points[1] - points[0]))


def to_face_coordinates(points: np.ndarray) -> np.ndarray:
    """Return `points` as x + iy from the eyes' midpoint, in eye distances, with the eyes level."""
    z = as_complex(points)
    return (z - z[:2].mean()) / (z[1] - z[0] or 1)


def check_layout(points: np.ndarray, origin: str) -> None:
    """Check that points belong to a roughly frontal face of usable size.

    Parameters
    ----------
    points : ndarray of shape (4, 2)
        The `POINT_NAMES`, in frame pixels.
    origin : str
        Names the points in the error message.

    Raises
    ------
    SampleError
        If they do not.
    """
    if (distance := get_eye_distance(points)) < _MIN_EYE_DISTANCE:
        raise SampleError(
            f"the thermal face is too small: {origin} put the eyes {distance:.0f} pixels apart, "
            f"and {_MIN_EYE_DISTANCE} are needed"
        )
    nose, jaw = to_face_coordinates(points)[2:]
    is_ordered = 0.1 < nose.imag < jaw.imag - 0.4 and 1.1 < jaw.imag < 3.2
    if not is_ordered or max(abs(nose.real), abs(jaw.real)) > 0.6:
        raise SampleError(
            f"unreliable thermal fit: {origin} are not arranged as the eyes, nose tip and jaw tip "
            "of a frontal face"
        )


def compute_crop_transform(points: np.ndarray) -> np.ndarray:
    """Compute the affine transform from a thermal frame to its crop.

    It levels the eyes, scales x by their distance, and scales y by a least-squares fit of the nose
    and jaw tips.

    Parameters
    ----------
    points : ndarray of shape (4, 2)
        The `POINT_NAMES`, in frame pixels.

    Returns
    -------
    ndarray of shape (2, 3)
    """
    levelling = fit_similarity(points[:2], TARGET_POINTS[:2])
    eye_y = TARGET_POINTS[0, 1]
    offsets = apply_affine(levelling, points[2:])[:, 1] - eye_y
    target_offsets = TARGET_POINTS[2:, 1] - eye_y
    scale_y = offsets @ target_offsets / (offsets @ offsets)
    return compose_affine(np.array([[1, 0, 0], [0, scale_y, (1 - scale_y) * eye_y]]), levelling)


def crop_frame(frame: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Crop a thermal frame.

    Parameters
    ----------
    frame : ndarray of float32, shape (height, width)
    transform : ndarray of shape (2, 3)
        From the frame to the crop.

    Returns
    -------
    ndarray of float32, shape (84, 80)

    Raises
    ------
    SampleError
        If more than 15% of the crop is outside the frame.
    """
    x, y = apply_affine(
        invert_affine(transform),
        np.mgrid[: CROP_SIZE[0] : 4, : CROP_SIZE[1] : 4].reshape(2, -1).T + 1.5,
    ).T
    outside_fraction = np.mean(
        (x < 0) | (y < 0) | (x > frame.shape[1] - 1) | (y > frame.shape[0] - 1)
    )
    if outside_fraction > _MAX_OUTSIDE_FRACTION:
        raise SampleError(f"{outside_fraction:.0%} of the thermal face lies outside the frame")
    return warp_image(frame, transform, CROP_SIZE)


def draw_overlay(frame: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Draw the points in orange on a contrast-normalised thumbnail of the face.

    Parameters
    ----------
    frame : ndarray of float32, shape (height, width)
    points : ndarray of shape (4, 2)
        The `POINT_NAMES`, in frame pixels.

    Returns
    -------
    ndarray of uint8, shape (160, 160, 3)
        RGB.
    """
    to_overlay = fit_similarity(points[:2], _OVERLAY_EYES)
    patch = warp_image(frame, to_overlay, (_OVERLAY_SIZE, _OVERLAY_SIZE))
    grey = tone_mapping.compress_to_grey(
        tone_mapping.normalize_temperatures(patch, patch[40:130:2, 45:115:2])
    )
    image = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    for x, y in (16 * apply_affine(to_overlay, points)).round().astype(int).tolist():
        cv2.circle(image, (x, y), 36, (255, 80, 0), cv2.FILLED, cv2.LINE_AA, shift=4)
    return image
