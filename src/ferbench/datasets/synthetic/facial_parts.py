"""Draw the eyes, mouth and glasses, which open or stay rigid and so cannot be warped."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ferbench.datasets.synthetic import canvas
from ferbench.datasets.synthetic.canvas import blend_layers, interpolate_spline
from ferbench.datasets.synthetic.people import EYES, LIPS, Person

_PIXEL_SIZE = 1 / canvas.RESOLUTION


@dataclass(frozen=True)
class Palette:
    """The value of each material for one camera: RGB, or one temperature in degrees Celsius."""

    sclera: np.ndarray
    iris: np.ndarray
    pupil: np.ndarray
    glint: np.ndarray
    lashes: np.ndarray
    lips: np.ndarray
    lip_sheen: np.ndarray
    lip_seam: np.ndarray
    teeth: np.ndarray
    throat: np.ndarray


def make_color_palette(person: Person) -> Palette:
    """Return the subject's palette for the visible camera, in RGB from 0 to 1."""
    lips = person.skin * (0.84, 0.6, 0.64)
    values = [(0.8, 0.77, 0.74), person.iris, (0.02, 0.02, 0.02), (1, 1, 1), (0.08, 0.06, 0.05)]
    values += [lips, 1.1 * lips + 0.07, 0.3 * lips, (0.86, 0.83, 0.76), (0.14, 0.04, 0.04)]
    return Palette(*np.array(values, np.float32))


def make_thermal_palette(person: Person) -> Palette:
    """Return the subject's palette for the thermal camera, in degrees Celsius."""
    offsets_celsius = np.array(
        [0.2, -0.6, -0.7, -0.7, -1.4, -0.3, -0.6, 0.9, -2.0, 1.0], np.float32
    )
    return Palette(*(person.skin_celsius + offsets_celsius[:, None]))


def _get_window(points: np.ndarray) -> tuple[tuple[slice, slice], np.ndarray, np.ndarray]:
    """Return the canvas slices around ``points``, with their x (1, width) and y (height, 1)."""
    pixels = canvas.to_pixels(points)
    (left, top), (right, bottom) = pixels.min(0).astype(int) - 4, pixels.max(0).astype(int) + 6
    rows, columns = slice(top, bottom), slice(left, right)
    return (rows, columns), canvas.X[:, columns], canvas.Y[rows]


