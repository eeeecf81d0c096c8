"""``results/tables`` and the confusion figures."""

import re
import shutil
import subprocess
from decimal import Decimal

import pypdfium2
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ferbench.core.config import parse_config
from ferbench.core.errors import FerbenchError
from ferbench.evaluation.statistics import adjust_holm
from ferbench.io.files import read_tsv
from ferbench.pipeline.study.study import Study
from ferbench.report import formatting
from ferbench.report.tables.summary import write_summary
from support.study_builders import (
    SPECIAL_LABELS,
    add_dataset,
    add_run,
    make_balanced_samples,
    make_study,
    predict_correctly_if,
    predict_with_accuracy,
)
from support.workflow_helpers import ROOT, run_workflow, write_rows

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
ACCURACY, MARKS = "Accuracy %", "Accuracy %: marks"


@pytest.fixture
def study(tmp_path):
    """Four methods on 20 subjects: top and twin are nearly equal, mid is worse, low far worse."""
    study, samples = make_study(tmp_path), make_balanced_samples(20, light=["dim", "lit"])
    add_dataset(study, "d", samples, columns=["light"])
    for method, is_correct in {
        "top": lambda index, row: index > 2,
        "twin": lambda index, row: index < 116,
        "mid": lambda index, row: row["label"] not in ("anger", "fear"),
        "low": lambda index, row: row["label"] == "fear" and row["light"] == "lit",
    }.items():
        add_run(
            study, "d", method, predict_correctly_if(samples, is_correct)
        ).protocol_summary = "its own folds"
    return study


def read_method_rows(study, name):
    rows = read_tsv(study.root / "tables" / f"{name}.tsv")
    return {row["Method"]: row for row in rows if row["Group"] != "note"}


def read_table_text(study, name):
    return (study.root / "tables" / name).read_text()


def extract_pdf_text(path):
    with pypdfium2.PdfDocument(path) as document:
        return " ".join(" ".join(page.get_textpage().get_text_range().split()) for page in document)


def compile_latex(directory, name):
    for _ in range(1 + (name == "paper")):
        command = ["pdflatex", "-halt-on-error", "-no-shell-escape", f"{name}.tex"]
        process = subprocess.run(
            command, cwd=directory, capture_output=True, stdin=subprocess.DEVNULL
        )
        assert not process.returncode, process.stdout[-1500:]
    assert not re.search(rb"Overfull|too large|undefined", process.stdout)
    return extract_pdf_text(directory / f"{name}.pdf")


def test_ranking_has_the_scores_and_significance_marks_of_the_summary(study):
    write_summary(study)
    ranking = read_method_rows(study, "d-subject10-ranking")
    assert [(name, row[ACCURACY], row[MARKS]) for name, row in ranking.items()] == [
        ("top", "97.5", "bold"),
        ("twin", "96.7", ""),
        ("mid", "66.7", "*"),
        ("low", "8.3", "*"),
    ]
    summary_rows = read_tsv(study.root / "summary.tsv")
    assert len(summary_rows) == 4
    for row in summary_rows:
        table_row = ranking[row["method"]]
        interval = formatting.format_interval(float(row["ci_low"]), float(row["ci_high"]))
        assert table_row[f"{ACCURACY}: 95% interval"] == interval
        assert ("*" in table_row[MARKS]) == (row["could_be_best"] == "false")
    latex = read_table_text(study, "d-subject10-ranking.tex")
    assert "protocol subject10 (its own folds), 120 test samples of 20 subjects" in latex
    assert r"\textbf{97.5}" in latex and r"\textbf{96.7}" not in latex
    assert "| top | **97.5** [" in read_table_text(study, "d-subject10-ranking.md")
    figure_text = extract_pdf_text(study.root / "tables/d-subject10-ranking.pdf")
    assert "top twin mid low 97.5 96.7 66.7* 8.3*" in figure_text


