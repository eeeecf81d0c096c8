"""Alignment of the segment of a recording that a sample covers, and frame index conversion."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from ferbench.core.clip import Clip
from ferbench.core.errors import SampleError
from ferbench.core.sheet import Source
from ferbench.faces.aligners.landmarker import Landmarker
from ferbench.io import positions
from ferbench.io.frames import Frames
from ferbench.io.segments import MAX_UNSEGMENTED_FRAMES, select_sample_segment

_FIRST_FRAME_KEY = "first_frame"


def is_segment(clip: Clip) -> bool:
    """Return whether `clip` covers a segment of its recording instead of all of it."""
    return _FIRST_FRAME_KEY in clip.choices


def get_first_frame(clip: Clip) -> int:
    """Return the index in the recording of the clip's frame 0."""
    return int(clip.choices.get(_FIRST_FRAME_KEY, 0))


def get_onset_apex_cells(clip: Clip, path: str = "") -> dict[str, int | str]:
    """Return the manifest cells that reproduce a clip's onset and apex.

    Parameters
    ----------
    clip : Clip
        The aligned sample.
    path : str
        The recording, which determines the notation of the frame positions.

    Returns
    -------
    dict
        ``onset`` and ``apex``, relative to the recording. ``apex`` is "none" for speech.
    """
    start = get_first_frame(clip)
    apex = str(start + clip.apex) if clip.has_apex else "none"
    cells = positions.format_frame_cells({"onset": str(start + clip.onset), "apex": apex}, path)
    return {column: int(text) if text.isdecimal() else text for column, text in cells.items()}


def align_segment(
    frames: Frames,
    source: Source,
    aligner: Landmarker,
    align: Callable[[Frames, Source, Landmarker], Clip],
) -> Clip:
    """Align the segment of a recording that `source` selects.

    Parameters
    ----------
    frames : Frames
        The entire recording.
    source : Source
        The sample, with frame positions relative to the recording.
    aligner : Landmarker
        Fits the landmarks.
    align : callable
        Aligns one segment, given its frames, a source with segment-relative indices and an aligner.

    Returns
    -------
    Clip
        For a segment, ``choices["first_frame"]`` is its start index in the recording.
    """

    def run_alignment(segment: Frames, segment_source: Source) -> Clip:
        offset_aligner = cast(Landmarker, _OffsetAligner(aligner, source, segment.start))
        try:
            clip = align(
                segment,
                segment_source,
                aligner if segment is frames or aligner.searches else offset_aligner,
            )
        except SampleError as error:
            if segment.start and re.match(r"no face .*frame \d", str(error)):
                raise SampleError(f"{error}, counting from frame {segment.start}") from error
            raise
        clip.choices = segment.choices | clip.choices
        if segment is not frames:
            clip.choices[_FIRST_FRAME_KEY] = str(segment.start)
        return clip

    segment, segment_source = select_sample_segment(frames, source)
    clip = run_alignment(segment, segment_source)
    detected_columns = {"onset", "apex"} & clip.choices.keys()
    if is_segment(clip) or len(clip.volume) > MAX_UNSEGMENTED_FRAMES:
        # The detected onset and apex must reproduce this clip when set in a manifest, so select the
        # segment that they would select.
        detected_cells = _format_cells(get_onset_apex_cells(clip))
        detected_cells["offset"] = (
            detected_cells["apex"] if source.offset == source.apex else source.offset
        )
        final_segment, segment_source = select_sample_segment(
            frames, dataclasses.replace(source, **detected_cells)
        )
        stop = segment.start + len(clip.volume)
        if (final_segment.start, final_segment.stop or stop) != (segment.start, stop):
            clip = run_alignment(final_segment, segment_source)
    if detected_columns:
        cells = _format_cells(get_onset_apex_cells(clip, source.path))
        clip.choices |= {name: cells[name] for name in detected_columns}
    return clip


def _format_cells(cells: dict[str, int | str]) -> dict[str, Any]:
    return {column: str(value) for column, value in cells.items()}


class _OffsetAligner:
    """Aligner proxy that converts segment indices to the recording's, which given landmarks use."""

    def __init__(self, aligner: Landmarker, source: Source, start: int) -> None:
        self._aligner, self._source, self._start = aligner, source, start

    def __getattr__(self, name: str) -> Any:
        return getattr(self._aligner, name)

    def start(self, _segment_source: Source, *arguments: Any) -> None:
        self._aligner.start(self._source, *arguments)

    def fit(self, frame: np.ndarray, index: int, *arguments: Any) -> Any:
        return self._aligner.fit(frame, self._start + index, *arguments)
