"""Building each step's model input: a clip of the same kind as the model's training clips."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np

from ferbench.core.clip import Clip
from ferbench.faces.onset_apex import compute_clip_changes
from ferbench.timeline.tracking import FaceTracker
from ferbench.timeline.windows import Step

_SPEECH_SECONDS = 2.0
_MAX_RISE_FRAMES = 32
_MIN_SHOT_CORRELATION = 0.9
"""Crops of consecutive frames with a lower correlation belong to different shots."""


@dataclasses.dataclass(frozen=True)
class TrainingProfile:
    """The kind of clips that a model was trained on."""

    is_speech: bool
    max_frames: int
    """The maximum number of frames in a clip: 1 for still images, 2 for pairs."""
    uses_all_frames: bool
    """Whether the model uses every frame of a clip. If not, one frame per step is aligned."""


def iter_clips(
    steps: Iterable[tuple[Step, list[np.ndarray]]], tracker: FaceTracker, profile: TrainingProfile
) -> Iterator[tuple[Step, Clip | None]]:
    """Align the frames of each step, and assemble the clip to classify.

    Parameters
    ----------
    steps : Iterable[tuple[Step, list[np.ndarray]]]
        Each step with its uint8 frames, from `Steps`.
    tracker : Follower
        Finds and aligns the face.
    profile : Training
        Selects the clip: one frame, the last `_SPEECH_SECONDS` of speech, or the expression's
        rise since the start of the track.

    Yields
    ------
    tuple[Step, Clip | None]
        Each step with its clip, or with None if it has no face.
    """
    uses_stills = profile.max_frames <= 1
    track_id, recent, rise = -1, list[tuple[float, Clip]](), None
    for step, frames in steps:
        index = len(frames) // 2 if uses_stills or profile.is_speech else len(frames) - 1
        if profile.uses_all_frames:
            clip = tracker.track_step(frames, step.first_index)
        else:
            clip = tracker.track_step([frames[index]], step.first_index + index)
        if clip is None:
            yield step, None
            continue
        if track_id != tracker.track_id:
            track_id, recent, rise = tracker.track_id, [], None
        if uses_stills:
            yield step, dataclasses.replace(clip, has_apex=True)
        elif profile.is_speech:
            start_time = step.end - _SPEECH_SECONDS - (step.end - step.start) / 2
            recent = [*(entry for entry in recent if entry[0] > start_time), (step.start, clip)]
            yield step, _concatenate_clips([clip for _, clip in recent])
        else:
            if rise is None and not profile.uses_all_frames:
                rise = tracker.align_near_last_face(frames[:1], step.first_index)
            joined = _concatenate_clips([rise, clip] if rise else [clip])
            rise = _select_rise_frames(joined, min(profile.max_frames, _MAX_RISE_FRAMES))
            yield step, rise
            if profile.uses_all_frames and _has_shot_change(joined.volume[-len(clip.motion) - 1 :]):
                rise = None


def _concatenate_frames(parts: list[tuple[Clip, np.ndarray]]) -> Clip:
    """Concatenate the indexed frames of each clip, with the onset first and the apex last."""
    first, last = parts[0][0], parts[-1][0]
    fallbacks = [clip.fallback(frame) for clip, frames in parts for frame in frames]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(clip, name)[frames] for clip, frames in parts])
        for name in ("volume", "landmarks", "transforms", "status")
    }
    return dataclasses.replace(
        last,
        **arrays,
        onset=0,
        apex=len(fallbacks) - 1,
        wide=np.array([first.wide[0], last.wide[1]]),
        wide_transforms=np.array([first.wide_transforms[0], last.wide_transforms[1]]),
        originals=np.empty(0, np.uint8),
        chroma=np.concatenate([clip.get_chroma(frames) for clip, frames in parts]),
        fallbacks=fallbacks if any(fallbacks) else (),
    )


def _concatenate_clips(parts: list[Clip]) -> Clip:
    """Concatenate clips, each from onset to apex. A single frame is duplicated (no motion)."""
    if len(parts) == 1 and parts[0].onset == parts[0].apex:
        parts = parts * 2
    return _concatenate_frames([(clip, np.arange(clip.onset, clip.apex + 1)) for clip in parts])


def _select_rise_frames(clip: Clip, max_frames: int) -> Clip:
    """Select up to ``max_frames`` frames that lead from the first expression to the last.

    At each intermediate intensity level, the latest frame that does not exceed it is taken. A
    sustained expression therefore keeps its rise, and a fading one retraces it.
    """
    frames = np.array([0, clip.apex])
    if max_frames > 2 and clip.apex > 1:
        changes = compute_clip_changes(clip)
        intensity = changes @ changes[-1]
        levels = np.linspace(0, intensity[-1], max_frames)[1:-1]
        frames = np.union1d(frames, [np.flatnonzero(intensity <= level)[-1] for level in levels])
    return dataclasses.replace(_concatenate_frames([(clip, frames)]), has_apex=True)


def _has_shot_change(volume: np.ndarray) -> bool:
    thumbnails = [
        cv2.resize(face, (26, 32), interpolation=cv2.INTER_AREA).ravel() for face in volume
    ]
    return bool((np.diagonal(np.corrcoef(thumbnails), 1) < _MIN_SHOT_CORRELATION).any())
