"""Affine registration of small images by inverse compositional Lucas-Kanade."""

import numba
import numpy as np


def register_images(
    fixed: np.ndarray, moving: np.ndarray, transforms: np.ndarray, max_iterations: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Refine the affine transforms between pairs of square images.

    Parameters
    ----------
    fixed, moving : float32 ndarray of shape (n_pairs, side, side)
        The reference images and the images to warp.
    transforms : float64 ndarray of shape (n_pairs, 2, 3)
        The initial maps from coordinates in ``fixed`` to coordinates in ``moving``. Coordinates
        range from -1 to 1, so a transform is independent of the resolution.
    max_iterations : int
        The maximum number of Gauss-Newton steps per pair.

    Returns
    -------
    transforms : float64 ndarray of shape (n_pairs, 2, 3)
        The refined transforms.
    warped : float32 ndarray of shape (n_pairs, side, side)
        ``moving``, as warped at the start of the last iteration.
    mask : float32 ndarray of shape (n_pairs, side, side)
        1 where ``warped`` was sampled inside ``moving``, else 0.
    """
    count, side, _ = fixed.shape
    coordinates = (2 * np.arange(side, dtype=np.float32) + 1) / side - 1
    jacobians = np.zeros((count, 2, 3, side, side), np.float32)
    jacobians[:, 0, 2, 1:-1, 1:-1] = (fixed[:, 1:-1, 2:] - fixed[:, 1:-1, :-2]) * (side / 4)
    jacobians[:, 1, 2, 1:-1, 1:-1] = (fixed[:, 2:, 1:-1] - fixed[:, :-2, 1:-1]) * (side / 4)
    np.multiply(jacobians[:, :, 2], coordinates, out=jacobians[:, :, 0])
    np.multiply(jacobians[:, :, 2], coordinates[:, None], out=jacobians[:, :, 1])
    flat_jacobians = jacobians.reshape(count, 6, side * side)
    inverse_hessians = np.linalg.inv(
        flat_jacobians @ flat_jacobians.swapaxes(1, 2) + side * np.eye(6)
    )
    transforms, warped, mask = transforms.copy(), np.empty_like(fixed), np.empty_like(fixed)
    _run_gauss_newton(
        fixed,
        moving,
        inverse_hessians.astype(np.float32) @ flat_jacobians,
        max_iterations,
        transforms,
        warped,
        mask,
    )
    return transforms, warped, mask


@numba.njit(cache=True, fastmath=True)
def _warp_image(
    image: np.ndarray, transform: np.ndarray, warped: np.ndarray, mask: np.ndarray
) -> None:
    """Fill ``warped`` by bilinear interpolation, and ``mask`` with 1 where it is in bounds."""
    side = len(image)
    half, center = side / 2, (side - 1) / 2
    for row in range(side):
        for column in range(side):
            u, v = column - center, row - center
            x = transform[0, 0] * u + transform[0, 1] * v + transform[0, 2] * half
            y = transform[1, 0] * u + transform[1, 1] * v + transform[1, 2] * half
            mask[row, column] = max(abs(x), abs(y)) < half - 0.25
            x, y = min(max(x + center, 0), side - 1.001), min(max(y + center, 0), side - 1.001)
            left, top = int(x), int(y)
            x, y = x - left, y - top
            upper = image[top, left] * (1 - x) + image[top, left + 1] * x
            lower = image[top + 1, left] * (1 - x) + image[top + 1, left + 1] * x
            warped[row, column] = upper * (1 - y) + lower * y


@numba.njit(cache=True, fastmath=True)
def _run_gauss_newton(
    fixed: np.ndarray,
    moving: np.ndarray,
    solvers: np.ndarray,
    max_iterations: int,
    transforms: np.ndarray,
    warped: np.ndarray,
    mask: np.ndarray,
) -> None:
    """Update the last three arguments in place. ``solvers`` map a pair's residuals to a step."""
    side = fixed.shape[1]
    errors, step = np.empty(side * side, np.float32), np.empty(6)
    for pair in range(len(fixed)):
        transform = transforms[pair]
        for _ in range(max_iterations):
            _warp_image(moving[pair], transform, warped[pair], mask[pair])
            for row in range(side):
                for column in range(side):
                    error = warped[pair, row, column] - fixed[pair, row, column]
                    errors[row * side + column] = error * mask[pair, row, column]
            max_update = 0.0
            for term in range(6):
                total = np.float32(0)
                for pixel in range(len(errors)):
                    total += solvers[pair, term, pixel] * errors[pixel]
                step[term] = total
                max_update = max(max_update, abs(step[term]))
            for row in range(2):
                x_coefficient, y_coefficient = transform[row, 0], transform[row, 1]
                for column in range(3):
                    transform[row, column] -= (
                        x_coefficient * step[column] + y_coefficient * step[3 + column]
                    )
            if max_update * side < 0.06:
                break
