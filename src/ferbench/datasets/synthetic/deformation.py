"""Deformation of the skin, eyelids and lips by action units."""

from functools import lru_cache

import cv2
import numpy as np

from ferbench.datasets.synthetic import canvas
from ferbench.datasets.synthetic.expressions import ACTION_UNITS, UnitStrengths
from ferbench.datasets.synthetic.people import LIPS, MOUTH_CENTER, MOUTH_CORNER, NOSE_WING, Person

Pair = tuple[float, float]

# By action unit: Gaussian displacement fields on the image's right half, mirrored on the left.
# Each is (anchor landmark, offset from the anchor, standard deviations, peak displacement).
_DISPLACEMENTS: dict[int, list[tuple[int, Pair, Pair, Pair]]] = {
    1: [(22, (0.03, -0.12), (0.2, 0.22), (0, -0.12))],
    2: [(25, (0, -0.1), (0.24, 0.2), (0, -0.13))],
    4: [(22, (0.1, -0.06), (0.26, 0.17), (-0.06, 0.095))],
    6: [(46, (0.05, 0.33), (0.25, 0.18), (0.015, -0.07))],
    7: [(46, (-0.05, 0.12), (0.2, 0.08), (-0.01, -0.02))],
    9: [(NOSE_WING, (0.05, -0.08), (0.17, 0.24), (0.01, -0.075)),
        (22, (0, 0), (0.2, 0.15), (0, 0.04))],
    10: [(NOSE_WING, (0.08, 0.16), (0.18, 0.14), (0.01, -0.045))],
    12: [(MOUTH_CORNER, (0.1, -0.06), (0.2, 0.3), (0.15, -0.17))],
    14: [(MOUTH_CORNER, (0.04, 0), (0.15, 0.17), (0.07, -0.06))],
    15: [(MOUTH_CORNER, (0.04, 0.04), (0.16, 0.2), (0.01, 0.095))],
    17: [(57, (0.08, 0.18), (0.22, 0.25), (0, -0.04))],
    20: [(MOUTH_CORNER, (0.06, 0.06), (0.22, 0.24), (0.11, 0.04))],
    23: [(MOUTH_CORNER, (0, 0), (0.2, 0.16), (-0.05, 0))],
    26: [(MOUTH_CORNER, (0, 0), (0.2, 0.25), (-0.035, 0))],
}  # fmt: skip
_UNILATERAL_UNIT = 14
_GRID_STEP = 4
_GRID = canvas.make_coarse_grid(canvas.WIDTH, canvas.HEIGHT, _GRID_STEP)

_UPPER_LIDS, _LOWER_LIDS = [37, 38, 43, 44], [40, 41, 46, 47]
# For the 20 lip points: the fraction of the lower and upper lip's displacement applied to each.
_LOWER_LIP_WEIGHTS = np.array(
    [0, 0, 0, 0, 0, 0, 0, 0.75, 0.96, 1, 0.96, 0.75, 0, 0, 0, 0, 0, 0.95, 1, 0.95]
)
_UPPER_LIP_WEIGHTS = np.array([0, 0.8, 1, 1, 1, 0.8, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0])
_LIP_CORNERS = [0, 6, 12, 16]


def _compute_displacements(person: Person, positions: np.ndarray) -> np.ndarray:
    """Return the (n_units, ..., 2) displacements of ``positions`` by each unit at full strength."""
    rng = person.make_rng("muscles")
    shifts = np.zeros((len(ACTION_UNITS), *positions.shape), np.float32)
    for unit, fields in _DISPLACEMENTS.items():
        for landmark, offset, sigma, shift in fields:
            center = person.points[landmark] + offset + rng.normal(0, 0.015, 2)
            for side in (1,) if unit == _UNILATERAL_UNIT else (1, -1):
                weight = np.exp(
                    -0.5 * (((positions - center * [side, 1]) / sigma) ** 2).sum(axis=-1)
                )
                peak_shift = np.multiply(shift, [side, 1]) * rng.uniform(0.85, 1.15)
                shifts[ACTION_UNITS.index(unit)] += weight[..., None] * peak_shift
    return shifts


