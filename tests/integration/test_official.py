"""Datasets with an official split, without subject IDs, or of pre-cropped faces."""

import cv2
import numpy as np
import pytest

from ferbench import SampleError
from ferbench.datasets.simulator import render
from ferbench.datasets.simulator.demo import write_image
from ferbench.evaluation.fold_model import load_fold_model
from ferbench.io.files import read_json, read_tsv
from ferbench.predictor import Model
from support.workflow_helpers import read_summary, run_workflow, write_grating_stills, write_rows

SPY_PLUGIN = """
import numpy as np
from sklearn.neighbors import NearestCentroid

from ferbench import Method


class Spy(NearestCentroid):
    def tune(self, X, y, grid, folds):
        self.folds_ = [[len(fit_on), len(test_on)] for fit_on, test_on in folds]
        return self.fit(X, y)

    def summary(self):
        return {"inner": self.folds_}


SPY = Method("spy", ["gabor"], Spy())
"""
SPLIT_BY_SUBJECT = {"p0": "test", "p1": "test", "p2": "val"}


def write_manifest_without_subjects(directory, name, split=True, **options):
    rows = write_grating_stills(directory, subject_count=6, **options)
    for row in rows:
        subject = row.pop("subject")
        row |= {"split": SPLIT_BY_SUBJECT.get(subject, "train")} if split else {}
    return write_rows(directory / f"{name}.csv", rows)


def test_official_split_is_the_default_and_every_test_sample_is_predicted(tmp_path):
    manifest = write_manifest_without_subjects(tmp_path / "raw", "d")
    corrupt_files = ["p0-anger.png", "p0-fear.png", "p0-sadness.png", "p1-anger.png", "p1-fear.png"]
    for name in corrupt_files:
        (tmp_path / "raw" / name).write_text("spoilt")
    (tmp_path / "spy.py").write_text(SPY_PLUGIN)
    output = run_workflow(
        tmp_path,
        "all",
        "models",
        data=manifest,
        aligner="none",
        plugins="spy.py",
        methods=["spy", "gabor"],
    )
    row = read_summary(tmp_path)["d", "official", "spy"]
    assert (row["n"], row["excluded"], row["shares_subjects"]) == ("6", "0", "")
    assert float(row["ci_low"]) < float(row["accuracy"])
    assert "subjects unknown" in output
    details = read_json(tmp_path / "results/d/official/spy/details.json")
    assert details["guessed"] == corrupt_files
    assert details["folds"]["test"]["inner"] == [[9, 3]]
    model = load_fold_model(tmp_path / "results/d/official/gabor/models/fold-0.h5")
    assert {sample[:2] for sample in model.training_samples} == {"p2", "p3", "p4", "p5"}
    assert Model(tmp_path / "results/d/models/gabor.h5").about["samples"] == 12
    folds = [row["fold"] for row in read_tsv(tmp_path / "results/d/official/folds.tsv")]
    assert folds == ["test"] * 6 + ["validation"] * 3 + ["train"] * 9


@pytest.mark.slow
def test_each_dataset_gets_its_default_protocol_in_one_combined_table(tmp_path):
    datasets = {
        "fixed": write_manifest_without_subjects(tmp_path / "a", "a"),
        "loose": write_manifest_without_subjects(tmp_path / "b", "b", split=False, seed=1),
        "people": write_rows(
            tmp_path / "c/c.csv", write_grating_stills(tmp_path / "c", subject_count=3, seed=2)
        ),
    }
    config = {"datasets": datasets, "aligner": "none", "methods": ["majority", "lbp"]}
    output = run_workflow(tmp_path, **config)
    rows = read_summary(tmp_path)
    protocols = {"fixed": "official", "loose": "sample10", "people": "subject10"}
    assert {key[:2] for key in rows} == set(protocols.items())
    table = {row["Method"]: row for row in read_tsv(tmp_path / "results/tables/datasets.tsv")}
    for dataset, protocol in protocols.items():
        cell, *_ = (
            value
            for column, value in table["lbp"].items()
            if column.startswith(f"{dataset}, {protocol}")
        )
        assert float(cell) == pytest.approx(
            100 * float(rows[dataset, protocol, "lbp"]["accuracy"]), abs=0.051
        )
    assert "tables/" in output

    run_workflow(tmp_path, **config, protocols=["from_fixed", "from_people", "loso"])
    rows = read_summary(tmp_path)
    assert rows["fixed", "from_people", "lbp"]["n"] == "6"
    assert rows["loose", "from_fixed", "lbp"]["n"] == "18"
    details = read_json(tmp_path / "results/people/from_fixed/lbp/details.json")
    assert details["folds"]["0"]["training_samples"] == 12
    assert [key for key in rows if key[1:] == ("loso", "lbp")] == [("people", "loso", "lbp")]
    assert "subjects apart, but they are unknown" in (tmp_path / "results/notes.tsv").read_text()


@pytest.mark.slow
def test_landmarks_are_detected_in_crops_only_for_a_requested_method(tmp_path):
    rows = []
    for subject_index in range(6):
        for label in ("neutral", "surprise"):
            recording = render.sequence(0, subject_index, label, frames=2, thermal=False)
            x, y = recording.landmarks[1].mean(axis=0).astype(int)
            half_size = int(0.7 * np.ptp(recording.landmarks[1][:, 0]))
            crop = recording.frames[1][
                max(y - half_size, 0) : y + half_size, max(x - half_size, 0) : x + half_size
            ]
            is_blank = (subject_index, label) == (0, "surprise")
            path = f"{subject_index}{label}.png"
            image = cv2.resize(crop, (96, 96))
            write_image(tmp_path / "raw" / path, np.zeros_like(image) if is_blank else image)
            rows.append(
                {"path": path, "label": label, "split": "test" if subject_index < 2 else "train"}
            )
    config = {"data": write_rows(tmp_path / "raw/d.csv", rows), "aligner": "cropped"}
    assert "find_landmarks" not in run_workflow(tmp_path, "-n", **config)
    run_workflow(tmp_path, "all", "models", **config, methods=["geometry", "lbp"])
    assert [row["n"] for row in read_summary(tmp_path).values()] == ["4", "4"]
    guessed = [
        read_json(tmp_path / f"results/d/official/{method}/details.json")["guessed"]
        for method in ("lbp", "geometry")
    ]
    assert guessed == [[], ["0surprise.png"]]
    model = Model(tmp_path / "results/d/models/geometry.h5")
    assert model.predict(tmp_path / "raw/3surprise.png").label == "surprise"

    model = Model(tmp_path / "results/d/models/lbp.h5")
    assert model.predict(tmp_path / "raw/3surprise.png").clip.scheme == "none"
    scene = np.pad(recording.frames[1], ((100, 100), (200, 200), (0, 0)), mode="edge")
    prediction = model.predict(scene)
    assert (prediction.clip.scheme, prediction.label) == ("mesh468", "surprise")
    assert [window.label for window in model.timeline([scene] * 2, fps=2)] == ["surprise"] * 2
    with pytest.raises(SampleError, match="no face"):
        model.predict(scene[:100])
