"""After any change the results are correct, and only the affected jobs run."""

import os
import shutil
import sys

import cv2
import pytest

from ferbench.evaluation.fold_model import load_fold_model
from ferbench.io.files import read_tsv
from ferbench.predictor import Model
from support.small_study import REPORTING_JOBS, filter_by_prefix, get_rule_names
from support.workflow_helpers import (
    ROOT,
    make_grating,
    read_reproducible_files,
    read_rows,
    read_summary,
    run_command,
    run_workflow,
    write_grating_dataset,
    write_rows,
)

TRAINING_RULES = {"split", "train", "pool", "score", *REPORTING_JOBS}


def test_a_small_study_prints_its_stages_and_its_table(finished):
    output = (finished / "output.txt").read_text()
    assert len(output.splitlines()) <= 20
    assert output.index("Aligning: 3 of 3") < output.index("Training") < output.index("accuracy")
    assert "rule train:" in next(finished.glob(".snakemake/log/*")).read_text()


def test_display_names_and_a_reference_rebuild_only_the_tables_and_the_report(study):
    before, user_file = study.read_files(), study.results / "tables/edited.tex"
    user_file.write_text("mine")
    assert (
        study.run(display_names={"mine": "Ours", "d": "Stripes"}, reference="gabor")
        == REPORTING_JOBS
    )
    ranking = (study.results / "tables/d-subject10-ranking.tex").read_text()
    assert "Ours &" in ranking and "on Stripes" in ranking and "over gabor" in ranking
    assert study.read_files()["summary.tsv"] == before["summary.tsv"]
    assert user_file.read_text() == "mine"


def test_touching_copying_and_moving_recompute_nothing(study):
    """The `study` fixture has already copied the project directory."""
    for file in (*study.directory.glob("raw/**/*.pgm"), study.plugin):
        file.touch()
        file.chmod(0o444)
    shutil.move(study.directory / "raw", study.directory / "moved")
    shutil.rmtree(study.results / "d/faces")
    before = study.read_files()
    assert study.run(data="moved", shard_size=2, fold_batch=1) == set()
    assert "Nothing to be done" in study.output
    assert "accuracy" in study.output
    assert study.read_files() == before
    assert "orphaned    results/d/signatures/0.npz" in study.clean("-n")


def test_interpreter_alias_and_deleted_snakemake_metadata_recompute_nothing(study):
    python = f"{sys.executable}{sys.version_info.major}.{sys.version_info.minor}"
    arguments = [
        python,
        "-m",
        "snakemake",
        "-s",
        ROOT / "Snakefile",
        "--configfile",
        "study.yaml",
        "-n",
    ]
    assert "Nothing to be done" in run_command(arguments, study.directory)
    shutil.rmtree(study.directory / ".snakemake")
    assert "Nothing to be done" in run_command(arguments, study.directory)


def test_corrected_label_retrains_as_the_dry_run_predicts(study):
    shutil.rmtree(study.results / "d/faces")
    rows = read_rows(study.manifest)
    rows[0]["label"] = "fear"
    write_rows(study.manifest, rows[::-1])
    before, planned_jobs = study.read_files(), study.dry_run()
    assert study.output.count("reason: ") == len(planned_jobs) + 1
    assert study.read_files() == before
    assert study.run() == planned_jobs
    assert get_rule_names(planned_jobs) == {"list_samples", *TRAINING_RULES}


def test_frame_replaced_with_the_same_size_and_mtime_is_detected(study):
    frame = study.directory / "raw/p0/take1/1.pgm"
    stat_result = frame.stat()
    cv2.imwrite(str(frame), make_grating(2.0, 99))
    os.utime(frame, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))
    planned_jobs = study.dry_run()
    assert study.run() == planned_jobs
    assert (
        len(filter_by_prefix(planned_jobs, "align/"))
        == len(filter_by_prefix(planned_jobs, "describe/d/columns/"))
        == 1
    )
    assert study.matches_fresh_run()


