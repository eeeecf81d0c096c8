"""Aligned samples: the output of aligners, the content of shards and the input of descriptors."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

WIDTH, HEIGHT = 104, 128
WIDE_SIZE = 160
"""Side length of the wide crops, in pixels."""
CHROMA_SUBSAMPLING = 4
"""Crop pixels per pixel of `Clip.chroma`, along each axis."""
CHROMA_SHAPE = (HEIGHT // CHROMA_SUBSAMPLING, WIDTH // CHROMA_SUBSAMPLING, 2)

STATUSES = ("fitted", "carried", "filled")
"""Origin of a frame's landmarks: a full fit, optical flow from a fit, or a neighbouring frame."""
FALLBACKS = ("landmarks", "unsure_landmarks", "detector")
"""Basis of a frame's crop, most accurate first. With "detector", landmarks are a mean face's."""
UNSURE, DETECTOR = 1, 2


@dataclass
class Clip:
    """The aligned frames of one sample. A still has one frame and a pair has two."""

    volume: np.ndarray
    """uint8 (frames, 128, 104): the grey crops."""
    landmarks: np.ndarray
    """float32 (frames, points, 2), x and y in the upright raw frame; the mesh adds depth as z."""
    scheme: str
    """Name of the landmark scheme; see `ferbench.faces.schemes`."""
    transforms: np.ndarray
    """float32 (frames, 2, 3): raw frame to crop."""
    status: np.ndarray
    """uint8 (frames,): indices into `STATUSES`."""
    onset: int
    apex: int
    wide: np.ndarray
    """uint8 (2, size, size, 3): RGB crops of the whole head at onset and apex."""
    wide_transforms: np.ndarray
    """float32 (2, 2, 3): raw frame to wide crop."""
    has_apex: bool = True
    """False for speech, where `onset` and `apex` are the first and the last frame."""
    quality: float = 1.0
    """Tracking confidence, from 0 to 1."""
    choices: dict[str, str] = field(default_factory=dict)
    """Automatically chosen values, keyed by the manifest column that overrides each."""
    fallbacks: Sequence[int] = ()
    """For each frame, an index into `FALLBACKS`. It is empty if all are 0."""
    originals: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    """Raw onset and apex frames, if they are pre-cropped and smaller than the wide crops. A shard
    then stores them instead of `wide`."""
    chroma: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    """uint8 (frames, 32, 26, 2): the crops' Cr and Cb. It is empty for a grey recording."""

    def get_chroma(self, frames: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return uint8 Cr and Cb of shape (len(frames), 32, 26, 2); all 128 for a grey clip."""
        if self.chroma.size:
            return self.chroma[frames]
        return np.full((len(frames), *CHROMA_SHAPE), 128, np.uint8)

    def fallback(self, frame: int) -> int:
        """Return the index into `FALLBACKS` of the frame with index `frame`."""
        return self.fallbacks[frame] if self.fallbacks else 0

    @property
    def motion(self) -> np.ndarray:
        """The crops from onset to apex."""
        return self.volume[self.onset : self.apex + 1]

    @property
    def face(self) -> np.ndarray:
        """The crop at the apex."""
        return self.volume[self.apex]

    def key_frames(self, count: int = 5) -> list[int]:
        """Return the indices of the frames that a still-image descriptor pools.

        Parameters
        ----------
        count : int
            Maximum number of frames for a clip without an apex.

        Returns
        -------
        list of int
            The apex alone or, without one, evenly spaced frames.
        """
        return [self.apex] if self.has_apex else self.get_spaced_frames(count)

    def get_spaced_frames(self, count: int) -> list[int]:
        """Return up to `count` distinct frame indices, evenly spaced from onset to apex."""
        return np.unique(np.linspace(self.onset, self.apex, count).round().astype(int)).tolist()


@dataclass
class ThermalPair:
    """The aligned onset and apex of a thermal recording."""

    crops: np.ndarray
    """float32 (2, 84, 80): degrees Celsius, or relative intensity."""
    points: np.ndarray
    """float32 (2, 4, 2): eye centres, nose tip and jaw tip in the raw frames."""
    transforms: np.ndarray
    """float32 (2, 2, 3): raw frame to crop."""
    overlay: np.ndarray
    """uint8 (height, width, 3): thumbnail of the apex with its points, for visual inspection."""
    quality: float = 1.0
    choices: dict[str, str] = field(default_factory=dict)
    own_apex: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    """float32 (84, 80): the apex cropped by the apex points instead of by registration."""
