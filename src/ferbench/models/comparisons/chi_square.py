"""The chi-square distance between histograms: the sum of (a - b)^2 / (a + b)."""

import numba
import numpy as np


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def compute_chi_square(a: np.ndarray, b: np.ndarray) -> float:
    """Return the distance of two float32 histograms. A bin that is empty in both adds 0."""
    total = np.float32(0)
    for k in range(len(a)):
        total += (a[k] - b[k]) * (a[k] - b[k]) / (a[k] + b[k] + np.float32(1e-20))
    return float(total)


@numba.njit(cache=True)
def compute_distance_matrix(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the distances between the rows of `left` and `right`, (len(left), len(right))."""
    distances = np.empty((len(left), len(right)))
    for i, j in np.ndindex(distances.shape):
        distances[i, j] = compute_chi_square(left[i], right[j])
    return distances