def test_a_reference_is_tested_against_each_other_method(study):
    study.reference, study.display_names = "mid", {"mid": "Middle (2017)", "d": "CK+"}
    write_summary(study)
    ranking = read_method_rows(study, "d-subject10-ranking")
    marks = {name: row[MARKS] for name, row in ranking.items()}
    assert marks == {"top": "bold △", "twin": "△", "Middle (2017)": "", "low": "▽"}
    assert (ranking["top"]["Gain"], ranking["low"]["Gain"]) == ("+30.8", "-58.3")
    assert "than Middle (2017)" in read_table_text(study, "datasets.md")
    assert read_method_rows(study, "datasets")["low"]["CK+, subject10: accuracy %: marks"] == "▽"
    assert {row["method"] for row in read_tsv(study.root / "summary.tsv")} >= {"mid"}


def test_p_values_against_a_reference_are_holm_adjusted(tmp_path):
    study, samples = make_study(tmp_path), make_balanced_samples(15)
    add_dataset(study, "d", samples)
    for seed, method in enumerate("abcd"):
        add_run(study, "d", method, predict_with_accuracy(samples, 0.6 + 0.07 * seed, seed))
    study.reference = "a"
    write_summary(study)
    pairs = read_tsv(tmp_path / "comparisons.tsv")
    raw_p_values = {
        ({row["method"], row["other"]} - {"a"}).pop(): float(row["p"])
        for row in pairs
        if "a" in (row["method"], row["other"])
    }
    ranking = read_method_rows(study, "d-subject10-ranking")
    displayed_p_values = [float(ranking[name]["p (Holm)"].lstrip("<")) for name in raw_p_values]
    assert displayed_p_values == pytest.approx(adjust_holm([*raw_p_values.values()]), abs=0.001)
    assert displayed_p_values != pytest.approx([*raw_p_values.values()], abs=0.001)


def test_classes_and_breakdowns_are_scored_and_marked_column_by_column(study):
    write_summary(study)
    recall, light = (
        read_method_rows(study, "d-subject10-recall"),
        read_method_rows(study, "d-subject10-by-light"),
    )
    mid = recall["mid"]
    assert (mid["anger"], mid["anger: marks"]) == ("0.0", "*")
    assert (mid["disgust"], mid["disgust: marks"]) == ("100.0", "bold")
    assert (recall["low"]["fear"], recall["Samples"]["fear"]) == ("50.0", "20")
    assert (light["low"]["dim"], light["low"]["lit"]) == ("0.0", "16.7")
    assert read_method_rows(study, "d-subject10-by-subject")["top"]["s000"] == "50.0"


def test_warnings_appear_in_every_table_and_figure(tmp_path):
    study, samples = make_study(tmp_path), make_balanced_samples(6, light=["dim", "lit"])
    add_dataset(
        study,
        "d",
        samples,
        synthetic=True,
        columns=["light"],
        notes=[formatting.RELATIVE_INTENSITY_NOTE],
    )
    add_run(study, "d", "theirs", predict_with_accuracy(samples, 1), "sample10").elsewhere = True
    add_run(
        study, "d", "ours", predict_with_accuracy(samples[3:], 0.5), "sample10", leaked=["s001/0"]
    )
    write_summary(study)
    files = [
        path
        for path in (tmp_path / "tables").iterdir()
        if path.suffix != ".png" and path.stem != "README"
    ]
    assert len(files) == 18
    for file in files:
        content = (extract_pdf_text(file) if file.suffix == ".pdf" else file.read_text()).lower()
        for warning in ("synthetic", "shares subjects", "relative", "1 leaked", "made elsewhere"):
            assert warning in content, file.name
    ranking = read_method_rows(study, "d-sample10-ranking")
    assert [row["Method: marks"] for row in ranking.values()] == ["†", "‡"]


def test_one_method_without_subjects_has_no_winner_and_no_subject_figure(tmp_path):
    study, samples = (
        make_study(tmp_path),
        [row | {"subject": ""} for row in make_balanced_samples(3)],
    )
    add_dataset(study, "d", samples)
    add_run(study, "d", "m", predict_with_accuracy(samples, 1), "official")
    study.reference = "absent"
    write_summary(study)
    assert not [*tmp_path.glob("tables/*subject*")]
    markdown = read_table_text(study, "d-official-ranking.md")
    assert "| m | 100.0 [" in markdown and "(subjects unknown)" in markdown
    assert "absent has no result here" in markdown


