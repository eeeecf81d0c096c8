"""Face motion since a fitted frame, by Lucas-Kanade optical flow between two small patches.

Optical flow has an order of magnitude less jitter than a landmark fit, and is much faster. It gives
the rigid head motion, which stabilises the crop, and the non-rigid motion of brows, lips and jaw,
which propagates the landmarks between fits.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ferbench.core.clip import CHROMA_SUBSAMPLING, HEIGHT, WIDTH
from ferbench.core.config import Crop
from ferbench.faces.pose import estimate_eye_line
from ferbench.faces.schemes import EYE_CORNERS, Scheme
from ferbench.io.transforms import (
    as_complex,
    as_points,
    extract_filtered_region,
    fit_complex_similarity,
    from_complex,
    resample_bilinear,
)

PATCH_EYE_SPAN = 56.0
"""Outer eye corner distance in patch pixels."""
_PATCH_SIZE = (96, 120)
_PATCH_EYE_CENTRE = complex(47.5, 32)
_PATCH_INTERIOR = np.s_[20:70, 16:80]

# The points that expressions move least, in outer eye corner distances from the eyes' midpoint: the
# eye corners, the temples, and the bridge, sides and tip of the nose.
_RIGID_OFFSETS = np.array([0.17, 0.52, 0.62 - 0.12j, 0.6 + 0.14j, 0.12 + 0.2j, 0.14 + 0.42j])
_RIGID_POINTS = _PATCH_EYE_CENTRE + PATCH_EYE_SPAN * np.concatenate(
    [_RIGID_OFFSETS, -_RIGID_OFFSETS.conj(), [0.04j, 0.3j]]
)

_TARGET_STD = 32.0
MIN_PATCH_STD = 0.5
"""Standard deviation, in grey levels, below which a patch is blank."""
_MAX_POINT_RESIDUAL = 0.75
"""Residual, as a fraction of the patch's mean absolute detail, from which a point is lost."""
_MAX_DISPLACEMENT = 10.0
"""Maximum distance, in patch pixels, between the initial and the measured pose."""
_CONVERGENCE_DISTANCE = 1.0
"""Flow is accurate only within this many patch pixels of its start, so it is iterated to that."""
_STOP_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.02)


@dataclass(frozen=True)
class PatchPose:
    """A head's 2D pose: the similarity ``z -> factor * z + shift`` from patch to frame."""

    factor: complex
    shift: complex

    @classmethod
    def from_landmarks(
        cls, points: np.ndarray, scheme: Scheme, *, ignore_yaw: bool = False
    ) -> PatchPose:
        """Compute the pose of a face from its landmarks.

        Parameters
        ----------
        points : ndarray of shape (n_points, 2 or 3)
            Landmarks in frame pixels.
        scheme : Scheme
            The scheme of `points`.
        ignore_yaw : bool
            Whether to use the observed eye line, without correcting its foreshortening.

        Returns
        -------
        PatchPose
        """
        eye_centre, eye_vector = map(complex, estimate_eye_line(points, scheme))
        if ignore_yaw:
            left, right = as_complex(scheme.points(points, EYE_CORNERS[::3])).tolist()
            eye_vector = right - left
        return cls(
            eye_vector / PATCH_EYE_SPAN,
            eye_centre - eye_vector / PATCH_EYE_SPAN * _PATCH_EYE_CENTRE,
        )

    def __add__(self, other: PatchPose) -> PatchPose:
        return PatchPose(self.factor + other.factor, self.shift + other.shift)

    def __sub__(self, other: PatchPose) -> PatchPose:
        return PatchPose(self.factor - other.factor, self.shift - other.shift)

    def to_frame(self, z: np.ndarray) -> np.ndarray:
        return self.factor * z + self.shift

    def to_patch(self, z: np.ndarray) -> np.ndarray:
        return (z - self.shift) / self.factor

    def get_feature_points(self) -> list[complex]:
        """Return the approximate frame positions of the pupils and the nose tip."""
        return [
            self.factor * (_PATCH_EYE_CENTRE + PATCH_EYE_SPAN * z) + self.shift
            for z in (-0.35, 0.35, 0.4j)
        ]

    def measure_distance(self, other: PatchPose) -> float:
        """Return a bound on the eye corners' and nose's shift to pose `other`, in patch pixels."""
        factor = other.factor - self.factor
        frame_distance = (
            abs(factor * _PATCH_EYE_CENTRE + other.shift - self.shift)
            + abs(factor) * PATCH_EYE_SPAN / 2
        )
        return frame_distance / abs(self.factor)


