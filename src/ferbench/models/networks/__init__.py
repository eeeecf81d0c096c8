"""Neural networks trained on face images. Only the built-in ones need PyTorch."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ferbench.models.networks.samples import Samples

TRAINING_STATE_PREFIX = "training."
"""Prefix of the state keys that a checkpoint needs and a final model does not, such as momentum."""


class Trainable(Protocol):
    """The interface that the estimator of a `Network` must implement."""

    def __init__(self, classes: int, shape: tuple[int, ...], seed: int, **settings: Any) -> None:
        """Build the network.

        Parameters
        ----------
        classes
            Number of classes.
        shape
            Shape of one sample: (frames, size, size, channels).
        seed
            Random seed.
        **settings
            The declaration's settings, and one point of its grid.
        """

    def fit(
        self, training: Samples, validation: Samples, folder: Path, done: int
    ) -> Iterator[Mapping[str, float] | None]:
        """Train the remaining epochs, yielding after each one any metrics for the learning curve.

        Parameters
        ----------
        training, validation
            The training and validation sets.
        folder
            Directory for scratch files.
        done
            Number of epochs already completed.
        """

    def scores(self, faces: np.ndarray) -> np.ndarray:
        """Return logits (samples, classes) for uint8 `faces`, (samples, *shape)."""

    def get_state(self) -> Mapping[str, Any]:
        """Return the state as numeric arrays, by name."""

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        """Restore the arrays from `get_state`. A stored model omits the training-only ones."""