def _interpolate_edge(points: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return y at each ``x`` on the spline through ``points``, which run left to right."""
    return np.interp(x, *interpolate_spline(points).T).astype(np.float32)


def _compute_coverage(distance: np.ndarray, edge_width: float = _PIXEL_SIZE) -> np.ndarray:
    """Convert a signed distance, positive inside, to antialiased coverage from 0 to 1."""
    return np.clip(distance / edge_width + 0.5, 0, 1)


def _compute_band_coverage(
    y: np.ndarray, top: np.ndarray, bottom: np.ndarray, edge_width: float = _PIXEL_SIZE
) -> np.ndarray:
    """Return the fraction of each pixel that lies between ``top`` and ``bottom``."""
    return np.maximum(
        _compute_coverage(y - top, edge_width) - _compute_coverage(y - bottom, edge_width), 0
    )


def draw_eyes(image: np.ndarray, light: np.ndarray, points: np.ndarray, palette: Palette) -> None:
    """Draw both eyes on the canvas.

    Parameters
    ----------
    image : float32 ndarray of shape (HEIGHT, WIDTH, channels)
        Modified in place.
    light : float32 ndarray of shape (HEIGHT, WIDTH)
        The illumination that multiplies the palette.
    points : ndarray of shape (68, 2)
        The landmarks in face coordinates.
    palette : Palette
        The material values.
    """
    for eye, center in zip(EYES, (-0.5, 0.5), strict=True):
        eyelids = points[eye]
        window, x, y = _get_window(eyelids)
        top, bottom = _interpolate_edge(eyelids[:4], x), _interpolate_edge(eyelids[[0, 5, 4, 3]], x)
        radius = np.hypot(x - center, y)
        eyeball = blend_layers(palette.sclera, palette.iris, _compute_coverage(0.095 - radius))
        eyeball = blend_layers(eyeball, palette.pupil, _compute_coverage(0.04 - radius))
        eyeball = blend_layers(
            eyeball,
            palette.glint,
            0.7 * _compute_coverage(0.012 - np.hypot(x - center - 0.03, y + 0.03)),
        )
        shadow = 0.5 * _compute_coverage(top + 0.02 - y, 0.07) + 7 * (x - center) ** 2
        eyeball = blend_layers(eyeball, palette.lashes, np.minimum(shadow, 0.7))
        illumination = light[window][..., None]
        patch = blend_layers(
            image[window], eyeball * illumination, _compute_band_coverage(y, top, bottom)
        )
        span = _compute_coverage(np.minimum(x - eyelids[0, 0], eyelids[3, 0] - x) + 0.015, 0.04)
        lashes = 0.9 * _compute_band_coverage(
            y, top - 0.016, top + 0.008
        ) + 0.4 * _compute_band_coverage(y, bottom, bottom + 0.014)
        image[window] = blend_layers(
            patch, palette.lashes * illumination, np.minimum(lashes * span, 1)
        )


def draw_mouth(image: np.ndarray, light: np.ndarray, points: np.ndarray, palette: Palette) -> None:
    """Draw the lips, teeth and oral cavity in place. The parameters are those of `draw_eyes`."""
    window, x, y = _get_window(points[LIPS])
    top, bottom = (
        _interpolate_edge(points[48:55], x),
        _interpolate_edge(points[[48, 59, 58, 57, 56, 55, 54]], x),
    )
    upper, lower = (
        _interpolate_edge(points[[48, 61, 62, 63, 54]], x),
        _interpolate_edge(points[[48, 67, 66, 65, 54]], x),
    )
    normalized_x = (2 * x - points[48, 0] - points[54, 0]) / (points[54, 0] - points[48, 0])
    center_weight = np.maximum(1 - normalized_x**2, 0)

    lips = blend_layers(palette.lips, palette.lip_seam, 0.15 * _compute_coverage(upper - y))
    sheen = center_weight**2 * _compute_coverage(0.025 - np.abs(y - (lower + bottom) / 2), 0.07)
    lips = blend_layers(lips, palette.lip_sheen, sheen)

    teeth_edge = float(points[62, 1]) + 0.095 - 0.04 * normalized_x**2
    teeth = _compute_coverage(teeth_edge - y) + 0.6 * _compute_coverage(
        y - np.maximum(teeth_edge + 0.015, lower - 0.035)
    )
    gaps = 1 - 0.3 * np.cos(np.pi * x / 0.11) ** 16
    cavity = blend_layers(
        palette.throat, palette.teeth, teeth * gaps * np.minimum(1.4 * center_weight, 1)
    )

    illumination = light[window][..., None]
    patch = blend_layers(
        image[window],
        lips * illumination,
        0.92 * _compute_band_coverage(y, top, bottom, 2 * _PIXEL_SIZE),
    )
    seam = _compute_band_coverage(y, upper - 0.011, lower + 0.011) * _compute_coverage(
        1.08 - np.abs(normalized_x), 0.1
    )
    patch = blend_layers(patch, palette.lip_seam * illumination, 0.85 * seam)
    image[window] = blend_layers(
        patch, cavity * illumination, _compute_band_coverage(y, upper, lower)
    )


GLASSES_ROWS = slice(104, 156)


@cache
def make_glasses_masks() -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of the rims and of the lenses, for the `GLASSES_ROWS` of the canvas."""
    radius = (
        np.abs((np.abs(canvas.X) - 0.52) / 0.39) ** 3 + np.abs((canvas.Y - 0.04) / 0.25) ** 3
    ) ** (1 / 3)
    bars = canvas.draw_strokes(
        [(0, -0.06), (0.14, -0.03)], [(0.9, -0.05), (1.13, -0.08)], blur_sigma=0.012
    )
    rims = np.maximum(_compute_coverage(0.045 - np.abs(radius - 1), 0.06), bars)
    return rims[GLASSES_ROWS], _compute_coverage(1 - radius, 0.06)[GLASSES_ROWS]
