"""A config error, a failed job or a second study never destroys a finished result."""

import shutil

import numpy as np
import pytest

from ferbench import FerbenchError
from ferbench.io.feature_store import read_features
from ferbench.io.files import read_json, read_tsv
from support.small_study import PLUGIN, SmallStudy, filter_by_prefix
from support.workflow_helpers import (
    read_reproducible_files,
    read_summary,
    run_workflow,
    write_grating_dataset,
)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"descriptors": {"gabor": {"scales": "four"}}}, "'scales' of the descriptor 'gabor'"),
        ({"descriptors": {"gabor": {"blocks": [0, 2]}}}, "'gabor': The number of blocks"),
        ({"variants": {"v": {"base": "gabor", "grid": {"c": [1]}}}, "methods": "v"}, "meter 'c'"),
        ({"variants": {"v": {"base": "gabor", "grid": {"C": [-1]}}}, "methods": "v"}, "not -1"),
    ],
)
def test_invalid_setting_is_rejected_and_modifies_nothing(study, change, message):
    assert message in study.run_rejected(**change)


def test_partly_unavailable_data_is_rejected_and_causes_no_recomputation(study):
    moved_path = study.directory / "away"
    for relative_path, message in (
        ("p0/take0", "that the last run read"),
        ("p1", "that the last run read"),
    ):
        shutil.move(study.directory / "raw" / relative_path, moved_path)
        assert message in study.run_rejected()
        assert "not mounted" in study.run_rejected(max_excluded=0.05)
        shutil.move(moved_path, study.directory / "raw" / relative_path)
    assert study.run() == set()


@pytest.mark.slow
def test_directory_that_lost_half_its_subjects_is_rejected(tmp_path):
    write_grating_dataset(tmp_path / "raw", subject_count=4)
    study = SmallStudy(tmp_path)
    study.run(data="raw/{subject}/{label}/1.pgm", plugins=[], methods="majority")
    study.set_directory(shutil.copytree(tmp_path, tmp_path.with_name("copied")))
    for subject in ("p0", "p1"):
        shutil.rmtree(study.directory / "raw" / subject)
    assert "6 of 12 recordings of 'd' are gone" in study.run_rejected()
    (study.results / "d/faces.json").unlink()
    study.run()
    assert read_summary(study.directory)["d", "subject10", "majority"]["n"] == "6"


def test_dataset_name_collision_is_rejected(study):
    shutil.move(study.directory / "raw", study.directory / "d")
    other_manifest = write_grating_dataset(study.directory / "mmi/d", subject_count=3, seed=5)
    assert "holds the results of other data" in study.run_rejected(data=other_manifest, name=None)
    assert study.dry_run(data="d/manifest.csv", name=None) == set()


def test_failing_edit_keeps_old_files_and_omits_them_from_the_summary(study):
    before = study.read_files()
    study.plugin.write_text(PLUGIN.replace("clip.face", "clip.nose"))
    study.run(fails=True)
    assert "'columns' failed on sample" in study.output
    assert list(read_summary(study.directory)) == [("d", "subject10", "gabor")]
    retained_names = filter_by_prefix(before, "d/subject10/", "d/features/columns.h5")
    assert retained_names
    assert {name: study.read_files()[name] for name in retained_names} == {
        name: before[name] for name in retained_names
    }

    study.plugin.write_text(PLUGIN)
    assert not [job for job in study.run() if "gabor" in job]
    assert study.read_files()["summary.tsv"] == before["summary.tsv"]


@pytest.mark.slow
def test_run_with_only_failures_keeps_the_summary_and_reports_it_outdated(study):
    before = study.read_files()["summary.tsv"]
    study.plugin.write_text(PLUGIN.replace("clip.face", "clip.nose"))
    study.run(fails=True, methods="mine")
    assert study.read_files()["summary.tsv"] == before
    assert "outdated" in study.output
    assert "accuracy" not in study.output


