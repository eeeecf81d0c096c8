"""Tracking of one face through a clip: full fits on keyframes, and optical flow between them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ferbench.core.clip import STATUSES
from ferbench.core.config import Crop
from ferbench.faces.aligners.landmarker import Fit, Landmarker, fit_or_fall_back
from ferbench.faces.schemes import SCHEMES
from ferbench.faces.tracking.flow import (
    PATCH_EYE_SPAN,
    FaceRegion,
    FlowReference,
    Motion,
    PatchPose,
    extract_detail_patch,
)
from ferbench.faces.tracking.frame_cache import FrameCache
from ferbench.io.transforms import as_complex, as_points

FITTED, CARRIED, FILLED = map(STATUSES.index, ("fitted", "carried", "filled"))

_MAX_CARRIED_FRAMES = 7
"""Maximum number of frames between two fits."""
_MAX_DEFORMATION = 1.2
"""RMS displacement of the carriers, in patch pixels, above which a frame is fitted."""
_MAX_RESIDUAL = 1.2
"""`Motion.residual` above which a frame is fitted, as after a blink or when the lips part."""
_MAX_POSE_DISTANCE = 5.0
"""Disagreement of flow and landmarks, in patch pixels, above which the landmarks are used."""
_ZERO_VELOCITY = PatchPose(0, 0)
_MAX_SIZE_RATIO = 1.5
"""A face whose size differs from the tracked one's by this factor is another person's."""


@dataclass
class TrackedFrame:
    """One frame in which the face was found."""

    index: int
    status: int
    points: np.ndarray
    confidence: float
    head_pose: PatchPose
    """Similarity from head coordinates, which are the same throughout the clip, to this frame."""
    region: FaceRegion
    fallback: int = 0


class _Keyframe:
    """The latest fitted frame."""

    def __init__(self, tracked: TrackedFrame, pose: PatchPose, reference: FlowReference) -> None:
        self.tracked, self.pose, self.reference = tracked, pose, reference
        self.shape = pose.to_patch(as_complex(tracked.points))

    def compute_head_pose(self, pose: PatchPose) -> PatchPose:
        """Return the head pose of a frame in which this keyframe's patch has pose `pose`."""
        factor, head_pose = pose.factor / self.pose.factor, self.tracked.head_pose
        return PatchPose(
            factor * head_pose.factor, factor * (head_pose.shift - self.pose.shift) + pose.shift
        )