def test_file_target_is_updated_without_snakemake_metadata(study):
    shutil.rmtree(study.directory / ".snakemake")
    assert "summarise" in study.dry_run("results/summary.tsv", seed=1)
    jobs = study.run("results/d/subject10/gabor/models/fold-0.h5", seed=1)
    assert jobs == {"split/d/subject10", "train/d/subject10/gabor/1of1", "pool/d/subject10/gabor"}
    assert "accuracy" not in study.output
    test_rows = [
        row for row in read_tsv(study.results / "d/subject10/folds.tsv") if row["fold"] == "0"
    ]
    model = load_fold_model(study.results / "d/subject10/gabor/models/fold-0.h5")
    assert test_rows
    assert not {row["sample"] for row in test_rows} & set(model.training_samples)


@pytest.mark.slow
def test_every_result_is_a_rule_output_and_a_valid_target(study):
    study.run("all", "papers", "models")
    listing = run_workflow(study.directory, "all", "papers", "models", "--summary", **study.config)
    outputs = tuple(
        arguments.split("\t")[0] for arguments in listing.splitlines() if "\t" in arguments
    )
    names = [f"results/{name}" for name in study.read_files()]
    assert names
    assert not [name for name in names if not name.startswith(outputs)]
    assert study.dry_run(*names) == set()
    for name, job in [
        (study.results / "summary.tsv", "summarise"),
        ("./results/fusion.tsv", "summarise"),
        ("results/tables/d-subject10-ranking.tex", "summarise"),
        ("results/papers/zhao2017/tables.tex", "write_papers"),
        ("results/d/subject10/mine/classes.tsv", "score/d/subject10/mine"),
        ("results/d/loso/lbp/predictions.tsv", "pool/d/loso/lbp"),
        ("results/d/models/gabor.h5", "train_whole/d/gabor"),
    ]:
        assert job in study.dry_run(name, seed=1)
    config_without_plugin = {**study.config, "plugins": [], "methods": "gabor"}
    output = run_workflow(
        study.directory,
        "results/d/subject10/mine/predictions.tsv",
        fails=True,
        **config_without_plugin,
    )
    assert "Unknown method 'mine'" in output


def test_deleted_result_is_recomputed_and_report_rejects_outdated_results(study):
    assert "out of date" in run_workflow(
        study.directory, "--report", "r.html", fails=True, **study.config, seed=1
    )
    (study.results / "d/subject10/mine/predictions.tsv").unlink()
    assert filter_by_prefix(study.dry_run(), "train") == {"train/d/subject10/mine/1of1"}


def test_forced_run_reuses_no_feature_row(study):
    cv2.imwrite(str(study.directory / "raw/p0/take1/1.pgm"), make_grating(2.0, 99))
    assert len(filter_by_prefix(study.dry_run("features", "-F"), "describe/d/columns")) == 2


@pytest.mark.slow
def test_pending_download_hides_no_other_pending_job(tmp_path):
    config = {"demo": {"people": 2}, "methods": ["majority"]}
    run_workflow(tmp_path, **config)
    (tmp_path / "results/.fingerprints/fetch_face_models.json").unlink()
    assert "rule summarise" in run_workflow(tmp_path, "-n", **config, seed=1)


@pytest.mark.slow
def test_two_plugins_may_share_a_filename(study):
    (study.directory / "other").mkdir()
    second_plugin = study.plugin.read_text().replace('COLUMNS = Descriptor("columns", columns)', "")
    (study.directory / "other/mine.py").write_text(second_plugin.replace('"mine"', '"second"'))
    study.run(plugins=["mine.py", "other/mine.py"], methods="second")
    assert list(read_summary(study.directory)) == [("d", "subject10", "second")]


@pytest.mark.slow
def test_results_written_from_another_directory_are_detected(study, tmp_path):
    config = study.config | {"data": study.manifest, "plugins": study.plugin, "seed": 1}
    before = read_reproducible_files(study.directory)
    run_workflow(tmp_path / "elsewhere", **config, results=study.results)
    assert read_reproducible_files(study.directory) != before
    assert get_rule_names(study.run()) == TRAINING_RULES
    assert read_reproducible_files(study.directory) == before


