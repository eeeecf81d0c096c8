"""2D affine transforms as (2, 3) matrices, and anti-aliased image warping.

Points are (x, y) in pixels, with the centre of the top left pixel at (0, 0). Angles are in radians,
clockwise on the screen. Leading axes broadcast unless a docstring gives exact shapes.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

_PIXEL_SIGMA = 0.5
"""Gaussian blur, in pixels, assumed for a sharp image. Downscaling preserves it."""


def as_complex(points: ArrayLike) -> np.ndarray:
    """Convert points to complex numbers, on which a similarity is ``z -> factor * z + shift``.

    Parameters
    ----------
    points : array-like of shape (..., 2 or more)
        Coordinates after x and y are ignored.

    Returns
    -------
    ndarray of complex128, shape (...)
        x + iy.
    """
    points = np.asarray(points, dtype=np.float64)
    return points[..., 0] + 1j * points[..., 1]


def as_points(numbers: ArrayLike) -> np.ndarray:
    """Convert complex numbers of shape (...) to float64 points of shape (..., 2)."""
    return np.array(numbers, dtype=np.complex128, order="C")[..., None].view(np.float64)


def from_complex(factor: ArrayLike, shift: ArrayLike) -> np.ndarray:
    """Build the matrix of the similarity ``z -> factor * z + shift``.

    Parameters
    ----------
    factor, shift : complex or array-like of shape (...)
        ``factor`` must broadcast to the shape of ``shift``.

    Returns
    -------
    ndarray of float64, shape (..., 2, 3)
    """
    factor, shift = np.asarray(factor), np.asarray(shift)
    matrix = np.empty((*shift.shape, 2, 3))
    matrix[..., 0, 0] = matrix[..., 1, 1] = factor.real
    matrix[..., 1, 0], matrix[..., 0, 1] = factor.imag, -factor.imag
    matrix[..., 0, 2], matrix[..., 1, 2] = shift.real, shift.imag
    return matrix


def make_similarity(
    scale: ArrayLike, angle: ArrayLike, source: ArrayLike, target: ArrayLike
) -> np.ndarray:
    """Build the similarity that scales and rotates about `source` and moves it to `target`.

    Parameters
    ----------
    scale, angle : float or array-like of shape (...)
        Scale factor, and clockwise rotation in radians.
    source, target : array-like of shape (..., 2)
        A point and its image under the transform.

    Returns
    -------
    ndarray of float64, shape (..., 2, 3)
    """
    factor = np.asarray(scale) * np.exp(1j * np.asarray(angle))
    return from_complex(factor, as_complex(target) - factor * as_complex(source))


def fit_complex_similarity(
    z: np.ndarray, w: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a similarity that minimises ``sum(weights * abs(factor * z + shift - w) ** 2)``.

    Parameters
    ----------
    z, w : ndarray of complex, shape (..., n_points)
        Source and target points.
    weights : ndarray of shape (..., n_points)
        Non-negative weight of each point.

    Returns
    -------
    factor, shift : ndarray of complex, shape (...)
    """
    weight_sum = weights.sum(-1)
    z_mean, w_mean = np.vecdot(weights, z) / weight_sum, np.vecdot(weights, w) / weight_sum
    z = z - z_mean[..., None]
    weighted = weights * z
    factor = np.vecdot(weighted, w) / np.vecdot(weighted, z).real
    return factor, w_mean - factor * z_mean


def fit_similarity(source: ArrayLike, target: ArrayLike) -> np.ndarray:
    """Fit the least-squares similarity, without reflection, from `source` to `target`.

    Parameters
    ----------
    source, target : array-like of shape (..., n_points, 2)
        Corresponding points.

    Returns
    -------
    ndarray of float64, shape (..., 2, 3)
    """
    z = as_complex(source)
    return from_complex(*fit_complex_similarity(z, as_complex(target), np.ones(z.shape[-1])))


