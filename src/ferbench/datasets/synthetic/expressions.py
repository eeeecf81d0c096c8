"""The action units of each expression, and their time course in a clip.

Units are numbered as in the Facial Action Coding System. Strengths range from 0 to about 1.
"""

from typing import Literal

import numpy as np

from ferbench.datasets.synthetic.people import Person

Shape = Literal["rise", "peak", "speech"]
UnitStrengths = dict[int, float]

ACTION_UNITS = (1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17, 20, 23, 25, 26)

# By expression and action unit: the mean strength, and the fraction of subjects who use it.
EXPRESSION_UNITS: dict[str, dict[int, tuple[float, float]]] = {
    "anger": {4: (0.9, 1), 5: (0.4, 0.4), 7: (0.7, 0.8), 9: (0.3, 0.3), 10: (0.3, 0.2),
              17: (0.6, 0.7), 23: (0.8, 0.9)},
    "disgust": {4: (0.6, 0.7), 6: (0.4, 0.4), 7: (0.6, 0.6), 9: (0.9, 1), 10: (0.7, 0.7),
                15: (0.3, 0.3), 17: (0.5, 0.6), 25: (0.4, 0.4)},
    "fear": {1: (0.8, 0.9), 2: (0.5, 0.5), 4: (0.6, 0.8), 5: (0.8, 0.7), 12: (0.2, 0.2),
             20: (0.8, 0.9), 25: (0.7, 0.9), 26: (0.35, 0.5)},
    "happiness": {6: (0.8, 0.9), 7: (0.3, 0.4), 12: (1, 1), 25: (0.8, 0.8), 26: (0.2, 0.3)},
    "sadness": {1: (0.8, 0.9), 4: (0.6, 0.8), 7: (0.3, 0.3), 15: (0.8, 1), 17: (0.7, 0.8),
                23: (0.3, 0.2)},
    "surprise": {1: (0.9, 1), 2: (0.9, 1), 5: (0.8, 0.8), 25: (0.6, 0.9), 26: (0.9, 0.9)},
    "contempt": {14: (0.9, 1), 17: (0.3, 0.4), 23: (0.3, 0.4)},
    "calm": {12: (0.2, 1), 7: (0.15, 0.5)},
    "neutral": {},
}  # fmt: skip

BASIC = ("anger", "disgust", "fear", "happiness", "sadness", "surprise")

_RELATED_EXPRESSIONS = {
    "anger": ("disgust", "sadness"),
    "disgust": ("anger", "sadness"),
    "fear": ("surprise", "sadness", "disgust"),
    "happiness": ("surprise", "fear"),
    "sadness": ("anger", "fear"),
    "surprise": ("fear", "happiness"),
}


def _sample_subject_strengths(person: Person, label: str) -> np.ndarray:
    """Return the action unit strengths of this subject's habitual form of the expression."""
    rng = person.make_rng("habit", label)
    strengths = np.zeros(len(ACTION_UNITS))
    for unit, (strength, probability) in EXPRESSION_UNITS[label].items():
        strengths[ACTION_UNITS.index(unit)] = (
            strength * rng.uniform(0.7, 1.2) * (rng.uniform() < probability)
        )
    return strengths


def sample_apex_strengths(
    person: Person, label: str, overlap: float, rng: np.random.Generator
) -> np.ndarray:
    """Sample the action unit strengths at the apex of one recording.

    Parameters
    ----------
    person : Person
        The subject, whose habitual form of the expression is the starting point.
    label : str
        A key of `EXPRESSION_UNITS`.
    overlap : float
        The scale factor for blending with a related expression and for spurious units.
    rng : np.random.Generator
        The recording's random generator.

    Returns
    -------
    ndarray of shape (n_units,)
        The strengths in the order of `ACTION_UNITS`.
    """
    strengths = _sample_subject_strengths(person, label) * rng.uniform(0.85, 1.1, len(ACTION_UNITS))
    if label in _RELATED_EXPRESSIONS:
        related = _sample_subject_strengths(person, str(rng.choice(_RELATED_EXPRESSIONS[label])))
        strengths += overlap * rng.uniform(0, 0.45) * (related - strengths)
        strengths += (
            overlap
            * rng.uniform(0, 0.3, len(ACTION_UNITS))
            * (rng.random(len(ACTION_UNITS)) < 0.15)
        )
    return strengths * person.expressiveness


class ExpressionTimeline:
    """The action units of one recording as a function of time in visible frames.

    Parameters
    ----------
    strengths : ndarray of shape (n_units,)
        The strengths at the apex.
    frame_count : int
        The number of visible frames.
    shape : {"rise", "peak", "speech"}
        The temporal profile.
    rng : np.random.Generator
        The random generator for the timing.
    """

    def __init__(
        self, strengths: np.ndarray, frame_count: int, shape: Shape, rng: np.random.Generator
    ) -> None:
        self.strengths, self.shape = strengths, shape
        last_frame = frame_count - 1
        self.apex = round(last_frame * rng.uniform(0.35, 0.6)) if shape == "peak" else last_frame
        self.start = self.apex * rng.uniform(0.05, 0.25)
        self.end = last_frame - (last_frame - self.apex) * rng.uniform(0.05, 0.25)
        self.lag_exponents = rng.uniform(0.75, 1.35, len(ACTION_UNITS))
        self.syllable_duration = rng.uniform(5, 8)

    def get_level(self, time: float) -> float:
        """Return the expression level at ``time``: 0 when neutral, 1 at the apex."""
        if self.shape == "speech" or time == self.apex:
            return 1.0
        neutral_time = self.start if time < self.apex else self.end
        return float(
            np.sin(np.pi / 2 * np.clip((time - neutral_time) / (self.apex - neutral_time), 0, 1))
            ** 2
        )

    def get_units(self, time: float) -> UnitStrengths:
        """Return the strength of each action unit at ``time``."""
        strengths = np.minimum(self.strengths * self.get_level(time) ** self.lag_exponents, 1.2)
        units = dict(zip(ACTION_UNITS, strengths.tolist(), strict=True))
        if self.shape == "speech":
            opening = float(np.sin(np.pi * time / self.syllable_duration) ** 2)
            units[25] = max(units[25], 0.6 * opening)
            units[26] = 0.5 * units[26] + 0.35 * opening
        return units
