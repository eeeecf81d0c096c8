"""Head velocity between onset and apex (Wang et al. 2014)."""

import numpy as np

from ferbench.core.clip import Clip
from ferbench.core.errors import FerbenchError, SampleError, format_suggestion
from ferbench.faces.pose import estimate_eye_line
from ferbench.faces.schemes import SCHEMES
from ferbench.io.transforms import as_complex

_UNITS = ("face", "pixels")


def compute_head_motion(clip: Clip, unit: str = "face") -> np.ndarray:
    """Compute the mean translation and rotation of the eyes per frame, from onset to apex.

    Parameters
    ----------
    clip : Clip
        The aligned clip. Where only the detector found the face, its eye points are used.
    unit : {"face", "pixels"}
        The unit of translation: the distance between the outer eye corners at the onset, or
        pixels of the raw frame.

    Returns
    -------
    ndarray, shape (3,)
        The x and y velocity of the eyes' midpoint, and the angular velocity of the line through
        them in radians clockwise. All are zero if the onset is the apex.
    """
    if unit not in _UNITS:
        raise FerbenchError(
            f"head_motion has no unit '{unit}': {format_suggestion(str(unit), _UNITS)}"
        )
    landmarks = clip.landmarks[[clip.onset, clip.apex]]
    left, right = as_complex(SCHEMES[clip.scheme].points(landmarks, ("left_eye", "right_eye"))).T
    midpoint, eye_vector = (left + right) / 2, right - left
    if not eye_vector.all():
        raise SampleError("the landmarks put both eye centres at the same coordinates")
    shift, rotation = midpoint[1] - midpoint[0], np.angle(eye_vector[1] / eye_vector[0])
    if unit == "face":
        shift /= abs(estimate_eye_line(landmarks[0], SCHEMES[clip.scheme])[1])
    return np.array([shift.real, shift.imag, rotation]) / max(clip.apex - clip.onset, 1)
