"""Head pose over time, and the projection of the canvas into a camera image."""

from dataclasses import dataclass

import cv2
import numpy as np

from ferbench.datasets.synthetic import canvas

_PIVOT = np.array([0, 0.9, -0.1])
"""The head's center of rotation: x and y in face coordinates, and depth."""
_GRID_STEP = 4


class HeadTrajectory:
    """A smooth random head motion.

    A pose has six values: yaw, pitch and roll in degrees, x and y in interpupillary distances, and
    the relative change of scale.

    Parameters
    ----------
    amplitude_scale : float
        The scale factor of the motion around the rest pose.
    duration : float
        The clip's duration in frames.
    rng : np.random.Generator
        The random generator.
    """

    _REST_POSE_STD = np.array([3.0, 2.5, 3.0, 0.08, 0.05, 0.03])
    _AMPLITUDE_STD = np.array([2.5, 2.5, 2.5, 0.05, 0.04, 0.012])

    def __init__(self, amplitude_scale: float, duration: float, rng: np.random.Generator) -> None:
        self.rest_pose = self._REST_POSE_STD * np.clip(rng.normal(size=6), -2, 2)
        self.amplitude = amplitude_scale * self._AMPLITUDE_STD * np.clip(rng.normal(size=6), -2, 2)
        self.angular_frequency = 2 * np.pi * rng.uniform(0.2, 0.6, 6) / np.clip(duration, 1, 60)
        self.phase = rng.uniform(0, 2 * np.pi, 6)

    def get_pose(self, time: float) -> np.ndarray:
        """Return the pose, of shape (6,), at ``time`` in frames."""
        return self.rest_pose + self.amplitude * np.sin(self.angular_frequency * time + self.phase)


@dataclass(frozen=True)
class Camera:
    """A weak-perspective camera: projection is a rotation, a scaling and a translation."""

    size: tuple[int, int]
    """The image's (width, height) in pixels."""
    depth: np.ndarray
    """The head's depth map on the canvas, smoothed to prevent self-occlusion."""
    viewpoint: np.ndarray
    """An offset added to every pose; see `HeadTrajectory`."""

    @property
    def scale(self) -> float:
        """Pixels per interpupillary distance."""
        return min(self.size[0] / 3.7, self.size[1] / 4.7) * (1 + float(self.viewpoint[5]))

    def _get_projection(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (2, 3) matrix and the translation that map (x, y, depth) to pixels."""
        yaw, pitch, roll, x, y, _ = pose + self.viewpoint
        rotation = cv2.Rodrigues(np.radians([-pitch, yaw, roll]))[0]
        matrix = self.scale * (1 + pose[5]) * rotation[:2]
        center = np.array(self.size) / 2 + self.scale * np.array([x, y + _PIVOT[1] - 0.2])
        return matrix, center - matrix @ _PIVOT

    def project_points(self, points: np.ndarray, pose: np.ndarray) -> np.ndarray:
        """Project points on the face into the image.

        Parameters
        ----------
        points : ndarray of shape (n_points, 2)
            Face coordinates.
        pose : ndarray of shape (6,)
            The head pose.

        Returns
        -------
        float32 ndarray of shape (n_points, 2)
            (x, y) in pixels, with pixel centers at integers.
        """
        matrix, translation = self._get_projection(pose)
        depth = canvas.sample_image(self.depth, canvas.to_pixels(points)[None])[0]
        return (np.column_stack([points, depth]) @ matrix.T + translation).astype(np.float32)

    def render_head(
        self, image: np.ndarray, alpha: np.ndarray, pose: np.ndarray, background: np.ndarray
    ) -> np.ndarray:
        """Project a canvas image and composite it over a background.

        Parameters
        ----------
        image : float32 ndarray of shape (HEIGHT, WIDTH) or (HEIGHT, WIDTH, 3)
            The head on the canvas.
        alpha : float32 ndarray of shape (HEIGHT, WIDTH)
            The head's opacity, from 0 to 1.
        pose : ndarray of shape (6,)
            The head pose.
        background : float32 ndarray of shape (height, width) or (height, width, 3)
            The background, at the camera's `size`.

        Returns
        -------
        float32 ndarray
            The composite, with the shape of ``background``.
        """
        matrix, translation = self._get_projection(pose)
        inverse = np.linalg.inv(matrix[:, :2])
        planar_source = canvas.to_pixels(
            (canvas.make_coarse_grid(*self.size, _GRID_STEP) - translation) @ inverse.T
        )
        parallax = (canvas.RESOLUTION * inverse @ matrix[:, 2]).astype(np.float32)
        source = planar_source
        for _ in range(4):
            source = planar_source - canvas.sample_image(self.depth, source)[..., None] * parallax
        source = cv2.resize(source, None, fx=_GRID_STEP, fy=_GRID_STEP)[
            : self.size[1], : self.size[0]
        ]
        if self.scale < 0.75 * canvas.RESOLUTION:
            image, alpha = (canvas.blur_image(layer, 0.4 / self.scale) for layer in (image, alpha))
        alpha = canvas.sample_image(alpha, source)
        return cv2.blendLinear(canvas.sample_image(image, source), background, alpha, 1 - alpha)

    def make_body_masks(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the neck mask, the clothes mask and their illumination, each (height, width)."""
        left, top = self.project_points(np.zeros((1, 2)), pose * [0, 0, 0, 1, 1, 1])[0]
        x = (np.arange(self.size[0], dtype=np.float32)[None, :] - left) / self.scale
        y = (np.arange(self.size[1], dtype=np.float32)[:, None] - top) / self.scale
        neck = canvas.smoothstep(np.abs(x) - 0.3 * canvas.smoothstep(y, 1.7, 2.6), 0.76, 0.72) * (
            y > 0.5
        )
        shoulders = canvas.smoothstep(y - 0.22 * np.abs(x) - 0.006 * x**4, 1.8, 1.85)
        collar = canvas.smoothstep(y + 0.8 * x**2, 2.5, 2.55)
        light = 0.4 + 0.42 * canvas.smoothstep(y + 0.5 * x**2, 1.7, 2.6)
        return neck, shoulders * collar, light
