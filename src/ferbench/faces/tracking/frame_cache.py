"""Random access, in bounded memory, to frames that can only be decoded sequentially."""

from collections.abc import Iterable, Iterator

import numpy as np

from ferbench.io.frames import skip_frames

_READ_AHEAD_BYTES = 4 << 20
"""Bytes decoded per batch. Alternating decoding and tracking would thrash the CPU cache."""


class FrameCache:
    """Caches the latest frames, pinned frames, two checkpoints, and others within a budget.

    Any other earlier frame is decoded again.

    Parameters
    ----------
    frames : iterable of ndarray
        Must support repeated iteration.
    pinned_indices : iterable of int
        Frames that are retained regardless of the budget, as is frame 0.
    budget_bytes : int
        Memory for retained frames, which are admitted in decoding order.
    """

    def __init__(
        self, frames: Iterable[np.ndarray], pinned_indices: Iterable[int], budget_bytes: int
    ) -> None:
        self._frames = frames
        self._pinned_indices = {0, *pinned_indices}
        self._remaining_bytes = budget_bytes
        self._retained: dict[int, np.ndarray] = {}
        self._latest: dict[int, np.ndarray] = {}
        self._checkpoints: dict[int, np.ndarray] = {}
        self._reader: Iterator[np.ndarray] = iter(frames)
        self._position = 0
        self.length: int | None = None
        """The number of frames, once the end has been reached."""

    def get(self, index: int) -> np.ndarray | None:
        """Frame ``index``, or None past the end."""
        for cached in (self._retained, self._latest, self._checkpoints):
            if index in cached:
                return cached[index]
        if self.length is not None and index >= self.length:
            return None
        if index < self._position:
            self._reader, self._position, self._latest = skip_frames(self._frames, index), index, {}
        self._latest = {
            number: frame for number, frame in self._latest.items() if number >= index - 1
        }
        read_ahead_bytes = 0
        for frame in self._reader:
            self._retain_frame(self._position, frame)
            if self._position >= index - 1:
                self._latest[self._position] = frame
                read_ahead_bytes += frame.nbytes
            self._position += 1
            if self._position > index and read_ahead_bytes >= _READ_AHEAD_BYTES:
                break
        else:
            self.length = self._position
        return self._latest.get(index)

    def __getitem__(self, index: int) -> np.ndarray:
        frame = self.get(index)
        if frame is None:
            raise IndexError(index)
        return frame

    def get_checkpoint_indices(self) -> list[int]:
        """Return the two highest indices read that are powers of two, in descending order.

        Both frames are cached. If more than three frames have been read, any contiguous run of over
        half of them includes one of the two.
        """
        return sorted(self._checkpoints, reverse=True)

    def _retain_frame(self, index: int, frame: np.ndarray) -> None:
        if index.bit_count() == 1 and index > max(self._checkpoints, default=0):
            self._checkpoints.pop(index // 4, None)
            self._checkpoints[index] = frame
        if index not in self._retained and (
            index in self._pinned_indices or frame.nbytes <= self._remaining_bytes
        ):
            self._retained[index] = frame
            self._remaining_bytes -= frame.nbytes