def test_store_corrupted_without_a_size_change_is_rebuilt(study):
    store, expected = (
        study.results / "d/features/gabor.h5",
        read_reproducible_files(study.directory),
    )
    row = read_features(store)[1][3]
    store.write_bytes(store.read_bytes().replace(row.tobytes(), np.roll(row, 1).tobytes()))
    with pytest.raises(FerbenchError, match="damaged"):
        read_features(store)
    jobs = study.run()
    assert filter_by_prefix(jobs, "align", "fill_store") == {"fill_store/d/gabor"}
    assert read_reproducible_files(study.directory) == expected


FLAKY_ALIGNER = """
import errno
import os
from pathlib import Path

import cv2
import numpy as np

from ferbench import Aligner, SampleError
from ferbench.faces.aligners.none import NoAligner


class Flaky(NoAligner):
    def start(self, source, to_upright):
        if source.sample == "p0/take0" and Path("trouble").exists():
            {trouble}


def allocate_in_opencv():
    cv2.resize(np.zeros((2, 2, 4)), (2**24, 2**24))


def exclude_on_memory_error():
    try:
        np.empty(2**59)
    except MemoryError:
        raise SampleError("cannot be decoded") from None


FLAKY = Aligner("flaky", Flaky, landmarks=False)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ('raise OSError(errno.EACCES, "Permission denied")', "p0/take0 could not be read"),
        ('Path("raw/p0").rename("away")', "p0/take"),
        ("allocate_in_opencv()", "ran out of memory"),
        ("exclude_on_memory_error()", "ran out of memory"),
        ("[][0]", "'p0/take0': IndexError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("os.kill(os.getpid(), 9)", "killed by SIGKILL. The system sends SIGKILL when memory"),
        ("os._exit(3)", "exited with status 3"),
        ("raise TimeoutError", "TimeoutError"),
        ("os.abort()", "crashed in native code with SIGABRT"),
    ],
)
def test_failure_unrelated_to_the_sample_fails_the_job(study, statement, message):
    study.plugin.write_text(FLAKY_ALIGNER.format(trouble=statement))
    (study.directory / "trouble").touch()
    study.run(fails=True, aligner="flaky", methods="majority")
    assert message in study.output
    (study.directory / "trouble").unlink()
    if (study.directory / "away").exists():
        (study.directory / "away").rename(study.directory / "raw/p0")
    study.run()
    assert read_tsv(study.results / "d/excluded.tsv") == []


@pytest.mark.slow
def test_initially_missing_file_is_used_once_it_exists(tmp_path):
    write_grating_dataset(tmp_path / "raw", subject_count=4)
    config = {"data": "raw", "name": "d", "aligner": "none", "methods": "majority"}
    (tmp_path / "raw/p0/take0").rename(tmp_path / "away")
    run_workflow(tmp_path, **config)
    assert read_summary(tmp_path)["d", "subject10", "majority"]["excluded"] == "1"
    (tmp_path / "away").rename(tmp_path / "raw/p0/take0")
    run_workflow(tmp_path, **config)
    assert read_summary(tmp_path)["d", "subject10", "majority"]["excluded"] == "0"


def test_first_run_overwrites_no_user_file(tmp_path):
    write_grating_dataset(tmp_path / "raw", subject_count=2)
    study = SmallStudy(tmp_path)
    study.results.mkdir()
    (study.results / "notes.tsv").write_text("mine")
    assert "notes.tsv is not ferbench's" in study.run_rejected(plugins=[], methods="majority")


def read_preserved_files(study):
    return sorted(path.read_text() for path in study.results.glob("_edited/**/*.*"))


@pytest.mark.parametrize("name", ["tables/datasets.tex", "d/subject10/gabor/confusion.tsv"])
def test_edited_result_is_preserved_and_reported(study, name):
    path = study.results / name
    original = path.read_text()
    path.write_text(original + "% my edit")
    study.run()
    (copy,) = study.results.glob("_edited/**/*.*")
    assert copy.read_text() == original + "% my edit"
    assert str(copy.relative_to(study.directory)) in study.output
    assert path.read_text() == original


@pytest.mark.slow
def test_each_edit_and_each_unrecorded_file_is_preserved_once(study):
    for text in ("first", "second"):
        (study.results / "summary.tsv").write_text(text)
        study.run()
    (study.results / "tables/d-sample10-recall.tex").write_text("third")
    study.run(protocols=["subject10", "sample10"])
    study.run(seed=1)
    assert "_edited" not in study.output
    study.clean("--yes")
    assert read_preserved_files(study) == ["first", "second", "third"]


@pytest.mark.slow
def test_edit_survives_the_partial_summary_of_a_failed_run(study):
    (study.results / "tables/datasets.tex").write_text("edited")
    study.plugin.write_text(PLUGIN.replace("clip.face", "clip.nose"))
    study.run(fails=True)
    assert read_preserved_files(study) == ["edited"]
    assert "_edited/tables/datasets." in study.output


@pytest.mark.slow
def test_results_outside_the_working_directory_leave_its_own_results_intact(study, tmp_path):
    project = shutil.copytree(study.directory, tmp_path / "nested/project")
    shutil.copytree(study.results, tmp_path / "results")
    nested = SmallStudy(project)
    files = nested.read_files()
    nested.run(results="../../results", seed=1)
    assert nested.read_files() == files


INVALID_ESTIMATOR = """
import numpy as np

