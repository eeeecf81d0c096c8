"""The contract of every registered method, including the manual's example plugin."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.dummy import DummyClassifier

from ferbench.core.config import Config
from ferbench.core.declarations import Method, Network, resolve_object
from ferbench.datasets.simulator import render
from ferbench.descriptors.extraction import compute_descriptor
from ferbench.evaluation.features import FeatureBlock, FeatureTable
from ferbench.evaluation.fold_model import load_fold_model, write_fold_model
from ferbench.evaluation.training import train_method
from ferbench.faces.align import align_frames, make_aligner
from ferbench.io import feature_store
from ferbench.models.calibration import compute_class_scores, fit_sharpness, predict_probabilities
from ferbench.registry.catalogue import Registry
from support.workflow_helpers import ROOT

REGISTRY = Registry.from_config(Config(plugins=[ROOT / "docs/examples/mouth.py"]))
LABELS = ("anger", "happiness", "surprise")
ROWS = [(f"{p}/{label}", str(p), label, str(p // 4)) for p in range(6) for label in LABELS]
HELD_OUT = np.array([fold == "1" for *_, fold in ROWS])


@pytest.fixture(scope="module")
def vectors():
    """Each descriptor of synthetic faces; noise plus a class signal for thermal and embeddings."""
    aligner, rng = make_aligner("mesh"), np.random.default_rng(0)
    recordings = (
        render.sequence(3, int(p), label, frames=3, thermal=False) for _, p, label, _ in ROWS
    )
    clips = [
        align_frames(recording.frames[..., ::-1].copy(), aligner, onset=0, apex=2)
        for recording in recordings
    ]
    features = {}
    for name, entry in REGISTRY.descriptors.items():
        if entry.item.needs == "thermal" or entry.item.extra:
            features[name] = rng.normal(size=(len(ROWS), 1120)) + np.tile(np.eye(3, 1120), (6, 1))
        elif not entry.item.derived_from:
            features[name] = np.array(
                [compute_descriptor(entry.item, "clip", clip) for clip in clips]
            )
    samples = [{"sample": sample, "subject": subject} for sample, subject, *_ in ROWS]
    for name, entry in REGISTRY.descriptors.items():
        if source := entry.item.derived_from:
            features[name] = np.array(
                resolve_object(entry.item.function)(features[source], samples, 0)
            )
    return features


@pytest.fixture(scope="module")
def stores(vectors, tmp_path_factory):
    """Two directories of stores, which differ only in the held-out subjects' features."""
    directories = [tmp_path_factory.mktemp("stores") for _ in range(2)]
    for name, values in vectors.items():
        corrupted = np.where(HELD_OUT[:, None], 50 * values[::-1], values)
        metadata = {
            "descriptor": name,
            "parameters": dict(REGISTRY.descriptor(name).settings),
            "code_digest": "",
        }
        for directory, table in zip(directories, (values, corrupted), strict=True):
            rows = zip((row[0] for row in ROWS), table.astype(np.float32), strict=True)
            feature_store.write_features(directory / f"{name}.h5", metadata, rows)
    return directories


def make_feature_table(method, directory):
    blocks = []
    for name in (*method.descriptors, *method.optional):
        part = REGISTRY.parts.get(name)
        segment_range = [part.start, part.stop, part.pieces] if part else [0, 1, 1]
        store = directory / f"{REGISTRY.descriptor(name).name}.h5"
        blocks.append(FeatureBlock.at(store, {"name": name, "piece": segment_range}))
    return FeatureTable(blocks, ROWS)


ESTIMATORS = [name for name, e in REGISTRY.methods.items() if not isinstance(e.item, Network)]


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] if "_published" in n else []) for n in ESTIMATORS],
)
def test_method_is_deterministic_ignores_the_test_fold_and_round_trips(name, stores):
    method = REGISTRY.methods[name].item
    table, corrupted = (make_feature_table(method, directory) for directory in stores)
    rows, held_out = ([row for row in table.rows if row.fold == fold] for fold in "01")
    model, features = train_method(method, table, rows, seed=0)
    test = table.features(held_out)
    scores = compute_class_scores(model.estimator, test)
    assert scores.shape == (6, 3)
    assert np.isfinite(scores).all()

    y_prob = predict_probabilities(model.estimator, test, 2.0)
    np.testing.assert_allclose(y_prob.sum(axis=1), 1)
    assert [model.classes[code] for code in y_prob.argmax(axis=1)] == model.predict(test)

    retrained, _ = train_method(method, corrupted, rows, seed=0)
    np.testing.assert_array_equal(compute_class_scores(retrained.estimator, test), scores)
    assert [model.predict(row[None])[0] for row in test] == model.predict(test)

    path = stores[0] / f"model-{name}.h5"
    write_fold_model(path, model, "1", table, rows, features)
    loaded = load_fold_model(path)
    np.testing.assert_array_equal(compute_class_scores(loaded.estimator, test), scores)
    assert loaded.predict_samples([row.sample for row in held_out]) == model.predict(test)


@pytest.mark.parametrize("scale", [1e-9, 1 / 300, 1e9])
def test_calibration_recovers_true_probabilities(scale):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 4))
    y_true = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    scores = logits * scale
    y_prob = softmax(scores * fit_sharpness(scores, y_true), axis=1)
    np.testing.assert_allclose(y_prob, softmax(logits, axis=1), atol=0.03)


class ClassifierWithBlocks(DummyClassifier):
    def __init__(self, blocks=4):
        super().__init__()
        self.blocks = blocks


def test_third_party_parameter_named_blocks_keeps_its_value(stores):
    method = Method("mine", ["gabor"], ClassifierWithBlocks(blocks=7))
    table = make_feature_table(method, stores[0])
    assert train_method(method, table, table.rows, 0)[0].estimator.blocks == 7
