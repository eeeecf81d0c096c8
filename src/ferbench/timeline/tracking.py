"""Tracking one face across steps, and detecting a face again after the track is lost."""

import contextlib

import cv2
import numpy as np

from ferbench.core.clip import Clip
from ferbench.core.config import Crop
from ferbench.core.errors import SampleError
from ferbench.faces.aligners.landmarker import Landmarker
from ferbench.faces.tracking.first_detection import Framing, detect_first_face
from ferbench.faces.tracking.frame_cache import FrameCache
from ferbench.timeline.excerpts import make_excerpt_aligner

_FAST_SEARCH_SIDE = 320
"""A frame's longer side in a fast search, in pixels. On 720p it takes a tenth of the work."""
_FAST_SEARCH_MIN_FACE = 48
"""A fast search never downscales the last seen face below this size in pixels."""
_FULL_SEARCH_INTERVAL = 32
"""The maximum number of steps without a face between full-size searches, which back off to it."""
_LARGER_FACE_INTERVAL = 8
"""The number of steps with a face between fast searches for a larger face."""
_LARGER_FACE_RATIO = 1.3
_THUMBNAIL_SIDE, _CHANGE_THRESHOLD = 80, 8
"""The scene has changed if any pixel of a thumbnail of this size differs by this many levels."""


class FaceTracker:
    """Tracks and aligns one face through the steps of a recording.

    Parameters
    ----------
    aligner : Landmarker
        An aligner that has been started on the recording.
    crop : Crop
        The geometry of the aligned faces.
    rotation : int | None
        Degrees clockwise, or None to detect it.
    view : str
        "full", "left", "right", or "two" to search both halves.
    """

    def __init__(self, aligner: Landmarker, crop: Crop, rotation: int | None, view: str) -> None:
        self._aligner, self._crop = aligner, crop
        self._rotations = [0, 90, 270, 180] if rotation is None else [rotation]
        self._views = ["left", "right"] if view == "two" and aligner.searches else [view]
        self._framing = Framing(self._rotations[0], self._views[0])
        self._last_landmarks: np.ndarray | None = None
        self._steps_tracked = self._steps_lost = 0
        self._faceless_thumbnails: dict[bool, np.ndarray] = {}
        """The latest thumbnails in which a full search (True) and any search (False) failed."""
        self.track_id = 0
        """Incremented whenever the face may differ from that of the previous step."""

    def track_step(self, frames: list[np.ndarray], first_index: int) -> Clip | None:
        """Align the frames of one step, and update the track.

        Parameters
        ----------
        frames : list[np.ndarray]
            Consecutive uint8 frames, greyscale or BGR.
        first_index : int
            The index of ``frames[0]`` in the recording.

        Returns
        -------
        Clip | None
            None if there is no face.
        """
        middle_frame = frames[len(frames) // 2]
        if (
            self._aligner.searches
            and self._steps_tracked
            and not self._steps_tracked % _LARGER_FACE_INTERVAL
        ):
            self._detect_face(
                middle_frame,
                is_full_search=False,
                min_size=_LARGER_FACE_RATIO * _get_face_size(self._last_landmarks),
            )
        clip = self.align_near_last_face(frames, first_index) if self._steps_tracked else None
        clip = clip or self._recover_track(frames, first_index)
        if clip is None:
            self._steps_tracked, self._steps_lost, self.track_id = (
                0,
                self._steps_lost + 1,
                self.track_id + 1,
            )
            return None
        self._steps_tracked, self._steps_lost = self._steps_tracked + 1, 0
        self._last_landmarks, self._faceless_thumbnails = clip.landmarks[clip.apex], {}
        return clip

    def align_near_last_face(self, frames: list[np.ndarray], first_index: int) -> Clip | None:
        """Align as `track_step` does, but only at the last known position and with no update."""
        if self._last_landmarks is not None or not self._aligner.searches:
            with contextlib.suppress(SampleError):
                aligner = make_excerpt_aligner(self._aligner, first_index, self._last_landmarks)
                return aligner.align_excerpt(
                    frames, self._crop, self._framing.rotation, self._framing.view
                )
        return None

    def _recover_track(self, frames: list[np.ndarray], first_index: int) -> Clip | None:
        """Search for a face. Failed searches cost the most, so an unchanged scene is skipped."""
        if not self._aligner.searches:
            return self.align_near_last_face(frames, first_index)
        middle_frame, steps_lost = frames[len(frames) // 2], self._steps_lost
        is_full_search = not (steps_lost & (steps_lost - 1) and steps_lost % _FULL_SEARCH_INTERVAL)
        thumbnail = _downscale_frame(
            middle_frame[::4, ::4], _THUMBNAIL_SIDE / max(middle_frame[::4, ::4].shape)
        )
        faceless = self._faceless_thumbnails.get(is_full_search, np.empty(0))
        if (
            faceless.shape == thumbnail.shape
            and cv2.absdiff(faceless, thumbnail).max() < _CHANGE_THRESHOLD
        ):
            return None
        if steps_lost and (clip := self.align_near_last_face(frames, first_index)):
            return clip
        if self._detect_face(middle_frame, is_full_search):
            return self.align_near_last_face(frames, first_index)
        self._faceless_thumbnails |= {False: thumbnail, is_full_search: thumbnail}
        return None

    def _detect_face(self, frame: np.ndarray, is_full_search: bool, min_size: float = 0) -> bool:
        """Start a track on the frame's largest face, if it is larger than ``min_size`` pixels."""
        scale = 1.0 if is_full_search else _FAST_SEARCH_SIDE / max(frame.shape)
        if self._last_landmarks is not None and not min_size:
            scale = max(scale, _FAST_SEARCH_MIN_FACE / _get_face_size(self._last_landmarks))
        rotations = self._rotations if is_full_search else self._rotations[:1]
        try:
            detection = detect_first_face(
                FrameCache([_downscale_frame(frame, scale)], (), 0),
                self._aligner,
                rotations,
                self._views,
            )
        except SampleError:
            return False
        points = detection.fit.points / min(scale, 1)
        if _get_face_size(points) <= min_size:
            return False
        self._last_landmarks, self._framing, self.track_id = (
            points,
            detection.framing,
            self.track_id + 1,
        )
        self._rotations, self._views = [detection.framing.rotation], [detection.framing.view]
        return True


def _downscale_frame(frame: np.ndarray, scale: float) -> np.ndarray:
    size = [max(round(side * scale), 1) for side in frame.shape[1::-1]]
    return cv2.resize(frame, size, interpolation=cv2.INTER_AREA) if scale < 1 else frame


def _get_face_size(points: np.ndarray | None) -> float:
    return 0.0 if points is None else float(np.ptp(points[:, :2], axis=0).max())
