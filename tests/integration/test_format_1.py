"""Files that release 0.1.0 wrote must load completely in every later release.

tests/data/formats/1 came from a study of `write_grating_dataset(directory, subject_count=3)` with
`aligner: none`, the method `gabor` and `descriptors: {gabor: {scales: 1, blocks: [1, 1]}}`.
Never regenerate it. `estimators.h5` holds each built-in estimator, fitted on its `features`.
"""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from ferbench import FerbenchError
from ferbench.evaluation.fold_model import load_fold_model
from ferbench.io.feature_store import read_features
from ferbench.io.files import read_tsv
from ferbench.io.store import read_shard
from ferbench.models.serialization.estimators import read_estimator
from ferbench.predictor import Model
from support.stored_files import FORMATS_DIRECTORY
from support.workflow_helpers import make_grating

DIRECTORY = FORMATS_DIRECTORY / "1"


def test_feature_store_is_readable():
    samples, features = read_features(DIRECTORY / "features/gabor.h5")
    assert samples == [
        f"p{subject_index}/take{clip_index}"
        for subject_index in range(3)
        for clip_index in range(3)
    ]
    np.testing.assert_allclose(features.sum(axis=1), np.ones(9), atol=1e-6)


def test_face_shard_is_readable():
    [(sample, clip)] = read_shard(DIRECTORY / "faces.h5")
    assert (sample, clip.face.shape, clip.wide.shape) == ("steps", (128, 104), (2, 160, 160, 3))
    assert clip.face[0, ::8].tolist() == list(range(0, 208, 16))


def test_fold_model_reproduces_its_predictions():
    model = load_fold_model(DIRECTORY / "loso/gabor/models/fold-0.h5")
    rows = read_tsv(DIRECTORY / "loso/gabor/predictions.tsv")[:3]
    assert len(rows) == 3
    assert model.predict_samples([row["sample"] for row in rows]) == [
        row["predicted"] for row in rows
    ]


@pytest.mark.filterwarnings("ignore:.*was trained by ferbench")
def test_final_model_reproduces_its_training_features():
    prediction = Model(DIRECTORY / "models/gabor.h5").predict(make_grating(1.2, [0, 0, 2, 1]))
    assert prediction.label == "sadness"
    np.testing.assert_array_equal(
        prediction.features, read_features(DIRECTORY / "features/gabor.h5")[1][2]
    )


def test_every_estimator_reproduces_its_predictions():
    with h5py.File(DIRECTORY / "estimators.h5") as file:
        assert len(file["estimators"]) == 8
        for name, group in file["estimators"].items():
            estimator = read_estimator(group)
            assert type(estimator).__name__ == name
            assert estimator.predict(file["features"][()]).tolist() == [*group.attrs["predicted"]]


def test_loading_reports_newer_corrupt_and_non_model_files(tmp_path):
    path = Path(shutil.copy(DIRECTORY / "models/gabor.h5", tmp_path))
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(FerbenchError, match="later ferbench"):
        Model(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(FerbenchError, match="damaged"):
        Model(path)
    with pytest.raises(FerbenchError, match="not a ferbench model"):
        Model(DIRECTORY / "features/gabor.h5")
