"""Dividing a recording into windows, each of one or more steps that the model classifies."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from ferbench.core.clip import Clip
from ferbench.core.errors import FerbenchError, SampleError

MIN_WINDOW_SECONDS = 0.01
_MAX_STEP_SECONDS = 0.5
"""A longer window is the mean of equal steps, so that all of it is covered."""
_MAX_STEP_BYTES = 96 << 20
"""A step ends early when its frames exceed this size."""


@dataclass(frozen=True)
class Window:
    """One row of a timeline. Without a label it has no probabilities; ``error`` is the reason."""

    start: float
    end: float
    """Seconds from the start of the first frame."""
    label: str | None = None
    probabilities: dict[str, float] = field(default_factory=dict)
    error: str | None = None


@dataclass
class Step:
    """Consecutive frames that are classified together. Times are in seconds."""

    window: int
    """The index of the window that contains the step."""
    first_index: int
    """The index of its first frame."""
    start: float
    end: float = 0.0
    """The start time of the next frame."""
    next_window: int | None = None
    """The window index of the next frame, or None at the end of the recording."""


class Steps:
    """An iterable of each `Step` of a recording with the list of its frames.

    Parameters
    ----------
    timed_frames : Iterable[tuple[float | None, np.ndarray]]
        Each frame, preceded by its time in seconds or None.
    window_seconds : float
        The duration of a window: the user's ``every``.
    fps : float | None
        The frame rate, for frames without a time.
    """

    def __init__(
        self,
        timed_frames: Iterable[tuple[float | None, np.ndarray]],
        window_seconds: float,
        fps: float | None,
    ) -> None:
        if not MIN_WINDOW_SECONDS <= window_seconds < math.inf:
            raise FerbenchError(
                f"every must be finite and >= {MIN_WINDOW_SECONDS} seconds, got {window_seconds}."
            )
        if fps is not None and not MIN_WINDOW_SECONDS <= fps < math.inf:
            raise FerbenchError(f"fps must be finite and >= {MIN_WINDOW_SECONDS}, got {fps}.")
        self._timed_frames, self.window_seconds, self._fps = timed_frames, window_seconds, fps
        self.failure: SampleError | None = None
        """The error that ended reading early. The preceding frames are still yielded."""

    def __iter__(self) -> Iterator[tuple[Step, list[np.ndarray]]]:
        steps_per_window = math.ceil(self.window_seconds / _MAX_STEP_SECONDS)
        step, frames = None, list[np.ndarray]()
        step_index, time, duration = -1, 0.0, 1 / (self._fps or math.inf)
        for index, (seconds, frame) in enumerate(self._iter_frames()):
            duration, time = seconds - time if seconds > time else duration, max(time, seconds)
            previous_index, step_index = (
                step_index,
                math.floor(time * steps_per_window / self.window_seconds + 1e-6),
            )
            if step_index != previous_index or len(frames) * frame.nbytes > _MAX_STEP_BYTES:
                if step:
                    step.end, step.next_window = time, step_index // steps_per_window
                    yield step, frames
                step, frames = Step(step_index // steps_per_window, index, time), []
            frames.append(frame)
        if step is None:
            raise self.failure or SampleError("it has no frames")
        step.end = time + (duration or self.window_seconds)
        yield step, frames

    def _iter_frames(self) -> Iterator[tuple[float, np.ndarray]]:
        try:
            for index, (seconds, frame) in enumerate(self._timed_frames):
                if seconds is not None:
                    yield seconds, frame
                elif self._fps:
                    yield index / self._fps, frame
                else:
                    raise SampleError("images have no timestamps: set fps to their frame rate")
        except SampleError as error:
            self.failure = error


def classify_steps(
    steps: Iterable[tuple[Step, Clip | None]],
    describe: Callable[[Clip], np.ndarray],
    classify: Callable[[list[np.ndarray]], np.ndarray],
    batch_size: int,
) -> Iterator[tuple[Step, np.ndarray | str]]:
    """Classify the clips of successive steps in batches.

    Parameters
    ----------
    steps : Iterable[tuple[Step, Clip | None]]
        Each step with its clip, or with None if it has no face.
    describe : Callable[[Clip], np.ndarray]
        Computes a clip's feature vector.
    classify : Callable[[list[np.ndarray]], np.ndarray]
        Maps feature vectors to probabilities of shape (vectors, classes).
    batch_size : int
        The number of steps per call of ``classify``.

    Yields
    ------
    tuple[Step, ndarray | str]
        Each step with its class probabilities, or with the reason that it has none.
    """

    def extract_features(clip: Clip | None) -> np.ndarray | str:
        try:
            return describe(clip) if clip else "no face"
        except SampleError as error:
            return str(error)

    described = ((step, extract_features(clip)) for step, clip in steps)
    while step_batch := list(islice(described, batch_size)):
        vectors = [result for _, result in step_batch if not isinstance(result, str)]
        probabilities = iter(classify(vectors) if vectors else ())
        for step, result in step_batch:
            yield step, result if isinstance(result, str) else next(probabilities)


def aggregate_windows(
    outcomes: Iterable[tuple[Step, np.ndarray | str]], window_seconds: float, classes: list[str]
) -> Iterator[Window]:
    """Average the probabilities of the steps in each window.

    Parameters
    ----------
    outcomes : Iterable[tuple[Step, np.ndarray | str]]
        The output of `classify_steps`.
    window_seconds : float
        The duration of a window.
    classes : list[str]
        The class names, in the order of the probabilities.

    Yields
    ------
    Window
        Contiguous windows that cover the recording.
    """
    total, count, error = np.zeros(len(classes)), 0, None
    for step, outcome in outcomes:
        if isinstance(outcome, str):
            error = outcome
        else:
            total, count = total + outcome, count + 1
        if step.next_window == step.window:
            continue
        # A frame that is displayed through later windows gives them the same prediction.
        is_last = step.next_window is None
        stop = step.next_window or max(math.ceil(step.end / window_seconds - 1e-3), step.window + 1)
        for index in range(step.window, stop):
            end = min((index + 1) * window_seconds, step.end if is_last else math.inf)
            times = round(index * window_seconds, 6), round(end, 6)
            if count:
                probabilities = dict(zip(classes, (total / count).tolist(), strict=True))
                yield Window(*times, classes[total.argmax()], probabilities)
            else:
                yield Window(*times, error=error)
        total, count = np.zeros(len(classes)), 0
