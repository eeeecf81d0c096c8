"""Similarity of two thumbnails in fine detail and shading, after affine registration."""

import cv2
import numpy as np

from ferbench.evaluation.leakage.registration import register_images
from ferbench.evaluation.leakage.signatures import THUMBNAIL_SIDE


def _make_gaussian_filter(sigma: float, side: int = THUMBNAIL_SIDE) -> np.ndarray:
    weights = np.exp(-0.5 * ((np.arange(side)[:, None] - np.arange(side)) / sigma) ** 2)
    weights[weights < 1e-4] = 0
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


_DOWNSAMPLING_FILTER = np.kron(np.eye(THUMBNAIL_SIDE // 2), [0.5, 0.5]).astype(
    np.float32
) @ _make_gaussian_filter(1)
_HALF_SIZE_CONTRAST_FILTER = _make_gaussian_filter(2, THUMBNAIL_SIDE // 2)
_SMOOTHING_FILTER, _CONTRAST_FILTER = _make_gaussian_filter(0.6), _make_gaussian_filter(2)
_BLUR_FILTER, _DETAIL_CONTRAST_FILTER, _BACKGROUND_FILTER = (
    _make_gaussian_filter(1),
    _make_gaussian_filter(1.2),
    _make_gaussian_filter(4),
)
_CENTER_MASK = np.pad(
    np.ones((THUMBNAIL_SIDE // 2, THUMBNAIL_SIDE // 2), np.float32), THUMBNAIL_SIDE // 4
)

_MIN_COARSE_CORRELATION = 0.75
"""Pairs with a lower correlation after registration skip the remaining steps."""
_SATURATION_LEVEL = 250
"""Pixels at or above this gray level are masked, since brightening clips their detail."""
_MIN_OVERLAP = 0.25
"""The minimum fraction of unmasked pixels for a comparison."""
_SHADING_DISTANCE_OFFSET = 0.005
"""Added to the shading distance, so that equal shading alone does not indicate a duplicate."""
_BATCH_SIZE = 64


def compute_similarities(thumbnails: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Score pairs of thumbnails.

    Parameters
    ----------
    thumbnails : uint8 ndarray of shape (n_thumbnails, 32, 32)
        The thumbnails.
    pairs : int ndarray of shape (n_pairs, 3)
        Two indices and a mirror flag per pair, as returned by `ThumbnailIndex.nearest`.

    Returns
    -------
    float64 ndarray of shape (n_pairs,)
        Scores from 0 to 1. Pairs that fail coarse registration score 0.
    """
    scores = np.zeros(len(pairs))
    for start in range(0, len(pairs), _BATCH_SIZE):
        first, second, mirrored = pairs[start : start + _BATCH_SIZE].T
        image_pairs = thumbnails[np.array([first, second])].astype(np.float32)
        image_pairs[1, mirrored == 1] = image_pairs[1, mirrored == 1, :, ::-1]
        kept, image_pairs, mask = _register_pairs(image_pairs)
        shading = _compute_shading_distance(image_pairs, mask) + _SHADING_DISTANCE_OFFSET
        scores[start + kept] = 1 - np.cbrt(
            _compute_detail_distance(image_pairs, mask) ** 2 * shading
        )
    return scores.clip(0, 1)


def _register_pairs(image_pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Register each second image to the first, at half and then at full resolution.

    Return the indices of the pairs that match coarsely, those pairs, and their pixel masks.
    """
    kept = np.arange(image_pairs.shape[1])
    transforms = np.tile(np.eye(2, 3), (len(kept), 1, 1))
    for smoothing_filter, contrast_filter, max_iterations in (
        (_DOWNSAMPLING_FILTER, _HALF_SIZE_CONTRAST_FILTER, 10),
        (_SMOOTHING_FILTER, _CONTRAST_FILTER, 6),
    ):
        smoothed = _apply_filter(image_pairs[:, kept], smoothing_filter)
        fixed, moving = _normalize_contrast(
            smoothed - _apply_filter(smoothed, contrast_filter), contrast_filter, 0.1
        )
        transforms, warped, mask = register_images(fixed, moving, transforms, max_iterations)
        is_match = _compute_correlation(fixed, warped, mask) >= _MIN_COARSE_CORRELATION
        kept, transforms, mask = kept[is_match], transforms[is_match], mask[is_match]
    image_pairs = image_pairs[:, kept]
    transforms[:, :, 2] = (
        transforms[:, :, 2] * THUMBNAIL_SIDE / 2
        + (1 - transforms[:, :, :2].sum(2)) * (THUMBNAIL_SIDE - 1) / 2
    )
    # Linear interpolation would blur the detail that is compared.
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    for image, transform in zip(image_pairs[1], transforms, strict=True):
        image[:] = cv2.warpAffine(
            image, transform, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), None, flags, cv2.BORDER_REPLICATE
        )
    mask *= image_pairs.max(axis=0) < _SATURATION_LEVEL
    has_overlap = mask.mean(axis=(1, 2)) >= _MIN_OVERLAP
    return kept[has_overlap], image_pairs[:, has_overlap], mask[has_overlap]


def _compute_detail_distance(image_pairs: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return one minus the correlation of the images' differences of Gaussians."""
    detail = _compute_masked_mean(image_pairs, mask, _SMOOTHING_FILTER) - _compute_masked_mean(
        image_pairs, mask, _BLUR_FILTER
    )
    fixed, warped = _normalize_contrast(detail * mask, _DETAIL_CONTRAST_FILTER, 0.02)
    # The center must also match, or a shared background could match two different subjects.
    full_correlation, center_correlation = (
        _compute_correlation(fixed, warped, region) for region in (mask, mask * _CENTER_MASK)
    )
    return 1 - np.minimum(full_correlation, center_correlation)


def _compute_shading_distance(image_pairs: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return half the fraction of one image's shading that a cubic in the other cannot explain."""
    fixed, warped, weights = (
        array.reshape(-1, 1, THUMBNAIL_SIDE * THUMBNAIL_SIDE).astype(float)
        for array in (*image_pairs, mask)
    )
    intensities = (
        (warped - warped.mean(2, keepdims=True)) / (warped.std(2, keepdims=True) + 1) * weights
    )
    powers = np.concatenate(
        [weights, intensities, intensities * intensities, intensities * intensities * intensities],
        axis=1,
    )
    normal_matrix = powers @ powers.swapaxes(1, 2) + 1e-6 * np.eye(4)
    coefficients = np.linalg.solve(normal_matrix, powers @ fixed.swapaxes(1, 2)).swapaxes(1, 2)
    residuals = (fixed - coefficients @ powers).astype(np.float32).reshape(mask.shape)
    shading = image_pairs[0] - _compute_masked_mean(image_pairs[0], mask, _BACKGROUND_FILTER)
    residuals, shading = _apply_filter(np.array([residuals, shading]) * mask, _CONTRAST_FILTER)
    return _compute_dot_products(residuals, residuals) / (
        2 * _compute_dot_products(shading, shading) + 1e-6
    )


def _apply_filter(images: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights @ images @ weights.T.copy()


def _compute_masked_mean(images: np.ndarray, mask: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return _apply_filter(images * mask, weights) / (_apply_filter(mask, weights) + 1e-6)


def _normalize_contrast(
    detail: np.ndarray, contrast_filter: np.ndarray, floor: float
) -> np.ndarray:
    """Divide ``detail`` by its local contrast, so that skin weighs almost as much as an edge."""
    energy = _apply_filter(detail * detail, contrast_filter)
    return detail / np.sqrt(energy + (floor * energy.mean(axis=(-2, -1), keepdims=True) + 0.001))


def _compute_dot_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("pij,pij->p", first, second)


def _compute_correlation(first: np.ndarray, second: np.ndarray, mask: np.ndarray) -> np.ndarray:
    first, second = first * mask, second * mask
    return _compute_dot_products(first, second) / np.sqrt(
        _compute_dot_products(first, first) * _compute_dot_products(second, second) + 1e-9
    )
