"""Detection of the eye centres, nose tip and jaw tip in a thermal frame.

The face networks were trained on visible light, and are biased on any single rendering of
temperatures. The mesh therefore runs on several renderings, each normalised to the face's
temperature range. Their mean is the estimate, and their spread measures its uncertainty.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from ferbench.faces.aligners.mesh.aligner import MeshAligner
from ferbench.faces.aligners.mesh.networks import MESH_SIZE, make_square, make_square_around
from ferbench.faces.schemes import MESH
from ferbench.faces.thermal import tone_mapping
from ferbench.faces.thermal.crop import POINT_NAMES, get_eye_distance
from ferbench.io.transforms import apply_affine, as_complex, invert_affine, warp_image

_FULL_PATCH_SQUARE = make_square(complex(MESH_SIZE - 1, MESH_SIZE - 1) / 2, MESH_SIZE)
_FACE_REGION = np.s_[48:144:2, 56:136:2]
_DETECTION_THRESHOLD = 0.65
_MIRROR_ORDER = [1, 0, 2, 3]


@dataclass(frozen=True)
class ThermalDetection:
    """The result of `find_points`."""

    points: np.ndarray
    """(4, 2): frame pixels, in the order of `POINT_NAMES`."""
    spread: float
    """Mean distance of the renderings' points from their mean, in eye distances."""


def _iter_detector_images(frame: np.ndarray) -> Iterator[np.ndarray]:
    """Yield renderings of the entire frame, with progressively more grey levels given to skin."""
    linear = tone_mapping.stretch_contrast(frame, low_percentile=2)
    yield linear
    yield cv2.equalizeHist(linear)
    yield tone_mapping.stretch_contrast(frame, low_percentile=60)


def _locate_face(frame: np.ndarray, aligner: MeshAligner) -> np.ndarray | None:
    """Return approximate mesh points of the largest face, or None."""
    for image in _iter_detector_images(frame):
        if fit := aligner.fit(image, 0, None):
            return fit.points
        # Thermal faces score below the thresholds of `fit`. Lower ones are safe here, because the
        # agreement of the renderings is checked later.
        for face in aligner.networks.detect(image, threshold=_DETECTION_THRESHOLD):
            points, presence = aligner.networks.mesh(image, face.square)
            if presence > 0:
                return points
    return None


def _render_face_variants(normalized: np.ndarray) -> list[np.ndarray]:
    high_pass = 0.65 + 0.47 * tone_mapping.compute_local_contrast(normalized, MESH_SIZE / 25)
    linear = 0.65 + 0.3 * normalized
    return [
        tone_mapping.compress_to_grey(normalized),
        tone_mapping.to_grey(high_pass),
        tone_mapping.to_grey(linear),
    ]


def _refine_jaw_tip(normalized: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move the mesh's chin, which is too high without a shadow, to the thermal edge of the jaw.

    Skin that is oblique to the camera reads cooler, so the edge is a rise towards the warm neck or,
    less often, a fall towards a collar.
    """
    left, right, _, chin = as_complex(points)
    x_offsets, y_offsets = np.linspace(-0.25, 0.25, 11), np.linspace(-0.25, 0.45, 71)[:, None]
    arcs = chin + (right - left) * (x_offsets + 1j * (y_offsets - 0.8 * x_offsets**2))
    maps = arcs.real.astype(np.float32), arcs.imag.astype(np.float32)
    profile = cv2.remap(
        np.arctan(normalized / 2), *maps, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    slope = np.gradient(cv2.GaussianBlur(profile, (1, 0), 0, sigmaY=2).mean(axis=1))
    prior = np.exp(-0.5 * ((y_offsets[:, 0] - 0.08) / 0.1) ** 2)
    edge = arcs[(np.maximum(slope, -0.4 * slope) * prior).argmax(), len(x_offsets) // 2]
    return np.array([edge.real, edge.imag])


def find_points(frame: np.ndarray, aligner: MeshAligner) -> ThermalDetection | None:
    """Detect the four points of the largest face in a thermal frame.

    Parameters
    ----------
    frame : ndarray of float32, shape (height, width)
        Higher values are warmer.
    aligner : MeshAligner
        Provides the face networks.

    Returns
    -------
    ThermalDetection or None
        None if there is no face.
    """
    initial_points = _locate_face(frame, aligner)
    if initial_points is None:
        return None
    to_patch = make_square_around(initial_points) * MESH_SIZE
    patch = warp_image(frame, to_patch, (MESH_SIZE, MESH_SIZE))
    normalized = tone_mapping.normalize_temperatures(patch, patch[_FACE_REGION])
    estimates = []
    for image in _render_face_variants(normalized):
        unflipped, mirrored = (
            MESH.points(aligner.networks.mesh(view, _FULL_PATCH_SQUARE)[0], POINT_NAMES)
            for view in (image, cv2.flip(image, 1))
        )
        estimates += [unflipped, mirrored[_MIRROR_ORDER] * (-1, 1) + (MESH_SIZE - 1, 0)]
    points = np.mean(estimates, axis=0)
    spread = np.linalg.norm(estimates - points, axis=-1).mean() / get_eye_distance(points)
    points[3] = _refine_jaw_tip(normalized, points)
    return ThermalDetection(apply_affine(invert_affine(to_patch), points), float(spread))
