"""The per-sample input of the appearance model. The model itself is fitted on each fold."""

import cv2
import numpy as np

from ferbench.core.clip import WIDE_SIZE, Clip
from ferbench.descriptors.appearance.rows import IMAGE_SIZE, compute_scheme_tag, pack_row
from ferbench.faces.crops import WIDE_EYE_SPAN
from ferbench.faces.pose import estimate_eye_line
from ferbench.faces.schemes import SCHEMES
from ferbench.io.transforms import apply_affine, fit_similarity, warp_image

_EYE_POSITIONS = IMAGE_SIZE * np.array([[0.37, 0.3], [0.63, 0.3]]) - 0.5
"""The eye positions in the image, which leave room for raised brows and a dropped jaw."""
EYE_DISTANCE = float(_EYE_POSITIONS[1, 0] - _EYE_POSITIONS[0, 0])
"""The distance between the eyes in the image, in pixels."""
_MIN_EYE_DISTANCE_RATIO = 0.55
"""The minimum eye distance that sets the scale, relative to a frontal face's outer eye span."""


def normalize_face(grey: np.ndarray, eyes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Warp a face so that its eyes are at fixed positions.

    Parameters
    ----------
    grey : ndarray, shape (height, width)
        A greyscale image.
    eyes : ndarray, shape (2, 2)
        The (x, y) coordinates of the left and the right eye in `grey`.

    Returns
    -------
    image : ndarray, shape (IMAGE_SIZE, IMAGE_SIZE)
    transform : ndarray, shape (2, 3)
        The similarity transform from `grey` to `image`.
    """
    transform = fit_similarity(eyes, _EYE_POSITIONS)
    return warp_image(grey, transform, (IMAGE_SIZE, IMAGE_SIZE)), transform


def describe_appearance(clip: Clip) -> np.ndarray:
    """Compute the descriptor ``appearance``: the apex's landmarks and greyscale image.

    Parameters
    ----------
    clip : Clip
        An aligned sample. A detector-only face gives its image with a mean face's landmarks.

    Returns
    -------
    ndarray of float32
        One row; see `pack_row`.
    """
    scheme = SCHEMES[clip.scheme]
    landmarks = apply_affine(clip.wide_transforms[1], clip.landmarks[clip.apex])
    eyes = scheme.points(landmarks, ("left_eye", "right_eye"))
    # The paper's crop rule scales by the apparent eye distance, so it never reaches this minimum.
    min_eye_distance = _MIN_EYE_DISTANCE_RATIO * min(
        abs(complex(estimate_eye_line(landmarks, scheme)[1])), WIDE_EYE_SPAN * WIDE_SIZE
    )
    if np.linalg.norm(eyes[1] - eyes[0]) < min_eye_distance:
        eyes = eyes.mean(axis=0) + min_eye_distance * np.array([[-0.5, 0], [0.5, 0]])
    image, transform = normalize_face(cv2.cvtColor(clip.wide[1], cv2.COLOR_RGB2GRAY), eyes)
    return pack_row(
        compute_scheme_tag(scheme.name),
        apply_affine(transform, landmarks[scheme.appearance]),
        image,
    )
