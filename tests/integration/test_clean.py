"""`ferbench clean` keeps current results, asks for confirmation and distrusts copied results."""

import json
import os
import pty
import shutil
import subprocess

import pytest

from ferbench.fingerprints.files import hash_content
from support.small_study import CONFIG, PLUGIN, SmallStudy, create_finished_study, filter_by_prefix
from support.workflow_helpers import FERBENCH, read_rows, run_command, run_workflow, write_rows


def test_clean_removes_what_is_outdated_or_orphaned_and_nothing_else(study):
    assert "Removed 0 files" in study.clean("--plugin", "mine.py")
    user_files = {
        "d/subject10/mine/a.tsv",
        "d/subject10/mine/models/b.h5",
        "d/subject10/mine/classes.tsv",
    }
    for name in user_files:
        (study.results / name).write_text("my own")
    before = study.read_files()
    config = ["--configfile", "study.yaml", "--config", "methods=gabor"]
    listing = study.clean("-n", *config)
    assert "orphaned    results/d/subject10/mine/predictions.tsv" in listing
    assert "outdated    results/summary.tsv" in listing
    assert study.read_files() == before

    study.clean("--yes", *config)
    remaining = study.read_files()
    assert (
        filter_by_prefix(
            remaining, "d/subject10/mine/", "d/features/columns", "d/features/parts/columns"
        )
        == user_files
    )
    current = filter_by_prefix(before, "d/subject10/gabor/", "d/faces", "d/features/gabor")
    assert current and current <= set(remaining)
    assert "summary.tsv" not in remaining
    assert "give the study's --config" in study.clean(fails=True)
    assert not filter_by_prefix(study.dry_run(methods="gabor"), "align", "describe", "train")


def test_clean_detects_changed_data(study):
    write_rows(study.manifest, read_rows(study.manifest)[1:])
    listing = study.clean("-n", "--plugin", "mine.py")
    assert "outdated    results/d/features/gabor.h5" in listing
    assert listing.count("results/d/faces/") == 2


def test_clean_rejects_unknown_options_and_keeps_the_inputs_of_the_config(study):
    assert "--dry_run" in study.clean("--dry_run", fails=True)
    config = ["data=raw", "name=e", "aligner=none", "features={old: results/d/features/gabor.h5}"]
    listing = study.clean("-n", "--config", *config)
    assert "results/d/features/columns.h5" in listing
    assert "results/d/features/gabor.h5" not in listing


def test_clean_keeps_a_model_that_another_config_trained(study):
    variants = {"small": {"base": "gabor", "grid": {"C": [1]}}}
    run_workflow(study.directory, "models", **CONFIG | {"methods": "small", "variants": variants})
    files = study.read_files()
    assert "d/models/small.h5" in files
    assert "Removed 0 files" in study.clean("--yes")
    assert study.read_files() == files


@pytest.mark.slow
def test_clean_keeps_the_results_of_every_command_until_they_are_outdated(study):
    study.run()
    run_workflow(
        study.directory / "nested",
        "features",
        **CONFIG | {"data": "../raw", "results": "../results", "plugins": [], "methods": "lbp"},
    )
    study.run("results/d/sample10/gabor/predictions.tsv")
    study.run("--config", "methods=majority")
    study.run("--config", "methods=majority", "name=e")
    files = study.read_files()
    assert "Removed 0 files" in study.clean("--yes")
    assert study.read_files() == files

    write_rows(study.manifest, read_rows(study.manifest)[1:])
    listing = study.clean("-n")
    for name in ("d/features/lbp.h5", "d/sample10/folds", "e/subject10/majority/confusion"):
        assert f"outdated    results/{name}" in listing


@pytest.mark.slow
def test_clean_keeps_the_results_of_a_study_whose_data_is_unavailable(study):
    shutil.copytree(study.directory / "raw", study.directory / "drive")
    study.run("--config", "data=drive", "name=e")
    study.run()
    shutil.rmtree(study.directory / "drive")
    output = study.clean("--yes")
    assert "Removed 0 files" in output
    assert "unchecked" in output


