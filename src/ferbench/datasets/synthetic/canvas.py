"""The canvas on which the frontal head is drawn, and the drawing primitives.

Face coordinates are in interpupillary distances from the midpoint of the eyes, with x to the
image's right and y down. Unless stated otherwise, positions and sizes are in these units, and each
primitive returns a float32 array of shape (HEIGHT, WIDTH).
"""

import cv2
import numpy as np
from numpy.typing import ArrayLike

RESOLUTION = 64
"""Canvas pixels per interpupillary distance."""
ORIGIN = np.array([-1.625, -2.0], np.float32)
"""Face coordinates of the top left pixel."""
WIDTH, HEIGHT = 208, 288

X = (np.arange(WIDTH, dtype=np.float32) / RESOLUTION + ORIGIN[0])[None, :]
Y = (np.arange(HEIGHT, dtype=np.float32) / RESOLUTION + ORIGIN[1])[:, None]

_SUBPIXEL_BITS = 4


def to_pixels(points: ArrayLike) -> np.ndarray:
    """Convert face coordinates of shape (..., 2) to float32 canvas pixel coordinates."""
    return (np.asarray(points, np.float32) - ORIGIN) * np.float32(RESOLUTION)


def make_coarse_grid(width: int, height: int, step: int) -> np.ndarray:
    """Return the (x, y) cell centers, (rows, columns, 2), that `cv2.resize` by ``step`` assumes."""
    x, y = ((np.arange(-(-side // step)) + 0.5) * step - 0.5 for side in (width, height))
    return np.stack(np.meshgrid(x, y), axis=-1).astype(np.float32)


def sample_image(image: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolate ``image`` bilinearly at float32 pixel ``positions`` (rows, columns, 2)."""
    return cv2.remap(image, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def smoothstep(value: np.ndarray, start: float | np.ndarray, end: float | np.ndarray) -> np.ndarray:
    """Interpolate smoothly from 0 at ``start`` to 1 at ``end``, element-wise."""
    fraction = np.clip((value - start) / (end - start), 0, 1)
    return fraction * fraction * (3 - 2 * fraction)


def blend_layers(background: np.ndarray, foreground: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Alpha-blend two (height, width, channels) layers or colors; ``alpha`` is (height, width)."""
    return background + (foreground - background) * alpha[..., None]


def blur_image(image: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian blur with ``sigma`` in interpupillary distances."""
    return cv2.GaussianBlur(image, (0, 0), sigma * RESOLUTION)


def draw_gaussian(x: float, y: float, sigma_x: float, sigma_y: float) -> np.ndarray:
    """Draw a Gaussian of height 1 at (``x``, ``y``) with the given standard deviations."""
    x_profile = np.exp(np.maximum(-0.5 * ((X - float(x)) / float(sigma_x)) ** 2, -20))
    return x_profile * np.exp(np.maximum(-0.5 * ((Y - float(y)) / float(sigma_y)) ** 2, -20))


def draw_gaussian_pair(x: float, y: float, sigma_x: float, sigma_y: float) -> np.ndarray:
    """Draw the sum of a Gaussian and its mirror image; see `draw_gaussian`."""
    return draw_gaussian(x, y, sigma_x, sigma_y) + draw_gaussian(-x, y, sigma_x, sigma_y)


def mirror_points(points: ArrayLike) -> np.ndarray:
    """Reflect (..., 2) face coordinates about the vertical midline."""
    return np.asarray(points) * [-1, 1]


def interpolate_spline(points: ArrayLike, steps: int = 6) -> np.ndarray:
    """Sample a Catmull-Rom spline.

    Parameters
    ----------
    points : array-like of shape (n_points, 2)
        The control points.
    steps : int
        The samples per segment. Every ``steps``-th sample is a control point.

    Returns
    -------
    float32 ndarray of shape ((n_points - 1) * steps + 1, 2)
        The samples.
    """
    knots = np.asarray(points, np.float32)
    padded = np.vstack([2 * knots[0] - knots[1], knots, 2 * knots[-1] - knots[-2]])
    a, b, c, d = (padded[i : len(padded) - 3 + i, None] for i in range(4))
    t = (np.arange(steps, dtype=np.float32) / steps)[:, None]
    spans = b + t * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a))) / 2
    return np.vstack([spans.reshape(-1, 2), knots[-1]])


def _to_fixed_point(points: ArrayLike) -> np.ndarray:
    return (to_pixels(points) * 2**_SUBPIXEL_BITS).round().astype(np.int32)


def fill_outlines(*outlines: ArrayLike, blur_sigma: float = 0.01) -> np.ndarray:
    """Draw a mask that is 1 inside the spline ``outlines``, blurred by ``blur_sigma``."""
    image = np.zeros((HEIGHT, WIDTH), np.uint8)
    for outline in outlines:
        cv2.fillPoly(
            image, [_to_fixed_point(interpolate_spline(outline))], 255, cv2.LINE_AA, _SUBPIXEL_BITS
        )
    return blur_image(image.astype(np.float32) / 255, blur_sigma)


def draw_strokes(
    *lines: ArrayLike, blur_sigma: float = 0.015, both_sides: bool = True
) -> np.ndarray:
    """Draw blurred splines with a maximum of 1, and their mirror images if ``both_sides``."""
    image = np.zeros((HEIGHT, WIDTH), np.uint8)
    paths = [*lines, *map(mirror_points, lines)] if both_sides else lines
    polylines = [_to_fixed_point(interpolate_spline(path)) for path in paths]
    cv2.polylines(image, polylines, False, 255, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    blurred = blur_image(image.astype(np.float32), blur_sigma)
    return blurred / blurred.max()


def draw_noise(
    rng: np.random.Generator, scale_x: float, scale_y: float | None = None
) -> np.ndarray:
    """Draw smooth noise with a standard deviation of about 1 and the given feature size."""
    shape = (
        int(HEIGHT / RESOLUTION / (scale_y or scale_x)) + 2,
        int(WIDTH / RESOLUTION / scale_x) + 2,
    )
    noise = rng.standard_normal(shape, np.float32)
    return cv2.resize(noise, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
