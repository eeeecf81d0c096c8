"""Studies submitted with `sbatch` to the single-node Slurm that `make test-cluster` starts."""

import os
import subprocess
import time

import pytest

from ferbench.datasets.simulator.demo import write_demo
from support.small_study import PLUGIN
from support.workflow_helpers import (
    ROOT,
    prepare_run_command,
    read_reproducible_files,
    run_workflow,
    write_grating_dataset,
)

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif("FERBENCH_TEST_SLURM" not in os.environ, reason="use make test-cluster"),
]

SLURM_OPTIONS = [
    *("--profile", ROOT / "config/profiles/slurm"),
    *("--slurm-status-command", "squeue"),
    *("--slurm-init-seconds-before-status-checks", "1"),
    *("--seconds-between-status-checks", "1"),
]


def query_squeue(*options):
    arguments = ["squeue", "--noheader", *options]
    return subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.splitlines()


def test_slurm_gives_the_local_results(tmp_path):
    write_demo(tmp_path / "raw", seed=0, people=3)
    config = {"data": tmp_path / "raw", "methods": ["motion_lbp_gabor", "bn_decision"]}
    run_workflow(tmp_path / "local", **config)
    run_workflow(tmp_path / "on slurm", *SLURM_OPTIONS, **config)
    assert read_reproducible_files(tmp_path / "on slurm") == read_reproducible_files(
        tmp_path / "local"
    )
    jobs = [arguments.split() for arguments in query_squeue("--states=all", "--format=%T %k")]
    assert {state for state, _ in jobs} == {"COMPLETED"}
    for rule in ("rule_align_wildcards", "rule_align_thermal", "rule_describe", "rule_train"):
        assert any(comment.startswith(rule) for _, comment in jobs)


def test_network_resources_are_passed_to_slurm(tmp_path):
    config = {"data": write_grating_dataset(tmp_path / "raw"), "name": "d", "aligner": "none"}
    config |= {"plugins": [ROOT / "tests/support/plain_network.py"], "methods": ["plain"]}
    run_workflow(tmp_path, "features", **config)
    run_workflow(tmp_path, "results/d/models/plain.h5", *SLURM_OPTIONS, **config, cores=8)
    job_lines = query_squeue("--states=all", "--format=%k %T %c %m %l")
    assert [arguments.split()[1:] for arguments in job_lines if "train_whole" in arguments] == [
        ["COMPLETED", "2", "321M", "7:00"]
    ]


def test_lock_is_held_while_jobs_of_a_killed_run_remain(tmp_path):
    config = {
        "data": write_grating_dataset(tmp_path / "raw"),
        "aligner": "none",
        "methods": ["majority"],
    }
    arguments = prepare_run_command(
        tmp_path, *SLURM_OPTIONS, "--slurm-logdir", "elsewhere", **config
    )
    process = subprocess.Popen(arguments, cwd=tmp_path)
    subprocess.run(["scontrol", "update", "PartitionName=test", "State=DOWN"], check=True)
    try:
        while len(query_squeue()) < 2:
            assert process.poll() is None
            time.sleep(0.2)
        process.kill()
        process.wait()
        assert "scancel" in run_workflow(tmp_path, fails=True, **config)
    finally:
        subprocess.run(["scancel", "--me"], check=True)
        subprocess.run(["scontrol", "update", "PartitionName=test", "State=UP"], check=True)
    assert "majority" in run_workflow(tmp_path, **config)


def test_failed_cluster_job_keeps_its_earlier_result(tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text(PLUGIN)
    config = {"data": write_grating_dataset(tmp_path / "raw"), "name": "d", "aligner": "none"}
    config |= {"plugins": [plugin], "methods": ["mine"]}
    run_workflow(tmp_path, "models", **config)
    model = tmp_path / "results/d/models/mine.h5"
    expected = model.read_bytes()
    plugin.write_text(PLUGIN.replace("NearestCentroid()", "NearestCentroid(metric='unknown')"))
    run_workflow(tmp_path, "features", **config)
    output = run_workflow(
        tmp_path, "models", *SLURM_OPTIONS, "--retries", "0", fails=True, **config
    )
    assert "train_whole/d/mine failed" in output
    assert model.read_bytes() == expected
