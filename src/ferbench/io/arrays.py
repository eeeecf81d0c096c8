"""In-memory images: NumPy arrays and Pillow images."""

from typing import Literal

import cv2
import numpy as np
from PIL import Image, ImageMode, ImageOps

from ferbench.core.errors import FerbenchError, SampleError
from ferbench.io.images import composite_on_grey

Channels = Literal["rgb", "bgr"]
ImageLike = np.ndarray | Image.Image


def is_single_image(value: object) -> bool:
    """Return whether ``value`` is one image, as opposed to a sequence of images."""
    if isinstance(value, np.ndarray):
        return value.ndim <= 2 or value.shape[2:] in ((3,), (4,))
    return isinstance(value, Image.Image)


def as_frame(image: ImageLike, channels: Channels) -> np.ndarray:
    """Convert an in-memory image to the format in which files are read.

    Parameters
    ----------
    image : ndarray of uint8 or PIL.Image.Image
        An array is (height, width) or (height, width, 3 or 4). Transparency is composited on
        grey, and a Pillow image's EXIF orientation is applied.
    channels : {"rgb", "bgr"}
        The channel order of an array. It is ignored for a Pillow image.

    Returns
    -------
    ndarray of uint8
        Greyscale (height, width) or BGR (height, width, 3).
    """
    if channels not in ("rgb", "bgr"):
        raise FerbenchError(f"channels must be 'rgb' or 'bgr', got {channels!r}.")
    if isinstance(image, Image.Image):
        image, channels = ImageOps.exif_transpose(image), "rgb"
        mode = ImageMode.getmode(image.mode)
        if np.dtype(mode.typestr).itemsize == 1:  # Pillow would clip pixels of more than 8 bits
            if image.has_transparency_data:
                pixels = composite_on_grey(np.asarray(image.convert("RGBA")))
                image = Image.fromarray(pixels)
            image = image.convert("L" if mode.basemode == "L" else "RGB")
    frame = np.asarray(image)
    has_valid_shape = frame.size and (frame.ndim == 2 or frame.shape[2:] in ((3,), (4,)))
    if frame.dtype != np.uint8 or not has_valid_shape:
        raise SampleError(
            "a frame must be uint8, (height, width) or (height, width, 3), "
            f"got {frame.dtype} {frame.shape}"
        )
    if frame.shape[2:] == (4,):
        frame = composite_on_grey(frame)
    return (
        cv2.cvtColor(frame, cv2.COLOR_RGB2BGR) if frame.ndim == 3 and channels == "rgb" else frame
    )
