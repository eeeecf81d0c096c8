"""A trained network as a scikit-learn estimator, for storage and prediction."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from ferbench.core.declarations import Network, resolve_object
from ferbench.core.errors import FerbenchError, InvalidScoresError
from ferbench.models.networks import Trainable

INFERENCE_BATCH_SIZE = 256
_REQUIRED_METHODS = ("fit", "scores", "get_state", "set_state")


def resolve_network_class(network: Network) -> Any:
    """Return the network's class, after checking its methods and constructor signature."""
    cls = resolve_object(network.estimator)
    if missing := [name for name in _REQUIRED_METHODS if not callable(getattr(cls, name, None))]:
        raise FerbenchError(f"The network '{network.name}' has no method {', '.join(missing)}.")
    signature = inspect.signature(cls)
    try:
        signature.bind(0, (), 0, **dict.fromkeys([*network.settings, *network.grid]))
    except TypeError as error:
        raise FerbenchError(
            f"The network '{network.name}' cannot be made from classes, shape, seed and its "
            f"settings: {error}. It takes {', '.join(signature.parameters)}."
        ) from None
    return cls


def score_batches(model: Trainable, batches: Iterable[np.ndarray], class_count: int) -> np.ndarray:
    """Compute logits, checking their shape and that they are finite.

    Parameters
    ----------
    model
        The network.
    batches
        uint8 faces, each (samples, frames, size, size, channels).
    class_count
        Number of classes.

    Returns
    -------
    np.ndarray
        float64 (samples, classes).
    """
    batch_scores = [np.empty((0, class_count))]
    for faces in batches:
        batch_scores.append(np.asarray(model.scores(faces), float))
        if batch_scores[-1].shape != (len(faces), class_count):
            raise FerbenchError(
                f"{type(model).__name__}.scores returned shape {batch_scores[-1].shape} for "
                f"{len(faces)} samples of {class_count} classes."
            )
    if not np.isfinite(scores := np.concatenate(batch_scores)).all():
        raise InvalidScoresError(
            f"{type(model).__name__}.scores returned NaN or infinity. "
            "Is its learning rate too high?"
        )
    return scores


class FittedNetwork(ClassifierMixin, BaseEstimator):
    """A network's weights as an estimator. Files hold no code: `bind` takes it from a declaration.

    Parameters
    ----------
    classes, shape, seed
        Constructor arguments of the `Trainable`.
    settings
        The JSON-serialisable settings. Any others come from the declaration.
    """

    predicts_highest_score = True
    weights_: dict[str, np.ndarray]
    sharpness_: float
    summary_: dict[str, Any]
    _model: Trainable | None = None

    def __init__(
        self, classes: int, shape: tuple[int, ...], seed: int, settings: Mapping[str, Any]
    ) -> None:
        self.classes = classes
        self.shape = shape
        self.seed = seed
        self.settings = settings

    def bind(self, network: Network) -> Self:
        """Instantiate the class that `network` declares, load the weights, and return self."""
        settings = {**network.settings, **self.settings}
        self._model = resolve_object(network.estimator)(
            self.classes, self.shape, self.seed, **settings
        )
        self._model.set_state({name: array.copy() for name, array in self.weights_.items()})
        return self

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        """Return logits (samples, classes) for rows `X` of a pixel store."""
        if self._model is None:
            raise FerbenchError("This model is a network: give its declaration as `network`.")
        batches = (
            X[start : start + INFERENCE_BATCH_SIZE].astype(np.uint8)
            for start in range(0, len(X), INFERENCE_BATCH_SIZE)
        )
        return score_batches(
            self._model, (batch.reshape(-1, *self.shape) for batch in batches), self.classes
        )

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the predicted class indices, (samples,)."""
        return self.class_scores(X).argmax(axis=1)

    def summary(self) -> dict[str, Any]:
        """Return the chosen settings and epoch, the validation results and the learning curve."""
        return self.summary_
