"""Landmark files of datasets: CK+ text, iBUG .pts, WebMorph .tem and OpenFace CSV."""

import csv
import functools
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ferbench.core.errors import UnreadableError
from ferbench.faces.schemes import SCHEMES_BY_SIZE, Scheme
from ferbench.io.failures import raise_if_resource_failure

SUFFIXES = (".txt", ".pts", ".tem", ".csv")
_MAX_COORDINATE = 1e6
"""Pixels. No frame is this large, and larger values overflow the float32 transforms."""


def are_valid_coordinates(points: ArrayLike) -> bool:
    """Return whether all values are finite and small enough to be pixel coordinates."""
    return bool((np.abs(points) <= _MAX_COORDINATE).all())


def read_points(path: Path | str) -> np.ndarray:
    """Read one face's landmarks.

    Parameters
    ----------
    path : Path | str
        A file with one of `SUFFIXES`. From an OpenFace table, the first tracked frame is read.

    Returns
    -------
    ndarray of float64, shape (points, 2)
        (x, y) in pixels, as written in the file.
    """
    path = Path(path)
    if path.suffix.lower() == ".csv":
        tracked = read_openface_table(path)
        if not tracked:
            raise UnreadableError(f"{path.name} marks no frame as tracked")
        return tracked[min(tracked)]
    lines = [line.replace(",", " ").split() for line in _read_lines(path)]
    lines = [fields for fields in lines if fields]
    try:
        if ["{"] in lines:
            lines = lines[lines.index(["{"]) + 1 : lines.index(["}"])]
        elif len(lines[0]) == 1:
            point_count = int(lines[0][0])
            lines = [lines[row + 1] for row in range(point_count)]
        points = np.array([(float(x), float(y)) for x, y in lines])
    except ValueError, IndexError:
        points = np.empty(0)
    if not points.size or not are_valid_coordinates(points):
        raise UnreadableError(f"{path.name} is not a complete list of landmarks, one 'x y' a line")
    return points


def read_openface_table(path: Path) -> dict[int, np.ndarray]:
    """Read the tracked frames of an OpenFace table.

    Parameters
    ----------
    path : Path
        A CSV file with the columns ``x_0``, ``y_0``, ...

    Returns
    -------
    dict[int, np.ndarray]
        The (points, 2) landmarks of each frame's largest face, by zero-based frame index.
    """
    return _parse_tracked_frames(path, tuple(_read_lines(path)))


@functools.lru_cache(1)  # Every segment of a long recording reads the same table.
def _parse_tracked_frames(path: Path, lines: tuple[str, ...]) -> dict[int, np.ndarray]:
    rows = csv.DictReader(lines, skipinitialspace=True)
    try:
        point_count = sum(name[:2] == "x_" and name[2:].isdigit() for name in rows.fieldnames or ())
    except csv.Error as error:
        raise UnreadableError(f"{path.name} is not a CSV table: {error}") from None
    if not point_count:
        raise UnreadableError(f"{path.name} has no columns x_0, y_0, ...; run OpenFace with -2Dfp")
    tracked: dict[int, np.ndarray] = {}
    try:
        for row in rows:
            frame = int(row.get("frame", 1)) - 1
            points = np.array(
                [[float(row[f"{axis}_{i}"]) for axis in "xy"] for i in range(point_count)]
            )
            if not float(row.get("success", 1)) or not are_valid_coordinates(points):
                continue
            if frame not in tracked or _compute_extent(points) > _compute_extent(tracked[frame]):
                tracked[frame] = points
    except ValueError, TypeError, KeyError, csv.Error:
        raise UnreadableError(f"{path.name}, line {rows.line_num}: a number is missing") from None
    return tracked


def infer_scheme(points: np.ndarray, path: Path | str) -> Scheme:
    """Return the scheme with ``len(points)`` landmarks, or raise `UnreadableError` for ``path``."""
    if len(points) not in SCHEMES_BY_SIZE:
        known = ", ".join(map(str, sorted(SCHEMES_BY_SIZE)))
        raise UnreadableError(
            f"{Path(path).name} has {len(points)} landmarks; known sets have {known}"
        )
    return SCHEMES_BY_SIZE[len(points)]


def _compute_extent(points: np.ndarray) -> float:
    return float(np.ptp(points, axis=0).sum())


def _read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise_if_resource_failure(path, error)
        raise UnreadableError(f"cannot read the landmarks {path.name}: {error.strerror}") from error
