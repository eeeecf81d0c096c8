"""The raw values of one thermal file, frame by frame, in any supported format."""

import contextlib
import dataclasses
import functools
import math
import sys
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from ferbench.core.errors import UnreadableError
from ferbench.core.sheet import Source
from ferbench.io import images
from ferbench.io.containers import check_file_complete
from ferbench.io.failures import report_damage
from ferbench.io.frames import VideoFrames, orient_frame
from ferbench.io.paths import THERMAL_SUFFIXES, VIDEO_SUFFIXES
from ferbench.io.temperatures import flir, matlab, tiff
from ferbench.io.temperatures.text import MIN_SIDE, read_matrices
from ferbench.io.videos import Video

MAX_PIXELS = 4096 * 4096
"""Per frame. The largest thermal sensors have a quarter of this."""
MAX_TEXT_BYTES = 256 * 2**20
MAX_LOADED_VALUES = 64 * 2**20
"""In a MATLAB file before version 7.3, which can only be loaded entirely."""
_DECODER_BYTES = 8 * MAX_PIXELS
_UNREADABLE = "cannot be read: {error}"


@dataclasses.dataclass
class FrameStack:
    """The ``count`` frames of one thermal file."""

    count: int
    read_frame: Callable[[int], np.ndarray]
    """Returns the frame at an index: (height, width) or (height, width, channels)."""
    radiometric: bool = False
    """The file carries its own calibration, and `read_frame` returns degrees Celsius."""
    white: int = 255
    """The stored value that an 8-bit `read_frame` returns as 255."""


def check_frame_size(shape: tuple[int, ...], name: str) -> None:
    """Raise `UnreadableError` if a frame of ``shape`` in file ``name`` is too large or small."""
    height, width = shape[:2]
    if height * width > MAX_PIXELS:
        raise UnreadableError(f"{name} has {width} x {height} pixels; the limit is {MAX_PIXELS:,}")
    if min(height, width) < MIN_SIDE:
        raise UnreadableError(
            f"{name} has frames of {width} x {height} pixels, too few for a face; a stack is "
            "(frames, height, width) in NumPy and (height, width, frames) in MATLAB"
        )


def _from_array(array: np.ndarray, name: str) -> FrameStack:
    """Wrap a frame, or a stack with frames first. An optional last axis has 1, 3 or 4 channels."""
    if array.dtype.kind not in "uif":
        raise UnreadableError(f"{name} holds {array.dtype} values, not real numbers")
    has_channels = array.ndim > 2 and array.shape[-1] in (1, 3, 4)
    if array.ndim - has_channels not in (2, 3):
        raise UnreadableError(f"{name} has the shape {array.shape}, not that of a frame or stack")
    frames = array if array.ndim - has_channels == 3 else array[None]
    check_frame_size(frames.shape[1:], name)
    return FrameStack(len(frames), lambda index: np.array(frames[index]))


def _open_numpy(path: Path) -> FrameStack:
    return _from_array(np.lib.format.open_memmap(path, mode="r"), path.name)


def _open_text(path: Path) -> FrameStack:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise UnreadableError(
            f"{path.name} is over {MAX_TEXT_BYTES >> 20} MB of text: export one file per frame"
        )
    frames = read_matrices(path)
    return FrameStack(len(frames), frames.__getitem__)


def _find_image_variable(shapes: dict[str, tuple[int, ...]], path: Path) -> str:
    names = [name for name, shape in shapes.items() if sum(n >= MIN_SIDE for n in shape) >= 2]
    if len(names) != 1:
        raise UnreadableError(
            f"{path.name} must hold exactly one matrix or stack of temperatures, but has "
            + (", ".join(names) or "none")
        )
    return names[0]


