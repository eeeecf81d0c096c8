"""Complete studies on real faces."""

import numpy as np
import pytest

from support.workflow_helpers import read_summary, run_workflow

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_gabor_accuracy_on_london(tmp_path, real_data):
    """Average five seeds: the fold assignment changes one run's score by about 3 images."""
    run_workflow(tmp_path, data=real_data / "london", methods="gabor", repeats=5)
    rows = read_summary(tmp_path).values()
    assert [(row["n"], row["synthetic"]) for row in rows] == [("204", "false")] * 5
    assert np.mean([float(row["accuracy"]) for row in rows]) >= 0.85


def test_accuracy_on_cmu_stills_and_pairs(tmp_path, real_data):
    datasets = {name: real_data / f"cmu-faces/{name}.csv" for name in ("stills", "pairs")}
    motion_methods = ["motion_lbp_gabor", "bn_visible", "svm_visible"]
    run_workflow(tmp_path, datasets=datasets, methods=["gabor", *motion_methods])
    rows = {(dataset, method): row for (dataset, _, method), row in read_summary(tmp_path).items()}
    assert int(rows["stills", "gabor"]["n"]) >= 156
    assert float(rows["stills", "gabor"]["accuracy"]) >= 0.42
    assert ("stills", "motion_lbp_gabor") not in rows
    for method in motion_methods:
        assert float(rows["pairs", method]["ci_low"]) > 1 / 3
