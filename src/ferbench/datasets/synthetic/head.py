"""A subject's neutral head, drawn once: color, depth, temperature and wrinkle maps."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ferbench.datasets.synthetic import canvas
from ferbench.datasets.synthetic.canvas import (
    X,
    Y,
    blend_layers,
    blur_image,
    draw_gaussian,
    draw_gaussian_pair,
    draw_noise,
    draw_strokes,
    fill_outlines,
)
from ferbench.datasets.synthetic.people import (
    BROWS,
    CHIN,
    JAW,
    MOUTH_CENTER,
    MOUTH_CORNER,
    NOSE_TIP,
    NOSE_WING,
    Person,
)


@dataclass(frozen=True, eq=False)
class Head:
    """Canvas maps of a head, without the eyes and lips, which `features` draws on each frame."""

    alpha: np.ndarray
    """Opacity: 1 on the head and 0 outside it."""
    color: np.ndarray
    """(height, width, 3): RGB albedo."""
    depth: np.ndarray
    """Depth towards the camera, in interpupillary distances."""
    celsius: np.ndarray
    wrinkles: dict[int, np.ndarray]
    """By action unit: the fraction of light that its wrinkles absorb at full strength."""
    regions: dict[str, np.ndarray]
    """Weight maps of the facial regions whose temperature changes."""


def _draw_silhouette(
    person: Person, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the masks of the face including the skull, of the ears and of the hair."""
    half_width = float(person.points[16, 0])
    angles = np.linspace(0, np.pi, 11)[1:-1]
    skull = np.column_stack([half_width * np.cos(angles), -0.25 - 1.35 * np.sin(angles)])
    face = fill_outlines(np.vstack([person.points[JAW], skull]))
    ear = np.array([(-0.1, 0), (0.07, -0.13), (0.16, 0), (0.12, 0.35), (0, 0.64), (-0.15, 0.6)])
    ear[:, 0] += half_width
    ears = fill_outlines(ear, canvas.mirror_points(ear))

    edge_noise = 0.02 * draw_noise(rng, 0.05, 0.25) + 0.025 * draw_noise(rng, 0.4)
    hair_thickness, hair_length = (
        rng.uniform(0.08, 0.22),
        rng.uniform(0.9, 1.8) if person.long_hair else 0.05,
    )
    hair_thickness += 0.08 * person.long_hair
    radius = np.hypot(
        X / (half_width + hair_thickness), np.minimum(Y + 0.3, 0) / (1.33 + hair_thickness)
    )
    hair = canvas.smoothstep(radius + edge_noise / 2, 1.01, 0.98) * canvas.smoothstep(
        Y + 3 * edge_noise, hair_length, hair_length - 0.2
    )
    hairline_height, parting = rng.uniform(0.85, 1.2), rng.uniform(-0.15, 0.15)
    forehead = (
        np.abs(X / (half_width - 0.04)) ** 3
        + np.abs(np.minimum(Y + parting * X, 0) / hairline_height) ** 3
    )
    bare_forehead = canvas.smoothstep(forehead + 3 * edge_noise, 1.1, 0.9)
    return face, ears, hair * (1 - np.where(Y < 0, bare_forehead, 1) * face)