def apply_affine(transform: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Apply an affine transform to points.

    Parameters
    ----------
    transform : ndarray of shape (..., 2, 3)
    points : array-like of shape (..., n_points, 2 or 3)
        A third coordinate (depth) is dropped.

    Returns
    -------
    ndarray of shape (..., n_points, 2)
    """
    xy = np.asarray(points)[..., :2]
    return xy @ transform[..., :2].swapaxes(-1, -2) + transform[..., None, :, 2]


def invert_affine(transform: np.ndarray) -> np.ndarray:
    """Return the float64 inverse of affine transforms of shape (..., 2, 3)."""
    if transform.ndim == 2:
        return cv2.invertAffineTransform(np.asarray(transform, dtype=np.float64))
    linear = np.linalg.inv(transform[..., :2].astype(np.float64))
    return np.concatenate([linear, -linear @ transform[..., 2:]], axis=-1)


def compose_affine(second: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Return the (..., 2, 3) transform that applies `first` and then `second`."""
    composed = second[..., :2] @ first
    composed[..., 2] += second[..., 2]
    return composed


def get_scale(transform: np.ndarray) -> np.ndarray:
    """Return the scale factor, of shape (...), of similarities of shape (..., 2, 3)."""
    return np.hypot(transform[..., 0, 0], transform[..., 1, 0])


def mirror_points(points: np.ndarray, order: Sequence[int], width: int) -> np.ndarray:
    """Map landmarks into the horizontally flipped image.

    Parameters
    ----------
    points : ndarray of shape (..., n_points, 2)
    order : Sequence[int]
        Permutation that swaps left and right landmarks, such as `Scheme.mirror`.
    width : int
        Image width in pixels.

    Returns
    -------
    ndarray of shape (..., n_points, 2)
    """
    return points[..., order, :] * [-1, 1] + [width - 1, 0]


def extract_filtered_region(
    image: np.ndarray,
    transform: np.ndarray,
    size: tuple[int, int],
    *,
    grey: bool = False,
    downscale: float | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Extract the region that a warp reads, low-pass filtered to prevent aliasing.

    Parameters
    ----------
    image, transform, size, grey : see `warp_image`
        The arguments of the warp.
    downscale : float or None
        Input pixels per output pixel to filter for. By default, that of `transform`.

    Returns
    -------
    region : ndarray
        The filtered and possibly decimated region. It may be a view of `image`.
    to_region : ndarray of shape (2, 3)
        Transform from `image` to `region`.
    """
    (a, b, x), (c, d, y) = invert_affine(transform).tolist()
    downscale = downscale or math.sqrt(abs(a * d - b * c))
    half_width, half_height = size[0] / 2 + 2, size[1] / 2 + 2
    x, y = x + (a * size[0] + b * size[1]) / 2, y + (c * size[0] + d * size[1]) / 2
    radius_x = abs(a) * half_width + abs(b) * half_height + 2
    radius_y = abs(c) * half_width + abs(d) * half_height + 2
    pyramid_levels = max(0, math.floor(math.log2(downscale)))
    stride = 2**pyramid_levels
    left, right = _get_read_range(x, radius_x, image.shape[1], stride)
    top, bottom = _get_read_range(y, radius_y, image.shape[0], stride)
    region = image[top:bottom, left:right]
    if grey and region.ndim == 3:
        region = cv2.cvtColor(region, cv2.COLOR_BGR2GRAY)
    for _ in range(pyramid_levels):
        region = cv2.pyrDown(region)
    # Blur variances add: the input's, (4^n - 1) / 3 from n pyramid levels, and the remainder.
    current_variance = _PIXEL_SIGMA**2 + (stride**2 - 1) / 3
    missing_variance = ((_PIXEL_SIGMA * downscale) ** 2 - current_variance) / stride**2
    if missing_variance > 0.02:
        region = cv2.GaussianBlur(
            region, (3, 3) if missing_variance < 0.4 else (5, 5), math.sqrt(missing_variance)
        )
    return region, np.array([[1.0, 0, -left], [0, 1.0, -top]]) / stride


def _get_read_range(centre: float, radius: float, length: int, stride: int) -> tuple[int, int]:
    """Return a non-empty (start, stop) pixel range whose start is a multiple of `stride`.

    The decimation grid therefore does not depend on the position of the face.
    """
    start = min(max(math.floor(centre - radius), 0), length - 1) // stride * stride
    return start, min(max(math.ceil(centre + radius) + 1, start + 1), length)


def resample_bilinear(
    image: np.ndarray,
    transform: np.ndarray,
    size: tuple[int, int],
    border: int = cv2.BORDER_REPLICATE,
) -> np.ndarray:
    """Warp as `warp_image` does, with bilinear interpolation but without anti-aliasing."""
    return cv2.warpAffine(image, transform, size, flags=cv2.INTER_LINEAR, borderMode=border)


def warp_image(
    image: np.ndarray,
    transform: np.ndarray,
    size: tuple[int, int],
    *,
    grey: bool = False,
    border: int = cv2.BORDER_REPLICATE,
) -> np.ndarray:
    """Warp an image by an affine transform, with anti-aliasing.

    Parameters
    ----------
    image : ndarray of uint8 or float32, shape (height, width[, channels])
    transform : ndarray of shape (2, 3)
        Maps pixels of `image` to pixels of the output.
    size : tuple[int, int]
        Output (width, height).
    grey : bool
        Whether to convert a BGR image to grey.
    border : int
        OpenCV border mode for pixels outside `image`.

    Returns
    -------
    ndarray
        The warped image, with the dtype of `image`.
    """
    region, to_region = extract_filtered_region(image, transform, size, grey=grey)
    return resample_bilinear(
        region, compose_affine(transform, invert_affine(to_region)), size, border
    )


def warp_to_rgb(image: np.ndarray, transform: np.ndarray, side: int) -> np.ndarray:
    """Warp a grey or BGR image to an RGB image of shape (side, side, 3); see `warp_image`."""
    square = warp_image(image, transform, (side, side))
    return cv2.cvtColor(square, cv2.COLOR_GRAY2RGB if square.ndim == 2 else cv2.COLOR_BGR2RGB)