@pytest.mark.slow
def test_clean_removes_nothing_without_confirmation(study):
    files, arguments = (
        study.read_files(),
        ["--configfile", "study.yaml", "--config", "methods=gabor"],
    )
    assert "add --yes" in study.clean(*arguments, fails=True)
    assert study.read_files() == files
    for answer in (b"n\n", b"y\n"):
        controller, terminal = pty.openpty()
        os.write(controller, answer)
        subprocess.run([*FERBENCH, "clean", *arguments], cwd=study.directory, stdin=terminal)
        os.close(controller)
        os.close(terminal)
        assert (study.read_files() == files) == (answer == b"n\n")


def test_plugin_of_copied_results_is_imported_only_when_named_or_run(study):
    marker, files = study.directory / "imported", study.read_files()
    study.plugin.write_text(PLUGIN + f"open({str(marker)!r}, 'w').close()")
    assert "--plugin" in study.clean("--yes")
    assert "--plugin" in run_command([*FERBENCH, "export"], study.directory, fails=True)
    assert not marker.exists()
    assert study.read_files() == files

    assert "outdated" in study.clean("-n", "--plugin", "mine.py")
    marker.unlink()
    study.dry_run()
    assert "outdated" in study.clean("-n")
    copy = SmallStudy(shutil.copytree(study.directory, study.directory.with_name("copy")))
    marker.unlink()
    assert "--plugin" in copy.clean("-n")
    assert not marker.exists()


@pytest.mark.slow
def test_received_or_damaged_record_deletes_nothing_outside_the_results(study):
    (study.results / "link").symlink_to(study.directory)
    outside = study.directory / "output.txt"
    names = ("../output.txt", str(outside), "link/output.txt")
    files = dict.fromkeys(names, hash_content(outside))
    records = study.results / ".fingerprints"
    (records / "other.json").write_text(
        json.dumps({"fingerprint": "", "files": files, "folders": []})
    )
    (records / "damaged.json").write_text("{")
    record = json.loads((records / "summarise.json").read_text())
    record["files"] |= files | {"tables/../../output.txt": hash_content(outside)}
    (records / "summarise.json").write_text(json.dumps(record))
    study.run(display_names={"gabor": "Gabor"})
    assert "Removed 0 files" in study.clean("--yes")
    assert outside.exists()


@pytest.mark.slow
def test_plugin_of_another_project_at_the_same_path_is_not_imported(study, tmp_path):
    study.run()
    received, marker = tmp_path / "received", tmp_path / "imported"
    received.mkdir()
    create_finished_study(received)
    (received / "mine.py").write_text(PLUGIN + f"open({str(marker)!r}, 'w').close()")
    shutil.copytree(received, study.directory, dirs_exist_ok=True)
    assert "--plugin" in study.clean("-n")
    assert not marker.exists()


@pytest.mark.slow
def test_failed_run_of_an_edited_config_orphans_nothing(study):
    study.run()
    (study.directory / "broken.py").write_text(
        PLUGIN.replace("clip.face", "clip.nose")
        .replace("mine", "broken")
        .replace('"columns"', '"rows"')
    )
    study.run(fails=True, plugins=["broken.py"], methods="broken")
    assert "Removed 0 files" in study.clean("--yes")


@pytest.mark.slow
def test_missing_feature_file_orphans_nothing(study):
    samples = [row["path"] for row in read_rows(study.manifest)]
    for name in "ab":
        write_rows(
            study.directory / f"{name}.csv",
            [{"sample": sample, "x": index} for index, sample in enumerate(samples)],
        )
    datasets = dict.fromkeys("ab", "raw")
    study.run(
        data=None, name=None, datasets=datasets, features={"net": "{dataset}.csv"}, methods="net"
    )
    (study.directory / "b.csv").unlink()
    output = study.clean("-n")
    assert "b/subject10/net cannot run now" in output
    assert "results/b/" not in output
    assert "summary.tsv" not in output


@pytest.mark.slow
def test_file_edited_during_the_prompt_is_kept(study):
    controller, terminal = pty.openpty()
    arguments = [*FERBENCH, "clean", "--configfile", "study.yaml", "--config", "methods=gabor"]
    with subprocess.Popen(
        arguments, cwd=study.directory, stdin=terminal, stdout=subprocess.PIPE
    ) as process:
        output = b""
        while b"Remove " not in output:
            output += (chunk := os.read(process.stdout.fileno(), 4096))
            assert chunk
        (study.results / "tables/datasets.tex").write_text("edited")
        os.write(controller, b"y\n")
        process.communicate()
    os.close(controller)
    os.close(terminal)
    assert [path.name for path in (study.results / "tables").iterdir()] == ["datasets.tex"]
