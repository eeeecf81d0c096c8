import re
import subprocess
import sys

import pytest
from PIL import Image
from scipy import stats

from ferbench.io.files import escape_cell, read_tsv
from ferbench.report import formatting
from ferbench.report.confusion import write_confusion
from ferbench.report.tables.summary import write_summary
from ferbench.report.terminal import format_summary
from support.study_builders import (
    SPECIAL_LABELS,
    add_dataset,
    add_run,
    make_balanced_samples,
    make_study,
    predict_correctly_if,
    predict_with_accuracy,
)


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path)


def write_and_read_table(study, name):
    write_summary(study)
    return read_tsv(study.root / f"{name}.tsv")


def misclassify_classes(samples, *classes):
    return predict_correctly_if(samples, lambda _, row: row["label"] not in classes)


def test_accuracy_is_pooled_and_exclusions_count_as_wrong(study):
    samples = [
        {"sample": f"{n:02}", "subject": "a" if n < 2 else "b", "label": "xy"[n % 2]}
        for n in range(16)
    ]
    add_dataset(study, "d", samples)
    add_run(study, "d", "m", predict_correctly_if(samples[:10], lambda index, _: index < 2))
    [row] = write_and_read_table(study, "summary")
    assert " ".join(row) == (
        "dataset protocol method n accuracy ci_low ci_high uar macro_f1 kappa discrepancy "
        "excluded accuracy_all aligner synthetic shares_subjects could_be_best leaked "
        "accuracy_without_leaks auc ece log_loss elsewhere"
    )
    assert (row["n"], row["accuracy"]) == ("10", "0.200000")
    assert (row["excluded"], row["accuracy_all"]) == ("6", "0.125000")
    assert (row["could_be_best"], row["leaked"], row["accuracy_without_leaks"]) == ("true", "0", "")
    assert "12.5" in format_summary(study.root)


def test_tables_do_not_depend_on_the_order_of_runs_or_rows(tmp_path):
    written = []
    for step in (1, -1):
        study, samples = (
            make_study(tmp_path / str(step)),
            make_balanced_samples(light=["dim", "lit"]),
        )
        add_dataset(study, "d", samples[::step], columns=["light"])
        for seed, method in [*enumerate("abc")][::step]:
            for protocol in ("subject10", "sample10", "subject10_seed1")[::step]:
                add_run(
                    study,
                    "d",
                    method,
                    predict_with_accuracy(samples, 0.7, seed + len(protocol)),
                    protocol,
                )
        write_summary(study)
        written.append({path.name: path.read_bytes() for path in study.root.glob("*.tsv")})
    assert written[0] == written[1]
    assert len(written[0]) == 8


def test_each_pair_is_compared_on_the_samples_that_both_have(study):
    samples = make_balanced_samples(12)
    add_dataset(study, "d", samples)
    add_run(study, "d", "whole", predict_correctly_if(samples, lambda index, _: index < 48))
    add_run(study, "d", "picky", misclassify_classes(samples[:48], "fear"))
    add_run(study, "d", "poor", misclassify_classes(samples, "fear", "anger"))
    rows = write_and_read_table(study, "comparisons")
    assert [(row["method"], row["other"], row["n"]) for row in rows] == [
        ("whole", "picky", "48"),
        ("whole", "poor", "72"),
        ("picky", "poor", "48"),
    ]
    assert float(rows[0]["p"]) == pytest.approx(2 / 2**8, abs=1e-6)
    # Of the 4,096 swaps, 32 reach that lead in this pair, and 16 more in whole against poor.
    assert float(rows[0]["p_adjusted"]) == pytest.approx(48 / 2**12, abs=1e-6)
    assert (rows[1]["subjects"], rows[1]["difference"]) == ("12", "0.000000")
    assert "n differs" in format_summary(study.root)


def get_best_candidates(study):
    return {
        row["method"]
        for row in write_and_read_table(study, "summary")
        if row["could_be_best"] == "true"
    }


def test_twelve_subjects_separate_methods_from_majority_baseline(study):
    samples = make_balanced_samples(12)
    add_dataset(study, "d", samples)
    for seed in range(19):
        add_run(study, "d", f"m{seed}", predict_with_accuracy(samples, 0.85, seed))
    add_run(study, "d", "majority", {row["sample"]: "fear" for row in samples})
    against = [
        row for row in write_and_read_table(study, "comparisons") if row["other"] == "majority"
    ]
    assert sum(float(row["p_adjusted"]) <= 0.05 for row in against) > 9
    assert "majority" not in get_best_candidates(study)
    assert len(get_best_candidates(study)) > 15
    assert re.search(r"must trail by about \d\d points", format_summary(study.root))


