"""Classification of an image as a pre-cropped face or a photo that needs face detection."""

from collections.abc import Callable

import numpy as np

from ferbench.core.config import Crop
from ferbench.core.errors import SampleError
from ferbench.faces.align import align_frames
from ferbench.faces.aligners.landmarker import Landmarker
from ferbench.faces.schemes import SCHEMES

PRECROPPED_GEOMETRY = Crop(eye_span=0.63, nose_height=0.61)
"""Geometry of the median face of FER2013's validation set under the aligner ``cropped``."""
_CERTAIN_CROP_SIZE, _LIKELY_CROP_SIZE = 128, 256
"""Longer side, in pixels, up to which a nearly square image is a crop: always, or unless a small
face is detected in it."""
_MIN_EYE_SPAN_FRACTION = 0.3
"""Minimum outer eye corner distance in a crop, as a fraction of its shorter side."""


def is_face_crop(frame: np.ndarray, get_aligner: Callable[[], Landmarker]) -> bool:
    """Decide whether an image is a pre-cropped face.

    Parameters
    ----------
    frame : ndarray of uint8, shape (height, width[, 3])
        Grey or BGR.
    get_aligner : callable
        Returns an aligner that detects faces. Called only if the image size is inconclusive.

    Returns
    -------
    bool
        Always False for an aspect ratio above 4:3.
    """
    shorter, longer = sorted(frame.shape[:2])
    if 3 * longer > 4 * shorter or longer <= _CERTAIN_CROP_SIZE:
        return 3 * longer <= 4 * shorter
    try:
        clip = align_frames([frame], get_aligner())
    except SampleError:
        return longer <= _LIKELY_CROP_SIZE
    left, right = SCHEMES[clip.scheme].points(clip.landmarks[0], ("left_outer", "right_outer"))
    return bool(np.linalg.norm(right - left) >= _MIN_EYE_SPAN_FRACTION * shorter)
