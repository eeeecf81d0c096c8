"""The network plugin interface, tested with a plugin that needs no deep learning framework."""

import json
import pickle
import re
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferbench import FerbenchError, Network
from ferbench.evaluation.features import FeatureBlock, FeatureTable, LabelledSample
from ferbench.evaluation.fold_model import load_fold_model
from ferbench.evaluation.training import make_validation_split, train_method
from ferbench.io.feature_store import read_features, write_features
from ferbench.io.files import read_json, read_tsv
from ferbench.models.networks import samples
from ferbench.predictor import Model
from support.plain_network import PLAIN, SoftmaxRegression
from support.workflow_helpers import (
    FERBENCH,
    ROOT,
    make_grating,
    read_summary,
    run_command,
    run_workflow,
    write_grating_stills,
    write_rows,
)

CONFIG = {
    "data": "raw/d.csv",
    "name": "d",
    "aligner": "none",
    "plugins": ["plain.py"],
    "methods": ["plain"],
    "protocols": ["given"],
}
RESULTS = "results/d/given/plain"


def create_project(directory):
    rows = write_grating_stills(directory / "raw", subject_count=8)
    write_rows(
        directory / "raw/d.csv", [row | {"fold": int(row["subject"][1]) % 2} for row in rows]
    )
    shutil.copy(ROOT / "tests/support/plain_network.py", directory / "plain.py")
    return directory


def read_fit_calls(directory):
    return [*map(json.loads, (directory / "seen.jsonl").read_text().splitlines())]


@pytest.fixture(scope="module")
def trained_project(tmp_path_factory):
    directory = create_project(tmp_path_factory.mktemp("network"))
    run_workflow(directory, "all", "models", **CONFIG)
    return directory


def test_network_trains_on_disjoint_subjects_with_its_declared_inputs(trained_project):
    row = read_summary(trained_project)["d", "given", "plain"]
    assert row["n"] == "24" and float(row["accuracy"]) > 0.6 and float(row["auc"]) > 0.8
    subject_sets = []
    for fit_call in read_fit_calls(trained_project):
        assert fit_call["validation"] and not {*fit_call["training"]} & {*fit_call["validation"]}
        assert (fit_call["shape"], fit_call["threads"]) == ([1, 64, 64, 3], "2")
        subject_sets.append(
            "".join(sorted(name[1] for name in fit_call["training"] + fit_call["validation"]))
        )
    assert sorted(subject_sets) == ["01234567", "0246", "1357"]
    fold = read_json(trained_project / RESULTS / "details.json")["folds"]["0"]
    assert [row["epoch"] for row in fold["curve"]] == [1, 2, 3, 4, 5, 6]
    assert not [file for file in (trained_project / "results/.work").rglob("*") if file.is_file()]


def test_stored_weights_are_arrays_that_reproduce_the_predictions(trained_project):
    rows = [
        row for row in read_tsv(trained_project / RESULTS / "predictions.tsv") if row["fold"] == "0"
    ]
    file, ids = trained_project / RESULTS / "models/fold-0.h5", [row["sample"] for row in rows]
    assert ids
    assert load_fold_model(file, network=PLAIN).predict_samples(ids) == [
        row["predicted"] for row in rows
    ]
    with pytest.raises(FerbenchError, match="declaration"):
        load_fold_model(file).predict_samples(ids)
    final_model_path = trained_project / "results/d/models/plain.h5"
    with h5py.File(final_model_path) as h5_file:
        serialized = h5_file["estimator"].attrs["estimator"]
    assert "weights" in serialized and "skops" not in serialized and "momentum" not in serialized
    model = Model(final_model_path, plugins=[trained_project / "plain.py"])
    ids, pixels = read_features(trained_project / "results/d/features/pixels_1x64_colour.h5")
    assert pixels.dtype == np.uint8
    labels = [model.predict(trained_project / "raw" / sample).label for sample in ids]
    assert labels == [model.classes[code] for code in model.estimator.predict(pixels)]
    assert len(set(labels)) == 3
    with pytest.raises(FerbenchError, match="uses the network 'plain': name the plugin"):
        Model(final_model_path)


def test_resources_are_passed_to_snakemake_and_invalidate_no_result(trained_project):
    overrides = {"resources": {"plain": {"gpus": 1, "threads": 5}}}
    assert "Nothing to be done" in run_workflow(trained_project, "-n", **CONFIG | overrides)
    output = run_workflow(trained_project, "-n", "-R", "train", cores=8, **CONFIG | overrides)
    job = re.search(r"rule train:.*?\n\n", output, re.S)[0]
    assert all(expected in job for expected in ("threads: 5", "gpu=1", "mem_mb=321", "runtime=7"))


@pytest.mark.slow
def test_a_killed_job_resumes_to_the_same_result_unless_its_code_changed(trained_project, tmp_path):
    directory = create_project(tmp_path)
    (directory / "kill").touch()
    run_workflow(directory, fails=True, **CONFIG)
    assert "unfinished" in run_command(
        [*FERBENCH, "clean", "-n", "--configfile", "study.yaml"], directory
    )
    run_workflow(directory, **CONFIG)
    assert [(fit_call["done"], fit_call["scratch"]) for fit_call in read_fit_calls(directory)] == [
        (0, 0),
        (0, 0),
        (3, 1),
    ]
    for name in ("predictions.tsv", "details.json"):
        assert (directory / RESULTS / name).read_text() == (
            trained_project / RESULTS / name
        ).read_text()

    (directory / "kill").touch()
    run_workflow(directory, fails=True, **CONFIG, seed=1)
    plugin = directory / "plain.py"
    plugin.write_text(plugin.read_text().replace("learning_rate=2.0", "learning_rate=1.0"))
    run_workflow(directory, **CONFIG, seed=1)
    assert [fit_call["done"] for fit_call in read_fit_calls(directory)[3:]] == [0, 0, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["truncated", "one byte changed", "empty stamp"])