@dataclass(frozen=True)
class FaceRegion:
    """The grey region around a face, low-pass filtered for cropping, so the frame can be freed."""

    image: np.ndarray
    origin: complex
    stride: float
    """Pixel z of the image is pixel origin + stride z of the frame."""
    colour: FaceRegion | None = None
    """A subsampled BGR copy of the region, or None if the frame is grey."""

    @classmethod
    def from_frame(cls, frame: np.ndarray, pose: PatchPose, crop: Crop, scale: float) -> FaceRegion:
        """Extract a region that covers the flow patch and the crop at any head pitch.

        Parameters
        ----------
        frame : ndarray of uint8, shape (height, width[, 3])
            Grey or BGR.
        pose : PatchPose
            The pose of the face in `frame`.
        crop : Crop
            Crop geometry.
        scale : float
            Frame pixels per patch pixel, for which the low-pass filter is designed.

        Returns
        -------
        FaceRegion
        """
        span = crop.eye_span * WIDTH
        zoom = span / PATCH_EYE_SPAN
        half_width = max(zoom * _PATCH_SIZE[0], WIDTH + 0.4 * span) / 2
        above = crop.nose_height * HEIGHT + 0.15 * span
        below = max(
            zoom * (_PATCH_SIZE[1] - _PATCH_EYE_CENTRE.imag), (1 - crop.nose_height) * HEIGHT + span
        )
        if crop.rule == "whole_face":
            below += 0.25 * span
        factor = zoom / pose.factor
        shift = complex(half_width, above) - zoom * _PATCH_EYE_CENTRE - factor * pose.shift
        size = round(2 * half_width), round(above + below)
        transform = from_complex(factor, shift)
        image, to_image = extract_filtered_region(
            frame, transform, size, grey=True, downscale=scale / zoom
        )
        (inverse_stride, _, x), (_, _, y) = to_image.tolist()
        left, top, colour = round(-x / inverse_stride), round(-y / inverse_stride), None
        if frame.ndim == 3:
            height, width = (round(side / inverse_stride) for side in image.shape)
            colour_stride = max(1, int(CHROMA_SUBSAMPLING * scale / zoom))
            subsampled_rows = frame[top : top + height : colour_stride, left : left + width]
            columns = np.arange(0, subsampled_rows.shape[1], colour_stride)
            colour = cls(subsampled_rows.take(columns, axis=1), complex(left, top), colour_stride)
        return cls(
            image if image.base is None else image.copy(),
            complex(left, top),
            1 / inverse_stride,
            colour,
        )

    def sample(self, factor: complex, shift: complex, size: tuple[int, int]) -> np.ndarray:
        """Resample to `size` (width, height), with frame pixel z at ``factor * z + shift``."""
        a, b = factor * self.stride, factor * self.origin + shift
        matrix = np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag]])
        return resample_bilinear(self.image, matrix, size)


def extract_detail_patch(region: FaceRegion, pose: PatchPose) -> np.ndarray | None:
    """Extract the face patch without shading and exposure, which flow would mistake for motion.

    Parameters
    ----------
    region : FaceRegion
        The face's surroundings.
    pose : PatchPose
        The pose of the face in the frame.

    Returns
    -------
    ndarray of uint8, shape (120, 96) or None
        High-pass filtered and contrast-normalised around 128. None if the patch is blank.
    """
    patch = region.sample(1 / pose.factor, -pose.shift / pose.factor, _PATCH_SIZE)
    deviation = cv2.meanStdDev(patch[_PATCH_INTERIOR])[1].item()
    if deviation < MIN_PATCH_STD:
        return None
    gain = _TARGET_STD / deviation
    return cv2.addWeighted(patch, gain, cv2.blur(patch, (13, 13)), -gain, 128)


