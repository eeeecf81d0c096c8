"""Sub-pixel registration of the head between two thermal frames.

Points detected in a single frame have an error of one or two pixels. At the steep edges of a face,
one pixel changes the temperature more than any expression does, so the frames are registered by
their intensities.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ferbench.faces.thermal import tone_mapping
from ferbench.io.transforms import (
    apply_affine,
    compose_affine,
    fit_similarity,
    from_complex,
    get_scale,
    invert_affine,
    warp_image,
)

_PATCH_SIZE = (88, 96)
_PATCH_EYES = np.array([[27.5, 36.0], [59.5, 36.0]])
_FACE_REGION = np.s_[20:80, 20:68]
_SEARCH_RADIUS = 24
"""In patch pixels (three quarters of the eye distance), around the initial transform."""
_BLUR_SIGMAS = (3.0, 1.5, 0.7)
_MAX_ITERATIONS = 12

# Forehead, eyes, nose and cheeks have weight 1, which fades at the outline, mouth and jaw.
_Y, _X = np.mgrid[: _PATCH_SIZE[1], : _PATCH_SIZE[0]].astype(np.float32)
_CENTRE = complex(43.5, 42)
_Z = (_X + 1j * _Y - _CENTRE).astype(np.complex64)
_WEIGHT = (5 * (1 - np.hypot(_Z.real / 38, _Z.imag / 34))).clip(0, 1)
_MASK = _WEIGHT > 0


@dataclass(frozen=True)
class Registration:
    """The result of `register_frames`."""

    transform: np.ndarray
    """(2, 3): the similarity from the first frame to the second."""
    correlation: float
    """Correlation of the two band-pass filtered upper faces after registration."""


def _extract_detail_patch(
    frame: np.ndarray, to_patch: np.ndarray, sigma: float, margin: int = 0
) -> np.ndarray:
    """Return the normalised, band-pass filtered face patch, padded by `margin` pixels."""
    size = _PATCH_SIZE[0] + 2 * margin, _PATCH_SIZE[1] + 2 * margin
    patch = warp_image(frame, compose_affine(from_complex(1, margin * (1 + 1j)), to_patch), size)
    normalized = tone_mapping.normalize_temperatures(
        patch, patch[margin:, margin:][_FACE_REGION][::2, ::2]
    )
    return cv2.GaussianBlur(tone_mapping.compute_local_contrast(normalized, 4.0), (0, 0), sigma)


def _compute_border_weights(frame: np.ndarray, to_patch: np.ndarray) -> np.ndarray:
    """Return a weight per masked pixel: 1 inside the frame, fading to 0 near its border.

    The border would otherwise appear as detail.
    """
    positions = apply_affine(invert_affine(to_patch), np.column_stack([_X[_MASK], _Y[_MASK]]))
    border_distances = np.minimum(positions, np.array(frame.shape[::-1]) - 1 - positions).min(
        axis=1
    )
    return (border_distances * get_scale(to_patch) / 6 - 0.5).clip(0, 1)


def _find_best_shift(template: np.ndarray, search_patch: np.ndarray) -> np.ndarray:
    """Return the translation that aligns `search_patch` with `template`, by template matching."""
    rows, columns = slice(10, 72), slice(10, -10)
    area = search_patch[rows.start : rows.stop + 2 * _SEARCH_RADIUS, columns]
    scores = cv2.matchTemplate(area, template[rows, columns], cv2.TM_CCOEFF_NORMED)
    x, y = cv2.minMaxLoc(scores)[3]
    return from_complex(1, complex(_SEARCH_RADIUS - x, _SEARCH_RADIUS - y))


def _refine_similarity(
    template: np.ndarray, moving: np.ndarray, pixel_weights: np.ndarray, tolerance: float
) -> np.ndarray:
    """Fit the similarity from `moving` to `template` by inverse compositional Gauss-Newton.

    Gain and offset are fitted jointly, and Cauchy weights discount changes due to expression.
    """
    dy, dx = (gradient[_MASK] for gradient in np.gradient(template))
    x, y, target = _Z.real[_MASK], _Z.imag[_MASK], template[_MASK]
    columns = [dx * x + dy * y, dy * x - dx * y, dx, dy, target, np.ones_like(target)]
    jacobian = np.array(columns, dtype=np.float64)
    transform = np.eye(2, 3)
    for _ in range(_MAX_ITERATIONS):
        warped = cv2.warpAffine(moving, transform, _PATCH_SIZE, borderMode=cv2.BORDER_REPLICATE)
        error = warped[_MASK] - target
        error_scale = 3 * np.abs(error).mean() + 1e-6
        weighted = jacobian * (pixel_weights / (1 + (error / error_scale) ** 2))
        step = np.linalg.solve(weighted @ jacobian.T + 1e-6 * np.eye(6), weighted @ error)
        factor_change, shift = complex(*step[:2]), complex(*step[2:4])
        if abs(factor_change) > 0.3:
            break
        transform = compose_affine(
            from_complex(1 + factor_change, shift - factor_change * _CENTRE), transform
        )
        if abs(shift) + 40 * abs(factor_change) < tolerance:
            break
    return transform


def register_frames(
    first_frame: np.ndarray,
    points: np.ndarray,
    second_frame: np.ndarray,
    initial_transform: np.ndarray,
) -> Registration:
    """Register a face between two thermal frames, coarse to fine.

    Parameters
    ----------
    first_frame : ndarray of float32, shape (height, width)
    points : ndarray of shape (n_points, 2)
        Points in `first_frame`. Only the first two, the eye centres, are used.
    second_frame : ndarray of float32, shape (height, width)
    initial_transform : ndarray of shape (2, 3)
        Approximate similarity from `first_frame` to `second_frame`.

    Returns
    -------
    Registration
    """
    from_first = fit_similarity(points[:2], _PATCH_EYES)
    from_second = compose_affine(from_first, invert_affine(initial_transform))
    templates = [_extract_detail_patch(first_frame, from_first, sigma) for sigma in _BLUR_SIGMAS]
    search_patch = _extract_detail_patch(second_frame, from_second, _BLUR_SIGMAS[0], _SEARCH_RADIUS)
    from_second = compose_affine(_find_best_shift(templates[0], search_patch), from_second)
    for template, sigma in zip(templates, _BLUR_SIGMAS, strict=True):
        weights = (
            _WEIGHT[_MASK]
            * _compute_border_weights(first_frame, from_first)
            * _compute_border_weights(second_frame, from_second)
        )
        moving = _extract_detail_patch(second_frame, from_second, sigma)
        from_second = compose_affine(
            _refine_similarity(template, moving, weights, 0.03 * sigma), from_second
        )
    details = (
        templates[1][_MASK],
        _extract_detail_patch(second_frame, from_second, _BLUR_SIGMAS[1])[_MASK],
    )
    (first_variance, covariance), (_, second_variance) = np.cov(details, aweights=_WEIGHT[_MASK])
    correlation = covariance / np.sqrt(first_variance * second_variance + 1e-12)
    return Registration(compose_affine(invert_affine(from_second), from_first), float(correlation))
