import json

import pytest
import typer
from typer.testing import CliRunner

from ferbench.cli.score import score
from ferbench.core.errors import FerbenchError
from ferbench.io.files import read_tsv
from ferbench.report.confusion import write_confusion
from ferbench.report.tables.summary import write_summary
from support.study_builders import (
    SPECIAL_LABELS,
    add_dataset,
    add_run,
    make_balanced_samples,
    make_study,
    predict_with_accuracy,
)

HEADER = "sample,subject,fold,label,predicted\n"
ROWS = "a,007,1,happy,happy\nb,007,1,sad,sad\nc,8,2,happy,sad\nd,NA,2,sad,sad\n"


def run_score(*arguments):
    app = typer.Typer()
    app.command()(score)
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout


@pytest.fixture
def save_file(tmp_path):
    def save(text, name="mine.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


def get_scores(*paths, index=0):
    return json.loads(run_score(*paths, "--json"))["methods"][index]


def test_native_predictions_score_as_in_summary(tmp_path):
    study, samples = make_study(tmp_path), make_balanced_samples(10, SPECIAL_LABELS, group="abcde")
    add_dataset(study, "d", samples, synthetic=True)
    method_run = add_run(study, "d", "m", predict_with_accuracy(samples, 0.7))
    write_confusion(method_run.predictions, method_run.folder, "m", True, False)
    write_summary(study)
    text = run_score(method_run.folder / "predictions.tsv", "--out", tmp_path / "out")
    [expected], [scored] = read_tsv(tmp_path / "summary.tsv"), read_tsv(tmp_path / "out/scores.tsv")
    common = expected.keys() & scored.keys()
    assert len(common) == 14
    assert {key: scored[key] for key in common} == {key: expected[key] for key in common}
    assert read_tsv(tmp_path / "out/confusion.tsv") == read_tsv(method_run.folder / "confusion.tsv")
    assert "(synthetic)" in text
    assert "The 10 folds share none of the 10 subjects." in text


def test_a_mean_over_folds_is_named_as_such(save_file):
    rows = [f"{n},a,1,x,x" for n in range(2)] + [f"{n},b,2,x,y" for n in range(2, 10)]
    path = save_file(HEADER + "\n".join(rows))
    assert get_scores(path)["accuracy"] == 0.2
    assert "the mean over folds is 50.0%" in run_score(path)
    assert "never a label, and so counted wrong: y" in run_score(path)


def test_folds_that_share_a_subject_are_marked(save_file):
    assert get_scores(save_file(HEADER + ROWS))["shares_subjects"] is False
    path = save_file(HEADER + ROWS + "e,007,2,sad,sad\n")
    assert get_scores(path)["shared_subjects"] == ["007"]
    assert "mine (shares subjects)" in run_score(path)


def test_other_spellings_give_the_same_scores(save_file):
    expected = get_scores(save_file(HEADER + ROWS))
    text = "\ufeffMy results\n\nFile; Participant ;Fold;y_true;Y Pred\n" + ROWS.replace(",", ";")
    assert (
        get_scores(
            save_file(text.replace("happy;", " Happiness ;").replace("a;007;1", "a;007;1.0"))
        )
        == expected
    )


def test_missing_columns_and_predictions_are_reported(save_file):
    path = save_file("label,predicted\n1,1.0\n2,2.0\n2,\n1,NaN\n")
    actual = get_scores(path)
    assert (actual["accuracy"], actual["excluded"], actual["accuracy_all"]) == (1, 2, 0.5)
    assert actual["shares_subjects"] is None
    assert 0 < actual["ci_low"] < actual["ci_high"] == 1
    assert "mine (subjects unknown)" in run_score(path)
    assert (
        "not checked for shared subjects: the file has no subject and no fold column"
        in run_score(path)
    )


def test_methods_are_compared_across_files_or_within_one(save_file):
    good = [f"{n},p{n},1,x,x" for n in range(7)]
    bad = [f"{n},p{n},1,x,{'y' if n else 'x'}" for n in range(8)]
    files = [
        save_file(HEADER + "\n".join(good), "good.csv"),
        save_file(HEADER + "\n".join(bad), "bad.csv"),
    ]
    joined = [f"good,{row}" for row in good] + [f"bad,{row}" for row in bad]
    for arguments in (files, [save_file("method," + HEADER + "\n".join(joined))]):
        [pair] = json.loads(run_score(*arguments, "--json"))["comparisons"]
        assert (pair["method"], pair["other"], pair["n"]) == ("good", "bad", 7)
        assert pair["p"] == pytest.approx(2 / 2**6)
        assert "good - bad" in run_score(*arguments)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,guess\na,a\n", "no column 'predicted'"),
        (
            HEADER + ROWS + "a,1,1,sad,sad\ne,,1,,sad\n",
            "(?s)row 6 repeats.*row 7 has no label.*no subject",
        ),
        ("label,predicted\nsad,0\nhappy,1\n", "same class names"),
        (
            "label,predicted\n" + "".join(f"sad,0.{n}1\n" for n in range(200)),
            "limit of 100 classes",
        ),
        ("label,predicted\nsad,\n", "'predicted' is empty"),
    ],
    ids=range(5),
)
def test_invalid_files_are_rejected(save_file, text, message):
    with pytest.raises(FerbenchError, match=message):
        run_score(save_file(text))


