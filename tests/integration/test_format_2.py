"""Files that commit 3fce61a wrote load and reproduce its probabilities.

See tests/data/formats/2/README.md.
"""

import dataclasses
import json

import h5py
import numpy as np
import pytest

from ferbench import FerbenchError
from ferbench.core.config import Config, Crop, Thermal
from ferbench.core.declarations import Aligner
from ferbench.evaluation.fold_model import load_fold_model
from ferbench.faces.cascade.model import read_cascade, run_stages
from ferbench.io.feature_store import read_features
from ferbench.io.files import read_json, read_tsv
from ferbench.io.store import read_shard
from ferbench.io.stored_fields import RECORD_FIELDS
from ferbench.models.calibration import predict_probabilities
from ferbench.models.serialization.estimators import read_estimator, write_estimator
from ferbench.predictor import Model
from ferbench.registry.catalogue import Registry
from support.stored_files import FORMATS_DIRECTORY

pytestmark = pytest.mark.filterwarnings("ignore:.*was trained by ferbench")

DIRECTORY = FORMATS_DIRECTORY / "2"
EXPECTED = read_json(DIRECTORY / "expected.json")
with h5py.File(DIRECTORY / "estimators.h5", locking=False) as estimators_file:
    ESTIMATOR_CASES = [*estimators_file["estimators"]]


@pytest.mark.parametrize("kind", ["faces", "thermal"])
def test_shard_keeps_every_field(kind):
    actual = {}
    for _, record in read_shard(DIRECTORY / f"{kind}.h5"):
        for field in dataclasses.fields(record):
            value = getattr(record, field.name)
            actual[field.name] = value.sum(dtype=float) if isinstance(value, np.ndarray) else value
    for name, expected in RECORD_FIELDS[kind].to_current(EXPECTED[kind]).items():
        assert actual[name] == (pytest.approx(expected) if type(expected) is float else expected)


def test_feature_store_and_fold_model_are_readable():
    rows = read_tsv(DIRECTORY / "loso/gabor/predictions.tsv")
    samples, features = read_features(DIRECTORY / "features/gabor.h5")
    assert (samples, features.shape) == (sorted(row["sample"] for row in rows), (9, 32))
    model = load_fold_model(DIRECTORY / "loso/gabor/models/fold-0.h5")
    expected = {row["sample"]: row["predicted"] for row in rows if row["fold"] == model.fold}
    assert len(expected) == 3
    assert model.predict_samples([*expected]) == [*expected.values()]


@pytest.mark.parametrize("method", EXPECTED["models"])
def test_final_model_keeps_its_probabilities(method):
    model = Model(DIRECTORY / f"models/{method}.h5", plugins=[DIRECTORY / "lab.py"])
    columns = {"thermal_path": str(DIRECTORY / "thermal.npy")}
    columns |= {"thermal_onset": "0", "thermal_apex": "last"}
    prediction = model.predict(DIRECTORY / "recording", 0, "last", **columns)
    expected = EXPECTED["models"][method]
    with np.load(DIRECTORY / "recording_features.npz") as data:
        features = data[method]
    # Landmarks, and therefore the crops, differ slightly between processors.
    assert prediction.probabilities == pytest.approx(expected, abs=0.03)
    assert np.linalg.norm(prediction.features - features) < 0.1 * np.linalg.norm(features)
    actual = predict_probabilities(model.estimator, features[None], model.about["sharpness"])[0]
    np.testing.assert_allclose(actual, [*expected.values()], atol=1e-4)


def test_plugin_subclass_requires_its_plugin_and_keeps_its_attributes():
    path = DIRECTORY / "models/subclass.h5"
    with pytest.raises(FerbenchError, match=r"--plugin lab\.py"):
        Model(path)
    assert Model(path, plugins=[DIRECTORY / "lab.py"]).estimator.row_count_ == 9


@pytest.mark.parametrize("case", ESTIMATOR_CASES)
def test_estimator_keeps_its_probabilities_after_reserialization(case, tmp_path):
    with h5py.File(DIRECTORY / "estimators.h5", locking=False) as file:
        group = file["estimators"][case]
        X = np.hstack([file["features"][name] for name in json.loads(group.attrs["descriptors"])])
        estimator, expected = read_estimator(group), group.attrs["probabilities"]
    with h5py.File(tmp_path / "current.h5", "w") as file:
        write_estimator(file, estimator)
        reloaded = read_estimator(file)
    for model in (estimator, reloaded):
        np.testing.assert_allclose(predict_probabilities(model, X, 1.0), expected, atol=1e-3)


def test_cascade_keeps_its_landmark_predictions():
    cascade = read_cascade(DIRECTORY / "cascade.h5")
    with np.load(DIRECTORY / "cascade.npz") as data:
        actual = run_stages(cascade.face_model, cascade.stages, data["image"], data["start"])
        np.testing.assert_allclose(actual, data["expected"], rtol=1e-3, atol=0.01)


@pytest.mark.slow
def test_cnn_keeps_its_probabilities():
    pytest.importorskip("torch")
    with h5py.File(DIRECTORY / "cnn.h5", locking=False) as file:
        estimator = read_estimator(file["estimator"])
        estimator.bind(Registry.from_config(Config()).methods["cnn"].item)
        actual = predict_probabilities(estimator, file["features"][()], 1.0)
        np.testing.assert_allclose(actual, file["probabilities"], atol=0.02)  # bfloat16 or float32


def test_stored_descriptor_aligner_and_setting_names_still_exist():
    """A change to one of these needs a step in `migrate_about`."""
    names, registry = read_json(DIRECTORY / "names.json"), Registry.from_config(Config())
    for name, settings in names["descriptors"].items():
        assert set(settings) <= set(registry.descriptors[name].item.settings)
    assert [registry.find(Aligner, name).item.name for name in names["aligners"]] == names[
        "aligners"
    ]
    for key, cls in (("crop", Crop), ("thermal", Thermal)):
        assert set(names[key]) <= set(cls.model_fields)
