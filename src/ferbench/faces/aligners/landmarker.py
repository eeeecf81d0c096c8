"""The aligner interface: fit landmarks to one frame. Tracking and cropping are shared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from ferbench.core.sheet import Source

PointMap = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Fit:
    """The landmarks fitted to one frame."""

    points: np.ndarray
    """(points, 2) in the frame's pixels, or (points, 3) with depth on the same scale."""
    scheme: str
    """A key of `ferbench.faces.schemes.SCHEMES`."""
    confidence: float = 1.0
    """From 0 to 1. It ranks a frame's candidate rotations, and contributes to `Clip.quality`."""
    fallback: int = 0
    """An index into `ferbench.core.clip.FALLBACKS`."""


class Landmarker(Protocol):
    """The interface that every aligner implements."""

    @property
    def searches(self) -> bool:
        """Whether it detects faces in the pixels, and can therefore detect a frame's rotation."""

    @property
    def carriers(self) -> Sequence[int]:
        """Indices of landmarks that optical flow tracks between fits. Empty: fit every frame."""

    def start(self, source: Source, to_upright: PointMap) -> None:
        """Begin a sample, and discard all state from the previous one.

        Parameters
        ----------
        source : Source
            The sample.
        to_upright : PointMap
            Maps points from the file's coordinates to those of the frames passed to `fit`.
        """

    def fit(self, frame: np.ndarray, index: int, near: np.ndarray | None) -> Fit | None:
        """Fit landmarks to one frame.

        Parameters
        ----------
        frame : ndarray of uint8, shape (height, width[, 3])
            Grey or BGR.
        index : int
            The frame's index.
        near : ndarray of shape (n_points, 2 or 3) or None
            The latest landmarks of the tracked face: fit that face and no other. If None, search
            the entire frame for the largest face and do not adapt to the result, since the frame
            may be one of several candidate rotations.

        Returns
        -------
        Fit or None
            None if there is no face.
        """


@runtime_checkable
class Searcher(Protocol):
    """Optional aligner methods. `smallest` is a minimum outer eye corner distance, in pixels."""

    def glance(self, frame: np.ndarray) -> Fit | None:
        """Search as `Landmarker.fit` does, but faster, and only for a face with little roll."""

    def fall_back(self, frame: np.ndarray, smallest: float = 0) -> Fit | None:
        """Return an approximate fit of a face in `frame` that the latest `fit` call rejected."""

    def other_face(
        self, frame: np.ndarray, taken: Sequence[np.ndarray], smallest: float
    ) -> Fit | None:
        """Fit the largest face other than those whose landmarks are in `taken`."""


def fit_or_fall_back(
    aligner: Landmarker, frame: np.ndarray, index: int, near: np.ndarray | None
) -> Fit | None:
    """Call `Landmarker.fit` and, if it finds no face and is available, `Searcher.fall_back`."""
    fit = aligner.fit(frame, index, near)
    return aligner.fall_back(frame) if fit is None and isinstance(aligner, Searcher) else fit
