"""The visible-light camera: shaded skin, wrinkles and sensor noise."""

import cv2
import numpy as np

from ferbench.datasets.synthetic import canvas, facial_parts
from ferbench.datasets.synthetic.camera import Camera
from ferbench.datasets.synthetic.canvas import blend_layers
from ferbench.datasets.synthetic.deformation import make_deformer
from ferbench.datasets.synthetic.expressions import UnitStrengths
from ferbench.datasets.synthetic.head import make_head
from ferbench.datasets.synthetic.people import Person

LIGHT_DIRECTIONS = {"front": (0, -0.4, 1), "left": (-0.75, -0.35, 1), "right": (0.75, -0.35, 1)}
"""Directions towards the light source. Left and right refer to the image."""
_NOISE_STD = 2.0
"""In 8-bit gray levels."""


def choose_light(person: Person, label: str, take: int = 0) -> str:
    """Return the reproducibly random key of `LIGHT_DIRECTIONS` for one recording."""
    return str(person.make_rng(label, take, "lamp").choice(list(LIGHT_DIRECTIONS)))


def _compute_shading(depth: np.ndarray, light_direction: np.ndarray) -> np.ndarray:
    """Return the sum of ambient, Lambertian and weak specular terms."""
    gradient_y, gradient_x = np.gradient(depth * canvas.RESOLUTION)
    x, y, z = (light_direction / np.linalg.norm(light_direction)).tolist()
    cosine = np.maximum(
        (z - x * gradient_x - y * gradient_y) / np.sqrt(1 + gradient_x**2 + gradient_y**2), 0
    )
    return 0.36 + 0.62 * cosine + 0.07 * cosine**16


class VisibleRenderer:
    """Render the visible frames of one recording.

    Parameters
    ----------
    person : Person
        The subject.
    camera : Camera
        The visible-light camera.
    rest_pose : ndarray of shape (6,)
        The head pose that positions the body.
    illumination : str
        A key of `LIGHT_DIRECTIONS`.
    brightness : float
        The scale factor of the light.
    glasses : bool
        Whether to draw glasses.
    rng : np.random.Generator
        The random generator for the lighting and the background.
    """

    def __init__(
        self,
        person: Person,
        camera: Camera,
        rest_pose: np.ndarray,
        illumination: str,
        brightness: float,
        glasses: bool,
        rng: np.random.Generator,
    ) -> None:
        self.head, self.muscles = make_head(person), make_deformer(person)
        self.camera, self.glasses, self.palette = (
            camera,
            glasses,
            facial_parts.make_color_palette(person),
        )
        gain = 255 * brightness * rng.uniform(0.85, 1.05)
        light = gain * _compute_shading(
            self.head.depth, LIGHT_DIRECTIONS[illumination] + rng.normal(0, 0.1, 3)
        )
        self.skin = self.head.color * light[..., None]
        self.light = canvas.blur_image(light, 0.08)

        wall = rng.uniform(0.4, 0.7) + rng.normal(0, 0.025, (3, 4, 1)) + rng.normal(0, 0.03, 3)
        background = cv2.resize(wall.astype(np.float32), camera.size, interpolation=cv2.INTER_CUBIC)
        neck, clothes, shade = camera.make_body_masks(rest_pose)
        background = blend_layers(background, person.skin * shade[..., None], neck)
        self.background = (gain * blend_layers(background, person.clothes, clothes)).astype(
            np.float32
        )

    def render_frame(
        self, units: UnitStrengths, points: np.ndarray, pose: np.ndarray
    ) -> np.ndarray:
        """Render one frame without sensor noise.

        Parameters
        ----------
        units : UnitStrengths
            The strength of each action unit.
        points : ndarray of shape (68, 2)
            The landmarks in face coordinates.
        pose : ndarray of shape (6,)
            The head pose.

        Returns
        -------
        float32 ndarray of shape (height, width, 3)
            RGB on a scale of 0 to 255.
        """
        attenuation = np.ones_like(self.head.alpha)
        for unit, wrinkle in self.head.wrinkles.items():
            if units[unit]:
                attenuation = cv2.scaleAdd(wrinkle, -units[unit], attenuation)
        skin = self.skin * cv2.cvtColor(attenuation, cv2.COLOR_GRAY2RGB)
        image, alpha = self.muscles.warp_layers(units, skin, self.head.alpha)
        facial_parts.draw_eyes(image, self.light, points, self.palette)
        facial_parts.draw_mouth(image, self.light, points, self.palette)
        if self.glasses:
            rims, _ = facial_parts.make_glasses_masks()
            image[facial_parts.GLASSES_ROWS] *= 1 - 0.75 * rims[..., None]
        return self.camera.render_head(image, alpha, pose, self.background)


def add_sensor_noise(frame: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    """Add Gaussian sensor noise, scaled by ``noise``, and convert the RGB ``frame`` to uint8."""
    noise_image = cv2.cvtColor(rng.standard_normal(frame.shape[:2], np.float32), cv2.COLOR_GRAY2RGB)
    return cv2.addWeighted(frame, 1, noise_image, noise * _NOISE_STD, 0, dtype=cv2.CV_8U)