class Tracker:
    """Tracks one face through a clip.

    Parameters
    ----------
    aligner : Landmarker
        Fits the keyframes.
    known_fits : dict of int to Fit
        Existing fits by frame index. The earliest identifies the face.
    required_indices : collection of int
        Frames that must get a full fit.
    crop : Crop
        Crop geometry, which determines the region kept of each frame.
    """

    def __init__(
        self,
        aligner: Landmarker,
        known_fits: dict[int, Fit],
        required_indices: Collection[int],
        crop: Crop,
    ) -> None:
        self.aligner = aligner
        self.known_fits = known_fits
        self.required_indices = required_indices
        self.crop = crop
        self.first_fit = known_fits[min(known_fits)]
        self.scheme, self.last_points = SCHEMES[self.first_fit.scheme], self.first_fit.points
        self.carriers = list(aligner.carriers)
        self.keyframe: _Keyframe | None = None
        self.keyframe_image: np.ndarray | None = None
        self.pending_frames: list[TrackedFrame] = []
        self.pose: PatchPose | None = None
        """Pose of the keyframe's patch in the previous frame, or None if tracking was lost."""
        self.velocity = _ZERO_VELOCITY
        self.filter_scale = 0.0
        self.lost_frame_count = 0

    @cached_property
    def carrier_weights(self) -> np.ndarray:
        """Weights (n_points, n_carriers) that interpolate carrier motion to all landmarks."""
        z = self._compute_pose(self.first_fit.points).to_patch(as_complex(self.first_fit.points))
        closeness = (abs(z[:, None] - z[self.carriers]) ** 2 + 1) ** -2
        # The rest of the head is rigid, which damps landmarks that are far from every carrier.
        rigid_weight = (0.25 * PATCH_EYE_SPAN) ** -4
        return (closeness / (closeness.sum(axis=1, keepdims=True) + rigid_weight)).astype(complex)

    def track_frames(self, cache: FrameCache) -> Iterator[TrackedFrame]:
        """Yield the frames of `cache` that contain the face, in order."""
        index, frame = 0, cache.get(0)
        while frame is not None:
            next_frame = cache.get(index + 1)
            is_fit_required = (
                next_frame is None or index in self.required_indices or index in self.known_fits
            )
            yield from self._process_frame(index, frame, is_fit_required)
            index, frame = index + 1, next_frame

    def _process_frame(
        self, index: int, frame: np.ndarray, is_fit_required: bool
    ) -> list[TrackedFrame]:
        """Process one frame, and return the tracked frames that are final as a result."""
        keyframe, motion, region = self.keyframe, None, None
        if keyframe and self.pose and self.carriers:
            predicted_pose = self.pose + self.velocity
            region = self._extract_region(frame, predicted_pose)
            motion = keyframe.reference.measure_motion(region, predicted_pose)
            if motion and predicted_pose.measure_distance(motion.pose) > _MAX_POSE_DISTANCE:
                region = self._extract_region(frame, motion.pose)
            self.velocity = motion.pose - self.pose if motion else _ZERO_VELOCITY
            if motion:
                self.pose = motion.pose
                self.last_points = self._propagate_landmarks(keyframe, motion)
                if not (is_fit_required or self._should_refit(motion)):
                    head_pose = keyframe.compute_head_pose(motion.pose)
                    confidence = keyframe.tracked.confidence
                    self.pending_frames.append(
                        TrackedFrame(
                            index,
                            CARRIED,
                            self.last_points,
                            confidence,
                            head_pose,
                            region,
                            keyframe.tracked.fallback,
                        )
                    )
                    return []
        finished, self.pending_frames, predicted_points = self.pending_frames, [], self.last_points
        fit = self.known_fits.get(index) or self._fit_frame(index, frame)
        tracked = self._make_keyframe(index, frame, fit, motion, region) if fit else None
        if tracked is None:
            self.pose = None
            self.velocity = _ZERO_VELOCITY
            self.lost_frame_count += 1
            return finished
        has_same_fallback = keyframe and keyframe.tracked.fallback == tracked.fallback
        if has_same_fallback and motion and motion.residual <= _MAX_RESIDUAL:
            # Distribute the accumulated drift of optical flow linearly over the carried frames.
            for number, earlier in enumerate(finished, 1):
                earlier.points += (tracked.points - predicted_points) * (
                    number / (len(finished) + 1)
                )
        return [*finished, tracked]

    def _compute_pose(self, points: np.ndarray) -> PatchPose:
        return PatchPose.from_landmarks(points, self.scheme, ignore_yaw=self.crop.rule == "paper")

    def _extract_region(self, frame: np.ndarray, pose: PatchPose) -> FaceRegion:
        # Keep the low-pass filter until the face size changes clearly: flow reads flicker as
        # motion.
        if not 0.85 < self.filter_scale / abs(pose.factor) < 1.18:
            self.filter_scale = abs(pose.factor)
        return FaceRegion.from_frame(frame, pose, self.crop, self.filter_scale)

    def _should_refit(self, motion: Motion) -> bool:
        return (
            len(self.pending_frames) >= _MAX_CARRIED_FRAMES
            or motion.residual > _MAX_RESIDUAL
            or np.vdot(motion.deformation, motion.deformation).real
            > _MAX_DEFORMATION**2 * len(self.carriers)
        )

    def _propagate_landmarks(self, keyframe: _Keyframe, motion: Motion) -> np.ndarray:
        # The product scales depth; x and y are overwritten below.
        points = keyframe.tracked.points * abs(motion.pose.factor / keyframe.pose.factor)
        points[:, :2] = as_points(
            motion.pose.to_frame(keyframe.shape + self.carrier_weights @ motion.deformation)
        )
        return points

    def _fit_frame(self, index: int, frame: np.ndarray) -> Fit | None:
        fit = fit_or_fall_back(self.aligner, frame, index, self.last_points)
        if not self.aligner.searches or (fit and self._is_same_person(fit)):
            return fit
        # A full-frame search is expensive, so back off exponentially, up to every 32nd frame.
        if self.lost_frame_count & (self.lost_frame_count - 1) and self.lost_frame_count % 32:
            return None
        fit = fit_or_fall_back(self.aligner, frame, index, None)
        return fit if fit and self._is_same_person(fit) else None

    def _is_same_person(self, fit: Fit) -> bool:
        last_pose = PatchPose.from_landmarks(self.last_points, self.scheme)
        new_pose = PatchPose.from_landmarks(fit.points, self.scheme)
        if not 1 / _MAX_SIZE_RATIO < abs(new_pose.factor / last_pose.factor) < _MAX_SIZE_RATIO:
            return False
        if last_pose.measure_distance(new_pose) < PATCH_EYE_SPAN:
            return True
        if self.keyframe is None or self.keyframe_image is None:
            return False
        # After a jump, reject the fit if a different face was already at its position in the
        # keyframe.
        other_fit = fit_or_fall_back(
            self.aligner, self.keyframe_image, self.keyframe.tracked.index, fit.points
        )
        return (
            other_fit is None
            or self.keyframe.pose.measure_distance(self._compute_pose(other_fit.points))
            < PATCH_EYE_SPAN
        )

    def _make_keyframe(
        self,
        index: int,
        frame: np.ndarray,
        fit: Fit,
        motion: Motion | None,
        region: FaceRegion | None,
    ) -> TrackedFrame | None:
        pose = PatchPose.from_landmarks(fit.points, self.scheme)
        if not is_usable_pose(pose, frame):
            return None
        if self.crop.rule == "paper":
            pose = self._compute_pose(fit.points)
        if not (region and motion and pose.measure_distance(motion.pose) <= _MAX_POSE_DISTANCE):
            region, motion = self._extract_region(frame, pose), None
        patch = extract_detail_patch(region, pose)
        if patch is None:
            return None
        head_pose = pose
        if self.keyframe:
            motion = motion or self.keyframe.reference.measure_motion(region, pose)
            is_consistent = motion and pose.measure_distance(motion.pose) <= _MAX_POSE_DISTANCE
            head_pose = self.keyframe.compute_head_pose(
                motion.pose if motion and is_consistent else pose
            )
        tracked = TrackedFrame(
            index, FITTED, fit.points, fit.confidence, head_pose, region, fit.fallback
        )
        carriers = pose.to_patch(as_complex(fit.points[self.carriers]))
        self.keyframe = _Keyframe(tracked, pose, FlowReference(patch, carriers))
        self.keyframe_image = frame
        self.last_points, self.pose, self.lost_frame_count = fit.points, pose, 0
        return tracked


MIN_EYE_SPAN = 12
"""Minimum outer eye corner distance in pixels, that of a face about 20 pixels wide."""


def is_usable_pose(pose: PatchPose, frame: np.ndarray) -> bool:
    """Return whether a face has a croppable size, and its eyes and nose are inside `frame`."""
    height, width = frame.shape[:2]
    return MIN_EYE_SPAN <= abs(pose.factor) * PATCH_EYE_SPAN < 2 * max(width, height) and all(
        0 <= z.real < width and 0 <= z.imag < height for z in pose.get_feature_points()
    )
