"""External predictions, and datasets without recordings."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from ferbench.cli import app
from ferbench.core.config import parse_config
from ferbench.core.errors import FerbenchError
from ferbench.evaluation.prediction_files import parse_class_scores
from ferbench.io.files import read_json, read_tsv
from ferbench.io.tables import Row
from ferbench.pipeline.study.study import Study
from support.small_study import REPORTING_JOBS, SmallStudy, get_rule_names
from support.workflow_helpers import read_summary, write_rows

CLASSES = ("anger", "fear", "very sad")
SAMPLES = [
    {
        "sample": f"{subject_index}-{code}",
        "subject": f"p{subject_index}",
        "label": label,
        "fold": subject_index % 3,
    }
    for subject_index in range(6)
    for code, label in enumerate(CLASSES)
]


def make_predictions(**changes):
    """Return rows that are correct except for the first, to which `changes` apply.

    The folds are the manifest's, under different names.
    """
    rows = [
        {
            "sample": entry["sample"],
            "fold": entry["fold"] + 1,
            "label": entry["label"],
            "predicted": entry["label"],
        }
        for entry in SAMPLES
    ]
    rows[0] |= {"predicted": "fear"} | changes
    return rows


def convert_to_logits(rows):
    return [
        {"sample": row["sample"]}
        | {
            f"Score {label.replace('anger', 'Angry')}": 1 if label == row["predicted"] else -1
            for label in CLASSES
        }
        for row in rows
    ]


def make_feature_rows(seed=0):
    rng = np.random.default_rng(seed)
    return [
        {"sample": entry["sample"]}
        | {
            f"f{i}": (5 if i == CLASSES.index(entry["label"]) else 0) + rng.normal()
            for i in range(6)
        }
        for entry in SAMPLES
    ]


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows("d.csv", SAMPLES)
    return tmp_path


def plan_jobs(**changes):
    config = {"data": "d.csv", "protocols": "given", "predictions": {"mine": "mine*.csv"}}
    return Study(parse_config(config | changes)).target("all")


def make_swapped_fold_predictions():
    rows = make_predictions()
    rows[0]["fold"], rows[3]["fold"] = rows[3]["fold"], rows[0]["fold"]
    return rows


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            make_predictions(sample="0-0.mp4"),
            r"Unknown samples: 1 row.*'0-0.mp4' .*row 2.*like '0-0'",
        ),
        (make_predictions()[1:], r"Missing samples: 1 of 18, all in fold 0, such as '0-0'"),
        (
            [*make_predictions(), make_predictions()[0]],
            r"Repeated samples.*row 20.*also in mine.csv, row 2\.",
        ),
        (make_swapped_fold_predictions(), r"Other folds: .*'0-0' is in fold 2 and '0-1' in fold 1"),
        ([r | {"fold": 1} for r in make_predictions()], r"files have 1 and the protocol has 3"),
        (make_predictions(label="fear"), r"Other labels.*'fear' there and 'anger' in the dataset"),
        (
            make_predictions(predicted=2),
            r"Unknown classes.*'2'. Write the names anger, fear, very sad",
        ),
        (make_predictions(fold=""), r"row 2 has no fold"),
        ([r | {"predicted": ""} for r in make_predictions()], r"Empty predictions: 18 rows"),
        (
            [r | {"score_0": 1, "score_1": 2} for r in make_predictions()],
            r"scores for 0, 1, but the class",
        ),
        (
            [entry | {"predicted": "fear"} for entry in convert_to_logits(make_predictions())],
            r"Scores that favour another class",
        ),
        ([{"sample": "0-0", "answer": "fear"}], r"no column 'predicted'"),
    ],
)
def test_mismatched_prediction_file_is_rejected_before_any_job(working_directory, rows, message):
    write_rows("mine.csv", rows)
    with pytest.raises(FerbenchError, match=message):
        plan_jobs()


def test_files_without_a_fold_column_are_one_fold_each(working_directory):
    for fold in (1, 2, 3):
        write_rows(
            f"mine{fold}.csv", convert_to_logits(r for r in make_predictions() if r["fold"] == fold)
        )
    assert "take_predictions" in {job.rule for job in plan_jobs()}
    with pytest.raises(FerbenchError, match="the files have 3 and the protocol has 6"):
        plan_jobs(protocols="subject10")


def test_predictions_for_training_samples_are_rejected(working_directory):
    write_rows(
        "d.csv", [entry | {"fold": "train" if entry["fold"] else "test"} for entry in SAMPLES]
    )
    write_rows("mine.csv", make_predictions())
    with pytest.raises(FerbenchError, match=r"Training samples.*12 rows, such as '1-0'"):
        plan_jobs()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"protocols": "given,loso"}, r"several protocols.*needs \{protocol\}"),
        ({"datasets": {"other": "d.csv"}}, r"several datasets.*needs \{dataset\}"),
        ({"predictions": {"mine": "no.csv"}}, "not at no.csv"),
        ({"predictions": {"mine": ["mine.csv", "no.csv"]}}, "not at no.csv"),
        ({"predictions": {"Gabor": "mine.csv"}}, "name 'Gabor' is taken"),
        ({"predictions": {}}, "has no recordings"),
        ({"predictions": {}, "methods": []}, "name at least one"),
    ],
)
def test_invalid_predictions_config_is_rejected(working_directory, changes, message):
    write_rows("mine.csv", make_predictions())
    with pytest.raises(FerbenchError, match=message):
        plan_jobs(**changes)


def parse_scores(*rows):
    table, problems = [Row((f"score_{i}", str(n)) for i, n in enumerate(r)) for r in rows], []
    for number, row in enumerate(table, 2):
        row.number = number
    return [
        [*class_scores.values()] for class_scores in parse_class_scores(table, problems)
    ], problems


@given(st.lists(st.floats(-30, 30), min_size=2, max_size=8), st.floats(200, 2000))
def test_every_form_of_scores_gives_the_same_probabilities(logits, shift):
    expected = np.exp(logits) / np.exp(logits).sum()
    for scores in (expected, 100 * expected, np.log(expected) - 1, np.add(logits, shift)):
        assert parse_scores(scores) == ([pytest.approx(expected, abs=1e-9)], [])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(0.5, 0.5), (0.9, 0.1), (9, 0.1)], "row 4: the scores are not probabilities"),
        ([(0.5, 0.2), (0.9, 0.9)], "do not sum to 1"),
        ([(1, 2), (math.nan, 2)], "row 3: 'nan' under 'score_0' is not a number"),
    ],
)
def test_ambiguous_scores_are_not_treated_as_logits(rows, message):
    assert message in "".join(parse_scores(*rows)[1])


def invoke_cli(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_score_command_uses_the_most_probable_class(working_directory):
    rows = zip(convert_to_logits(make_predictions()), SAMPLES, strict=True)
    write_rows("mine.csv", [row | {"label": sample["label"]} for row, sample in rows])
    assert "94.4" in invoke_cli("score", "mine.csv").output


def duplicate_first_row(rows, *targets):
    for target in targets:
        rows[target] = rows[0] | {"sample": rows[target]["sample"]}
    return rows


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        (make_feature_rows(), ""),
        (duplicate_first_row(make_feature_rows(), 3), "0-0: equal features of 1-0"),
        (duplicate_first_row(make_feature_rows(), 1), ""),
        (duplicate_first_row(make_feature_rows(), 3, 6, 9), ""),
        ([{"sample": entry["sample"], "a": i // 6, "b": 1} for i, entry in enumerate(SAMPLES)], ""),
        (make_feature_rows()[1:], "0-0: not in f.csv"),
    ],
)
def test_check_compares_the_rows_of_stored_features(working_directory, rows, problem):
    write_rows("f.csv", rows)
    result = invoke_cli("check", "d.csv", "--features", "f.csv")
    assert "no recording (18)" in result.output
    assert (problem or "No problems found.") in result.output
    assert result.exit_code == bool(problem)


def test_manifest_without_paths_requires_unique_sample_ids(working_directory):
    write_rows("d.csv", [*SAMPLES, SAMPLES[0], SAMPLES[1] | {"sample": ""}])
    with pytest.raises(FerbenchError, match=r"(?s)row 21: no sample.*'0-0' is also in row 2"):
        invoke_cli("check", "d.csv")


def test_misnamed_path_column_is_reported(working_directory):
    (working_directory / "a.png").touch()
    write_rows("d.csv", [entry | {"file": "a.png"} for entry in SAMPLES])
    with pytest.raises(FerbenchError, match="no column 'path'; rename 'file'"):
        invoke_cli("check", "d.csv")


@pytest.mark.slow
def test_study_with_only_feature_and_prediction_files(working_directory):
    write_rows("f.csv", duplicate_first_row(make_feature_rows(), 3))
    write_rows("plain.csv", make_predictions(predicted=""))
    for fold in (1, 2, 3):
        write_rows(
            f"net{fold}.csv", convert_to_logits(r for r in make_predictions() if r["fold"] == fold)
        )
    study = SmallStudy(working_directory)
    study.config = {"data": "d.csv", "protocols": "given", "features": {"stored": "f.csv"}}
    study.config |= {
        "methods": "stored",
        "predictions": {"plain": "plain.csv", "net": "net{fold}.csv"},
    }
    assert not get_rule_names(study.run()) & {"fetch_face_models", "align", "survey"}

    rows = {method: row for (_, _, method), row in read_summary(working_directory).items()}
    assert {method: r["elsewhere"] for method, r in rows.items()} == {
        "net": "true",
        "plain": "true",
        "stored": "false",
    }
    assert float(rows["net"]["accuracy"]) == pytest.approx(17 / 18, abs=1e-6)
    assert (rows["plain"]["n"], rows["plain"]["excluded"], rows["plain"]["leaked"]) == (
        "17",
        "1",
        "5",
    )
    assert "net (made elsewhere)" in study.output
    assert len(read_tsv(study.results / "comparisons.tsv")) == 3
    assert "net" in {row["method"] for row in read_tsv(study.results / "breakdowns.tsv")}
    first_row = read_tsv(study.results / "d/given/net/predictions.tsv")[0]
    assert float(first_row["score_fear"]) == pytest.approx(1 / (1 + 2 / math.e**2), abs=1e-5)
    assert [row["kind"] for row in read_tsv(study.results / "d/leaks.tsv")] == ["equal features"]
    assert "Removed 0 files" in study.clean()

    write_rows("plain.csv", make_predictions())
    assert study.run(methods=[]) == REPORTING_JOBS | {
        "list_samples/d",
        "take_predictions/d/given/plain",
        "score/d/given/plain",
    }
    study.clean("--yes")
    assert not (study.results / "d/given/stored").exists()
    assert (study.results / "d/given/net/confusion.tsv").exists()


@pytest.mark.slow
def test_official_split_uses_a_fallback_for_an_empty_prediction(working_directory):
    split_rows = [
        entry | {"fold": "", "split": "train" if entry["fold"] else "test"} for entry in SAMPLES
    ]
    write_rows("d.csv", [entry for entry in split_rows if entry["sample"] not in ("1-0", "1-2")])
    write_rows("mine.csv", [r for r in make_predictions(predicted="") if r["fold"] == 1])
    study = SmallStudy(working_directory)
    study.config = {"data": "d.csv", "methods": "mine", "predictions": {"mine": "mine.csv"}}
    study.run()
    directory = study.results / "d/official/mine"
    assert read_tsv(directory / "predictions.tsv")[0]["predicted"] == "fear"
    assert read_json(directory / "details.json")["guessed"] == ["0-0"]
    assert [row["n"] for row in read_summary(working_directory).values()] == ["6"]


def test_one_table_may_be_both_the_manifest_and_the_features(working_directory):
    rows = zip(SAMPLES, make_feature_rows(), strict=True)
    write_rows("d.csv", [sample | row for sample, row in rows])
    study = Study(parse_config({"data": "d.csv", "features": {"stored": "d.csv"}}))
    summarise = next(job for job in study.target("all") if job.rule == "summarise")
    assert [run["method"] for run in summarise.args["runs"]] == ["majority", "stored"]
    assert summarise.args["datasets"]["d"]["columns"] == []
