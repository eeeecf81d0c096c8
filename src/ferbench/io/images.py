"""Decode a single image file."""

import importlib.util
import io
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import cv2
import kornia_rs
import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from ferbench.core import limits
from ferbench.core.errors import UnreadableError
from ferbench.io.containers import check_file_head, make_unreadable_error
from ferbench.io.extras import create_missing_extra_error
from ferbench.io.failures import report_damage, require_memory

_HAS_HEIF_READER = importlib.util.find_spec("pillow_heif") is not None
if _HAS_HEIF_READER:
    from pillow_heif import register_heif_opener

    register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)

_HEIF_SIGNATURE = re.compile(b".{4}ftyp(hei[cxms]|hev[cxms]|mif1|msf1)", re.DOTALL)
_KORNIA_PNG_MODES = {"PNG L": "mono", "PNG RGB": "rgb"}
"""Kornia's mode for the usual format of dataset frames. It decodes them to the same pixels as
OpenCV in under a third of the time.
"""
_OPTIONAL_CODECS = {"AVIF": ".avif", "JPEG2000": ".jp2", "WEBP": ".webp"}
"""By Pillow's name, the formats that a build of OpenCV may lack."""
_DECODER_BYTES_PER_PIXEL = 32
"""Upper bound on an image decoder's buffers: four channels of 32 bits, and a copy."""
_ORIENTATION_TAG = 0x0112
# EXIF orientation -> (mirror horizontally, then rotate clockwise by these degrees).
_ORIENTATIONS = {2: (True, 0), 3: (False, 180), 4: (True, 180), 5: (True, 270)}
_ORIENTATIONS |= {6: (False, 90), 7: (True, 90), 8: (False, 270)}


@dataclass(frozen=True)
class ImageHeader:
    """The metadata of an image file."""

    width: int
    height: int
    """The stored size in pixels, before `rotation` is applied."""
    mirrored: bool = False
    rotation: int = 0
    """The clockwise rotation in degrees that makes the image upright, after any mirroring."""
    grey: bool = False
    white: int | None = None
    """The pixel value of white, if the file declares a non-standard one (Netpbm's maxval)."""
    decoder: str = ""
    """Pillow's name for the pixel encoding."""


def _open_image(path: Path, file: Path | io.BytesIO) -> ImageFile.ImageFile:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*support not installed")
            return Image.open(file)
    except UserWarning as warning:
        raise ImportError(f"Pillow cannot open {path.name}: {warning}") from None
    except UnidentifiedImageError:
        if not _HAS_HEIF_READER and _HEIF_SIGNATURE.match(_read_bytes(path, 32)):
            raise create_missing_extra_error(path, "a HEIC image", "heic") from None
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableError(
            f"{path.name} is over the limit of {limits.MAX_PIXELS:,} pixels a frame: shrink it"
        ) from error


def _parse_header(path: Path, file: Path | io.BytesIO) -> ImageHeader:
    with (
        report_damage(path, "is not an image, or is damaged"),
        warnings.catch_warnings(action="ignore"),
        _open_image(path, file) as image,
    ):
        limits.check_pixels(path.name, *image.size)
        if image.format not in ("MPO", "HEIF") and getattr(image, "is_animated", False):
            raise UnreadableError(
                f"{path.name} holds several images: save them as a directory of frames"
            )
        # OpenCV orients a TIFF itself, and `getexif` decodes an entire PNG that has no EXIF data.
        has_exif = "exif" in image.info and image.format != "TIFF"
        orientation = image.getexif().get(_ORIENTATION_TAG, 1) if has_exif else 1
        mirrored, rotation = _ORIENTATIONS.get(orientation, (False, 0))
        is_grey = Image.getmodebase(image.mode) == "L" and image.mode != "P"
        decoder, white = str(image.format), None
        if decoder == "PPM" and image.mode != "1" and image.tile[0].codec_name != "raw":
            decoder, _, _, (_, white) = image.tile[0]  # type: ignore[misc, str-unpack]
        if decoder == "PNG" and image.tile and "transparency" not in image.info:
            decoder += f" {image.tile[0].args}"
        return ImageHeader(*image.size, mirrored, rotation, is_grey, white, decoder)


