"""Streaming a sample's frames, upright and with square pixels."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from ferbench.core import limits
from ferbench.core.errors import SampleError, UnreadableError
from ferbench.core.sheet import Source
from ferbench.io import images, interlacing
from ferbench.io.containers import make_unreadable_error
from ferbench.io.paths import find_unnumbered_names, is_image, list_file_names, list_frames
from ferbench.io.pixel_rows import read_pixel_row
from ferbench.io.videos import Video

_ROTATIONS = {
    90: cv2.ROTATE_90_CLOCKWISE,
    180: cv2.ROTATE_180,
    270: cv2.ROTATE_90_COUNTERCLOCKWISE,
}
_PREVIEW_BYTES = 48 * 2**20


class Frames:
    """An iterable of uint8 (h, w) greyscale or (h, w, 3) BGR frames, decoded on each pass.

    A stored frame is deinterlaced, resized to square pixels, mirrored and rotated by its
    orientation tag, rotated by the source's ``rotation`` and cropped to its ``view``, in that
    order. All frames of a sequence have one shape; the two frames of a pair may differ.

    Parameters
    ----------
    source : Source
        The recording and its reading options.
    """

    count: int
    """The number of frames: exact for images, and the header's value for a video."""
    size: tuple[int, int]
    """Width and height of the stored frame; of the apex, for a pair."""
    start = 0
    stop: int | None = None
    """``start`` and ``stop`` delimit the frame indices in the recording. None means its end."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.choices: dict[str, str] = {}
        """Decisions and observations made while reading. A complete pass may add entries."""
        self._name = source.path.rpartition("/")[2]
        self._tag_rotation = 0
        self._deinterlace = source.deinterlace == "true"
        self._aspect = float(source.pixel_aspect or 1)

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.onwards(0)

    def onwards(self, skip_count: int) -> Iterator[np.ndarray]:
        """Yield the frames after the first ``skip_count``, which an earlier pass has read."""
        self._check_frame_limit()
        count = skip_count
        for count, (_, frame) in enumerate(self.iter_timed_frames(skip_count), skip_count + 1):
            limits.check_frames(self._name, count)
            yield frame
        if self.start + count <= self._get_last_required_index():
            raise self._make_range_error(self.count_stored_frames())

    def iter_timed_frames(self, skip_count: int = 0) -> Iterator[tuple[float | None, np.ndarray]]:
        """Iterate over the frames with their timestamps, without enforcing the frame limit.

        Parameters
        ----------
        skip_count : int
            The number of initial frames to omit.

        Yields
        ------
        seconds : float or None
            The time since the start of the recording's first frame. None for images.
        frame : ndarray of uint8, shape (h, w) or (h, w, 3)
        """
        raise NotImplementedError

    def count_stored_frames(self, max_count: int | None = None) -> int:
        """Count the recording's actual frames, up to ``max_count``, without decoding."""
        return min(self.count, max_count or self.count)

    def select_segment(self, start: int, stop: int | None) -> Self:
        """Return a shallow copy that is limited to the recording's frames ``[start:stop]``."""
        segment = copy.copy(self)
        segment.start, segment.stop = start, stop
        return segment

    def get_expected_count(self) -> int:
        """Return the number of frames to be yielded according to the header, or 0 if unknown."""
        self._check_frame_limit()
        if (
            0 < self.count <= self._get_last_required_index()
            and (stored_count := self.count_stored_frames()) <= self._get_last_required_index()
        ):
            raise self._make_range_error(stored_count)
        return max((self.stop or self.count) - self.start, 0)

    def _get_last_required_index(self) -> int:
        """Return the highest frame index that must exist."""
        return self.start if self.stop is None else self.stop - 1

    def _make_range_error(self, frame_count: int) -> SampleError:
        return SampleError(
            f"the segment reaches frame {self._get_last_required_index()}, "
            f"but the frames are 0 to {frame_count - 1}"
        )

    def _check_frame_limit(self) -> None:
        stop = self.stop or 0
        if not stop and self.count > limits.MAX_FRAMES:
            stop = self.count_stored_frames(self.start + limits.MAX_FRAMES + 1)
        name = f"the segment of {self._name}" if self.stop else self._name
        limits.check_frames(name, stop - self.start)

    def to_upright(self, points: np.ndarray) -> np.ndarray:
        """Map points from the file's coordinates to those of the yielded frames.

        Parameters
        ----------
        points : ndarray, shape (..., 2)
            (x, y) in pixels, in the frame with its orientation tag applied, as OpenCV reads it.

        Returns
        -------
        ndarray of float32, shape (..., 2)
        """
        width, height = self.size
        displayed_size = np.array([width, height], float)
        corrected_size = np.array([round(width * self._aspect), height], float)
        if self._tag_rotation in (90, 270):
            displayed_size, corrected_size = displayed_size[::-1], corrected_size[::-1]
        scaled = (np.asarray(points, float) + 0.5) * corrected_size / displayed_size - 0.5
        x, y, (width, height) = scaled[..., 0], scaled[..., 1], corrected_size.astype(int)
        for _ in range(int(self.source.rotation or 0) // 90):
            x, y, width, height = height - 1 - y, x, height, width
        if self.source.view == "right":
            x = x - width // 2
        return np.stack([x, y], axis=-1).astype(np.float32)

    def _normalize_frame(self, frame: np.ndarray, tag_rotation: int, mirrored: bool) -> np.ndarray:
        if self._deinterlace:
            frame = interlacing.deinterlace(frame)
        height, width = frame.shape[:2]
        if (corrected_width := max(round(width * self._aspect), 1)) != width:
            frame = _resize_frame(frame, corrected_width, height)
        rotation = (tag_rotation + int(self.source.rotation or 0)) % 360
        frame = orient_frame(frame, mirrored, rotation, self.source.view)
        # A decoder's rows may be padded, which OpenCV accepts. A half is copied, because a view
        # would keep the full frame in memory.
        return frame.copy() if self.source.view in ("left", "right") else frame

    def _record_orientation(self, rotation: int, mirrored: bool) -> None:
        self._tag_rotation = rotation
        if rotation or mirrored:
            self.choices["rotation_tag"] = f"{rotation} mirrored" if mirrored else str(rotation)


def skip_frames(frames: Iterable[Any], skip_count: int) -> Iterator[Any]:
    """Iterate past the first ``skip_count`` frames, without decoding them if the source allows."""
    if hasattr(frames, "onwards"):
        return frames.onwards(skip_count)
    return itertools.islice(frames, skip_count, None)


def orient_frame(
    frame: np.ndarray, mirrored: bool, rotation: int, view: str = "full"
) -> np.ndarray:
    """Mirror a frame horizontally if ``mirrored``, then apply `rotate_and_crop_view`."""
    return rotate_and_crop_view(cv2.flip(frame, 1) if mirrored else frame, rotation, view)


def rotate_and_crop_view(frame: np.ndarray, rotation: int, view: str) -> np.ndarray:
    """Rotate a frame, then crop it to a view.

    Parameters
    ----------
    frame : ndarray, shape (height, width) or (height, width, channels)
        The image.
    rotation : {0, 90, 180, 270}
        Degrees clockwise.
    view : str
        "left" or "right" keeps that half. Any other value keeps the full frame.

    Returns
    -------
    ndarray
        It may share memory with ``frame``.
    """
    if rotation:
        frame = cv2.rotate(frame, _ROTATIONS[rotation])
    middle = frame.shape[1] // 2
    if view == "left":
        return frame[:, : max(middle, 1)]
    return frame[:, middle:] if view == "right" else frame


def _resize_frame(frame: np.ndarray, width: int, height: int) -> np.ndarray:
    interpolation = cv2.INTER_AREA if width < frame.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(frame, (width, height), interpolation=interpolation)


class VideoFrames(Frames):
    """The frames of a video. Unless the source says, interlacing is detected on construction."""

    def __init__(self, source: Source, video: Video) -> None:
        super().__init__(source)
        self.video = video
        self.count, self.size = video.header_frame_count, video.size
        self._record_orientation(video.rotation, video.mirrored)
        if not source.pixel_aspect and video.pixel_aspect != 1:
            self._aspect = video.pixel_aspect
            self.choices["pixel_aspect"] = f"{self._aspect:.6g}"
        self._previewed: dict[int, np.ndarray] = {}
        if not source.deinterlace and interlacing.can_be_interlaced(self.size[1]):
            if video.interlaced is None:
                # All DV is deinterlaced, or only a dataset's clips with motion would be smoothed.
                is_dv = video.codec == "dvvideo"
                video.interlaced = is_dv or interlacing.is_interlaced(self._iter_preview_frames())
            self._deinterlace = video.interlaced
            self.choices["deinterlace"] = str(self._deinterlace).lower()

    def _iter_preview_frames(self) -> Iterator[np.ndarray]:
        """Yield stored frames, and cache up to `_PREVIEW_BYTES` of them for the first pass."""
        for index, stored_frame in enumerate(map(self.video.get_frame, itertools.count())):
            if stored_frame is None:
                return
            frame = self.video.to_bgr(stored_frame)
            if index * frame.nbytes < _PREVIEW_BYTES:
                self._previewed[index] = frame
            yield frame

    def count_stored_frames(self, max_count: int | None = None) -> int:
        return self.video.count_frames(max_count)

    def iter_timed_frames(self, skip_count: int = 0) -> Iterator[tuple[float | None, np.ndarray]]:
        video = self.video
        for index in itertools.count(self.start + skip_count):
            if index == self.stop:
                return
            if (frame := self._previewed.pop(index, None)) is None:
                if (stored_frame := video.get_frame(index)) is None:
                    break
                frame = video.to_bgr(stored_frame)
            yield (
                video.get_time(index),
                self._normalize_frame(frame, video.rotation, video.mirrored),
            )
        if self.count and video.length and abs(video.length - self.count) > 1:
            self.choices["header_frames"] = str(self.count)


class _ImageFrames(Frames):
    def __init__(self, source: Source, paths: list[Path]) -> None:
        super().__init__(source)
        self._paths = paths
        header = images.read_header(paths[-1 if source.kind == "pair" else 0])
        self.count, self.size = len(paths), (header.width, header.height)
        self._record_orientation(header.rotation, header.mirrored)

    def select_segment(self, start: int, stop: int | None) -> Self:
        segment = super().select_segment(start, stop)
        segment.choices = {key: text for key, text in self.choices.items() if key != "bit_depth"}
        return segment

    def iter_timed_frames(self, skip_count: int = 0) -> Iterator[tuple[float | None, np.ndarray]]:
        shape, paths = None, self._paths[self.start : self.stop]
        for index, path in enumerate(paths):
            if 0 < index < skip_count:  # the first frame sets the shape
                continue
            pixels, header = images.read_image(path)
            if pixels.dtype == np.uint16:
                white = header.white or 2 ** self._infer_bit_depth() - 1
                pixels = cv2.convertScaleAbs(pixels, alpha=255 / white)
            frame = self._normalize_frame(pixels, header.rotation, header.mirrored)
            shape = shape or frame.shape
            if frame.shape != shape and self.source.kind == "sequence":
                frame = self._match_frame_shape(frame, shape, path)
            if index >= skip_count:
                yield None, frame

    def _infer_bit_depth(self) -> int:
        """Infer how many of 16 bits the camera used, once for all frames to prevent flicker."""
        if "bit_depth" not in self.choices:
            paths = self._paths[self.start : self.stop]
            brightest = max(int(images.read_image(path)[0].max()) for path in paths)
            bits = next(bits for bits in (8, 10, 12, 14, 16) if brightest < 2**bits)
            self.choices["bit_depth"] = str(bits)
        return int(self.choices["bit_depth"])

    def _match_frame_shape(
        self, frame: np.ndarray, shape: tuple[int, ...], path: Path
    ) -> np.ndarray:
        """Convert a frame to ``shape``. Faces that were cropped per frame vary slightly in size."""
        if frame.ndim != len(shape):
            frame = cv2.cvtColor(
                frame, cv2.COLOR_GRAY2BGR if frame.ndim == 2 else cv2.COLOR_BGR2GRAY
            )
        if frame.shape == shape:
            return frame
        (height, width), (frame_height, frame_width) = shape[:2], frame.shape[:2]
        is_similar_size = 0.75 < frame_height / height < 1.33 and 0.75 < frame_width / width < 1.33
        if not is_similar_size or self.source.landmarks:
            first_path = self._paths[self.start]
            raise UnreadableError(
                f"{path.name} is {frame_width} x {frame_height} pixels but {first_path.name} is "
                f"{width} x {height}: a directory must contain the frames of one recording"
            )
        self.choices["resized_to"] = f"{width}x{height}"
        return _resize_frame(frame, width, height)


class _TableRowFrames(Frames):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._pixels = read_pixel_row(Path(source.path), int(source.row))
        self.count, self.size = 1, (len(self._pixels), len(self._pixels))

    def iter_timed_frames(self, skip_count: int = 0) -> Iterator[tuple[float | None, np.ndarray]]:
        if not skip_count:
            yield None, self._normalize_frame(self._pixels.copy(), 0, False)


def read_frames(source: Source, open_video: Callable[[Path], Video] = Video) -> Frames:
    """Open a sample's entire recording.

    Parameters
    ----------
    source : Source
        A video, an image, a pair of images, a directory of images or a table row.
    open_video : Callable[[Path], Video]
        Opens a video file.

    Returns
    -------
    Frames
        The frames, which are decoded lazily.

    Raises
    ------
    UnreadableError
        Here or during iteration, if the recording cannot be read.
    """
    if not source.path:
        raise UnreadableError("there is no visible recording")
    if source.row:
        return _TableRowFrames(source)
    path = Path(source.path)
    try:
        paths = list_frames(path) if path.is_dir() else None
    except OSError as error:
        raise make_unreadable_error(path, error) from error
    if paths is not None:
        if not paths:
            raise UnreadableError(f"the directory {path.name} contains no images")
        frames = _ImageFrames(source, paths)
        image_names = [*filter(is_image, list_file_names(path))]
        if unnumbered_count := len(find_unnumbered_names(image_names)):
            frames.choices["unnumbered_files"] = str(unnumbered_count)
        if empty_count := len(image_names) - unnumbered_count - len(paths):
            frames.choices["empty_files_at_end"] = str(empty_count)
        return frames
    if is_image(path.name):
        return _ImageFrames(
            source, [Path(source.onset_path), path] if source.onset_path else [path]
        )
    return VideoFrames(source, open_video(path))


def make_caching_reader() -> Callable[[Source], Frames]:
    """Return a `read_frames` that keeps its last video open, to resume at a later segment."""
    return functools.partial(read_frames, open_video=functools.lru_cache(1)(Video))