def test_no_method_is_ruled_out_above_one_that_could_be_best(study):
    samples = make_balanced_samples(12)
    add_dataset(study, "d", samples)
    add_run(study, "d", "first", misclassify_classes(samples))
    add_run(study, "d", "steady", misclassify_classes(samples, "fear"))
    add_run(study, "d", "poor", misclassify_classes(samples, "fear", "anger", "sadness"))
    add_run(
        study,
        "d",
        "glimpse",
        misclassify_classes(samples[:6], "fear", "anger", "sadness", "disgust"),
    )
    assert get_best_candidates(study) == {"first", "glimpse"}
    add_run(study, "d", "erratic", predict_correctly_if(samples, lambda index, _: index >= 18))
    assert get_best_candidates(study) == {"first", "steady", "erratic", "glimpse"}
    assert re.findall(r"^(\w+) \*", format_summary(study.root), re.MULTILINE) == [
        *("first", "steady", "erratic", "glimpse")
    ]


@pytest.mark.parametrize(("subjects", "kept"), [(1, {"a", "b"}), (5, {"a", "b"}), (6, {"a"})])
def test_underpowered_study_is_reported(study, subjects, kept):
    samples = make_balanced_samples(subjects)
    add_dataset(study, "d", samples)
    add_run(study, "d", "a", misclassify_classes(samples))
    add_run(study, "d", "b", misclassify_classes(samples, "fear", "anger", "sadness"))
    assert get_best_candidates(study) == kept
    assert ("too small to show any" in format_summary(study.root)) == (subjects < 6)


def test_only_cross_validation_widens_intervals_and_tests(study):
    samples = make_balanced_samples(60)
    add_dataset(study, "d", samples)
    for protocol in ("loso", "official"):
        add_run(study, "d", "a", predict_with_accuracy(samples, 0.6), protocol)
        add_run(study, "d", "b", predict_with_accuracy(samples, 0.5, 1), protocol)
    cross_validated, _, single, _ = (
        float(row["ci_high"]) - float(row["ci_low"])
        for row in write_and_read_table(study, "summary")
    )
    assert cross_validated / single == pytest.approx(2**0.5, abs=0.03)
    cross_validated, single = (
        float(row["p"]) for row in write_and_read_table(study, "comparisons")
    )
    assert cross_validated > single


def test_uf1_and_uar_come_from_counts_pooled_over_folds(study):
    cells = [("a", "x", "x"), ("a", "x", "x"), ("b", "x", "y"), ("b", "y", "y"), ("c", "z", "x")]
    samples = [{"sample": str(n), "subject": s, "label": a} for n, (s, a, _) in enumerate(cells)]
    add_dataset(study, "d", samples)
    add_run(study, "d", "m", {str(n): cell[2] for n, cell in enumerate(cells)}, "loso")
    [row] = write_and_read_table(study, "summary")
    assert (row["uar"], row["macro_f1"]) == (f"{(2 / 3 + 1) / 3:.6f}", f"{(2 / 3 + 2 / 3) / 3:.6f}")
    assert "UAR %  UF1 %" in format_summary(study.root)


def test_leaked_samples_give_a_second_score(study):
    samples = make_balanced_samples(4)
    add_dataset(study, "d", samples)
    predictions = predict_correctly_if(samples[1:], lambda index, _: index < 14)
    add_run(study, "d", "m", predictions, "official", leaked=[row["sample"] for row in samples[:6]])
    [row] = write_and_read_table(study, "summary")
    assert (row["n"], row["leaked"], row["accuracy_without_leaks"]) == ("23", "5", "0.500000")
    assert re.search(r"60\.9 .* 5 +50\.0\n(.*\n)*.*d/leaks.tsv", format_summary(study.root))


