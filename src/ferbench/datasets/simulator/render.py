"""Render reproducible recordings of synthetic subjects, with per-frame ground truth."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import get_args

import numpy as np

from ferbench.datasets.synthetic import canvas, thermal_camera, visible
from ferbench.datasets.synthetic.camera import Camera, HeadTrajectory
from ferbench.datasets.synthetic.deformation import make_deformer
from ferbench.datasets.synthetic.expressions import (
    EXPRESSION_UNITS,
    ExpressionTimeline,
    Shape,
    sample_apex_strengths,
)
from ferbench.datasets.synthetic.head import make_head
from ferbench.datasets.synthetic.people import CHIN, EYES, NOSE_TIP, make_person

THERMAL_STEP = 3
"""Visible frames per thermal frame."""
_THERMAL_VIEWPOINT = np.array([5.0, -3.0, 2.0, -0.1, 0.06, 0.02])


@dataclass(frozen=True)
class Take:
    """A synthetic recording. Points are (x, y) in pixels, with pixel centers at integers."""

    frames: np.ndarray
    """uint8 (frames, height, width, 3): RGB. The first is neutral, except in speech and stills."""
    landmarks: np.ndarray
    """float32 (frames, 68, 2)."""
    levels: np.ndarray
    """(frames,): expression level, from 0 (neutral) to 1 (apex)."""
    apex: int
    units: dict[int, float]
    """The strength of each action unit at the apex."""
    illumination: str
    glasses: bool
    thermal: np.ndarray
    """float32 (thermal frames, height, width): degrees Celsius. Empty if ``thermal=False``."""
    thermal_landmarks: np.ndarray
    """float32 (thermal frames, 68, 2)."""
    thermal_apex: int

    @property
    def thermal_points(self) -> np.ndarray:
        """float32 (thermal frames, 4, 2): the left and right eye centres, nose tip and jaw tip."""
        points = self.thermal_landmarks
        eyes = [points[:, eye].mean(axis=1) for eye in EYES]
        return np.stack([*eyes, points[:, NOSE_TIP], points[:, CHIN]], axis=1)


def sequence(
    seed: int,
    person: int,
    label: str,
    *,
    frames: int = 10,
    size: tuple[int, int] = (240, 240),
    shape: Shape = "rise",
    take: int = 0,
    intensity: float | None = None,
    overlap: float = 1.0,
    head_motion: float = 1.0,
    noise: float = 1.0,
    illumination: str | None = None,
    brightness: float = 1.0,
    glasses: bool | None = None,
    thermal: bool = True,
    thermal_size: tuple[int, int] = (144, 168),
    registered: bool = False,
    warming: float | Mapping[str, float] = 1.0,
) -> Take:
    """Render a synthetic subject showing an expression.

    Parameters
    ----------
    seed : int
        The seed of the population.
    person : int
        The subject's index in the population.
    label : str
        The expression, a key of `EXPRESSION_UNITS`.
    frames : int
        The number of visible frames. A single frame shows the apex.
    size, thermal_size : tuple[int, int]
        The (width, height) of the visible and the thermal frames in pixels.
    shape : {"rise", "peak", "speech"}
        Neutral to apex, neutral to apex and back, or a sustained expression with speech.
    take : int
        The index that distinguishes repetitions.
    intensity : float | None
        The scale of the action unit strengths. None draws it from 0.6 to 1.
    overlap, head_motion, noise, brightness : float
        Scale factors for the blending with related expressions, the head motion, the sensor noise
        and the light.
    illumination : str | None
        ``front``, ``left`` or ``right``. None draws one at random.
    glasses : bool | None
        Whether the subject wears glasses. None uses the subject's random default.
    thermal : bool
        Whether to render thermal frames.
    registered : bool
        Whether the thermal camera has the visible camera's viewpoint.
    warming : float | Mapping[str, float]
        A scale factor for the expression's temperature changes, or the changes in degrees Celsius
        for a subset of `heat.REGIONS`.

    Returns
    -------
    Take
        The frames and their ground truth.
    """
    _check_choice("label", label, EXPRESSION_UNITS)
    _check_choice("shape", shape, get_args(Shape))
    _check_choice("illumination", illumination or "front", visible.LIGHT_DIRECTIONS)
    if frames < 1:
        raise ValueError(f"a recording needs at least one frame, got {frames=}")
    subject = make_person(seed, person)

    def make_take_rng(name: str) -> np.random.Generator:
        return subject.make_rng(label, take, name)

    if intensity is None:
        intensity = make_take_rng("intensity").uniform(0.6, 1.0)
    illumination = illumination or visible.choose_light(subject, label, take)
    glasses = subject.glasses if glasses is None else glasses
    strengths = intensity * sample_apex_strengths(subject, label, overlap, make_take_rng("units"))
    timeline = ExpressionTimeline(strengths, frames, shape, make_take_rng("course"))
    trajectory = HeadTrajectory(head_motion, frames - 1, make_take_rng("path"))
    muscles, depth = make_deformer(subject), canvas.blur_image(make_head(subject).depth, 0.06)

    camera, rng = Camera(size, depth, np.zeros(6)), make_take_rng("visible")
    visible_renderer = visible.VisibleRenderer(
        subject, camera, trajectory.rest_pose, illumination, brightness, glasses, rng
    )
    visible_frames = np.empty((frames, size[1], size[0], 3), np.uint8)
    landmarks = np.empty((frames, 68, 2), np.float32)
    for time in range(frames):
        units, pose = timeline.get_units(time), trajectory.get_pose(time)
        points = muscles.compute_landmarks(units)
        visible_frames[time] = visible.add_sensor_noise(
            visible_renderer.render_frame(units, points, pose), noise, rng
        )
        landmarks[time] = camera.project_points(points, pose)

    times = _get_thermal_times(frames, timeline.apex) if thermal else []
    celsius = np.empty((len(times), thermal_size[1], thermal_size[0]), np.float32)
    thermal_landmarks = np.empty((len(times), 68, 2), np.float32)
    if thermal:
        camera = Camera(thermal_size, depth, _THERMAL_VIEWPOINT * (0 if registered else 1))
        rng = make_take_rng("thermal")
        temperature_changes = thermal_camera.sample_regional_warming(subject, label, warming, rng)
        thermal_renderer = thermal_camera.ThermalRenderer(
            subject, camera, trajectory.rest_pose, temperature_changes, glasses, rng
        )
        for index, time in enumerate(times):
            units, pose = timeline.get_units(time), trajectory.get_pose(time)
            points = muscles.compute_landmarks(units)
            thermal_frame = thermal_renderer.render_frame(
                units, points, pose, timeline.get_level(time), time / frames
            )
            celsius[index] = thermal_camera.add_sensor_noise(thermal_frame, noise, rng)
            thermal_landmarks[index] = camera.project_points(points, pose)

    return Take(
        frames=visible_frames,
        landmarks=landmarks,
        levels=np.array([timeline.get_level(time) for time in range(frames)]),
        apex=timeline.apex,
        units=timeline.get_units(timeline.apex),
        illumination=illumination,
        glasses=glasses,
        thermal=celsius,
        thermal_landmarks=thermal_landmarks,
        thermal_apex=times.index(timeline.apex) if thermal else 0,
    )


def _check_choice(parameter: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"invalid {parameter} '{value}': choose from {', '.join(choices)}")


def _get_thermal_times(frame_count: int, apex: int) -> list[int]:
    """Return frame 0 and every `THERMAL_STEP`-th frame index, aligned to include the apex."""
    return sorted({0, *range(apex % THERMAL_STEP, frame_count, THERMAL_STEP)})
