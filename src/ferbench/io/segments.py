"""Selecting the segment of a recording that belongs to a sample."""

import dataclasses
from pathlib import Path

from ferbench.core.errors import SampleError, UnreadableError
from ferbench.core.sheet import Source
from ferbench.io import positions
from ferbench.io.frames import Frames, VideoFrames

MAX_UNSEGMENTED_FRAMES = 600
"""A recording of up to this many frames is aligned entirely, unless the sample has an offset."""
_KEYWORDS = ("", "auto", "last", "none")


def select_sample_segment(
    frames: Frames, source: Source, exact: bool = True
) -> tuple[Frames, Source]:
    """Resolve a sample's onset, apex and offset, and select its frames.

    Parameters
    ----------
    frames : Frames
        The entire recording.
    source : Source
        The sample, whose marks are frame indices, times, file names or keywords.
    exact : bool
        If false, times are converted with the header's frame rate, without decoding.

    Returns
    -------
    frames : Frames
        The sample's frames.
    source : Source
        The source, with its marks as indices into those frames. Keywords are unchanged.
    """
    if source.kind != "sequence":
        return frames, source
    has_marks = not {source.onset, source.apex} <= {"0", *_KEYWORDS}
    is_segment = bool(source.offset) or (
        has_marks
        and frames.count_stored_frames(MAX_UNSEGMENTED_FRAMES + 1) > MAX_UNSEGMENTED_FRAMES
    )
    onset = _resolve_frame_index(frames, "onset", source.onset, exact)
    start = (onset or 0) if is_segment else 0
    if isinstance(frames, VideoFrames) and (is_segment or positions.parse_seconds(source.apex)):
        frames.video.cache_frames_from(start)
    apex = _resolve_frame_index(frames, "apex", source.apex, exact)
    offset = _resolve_frame_index(frames, "offset", source.offset, exact)
    indices = {"onset": onset, "apex": apex, "offset": offset}
    known_indices = {column: index for column, index in indices.items() if index is not None}
    if list(known_indices.values()) != sorted(known_indices.values()):
        description = ", ".join(
            f"the {column} is frame {index}" for column, index in known_indices.items()
        )
        raise SampleError(f"{description}: they are out of order")
    if is_segment:
        last_index = offset if source.offset else apex
        frames = frames.select_segment(start, None if last_index is None else last_index + 1)
    relative_indices = {column: str(index - start) for column, index in known_indices.items()}
    return frames, dataclasses.replace(source, **relative_indices)  # type: ignore[arg-type]


def _resolve_frame_index(frames: Frames, column: str, text: str, exact: bool) -> int | None:
    if text.isdecimal():
        return int(text)
    if text in _KEYWORDS:
        return None
    name, time = Path(frames.source.path).name, positions.parse_seconds(text)
    if time is None:
        index = positions.find_frame_index(text, positions.try_list_frame_names(frames.source.path))
        if index is None:
            raise UnreadableError(f"{column} is '{text}', but {name} has no such frame")
        return index
    if not isinstance(frames, VideoFrames):
        raise SampleError(f"{column} is {text}, but images have no timestamps")
    video = frames.video
    if not exact:
        return index - 1 if (index := round(time * video.rate)) == frames.count > 0 else index
    if (index := video.find_frame_at(time)) is None:
        end = video.get_time(-1) + 1 / video.rate
        raise SampleError(f"{column} is {text}, but {name} ends at {end:.2f}s")
    return index
