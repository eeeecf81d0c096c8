"""Face cropping with the geometry of Zhao et al. (2017), stabilised and adapted to head pose."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from ferbench.core.clip import CHROMA_SHAPE, CHROMA_SUBSAMPLING, HEIGHT, WIDE_SIZE, WIDTH
from ferbench.core.config import Crop
from ferbench.faces.pose import estimate_eye_line
from ferbench.faces.schemes import EYE_CORNERS, Scheme
from ferbench.faces.tracking.flow import MIN_PATCH_STD
from ferbench.faces.tracking.frame_cache import FrameCache
from ferbench.faces.tracking.tracker import FITTED, TrackedFrame
from ferbench.io.transforms import (
    as_complex,
    compose_affine,
    from_complex,
    make_similarity,
    resample_bilinear,
    warp_image,
)

ANCHORS = (*EYE_CORNERS, "nose_tip")

WIDE_EYE_SPAN, _WIDE_EYE_HEIGHT = 0.38, 0.36
"""Outer eye corner distance and eye height in the wide crop, as fractions of its side."""
_SMOOTHING_SIGMA, _SMOOTHING_RADIUS = 15, 45
"""Gaussian window, in frames, over which anchors are averaged in head coordinates."""
_MAX_CORRECTION = 0.06
"""Maximum RMS shift of the anchors by stabilisation, in outer eye corner distances."""
_MIN_NOSE_DROP = 0.3
"""Nose tip offset below the eyes, in outer eye corner distances. Less means a raised head."""
_MARGIN = 1
"""Minimum distance, in crop pixels, between the crop's edge and the brows or lips."""
_POSE_MARGIN = 13
"""Additional vertical margin for a non-frontal face, whose landmarks are less accurate."""
_HOLD_FRAMES, _EASE_FRAMES = 120, 60
"""A frame's containment correction is held for `_HOLD_FRAMES` on each side, and smoothed over
`_EASE_FRAMES`."""
_CONTEXT_FRAMES = max(_SMOOTHING_RADIUS, _HOLD_FRAMES + _EASE_FRAMES)
_BATCH_SIZE = 128
_TO_CHROMA = 1 / CHROMA_SUBSAMPLING, (1 + 1j) * (0.5 / CHROMA_SUBSAMPLING - 0.5)
"""The factor and shift from the crop to its chroma."""


@dataclass
class CroppedFrame:
    """The crop, landmarks and transforms of one frame; see the fields of `Clip`."""

    index: int
    status: int
    points: np.ndarray
    confidence: float
    face: np.ndarray
    transform: np.ndarray
    wide_transform: np.ndarray
    fallback: int = 0
    chroma: np.ndarray | None = None