def _read_bytes(path: Path, max_bytes: int = -1) -> bytes:
    try:
        with path.open("rb", buffering=0) as file:
            data = file.read(max_bytes)
    except OSError as error:
        raise make_unreadable_error(path, error) from error
    check_file_head(path, data)
    return data


def read_header(path: Path) -> ImageHeader:
    """Read an image's metadata without decoding it; raise `UnreadableError` if it is invalid."""
    _read_bytes(path, 32)
    return _parse_header(path, path)


def read_image(path: Path) -> tuple[np.ndarray, ImageHeader]:
    """Decode an image, without applying its EXIF orientation.

    Parameters
    ----------
    path : Path
        An image file.

    Returns
    -------
    pixels : ndarray, shape (height, width) for greyscale or (height, width, 3) for BGR
        uint16 with the stored values, or uint8 with white at 255.
    header : ImageHeader
        Its metadata, including the orientation.

    Raises
    ------
    UnreadableError
        If the file cannot be read or decoded.
    """
    data = _read_bytes(path)
    header = _parse_header(path, io.BytesIO(data))
    buffer_bytes = _DECODER_BYTES_PER_PIXEL * header.width * header.height
    with report_damage(path, "is truncated or damaged", buffer_bytes):
        pixels = _decode_pixels(path, data, header)
    if pixels.dtype not in (np.uint8, np.uint16):
        raise UnreadableError(
            f"{path.name} holds {pixels.dtype} values, not 8 or 16 bit pixels: "
            "temperatures go under thermal_path"
        )
    if header.decoder == "ppm" and header.white and header.white < 255:
        # OpenCV applies this scaling to ASCII Netpbm files, but not to binary ones.
        pixels = (pixels.clip(0, header.white).astype(int) * 255 // header.white).astype(np.uint8)
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        pixels = composite_on_grey(pixels)
    if pixels.ndim == 3 and header.grey:
        pixels = np.ascontiguousarray(pixels[..., 0])
    return pixels, header


def _decode_pixels(path: Path, data: bytes, header: ImageHeader) -> np.ndarray:
    if header.decoder == "HEIF":
        return _decode_heif(data)
    if header.decoder in _KORNIA_PNG_MODES:
        # Kornia aborts or deadlocks if an allocation fails.
        require_memory(path, 4 * header.width * header.height)
        return _decode_png(data, header)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        suffix = _OPTIONAL_CODECS.get(header.decoder)
        if suffix and not cv2.haveImageWriter(suffix):
            raise ImportError(f"OpenCV cannot decode {path.name}: it was built without {suffix}.")
        raise ValueError("cv2.imdecode returned None")
    return pixels


def _decode_png(data: bytes, header: ImageHeader) -> np.ndarray:
    shape = header.height, header.width
    pixels = kornia_rs.io.decode_image_png_u8(data, shape, _KORNIA_PNG_MODES[header.decoder])
    return pixels if header.grey else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)


def _decode_heif(data: bytes) -> np.ndarray:
    """Decode the primary image. It is upright, since a HEIF decoder applies the rotation."""
    with Image.open(io.BytesIO(data)) as image:
        pixels = np.array(image)
    if pixels.ndim == 3 and pixels.shape[2] > 2:
        pixels[..., :3] = pixels[..., 2::-1]
    return pixels


def composite_on_grey(pixels: np.ndarray) -> np.ndarray:
    """Composite an image on mid-grey: the colour stored under transparent pixels is arbitrary.

    Parameters
    ----------
    pixels : uint8 or uint16 (height, width, channels), with alpha as the last channel.

    Returns
    -------
    (height, width, channels - 1), of the same dtype.
    """
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    opaque = np.iinfo(pixels.dtype).max
    # Programs that ignore a bitmap's fourth byte leave it at zero.
    if alpha.min() == opaque or not alpha.any():
        return np.ascontiguousarray(colour)
    middle = np.float32(opaque // 2 + 1)
    return ((colour - middle) * (alpha / np.float32(opaque)) + middle).round().astype(pixels.dtype)
