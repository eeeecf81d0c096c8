"""A replica of each dataset layout runs through the workflow, from raw files to tables."""

from pathlib import Path

import numpy as np
import pytest

from ferbench.io.files import read_json, read_tsv
from support import replicas
from support.workflow_helpers import read_summary, run_workflow

pytestmark = pytest.mark.slow

METHODS = {
    "ckplus": "motion_lbp_gabor",
    "mmi": "motion_lbp_gabor",
    "oulu": "motion_lbp_gabor",
    "oulu_dark": "motion_lbp_gabor",
    "oulu_cropped": "motion_lbp_gabor",
    "cremad": "motion_lbp_gabor",
    "ravdess": "motion_lbp_gabor",
    "nvie": "bn_thermal",
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The directory of one finished run on all replicas, and each dataset's ground truth."""
    directory = tmp_path_factory.mktemp("replicas")
    raw_directory = directory / "raw"
    two_labels = ("happiness", "sadness")
    oulu = replicas.write_oulu(
        raw_directory / "oulu", cameras=["VL"], lights=["Strong", "Dark"]
    ).samples
    cropped = replicas.write_oulu(
        raw_directory / "oulu_cropped", cameras=["NI"], lights=["Weak"], cropped=True
    )
    ground_truth = {
        "ckplus": replicas.write_ckplus(raw_directory / "ckplus").samples,
        "mmi": replicas.write_mmi(raw_directory / "mmi", labels=("anger", "surprise")).samples,
        "oulu": [recording for recording in oulu if recording.facts["light"] == "Strong"],
        "oulu_dark": [recording for recording in oulu if recording.facts["light"] == "Dark"],
        "oulu_cropped": cropped.samples,
        "cremad": replicas.write_cremad(
            raw_directory / "cremad", people=4, labels=two_labels, lfs_stubs=1
        ).samples,
        "ravdess": replicas.write_ravdess(raw_directory / "ravdess", labels=two_labels).samples,
        "nvie": replicas.write_nvie(raw_directory / "nvie", people=4).samples,
    }
    datasets = {name: {"path": raw_directory / name} for name in ground_truth}
    datasets["oulu_dark"] = {"path": ground_truth["oulu_dark"][0].path.parents[1]}
    datasets["oulu_cropped"]["aligner"] = "none"
    datasets["nvie"] = {
        "path": raw_directory / "nvie/manifest.csv",
        "ratings": raw_directory / "nvie/ratings.csv",
    }
    run_workflow(directory, datasets=datasets, methods=sorted(set(METHODS.values())))
    return directory, ground_truth


def read_rows_by_path(directory, name, table="samples.tsv"):
    raw_directory = Path(read_json(directory / "results" / name / "faces.json")["folder"])
    return {
        raw_directory / row["path"]: row for row in read_tsv(directory / "results" / name / table)
    }


@pytest.mark.parametrize("name", METHODS)
def test_every_sample_is_predicted_and_marked_synthetic(study, name):
    directory, ground_truth = study
    recordings = [recording for recording in ground_truth[name] if not recording.facts.get("stub")]
    scores = read_summary(directory)[name, "subject10", METHODS[name]]
    assert (int(scores["n"]), int(scores["excluded"])) == (
        len(recordings),
        len(ground_truth[name]) - len(recordings),
    )
    assert scores["synthetic"] == "true"

    results = directory / "results" / name / "subject10" / METHODS[name]
    predicted = {row["sample"]: row for row in read_tsv(results / "predictions.tsv")}
    samples = read_rows_by_path(directory, name)
    for recording in recordings:
        row = predicted[samples[recording.path]["sample"]]
        assert (row["subject"], row["label"]) == (recording.subject, recording.label)
        assert int(samples[recording.path]["frames"]) == recording.frames
    assert (results / "confusion.tsv").exists()


def test_ckplus_landmarks_are_close_to_the_ground_truth(study):
    directory, _ = study
    errors = [
        float(row["landmark_error"]) for row in read_rows_by_path(directory, "ckplus").values()
    ]
    assert np.mean(errors) < 0.05


def test_posed_expressions_are_classified_above_chance(study):
    """Average over datasets: one tiny dataset's score is sensitive to the selected C and gamma."""
    scores = read_summary(study[0])
    posed_datasets = ("ckplus", "mmi", "oulu", "oulu_dark", "oulu_cropped")
    kappas = [float(scores[name, "subject10", METHODS[name]]["kappa"]) for name in posed_datasets]
    assert np.mean(kappas) > 0.3


def test_mmi_view_rotation_interlacing_and_apex_are_detected(study):
    directory, ground_truth = study
    samples = read_rows_by_path(directory, "mmi")
    for recording in ground_truth["mmi"]:
        row = samples[recording.path]
        assert (row["view"] or "full") == recording.facts["view"]
        assert row["rotation"] in ("", str(recording.facts["rotation"]))
        # Anger has too little motion to show combing artefacts.
        assert row["deinterlace"] == "true" or recording.label == "anger"
        assert float(row["pixel_aspect"]) == pytest.approx(16 / 15, abs=0.01)
        assert abs(int(row["apex"]) - recording.apex) <= 2


def test_git_lfs_pointer_is_excluded_with_its_reason(study):
    directory, ground_truth = study
    excluded = read_rows_by_path(directory, "cremad", "excluded.tsv")
    assert "Git LFS" in excluded[ground_truth["cremad"][0].path]["reason"]