def _draw_depth(person: Person, face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    points = person.points
    nose_tip_y, nose_wing, mouth_y = points[NOSE_TIP, 1], points[NOSE_WING], points[MOUTH_CENTER, 1]
    dome = np.sqrt(np.logaddexp(0, 12 * (2 * blur_image(face, 0.38) - 0.85)) / 12)
    ridge_profile = canvas.smoothstep(Y, -0.35, nose_tip_y + 0.06) * canvas.smoothstep(
        Y, nose_tip_y + 0.18, nose_tip_y - 0.04
    )
    ridge = ridge_profile * np.exp(-0.5 * np.minimum(X / (0.085 + 0.07 * np.clip(Y, 0, 1)), 6) ** 2)
    return (
        blur_image(dome, 0.05)
        + rng.uniform(0.2, 0.27) * ridge
        + 0.05 * draw_gaussian(0, nose_tip_y - 0.02, 0.08, 0.07)
        + 0.07 * draw_gaussian_pair(nose_wing[0], nose_wing[1] - 0.05, 0.06, 0.065)
        - rng.uniform(0.08, 0.13) * draw_gaussian_pair(0.44, -0.02, 0.24, 0.14)
        + 0.05 * draw_gaussian_pair(0.5, 0, 0.15, 0.09)
        + rng.uniform(0.03, 0.07) * draw_gaussian_pair(0.66, 0.45, 0.24, 0.22)
        + 0.07 * draw_gaussian(0, mouth_y - 0.02, 0.3, 0.16)
        - 0.03 * draw_gaussian(0, mouth_y + 0.27, 0.22, 0.06)
        + 0.06 * draw_gaussian(0, points[CHIN, 1] - 0.25, 0.24, 0.15)
    )


def _draw_wrinkles(person: Person, rng: np.random.Generator) -> dict[int, np.ndarray]:
    points = person.points
    nose_wing, corner, eye = points[NOSE_WING], points[MOUTH_CORNER], points[45]

    def draw_furrows(*lines: object, blur_sigma: float = 0.014) -> np.ndarray:
        jittered_lines = [
            line + rng.normal(0, 0.008, np.shape(line)) for line in map(np.array, lines)
        ]
        groove = draw_strokes(*jittered_lines, blur_sigma=blur_sigma)
        return (groove - 0.7 * blur_image(groove, 2.5 * blur_sigma)) * rng.uniform(0.6, 1.2)

    rows = np.arange(rng.uniform(0.5, 0.56), 0.9, rng.uniform(0.11, 0.15))
    forehead = draw_furrows(
        *([(0, -y), (0.25, -y - 0.01), (0.5, -y - 0.03), (0.75, 0.04 - y)] for y in rows)
    )
    nasolabial_fold = draw_furrows(
        np.add([nose_wing, nose_wing, corner], [(0.1, -0.1), (0.23, 0.1), (0.11, 0.05)]),
        blur_sigma=0.028,
    )
    crows_feet = draw_furrows(
        *(eye + np.array([(0.05, y / 3), (0.2, y)]) for y in (-0.06, 0.04, 0.13))
    )
    infraorbital_furrow = draw_furrows([(0.3, 0.13), (0.5, 0.19), (0.72, 0.14)], blur_sigma=0.018)
    nose_wrinkles = draw_furrows(
        *([(0.04, y), (0.12, y + 0.03), (0.19, y + 0.11)] for y in (0.03, 0.13, 0.23))
    )
    marionette_lines = draw_furrows(
        corner + np.array([(0.02, 0), (0.08, 0.1), (0.1, 0.25)]), blur_sigma=0.022
    )
    chin = draw_gaussian(0, points[CHIN, 1] - 0.3, 0.2, 0.11) * draw_noise(rng, 0.045)
    return {
        1: 0.3 * forehead * draw_gaussian(0, -0.7, 0.3, 1),
        2: 0.25 * forehead * draw_gaussian_pair(0.55, -0.7, 0.2, 1),
        4: 0.42 * draw_furrows([(0.1, -0.46), (0.075, -0.3), (0.09, -0.14)], blur_sigma=0.016),
        6: 0.3 * (crows_feet + infraorbital_furrow),
        7: 0.15 * infraorbital_furrow,
        9: 0.35 * nose_wrinkles + 0.2 * nasolabial_fold,
        10: 0.3 * nasolabial_fold,
        12: 0.45 * nasolabial_fold,
        14: 0.25 * draw_gaussian(corner[0] + 0.08, corner[1], 0.03, 0.07),
        15: 0.3 * marionette_lines,
        17: 0.07 * chin + 0.18 * draw_gaussian(0, points[57, 1] + 0.1, 0.18, 0.03),
        20: 0.15 * (marionette_lines + nasolabial_fold),
    }


def _draw_brows(person: Person, rng: np.random.Generator) -> np.ndarray:
    line = person.points[BROWS[1]]
    half_thickness = np.outer([0.8, 1, 0.95, 0.7, 0.15], [0, rng.uniform(0.03, 0.055)])
    outline = np.vstack([line - half_thickness, (line + half_thickness)[::-1]])
    hairs = np.clip(rng.uniform(0.7, 0.9) + 0.14 * draw_noise(rng, 0.035, 0.02), 0, 1)
    return fill_outlines(outline, canvas.mirror_points(outline), blur_sigma=0.018) * hairs


def _draw_ambient_occlusion(person: Person) -> np.ndarray:
    """Return the fraction of light that is occluded in the creases of the neutral face."""
    nose_wing, mouth_y = person.points[NOSE_WING], person.points[MOUTH_CENTER, 1]
    rim = nose_wing + np.array([(0.04, -0.16), (0.09, -0.06), (0.06, 0.02), (-0.02, 0.035)])
    return (
        0.2 * draw_gaussian_pair(0.46, -0.04, 0.24, 0.12)
        + 0.12 * draw_gaussian_pair(0.24, -0.03, 0.07, 0.12)
        + 0.2 * draw_strokes([(0.29, -0.06), (0.42, -0.135), (0.6, -0.135), (0.76, -0.04)])
        + 0.25 * draw_strokes(rim, blur_sigma=0.018)
        + 0.72 * draw_gaussian_pair(0.6 * nose_wing[0], nose_wing[1], 0.048, 0.023)
        + 0.18 * draw_gaussian(0, nose_wing[1] + 0.05, 0.15, 0.035)
        + 0.06 * draw_gaussian(0, mouth_y - 0.18, 0.03, 0.06)
        + 0.14 * draw_gaussian(0, person.points[57, 1] + 0.07, 0.18, 0.045)
    )


@lru_cache(maxsize=2)
def make_head(person: Person) -> Head:
    """Draw the subject's neutral head. The result is cached and must not be modified."""
    rng = person.make_rng("head")
    nose_tip_y, mouth_y = person.points[NOSE_TIP, 1], person.points[MOUTH_CENTER, 1]
    face, ears, hair = _draw_silhouette(person, rng)
    brows, wrinkles = _draw_brows(person, rng), _draw_wrinkles(person, rng)
    regions = {
        "forehead": draw_gaussian(0, -0.68, 0.55, 0.22),
        "nose": draw_gaussian(0, nose_tip_y - 0.02, 0.17, 0.18),
        "cheeks": draw_gaussian_pair(0.68, 0.62, 0.22, 0.26),
        "mouth": draw_gaussian(0, mouth_y, 0.36, 0.2),
    }
    beard = person.beard * face * canvas.smoothstep(Y + 0.45 * X**2, mouth_y - 0.32, mouth_y - 0.15)
    beard *= np.clip(0.8 + 0.25 * draw_noise(rng, 0.02), 0, 1) * (
        1 - np.minimum(regions["cheeks"], 1)
    )

    texture = (
        0.022 * draw_noise(rng, 0.025)
        + 0.016 * draw_noise(rng, 0.08)
        + 0.015 * draw_noise(rng, 0.3)
    )
    texture -= rng.uniform(0, 0.3) * canvas.smoothstep(draw_noise(rng, 0.04), 2, 3)
    age_wrinkles = (0.1 + 0.4 * person.age) * sum(wrinkles[unit] for unit in (1, 2, 6, 12))
    ear_hollow = (
        0.35 * (1 - face) * draw_gaussian_pair(person.points[16, 0] + 0.03, 0.22, 0.06, 0.16)
    )
    skin = (1 + texture - age_wrinkles - ear_hollow) * np.maximum(
        1 - _draw_ambient_occlusion(person), 0.1
    )
    flush = rng.uniform(0.3, 1) * (regions["cheeks"] + 0.6 * regions["nose"])
    color = skin[..., None] * blend_layers(person.skin, person.skin * (1, 0.86, 0.86), flush)
    color = blend_layers(color, 0.7 * person.hair, np.maximum(brows, beard))
    alpha = np.maximum(np.maximum(face, ears), hair)
    hair_fraction = hair / np.maximum(alpha, 1e-3)
    strands = 1 + 0.22 * draw_noise(rng, 0.025, 0.35) + 0.12 * draw_noise(rng, 0.15, 0.5)
    color = blend_layers(color, strands[..., None] * person.hair, hair_fraction)

    celsius = (
        person.skin_celsius
        + 1.3 * draw_gaussian_pair(0.22, 0, 0.09, 0.1)
        + 0.4
        * (draw_gaussian_pair(0.5, -0.03, 0.25, 0.12) + regions["forehead"] + regions["mouth"])
        - rng.uniform(1.2, 4.5)
        * fill_outlines(_get_nose_outline(person), blur_sigma=0.04)
        * canvas.smoothstep(Y, -0.1, nose_tip_y)
        - 0.9 * draw_gaussian_pair(0.13, nose_tip_y + 0.08, 0.05, 0.03)
        - rng.uniform(0.5, 1.6) * regions["cheeks"]
        - 2.0 * blur_image(brows, 0.02)
        - 3.0 * beard
        - 3.0 * canvas.smoothstep(blur_image(face, 0.12), 0.95, 0.3)
        + 0.12 * draw_noise(rng, 0.22)
        + 0.06 * draw_noise(rng, 0.08)
    )
    celsius += blur_image(hair, 0.04) * (rng.uniform(25.5, 28.5) + 2 * strands - 2 - celsius)
    depth = _draw_depth(person, face, rng)
    return Head(
        alpha, color.astype("f4"), depth.astype("f4"), celsius.astype("f4"), wrinkles, regions
    )


def _get_nose_outline(person: Person) -> np.ndarray:
    x, y = person.points[NOSE_WING]
    right = [(0.07, 0), (0.13, y / 2), (x + 0.04, y - 0.12), (x + 0.05, y), (0.07, y + 0.05)]
    return np.vstack([right, canvas.mirror_points(right[::-1])])
