"""Read the temperatures from a FLIR radiometric JPEG."""

import contextlib
import importlib.util
import io
import struct
from pathlib import Path

import numpy as np
from PIL import Image

from ferbench.io.extras import create_missing_extra_error
from ferbench.io.failures import report_damage
from ferbench.io.paths import list_frames


def _parse_record_directory(data: bytes) -> dict[int, tuple[int, int, int, int]]:
    """Parse FLIR's record directory into the form that flyr expects, keyed by record type.

    flyr parses it as big-endian, but drone cameras write it little-endian. As in ExifTool, the byte
    order is the one that gives a version number from 100 to 199.
    """
    byte_order = ">" if 100 <= struct.unpack_from(">I", data, 20)[0] < 200 else "<"
    start, count = struct.unpack_from(f"{byte_order}II", data, 24)
    entries = struct.iter_unpack(f"{byte_order}H10xII12x", data[start : start + 32 * count])
    return {kind: (0, kind, offset, length) for kind, offset, length in entries}


def _is_radiometric(path: Path) -> bool:
    with Image.open(path) as image:
        return any(data.startswith(b"FLIR\0") for _, data in getattr(image, "applist", ()))


def require_extra(path: Path) -> None:
    """Raise `MissingExtraError` for a FLIR radiometric JPEG, unless flyr is installed.

    Parameters
    ----------
    path : any thermal file, or a directory of frames, of which the first JPEG is examined.
    """
    if importlib.util.find_spec("flyr"):
        return
    # Reading the recording reports a missing or damaged file.
    with contextlib.suppress(OSError, ValueError, Image.DecompressionBombError):
        files = list_frames(path, suffixes=(".jpg", ".jpeg")) if path.is_dir() else [path]
        if files and _is_radiometric(files[0]):
            raise create_missing_extra_error(files[0], "a FLIR radiometric JPEG", "flir")


def read_celsius(path: Path) -> np.ndarray | None:
    """Return (height, width) temperatures in Celsius, or None if the image has no FLIR data."""
    if not _is_radiometric(path):
        return None
    require_extra(path)
    from flyr.flyr import extract_flir_app1, parse_thermogram

    contents = path.read_bytes()
    with report_damage(path, "has FLIR data that cannot be read ({error})"):
        data = extract_flir_app1(io.BytesIO(contents))
        return parse_thermogram(
            data, _parse_record_directory(data.read()), io.BytesIO(contents)
        ).celsius
