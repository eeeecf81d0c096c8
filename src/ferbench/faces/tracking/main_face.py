"""Selection of the face to track, over the entire clip.

The first detected face is tracked first. A face that is visible for over half of a clip is in one
of the cache's two checkpoint frames, so only those are searched for another candidate. The clip is
decoded again only if there is one.
"""

from collections.abc import Callable

import numpy as np

from ferbench.faces.aligners.landmarker import Fit, Landmarker, Searcher
from ferbench.faces.crops import CroppedFrame
from ferbench.faces.pose import estimate_eye_line
from ferbench.faces.schemes import Scheme
from ferbench.faces.tracking.flow import PatchPose
from ferbench.faces.tracking.frame_cache import FrameCache
from ferbench.faces.tracking.tracker import is_usable_pose

_MIN_PROMINENCE_RATIO = 1.1
"""Factor by which a candidate's prominence must exceed that of the current track."""
_CORNER_WEIGHT = 0.8
"""Weight of the size of a face in a corner of the image, relative to one at the centre."""
_MAX_PROMINENCE_FRAMES = 64
"""A track's prominence is the median over at most this many of its frames."""


def select_main_face(
    track: list[CroppedFrame],
    track_face: Callable[[dict[int, Fit]], list[CroppedFrame]],
    cache: FrameCache,
    aligner: Landmarker,
    scheme: Scheme,
    frame_range: range | None,
) -> list[CroppedFrame]:
    """Select the track of the main face.

    That is the most prominent face among those visible in over half of `frame_range` or, if there
    is none, the face visible in the most frames.

    Parameters
    ----------
    track : list[CroppedFrame]
        The track of the first detected face.
    track_face : callable
        Tracks another face, given a fit of it keyed by frame index.
    cache : FrameCache
        The frames, already read to the end.
    aligner : Landmarker
        Searches for other faces.
    scheme : Scheme
        The scheme of the landmarks.
    frame_range : range or None
        The frames in which visibility is counted, or None for all.

    Returns
    -------
    list[CroppedFrame]
        `track`, or the track of a better face.
    """
    length = cache.length or 0
    probe_indices = (
        [get_middle_index(frame_range)] if frame_range else cache.get_checkpoint_indices()
    )
    frames = {index: cache[index] for index in probe_indices if index < length}
    scored_range = frame_range or range(length)

    def score_track(
        candidate_track: list[CroppedFrame], frame_shape: tuple[int, ...]
    ) -> tuple[float, float]:
        landmarks = [cropped.points for cropped in candidate_track if cropped.index in scored_range]
        if 2 * len(landmarks) <= len(scored_range):
            return len(landmarks) / len(scored_range), 0.0
        return 1.0, _compute_prominence(
            np.array(landmarks[:: 1 + len(landmarks) // _MAX_PROMINENCE_FRAMES]),
            scheme,
            frame_shape,
        )

    tracks = [track]
    for index, frame in frames.items():
        coverage, prominence = score_track(track, frame.shape)
        tracked_landmarks = [
            cropped.points
            for candidate_track in tracks
            for cropped in candidate_track
            if cropped.index == index
        ]
        if isinstance(aligner, Searcher):
            candidate = aligner.other_face(frame, tracked_landmarks, prominence)
        else:
            candidate = aligner.fit(frame, index, None)
        if candidate is None or not is_usable_pose(
            PatchPose.from_landmarks(candidate.points, scheme), frame
        ):
            continue
        eye_centre, eye_vector = estimate_eye_line(candidate.points, scheme)
        if any(
            abs(estimate_eye_line(points, scheme)[0] - eye_centre) < abs(eye_vector) / 2
            for points in tracked_landmarks
        ):
            continue
        if _compute_prominence(candidate.points, scheme, frame.shape) <= prominence:
            continue
        tracks.append(track_face({index: candidate}))
        if score_track(tracks[-1], frame.shape) > (coverage, _MIN_PROMINENCE_RATIO * prominence):
            track = tracks[-1]
    return track


def get_middle_index(frame_range: range) -> int:
    """Return the middle element of `frame_range`."""
    return frame_range[len(frame_range) // 2]


def _compute_prominence(points: np.ndarray, scheme: Scheme, frame_shape: tuple[int, ...]) -> float:
    """Return the median outer eye corner distance in pixels, discounted away from the centre."""
    eye_centre, eye_vector = estimate_eye_line(points, scheme)
    centre = complex(frame_shape[1], frame_shape[0]) / 2
    return float(
        np.median(abs(eye_vector) * (1 - (1 - _CORNER_WEIGHT) * abs(eye_centre / centre - 1)))
    )