@dataclass(frozen=True)
class Motion:
    """The motion from a reference frame to another frame."""

    pose: PatchPose
    """The pose of the reference patch in the other frame."""
    deformation: np.ndarray
    """complex (carriers,): each carrier's displacement relative to the head, in patch pixels."""
    residual: float
    """The largest residual around a carrier, as a fraction of the patch's mean absolute detail."""


class FlowReference:
    """A fitted frame, relative to which the motion of later frames is measured.

    Parameters
    ----------
    patch : ndarray of uint8, shape (120, 96)
        Result of `extract_detail_patch`.
    carriers : array-like of complex
        Positions of the carrier landmarks, in patch pixels.
    """

    def __init__(self, patch: np.ndarray, carriers: Sequence[complex] | np.ndarray) -> None:
        self._patch = patch
        self._z = np.concatenate([_RIGID_POINTS, carriers])
        self._points = as_points(self._z).astype(np.float32)
        self._energy = abs(patch[_PATCH_INTERIOR] - np.float32(128)).mean()
        self._deformation = np.zeros(len(self._z), dtype=complex)

    def measure_motion(self, region: FaceRegion, initial_pose: PatchPose) -> Motion | None:
        """Measure the motion to another frame.

        Parameters
        ----------
        region : FaceRegion
            The face's surroundings in that frame.
        initial_pose : PatchPose
            The predicted pose in that frame.

        Returns
        -------
        Motion or None
            None if tracking fails.
        """
        pose = initial_pose
        for _ in range(4):
            motion = self._measure_once(region, pose)
            if motion is None or initial_pose.measure_distance(motion.pose) > _MAX_DISPLACEMENT:
                return None
            if pose.measure_distance(motion.pose) < _CONVERGENCE_DISTANCE:
                self._deformation[len(_RIGID_POINTS) :] = motion.deformation
                return motion
            pose = motion.pose
        return None

    def _measure_once(self, region: FaceRegion, initial_pose: PatchPose) -> Motion | None:
        patch = extract_detail_patch(region, initial_pose)
        if patch is None:
            return None
        tracked_points, status, errors = cv2.calcOpticalFlowPyrLK(
            self._patch,
            patch,
            self._points,
            as_points(self._z + self._deformation).astype(np.float32),
            winSize=(16, 12),
            maxLevel=1,
            criteria=_STOP_CRITERIA,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        w = tracked_points.view(np.complex64).ravel().astype(complex)
        is_tracked = status.ravel() > 0
        residuals = np.where(is_tracked, errors.ravel() / (self._energy + 1e-9), 1.0)
        rigid_count = len(_RIGID_POINTS)
        if np.count_nonzero(residuals[:rigid_count] < _MAX_POINT_RESIDUAL) < rigid_count / 2:
            return None
        factor, shift = _fit_robust_similarity(
            _RIGID_POINTS, w[:rigid_count], is_tracked[:rigid_count]
        )
        deformation = is_tracked * ((w - shift) / factor - self._z)
        pose = PatchPose(
            initial_pose.factor * factor, initial_pose.factor * shift + initial_pose.shift
        )
        return Motion(pose, deformation[rigid_count:], residuals[rigid_count:].max(initial=0.0))


def _fit_robust_similarity(
    z: np.ndarray, w: np.ndarray, is_valid: np.ndarray
) -> tuple[complex, complex]:
    """Fit a similarity from `z` to `w` by IRLS, which discounts points moved by an expression."""
    weights = is_valid.astype(float)
    factor, shift = fit_complex_similarity(z, w, weights)
    for _ in range(2):
        squared_errors = abs(factor * z + shift - w) ** 2
        median_squared_error = np.sort(squared_errors)[len(z) // 2] + 1e-4
        factor, shift = fit_complex_similarity(
            z, w, weights / (1 + squared_errors / (2 * median_squared_error)) ** 2
        )
    return complex(factor), complex(shift)
