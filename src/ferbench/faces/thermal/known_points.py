"""Thermal points that need no detection: from the manifest, or from a registered camera."""

import contextlib
import dataclasses
import re
from pathlib import Path

import numpy as np

from ferbench.core.clip import Clip
from ferbench.core.errors import SampleError, UnreadableError
from ferbench.core.sheet import Source
from ferbench.faces.landmark_files import are_valid_coordinates
from ferbench.faces.schemes import SCHEMES
from ferbench.faces.thermal.crop import POINT_NAMES, to_face_coordinates
from ferbench.io.failures import raise_if_resource_failure
from ferbench.io.frames import read_frames

_SEPARATORS = re.compile(r"[\s,;()\[\]]+")
_MAX_FILE_CHARACTERS = 1 << 16


def _parse_numbers(text: str) -> list[float]:
    """Parse the lines that contain only numbers, which skips any header."""
    numbers = []
    for line in text.splitlines():
        with contextlib.suppress(ValueError):
            numbers += [float(word) for word in _SEPARATORS.split(line) if word]
    return numbers


def read_given_points(cell: str) -> list[np.ndarray]:
    """Read the points of a manifest's ``thermal_points`` cell.

    Parameters
    ----------
    cell : str
        8 or 16 numbers, or the path of a file that contains them.

    Returns
    -------
    list of ndarray of shape (4, 2)
        The points at the onset and, if given, at the apex, with the image's left eye first.

    Raises
    ------
    SampleError
        If the file is unreadable, or the numbers are invalid.
    """
    numbers = _parse_numbers(cell)
    if not numbers:
        try:
            with Path(cell).open(encoding="utf-8-sig", errors="replace") as file:
                numbers = _parse_numbers(file.read(_MAX_FILE_CHARACTERS))
        except OSError as error:
            raise_if_resource_failure(cell, error)
            raise UnreadableError(
                f"thermal_points: cannot read {cell}: {error.strerror}"
            ) from error
    if len(numbers) not in (8, 16):
        raise SampleError(
            f"thermal_points has {len(numbers)} numbers; it needs x and y of both eye centres, "
            "the nose tip and the jaw tip at the onset (8), and optionally at the apex (16)"
        )
    if not are_valid_coordinates(numbers):
        raise SampleError("thermal_points has numbers that are NaN or too large to be pixels")
    return [_order_eyes(points) for points in np.reshape(numbers, (-1, 4, 2))]


def _order_eyes(points: np.ndarray) -> np.ndarray:
    """Put the image's left eye first. Conventions differ, so either input order is accepted."""
    return points[[1, 0, 2, 3]] if to_face_coordinates(points)[3].imag < 0 else points


def count_quarter_turns(source: Source, visible: Clip) -> int:
    """Count the visible frames' clockwise quarter turns, which a registered camera shares."""
    return int(visible.choices.get("rotation", source.rotation) or 0) // 90


def map_visible_points(source: Source, visible: Clip, shape: tuple[int, ...]) -> list[np.ndarray]:
    """Map visible landmarks to the frames of a registered thermal camera.

    Parameters
    ----------
    source : Source
        The sample.
    visible : Clip
        Its aligned visible clip, with landmarks.
    shape : tuple[int, ...]
        (height, width) of the upright thermal frames.

    Returns
    -------
    list of ndarray of shape (4, 2)
        The points at the onset and at the apex, in thermal pixels.

    Raises
    ------
    SampleError
        If the cameras' aspect ratios differ by more than 3%.
    """
    upright_source = dataclasses.replace(
        source,
        rotation=str(90 * count_quarter_turns(source, visible)),
        view=visible.choices.get("view", source.view),
    )
    height, width = next(read_frames(upright_source).iter_timed_frames())[1].shape[:2]
    scale = np.array([shape[1] / width, shape[0] / height])
    if abs(scale[0] / scale[1] - 1) > 0.03:
        raise SampleError(
            f"thermal.registered is set, but visible frames of {width} x {height} and thermal "
            f"frames of {shape[1]} x {shape[0]} cannot show the same view"
        )
    points = SCHEMES[visible.scheme].points(
        visible.landmarks[[visible.onset, visible.apex]], POINT_NAMES
    )
    return list((points + 0.5) * scale - 0.5)
