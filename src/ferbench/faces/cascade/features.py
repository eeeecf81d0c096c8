"""SIFT-like gradient orientation histograms around each landmark, from an integral image."""

import numpy as np
from numba import njit

CELLS_PER_SIDE = 4
ORIENTATION_COUNT = 8
HISTOGRAM_LENGTH = CELLS_PER_SIDE * CELLS_PER_SIDE * ORIENTATION_COUNT

_ANGLES = np.arange(ORIENTATION_COUNT) * 2 * np.pi / ORIENTATION_COUNT
_COS, _SIN = np.cos(_ANGLES).astype(np.float32), np.sin(_ANGLES).astype(np.float32)
_ZERO, _HALF = np.float32(0), np.float32(0.5)


@njit(cache=True, fastmath=True)
def _compute_integral_histogram(patch: np.ndarray) -> np.ndarray:
    """Return the (height, width, 8) sums of the votes above and left of each pixel's centre.

    The gradient of each 2 x 2 block votes for every orientation within 60 degrees of it.
    """
    height, width = patch.shape
    integral = np.zeros((height, width, ORIENTATION_COUNT), np.float32)
    row_sum = np.empty(ORIENTATION_COUNT, np.float32)
    for y in range(height - 1):
        row_sum[:] = 0
        for x in range(width - 1):
            diagonal = patch[y + 1, x + 1] - patch[y, x]
            antidiagonal = patch[y, x + 1] - patch[y + 1, x]
            gradient_x, gradient_y = diagonal + antidiagonal, diagonal - antidiagonal
            threshold = _HALF * np.sqrt(gradient_x * gradient_x + gradient_y * gradient_y)
            for k in range(ORIENTATION_COUNT):
                row_sum[k] += max(gradient_x * _COS[k] + gradient_y * _SIN[k] - threshold, _ZERO)
                integral[y + 1, x + 1, k] = integral[y, x + 1, k] + row_sum[k]
    return integral


@njit(cache=True, fastmath=True)
def compute_histograms(patch: np.ndarray, points: np.ndarray, cell_size: float) -> np.ndarray:
    """Compute gradient orientation histograms in 4 x 4 cells around each point.

    Parameters
    ----------
    patch : ndarray of float32, shape (height, width)
    points : ndarray of shape (n_points, 2)
        (x, y) in patch pixels.
    cell_size : float
        Side length of a cell in pixels.

    Returns
    -------
    ndarray of float32, shape (n_points, 128)
        Square roots of L1-normalised histograms. A tenth of the mean histogram sum is added to each
        divisor, so that noise on untextured skin is not amplified.
    """
    integral = _compute_integral_histogram(patch)
    height, width = patch.shape
    corners = np.empty((CELLS_PER_SIDE + 1, CELLS_PER_SIDE + 1, ORIENTATION_COUNT), np.float32)
    votes = np.empty((len(points), HISTOGRAM_LENGTH), np.float32)
    for p in range(len(points)):
        for i in range(CELLS_PER_SIDE + 1):
            y = min(max(points[p, 1] + (i - CELLS_PER_SIDE / 2) * cell_size, 0), height - 1)
            top = min(int(y), height - 2)
            v = np.float32(y - top)
            for j in range(CELLS_PER_SIDE + 1):
                x = min(max(points[p, 0] + (j - CELLS_PER_SIDE / 2) * cell_size, 0), width - 1)
                left = min(int(x), width - 2)
                u = np.float32(x - left)
                for k in range(ORIENTATION_COUNT):
                    a, b = integral[top, left, k], integral[top, left + 1, k]
                    c, d = integral[top + 1, left, k], integral[top + 1, left + 1, k]
                    upper = a + u * (b - a)
                    corners[i, j, k] = upper + v * (c + u * (d - c) - upper)
        for i in range(CELLS_PER_SIDE):
            for j in range(CELLS_PER_SIDE):
                for k in range(ORIENTATION_COUNT):
                    right = corners[i + 1, j + 1, k] - corners[i, j + 1, k]
                    cell_sum = right - (corners[i + 1, j, k] - corners[i, j, k])
                    votes[p, (i * CELLS_PER_SIDE + j) * ORIENTATION_COUNT + k] = max(
                        cell_sum, _ZERO
                    )
    regularizer = np.float32(0.1 * votes.sum() / len(points) + 1e-3)
    for p in range(len(points)):
        scale = np.float32(1) / (votes[p].sum() + regularizer)
        for k in range(HISTOGRAM_LENGTH):
            votes[p, k] = np.sqrt(votes[p, k] * scale)
    return votes