from ferbench import Method
from sklearn.dummy import DummyClassifier


class Invalid(DummyClassifier):
    def predict_proba(self, X):
        return np.full((len(X), len(self.classes_)), {value})


INVALID = Method("invalid", ["gabor"], Invalid())
"""
OVERRIDING_ESTIMATOR = INVALID_ESTIMATOR.replace(
    "predict_proba(self, X)", "{name}(self, *X)"
).replace("return np.full((len(X), len(self.classes_)), {value})", "{body}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "body", "message"),
    [
        ("predict", "return np.zeros((len(X[0]), 1), int)", "got shape (3, 1)"),
        ("predict", "return np.full(len(X[0]), -1)", "values [-1]"),
        ("fit", "raise TimeoutError", "mine/1of1 failed: TimeoutError"),
    ],
)
def test_faulty_estimator_is_left_out_of_the_summary(study, name, body, message):
    study.plugin.write_text(
        OVERRIDING_ESTIMATOR.format(name=name, body=body).replace("invalid", "mine")
    )
    study.run(fails=True)
    assert message in study.output
    assert list(read_summary(study.directory)) == [("d", "subject10", "gabor")]


@pytest.mark.slow
def test_unexpected_fold_summary_does_not_break_the_report(study):
    fold_summary = {"solver": {}, "weights": {"a": [1]}, "curve": [{"epoch": None, "loss": 1}] * 2}
    source = OVERRIDING_ESTIMATOR.format(name="summary", body=f"return {fold_summary}")
    study.plugin.write_text(source)
    study.run(methods=["gabor", "invalid"])
    assert len(read_summary(study.directory)) == 2
    details = read_json(study.results / "d/subject10/invalid/details.json")
    assert all(fold["weights"] == {"a": [1]} for fold in details["folds"].values())
    assert len(details["folds"]) == 4


def test_broken_link_in_an_outdated_directory_is_reported(study):
    (study.results / "tables/.#datasets.tex").symlink_to("user@host.123")
    assert ".#datasets.tex is a broken link" in study.run_rejected(display_names={"gabor": "G"})


@pytest.mark.parametrize("value", ["np.nan", pytest.param("-1.0", marks=pytest.mark.slow)])
def test_invalid_scores_fail_one_method_by_name(study, value):
    (study.directory / "invalid.py").write_text(INVALID_ESTIMATOR.format(value=value))
    study.run(fails=True, plugins=["invalid.py"], methods=["gabor", "invalid"])
    assert "train/d/subject10/invalid/1of1 failed: Invalid returned NaN" in study.output
    assert "Traceback" not in study.output
    assert list(read_summary(study.directory)) == [("d", "subject10", "gabor")]
    assert [row["method"] for row in read_tsv(study.results / "notes.tsv")] == ["invalid"]
    assert "summary.tsv" not in study.clean("-n")
