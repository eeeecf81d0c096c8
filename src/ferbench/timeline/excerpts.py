"""Aligning a few frames of a recording at a time, without reading or storing the rest."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np

from ferbench.core.clip import Clip
from ferbench.core.config import Crop
from ferbench.core.sheet import Source
from ferbench.faces.align import align_frames
from ferbench.faces.aligners.landmarker import Fit, Landmarker, PointMap, Searcher
from ferbench.io.frames import Frames, read_frames


def open_recording(source: Source, aligner: Landmarker) -> tuple[Frames, int | None, str]:
    """Open a recording, and start an aligner on it.

    Parameters
    ----------
    source : Source
        The recording and its reading options.
    aligner : Landmarker
        The aligner to start.

    Returns
    -------
    frames : Frames
        The recording's frames.
    rotation : int or None
        0 if the source's rotation has been applied; None if it must be detected.
    view : str
        The view that remains to be applied to the frames.
    """
    defers_view = aligner.searches or source.view == "two"
    frames = read_frames(dataclasses.replace(source, view="full") if defers_view else source)
    aligner.start(source, frames.to_upright)
    view = (source.view or "full") if aligner.searches else "full"
    return frames, 0 if source.rotation else None, view


@dataclasses.dataclass
class ExcerptAligner:
    """A `Landmarker` for an excerpt, which wraps one that was started on the entire recording."""

    aligner: Landmarker
    first_index: int = 0
    """The index in the recording of the excerpt's first frame."""
    near: np.ndarray | None = None
    """The face's last known landmarks. If given, the search is limited to that region."""

    @property
    def searches(self) -> bool:
        return self.aligner.searches

    @property
    def carriers(self) -> Sequence[int]:
        return self.aligner.carriers

    def start(self, source: Source, to_upright: PointMap) -> None:
        if self.searches:  # other aligners keep the landmarks given with the recording
            self.aligner.start(source, to_upright)

    def fit(self, frame: np.ndarray, index: int, near: np.ndarray | None) -> Fit | None:
        return self.aligner.fit(
            frame, self.first_index + index, self.near if near is None else near
        )

    def align_excerpt(
        self, frames: Iterable[np.ndarray], crop: Crop, rotation: int | None, view: str
    ) -> Clip:
        """Align the excerpt's frames with `align_frames`, as a clip without an apex."""
        return align_frames(frames, self, crop, apex="none", rotation=rotation, view=view)


class _SearchingExcerptAligner(ExcerptAligner):
    """The wrapper for an aligner that is also a `Searcher`."""

    def glance(self, frame: np.ndarray) -> Fit | None:
        return self.fit(frame, 0, None)

    def fall_back(self, frame: np.ndarray, smallest: float = 0) -> Fit | None:
        return cast(Searcher, self.aligner).fall_back(frame, smallest)

    def other_face(
        self, frame: np.ndarray, taken: Sequence[np.ndarray], smallest: float
    ) -> Fit | None:
        """Return None: the face to track is selected over more than one excerpt."""
        return None


def make_excerpt_aligner(
    aligner: Landmarker, first_index: int, near: np.ndarray | None
) -> ExcerptAligner:
    """Wrap ``aligner`` in an `ExcerptAligner`, which is a `Searcher` if ``aligner`` is one."""
    return (_SearchingExcerptAligner if isinstance(aligner, Searcher) else ExcerptAligner)(
        aligner, first_index, near
    )
