"""No duplicate or subject is in both the training and test set of a generated fold."""

import shutil

import cv2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferbench.core.declarations import Protocol
from ferbench.core.sheet import Sample, Source
from ferbench.evaluation import splits
from ferbench.evaluation.fold_model import load_fold_model
from ferbench.evaluation.leakage.groups import Finding
from ferbench.io.files import read_tsv
from ferbench.registry.catalogue import Registry
from support.workflow_helpers import (
    FERBENCH,
    read_rows,
    read_summary,
    run_command,
    run_workflow,
    write_grating_stills,
    write_rows,
)

REGISTRY = Registry.from_builtins()


@pytest.fixture(scope="module")
def raw_directory(tmp_path_factory):
    """Six subjects. p0 is duplicated as JPEGs, p1 as identical files; p2 has IDs 002 and 2."""
    directory = tmp_path_factory.mktemp("leaky")
    rows = write_grating_stills(directory, subject_count=6)
    for row in [*rows]:
        path = directory / row["path"]
        if row["subject"] == "p0":
            image = cv2.imread(str(path))
            cv2.imwrite(str(path.with_suffix(".jpg")), image, [cv2.IMWRITE_JPEG_QUALITY, 80])
            rows.append(row | {"path": path.with_suffix(".jpg").name, "subject": "saved"})
        elif row["subject"] == "p1":
            shutil.copy(path, directory / f"again-{path.name}")
            rows.append(row | {"path": f"again-{path.name}", "subject": "twin"})
        elif row["subject"] == "p2":
            row["subject"] = "2" if row["label"] == "fear" else "002"
    split_by_subject = {"saved": "test", "p5": "test", "p4": "validation"}
    write_rows(directory / "all.csv", rows)
    write_rows(
        directory / "split.csv",
        [row | {"split": split_by_subject.get(row["subject"], "train")} for row in rows],
    )
    return directory


def read_training_samples(directory, run_name):
    """Map each test sample to the set of samples that its fold model was trained on."""
    run_directory = directory / "results" / run_name
    models = {
        model.fold: model.training_samples
        for model in map(load_fold_model, run_directory.glob("models/*.h5"))
    }
    return {
        row["sample"]: set(models[row["fold"]])
        for row in read_tsv(run_directory / "predictions.tsv")
    }


def test_duplicates_and_id_variants_share_a_fold_and_no_sample_is_lost(raw_directory, tmp_path):
    output = run_workflow(
        tmp_path, data=raw_directory / "all.csv", aligner="none", methods="majority"
    )
    leaks = read_tsv(tmp_path / "results/all/leaks.tsv")
    assert {(row["kind"], *sorted([row["subject"], row["other_subject"]])) for row in leaks} == {
        ("near copy", "p0", "saved"),
        ("equal file", "p1", "twin"),
        ("subject spelling", "002", "2"),
    }
    row = read_summary(tmp_path)["all", "subject10", "majority"]
    assert (row["n"], row["leaked"], row["shares_subjects"]) == ("24", "0", "false")
    training_by_sample = read_training_samples(tmp_path, "all/subject10/majority")
    assert len(training_by_sample) == 24
    for sample, training in training_by_sample.items():
        subject = sample.removeprefix("again-")[:2]
        assert not [other for other in training if other.removeprefix("again-")[:2] == subject]
    assert "equal file 3, near copy 3, subject spelling 1" in " ".join(output.split())
    assert "near copy" in (tmp_path / "results/report.html").read_text()


def test_check_command_lists_the_leaks(raw_directory, tmp_path):
    arguments = [*FERBENCH, "check", raw_directory / "all.csv", "--aligner", "none"]
    output = run_command(arguments, tmp_path, fails=True)
    assert "Leaks: 7" in output
    assert "No problems" not in output
    assert all(kind in output for kind in ("near copy of", "equal file", "002 and 2"))


@pytest.mark.slow
def test_official_split_is_kept_and_scored_with_and_without_leaks(raw_directory, tmp_path):
    run_workflow(tmp_path, data=raw_directory / "split.csv", aligner="none", methods="gabor")
    row = read_summary(tmp_path)["split", "official", "gabor"]
    assert (row["n"], row["leaked"], row["shares_subjects"]) == ("6", "3", "true")
    rows = read_tsv(tmp_path / "results/split/official/gabor/predictions.tsv")
    is_correct = [row["label"] == row["predicted"] for row in rows if row["subject"] == "p5"]
    assert float(row["accuracy_without_leaks"]) == pytest.approx(sum(is_correct) / 3, abs=1e-6)


@pytest.mark.slow
def test_cross_dataset_duplicates_are_removed_from_training(raw_directory, tmp_path):
    rows = [
        row | {"path": raw_directory / row["path"]} for row in read_rows(raw_directory / "all.csv")
    ]
    subjects_of_b = ("saved", "twin", "2", "p5")
    for name, members in {
        "a": [row for row in rows if row["subject"] not in subjects_of_b],
        "b": [row for row in rows if row["subject"] in subjects_of_b],
    }.items():
        write_rows(tmp_path / f"{name}.csv", members)
    datasets = {"a": "a.csv", "b": "b.csv"}
    run_workflow(
        tmp_path, datasets=datasets, aligner="none", methods="majority", protocols="from_a"
    )
    training_by_sample = read_training_samples(tmp_path, "b/from_a/majority")
    assert len(training_by_sample) == 10
    for sample, training in training_by_sample.items():
        assert training
        assert not [
            training_sample
            for training_sample in training
            if sample.rpartition("-")[0][-2:] + "-" in training_sample
        ]
    for name, other in ("ab", "ba"):
        leaks = read_tsv(tmp_path / f"results/{name}/leaks.tsv")
        assert [row["other_dataset"] for row in leaks] == [other] * 7


index_pairs = st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), max_size=8)


@given(index_pairs, st.sampled_from(["subject10", "loso", "sample10", "loo"]), st.integers(0, 9))
def test_builtin_protocols_keep_duplicates_in_one_fold(duplicate_pairs, name, seed):
    samples = [
        Sample(Source(f"x{index}"), f"s{index // 2}", "ab"[index % 2]) for index in range(30)
    ]
    endpoints = [
        [("d", f"x{index}", f"s{index // 2}") for index in pair] for pair in duplicate_pairs
    ]
    findings = [Finding("near copy", *a, *b, 1.0) for a, b in endpoints]
    rows = splits.split_within_dataset(
        "d", samples, findings, REGISTRY.find(Protocol, name).item, seed
    )
    assert [row.sample for row in rows if row.fold] == [f"x{index}" for index in range(30)]
    assert all(rows[a].fold == rows[b].fold for a, b in duplicate_pairs)
    assert splits.find_leaked_samples(rows) == []


@pytest.mark.real
@pytest.mark.slow
@pytest.mark.parametrize(("case", "kind"), [("copies", "near copy"), ("ids", "subject spelling")])
def test_duplicates_and_id_variants_are_detected_in_real_data(real_data, tmp_path, case, kind):
    manifest = real_data.parent / "cases" / case / "manifest.csv"
    if not manifest.exists():
        pytest.skip("the cases are not beside the real data")
    run_workflow(tmp_path, data=manifest, methods="gabor")
    assert {row["kind"] for row in read_tsv(tmp_path / f"results/{case}/leaks.tsv")} >= {kind}
    row = read_summary(tmp_path)[case, "subject10", "gabor"]
    assert int(row["n"]) + int(row["excluded"]) == len(read_rows(manifest))
    assert float(row["accuracy"]) < 0.75
