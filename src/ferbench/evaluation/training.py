"""Fitting a method on training rows. The estimator receives no other rows, so none can leak."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ferbench.core.declarations import Method, Network
from ferbench.core.errors import FerbenchError
from ferbench.evaluation.features import FeatureTable, LabelledSample
from ferbench.evaluation.folds import assign_stratified_folds
from ferbench.models.fitting import fit_estimator, make_estimator
from ferbench.models.majority import Majority
from ferbench.models.networks.epochs import fit_network
from ferbench.models.networks.samples import Samples

INNER_FOLD_COUNT = 10
SINGLE_FOLD_THRESHOLD = 5000
"""From this many training samples on, one inner fold selects parameters as well as ten."""


@dataclass
class FittedMethod:
    """A fitted estimator, with the label of each of its class indices."""

    method: str
    estimator: Any
    classes: list[str]

    @property
    def allows_missing(self) -> bool:
        """Whether the estimator predicts samples that lack some of its descriptors."""
        return getattr(self.estimator, "allows_missing", False)

    def predict(self, features: np.ndarray) -> list[str]:
        """Return the predicted label of each row of `features`, (samples, features)."""
        return [self.classes[code] for code in self.estimator.predict(features)]


def build_estimator(method: Method) -> Any:
    """Return the method's unfitted estimator, with its settings validated and applied."""
    estimator = make_estimator(method.estimator)
    parameters = estimator.get_params()
    if unknown := [name for name in (*method.settings, *method.grid) if name not in parameters]:
        raise FerbenchError(
            f"The estimator of '{method.name}' has no parameter '{unknown[0]}': "
            f"it has {', '.join(parameters)}."
        )
    return estimator.set_params(**method.settings)


def select_trainable_rows(method: Method, table: FeatureTable) -> list[LabelledSample]:
    """Select the rows that a method can train on.

    Parameters
    ----------
    method
        The method's declaration.
    table
        Its features.

    Returns
    -------
    list of LabelledSample
        The rows with every descriptor, or with every required one if the estimator sets
        ``trains_on_missing``.
    """
    trains_on_missing = not isinstance(method, Network) and getattr(
        build_estimator(method), "trains_on_missing", False
    )
    blocks = table.blocks[: len(method.descriptors)] if trains_on_missing else table.blocks
    return [row for row in table.rows if all(row.sample in block.samples for block in blocks)]


def make_inner_folds(
    rows: Sequence[LabelledSample], seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Split training rows for the hyperparameter search, keeping each group in one fold.

    The dataset's own validation set, if it has one, is the only fold.

    Parameters
    ----------
    rows
        The training rows.
    seed
        Random seed.

    Returns
    -------
    list of tuple
        ``(train_indices, test_indices)`` of each fold that trains on more than one class.
    """
    labels, is_validation = np.array([row.label for row in rows]), [row.validation for row in rows]
    if any(is_validation):
        folds, test_folds = np.array(is_validation, int), [1]
    else:
        folds = np.array(
            assign_stratified_folds(
                [row.group for row in rows], labels.tolist(), INNER_FOLD_COUNT, seed
            )
        )
        test_folds = np.unique(folds).tolist()[: 1 if len(rows) >= SINGLE_FOLD_THRESHOLD else None]
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in test_folds]
    return [
        (train_indices, test_indices)
        for train_indices, test_indices in splits
        if len(set(labels[train_indices])) > 1
    ]


def make_validation_split(
    rows: Sequence[LabelledSample], seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Split training rows once, for a model that is not fitted per inner fold.

    The validation set is the first two inner folds, or the first if there are at most five. That is
    the dataset's own validation set, if it has one.

    Parameters
    ----------
    rows
        The training rows.
    seed
        Random seed.

    Returns
    -------
    train_indices, validation_indices : np.ndarray
        The latter is empty if there are too few subjects.
    """
    folds = make_inner_folds(rows, seed)
    test_folds = [test_indices for _, test_indices in folds[: 2 if len(folds) > 5 else 1]]
    validation_indices = np.sort(np.concatenate([np.empty(0, int), *test_folds]))
    return np.setdiff1d(np.arange(len(rows)), validation_indices), validation_indices


def _train_network(
    network: Network,
    table: FeatureTable,
    rows: Sequence[LabelledSample],
    seed: int,
    directory: Path,
) -> Any:
    pixels, classes = table.blocks[0], sorted({row.label for row in rows})
    size, channels = pixels.settings["size"], 3 if pixels.settings["colour"] else 1
    shape = (pixels.settings["frames"], size, size, channels)

    def make_samples(indices: np.ndarray) -> Samples:
        subset = [rows[index] for index in indices]
        labels = np.searchsorted(classes, np.array([row.label for row in subset], str))
        ids, subjects = [row.sample for row in subset], [row.subject for row in subset]
        return Samples(pixels.store.absolute(), shape, classes, ids, subjects, labels)

    training, validation = map(make_samples, make_validation_split(rows, seed))
    return fit_network(network, training, validation, directory, seed)


def train_method(
    method: Method,
    table: FeatureTable,
    rows: Sequence[LabelledSample],
    seed: int,
    directory: Path = Path(),
) -> tuple[FittedMethod, np.ndarray | None]:
    """Fit a method, including its hyperparameter search.

    Parameters
    ----------
    method
        The method's declaration.
    table
        Its features.
    rows
        The training rows. With a single class, a `Majority` classifier is fitted instead.
    seed
        Random seed.
    directory
        Holds a network's checkpoints and scratch files.

    Returns
    -------
    model : FittedMethod
        The fitted method.
    features : np.ndarray or None
        The training matrix, (rows, features); None for a network.
    """
    if not rows:
        raise FerbenchError(
            f"A fold leaves '{method.name}' no sample to train on: see excluded.tsv."
        )
    classes, codes = np.unique([row.label for row in rows], return_inverse=True)
    if isinstance(method, Network) and len(classes) > 1:
        return FittedMethod(
            method.name, _train_network(method, table, rows, seed, directory), classes.tolist()
        ), None
    features = table.features(rows)
    if len(classes) == 1:
        estimator = Majority().fit(features, codes)
    else:
        estimator = fit_estimator(
            build_estimator(method),
            features,
            codes,
            grid=method.grid,
            folds=make_inner_folds(rows, seed),
            blocks=tuple((block.name, block.width) for block in table.blocks),
            block_settings={block.name: block.settings for block in table.blocks},
            seed=seed,
        )
    return FittedMethod(method.name, estimator, classes.tolist()), features
