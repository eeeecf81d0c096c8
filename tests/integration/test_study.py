"""One small study on simulated faces, from raw frames to the tables and `ferbench predict`."""

import json
import shutil
import zipfile

import cv2
import h5py
import numpy as np
import pytest

from ferbench import FerbenchError, SampleError
from ferbench.datasets.simulator import render
from ferbench.datasets.simulator.demo import write_demo, write_image
from ferbench.evaluation.fold_model import load_fold_model
from ferbench.io.feature_store import read_features
from ferbench.io.files import read_tsv
from ferbench.predictor import Model
from support.workflow_helpers import (
    FERBENCH,
    ROOT,
    read_rows,
    read_summary,
    run_command,
    run_workflow,
    write_rows,
)

EXAMPLE = ROOT / "docs/examples/mouth.py"
METHODS = ["majority", "motion_lbp_gabor", "bn_decision", "mouth", "coarse"]
CLASSES = ["anger", "happiness", "surprise"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A finished study of four subjects.

    One clip is unreadable, one has no face and one lacks its thermal recording.
    """
    project = tmp_path_factory.mktemp("a study")
    raw_directory = project / "raw data"
    write_demo(raw_directory, seed=1, people=4)
    rows = [row for row in read_rows(raw_directory / "manifest.csv") if row["label"] in CLASSES]
    rows[0]["thermal_path"] = ""
    (raw_directory / "broken.mp4").write_bytes(b"not a video")
    write_image(raw_directory / "wall/0.png", np.full((120, 160), 128, np.uint8))
    write_image(raw_directory / "wall/1.png", np.full((120, 160), 129, np.uint8))
    invalid = dict.fromkeys(rows[0], "") | {"subject": "S01", "label": "anger"}
    write_rows(
        raw_directory / "manifest.csv",
        [*rows, invalid | {"path": "broken.mp4"}, invalid | {"path": "wall"}],
    )
    before = {file: file.stat().st_ctime_ns for file in raw_directory.rglob("*")}
    variants = {"coarse": {"base": "motion_lbp", "descriptors": {"lbp_top": {"blocks": [2, 3]}}}}
    config = {"data": raw_directory, "name": "sim", "plugins": [EXAMPLE], "variants": variants}
    output = run_workflow(project, "all", "models", methods=METHODS, **config)
    (project / "output.txt").write_text(output)
    assert {file: file.stat().st_ctime_ns for file in raw_directory.rglob("*")} == before
    return project


def test_summary_counts_excluded_samples_as_errors_and_flags_synthetic_data(project):
    rows = read_summary(project)
    assert {method for *_, method in rows} == set(METHODS)
    for (*_, method), row in rows.items():
        predictions = read_tsv(project / f"results/sim/subject10/{method}/predictions.tsv")
        correct_count = sum(
            prediction["label"] == prediction["predicted"] for prediction in predictions
        )
        assert (row["n"], row["excluded"], row["synthetic"]) == ("12", "2", "true")
        assert float(row["accuracy"]) == pytest.approx(correct_count / 12, abs=1e-6)
        assert float(row["accuracy_all"]) == pytest.approx(correct_count / 14, abs=1e-6)
    assert float(rows["sim", "subject10", "motion_lbp_gabor"]["accuracy"]) > 0.6
    output = (project / "output.txt").read_text()
    assert "synthetic" in output
    assert str(project / "results") in output


def test_every_excluded_sample_has_a_reason(project):
    excluded = {
        (row["sample"], row["stage"]): row["reason"]
        for row in read_tsv(project / "results/sim/excluded.tsv")
    }
    assert "no face" in excluded["wall", "faces"]
    assert "broken.mp4" in excluded["broken.mp4", "faces"]
    assert "no thermal" in excluded["S01/anger", "thermal"]
    samples = read_tsv(project / "results/sim/samples.tsv")
    assert len(samples) == 14
    assert [samples[0][key] for key in ("frames", "apex", "resampled")] == ["10", "9", "false"]


def test_snakemake_report_builds_and_omits_the_faces_page(project):
    run_workflow(project, "--report", "own.zip", "--configfile", "study.yaml")
    names = {name.rpartition("/")[2] for name in zipfile.ZipFile(project / "own.zip").namelist()}
    assert {"summary.tsv", "confusion.png"} <= names
    assert "faces.html" not in names


def test_plain_h5py_reads_a_store(project):
    with h5py.File(project / "results/sim/features/lbp_top.coarse.h5") as file:
        assert file["features"].shape == (12, 3 * 2 * 3 * 59)
        assert file["sample"].asstr()[0] == "S01/anger"
        assert file.attrs["format_version"] == 1
        assert json.loads(file.attrs["parameters"])["blocks"] == [2, 3]
        assert file.attrs["code_digest"]


@pytest.mark.parametrize("method", METHODS)
def test_fold_model_reproduces_predictions_and_excludes_its_test_subjects(project, method):
    run_directory = project / "results/sim/subject10" / method
    predictions = read_tsv(run_directory / "predictions.tsv")
    subjects = {row["sample"]: row["subject"] for row in predictions}
    files = list(run_directory.glob("models/fold-*.h5"))
    assert len(files) == 4
    for model in map(load_fold_model, files):
        rows = [row for row in predictions if row["fold"] == model.fold]
        assert rows
        assert model.predict_samples([row["sample"] for row in rows]) == [
            row["predicted"] for row in rows
        ]
        assert not {subjects[sample] for sample in model.training_samples} & {
            row["subject"] for row in rows
        }


def test_fold_model_stores_no_features_and_rejects_another_store(project, tmp_path):
    shutil.copytree(project / "results/sim", tmp_path / "sim")
    path = tmp_path / "sim/subject10/motion_lbp_gabor/models/fold-0.h5"
    assert path.stat().st_size < 9 * 11056 * 4
    assert load_fold_model(path).fold == "0"
    shutil.copy(tmp_path / "sim/features/lbp_top.coarse.h5", tmp_path / "sim/features/lbp_top.h5")
    with pytest.raises(FerbenchError, match="another feature store"):
        load_fold_model(path)


def test_predict_computes_exactly_the_stored_features(project, tmp_path):
    model = Model(shutil.copy(project / "results/sim/models/motion_lbp_gabor.h5", tmp_path))
    samples, lbp = read_features(project / "results/sim/features/lbp_top.h5")
    stored = np.hstack([lbp[:, 4248:], read_features(project / "results/sim/features/gabor.h5")[1]])
    for sample, row in zip(samples, stored, strict=True):
        np.testing.assert_array_equal(model.predict(project / "raw data" / sample).features, row)
    files = sorted((project / "raw data" / samples[0]).iterdir())
    frames = np.array([cv2.imread(str(file), cv2.IMREAD_COLOR_RGB) for file in files])
    np.testing.assert_array_equal(model.predict(frames).features, stored[0])
    with pytest.raises(SampleError, match="no motion"):
        model.predict(frames[-1])


def test_clip_that_returns_to_neutral_is_trimmed_at_its_apex(project):
    recording = render.sequence(1, 9, "surprise", frames=21, shape="peak", thermal=False)
    prediction = Model(project / "results/sim/models/motion_lbp_gabor.h5").predict(recording.frames)
    assert abs(prediction.clip.apex - recording.apex) <= 3
    assert (
        prediction.label
        == max(prediction.probabilities, key=prediction.probabilities.get)
        == "surprise"
    )


def test_thermal_recording_is_used_when_present(project):
    model = Model(project / "results/sim/models/bn_decision.h5")
    clip, thermal_path = (
        project / "raw data" / name for name in ("S02/anger", "thermal/S02/anger.npy")
    )
    samples, stored = read_features(project / "results/sim/features/thermal.h5")
    prediction = model.predict(
        clip, thermal_path=thermal_path, thermal_onset=0, thermal_apex="last"
    )
    np.testing.assert_array_equal(prediction.features[-1120:], stored[samples.index("S02/anger")])
    assert sum(model.predict(clip).probabilities.values()) == pytest.approx(1)


def test_predict_command_reports_predictions_and_errors(project, tmp_path):
    arguments = [*FERBENCH, "predict", "results/sim/models/mouth.h5", "raw data/S02/happiness"]
    assert "name the plugin" in run_command(arguments, project, fails=True)
    arguments += ["--plugin", EXAMPLE]
    output = run_command(
        [*arguments, "raw data/wall", "--json", "--pictures", tmp_path], project, fails=True
    )
    valid, invalid = json.loads(output[output.index("[\n") :])
    assert valid["predicted"] == "happiness"
    assert list(valid["probabilities"]) == CLASSES
    assert sum(valid["probabilities"].values()) == pytest.approx(1)
    assert "no face" in invalid["error"]
    assert cv2.imread(str(tmp_path / "1-happiness.png")).std() > 20
    assert "raw data/S02/happiness\thappiness\t" in run_command(arguments, project)


def test_model_rejects_an_edited_descriptor(project, tmp_path):
    edited = tmp_path / "mouth.py"
    edited.write_text(EXAMPLE.read_text().replace("[80:]", "[72:120]"))
    with pytest.raises(FerbenchError, match="has changed"):
        Model(project / "results/sim/models/mouth.h5", plugins=[edited])


def test_manual_contains_the_example_plugin():
    assert len(EXAMPLE.read_text().splitlines()) < 20
    assert EXAMPLE.read_text() in (ROOT / "docs/extending.md").read_text()
