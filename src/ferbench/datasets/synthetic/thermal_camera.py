"""The thermal camera: skin temperature, its change during a recording, and sensor artifacts."""

from collections.abc import Mapping

import cv2
import numpy as np

from ferbench.datasets.synthetic import facial_parts
from ferbench.datasets.synthetic.camera import Camera
from ferbench.datasets.synthetic.deformation import make_deformer
from ferbench.datasets.synthetic.expressions import UnitStrengths
from ferbench.datasets.synthetic.head import make_head
from ferbench.datasets.synthetic.people import Person

REGIONS = ("forehead", "nose", "cheeks", "mouth")

# Change in degrees Celsius at the apex. Not measured; small relative to the unrelated changes.
_EXPRESSION_WARMING = {
    "anger": {"forehead": 0.15, "cheeks": 0.1},
    "disgust": {"nose": -0.1, "mouth": -0.1},
    "fear": {"nose": -0.2, "forehead": -0.1},
    "happiness": {"cheeks": 0.15, "nose": 0.1},
    "sadness": {"cheeks": -0.1, "mouth": 0.05},
    "surprise": {"forehead": 0.05, "nose": -0.1},
}
_UNRELATED_STD_CELSIUS = 0.12
_DRIFT_STD_CELSIUS = 0.25
_NOISE_STD_CELSIUS = 0.06


def sample_regional_warming(
    person: Person, label: str, warming: float | Mapping[str, float], rng: np.random.Generator
) -> dict[str, float]:
    """Sample each region's temperature change from onset to apex.

    Parameters
    ----------
    person : Person
        The subject.
    label : str
        The expression.
    warming : float | Mapping[str, float]
        A scale factor for the expression's changes, or explicit changes by region.
    rng : np.random.Generator
        The random generator for the changes that are unrelated to the expression.

    Returns
    -------
    dict[str, float]
        The total change in degrees Celsius for each of `REGIONS`.
    """
    if not isinstance(warming, Mapping):
        gain = warming * person.make_rng("flush").uniform(0.3, 1.7)
        warming = {
            region: gain * change for region, change in _EXPRESSION_WARMING.get(label, {}).items()
        }
    if unknown := set(warming) - set(REGIONS):
        raise ValueError(
            f"warming has unknown regions {sorted(unknown)}: choose from {', '.join(REGIONS)}"
        )
    return {name: warming.get(name, 0) + rng.normal(0, _UNRELATED_STD_CELSIUS) for name in REGIONS}


class ThermalRenderer:
    """Render the thermal frames of one recording.

    Parameters
    ----------
    person : Person
        The subject.
    camera : Camera
        The thermal camera.
    rest_pose : ndarray of shape (6,)
        The head pose that positions the body.
    warming : Mapping[str, float]
        The change at the apex by region, in degrees Celsius.
    glasses : bool
        Whether to draw glasses, which are opaque in thermal infrared.
    rng : np.random.Generator
        The random generator for the room temperature and the sensor's offset and drift.
    """

    def __init__(
        self,
        person: Person,
        camera: Camera,
        rest_pose: np.ndarray,
        warming: Mapping[str, float],
        glasses: bool,
        rng: np.random.Generator,
    ) -> None:
        self.head, self.muscles = make_head(person), make_deformer(person)
        self.camera, self.glasses, self.palette = (
            camera,
            glasses,
            facial_parts.make_thermal_palette(person),
        )
        self.warming = sum(change * self.head.regions[name] for name, change in warming.items())
        self.room_celsius, self.drift = rng.uniform(20.5, 24.5), rng.normal(0, _DRIFT_STD_CELSIUS)
        self.offset = rng.normal(0, 0.3) + rng.normal(0, 0.03, camera.size[0]).astype(np.float32)

        background = cv2.resize(rng.normal(self.room_celsius, 0.3, (3, 3)), camera.size)
        neck, clothes, _ = camera.make_body_masks(rest_pose)
        background += neck * (person.skin_celsius + 0.2 - background)
        self.background = (background + clothes * (self.room_celsius + 5 - background)).astype(
            np.float32
        )

    def render_frame(
        self,
        units: UnitStrengths,
        points: np.ndarray,
        pose: np.ndarray,
        level: float,
        elapsed: float,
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
        level, elapsed : float
            The expression level and the elapsed fraction of the recording, each from 0 to 1.

        Returns
        -------
        float32 ndarray of shape (height, width)
            Degrees Celsius.
        """
        skin = self.head.celsius + level * self.warming
        image, alpha = self.muscles.warp_layers(units, skin, self.head.alpha)
        unit_light = np.ones_like(image)
        facial_parts.draw_eyes(image[..., None], unit_light, points, self.palette)
        facial_parts.draw_mouth(image[..., None], unit_light, points, self.palette)
        if self.glasses:
            glasses_region = image[facial_parts.GLASSES_ROWS]
            glasses_region += np.maximum(*facial_parts.make_glasses_masks()) * (
                self.room_celsius + 4 - glasses_region
            )
        frame = cv2.GaussianBlur(
            self.camera.render_head(image, alpha, pose, self.background), (0, 0), 0.5
        )
        return frame + self.offset + self.drift * elapsed


def add_sensor_noise(frame: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    """Return ``frame`` with Gaussian sensor noise, scaled by ``noise``."""
    return frame + noise * _NOISE_STD_CELSIUS * rng.standard_normal(frame.shape, np.float32)