def _open_matlab(path: Path) -> FrameStack:
    import h5py
    from scipy import io

    if h5py.is_hdf5(path):
        with h5py.File(path, "r", locking=False) as file:
            shapes = {
                name: item.shape for name, item in file.items() if isinstance(item, h5py.Dataset)
            }
        name = _find_image_variable(shapes, path)
        check_frame_size(shapes[name][:-3:-1], path.name)
        is_stack = len(shapes[name]) > 2

        def read_frame(index: int) -> np.ndarray:
            with h5py.File(path, "r", locking=False) as file:
                return file[name][index if is_stack else ()].T  # MATLAB stores axes in reverse.

        return FrameStack(shapes[name][0] if is_stack else 1, read_frame)

    shapes = {name: shape for name, shape, _ in io.whosmat(path)}
    name = _find_image_variable(shapes, path)
    if math.prod(shapes[name]) > MAX_LOADED_VALUES:
        raise UnreadableError(
            f"{path.name} has over {MAX_LOADED_VALUES:,} values: save it with -v7.3"
        )
    if io.matlab.matfile_version(path)[0] == 1:
        matlab.check_real_matrix(path, name)
    array = np.asarray(io.loadmat(path, variable_names=[name])[name])
    is_single_image = array.ndim < 3 or (array.shape[2:] == (3,) and array.dtype == np.uint8)
    return _from_array(array if is_single_image else np.moveaxis(array, -1, 0), path.name)


def _open_tiff(path: Path) -> FrameStack:
    # Pillow reads the size from the header, but supports fewer kinds of TIFF than OpenCV.
    with contextlib.suppress(UnidentifiedImageError), Image.open(path) as header:
        check_frame_size(header.size[::-1], path.name)

    def read_frame(index: int) -> np.ndarray:
        success, pages = cv2.imreadmulti(str(path), index, 1, flags=cv2.IMREAD_UNCHANGED)
        if not success:
            tiff.check_readable(path)
            raise ValueError("it is damaged, or not an image")
        return pages[0]

    return FrameStack(tiff.count_pages(path), read_frame)


def _open_image(path: Path) -> FrameStack:
    header = images.read_header(path)
    check_frame_size((header.height, header.width), path.name)
    celsius = flir.read_celsius(path)
    stored = images.read_image(path)[0] if celsius is None else celsius
    frame = orient_frame(stored, header.mirrored, header.rotation)
    return FrameStack(1, lambda _: frame, celsius is not None, min(header.white or 255, 255))


def _open_video(path: Path) -> FrameStack:
    return _open_cached_video(path, path.stat().st_mtime_ns)


@functools.lru_cache(1)  # Counting decodes it, and many samples may be segments of one video.
def _open_cached_video(path: Path, _mtime_ns: int) -> FrameStack:
    video = Video(path)
    check_frame_size(video.size[::-1], path.name)
    bits = video.format.components[0].bits
    video_frames = (
        VideoFrames(Source(path.name, str(path), "sequence"), video) if bits <= 8 else None
    )
    video.get_frame(sys.maxsize)

    def read_frame(index: int) -> np.ndarray:
        if video_frames:
            return next(iter(video_frames.select_segment(index, index + 1)))
        stored = video.get_frame(index)
        assert stored
        if stored.format.name.startswith("gray"):
            values = stored.to_ndarray()
        else:
            values = video.convert_frame(stored, "rgb48le") >> max(16 - bits, 0)
        return orient_frame(values, video.mirrored, video.rotation)

    return FrameStack(video.length or 0, read_frame)


_READERS: dict[str, Callable[[Path], FrameStack]] = {
    **dict.fromkeys(THERMAL_SUFFIXES, _open_image),
    **dict.fromkeys((".csv", ".tsv", ".txt"), _open_text),
    **dict.fromkeys((".tif", ".tiff"), _open_tiff),
    **dict.fromkeys(VIDEO_SUFFIXES, _open_video),
    ".npy": _open_numpy,
    ".mat": _open_matlab,
}


def open_stack(path: Path) -> FrameStack:
    """Open a thermal file with the reader for its suffix.

    Parameters
    ----------
    path : Path
        A NumPy, MATLAB, text, TIFF, image or video file.

    Returns
    -------
    FrameStack
        Its frames, not yet converted to the configured unit.

    Raises
    ------
    UnreadableError
        Here or on reading a frame, if the file is unsupported or damaged.
    """
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise UnreadableError(
            f"{path.name} is not a thermal format that ferbench reads: export it as one of "
            + " ".join(THERMAL_SUFFIXES)
        )
    check_file_complete(path)
    with report_damage(path, _UNREADABLE, _DECODER_BYTES):
        stack = reader(path)

    def read_frame(index: int) -> np.ndarray:
        with report_damage(path, _UNREADABLE, _DECODER_BYTES):
            return stack.read_frame(index)

    return dataclasses.replace(stack, read_frame=read_frame)
