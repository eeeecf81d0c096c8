"""The manual's example of an estimator that implements the optional hooks."""

import numpy as np
import pytest

from ferbench.core.config import Config
from ferbench.evaluation.features import FeatureBlock, FeatureTable
from ferbench.evaluation.training import select_trainable_rows, train_method
from ferbench.io.feature_store import write_features
from ferbench.io.files import read_json
from ferbench.models.fitting import summarize_estimator
from ferbench.predictor import Model
from ferbench.registry.catalogue import Registry
from support.workflow_helpers import (
    ROOT,
    make_grating,
    read_summary,
    run_workflow,
    write_grating_dataset,
)

STORE_METADATA = {"descriptor": "d", "parameters": {}, "code_digest": ""}
EXAMPLE = ROOT / "docs/examples/neighbours.py"


def test_manual_contains_the_example():
    assert EXAMPLE.read_text() in (ROOT / "docs/extending.md").read_text()


def test_example_tunes_and_trains_without_the_optional_descriptor(tmp_path):
    method = Registry.from_config(Config(plugins=[EXAMPLE])).methods["neighbours"].item
    y, rng, blocks = np.arange(400) % 2, np.random.default_rng(0), []
    rows = [(f"{i:03}", str(i // 20), "ab"[code], "") for i, code in enumerate(y)]
    for name, step in {"gabor": 1, "lbp_top": 3}.items():
        values = (y[:, None] + rng.normal(size=(400, 3))).astype(np.float32)
        stored_rows = [(row[0], vector) for row, vector in zip(rows, values, strict=True)][::step]
        write_features(tmp_path / name, STORE_METADATA, stored_rows)
        blocks.append(FeatureBlock.at(tmp_path / name, {"name": name, "piece": [0, 1, 1]}))
    table = FeatureTable(blocks, rows)
    assert select_trainable_rows(method, table) == table.rows
    model = train_method(method, table, table.rows[:300], seed=0)[0]
    assert summarize_estimator(model.estimator)["chosen"]["k"] > 1  # the classes overlap
    assert (model.estimator.predict(table.features(table.rows[300:])) == y[300:]).mean() > 0.7


@pytest.mark.slow
def test_example_runs_in_a_study_and_predicts_a_new_clip(tmp_path):
    write_grating_dataset(tmp_path / "raw", subject_count=4)
    config = {"data": "raw/manifest.csv", "name": "d", "aligner": "none", "plugins": [EXAMPLE]}
    run_workflow(tmp_path, "all", "models", cores=1, methods=["neighbours"], **config)
    assert float(read_summary(tmp_path)["d", "subject10", "neighbours"]["accuracy"]) > 0.7
    details = read_json(tmp_path / "results/d/subject10/neighbours/details.json")
    assert details["folds"]
    assert {fold["chosen"]["k"] for fold in details["folds"].values()} <= {1, 5}
    model = Model(tmp_path / "results/d/models/neighbours.h5", plugins=[EXAMPLE])
    assert model.predict([make_grating(0, 1), make_grating(1.2, 2)], 0, 1).label == "sadness"
