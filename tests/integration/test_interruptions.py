"""After SIGINT, SIGTERM or SIGKILL during any rule, the same command finishes the study."""

import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from ferbench.datasets.simulator.demo import write_demo
from ferbench.faces.aligners.mesh.weights import face_models
from support.workflow_helpers import (
    ROOT,
    prepare_run_command,
    read_reproducible_files,
    read_rows,
    run_command,
    write_grating_dataset,
    write_rows,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
]

SIGNALS = ["SIGINT", "SIGTERM", "SIGKILL"]
RULES = {
    name
    for path in (ROOT / "rules").glob("*.smk")
    for name in re.findall(r"^(?:rule|checkpoint) (\w+):", path.read_text(), re.MULTILINE)
}

# Loaded by every process of a run. The first job of each rule signals the whole process group,
# as a terminal or a scheduler does, just before it renames a file whose path has TRIGGER_TEXT.
SITECUSTOMIZE = """
import os, re, sys, time

def interrupt_once(event, arguments):
    if event != "os.rename" or os.environ["TRIGGER_TEXT"] not in str(arguments[1]):
        return
    if log := re.search(r"/results/logs/(\\w+)", os.readlink("/proc/self/fd/1")):
        try:
            os.mkdir(os.path.join(os.environ["INTERRUPTED_RULES"], log[1]))
        except FileExistsError:
            return
        os.killpg(0, int(os.environ["SIGNAL_NUMBER"]))
        time.sleep(60)

sys.addaudithook(interrupt_once)
"""
PLUGIN = """
from ferbench import Descriptor

def prepare_weights():
    pass

def compute_column_means(clip):
    return clip.face.mean(axis=0)

COLUMNS = Descriptor("columns", compute_column_means, prepare=prepare_weights)
"""
TARGETS = [
    *("all", "papers", "results/demo/models/majority.h5", "results/crops/features/geometry.h5"),
    *(f"results/demo/features/{name}.h5" for name in ("columns", "gabor_published", "thermal")),
]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """A config that reaches every rule but fetch_london, and its uninterrupted results."""
    directory = tmp_path_factory.mktemp("reference")
    write_demo(directory / "cascade", seed=1, people=4)
    write_demo(directory / "raw", seed=2, people=2)
    rows = [row for row in read_rows(directory / "raw/manifest.csv") if row["label"] < "e"]
    clips = [{key: row[key] for key in ("path", "subject", "label")} for row in rows]
    stills = [row | {"path": f"{row['path']}/09.jpg"} for row in clips]
    write_rows(
        directory / "clips.csv", [{"sample": row["path"], "predicted": "anger"} for row in rows]
    )
    (directory / "plugin.py").write_text(PLUGIN)
    config = {
        "datasets": {
            "demo": {"paper_tables": False},
            "clips": {"path": write_rows(directory / "raw/a.csv", clips), "aligner": "cascade"},
            "crops": {"path": write_rows(directory / "raw/b.csv", stills), "aligner": "cropped"},
        },
        "demo": {"people": 2},
        "cascade_data": directory / "cascade",
        "methods": ["majority"],
        "plugins": [directory / "plugin.py"],
        "predictions": {"external": directory / "{dataset}.csv"},
    }
    for name in ("clips", "crops"):
        config["datasets"][name]["paper_tables"] = False
    run_command(prepare_run_command(directory, *TARGETS, **config), directory)
    return config, directory


