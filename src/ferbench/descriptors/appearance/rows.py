"""The row format of the `appearance` descriptor: scheme tag, landmarks, then the image."""

import zlib

import numpy as np

from ferbench.core.errors import FerbenchError

IMAGE_SIZE = 96
"""Width and height of the greyscale image. The landmarks are in its pixel coordinates."""


def compute_scheme_tag(scheme: str) -> int:
    """Hash a landmark scheme's name to an integer that float32 represents exactly."""
    return zlib.crc32(scheme.encode()) % 2**24


def pack_row(tag: int, landmarks: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Concatenate one sample's data into a row.

    Parameters
    ----------
    tag : int
        The result of `compute_scheme_tag`.
    landmarks : ndarray, shape (points, 2)
        Coordinates in `image`.
    image : ndarray, shape (IMAGE_SIZE, IMAGE_SIZE)
        The greyscale face.

    Returns
    -------
    ndarray of float32, shape (1 + 2 * points + IMAGE_SIZE**2,)
    """
    return np.concatenate([[tag], landmarks.ravel(), image.ravel()], dtype=np.float32)


def unpack_rows(rows: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """Split rows into their components. The arrays are views of ``rows``.

    Parameters
    ----------
    rows : ndarray, shape (samples, features)
        Rows made by `pack_row`.

    Returns
    -------
    tag : int
    landmarks : ndarray, shape (samples, points, 2)
    images : ndarray, shape (samples, IMAGE_SIZE, IMAGE_SIZE)

    Raises
    ------
    FerbenchError
        If the rows have different landmark schemes.
    """
    coordinate_count = rows.shape[1] - 1 - IMAGE_SIZE**2
    if coordinate_count < 6 or coordinate_count % 2:
        raise ValueError(f"Rows of {rows.shape[1]} values are not the appearance descriptor's.")
    if (rows[:, 0] != rows[0, 0]).any():
        raise FerbenchError(
            "The appearance model needs one landmark scheme, but these samples mix several. "
            "Give them all the same kind of landmarks, or use `aligner: mesh`."
        )
    landmarks = rows[:, 1 : 1 + coordinate_count].reshape(len(rows), -1, 2)
    return (
        int(rows[0, 0]),
        landmarks,
        rows[:, 1 + coordinate_count :].reshape(len(rows), IMAGE_SIZE, IMAGE_SIZE),
    )