def test_files_with_conflicting_labels_are_rejected(save_file):
    other = save_file(HEADER + ROWS.replace("1,sad,sad", "1,happy,sad"), "other.csv")
    with pytest.raises(FerbenchError, match="'b' has the label 'sadness' in mine"):
        run_score(save_file(HEADER + ROWS), other)


def test_the_input_is_never_overwritten(save_file):
    path = save_file(HEADER + ROWS, "scores.tsv")
    with pytest.raises(FerbenchError, match="would replace"):
        run_score(path, "--out", path.parent)
    assert path.read_text() == HEADER + ROWS


def test_singleton_class_is_reported(save_file):
    assert "one sample only, perhaps misspelt: sda." in run_score(
        save_file(HEADER + ROWS + "e,8,3,sda,sad")
    )


def test_one_subject_under_two_spellings_does_not_pass_the_fold_check(save_file):
    rows = "a,{},1,happy,happy\nb,{},2,sad,sad\nc,x,3,sad,sad\n"
    with pytest.raises(FerbenchError, match=r"'S01' \(row 2\) and 's01' \(row 3\) differ only"):
        run_score(save_file(HEADER + rows.format("S01", "s01")))
    for spellings in (("2", "2.0"), ("007", "7"), ("ann lee", "ann  lee"), ("\u00e9", "e\u0301")):
        assert get_scores(save_file(HEADER + rows.format(*spellings)))["shares_subjects"] is True


def test_synthetic_flag_and_missing_values_are_parsed_as_in_manifest(save_file):
    table = "label,predicted,synthetic\nsad,sad,{}\nfear,fear,\nsad,-,\nfear,?,\n"
    scored = get_scores(save_file(table.format("Yes")))
    assert (scored["synthetic"], scored["n"], scored["excluded"]) == (True, 2, 2)
    with pytest.raises(FerbenchError, match="row 2: synthetic is 'partly'"):
        run_score(save_file(table.format("partly")))


