"""A grid of points tracked by dense optical flow, after Fan and Tjahjadi 2015."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from ferbench.core.clip import Clip
from ferbench.core.errors import FerbenchError
from ferbench.descriptors.blocks import validate_greyscale, validate_integer


def compute_dense_flow(volume: np.ndarray, points: Sequence[int]) -> np.ndarray:
    """Track a regular grid of points with Farnebäck's optical flow, at half resolution.

    Parameters
    ----------
    volume : ndarray of uint8, shape (frames, height, width)
        Greyscale frames.
    points : Sequence[int]
        The number of grid points as (columns, rows).

    Returns
    -------
    ndarray of float32, shape (2, rows, columns, 2)
        (x, y) in full-resolution pixels: the net displacement from the first frame to the last,
        then the sum of the absolute displacements of all steps, which retains a motion that
        reverses.
    """
    volume = validate_greyscale(volume, "frames", "height", "width")
    if np.shape(points) != (2,):
        raise FerbenchError(f"points must be two numbers, [across, down], got {points!r}.")
    half_size_frames = [cv2.pyrDown(frame) for frame in volume]
    axes = (
        (np.arange(validate_integer("Each element of points", count, length)) + 0.5)
        * length
        / count
        - 0.5
        for count, length in zip(points, half_size_frames[0].shape[::-1], strict=True)
    )
    grid = np.stack(np.meshgrid(*axes), axis=-1).astype(np.float32)
    displacement, path_length = np.zeros_like(grid), np.zeros_like(grid)
    for previous_frame, next_frame in pairwise(half_size_frames):
        flow = np.zeros((*previous_frame.shape, 2), np.float32)
        cv2.calcOpticalFlowFarneback(previous_frame, next_frame, flow, 0.5, 1, 7, 3, 5, 1.1, 0)
        x, y = np.moveaxis(grid + displacement, -1, 0).copy()
        step = cv2.remap(flow, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        displacement += step
        path_length += np.abs(step)
    return 2 * np.stack([displacement, path_length])


def describe_clip(clip: Clip, points: Sequence[int], steps: int) -> np.ndarray:
    """Compute the descriptor ``dense_flow`` from onset to apex.

    Parameters
    ----------
    clip : Clip
        The aligned clip.
    points : Sequence[int]
        See `compute_dense_flow`.
    steps : int
        The maximum number of evenly spaced steps between onset and apex.

    Returns
    -------
    ndarray of float32
        The flattened result of `compute_dense_flow`.
    """
    frame_indices = clip.get_spaced_frames(validate_integer("steps", steps, 1000) + 1)
    return compute_dense_flow(clip.volume[frame_indices], points).ravel()
