"""Access to a video's frames by index or by time, decoded sequentially from its start."""

import bisect
import errno
import math
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from ferbench.core import limits
from ferbench.core.errors import UnreadableError
from ferbench.io import hdr
from ferbench.io.containers import check_file_complete, make_unreadable_error
from ferbench.io.failures import MAX_PROBE_BYTES, require_memory
from ferbench.io.truncation import has_zero_fill

_MAX_CACHE_BYTES = 128 << 20
_MAX_DEMUX_ATTEMPTS = 30
_UHD_PIXELS = 3840 * 2160
"""The frame size that is assumed until a stream states its own."""
_DECODER_BYTES_PER_PIXEL = 32
"""Upper bound on what decoding one more frame allocates."""
_MAX_DELIMITER_BYTES = 64
"""A packet this small may hold only a delimiter, on which a decoder fails without any loss."""
_FORMATS_WITH_LENGTH = {"asf", "avi", "dv", "flv", "gif", "matroska", "mov", "ogg"}
"""FFmpeg's demuxers for the containers whose structure shows where they end."""
_BICUBIC = int(Interpolation.BICUBIC)
"""The interpolation of the chroma planes. It gives the same pixels as OpenCV's reader."""

_TimestampedFrame = tuple[int | None, av.VideoFrame]


class _SeekGuard:
    """A file on which a seek to an invalid offset, from a damaged header, is FFmpeg's error."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return -errno.EINVAL


def _require_decoder_memory(
    path: Path, stream: av.VideoStream | None, error: object = None
) -> None:
    """FFmpeg returns ENOMEM for some damaged headers, and other errors for failed allocations."""
    pixel_count = stream.cctx.width * stream.cctx.height if stream else _UHD_PIXELS
    is_enomem = isinstance(error, MemoryError)
    require_memory(path, MAX_PROBE_BYTES if is_enomem else _DECODER_BYTES_PER_PIXEL * pixel_count)


@contextmanager
def _open_video_stream(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    # FFmpeg gives damaged data the error numbers of a failing disk. With Python reading the file,
    # an OSError is a failure of the machine and any other error is not.
    try:
        with path.open("rb") as file:
            options = {"protocol_whitelist": "file"}
            with av.open(_SeekGuard(file), "r", container_options=options) as container:
                for stream in container.streams.video:
                    if stream.cctx and not stream.disposition & av.stream.Disposition.attached_pic:
                        limits.check_pixels(path.name, stream.cctx.width, stream.cctx.height)
                        stream.cctx.thread_count = 1
                        yield container, stream
                        return
        _require_decoder_memory(path, None)
    except av.FFmpegError as error:
        _require_decoder_memory(path, None, error)
    except OSError as error:
        raise make_unreadable_error(path, error) from error
    raise UnreadableError(f"{path.name} is not a video that can be decoded, or is damaged")


def _iter_packets(
    path: Path, container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator:
    """Yield every readable packet, then None, which flushes the decoder."""
    for failure_count in range(_MAX_DEMUX_ATTEMPTS):
        try:
            for packet in container.demux(stream):
                if packet.size and failure_count:
                    raise UnreadableError(f"{path.name} is damaged: some frames cannot be read")
                if packet.size:
                    yield packet
            break
        except av.FFmpegError as error:
            _require_decoder_memory(path, stream, error)
    yield None


def _decode_frames(
    path: Path, seek_timestamp: int | None = None
) -> Iterator[tuple[av.VideoStream, _TimestampedFrame]]:
    """Frames with their timestamps.

    A failure after the last frame is only trailing data if the container states its length.
    In any other container, it is the evidence of truncation.
    """
    with _open_video_stream(path) as (container, stream):
        if seek_timestamp is not None:
            container.seek(seek_timestamp, stream=stream)
        # AVI stores no presentation timestamps: FFmpeg's estimates of them are out of order.
        timestamp_field = "dts" if container.format.name == "avi" else "pts"
        states_length = container.format.name.partition(",")[0] in _FORMATS_WITH_LENGTH
        frame_count, packet_count, failed = 0, 0, False
        is_previous_corrupt = is_last_corrupt = False
        for packet in _iter_packets(path, container, stream):
            if packet:
                packet_count += 1
                is_previous_corrupt, is_last_corrupt = is_last_corrupt, packet.is_corrupt
            try:
                frames = stream.cctx.decode(packet)
            except av.FFmpegError as error:
                _require_decoder_memory(path, stream, error)
                failed = True
                if packet and packet.size > _MAX_DELIMITER_BYTES and not states_length:
                    is_last_corrupt = True
                continue
            if frames and failed and packet:
                raise UnreadableError(
                    f"{path.name} is damaged: frame {frame_count} cannot be decoded"
                )
            for frame in frames:
                if frame.is_corrupt:
                    _require_decoder_memory(path, stream)
                    is_last_corrupt |= not states_length
                frame_count += 1
                yield stream, (getattr(frame, timestamp_field), frame)
        if not frame_count or frame_count < packet_count:
            _require_decoder_memory(path, stream if frame_count else None)
        # Some muxers write wrong packet lengths, for which FFmpeg flags every packet.
        if frame_count and is_last_corrupt and not is_previous_corrupt:
            raise UnreadableError(
                f"{path.name} is truncated: its last frame is incomplete; copy it again"
            )


def _read_orientation(frame: av.VideoFrame) -> tuple[bool, int]:
    """Decompose the display matrix into a horizontal mirroring, then degrees clockwise."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 0
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    mirrored = a * d < b * c
    return mirrored, round(math.atan2(b, a) / (math.pi / 2) + 2 * mirrored) % 4 * 90