def _extract_chroma(bgr_image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(bgr_image, cv2.COLOR_BGR2YCrCb)[..., 1:]


def compute_paper_transform(anchors: np.ndarray, crop: Crop) -> tuple[np.ndarray, np.ndarray]:
    """Compute the frame-to-crop similarity of Zhao et al. (2017).

    The inner eye corners are level, the outer ones set the scale, the eyes' midpoint is at the
    horizontal centre, and the nose tip is at ``crop.nose_height``.

    Parameters
    ----------
    anchors : ndarray of complex, shape (n_frames, 5)
        The `ANCHORS`, in frame pixels.
    crop : Crop
        Crop geometry.

    Returns
    -------
    factor, shift : ndarray of complex, shape (n_frames,)
        The similarity ``z -> factor * z + shift``.
    """
    outer_left, inner_left, inner_right, outer_right, nose = anchors.T
    scale = crop.eye_span * WIDTH / abs(outer_right - outer_left)
    factor = scale * np.exp(-1j * np.angle(inner_right - inner_left))
    x = (WIDTH - 1) / 2 - (factor * anchors[:, :4].mean(axis=1)).real
    y = crop.nose_height * HEIGHT - 0.5 - (factor * nose).imag
    return factor, x + 1j * y


def compute_frontal_anchors(points: np.ndarray, scheme: Scheme) -> np.ndarray:
    """Compute crop anchors that compensate for head pose.

    A frontal face's anchors are unchanged. Those of a turned or raised face are moved so that the
    crop has the scale and roll that it would have for a frontal face.

    Parameters
    ----------
    points : ndarray of shape (n_frames, n_points, 2 or 3)
        Landmarks in frame pixels.
    scheme : Scheme
        The scheme of `points`.

    Returns
    -------
    ndarray of complex, shape (n_frames, 5)
        The `ANCHORS`.
    """
    anchors = as_complex(scheme.points(points, ANCHORS))
    eye_centre, eye_vector = (value[:, None] for value in estimate_eye_line(points, scheme))
    corners, observed_vector = anchors[:, :4] - eye_centre, anchors[:, 3:4] - anchors[:, :1]
    frontal_weight = np.clip(3 * abs(observed_vector / eye_vector) - 2, 0, 1)
    typical_corners = np.array([-0.5, -0.19, 0.19, 0.5])
    anchors[:, :4] = eye_centre + eye_vector * (
        frontal_weight * corners / observed_vector + (1 - frontal_weight) * typical_corners
    )
    nose_drop = ((anchors[:, 4:] - eye_centre) / eye_vector).imag
    anchors[:, 4:] += 1j * eye_vector * np.maximum(_MIN_NOSE_DROP - nose_drop, 0)
    return anchors


def _compute_obliqueness(anchors: np.ndarray) -> np.ndarray:
    """Return a score per frame, from 0 for a frontal nose tip position to 1 for one far from it."""
    nose_offset = (anchors[:, 4] - anchors[:, :4].mean(axis=1)) / (anchors[:, 3] - anchors[:, 0])
    yaw_score = (abs(nose_offset.real) - 0.12) / 0.05
    pitch_score = 1 - (nose_offset.imag - _MIN_NOSE_DROP) / 0.02
    return np.clip(np.maximum(yaw_score, pitch_score), 0, 1)


def compute_containment(
    crop_points: np.ndarray, frame_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the smallest zoom and shift that bring points inside the crop.

    There is no correction if the points are inside, and no zoom if a shift suffices. Both are held
    over neighbouring frames, so that the crop does not follow an opening mouth.

    Parameters
    ----------
    crop_points : ndarray of complex, shape (n_frames, n_points)
        Points in crop pixels.
    frame_indices : ndarray of shape (n_frames,)
        The index of each frame in the clip.

    Returns
    -------
    zoom : ndarray of shape (n_frames,)
        Scale factor, at most 1.
    shift : ndarray of complex, shape (n_frames,)
        Translation in crop pixels, applied after `zoom`.
    """
    frame_distances = abs(frame_indices[:, None] - frame_indices)
    is_held = frame_distances <= _HOLD_FRAMES
    ease_weights = np.maximum(_EASE_FRAMES + 1.0 - frame_distances, 0)

    def compute_smoothed_max(values: np.ndarray) -> np.ndarray:
        held = np.where(is_held, values.max(axis=1), -np.inf).max(axis=1)
        return ease_weights @ held / ease_weights.sum(axis=1)

    centre = complex(WIDTH - 1, HEIGHT - 1) / 2
    x, y = (crop_points - centre).real, (crop_points - centre).imag
    low = -np.array([compute_smoothed_max(-x), compute_smoothed_max(-y)])
    high = np.array([compute_smoothed_max(x), compute_smoothed_max(y)])
    half_extent = np.array([[centre.real], [centre.imag]]) - _MARGIN
    zoom = 1 / np.maximum(((high - low) / (2 * half_extent)).max(axis=0), 1)
    shift_x, shift_y = np.clip(0, -half_extent - zoom * low, half_extent - zoom * high)
    return zoom, (1 - zoom) * centre + shift_x + 1j * shift_y


def stabilize_anchors(anchors: np.ndarray, tracked_frames: list[TrackedFrame]) -> np.ndarray:
    """Remove landmark jitter from crop anchors while preserving head motion.

    The anchors are averaged in head coordinates, which optical flow provides and in which they
    should be constant. Both frames of a pair therefore get the same crop of the head.

    Parameters
    ----------
    anchors : ndarray of complex, shape (n_frames, 5)
        The `ANCHORS`, in frame pixels.
    tracked_frames : list[TrackedFrame]
        The tracker's output for the same frames.

    Returns
    -------
    ndarray of complex, shape (n_frames, 5)
    """
    factor = np.array([[tracked.head_pose.factor] for tracked in tracked_frames])
    shift = np.array([[tracked.head_pose.shift] for tracked in tracked_frames])
    frame_indices = np.array([tracked.index for tracked in tracked_frames])
    frame_distances = abs(frame_indices[:, None] - frame_indices)
    weights = np.exp(-0.5 * (frame_distances / _SMOOTHING_SIGMA) ** 2) * (
        frame_distances <= _SMOOTHING_RADIUS
    )
    head_anchors = (weights @ ((anchors - shift) / factor)) / weights.sum(axis=1, keepdims=True)
    correction = factor * head_anchors + shift - anchors
    relative_correction = np.sqrt((abs(correction) ** 2).mean(axis=1)) / abs(
        anchors[:, 3] - anchors[:, 0]
    )
    return (
        anchors
        + correction * (_MAX_CORRECTION / np.maximum(relative_correction, _MAX_CORRECTION))[:, None]
    )


def crop_tracked_frames(
    tracked_frames: Iterable[TrackedFrame], scheme: Scheme, crop: Crop
) -> Iterator[CroppedFrame]:
    """Crop a clip in batches with overlapping context for smoothing, so that memory is bounded.

    Parameters
    ----------
    tracked_frames : Iterable[TrackedFrame]
        The tracker's output, in frame order.
    scheme : Scheme
        The scheme of the landmarks.
    crop : Crop
        Crop geometry.

    Yields
    ------
    CroppedFrame
        One for each tracked frame.
    """
    window: list[TrackedFrame] = []
    batch_start = 0
    for tracked in tracked_frames:
        window.append(tracked)
        if len(window) == batch_start + _BATCH_SIZE + _CONTEXT_FRAMES:
            yield from _crop_window(
                window, range(batch_start, batch_start + _BATCH_SIZE), scheme, crop
            )
            context_count = min(batch_start + _BATCH_SIZE, _CONTEXT_FRAMES)
            window, batch_start = window[-context_count - _CONTEXT_FRAMES :], context_count
    if window:
        yield from _crop_window(window, range(batch_start, len(window)), scheme, crop)


def _crop_window(
    window: list[TrackedFrame], batch: range, scheme: Scheme, crop: Crop
) -> Iterator[CroppedFrame]:
    """Crop the frames at positions `batch` of `window`, using the others as context."""
    points = np.array([tracked.points for tracked in window], dtype=np.float32)
    is_whole_face = crop.rule == "whole_face"
    anchors = (
        compute_frontal_anchors(points, scheme)
        if is_whole_face
        else as_complex(scheme.points(points, ANCHORS))
    )
    anchors = stabilize_anchors(anchors, window) if crop.steady else anchors
    factor, shift = compute_paper_transform(anchors, crop)
    wide_factor = factor * (WIDE_EYE_SPAN * WIDE_SIZE) / (crop.eye_span * WIDTH)
    wide_eyes = complex((WIDE_SIZE - 1) / 2, _WIDE_EYE_HEIGHT * WIDE_SIZE)
    wide_transforms = from_complex(
        wide_factor, wide_eyes - wide_factor * anchors[:, :4].mean(axis=1)
    )
    if is_whole_face:
        crop_points = factor[:, None] * as_complex(points[:, scheme.expressive]) + shift[:, None]
        pose_margin = 1j * _POSE_MARGIN * _compute_obliqueness(anchors)[:, None]
        crop_points = np.hstack([crop_points - pose_margin, crop_points + pose_margin])
        zoom, offset = compute_containment(
            crop_points, np.array([tracked.index for tracked in window])
        )
        factor, shift = zoom * factor, zoom * shift + offset
    crop_transforms = from_complex(factor, shift)
    to_chroma = (_TO_CHROMA[0] * factor).tolist(), (_TO_CHROMA[0] * shift + _TO_CHROMA[1]).tolist()
    for i in batch:
        tracked = window[i]
        colour = tracked.region.colour
        face = tracked.region.sample(complex(factor[i]), complex(shift[i]), (WIDTH, HEIGHT))
        yield CroppedFrame(
            tracked.index,
            tracked.status,
            points[i].copy(),
            tracked.confidence,
            face,
            crop_transforms[i],
            wide_transforms[i],
            tracked.fallback,
            _extract_chroma(colour.sample(to_chroma[0][i], to_chroma[1][i], CHROMA_SHAPE[1::-1]))
            if colour
            else None,
        )


@lru_cache(maxsize=16)
def _compute_resize_transforms(
    height: int, width: int, preserve_aspect_ratio: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the transforms from a pre-cropped frame to the crop and to the wide crop."""
    centre = ((width - 1) / 2, (height - 1) / 2)
    to_wide = make_similarity(WIDE_SIZE / max(width, height), 0, centre, ((WIDE_SIZE - 1) / 2,) * 2)
    scale_x, scale_y = WIDTH / width, HEIGHT / height
    if not preserve_aspect_ratio:
        return np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2]]), to_wide
    to_crop = make_similarity(max(scale_x, scale_y), 0, centre, ((WIDTH - 1) / 2, (HEIGHT - 1) / 2))
    # Round to the clip's float32, so that a shard can reproduce the wide crop exactly.
    return to_crop, to_wide.astype(np.float32)


def resize_precropped_frames(
    cache: FrameCache, preserve_aspect_ratio: bool
) -> Iterator[CroppedFrame]:
    """Resize pre-cropped faces to the crop size.

    Parameters
    ----------
    cache : FrameCache
        The frames.
    preserve_aspect_ratio : bool
        If True, scale every frame uniformly to cover the crop, and discard the excess. If False,
        stretch each frame, and skip blank ones.

    Yields
    ------
    CroppedFrame
        With no landmarks.
    """
    index = 0
    while (frame := cache.get(index)) is not None:
        transform, to_wide = _compute_resize_transforms(*frame.shape[:2], preserve_aspect_ratio)
        face = warp_image(frame, transform, (WIDTH, HEIGHT), grey=True)
        if preserve_aspect_ratio or face.std() >= MIN_PATCH_STD:
            cropped = CroppedFrame(index, FITTED, np.empty((0, 2)), 1.0, face, transform, to_wide)
            if frame.ndim == 3:
                to_chroma = compose_affine(from_complex(*_TO_CHROMA), transform)
                cropped.chroma = _extract_chroma(
                    resample_bilinear(frame, to_chroma, CHROMA_SHAPE[1::-1])
                )
            yield cropped
        index += 1
