"""Fallback for a face that the mesh rejects: verify it, and pose a mean face on its keypoints."""

import cv2
import numpy as np

from ferbench.faces.aligners.mesh.networks import MESH_SIZE, Box, Networks, make_square
from ferbench.faces.pose import estimate_eye_line, estimate_yaw_pitch
from ferbench.faces.schemes import MESH
from ferbench.io.transforms import as_complex, from_complex, warp_image

MIN_PRESENCE = -9.0
"""Mesh logit below which a fallback is abandoned."""
_SCORE_THRESHOLD, _RAISED_HEAD_SCORE_THRESHOLD = 0.5, 0.38
"""The detectors give a strongly raised head low scores, but it has few false positives."""
_PRESENCE_WEIGHT = 0.01
_REDETECTION_THRESHOLD = 0.45
_SHORT_RANGE_WINDOW, _FULL_RANGE_WINDOW = 3.2, 4.0
"""Side of the square in which each detector is run again, in box sizes."""
_MISS_SCORE = 0.1
"""The score of a detector run that does not find the face."""
_MIN_DETAIL = 0.016
"""Band-pass amplitude, relative to the highlights, up to which a region is a smooth blob. Round
blobs are common false positives."""
_KEYPOINTS = ("left_eye", "right_eye", "nose_tip", "upper_lip")
_EARS = [234, 454]
_MEAN_FACE_STRETCH = 1.25
"""The mesh's output for a blank image is shorter than real faces by this factor."""


def redetect_face(networks: Networks, frame: np.ndarray, box: Box) -> Box | None:
    """Run the short-range detector on a square around `box`; return its matching box or None."""
    detections = networks.detect(
        frame, make_square(box.centre, _SHORT_RANGE_WINDOW * box.size), _REDETECTION_THRESHOLD
    )
    return next(
        (other for other in detections if abs(other.centre - box.centre) < box.size / 2), None
    )


def is_smooth(frame: np.ndarray, points: np.ndarray) -> bool:
    """Return whether the face at mesh `points` lacks detail at the scale of an eye or a mouth."""
    eye_centre, eye_vector = estimate_eye_line(points, MESH)
    transform = from_complex(36 / eye_vector, 18 + 12j - 36 * eye_centre / eye_vector)
    patch = warp_image(frame, transform, (36, 40), grey=True).astype(np.float32)
    detail = cv2.GaussianBlur(patch, (0, 0), 1) - cv2.GaussianBlur(patch, (0, 0), 3)
    return bool(abs(detail).mean() <= _MIN_DETAIL * np.quantile(patch, 0.95))


def compute_score_threshold(points: np.ndarray, presence: float) -> float:
    """Return the ensemble score required of a face with mesh `points` and logit `presence`."""
    yaw, pitch = estimate_yaw_pitch(points, MESH)
    roll = float(np.angle(estimate_eye_line(points, MESH)[1], deg=True))
    is_raised = pitch > 30 and max(abs(yaw), abs(roll)) < 20
    return (
        _RAISED_HEAD_SCORE_THRESHOLD if is_raised else _SCORE_THRESHOLD
    ) - _PRESENCE_WEIGHT * presence


def compute_ensemble_score(
    networks: Networks, frame: np.ndarray, box: Box, threshold: float
) -> float:
    """Average five detector scores: that of `box`, and both detectors', plain and mirrored.

    A false positive rarely scores high in all five.

    Parameters
    ----------
    networks : Networks
        The face networks.
    frame : ndarray of uint8, shape (height, width[, 3])
        Grey or BGR.
    box : Box
        The candidate face.
    threshold : float
        The required mean. Evaluation stops once it is practically unreachable.

    Returns
    -------
    float
        The mean score, or 0 if it is below `threshold`.
    """
    scores = [box.score]
    for is_full_range, window_size in ((False, _SHORT_RANGE_WINDOW), (True, _FULL_RANGE_WINDOW)):
        unflipped = make_square(box.centre, window_size * box.size)
        for window in (unflipped, unflipped * [[-1], [1]] + [[0, 0, 1], [0, 0, 0]]):
            if sum(scores) + 0.85 * (5 - len(scores)) < 5 * threshold:
                return 0.0
            detections = (networks.detect_full_range if is_full_range else networks.detect)(
                frame, window, _MISS_SCORE
            )
            scores.append(
                next((other.score for other in detections if other.is_same_face(box)), _MISS_SCORE)
            )
    return sum(scores) / 5 if sum(scores) >= 5 * threshold else 0.0


def make_upright_square(box: Box) -> np.ndarray:
    """Return the mesh's square for `box`, with a roll robust to yaw, which skews the eye line."""
    left, right, _, mouth = as_complex(box.keypoints[:4])
    angle = float(np.angle((mouth - (left + right) / 2) * -1j + 0.5 * (right - left)))
    return make_square(box.centre, 1.5 * box.size, angle)


def measure_keypoint_error(points: np.ndarray, box: Box) -> float:
    """Return the mean distance from the mesh's eyes, nose and mouth to the box's, in box sizes."""
    offsets = MESH.points(points, _KEYPOINTS) - box.keypoints[:4]
    return float(np.linalg.norm(offsets, axis=1).mean() / box.size)


def compute_mean_face(networks: Networks) -> np.ndarray:
    """Return the mesh's prior shape, (468, 3): its height-corrected output for a blank image."""
    blank = np.full((MESH_SIZE, MESH_SIZE), 128, np.uint8)
    full_square = make_square(complex(MESH_SIZE - 1, MESH_SIZE - 1) / 2, MESH_SIZE)
    return networks.mesh(blank, full_square, both_ways=True)[0] * (1, _MEAN_FACE_STRETCH, 1)


def pose_mean_face(mean_face: np.ndarray, box: Box) -> np.ndarray:
    """Rotate, scale and translate the mean face onto a detector's keypoints.

    Parameters
    ----------
    mean_face : ndarray of shape (468, 3)
        Result of `compute_mean_face`.
    box : Box
        The detection.

    Returns
    -------
    ndarray of shape (468, 3)
        Landmarks in frame pixels.
    """
    groups = [*(MESH.groups[name] for name in _KEYPOINTS), *([ear] for ear in _EARS)]
    model = np.array([mean_face[group, :].mean(axis=0) for group in groups])
    origin, centre = model[:4].mean(axis=0), box.keypoints[:4].mean(axis=0)
    projection = np.linalg.lstsq(model - origin, box.keypoints - centre)[0]
    left, scales, right = np.linalg.svd(projection, full_matrices=False)
    axes = left @ right
    rotation = np.column_stack([axes, np.cross(*axes.T)])
    return (mean_face - origin) @ rotation * scales.max() + [*centre, 0]