def test_damaged_checkpoint_restarts_training(trained_project, tmp_path, damage):
    directory = create_project(tmp_path)
    (directory / "kill").touch()
    run_workflow(directory, fails=True, **CONFIG)
    pattern = "job.json" if damage == "empty stamp" else "*.h5"
    (path,) = (directory / "results/.work").rglob(pattern)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data[: {"truncated": len(data) // 2, "empty stamp": 0}.get(damage)])
    run_workflow(directory, **CONFIG)
    assert [(fit_call["done"], fit_call["scratch"]) for fit_call in read_fit_calls(directory)] == [
        (0, False)
    ] * 3
    for name in ("predictions.tsv", "details.json"):
        assert (directory / RESULTS / name).read_text() == (
            trained_project / RESULTS / name
        ).read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"variants": {"v": {"base": "plain", "settings": {"epoch": 3}}}}, "It takes classes"),
        ({"descriptors": {"pixels": {"size": 5000}}}, "lower its size"),
        ({"descriptors": {"pixels": {"frames": "all"}}}, "whole frames"),
        ({"resources": {"plane": {"gpus": 1}}}, "no network 'plane'"),
    ],
)
def test_invalid_network_config_is_rejected_before_any_job(tmp_path, change, message):
    methods = {"methods": [*change.get("variants", ["plain"])]}
    assert message in run_workflow(
        create_project(tmp_path), fails=True, **CONFIG | change | methods
    )
    assert not (tmp_path / "results/logs").exists()


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        LabelledSample(f"{subject_index}-{index}", str(subject_index), "abc"[index], "")
        for subject_index in range(10)
        for index in range(3)
    ]
    faces = (
        make_grating(0.6 * index, [subject_index, index])[:32, :32].ravel()
        for subject_index in range(10)
        for index in range(3)
    )
    shape = {"size": 32, "colour": False, "frames": 1}
    metadata = {"descriptor": "pixels", "parameters": shape, "code_digest": ""}
    write_features(
        tmp_path / "p.h5", metadata, zip((row.sample for row in rows), faces, strict=True)
    )
    return FeatureTable(
        [FeatureBlock.at(tmp_path / "p.h5", {"name": "p", "piece": [0, 1, 1]})], rows
    )


def test_validation_selects_the_epoch_and_grid_point_with_one_fit_per_point(table, tmp_path):
    network = Network(
        "n", SoftmaxRegression, {"learning_rate": [0.0, 2.0]}, {"diverge_from_epoch": 4}
    )
    model = train_method(network, table, table.rows, 0, tmp_path / "work")[0]
    assert model.estimator.summary()["chosen"] == {"learning_rate": 2.0, "epoch": 4}
    assert len(read_fit_calls(tmp_path)) == 2
    stable_network = Network("n", SoftmaxRegression, settings={"epochs": 4})
    expected = train_method(stable_network, table, table.rows, 0, tmp_path / "other")[0].estimator
    np.testing.assert_array_equal(model.estimator.weights_["weights"], expected.weights_["weights"])


@pytest.mark.parametrize(
    ("method", "implementation", "message"),
    [
        ("scores", lambda faces: np.zeros((len(faces), 2)), r"shape \(6, 2\)"),
        ("scores", lambda faces: np.full((len(faces), 3), np.nan), "NaN"),
        ("get_state", lambda: {"model": object()}, "'model', which is not a numeric array"),
    ],
)
def test_invalid_hook_return_value_is_reported(table, tmp_path, method, implementation, message):
    invalid_class = type(
        "Wrong",
        (SoftmaxRegression,),
        {method: staticmethod(implementation), "fit": lambda *_: None},
    )
    with pytest.raises(FerbenchError, match=message):
        train_method(Network("n", invalid_class), table, table.rows, 0, tmp_path / "work")


def test_fit_may_return_any_iterator(table, tmp_path):
    lazy_class = type(
        "Lazy",
        (SoftmaxRegression,),
        {"fit": lambda *arguments: map(dict, SoftmaxRegression.fit(*arguments))},
    )
    model = train_method(Network("n", lazy_class), table, table.rows, 0, tmp_path / "work")[0]
    assert len(model.estimator.summary()["curve"]) == 6


def test_large_store_is_read_lazily_and_survives_pickling(table, monkeypatch):
    monkeypatch.setattr(samples, "_MAX_CACHED_BYTES", 0)
    lazy_samples = samples.Samples(
        table.blocks[0].store, (1, 32, 32, 1), [], ["7-2", "0-1"], [], np.ones(2)
    )
    for instance in (
        lazy_samples,
        pickle.loads(pickle.dumps(lazy_samples)),
        pickle.loads(pickle.dumps(lazy_samples)),
    ):
        np.testing.assert_array_equal(
            instance[0][0][0, ..., 0], make_grating(1.2, [7, 2])[:32, :32]
        )


@given(
    st.lists(st.tuples(st.integers(0, 30), st.sampled_from("abc")), min_size=1), st.integers(0, 9)
)
def test_validation_split_is_subject_disjoint_and_loses_no_sample(pairs, seed):
    rows = [
        LabelledSample(str(index), str(subject_index), label, "")
        for index, (subject_index, label) in enumerate(pairs)
    ]
    train_indices, validation_indices = make_validation_split(rows, seed)
    assert sorted([*train_indices, *validation_indices]) == [*range(len(rows))] and len(
        train_indices
    )
    assert not {rows[index].group for index in train_indices} & {
        rows[index].group for index in validation_indices
    }