def restore_default_sigint():
    """A test run in the background inherits SIGINT as ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def run_until_complete(directory, arguments, signal_names, trigger_text, **environment):
    """Repeat a command that is interrupted once in each rule. Return the interrupted rules."""
    (site := directory / "site").mkdir(exist_ok=True)
    (site / "sitecustomize.py").write_text(SITECUSTOMIZE)
    (interrupted := directory / "interrupted").mkdir()
    environment |= {"PYTHONPATH": site, "INTERRUPTED_RULES": interrupted}
    environment["TRIGGER_TEXT"] = trigger_text
    for signal_name in itertools.cycle(signal_names):
        environment["SIGNAL_NUMBER"] = signal.Signals[signal_name].value
        rule_count = len(list(interrupted.iterdir()))
        process = subprocess.run(
            arguments,
            cwd=directory,
            env=os.environ | {name: str(value) for name, value in environment.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            preexec_fn=restore_default_sigint,
            timeout=300,
        )
        rules = {path.name for path in interrupted.iterdir()}
        assert bool(process.returncode) == (len(rules) > rule_count), process.stdout[-4000:]
        assert "changed outside ferbench" not in process.stdout
        if not process.returncode:
            return rules


def invalidate_records(directory):
    """Make every result outdated, as an upgrade does."""
    for path in (directory / "results/.fingerprints").rglob("*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"fingerprint": "outdated"}))


def assert_study_completes(directory, reference, signal_names, trigger_text):
    config, reference_directory = reference
    arguments = prepare_run_command(directory, *TARGETS, **config)
    rules = run_until_complete(directory, arguments, signal_names, trigger_text)
    assert rules == RULES - {"fetch_london"}
    assert read_reproducible_files(directory) == read_reproducible_files(reference_directory)
    assert not list(directory.glob("results/**/.partial-*"))
    assert not (directory / "results/_edited").exists()
    assert "Nothing to be done" in run_command(arguments, directory)


def test_first_run_completes_after_a_signal_before_each_rules_first_output(tmp_path, reference):
    assert_study_completes(tmp_path, reference, SIGNALS, "results/")


@pytest.mark.parametrize("signal_name", SIGNALS)
def test_rerun_completes_after_a_signal_before_each_rules_record(tmp_path, reference, signal_name):
    shutil.copytree(reference[1] / "results", tmp_path / "results")
    invalidate_records(tmp_path)
    assert_study_completes(tmp_path, reference, [signal_name], "results/.fingerprints/")


@pytest.mark.real
@pytest.mark.parametrize("signal_name", SIGNALS)
def test_london_download_completes_after_a_signal(tmp_path, real_data, signal_name):
    (cache := tmp_path / "cache/ferbench").mkdir(parents=True)
    (cache / "london").symlink_to(real_data / "london")
    config = {"data": "london", "methods": "majority", "face_models": face_models(None)}
    arguments = prepare_run_command(tmp_path, "results/.downloads/london", **config)
    rules = run_until_complete(
        tmp_path, arguments, [signal_name], "results/", XDG_CACHE_HOME=cache.parent
    )
    assert rules == {"fetch_london"}
    assert (tmp_path / "results/.downloads/london").exists()


# Snakemake's scheduler holds its lock while it finishes jobs.
SIGTERM_UNDER_LOCK = """
import signal
from snakemake.scheduling.job_scheduler import JobScheduler
from ferbench.cli import main

finish_jobs = JobScheduler._finish_jobs

def signal_and_finish_jobs(scheduler):
    assert scheduler._lock.locked()
    JobScheduler._finish_jobs = finish_jobs
    signal.raise_signal(signal.SIGTERM)
    finish_jobs(scheduler)

JobScheduler._finish_jobs = signal_and_finish_jobs
main()
"""


def test_sigterm_ends_a_run_whose_scheduler_holds_its_lock(tmp_path):
    config = {"data": write_grating_dataset(tmp_path / "raw", 2), "aligner": "none"}
    arguments = prepare_run_command(tmp_path, **config, methods="majority")
    interrupted = [sys.executable, "-c", SIGTERM_UNDER_LOCK, *arguments[1:]]
    assert "Traceback" not in run_command(interrupted, tmp_path, fails=True, timeout=60)
    assert not (tmp_path / "results/.lock").exists()
    assert "majority" in run_command(arguments, tmp_path)
