"""`ferbench export`, and the manual's round trip."""

import re
import sys
from collections import Counter

import cv2
import numpy as np
import pytest
from PIL import Image

from ferbench.evaluation.splits import LabelledSample
from ferbench.evaluation.training import make_inner_folds, make_validation_split
from ferbench.faces.views import render_faces
from ferbench.io.files import read_json, read_tsv
from ferbench.io.store import read_shard
from support.workflow_helpers import (
    FERBENCH,
    ROOT,
    make_grating,
    prepare_run_command,
    read_rows,
    read_summary,
    run_command,
    write_grating_stills,
    write_rows,
)

pytestmark = pytest.mark.slow


def run_export(directory, *arguments, fails=False):
    return run_command([*FERBENCH, "export", *arguments], directory, fails)


def test_round_trip_example_in_the_manual(tmp_path):
    manual = (ROOT / "docs/round-trip.md").read_text()
    blocks = re.findall(r"```\w+\n(.*?)```", manual, re.S)
    config, export_command, training_script, workflow_command = blocks[:4]
    write_rows(
        tmp_path / "raw/manifest.csv", write_grating_stills(tmp_path / "raw", subject_count=5)
    )
    (tmp_path / "raw/p4-fear.png").write_bytes(b"no picture")
    (tmp_path / "study.yaml").write_text(f"{config}aligner: none\nshard_size: 10\n")

    output = run_command([*FERBENCH, *export_command.split()[1:]], tmp_path)
    assert "lab: 14 samples of 1 x 32 x 32 x 1; 1 more in excluded.tsv" in output
    export_directory, results = tmp_path / "export/lab", tmp_path / "results/lab"
    assert [row["sample"] for row in read_tsv(export_directory / "excluded.tsv")] == ["p4-fear.png"]
    faces, samples = (
        np.load(export_directory / "faces.npy"),
        read_tsv(export_directory / "samples.tsv"),
    )
    shards = results.glob("faces/*.h5")
    expected_faces = {
        sample: render_faces(clip, 32, False, 1)
        for shard in shards
        for sample, clip in read_shard(shard)
    }
    assert np.array_equal(faces, [expected_faces[row["sample"]] for row in samples])

    table = read_tsv(export_directory / "subject10/folds.tsv")
    split = [LabelledSample(*row) for row in read_json(results / "subject10/split.json")["test"]]
    assert all(samples[int(row["index"])]["sample"] == row["sample"] for row in table)
    assert split
    for fold in {row.fold for row in split}:
        fold_rows, rows = (
            [r for r in table if r["fold"] == fold],
            [r for r in split if r.fold != fold],
        )
        assert sorted(row["sample"] for row in fold_rows) == sorted(expected_faces)

        def select_samples(column, value, fold_rows=fold_rows):
            return [row["sample"] for row in fold_rows if row[column] == value]

        assert select_samples("part", "test") == [row.sample for row in split if row.fold == fold]
        assert select_samples("part", "validation") == [
            rows[i].sample for i in make_validation_split(rows, 0)[1]
        ]
        for inner_fold, (_, test_indices) in enumerate(make_inner_folds(rows, 0)):
            assert select_samples("inner_fold", str(inner_fold)) == [
                rows[i].sample for i in test_indices
            ]
        assert len({(row["sample"][:2], row["part"]) for row in fold_rows}) == 5

    run_command([sys.executable, "-c", training_script], tmp_path)
    assert "linear (made elsewhere)" in run_command(
        [*FERBENCH, *workflow_command.split()[1:]], tmp_path
    )
    assert read_summary(tmp_path)["lab", "subject10", "linear"]["n"] == "14"
    assert read_summary(tmp_path)["lab", "subject10", "linear"]["auc"]

    (tmp_path / "linear-0.csv").unlink()
    assert "all in fold 0" in run_command(
        [*FERBENCH, *workflow_command.split()[1:], "-n"], tmp_path, fails=True
    )


def test_export_first_updates_the_last_study(study):
    rows = read_rows(study.manifest)
    rows[0]["label"] = "fear"
    write_rows(study.manifest, rows)
    cv2.imwrite(str(study.directory / "raw/p0/take0/1.pgm"), make_grating(0, 0) // 8)
    options = ("--format", "png", "--frames", "2", "--size", "24")
    run_export(study.directory, *options, "--plugin", "mine.py")
    export_directory = study.directory / "export/d"
    assert read_tsv(export_directory / "samples.tsv")[0]["label"] == "fear"
    onset, apex = (
        np.array(Image.open(export_directory / f"faces/0-{frame}.png")) for frame in (0, 1)
    )
    assert apex.shape == (24, 24, 3)
    assert apex.max() < 32 < onset.max()
    assert len([*export_directory.glob("faces/*.png")]) == 24

    assert "exists already" in run_export(study.directory, fails=True)
    assert "with --out" in run_export(study.directory, "somewhere", fails=True)


def test_cross_dataset_folds_without_recordings_round_trip(tmp_path):
    for name, labels in (("a", ("anger", "fear", "calm")), ("b", ("anger", "fear"))):
        cells = [
            (f"{name}{subject_index}", label) for subject_index in range(3) for label in labels
        ]
        rows = [
            {"sample": f"{sample}-{label}", "subject": sample, "label": label}
            for sample, label in cells
        ]
        write_rows(tmp_path / f"{name}.csv", rows)
    config = {"datasets": {"a": "a.csv", "b": "b.csv"}, "protocols": "from_b", "methods": []}
    config["predictions"] = {"mine": "{dataset}-{protocol}.csv"}
    workflow_command = prepare_run_command(tmp_path, **config)
    assert "a: 9 samples without faces" in run_export(tmp_path, "--configfile", "study.yaml")
    table = read_tsv(tmp_path / "export/a/from_b/folds.tsv")
    parts = Counter((row["dataset"], row["part"]) for row in table)
    assert parts == {("b", "train"): 4, ("b", "validation"): 2, ("a", "test"): 6}

    test_samples = [row["sample"] for row in table if row["part"] == "test"]
    write_rows(
        tmp_path / "a-from_b.csv",
        [{"sample": sample, "predicted": "fear"} for sample in test_samples],
    )
    run_command(workflow_command, tmp_path)
    assert {key: row["accuracy"] for key, row in read_summary(tmp_path).items()} == {
        ("a", "from_b", "mine"): "0.500000"
    }
