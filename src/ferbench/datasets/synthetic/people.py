"""Synthetic subjects: face shape, coloring and expressiveness."""

import zlib
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ferbench.datasets.synthetic.canvas import mirror_points

JAW, BROWS = slice(0, 17), (slice(17, 22), slice(22, 27))
EYES, LIPS = (slice(36, 42), slice(42, 48)), slice(48, 68)
NOSE_TIP, NOSE_WING, CHIN, MOUTH_CORNER, MOUTH_CENTER = 30, 35, 8, 54, 62

_SKIN_COLORS = [(0.95, 0.78, 0.68), (0.86, 0.66, 0.52), (0.70, 0.49, 0.36), (0.46, 0.30, 0.22)]
_HAIR_COLORS = [(0.07, 0.06, 0.06), (0.20, 0.13, 0.09), (0.36, 0.22, 0.12), (0.58, 0.45, 0.27)]
_IRIS_COLORS = [(0.16, 0.10, 0.06), (0.30, 0.19, 0.10), (0.27, 0.32, 0.20), (0.28, 0.38, 0.47)]


def make_rng(seed: int, *keys: object) -> np.random.Generator:
    """Return a generator that depends only on ``seed`` and ``keys``, not on earlier draws."""
    return np.random.default_rng([zlib.crc32(str(key).encode()) for key in (seed, *keys)])


@dataclass(frozen=True, eq=False)
class Person:
    """The appearance parameters of one synthetic subject."""

    seed: int
    number: int
    points: np.ndarray
    """(68, 2): the landmarks of the neutral face, in face coordinates."""
    skin: np.ndarray
    hair: np.ndarray
    iris: np.ndarray
    clothes: np.ndarray
    """RGB from 0 to 1, like `skin`, `hair` and `iris`."""
    age: float
    """The depth of the neutral face's wrinkles, from 0 to 1."""
    beard: float
    long_hair: bool
    glasses: bool
    expressiveness: float
    skin_celsius: float

    def make_rng(self, *keys: object) -> np.random.Generator:
        """Return a generator that depends only on this subject and ``keys``."""
        return make_rng(self.seed, self.number, *keys)


def _complete_symmetric_line(left: list[tuple[float, float]]) -> np.ndarray:
    """Extend a line from the image's left to the midline with its mirror image."""
    return np.vstack([left, mirror_points(left[-2::-1])])


def _sample_neutral_points(rng: np.random.Generator) -> np.ndarray:
    """Sample the 68 landmarks, in the order of the Multi-PIE and 300-W markup."""

    def sample_normal(mean: float, std: float) -> float:
        return mean + std * float(np.clip(rng.normal(), -2, 2))

    nose_base = sample_normal(0.76, 0.035)
    mouth = nose_base + sample_normal(0.34, 0.02)
    chin = mouth + sample_normal(0.66, 0.04)
    cheek, jaw_squareness = sample_normal(1.11, 0.045), sample_normal(0, 0.035)
    jaw_x = [
        1,
        0.99,
        0.96,
        0.91 + jaw_squareness / 2,
        0.81 + jaw_squareness,
        0.65 + jaw_squareness,
        0.46 + jaw_squareness,
        0.25,
    ]
    jaw_y = [0.02, 0.18, 0.34, 0.50, 0.65, 0.78, 0.89, 0.97]
    jaw = _complete_symmetric_line(
        [*((-cheek * x, chin * y) for x, y in zip(jaw_x, jaw_y, strict=True)), (0, chin)]
    )

    brow_y, arch = sample_normal(-0.27, 0.025), sample_normal(0.085, 0.02)
    lift = np.array([-0.5, 0.6, 1, 0.75, 0.1])
    brow = np.column_stack(
        [np.linspace(-0.89, sample_normal(-0.18, 0.02), 5), brow_y - arch * lift]
    )

    wing, tip = sample_normal(0.21, 0.018), nose_base - sample_normal(0.125, 0.012)
    ridge = np.column_stack([np.zeros(4), np.linspace(0, tip, 4)])
    nostrils = _complete_symmetric_line(
        [(-wing, nose_base - 0.05), (-wing / 2, nose_base - 0.02), (0, nose_base)]
    )

    eye_half_width, eye_half_height, slant = (
        sample_normal(0.22, 0.012),
        sample_normal(0.074, 0.008),
        sample_normal(0.012, 0.008),
    )
    eye = np.array([(-0.9, 0.15), (-0.36, -1), (0.4, -1), (1.1, 0.3), (0.4, 0.8), (-0.36, 0.85)])
    eye = eye * [eye_half_width, eye_half_height] + np.outer(eye[:, 0], [0, slant]) - [0.5, 0]

    corner, upper, lower = (
        sample_normal(0.41, 0.028),
        sample_normal(0.105, 0.017),
        sample_normal(0.15, 0.022),
    )
    droop = sample_normal(0.005, 0.014)
    top = _complete_symmetric_line(
        [(-1, droop), (-0.62, -0.68 * upper), (-0.24, -upper), (0, -0.86 * upper)]
    )
    bottom = _complete_symmetric_line([(-0.66, 0.7 * lower), (-0.3, 0.97 * lower), (0, lower)])
    seam = _complete_symmetric_line([(-0.9, droop), (-0.38, 0), (0, 0.008)])
    lips = np.vstack([top, bottom[::-1], seam, seam[3:0:-1]]) * [corner, 1] + [0, mouth]

    other_eye = mirror_points(eye[[3, 2, 1, 0, 5, 4]])
    parts = [jaw, brow, mirror_points(brow[::-1]), ridge, nostrils, eye, other_eye, lips]
    return np.vstack(parts).astype(np.float32)


def _interpolate_color(colors: list[tuple[float, float, float]], position: float) -> np.ndarray:
    stops = np.linspace(0, 1, len(colors))
    return np.array(
        [np.interp(position, stops, channel) for channel in np.transpose(colors)], np.float32
    )


@lru_cache(maxsize=8)
def make_person(seed: int, index: int) -> Person:
    """Return subject ``index`` of the population ``seed``. The result is cached."""
    rng = make_rng(seed, index, "person")
    tone, long_hair = rng.uniform(), rng.uniform() < 0.45
    return Person(
        seed=seed,
        number=index,
        points=_sample_neutral_points(rng),
        skin=_interpolate_color(_SKIN_COLORS, tone),
        hair=_interpolate_color(_HAIR_COLORS, rng.uniform() * (1 - tone)),
        iris=_interpolate_color(_IRIS_COLORS, rng.uniform() * (1 - tone)),
        clothes=rng.uniform(0.15, 0.55, 3).astype(np.float32),
        age=rng.beta(1.5, 2.5),
        beard=0.0 if long_hair else max(0.0, rng.uniform(-0.5, 0.6)),
        long_hair=long_hair,
        glasses=rng.uniform() < 0.25,
        expressiveness=rng.uniform(0.7, 1.1),
        skin_celsius=rng.normal(34.0, 0.6),
    )