def test_subjects_that_are_one_person_are_one_unit(study):
    grouped = [row | {"group": f"p{n // 12}"} for n, row in enumerate(make_balanced_samples(12))]
    merged = [row | {"subject": row["group"]} for row in grouped]
    for name, samples in (("merged", merged), ("twins", grouped)):
        add_dataset(study, name, samples)
        add_run(study, name, "a", predict_correctly_if(samples, lambda index, _: index < 48))
        add_run(study, name, "b", predict_with_accuracy(samples, 0.3))
    for name in ("summary", "comparisons"):
        rows = [row | {"dataset": ""} for row in write_and_read_table(study, name)]
        assert rows[: len(rows) // 2] == rows[len(rows) // 2 :]
    assert rows[1]["subjects"] == "6"


def test_without_subjects_the_sample_is_the_unit(study):
    samples = [row | {"subject": ""} for row in make_balanced_samples(10, light=["dim", "lit"])]
    add_dataset(study, "d", samples, columns=["light"])
    for method, count in (("a", 40), ("b", 30)):
        predictions = predict_correctly_if(samples, lambda index, _, count=count: index < count)
        add_run(study, "d", method, predictions, "official").shares_subjects = None
    row, [pair] = (
        write_and_read_table(study, "summary")[0],
        write_and_read_table(study, "comparisons"),
    )
    wilson = stats.binomtest(40, 60).proportion_ci(method="wilson")
    assert (float(row["ci_low"]), float(row["ci_high"])) == pytest.approx(tuple(wilson), abs=1e-6)
    assert float(pair["p"]) == pytest.approx(2 / 2**10, abs=1e-6)
    assert row["shares_subjects"] == pair["shares_subjects"] == pair["subjects"] == ""
    assert {row["column"] for row in write_and_read_table(study, "breakdowns")} == {"light"}
    assert "d, official, mesh aligner (subjects unknown)" in format_summary(study.root)


@pytest.mark.parametrize(
    ("poses", "values"), [(["frontal", "turned"], ["frontal", "turned"]), (["frontal", ""], [])]
)
def test_results_are_broken_down_by_pose_if_it_varies(study, poses, values):
    samples = make_balanced_samples(4, pose=poses, yaw=["1", "40"])
    add_dataset(study, "d", samples)
    add_run(study, "d", "m", predict_with_accuracy(samples, 0.5))
    rows = [row for row in write_and_read_table(study, "breakdowns") if row["column"] != "subject"]
    assert [row["value"] for row in rows] == values


@pytest.mark.parametrize(
    ("missed", "verdict"),
    [
        ((), "fusion is better"),
        (("anger",), "no clear difference"),
        (("anger", "fear"), "fusion is worse"),
    ],
)
def test_fusion_is_compared_with_its_best_input(study, missed, verdict):
    samples = make_balanced_samples(12)
    add_dataset(study, "d", samples)
    study.methods["both"] = {"fuses": ["weak", "strong", "absent"]}
    add_run(study, "d", "weak", misclassify_classes(samples, "fear", "anger", "sadness"))
    add_run(study, "d", "strong", misclassify_classes(samples, "fear"))
    add_run(study, "d", "both", misclassify_classes(samples, *missed))
    [row] = write_and_read_table(study, "fusion")
    assert (row["other"], row["inputs"], row["verdict"]) == ("strong", "strong,weak", verdict)


def test_breakdowns_by_subject_and_by_column(study):
    samples = [
        row | {"remark": row["sample"]} for row in make_balanced_samples(4, glasses=["no", "=yes"])
    ]
    add_dataset(study, "d", samples, columns=["glasses", "remark"])
    add_run(study, "d", "m", predict_correctly_if(samples, lambda _, row: row["glasses"] == "no"))
    actual = {
        (row["column"], row["value"]): float(row["accuracy"])
        for row in write_and_read_table(study, "breakdowns")
    }
    assert actual == {("glasses", "no"): 1, ("glasses", "=yes"): 0} | {
        ("subject", f"s00{n}"): 1 - n % 2 for n in range(4)
    }
    assert "\t'=yes\t" in (study.root / "breakdowns.tsv").read_text()


def test_the_protocol_gap_and_repeats(study):
    samples = make_balanced_samples(12)
    add_dataset(study, "d", samples)
    add_run(study, "d", "m", misclassify_classes(samples), "sample10")
    add_run(study, "d", "m", misclassify_classes(samples, "fear", "anger", "sadness"))
    add_run(study, "d", "m", misclassify_classes(samples), "subject10_seed1")
    [gap], [repeat] = (
        write_and_read_table(study, "protocol_gap"),
        write_and_read_table(study, "repeats"),
    )
    assert (gap["protocol"], gap["other"], gap["difference"]) == (
        "sample10",
        "subject10",
        "0.500000",
    )
    assert (repeat["seeds"], repeat["mean"], repeat["sd"]) == ("2", "0.750000", "0.353553")
    assert "75.0 sd 35.4" in format_summary(study.root)


def test_aligners_are_compared_where_both_found_the_face(study):
    samples = make_balanced_samples(4)

    def add_alignment_columns(rows, error):
        cells = {"frames": 10, "align_ms": 20 * error, "jitter": 0.1}
        return [row | cells | {"landmark_error": 0.5 if n < 6 else error} for n, row in rows]

    excluded = [row["sample"] for row in samples[:6]]
    add_dataset(study, "a", add_alignment_columns(enumerate(samples), 0.02), fingerprint="f")
    kept = add_alignment_columns([*enumerate(samples)][6:], 0.03)
    add_dataset(study, "b", samples[:6] + kept, excluded, fingerprint="f", aligner="cascade")
    add_dataset(study, "unrelated", samples, aligner="none")
    add_run(study, "a", "m", predict_correctly_if(samples, lambda index, _: index >= 6))
    add_run(study, "b", "m", misclassify_classes(samples[6:], "fear"))
    names = (
        "aligner",
        "failures",
        "landmark_error",
        "ms_per_frame",
        "n",
        "accuracy",
        "accuracy_all",
    )
    assert [[row[name] for name in names] for row in write_and_read_table(study, "aligners")] == [
        ["mesh", "0", "0.020000", "0.040000", "18", "1.000000", "0.750000"],
        ["cascade", "6", "0.030000", "0.060000", "18", "0.833333", "0.625000"],
    ]


def test_terminal_summary_shows_every_warning(study):
    samples = make_balanced_samples(4)
    add_dataset(study, "bad", samples, stopped="No face in most samples.")
    notes = {
        "notes": ["Values are relative."],
        "not_run": {"x": "needs motion", "y": "needs motion"},
    }
    add_dataset(study, "d", samples, synthetic=True, **notes)
    add_run(study, "d", "m", misclassify_classes(samples), "loo")
    write_summary(study)
    text = format_summary(study.root)
    assert "d, loo, mesh aligner (synthetic, shares subjects)" in text
    assert "bad stopped: No face in most samples." in text
    assert "d: Values are relative." in text
    assert "d, not run (x, y): needs motion" in text


def test_confusion_files_keep_labels_as_text(tmp_path):
    samples = make_balanced_samples(3, SPECIAL_LABELS)
    predictions = misclassify_classes(samples, "<b>")
    rows = [row | {"predicted": predictions[row["sample"]]} for row in samples]
    write_confusion(rows, tmp_path / "marked", "$a^$", True, True)
    write_confusion(rows, tmp_path, "$a^$", False, False)
    corner = "actual / predicted (synthetic, shares subjects)"
    matrix = {row[corner]: row for row in read_tsv(tmp_path / "marked/confusion.tsv")}
    assert set(matrix) == set(SPECIAL_LABELS)
    assert (matrix["<b>"]["<b>"], matrix["<b>"]["=1+1"], matrix["=1+1"]["<b>"]) == ("0", "3", "0")
    assert (tmp_path / "confusion.tsv").read_text().count("'=1+1") == 2
    classes = {row["label"]: row for row in read_tsv(tmp_path / "classes.tsv")}
    assert (classes["=1+1"]["recall"], classes["=1+1"]["precision"]) == ("1.000000", "0.500000")
    with (
        Image.open(tmp_path / "confusion.png") as plain,
        Image.open(tmp_path / "marked/confusion.png") as with_warnings,
    ):
        assert with_warnings.height > plain.height


def test_number_formatting_is_stable_after_tsv_round_trip():
    for value in (0.1134999, 0.1135001, 0.8124996):
        assert formatting.format_number(value) == formatting.format_number(
            float(escape_cell(value))
        )
        assert formatting.format_percent(value) == formatting.format_percent(
            float(escape_cell(value))
        )


def test_ids_and_labels_stay_text(study):
    texts = ["007", "7", "NA", "null", "nan", "None"]
    samples = [{"sample": a + b, "subject": a, "label": b} for a in texts for b in texts]
    add_dataset(study, "d", samples)
    add_run(study, "d", "m", misclassify_classes(samples, "007"))
    actual = {row["value"]: row["accuracy"] for row in write_and_read_table(study, "breakdowns")}
    assert actual == dict.fromkeys(texts, "0.833333")


def test_short_jobs_do_not_load_pandas():
    modules = ("confusion", "terminal", "formatting", "results", "papers.runs")
    imports = ", ".join(f"ferbench.report.{name}" for name in modules)
    code = f"import sys, {imports}; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