@pytest.mark.slow
def test_removing_or_adding_a_sample_realigns_one_shard(study):
    rows = read_rows(study.manifest)
    for manifest_rows in (rows[1:], rows):
        write_rows(study.manifest, manifest_rows)
        assert len(filter_by_prefix(study.run(), "align/")) == 1
        assert read_summary(study.directory)["d", "subject10", "gabor"]["n"] == str(
            len(manifest_rows)
        )


@pytest.mark.slow
def test_changed_settings_and_methods_rerun_only_dependent_jobs(study):
    jobs = study.run(methods=["gabor", "mine", "majority"])
    assert jobs - REPORTING_JOBS == {job for job in jobs if "/majority" in job} != set()

    jobs = study.run(descriptors={"gabor": {"scales": 2}})
    assert jobs - REPORTING_JOBS - {"list_samples/d"} == {job for job in jobs if "/gabor" in job}
    assert "describe/d/gabor/all" in jobs
    assert study.matches_fresh_run()

    assert get_rule_names(study.run(methods=["mine"])) == {"list_samples", *REPORTING_JOBS}
    assert list(read_summary(study.directory)) == [("d", "subject10", "mine")]
    assert (study.results / "d/subject10/gabor/predictions.tsv").exists()


@pytest.mark.slow
def test_new_data_under_the_same_name_replaces_the_results(study):
    other_manifest = write_grating_dataset(
        study.directory / "other", subject_count=3, seed=5, prefix="q"
    )
    study.run(data=other_manifest, methods=["gabor"])
    predictions = read_tsv(study.results / "d/subject10/gabor/predictions.tsv")
    assert {row["subject"] for row in predictions} == {"q0", "q1", "q2"}
    assert len(list(study.results.glob("d/subject10/gabor/models/*.h5"))) == 3
    assert study.matches_fresh_run()


@pytest.mark.slow
def test_one_target_preserves_the_results_of_the_others(study):
    user_files = [study.results / "d/subject10/gabor" / name for name in ("a.tsv", "models/b.tsv")]
    before = study.read_files()
    assert get_rule_names(study.run("models", methods=["gabor"])) == {"train_whole"}
    assert before.items() <= study.read_files().items()
    study.run("papers", methods=["gabor", "mine"])
    user_files.append(study.results / "papers/zhao2017/mine.tex")
    for file in user_files:
        file.write_text("my own")
    before = study.read_files()
    assert study.run() == set()

    write_rows(study.manifest, read_rows(study.manifest)[1:])
    study.run()
    retained_names = filter_by_prefix(before, "papers/", "d/models/")
    assert retained_names
    assert {name: study.read_files()[name] for name in retained_names} == {
        name: before[name] for name in retained_names
    }
    assert "papers" not in study.output
    study.run("models", "papers")
    assert Model(study.results / "d/models/gabor.h5").about["samples"] == 11
    assert [file.read_text() for file in user_files] == ["my own"] * 3


@pytest.mark.slow
def test_cores_shards_and_batches_change_no_result(study):
    config = study.config | {"results": "again/results", "shard_size": 2, "fold_batch": 1}
    run_workflow(study.directory, cores=1, **config)
    assert len(list(study.directory.glob("again/results/d/faces/*.h5"))) >= 6
    assert read_reproducible_files(study.directory / "again") == read_reproducible_files(
        study.directory
    )


@pytest.mark.slow
def test_demo_is_regenerated_only_when_its_config_changes(tmp_path):
    config = {"demo": {"people": 2}, "methods": ["majority"], "aligner": "given"}
    assert "Training: 4 of 4" in run_workflow(tmp_path, **config)
    assert "Nothing to be done" in run_workflow(tmp_path, **config)
    shutil.rmtree(tmp_path / "results/demo/raw")
    run_workflow(tmp_path, "results/summary.tsv", **config | {"demo": {"people": 3}})
    assert read_summary(tmp_path)["demo", "subject10", "majority"]["n"] == "18"
