"""Array serialisation, with lossless compression of images."""

import zlib
from typing import NamedTuple

import numpy as np

_MAX_COMPRESSED_IMAGES = 2
"""Longer clips are not compressed: decompression would cost each descriptor more than its work."""


class Packing(NamedTuple):
    """The metadata that restores an array from its bytes."""

    dtype: str
    shape: tuple[int, ...]
    planes: tuple[int, ...] = ()
    """The stored (images, channels, height, width) if the array is compressed, otherwise empty."""


def _as_planes(images: np.ndarray) -> np.ndarray:
    return images[:, None] if images.ndim == 3 else images.transpose(0, 3, 1, 2)


def pack_array(array: np.ndarray) -> tuple[bytes, Packing]:
    """Serialise an array.

    Parameters
    ----------
    array : ndarray
        uint8 (images, height, width[, channels]) with up to `_MAX_COMPRESSED_IMAGES` images is
        compressed. Any other array is stored raw.

    Returns
    -------
    tuple[bytes, Packing]
        The bytes, and the metadata for `unpack_array`.
    """
    if array.dtype != np.uint8 or array.ndim not in (3, 4) or len(array) > _MAX_COMPRESSED_IMAGES:
        return array.tobytes(), Packing(array.dtype.str, array.shape)
    # A still stores one image twice, and a greyscale image stores one channel three times.
    planes = _as_planes(array[:1] if (array[1:] == array[:1]).all() else array).copy()
    if (planes[:, 1:] == planes[:, :1]).all():
        planes = planes[:, :1]
    planes[:, 1:] -= planes[:, :1]
    # Differences from the pixel above and to the left are small, and so have short codes.
    planes[:, :, 1:] -= planes[:, :, :-1]
    planes[..., 1:] -= planes[..., :-1]
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    data = compressor.compress(planes.tobytes()) + compressor.flush()
    return data, Packing(array.dtype.str, array.shape, planes.shape)


def unpack_array(data: np.ndarray, packing: Packing) -> np.ndarray:
    """Restore an array that `pack_array` serialised.

    Parameters
    ----------
    data : ndarray of uint8, shape (n_bytes,)
        The bytes.
    packing : Packing
        The metadata.

    Returns
    -------
    ndarray
        The original dtype and shape. An uncompressed array is a view of ``data``.
    """
    if not packing.planes:
        return data.view(packing.dtype).reshape(packing.shape)
    planes = np.frombuffer(zlib.decompress(data.data), np.uint8).reshape(packing.planes)
    planes = planes.cumsum(axis=3, dtype=np.uint8).cumsum(axis=2, dtype=np.uint8)
    planes[:, 1:] += planes[:, :1]
    array = np.empty(packing.shape, np.uint8)
    _as_planes(array)[:] = planes
    return array
