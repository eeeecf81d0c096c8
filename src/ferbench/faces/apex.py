"""Onset and apex detection from the crops alone, so that the rule is the same for all aligners.

The first frame is assumed to be neutral. Each frame's difference from it is taken as expression,
after projecting out small head rotations and illumination changes, and masking the eyes, which
blink.
"""

import cv2
import numpy as np

from ferbench.core.clip import HEIGHT, WIDTH

_REDUCED_SIZE = (WIDTH // 3, HEIGHT // 3)
_RETURN_RATIO = 0.9
"""A clip returns to neutral if its largest deviation from the line between its first and last
frames exceeds this multiple of that line's length. A monotonic clip stays below it: even three
unrelated images give 0.87."""
_PLATEAU_FRACTION = 0.9
"""Fraction of the peak intensity above which the expression counts as held."""
_REST_FRACTION = 0.03
"""Fraction of the apex intensity up to which the expression has not begun."""


def compute_expression_changes(volume: np.ndarray, eye_centres: np.ndarray) -> np.ndarray:
    """Compute how the expression of each crop differs from that of the first.

    Parameters
    ----------
    volume : ndarray of uint8, shape (n_frames, 128, 104)
        Grey crops.
    eye_centres : ndarray of shape (2, 2)
        In crop pixels.

    Returns
    -------
    ndarray of float32, shape (n_frames, n_pixels)
        Weighted, symmetrised differences of log intensity at reduced resolution.
    """
    faces = np.array([_reduce_to_log(face) for face in volume])
    window, nuisance_basis = _build_nuisance_basis(faces[0], 2 * eye_centres / (WIDTH, HEIGHT) - 1)
    changes = (faces - faces[0]).reshape(len(faces), -1) * window
    changes = (changes - (changes @ nuisance_basis) @ nuisance_basis.T).reshape(faces.shape)
    # Symmetrise: residual yaw changes the two halves with opposite signs, and expressions do not.
    return (changes + changes[..., ::-1]).reshape(len(faces), -1)


def compute_intensity(changes: np.ndarray) -> np.ndarray:
    """Project each frame's change onto the clip's dominant expression.

    Parameters
    ----------
    changes : ndarray of shape (n_frames, n_pixels)
        Result of `compute_expression_changes`.

    Returns
    -------
    ndarray of shape (n_frames,)
        Expression intensity, on an arbitrary scale.
    """
    # If the face returns to neutral, the last frame's change is drift unrelated to expression.
    drift = np.linalg.norm(changes[-1])
    direction = changes[-1] / max(drift, 1e-9)
    orthogonal_changes = changes - np.outer(changes @ direction, direction)
    expression = _find_largest_change(orthogonal_changes)
    if np.linalg.norm(expression) <= _RETURN_RATIO * drift:
        expression = _find_largest_change(changes)
    return changes @ expression


def find_apex(curve: np.ndarray) -> int:
    """Find the apex of an intensity curve.

    Parameters
    ----------
    curve : ndarray of shape (n_frames,)
        Result of `compute_intensity`.

    Returns
    -------
    int
        The index of the weighted centre of the peak's plateau; of the maximum if the curve does not
        fall again; or of the last frame if no value is positive.
    """
    peak = int(curve.argmax())
    if curve[peak] <= 0:
        return len(curve) - 1
    excess = curve - _PLATEAU_FRACTION * curve[peak]
    below_indices = np.flatnonzero(excess <= 0)
    if not (below_indices > peak).any():
        return peak
    plateau_indices = np.arange(
        below_indices[below_indices < peak].max(initial=0) + 1,
        below_indices[below_indices > peak].min(),
    )
    return round(np.average(plateau_indices, weights=excess[plateau_indices]))


def find_onset(curve: np.ndarray) -> int:
    """Return the index of the last frame at rest in an intensity `curve` that ends at the apex."""
    return int(np.flatnonzero(curve[:-1] <= _REST_FRACTION * curve[-1]).max(initial=0))


def _reduce_to_log(face: np.ndarray) -> np.ndarray:
    """Downscale a crop and take its logarithm, so that illumination is a smooth additive field."""
    reduced = cv2.resize(cv2.blur(face, (3, 3)), _REDUCED_SIZE).astype(np.float32)
    return cv2.GaussianBlur(np.log(reduced + 0.2 * reduced.mean() + 1), (5, 5), 0.8)


def _build_nuisance_basis(
    face: np.ndarray, eye_centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return pixel weights and an orthonormal (n_pixels, n_components) nuisance basis.

    The basis spans the first-order effects of small head rotations and illumination changes.
    `eye_centres` are in coordinates from -1 to 1.
    """
    y, x = np.meshgrid(*(np.linspace(-1, 1, length) for length in face.shape), indexing="ij")
    window = np.clip(2.5 * (1 - np.hypot((x / 0.8) ** 2, np.minimum(y / 0.8, 0))), 0, 1)
    for eye_x, eye_y in eye_centres:
        window *= np.clip(((x - eye_x) / 0.3) ** 2 + ((y - eye_y) / 0.11) ** 2 - 0.7, 0, 1)
    # Rotation moves each point in proportion to its depth: the facial curvature and the nose.
    nose = np.exp(-((x / 0.25) ** 2) - ((y - 0.2) / 0.3) ** 2)
    polynomials = [np.ones_like(x), x, y, x * x]
    motions = [gradient * field for gradient in np.gradient(face) for field in (*polynomials, nose)]
    illumination = [*polynomials, x * y, y * y, face]
    basis = np.array(
        [(change * window).ravel() for change in motions + illumination], dtype=np.float32
    )
    return window.ravel().astype(np.float32), np.linalg.qr(basis.T)[0]


def _find_largest_change(changes: np.ndarray) -> np.ndarray:
    """Return the row of largest norm, ignoring single-frame outliers if there are over 6 rows."""
    norms = np.linalg.norm(changes, axis=1)
    if len(norms) > 6:
        padded = np.pad(norms, 1, mode="reflect")
        norms[norms > 2 * np.maximum(padded[:-2], padded[2:])] = 0
    return changes[norms.argmax()]
