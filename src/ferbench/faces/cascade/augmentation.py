"""Data augmentation for the cascade: synthetic expressions, head poses and imaging conditions.

Public landmark datasets are mostly frontal, neutral or smiling, and well lit. Lengths here are in
pupil distances, on an upright face.
"""

import cv2
import numpy as np
from scipy.interpolate import LinearNDInterpolator

from ferbench.faces.schemes import PUPILS, Scheme
from ferbench.io.transforms import mirror_points


def mirror_face(
    image: np.ndarray, points: np.ndarray, scheme: Scheme
) -> tuple[np.ndarray, np.ndarray]:
    """Flip `image` horizontally, and return it with its landmarks in the order of `scheme`."""
    return cv2.flip(image, 1), mirror_points(points, scheme.mirror, image.shape[1])


class FaceDeformer:
    """Deforms landmarks and their image to approximate facial actions and head rotations.

    Parameters
    ----------
    scheme : Scheme
        The scheme of the landmarks.
    mean : ndarray of shape (n_points, 2)
        The mean upright shape, on which the displacement fields are defined.
    """

    def __init__(self, scheme: Scheme, mean: np.ndarray) -> None:
        self.scheme = scheme
        lips = scheme.points(mean, ("upper_lip", "lower_lip")).mean(axis=0)
        self.mean = (mean - lips) / scheme.get_pupil_distance(mean)
        x, y = self.mean.T
        corner_x, corner_y = scheme.point(self.mean, "right_mouth")
        outward = np.abs(x) / corner_x
        below_seam = y - corner_y * np.minimum(outward, 1) ** 2
        # The lips separate sharply at the centre, while the corners and cheeks stretch smoothly.
        jaw = 0.5 + 0.5 * np.tanh(below_seam / (0.002 + 0.5 * (outward - 0.6).clip(0, 1)))
        corners = self._compute_gaussian_weights(
            "left_mouth", 0.2, 0.2
        ) + self._compute_gaussian_weights("right_mouth", 0.2, 0.2)
        brows = self._compute_gaussian_weights(
            "left_brow", 0.45, 0.14
        ) + self._compute_gaussian_weights("right_brow", 0.45, 0.14)
        mouth = self._compute_gaussian_weights("upper_lip", 0.6, 0.3)
        lids = np.zeros_like(y)
        for eye in scheme.groups["left_eye"], scheme.groups["right_eye"]:
            lids[eye] = np.quantile(y[eye], 0.7) - y[eye]
        depth = (
            0.7
            - 0.55 * x**2
            - 0.12 * (y + 0.5) ** 2
            + 0.3 * self._compute_gaussian_weights("nose_tip", 0.18, 0.25)
        )
        zero = np.zeros_like(x)
        self.jaw_field = np.column_stack([-0.35 * x * mouth, jaw])
        actions = [  # x displacement, y displacement, minimum and maximum strength
            (zero, brows, -0.16, 0.08),
            (zero, corners, -0.04, 0.1),
            (zero, self._compute_gaussian_weights("upper_lip", 0.35, 0.2), -0.05, 0.02),
            (x * mouth, zero, -0.25, 0.12),
            (zero, lids, -0.4, 0.9),
            (depth, zero, -0.35, 0.35),
            (zero, depth, -0.3, 0.3),
            (x, zero, -0.07, 0.07),
            (zero, 1 / (1 + np.exp(-(y + 0.2) / 0.05)), -0.06, 0.14),  # a longer upper lip
            (zero, np.tanh(2 * (y + 0.8)), -0.06, 0.06),  # a longer nose
        ]
        self.fields = np.array([np.column_stack(action[:2]) for action in actions])
        self.min_strengths, self.max_strengths = np.array([action[2:] for action in actions]).T

    def _compute_gaussian_weights(self, name: str, sigma_x: float, sigma_y: float) -> np.ndarray:
        offsets = (self.mean - self.scheme.point(self.mean, name)) / [sigma_x, sigma_y]
        return np.exp(-0.5 * (offsets**2).sum(axis=1))

    def deform_face(
        self, image: np.ndarray, points: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Apply a random expression and pose, and sometimes glasses, to an upright face.

        Parameters
        ----------
        image : ndarray of shape (side, side)
            Grey levels from 0 to 255.
        points : ndarray of shape (n_points, 2)
            Its landmarks, in pixels.
        rng : np.random.Generator

        Returns
        -------
        image : ndarray of float32, shape (side, side)
        points : ndarray of shape (n_points, 2)
        """
        pupil_distance = float(self.scheme.get_pupil_distance(points))
        strengths = rng.uniform(self.min_strengths, self.max_strengths) * (
            rng.random(len(self.max_strengths)) < 0.6
        )
        jaw_drop = rng.uniform(0, 0.65) * (rng.random() < 0.5)
        target_points = points + pupil_distance * (
            np.tensordot(strengths, self.fields, 1) + jaw_drop * self.jaw_field
        )
        subset = self.scheme.appearance
        image = _warp_piecewise_affine(
            image.astype(np.float32), points[subset], target_points[subset]
        )

        left, right, lip = self.scheme.points(
            target_points, ("left_mouth", "right_mouth", "lower_lip")
        )
        mouth_opening = pupil_distance * jaw_drop
        box = (
            (lip[0], lip[1] - mouth_opening / 2),
            (0.8 * abs(right[0] - left[0]), mouth_opening),
            0.0,
        )
        mouth_mask = cv2.ellipse(
            np.zeros_like(image), box, (min(mouth_opening / 2, 1),), cv2.FILLED
        )
        shade = rng.uniform(0.3, 0.9) * cv2.GaussianBlur(mouth_mask, (0, 0), 1)
        image *= 1 - shade
        if rng.random() < 0.25:
            _draw_glasses(image, self.scheme.points(target_points, PUPILS), pupil_distance, rng)
        return image, target_points


def _draw_glasses(
    image: np.ndarray, pupils: np.ndarray, pupil_distance: float, rng: np.random.Generator
) -> None:
    """Draw dark spectacle rims or sunglasses on `image`, in place."""
    lens = pupil_distance * rng.uniform([0.75, 0.5], [0.95, 0.85])
    centres = pupils + np.array([0, pupil_distance * rng.uniform(0, 0.12)])
    colour, thickness = (rng.uniform(0, 60),), int(rng.choice([1, 2, cv2.FILLED]))
    for centre in centres:
        cv2.ellipse(image, (centre.tolist(), lens.tolist(), 0.0), colour, thickness)


def _warp_piecewise_affine(
    image: np.ndarray, points: np.ndarray, target_points: np.ndarray
) -> np.ndarray:
    """Warp `image` so that `points` move to `target_points`, with the border fixed."""
    side = len(image)
    border_coordinates = (-1, side / 2, side)
    border_points = [
        (x, y)
        for x in border_coordinates
        for y in border_coordinates
        if (x, y) != (side / 2, side / 2)
    ]
    to_source = LinearNDInterpolator(
        np.vstack([target_points, border_points]), np.vstack([points, border_points])
    )
    nodes = np.arange(0.5, side, 2)
    coarse_map = to_source(*np.meshgrid(nodes, nodes)).astype(np.float32)
    return cv2.remap(image, cv2.resize(coarse_map, (side, side)), None, cv2.INTER_LINEAR)


def augment_photometry(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply random illumination, gamma, noise, blur and sometimes an occlusion.

    Parameters
    ----------
    image : ndarray of shape (side, side)
        Grey levels from 0 to 255.
    rng : np.random.Generator

    Returns
    -------
    ndarray of uint8, shape (side, side)
    """
    side = len(image)
    illumination = cv2.resize(
        rng.uniform(0.5, 1.2, (4, 4)), (side, side), interpolation=cv2.INTER_CUBIC
    )
    image = (255 * illumination * (image / 255) ** rng.uniform(0.6, 1.6)).astype(np.float32)
    if rng.random() < 0.3:
        centre, size = (side * rng.uniform([[0.25], [0.03]], [[0.75], [0.3]], (2, 2))).tolist()
        cv2.ellipse(image, (centre, size, rng.uniform(0, 180)), (rng.uniform(0, 200),), cv2.FILLED)
    image += rng.uniform(0, 6) * rng.standard_normal(image.shape, np.float32)
    image = cv2.GaussianBlur(image, (0, 0), 0.3 + 1.5 * rng.random() ** 2)
    return image.clip(0, 255).round().astype(np.uint8)
