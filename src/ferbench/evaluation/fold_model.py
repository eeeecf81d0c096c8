"""Read and write a fold's model file, which references feature store rows without copying them."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ferbench.core.declarations import Network
from ferbench.core.errors import FerbenchError
from ferbench.evaluation.features import (
    FeatureBlock,
    FeatureTable,
    LabelledSample,
    read_feature_matrix,
)
from ferbench.evaluation.training import FittedMethod
from ferbench.io import store
from ferbench.models.networks.fitted import FittedNetwork
from ferbench.models.serialization.estimators import read_estimator, write_estimator


def write_fold_model(
    path: Path,
    model: FittedMethod,
    fold: str,
    table: FeatureTable,
    rows: Sequence[LabelledSample],
    features: np.ndarray | None,
) -> None:
    """Write the model of one fold.

    Parameters
    ----------
    path : Path
        The output file. It holds the stores' paths relative to its directory.
    model : FittedMethod
        The model that was fitted for this fold.
    fold : str
        The fold's name.
    table : FeatureTable
        The feature blocks that the model was trained on.
    rows : Sequence[LabelledSample]
        The training samples.
    features : ndarray, shape (len(rows), features), or None
        Their feature matrix. If the estimator holds this array, only a reference is stored.
    """
    blocks = [
        {
            "name": block.name,
            "store": os.path.relpath(block.store, path.parent),
            "columns": [block.columns.start, block.columns.stop],
            "digest": block.digest,
        }
        for block in table.blocks
    ]
    with store.create_file(path, "fold model") as file:
        file.attrs.update(method=model.method, fold=fold, blocks=json.dumps(blocks))
        store.write_strings(file, "classes", model.classes)
        store.write_strings(file, "training_sample", (row.sample for row in rows))
        write_estimator(file.create_group("estimator"), model.estimator, features)


@dataclass
class FoldModel(FittedMethod):
    """A fold's fitted model, with its training sample ids and its feature blocks."""

    fold: str
    training_samples: list[str]
    blocks: list[FeatureBlock]

    def predict_samples(self, samples: Sequence[str]) -> list[str]:
        """Predict samples from their rows in the model's feature stores.

        Parameters
        ----------
        samples : Sequence[str]
            Sample ids.

        Returns
        -------
        list of str
            The predicted label of each sample.
        """
        any_or_all = any if self.allows_missing and self.blocks else all
        for sample in samples:
            if not any_or_all(sample in block.samples for block in self.blocks):
                raise FerbenchError(f"The feature stores have no sample '{sample}'.")
        return self.predict(read_feature_matrix(self.blocks, samples))


def load_fold_model(
    path: Path | str, trusted: Sequence[str] = (), network: Network | None = None
) -> FoldModel:
    """Load the model of one fold.

    Parameters
    ----------
    path : Path or str
        A file ``models/fold-N.h5``.
    trusted : Sequence[str]
        Modules or classes that the file may use in addition to the allowlist.
    network : Network or None
        The declaration that a network was trained with, which it needs in order to predict.

    Returns
    -------
    FoldModel
        Its ``predict_samples(sample_ids)`` and ``predict(features)`` return labels.

    Raises
    ------
    FerbenchError
        If the file is not a fold model, or a feature store has changed since training.
    """
    path = Path(path)
    with store.open_validated(path, "fold model") as file:
        blocks = []
        for stored_block in json.loads(file.attrs["blocks"]):
            block = FeatureBlock.at(
                path.parent / stored_block["store"], stored_block | {"piece": [0, 1, 1]}
            )
            if block.digest != stored_block["digest"]:
                raise FerbenchError(
                    f"{path} was trained on another feature store than {block.store.resolve()}: "
                    "run the workflow again to retrain it."
                )
            block.columns = slice(*stored_block["columns"])
            blocks.append(block)
        samples = store.read_strings(file, "training_sample")
        has_row_references = '{"training":' in file["estimator"].attrs.get("estimator", "")
        training_features = read_feature_matrix(blocks, samples) if has_row_references else None
        estimator = read_estimator(file["estimator"], training_features, trusted)
        if network and isinstance(estimator, FittedNetwork):
            estimator.bind(network)
        classes = store.read_strings(file, "classes")
        return FoldModel(
            file.attrs["method"], estimator, classes, file.attrs["fold"], samples, blocks
        )