def make_predictions_csv(
    accuracy, columns="sample,subject,fold", fold=lambda subject_index: subject_index % 10
):
    samples = make_balanced_samples(30)
    predictions = predict_with_accuracy(samples, accuracy, int(100 * accuracy))
    names = [*columns.split(","), "label", "predicted"]
    rows = (
        row | {"fold": fold(n // 6), "group": n % 2, "predicted": predictions[row["sample"]]}
        for n, row in enumerate(samples)
    )
    return "\n".join([",".join(names), *(",".join(str(row[n]) for n in names) for row in rows)])


def get_comparisons(*paths):
    return json.loads(run_score(*paths, "--json"))["comparisons"]


def test_a_fold_column_widens_intervals_and_tests(save_file):
    actual = []
    for columns in ("sample,subject,fold", "sample,subject"):
        paths = [save_file(make_predictions_csv(p, columns), f"{p}.csv") for p in (0.7, 0.5)]
        actual.append((-get_scores(paths[0])["ci_low"], get_comparisons(*paths)[0]["p"]))
        assert ("add a fold column" in run_score(*paths)) == ("fold" not in columns)
    assert all(cross_validated > single for cross_validated, single in zip(*actual, strict=True))


def test_external_group_column_is_ignored(save_file):
    assert get_scores(
        save_file(make_predictions_csv(0.7, "sample,subject,fold,group"))
    ) == get_scores(save_file(make_predictions_csv(0.7)))


def test_files_with_other_folds_are_compared_with_a_warning(save_file):
    mine = save_file(make_predictions_csv(0.7))
    renamed = save_file(
        make_predictions_csv(0.6, fold=lambda subject_index: "abcdefghij"[subject_index % 10]),
        "renamed.csv",
    )
    redrawn = save_file(
        make_predictions_csv(0.6, fold=lambda subject_index: subject_index // 3), "redrawn.csv"
    )
    silent = save_file(make_predictions_csv(0.6, "sample,subject"), "silent.csv")
    assert [row["same_folds"] for row in get_comparisons(mine, renamed, redrawn, silent)[:3]] == [
        *(True, False, None)
    ]
    assert "different training sets" in run_score(mine, redrawn)
    assert "different training sets" not in run_score(mine, renamed)


def test_files_without_subjects_are_compared_by_sample(save_file):
    paths = [save_file(make_predictions_csv(p, "sample"), f"{p}.csv") for p in (0.8, 0.5)]
    [pair] = get_comparisons(*paths)
    assert (pair["n"], pair["subjects"], pair["shares_subjects"]) == (180, None, None)
    assert pair["p"] < 0.001
    assert [get_scores(*paths, index=n)["could_be_best"] for n in (0, 1)] == [True, False]
    assert "take the sample as the unit" in run_score(*paths)
    assert get_comparisons(paths[0], save_file(make_predictions_csv(0.5)))[0]["subjects"] == 30


def test_a_short_file_does_not_shrink_the_other_comparisons(save_file):
    short = save_file("\n".join(make_predictions_csv(0.6).splitlines()[:13]), "short.csv")
    apart = save_file(HEADER + ROWS, "apart.csv")
    paths = (
        save_file(make_predictions_csv(0.7)),
        save_file(make_predictions_csv(0.5), "other.csv"),
        short,
        apart,
    )
    assert [row["n"] for row in get_comparisons(*paths)] == [180, 12, 12]
    assert "share no sample are not compared" in run_score(*paths)


def test_methods_are_named_after_their_column_or_file(save_file, tmp_path):
    study, samples = make_study(tmp_path), make_balanced_samples(30)
    add_dataset(study, "d", samples)
    paths = []
    for method, protocol in (("gabor", "loso"), ("lbp", "loso"), ("lbp", "subject10")):
        method_run = add_run(study, "d", method, predict_with_accuracy(samples, 0.7), protocol)
        write_confusion(method_run.predictions, method_run.folder, method, False, False)
        paths.append(method_run.folder / "predictions.tsv")
    for name in ("t1/cnn.csv", "t2/cnn.csv", "t2/svm.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        paths.append(save_file(make_predictions_csv(0.7), name))
    named = save_file(
        "model," + make_predictions_csv(0.7).replace("\n", "\nvit,"), "predictions.csv"
    )
    actual = json.loads(run_score(*paths, named, named, "--json"))["methods"]
    assert [row["method"] for row in actual] == [
        *("gabor", "loso/lbp", "subject10/lbp", "t1/cnn", "t2/cnn", "svm", "1/vit", "2/vit")
    ]


@pytest.mark.parametrize("codes", ["ANG DIS FEA HAP NEU SAD", "AN DI FE HA NE SA", "A D F H N S"])
@pytest.mark.parametrize("header", ["label,predicted", "predicted,label"])
def test_codes_and_full_names_are_the_same_classes(save_file, codes, header):
    names = ["anger", "disgust", "fear", "happiness", "neutral", "sadness"]
    actual = get_scores(
        save_file("\n".join([header, *map(",".join, zip(names, codes.split(), strict=True))]))
    )
    assert (actual["accuracy"], actual["classes"]) == (1, names)


def test_a_code_that_could_be_two_classes_is_not_guessed(save_file):
    path = save_file("label,predicted\nsadness,S\nsurprise,S\nfear,F\n")
    assert get_scores(path)["accuracy"] == pytest.approx(1 / 3)
    assert "Read as: f = fear." in run_score(path)
    assert "counted wrong: s." in run_score(path)