def _compute_jaw_weights(person: Person, positions: np.ndarray) -> np.ndarray:
    """Return the fraction of the jaw drop per position: a step at the mouth, smoother beside it."""
    transition_width = 0.14 + 0.7 * canvas.smoothstep(np.abs(positions[..., 0]), 0.2, 1.1)
    return canvas.smoothstep(
        positions[..., 1] - person.points[MOUTH_CENTER, 1], -transition_width, transition_width
    )


def _compute_jaw_drop(units: UnitStrengths) -> float:
    return 0.27 * units[26] + 0.04 * units[25]


class FaceDeformer:
    """Deform the landmarks and canvas images of the subject ``person`` by action units."""

    def __init__(self, person: Person) -> None:
        self.neutral_points = person.points
        skin = _GRID / canvas.RESOLUTION + canvas.ORIGIN
        self.skin_displacements, self.skin_jaw_weights = (
            _compute_displacements(person, skin),
            _compute_jaw_weights(person, skin),
        )
        self.point_displacements, self.point_jaw_weights = (
            _compute_displacements(person, self.neutral_points),
            _compute_jaw_weights(person, self.neutral_points),
        )
        self.point_displacements[:, 36:48] *= 0.25  # the eye sockets are rigid
        self.point_jaw_weights[LIPS] = np.maximum(
            _LOWER_LIP_WEIGHTS, 0.4 * np.isin(np.arange(20), _LIP_CORNERS)
        )

    def compute_landmarks(self, units: UnitStrengths) -> np.ndarray:
        """Return the float32 (68, 2) landmarks in face coordinates for the strengths ``units``."""
        points = self.neutral_points + np.tensordot(
            [units[unit] for unit in ACTION_UNITS], self.point_displacements, 1
        )
        y = points[:, 1]
        y += _compute_jaw_drop(units) * self.point_jaw_weights
        y[_UPPER_LIDS] += 0.018 * units[7] + 0.008 * (units[4] + units[6]) - 0.042 * units[5]
        y[_LOWER_LIDS] -= 0.022 * units[7] + 0.018 * units[6] + 0.008 * units[9]

        lips = y[LIPS]
        lips[1:6] += (
            (0.45 * units[23] + 0.2 * units[12]) * (lips[14] - lips[3]) * _UPPER_LIP_WEIGHTS[1:6]
        )
        lips[7:12] -= 0.4 * units[23] * (lips[9] - lips[18]) * _LOWER_LIP_WEIGHTS[7:12]
        lips += units[25] * (0.045 + 0.03 * units[20] + 0.05 * units[12]) * _LOWER_LIP_WEIGHTS
        lips -= (units[25] * (0.02 + 0.01 * units[12]) + 0.04 * units[10]) * _UPPER_LIP_WEIGHTS
        lips[17:20] = np.maximum(lips[17:20], lips[15:12:-1])
        return points.astype(np.float32)

    def warp_layers(self, units: UnitStrengths, *layers: np.ndarray) -> list[np.ndarray]:
        """Warp canvas images of the neutral face by the skin's displacement.

        Parameters
        ----------
        units : UnitStrengths
            The strength of each action unit.
        *layers : ndarray of shape (HEIGHT, WIDTH) or (HEIGHT, WIDTH, channels)
            The images to warp.

        Returns
        -------
        list[ndarray]
            The warped images, in the same order.
        """
        strengths = np.array([units[unit] for unit in ACTION_UNITS], np.float32)
        shift = np.tensordot(strengths, self.skin_displacements, 1)
        shift[..., 1] += _compute_jaw_drop(units) * self.skin_jaw_weights
        shift *= canvas.RESOLUTION / _GRID_STEP
        cells = (_GRID + 0.5) / _GRID_STEP - 0.5
        source = cells.copy()
        # Solve source + shift(source) = cell. Half steps keep it stable under large strain.
        for _ in range(10):
            sampled_shift = canvas.sample_image(shift, source)
            source += 0.5 * (cells - source - sampled_shift)
        source = cv2.resize((source + 0.5) * _GRID_STEP - 0.5, (canvas.WIDTH, canvas.HEIGHT))
        return [canvas.sample_image(layer, source) for layer in layers]


@lru_cache(maxsize=2)
def make_deformer(person: Person) -> FaceDeformer:
    """Return the subject's deformer. The result is cached."""
    return FaceDeformer(person)
