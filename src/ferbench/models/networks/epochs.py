"""Epoch-wise training of any network, with the epoch and settings selected on a validation set.

The state is checkpointed after each epoch, so that an interrupted job can resume.
"""

import dataclasses
import hashlib
import itertools
import logging
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from ferbench import metrics
from ferbench.core.declarations import Network
from ferbench.core.errors import FerbenchError
from ferbench.io import store
from ferbench.io.files import write_atomically
from ferbench.models.calibration import fit_sharpness
from ferbench.models.networks import TRAINING_STATE_PREFIX, Trainable
from ferbench.models.networks.fitted import (
    INFERENCE_BATCH_SIZE,
    FittedNetwork,
    resolve_network_class,
    score_batches,
)
from ferbench.models.networks.samples import Samples
from ferbench.models.serialization.estimators import read_estimator, write_estimator

log = logging.getLogger("ferbench")
State = dict[str, np.ndarray]


@dataclasses.dataclass
class _Progress:
    curve: list[dict[str, float]] = dataclasses.field(default_factory=list)
    """One row of metrics per epoch."""
    best: State = dataclasses.field(default_factory=dict)
    last: State = dataclasses.field(default_factory=dict)
    finished: bool = False

    @property
    def best_epoch(self) -> dict[str, float]:
        return max(reversed(self.curve), key=_get_selection_key)

    def save(self, path: Path) -> None:
        """Write HDF5 followed by its SHA-256, since HDF5 does not detect damaged arrays."""
        with write_atomically(path) as temporary_path:
            with store.create_file(temporary_path, "checkpoint") as file:
                write_estimator(file, vars(self))
            with temporary_path.open("r+b") as stream:
                stream.write(hashlib.file_digest(stream, "sha256").digest())

    @classmethod
    def load(cls, path: Path) -> _Progress:
        """Return the saved progress, or none if the checkpoint is missing or damaged."""
        if not path.exists():
            return cls()
        if not _has_valid_checksum(path):
            log.warning("The checkpoint %s is damaged, so training restarts.", path)
            return cls()
        with store.open_validated(path, "checkpoint") as file:
            return cls(**read_estimator(file))


def _has_valid_checksum(path: Path) -> bool:
    data, size = memoryview(path.read_bytes()), hashlib.sha256().digest_size
    return hashlib.sha256(data[:-size]).digest() == data[-size:]


def _get_selection_key(row: Mapping[str, float]) -> tuple[float, float]:
    return row.get("validation_accuracy", 0), -row.get("validation_loss", 0)


def _copy_state(model: Trainable) -> State:
    state = {str(name): np.asarray(array).copy() for name, array in model.get_state().items()}
    if non_numeric := [name for name, array in state.items() if array.dtype.kind not in "biuf"]:
        raise FerbenchError(
            f"{type(model).__name__}.get_state returned '{non_numeric[0]}', "
            "which is not a numeric array."
        )
    return state


def _score_samples(model: Trainable, samples: Samples) -> np.ndarray:
    return score_batches(
        model, (faces for faces, _ in samples.batches(INFERENCE_BATCH_SIZE)), len(samples.classes)
    )


def _compute_validation_metrics(model: Trainable, validation: Samples) -> dict[str, float]:
    if not len(validation):
        return {}
    scores = _score_samples(model, validation)
    return {
        "validation_accuracy": float((scores.argmax(axis=1) == validation.labels).mean()),
        "validation_loss": metrics.log_loss(validation.labels, softmax(scores, axis=1)),
    }


def _iter_epochs(model: Trainable, *arguments: Any) -> Iterator[Any]:
    """Call ``model.fit``. One that returns no iterator counts as a single epoch."""
    result = model.fit(*arguments)
    return result if isinstance(result, Iterator) else iter([None])


def _train_with_checkpoints(
    model: Trainable, training: Samples, validation: Samples, directory: Path
) -> _Progress:
    progress = _Progress.load(checkpoint := directory.with_suffix(".h5"))
    if progress.finished:
        return progress
    if completed_epochs := len(progress.curve):
        log.info("Resuming after epoch %d", completed_epochs)
        model.set_state(progress.last)
    elif checkpoint.exists():
        shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True, exist_ok=True)
    for epoch, logged in enumerate(
        _iter_epochs(model, training, validation, directory, completed_epochs), completed_epochs + 1
    ):
        logged_metrics = {str(name): float(value) for name, value in (logged or {}).items()}
        row = logged_metrics | {"epoch": epoch} | _compute_validation_metrics(model, validation)
        progress.curve.append(row)
        progress.last = _copy_state(model)
        if progress.best_epoch is row:
            progress.best = {
                k: v for k, v in progress.last.items() if not k.startswith(TRAINING_STATE_PREFIX)
            }
        progress.save(checkpoint)
        log.info(", ".join(f"{name} {value:.4g}" for name, value in row.items()))
    if not progress.curve:
        raise FerbenchError(f"{type(model).__name__}.fit yielded no epoch.")
    progress.last, progress.finished = {}, True
    progress.save(checkpoint)
    return progress


def _is_serializable(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_serializable, value.items() if isinstance(value, dict) else value))
    return isinstance(value, bool | int | float | str | None)


def fit_network(
    network: Network, training: Samples, validation: Samples, directory: Path, seed: int
) -> FittedNetwork:
    """Train a network once for each point of its grid, and keep the best epoch.

    Parameters
    ----------
    network
        The declaration.
    training, validation
        The training and validation sets. If `validation` is empty, the last epoch is kept.
    directory
        Holds checkpoints and scratch files.
    seed
        Random seed.

    Returns
    -------
    FittedNetwork
        Bound to `network`, and calibrated on `validation`.
    """
    cls, arguments = resolve_network_class(network), (len(training.classes), training.shape, seed)
    if not all(len(axis) and _is_serializable(list(axis)) for axis in network.grid.values()):
        raise FerbenchError(f"The grid of '{network.name}' must list numbers or text.")
    best: tuple[dict[str, Any], _Progress] | None = None
    for index, values in enumerate(itertools.product(*network.grid.values())):
        point = dict(zip(network.grid, values, strict=True))
        model = cls(*arguments, **{**network.settings, **point})
        progress = _train_with_checkpoints(model, training, validation, directory / str(index))
        if best is None or _get_selection_key(progress.best_epoch) > _get_selection_key(
            best[1].best_epoch
        ):
            best = point, progress
    assert best
    point, progress = best
    settings = {name: value for name, value in network.settings.items() if _is_serializable(value)}
    fitted = FittedNetwork(*arguments, settings | point)
    fitted.weights_, fitted.sharpness_ = progress.best, 1.0
    fitted.bind(network)
    if len(validation):
        scores = [
            fitted.class_scores(faces) for faces, _ in validation.batches(INFERENCE_BATCH_SIZE)
        ]
        fitted.sharpness_ = fit_sharpness(np.concatenate(scores), validation.labels)
    fitted.summary_ = {
        "chosen": point | {"epoch": progress.best_epoch["epoch"]},
        "inner_accuracy": progress.best_epoch.get("validation_accuracy"),
        "validation_samples": len(validation),
        "curve": progress.curve,
    }
    return fitted
