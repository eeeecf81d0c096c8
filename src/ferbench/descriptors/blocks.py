"""The block grid of spatial histograms, and validation of descriptor arguments."""

import math
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

import numpy as np

from ferbench.core.errors import FerbenchError


def validate_integer(name: str, value: Any, maximum: int) -> int:
    """Return ``value`` as an int in [1, ``maximum``], or raise `FerbenchError` with ``name``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= maximum:
        raise FerbenchError(f"{name} must be an integer from 1 to {maximum}, got {value!r}.")
    return int(value)


def validate_float(name: str, value: Any, minimum: float, maximum: float) -> float:
    """Return ``value`` as a float in a closed range, or raise `FerbenchError` with ``name``."""
    if not isinstance(value, Real) or not minimum <= float(value) <= maximum:
        raise FerbenchError(
            f"{name} must be a number from {minimum:g} to {maximum:g}, got {value!r}."
        )
    return float(value)


def validate_greyscale(array: Any, *axes: str) -> np.ndarray:
    """Check the dtype and number of axes of an image or volume.

    Parameters
    ----------
    array : array_like
        Must be uint8. Other dtypes raise `FerbenchError` and are not converted.
    *axes : str
        The name of each expected axis, for the error message.

    Returns
    -------
    ndarray of uint8
        The array, C-contiguous.
    """
    array = np.asarray(array)
    if array.dtype != np.uint8 or array.ndim != len(axes):
        raise FerbenchError(
            f"Expected a greyscale uint8 array with axes ({', '.join(axes)}), "
            f"got {array.dtype} of shape {array.shape}."
        )
    return np.ascontiguousarray(array)


def validate_blocks(blocks: Any, width: int, height: int) -> tuple[int, int]:
    """Validate the setting ``blocks``, and return it as (columns, rows).

    Each block must have at least one pixel of an area of ``width`` x ``height`` pixels.
    """
    if np.shape(blocks) != (2,):
        raise FerbenchError(f"blocks must be two numbers, [across, down], got {blocks!r}.")
    return (
        validate_integer("The number of blocks across", blocks[0], width),
        validate_integer("The number of blocks down", blocks[1], height),
    )


def compute_block_membership(length: int, block_count: int, overlap: float = 0.0) -> np.ndarray:
    """Assign the pixels along one axis to blocks, by the positions of their centres.

    Parameters
    ----------
    length : int
        The number of pixels.
    block_count : int
        The number of blocks.
    overlap : float
        The length that adjacent blocks share, as a fraction of ``length / block_count``.

    Returns
    -------
    ndarray of bool, shape (block_count, length)
        Whether each block contains each pixel.
    """
    overlap_size = Fraction(str(overlap)) * Fraction(length, block_count)
    block_size = (length + overlap_size * (block_count - 1)) / block_count
    membership = np.zeros((block_count, length), dtype=bool)
    for block in range(block_count):
        start = block * (block_size - overlap_size) - Fraction(1, 2)
        membership[block, math.ceil(start) : math.ceil(start + block_size)] = True
    return membership