def test_output_files_are_deterministic(study):
    snapshots = []
    for _ in range(2):
        write_summary(study)
        snapshots.append({file.name: file.read_bytes() for file in study.root.glob("tables/*")})
        study.runs.reverse()
    assert snapshots[0] == snapshots[1]
    assert {*re.findall(r"\]\((.*?)\)", read_table_text(study, "README.md")), "README.md"} == {
        *snapshots[0]
    }


@needs_latex
def test_special_characters_in_names_are_escaped(tmp_path):
    study, columns = make_study(tmp_path), ["../光", "../色", "Subject"]
    samples = make_balanced_samples(
        12, SPECIAL_LABELS, **dict.fromkeys(columns, ("[1]", r"\relax 100%"))
    )
    add_dataset(study, "d", samples, columns=columns)
    for seed, method in enumerate("ab"):
        add_run(study, "d", method, predict_with_accuracy(samples, 0.2 + 0.7 * seed, seed))
    study.display_names = {"a": r"\input{x} & $^", "b": "[5cm] =1+1\n#", "d": r"}\end{table}"}
    study.reference = "a"
    write_summary(study)
    pdf_text = compile_latex(tmp_path / "tables", "tables")
    assert r"\input{x} & $" in pdf_text and r"on }\end{table}:" in pdf_text and "[5cm]" in pdf_text
    assert len({file.name.lower() for file in tmp_path.glob("tables/*-by-*.tex")}) == 4
    assert r"\input{x} & $^" in extract_pdf_text(tmp_path / "tables/d-subject10-ranking.pdf")


@given(st.integers(0, 999))
def test_a_half_always_rounds_away_from_zero(tenths):
    expected = str(Decimal(tenths + 1).scaleb(-1))
    assert formatting.format_percent((tenths + 0.5) / 1000) == expected
    assert formatting.format_percentage_points(-(tenths + 0.5) / 1000) == f"-{expected}"
    assert (formatting.format_percent(5 / 8, 0), formatting.format_percent(7 / 8, 0)) == (
        "63",
        "88",
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"reference": "Gabr"}, "did you mean 'gabor'"),
        ({"reference": "lbp", "methods": "gabor"}, "not one of the study's methods"),
        ({"display_names": {"dmeo": "D"}}, "did you mean 'demo'"),
        ({"display_names": {"lbp": " "}}, "empty name"),
        ({"display_names": {"lbp": "gabor"}}, "would call both"),
    ],
)
def test_invalid_reference_or_display_name_is_rejected_before_any_job(tmp_path, config, message):
    with pytest.raises(FerbenchError, match=message):
        Study(parse_config(config | {"results": tmp_path / "results"}))


@pytest.mark.slow
def test_external_predictions_support_display_names_and_reference(tmp_path):
    samples = [row | {"fold": row["subject"]} for row in make_balanced_samples(6)]
    write_rows(tmp_path / "d.csv", samples)
    for name, accuracy in (("old", 0.2), ("new", 1)):
        predictions = predict_with_accuracy(samples, accuracy)
        write_rows(
            tmp_path / f"{name}.csv",
            [row | {"predicted": predictions[row["sample"]]} for row in samples],
        )
    config = {
        "predictions": {"old": "old.csv", "new": "new.csv"},
        "methods": [],
        "reference": "old",
    }
    run_workflow(tmp_path, data="d.csv", protocols="given", display_names={"new": "Ours"}, **config)
    markdown = (tmp_path / "results/tables/d-given-ranking.md").read_text()
    assert "| Ours† | **100.0**" in markdown and "over old" in markdown
    assert "made elsewhere" in extract_pdf_text(tmp_path / "results/d/given/new/confusion.pdf")


@pytest.mark.slow
@needs_latex
def test_latex_example_in_the_manual_compiles(tmp_path):
    page = (ROOT / "docs/tables.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.S))
    (tmp_path / "paper.tex").write_text(blocks["latex"])
    run_workflow(tmp_path, **yaml.safe_load(blocks["yaml"]), demo={"people": 4})
    pdf_text = compile_latex(tmp_path, "paper")
    assert "Table 1 ranks" in pdf_text and "on Simulated faces (synthetic)" in pdf_text
    assert "points of accuracy over LBP-TOP" in pdf_text
