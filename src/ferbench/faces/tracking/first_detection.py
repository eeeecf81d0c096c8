"""Initial face detection: its frame, the frame's rotation, and the half that contains the face."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ferbench.core.errors import SampleError
from ferbench.faces.aligners.landmarker import Fit, Landmarker, Searcher
from ferbench.faces.schemes import NONE, SCHEMES
from ferbench.faces.tracking.flow import PATCH_EYE_SPAN, PatchPose
from ferbench.faces.tracking.frame_cache import FrameCache
from ferbench.faces.tracking.tracker import MIN_EYE_SPAN, is_usable_pose
from ferbench.io.frames import rotate_and_crop_view
from ferbench.io.transforms import as_complex

_MAX_ROLL_DEGREES = 50
"""Absolute roll below which a face counts as upright."""
_ACCEPT_CONFIDENCE, _THUMBNAIL_ACCEPT_CONFIDENCE = 0.85, 0.5
"""Confidence at which no further rotation is tried. Blur lowers a thumbnail's confidence."""
_MAX_THUMBNAIL_SIZE = 112
"""In pixels. The images of FER2013 and RAF-DB are no larger."""
_OVERRIDE_CONFIDENCE = 0.6
"""Confidence that a fit of a rotated frame needs to override an unrotated fallback fit."""
_MIN_SIZE_RATIO = 1.3
"""Factor by which a face must be larger than the current one to replace it."""
_BYSTANDER_SPAN_FRACTION = 1 / 8
"""A face whose eyes span less of the frame's shorter side may be a bystander's."""


@dataclass(frozen=True)
class Framing:
    """A clockwise rotation in degrees, followed by the selection of a half or the full frame."""

    rotation: int = 0
    view: str = "full"

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        return rotate_and_crop_view(frame, self.rotation, self.view)


@dataclass(frozen=True)
class Detection:
    """A fit of frame `index`, in the coordinates of the frame after `framing`."""

    index: int
    framing: Framing
    fit: Fit

    @property
    def pose(self) -> PatchPose:
        return PatchPose.from_landmarks(self.fit.points, SCHEMES[self.fit.scheme])

    @property
    def roll(self) -> float:
        """Degrees clockwise."""
        return float(np.angle(self.pose.factor, deg=True))

    @property
    def yaw(self) -> float:
        """Absolute lateral nose offset from the eyes' midpoint, in outer corner distances."""
        scheme = SCHEMES[self.fit.scheme]
        points = scheme.points(self.fit.points, ("left_outer", "right_outer", "nose_tip"))
        left, right, nose = as_complex(points)
        return abs(((nose - (left + right) / 2) / (right - left)).real)


def detect_first_face(
    cache: FrameCache, aligner: Landmarker, rotations: list[int], views: list[str]
) -> Detection:
    """Find the face to track, and the rotation and view in which it is upright and frontal.

    Parameters
    ----------
    cache : FrameCache
        The frames.
    aligner : Landmarker
        Fits the landmarks.
    rotations : list[int]
        Candidate clockwise rotations in degrees, the most likely first.
    views : list[str]
        Candidates among "full", "left" and "right".

    Returns
    -------
    Detection

    Raises
    ------
    SampleError
        If there are no frames, or no usable face in those probed.
    """
    best, has_small_face = None, False
    for index, frame in _iter_probe_frames(cache, sparse=aligner.searches):
        if best and index > max(4 * best.index, 4):
            break
        if best:
            rotations, views = [best.framing.rotation], [best.framing.view]
        detection = _detect_in_frame(frame, index, aligner, rotations, views)
        if detection is None:
            continue
        if detection.fit.scheme == NONE.name:
            return detection
        framed_image, size = detection.framing(frame), abs(detection.pose.factor)
        if not is_usable_pose(detection.pose, framed_image):
            has_small_face |= size * PATCH_EYE_SPAN < MIN_EYE_SPAN
            continue
        if best is None or size > _MIN_SIZE_RATIO * abs(best.pose.factor):
            best = detection
        if not aligner.searches or size * PATCH_EYE_SPAN > _BYSTANDER_SPAN_FRACTION * min(
            framed_image.shape[:2]
        ):
            break
    if best:
        return best
    if cache.length == 0:
        raise SampleError("it has no frames")
    if has_small_face:
        raise SampleError(f"the face is too small: its eyes span under {MIN_EYE_SPAN} pixels")
    if not aligner.searches:
        raise SampleError("no face: its landmarks lie outside the image")
    raise SampleError("no face found: there is none, or it is hidden or too small to be seen")


def _iter_probe_frames(cache: FrameCache, sparse: bool) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (index, frame) for all frames or, if `sparse`, for 0, 1, 2, 4, 8, ... and the last.

    Sparse probing limits the number of failed searches, which are the most expensive.
    """
    index = last = 0
    while (frame := cache.get(index)) is not None:
        yield index, frame
        last, index = index, max(index + 1, 2 * index if sparse else 0)
    if cache.length and cache.length - 1 > last:
        yield cache.length - 1, cache[cache.length - 1]


def _detect_in_frame(
    frame: np.ndarray, index: int, aligner: Landmarker, rotations: list[int], views: list[str]
) -> Detection | None:
    """Return the best detection in one frame over `rotations` and `views`, or None."""
    candidates, untried = [], list(rotations)
    likely_rotations = {rotations[0]}
    while untried:
        rotation, detections = untried.pop(0), []
        for view in views:
            framing = Framing(rotation, view)
            if fit := _search_frame(framing(frame), index, aligner, rotation in likely_rotations):
                detections.append(Detection(index, framing, fit))
        if len(rotations) > 1:
            # The roll of a detected face indicates which rotation to try next.
            likely_rotations = {
                (rotation - 90 * round(detection.roll / 90)) % 360 for detection in detections
            }
            untried.sort(key=lambda other: other not in likely_rotations)
            detections = [
                detection for detection in detections if abs(detection.roll) < _MAX_ROLL_DEGREES
            ]
        if detections:
            frontal = (
                min(detections, key=lambda detection: (detection.fit.fallback, detection.yaw))
                if detections[1:]
                else detections[0]
            )
            candidates.append(frontal)
            if frontal.fit.confidence >= (
                _THUMBNAIL_ACCEPT_CONFIDENCE
                if max(frame.shape) <= _MAX_THUMBNAIL_SIZE
                else _ACCEPT_CONFIDENCE
            ):
                break

    def get_selection_key(detection: Detection) -> float:
        is_unrotated_fallback = (
            detection.fit.fallback and detection.framing.rotation == rotations[0]
        )
        return _OVERRIDE_CONFIDENCE if is_unrotated_fallback else detection.fit.confidence

    return max(candidates, key=get_selection_key, default=None)


def _search_frame(
    frame: np.ndarray, index: int, aligner: Landmarker, is_likely_upright: bool
) -> Fit | None:
    """Fit the largest face, with fallback fits only if the frame is likely to be upright.

    Every additional rotation is another opportunity for a false positive.
    """
    if not isinstance(aligner, Searcher):
        return aligner.fit(frame, index, None)
    if not is_likely_upright:
        return aligner.glance(frame)
    fit = aligner.fit(frame, index, None)
    size = (
        abs(PatchPose.from_landmarks(fit.points, SCHEMES[fit.scheme]).factor) * PATCH_EYE_SPAN
        if fit
        else 0
    )
    return aligner.fall_back(frame, _MIN_SIZE_RATIO * size) or fit