class Video:
    """A video decoder with access by frame index, from 0, and by seconds from the first frame.

    Headers are often wrong, so a frame is first reached by decoding all frames before it. Only a
    return to an earlier decoded frame seeks, to a key frame whose timestamp must match the one
    recorded for it.

    Parameters
    ----------
    path : Path
        The video file.

    Raises
    ------
    UnreadableError
        If the file is missing or truncated, or has no decodable frame.
    """

    def __init__(self, path: Path) -> None:
        check_file_complete(path)
        self.path = path
        reader = _decode_frames(path)
        if not (first := next(reader, None)):
            raise UnreadableError(f"{path.name} has no frame that can be decoded")
        stream, (_, frame) = first
        self.size = frame.width, frame.height
        self.format, self.codec = frame.format, stream.cctx.name
        self.mirrored, self.rotation = _read_orientation(frame)
        aspect = float(stream.sample_aspect_ratio or 1)
        self.pixel_aspect = aspect if 0.25 <= aspect <= 4 else 1
        self.rate = float(stream.average_rate or stream.guessed_rate or 25)
        seconds = getattr(stream.container, "duration", 0) or 0
        self.header_frame_count = stream.frames or max(round(seconds / av.time_base * self.rate), 0)
        """The header's frame count: an estimate, and 0 if there is none."""
        self.length: int | None = None
        """The actual frame count, once the end has been reached."""
        self.interlaced: bool | None = None
        """Set by a reader, to cache the result of its interlacing detection."""
        self._time_base = float(stream.time_base or 0)
        self._reader: Iterator[_TimestampedFrame] = (item for _, item in chain([first], reader))
        self._next_index = 0
        self._times, self._first_timestamp = array("d"), first[1][0]
        self._key_indices, self._key_timestamps = array("q"), array("q")
        self._seekable = True
        self._cache: dict[int, av.VideoFrame] = {}
        self._cache_range = range(0)
        self._error: UnreadableError | None = None
        self._convert = VideoReformatter().reformat

    def get_frame(self, index: int) -> av.VideoFrame | None:
        """Return the decoded frame at ``index``, or None past the end."""
        if index in self._cache:
            return self._cache[index]
        if self.length is not None and index >= self.length:
            return None
        if self._error and index >= len(self._times):
            raise self._error
        key_index = bisect.bisect(self._key_indices, index) - 1
        if index < self._next_index or (
            key_index >= 0 and self._key_indices[key_index] > self._next_index
        ):
            self._seek_key_frame(key_index)
        while self._next_index <= index:
            if not self._decode_next_frame():
                return None
        return self._cache[index]

    def get_time(self, index: int) -> float:
        """Return the presentation time in seconds of a frame that has been decoded."""
        return self._times[index]

    def find_frame_at(self, seconds: float) -> int | None:
        """Return the index of the frame displayed at a time, or None past the end.

        ``seconds`` may have been rounded to milliseconds.
        """
        tolerance = min(0.00099, 0.25 / self.rate)
        while not self._times or self._times[-1] <= seconds + tolerance:
            if self.get_frame(len(self._times)) is None:
                if seconds - tolerance > self._times[-1] + 1 / self.rate:
                    return None
                break
        return bisect.bisect(self._times, seconds + tolerance) - 1

    def count_frames(self, max_count: int | None = None) -> int:
        """Count the stored frames, up to ``max_count``, without decoding any."""
        if self.length or (max_count and len(self._times) >= max_count):
            return min(len(self._times), max_count or len(self._times))
        with _open_video_stream(self.path) as opened:
            return sum(map(bool, islice(_iter_packets(self.path, *opened), max_count)))

    def cache_frames_from(self, start: int) -> None:
        """Cache up to `_MAX_CACHE_BYTES` of decoded frames from ``start``, for a second pass."""
        width, height = self.size
        frame_bytes = max(width * height * self.format.padded_bits_per_pixel // 8, 4096)
        self._cache_range = range(start, start + _MAX_CACHE_BYTES // frame_bytes)
        self._cache = {
            cached_index: item
            for cached_index, item in self._cache.items()
            if cached_index in self._cache_range
        }

    def convert_frame(self, frame: av.VideoFrame, pixel_format: str) -> np.ndarray:
        """Convert a decoded frame to a new array, without rotation or aspect correction.

        Parameters
        ----------
        frame : av.VideoFrame
            A frame from `get_frame`.
        pixel_format : str
            An FFmpeg pixel format, such as "bgr24".

        Returns
        -------
        ndarray
            Of the video's size, with the format's dtype and channels.
        """
        converted = self._convert(
            frame, *self.size, pixel_format, interpolation=_BICUBIC, threads=1
        )
        return converted.to_ndarray().copy() if converted is frame else converted.to_ndarray()

    def to_bgr(self, frame: av.VideoFrame) -> np.ndarray:
        """Convert a decoded frame to uint8 (height, width, 3) BGR, tone-mapping HDR."""
        return hdr.convert_to_sdr(self.convert_frame(frame, "bgr24"), frame.color_trc)

    def _decode_next_frame(self) -> bool:
        index = self._next_index
        try:
            timestamp, frame = next(self._reader)
        except UnreadableError as error:
            self._error = error
            raise
        except StopIteration:
            self._handle_end_of_stream()
            return False
        if index == len(self._times):
            self._record_timestamp(timestamp, frame.key_frame)
        self._cache[index] = frame
        # The frame displayed at a given time is known only after the next one is decoded.
        if index - 2 not in self._cache_range:
            self._cache.pop(index - 2, None)
        self._next_index += 1
        return True

    def _record_timestamp(self, timestamp: int | None, is_key_frame: bool) -> None:
        previous = self._times[-1] if self._times else -1 / self.rate
        seconds = previous + 1 / self.rate
        if timestamp is not None and self._first_timestamp is not None:
            stated_seconds = (timestamp - self._first_timestamp) * self._time_base
            seconds = stated_seconds if stated_seconds >= previous else seconds
            if stated_seconds <= previous:
                self._seekable = False
            if is_key_frame and self._seekable:
                self._key_indices.append(len(self._times))
                self._key_timestamps.append(timestamp)
        self._times.append(seconds)

    def _handle_end_of_stream(self) -> None:
        if self._next_index < len(self._times):
            raise self._error or UnreadableError(f"{self.path.name} changed while it was read")
        if self._next_index < self.header_frame_count - 1 and self._has_zero_fill():
            self._error = UnreadableError(
                f"{self.path.name} is truncated: only {self._next_index} of "
                f"{self.header_frame_count} frames are present; copy it again"
            )
            raise self._error
        self.length = self._next_index

    def _has_zero_fill(self) -> bool:
        with self.path.open("rb") as file:
            return has_zero_fill(file)

    def _seek_key_frame(self, key_index: int) -> None:
        """Seek to a key frame, or restart decoding. Some containers seek slightly too far."""
        self._cache = {
            cached_index: item
            for cached_index, item in self._cache.items()
            if cached_index in self._cache_range
        }
        for seek_index in (key_index, key_index - 1) if key_index > 0 and self._seekable else ():
            expected_timestamp = self._key_timestamps[key_index]
            reader = _decode_from_timestamp(
                self.path, self._key_timestamps[seek_index], expected_timestamp
            )
            try:
                first = next(reader, None)
            except UnreadableError:
                continue
            if first and first[0] == expected_timestamp and first[1].key_frame:
                self._reader, self._next_index = (
                    chain([first], reader),
                    self._key_indices[key_index],
                )
                return
        self._reader, self._next_index = (item for _, item in _decode_frames(self.path)), 0


def _decode_from_timestamp(
    path: Path, seek_timestamp: int, timestamp: int
) -> Iterator[_TimestampedFrame]:
    frames = (item for _, item in _decode_frames(path, seek_timestamp))
    return dropwhile(lambda item: item[0] is not None and item[0] < timestamp, frames)
