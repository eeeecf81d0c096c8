import re
import shutil
import subprocess
from collections import defaultdict

import pytest
import yaml
from markdown_it import MarkdownIt

from ferbench.core.config import parse_config
from ferbench.io.files import read_tsv
from ferbench.registry.catalogue import Registry
from ferbench.report.papers.runs import list_required_runs
from ferbench.report.papers.write import write_papers
from ferbench.report.tables.formats import Block, Table, as_latex, as_markdown
from support.study_builders import (
    SPECIAL_LABELS,
    add_clips,
    add_paper_runs,
    make_balanced_samples,
    make_published_samples,
    make_study,
    read_published_rows,
)

TABLES = {
    "wang2014": ["table1", "table2", "table3", "visible_ranking"],
    "zhao2017": [*(f"table{n}" for n in range(1, 10)), "protocol_gap"],
}
FIGURES = {"wang2014": [4, 5], "zhao2017": [5, 8, 9, 10]}


@pytest.fixture(scope="module")
def papers(tmp_path_factory):
    """CK+ and NVIE answer as published, Oulu lacks samples, MMI is synthetic; and a demo."""
    study = make_study(tmp_path_factory.mktemp("results"))
    timed = [row | {"frames": 10, "align_ms": 30} for row in make_published_samples("ckplus")]
    add_paper_runs(study, "ckplus", timed, published_as="ckplus")
    add_clips(study.datasets["ckplus"])
    add_paper_runs(
        study, "nvie", make_published_samples("nvie"), published_as="nvie", notes=["Relative."]
    )
    add_paper_runs(study, "oulu", make_published_samples("oulu")[3:], published_as="oulu")
    add_paper_runs(
        study, "dim", make_published_samples("oulu"), traits={"camera": "VL", "light": "Dark"}
    )
    add_paper_runs(study, "mmi", make_published_samples("mmi"), published_as="mmi", synthetic=True)
    lit = make_balanced_samples(6, SPECIAL_LABELS, illumination=["$a^$", "b"])
    add_paper_runs(study, "demo", lit, synthetic=True, columns=["illumination"])
    write_papers(study)
    return study.root / "papers"


def read_blocks(path):
    """A table's rows by heading and then by their first cell."""
    actual = defaultdict(dict)
    for row in read_tsv(path):
        group, first, *_ = row.values()
        actual[group][first] = row
    return actual


def compute_accuracy(papers, *run):
    rows = read_tsv(papers.parent.joinpath(*run, "predictions.tsv"))
    return 100 * sum(row["label"] == row["predicted"] for row in rows) / len(rows)


def assert_matrix_as_published(block, dataset, method):
    cells = [
        row
        for row in read_published_rows("confusion")
        if (row["dataset"], row["method"]) == (dataset, method)
    ]
    assert len(cells) >= 9
    assert [block[cell["actual"]][cell["predicted"]] for cell in cells] == [
        cell["count"] for cell in cells
    ]


@pytest.mark.parametrize(
    "paper", [row for row in read_published_rows("scores") if row["discrepancy"]]
)
def test_published_predictions_give_wangs_tables(papers, paper):
    table = read_blocks(papers / f"wang2014/{paper['source'].replace(' ', '')}.tsv")
    [block] = (rows for heading, rows in table.items() if paper["method"] in heading)
    assert_matrix_as_published(block, "nvie", paper["method"])
    assert block["Accuracy"]["Ours"] == block["Accuracy"]["Published"] == paper["accuracy_percent"]
    assert block["Accuracy"]["Verdict"] == block["Kappa"]["Verdict"] == "inside"
    for score in ("kappa", "discrepancy"):
        assert block[score.title()]["Published"] == paper[score]
        assert block[score.title()]["Difference"] in ("-0.001", "+0.000", "+0.001")
    variant = block[f"Our {paper['method']}: accuracy"]
    assert (
        variant["Ours"] == f"{compute_accuracy(papers, 'nvie', 'subject10', paper['method']):.2f}"
    )
    assert not variant["Published"]
    assert "nvie: Relative." in table["note"]


@pytest.mark.parametrize(
    ("number", "method", "printed", "difference"),
    [
        (2, "motion_lbp", "93.3 100.0 80.0 100.0 75.0 96.4 94.2", "+0.1"),
        (3, "gabor", "88.9 94.9 68.0 100.0 85.7 98.8 93.2", "+0.0"),
        (4, "motion_lbp_gabor", "93.3 100.0 88.0 100.0 85.7 96.4 95.8", "+0.0"),
    ],
)
def test_published_predictions_give_zhaos_tables(papers, number, method, printed, difference):
    table = read_blocks(papers / f"zhao2017/table{number}.tsv")
    del table["note"]
    assert [*table] == [
        "ckplus, mesh aligner: as published, loo (shares subjects)",
        "ckplus, mesh aligner: our crop and search, loo (shares subjects)",
        "ckplus, mesh aligner: ours, by subject, loso",
    ]
    block, *variants = table.values()
    assert_matrix_as_published(block, "ckplus", method)
    assert " ".join(row["Ours"] for row in block.values()) == printed
    assert block["Overall"]["Difference"] == difference
    assert {row["Verdict"] for row in block.values()} == {"inside"}
    assert [variant["Overall"]["Ours"] for variant in variants] == [
        f"{compute_accuracy(papers, 'ckplus', protocol, method):.1f}"
        for protocol in ("loo", "loso")
    ]


def test_verdicts(papers):
    def read_verdicts(name):
        actual = {row["Verdict"] for row in read_tsv(papers / f"zhao2017/{name}.tsv")}
        return {verdict for verdict in actual if verdict and not verdict.startswith("quoted: ")}

    assert read_verdicts("table6") == {"inside", "outside", "withheld: another protocol"}
    assert read_verdicts("table7") == {"withheld: synthetic"}
    assert read_verdicts("table8") == {"withheld: class counts differ"}
    assert "outside" in read_verdicts("figure8")
    assert "anger 77 against 80" in (papers / "zhao2017/table8.md").read_text()


def test_thirteen_quoted_results_are_rerun_and_others_have_a_reason(papers):
    quoted = [row for row in read_published_rows("scores") if row["quoted_from"]]
    assert (len(quoted), sum(bool(row["rerun_as"]) for row in quoted)) == (20, 13)
    folds = {"leave-one-subject-out": "loso", "20-fold": "sample20"}
    for entry in quoted:
        rows = read_tsv(papers / entry["paper"] / f"{entry['source'].replace(' ', '')}.tsv")
        shown = [
            row
            for row in rows
            if entry["quoted_from"] in [*row.values()][1]
            and float(row["Published"]) == float(entry["accuracy_percent"])
        ]
        if not (method := entry["rerun_as"]):
            assert [row["Verdict"] for row in shown] == [f"quoted: {entry['not_rerun']}"]
            assert entry["not_rerun"]
            continue
        quoted_run = folds.get(entry["protocol"], "sample10"), method
        if entry["dataset"] == "nvie":
            quoted_run = "subject10", f"{method}_published_halves"
        expected = [
            compute_accuracy(papers, entry["dataset"], *run)
            for run in (quoted_run, ("subject10", method))
        ]
        assert [float(row["Ours"]) for row in shown] == pytest.approx(expected, abs=0.051)


def test_each_illumination_has_a_separate_dataset(papers):
    table = read_blocks(papers / "zhao2017/figure10.tsv")
    assert [*table] == ["oulu, mesh aligner: strong light", "dim, mesh aligner: dark light", "note"]
    dark = table["dim, mesh aligner: dark light"]
    assert all(float(row["Ours"]) > 70 and not row["Published"] for row in dark.values())
    assert "figure10 (in part). oulu_weak: not run" in (papers / "README.md").read_text()


def test_rankings_and_curves_come_from_the_folds(papers):
    def read_rows(name):
        return read_blocks(papers / f"wang2014/{name}.tsv")["nvie, mesh aligner"]

    counts = {
        name: float(row["Among the best 50, mean"]) for name, row in read_rows("figure4").items()
    }
    assert counts["forehead"] == 0
    assert counts["mouth"] + counts["cheeks"] == 50
    assert [*read_rows("visible_ranking")][:2] == ["head motion: angle", "head motion: x"]
    assert read_rows("figure5")["15"]["SVM decision fusion"] == "71.0"


def test_every_table_and_figure_is_written_and_indexed(papers):
    links = set(re.findall(r"\]\((.+?)\)", (papers / "README.md").read_text()))
    assert links == {str(path.relative_to(papers)) for path in papers.glob("*/*")}
    for paper, names in TABLES.items():
        assert {f"{paper}/{n}.{form}" for n in names for form in ("tsv", "md", "tex")} <= links
        for number in FIGURES[paper]:
            assert (papers / paper / f"figure{number}.png").read_bytes().startswith(b"\x89PNG")
            assert (papers / paper / f"figure{number}.pdf").read_bytes().startswith(b"%PDF")


def test_the_demo_is_marked_and_has_no_published_number(papers):
    tables = [path for path in papers.glob("*/demo_*") if path.suffix in (".tsv", ".md", ".tex")]
    assert len(tables) == 3 * 15
    for path in tables:
        assert "synthetic" in path.read_text()
        assert not re.search("Published|quoted:|Verdict", path.read_text())
        assert "nothing here is compared with the paper" in path.read_text()
    assert not re.search(
        r"(^|\t)=", (papers / "zhao2017/demo_table2.tsv").read_text(), re.MULTILINE
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("paper", TABLES)
def test_the_latex_compiles(papers, paper, tmp_path):
    command = [
        "pdflatex",
        "-halt-on-error",
        "-interaction=nonstopmode",
        papers / paper / "tables.tex",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert result.returncode == 0, result.stdout
    assert "Float too large" not in result.stdout


def test_labels_stay_text_in_markdown_and_latex():
    labels = [*SPECIAL_LABELS, "_a_", "**b**", "[x](y)", "`c`", "&amp;"]
    table = Table("Caption", ["Label", "n"], [Block("", [[label, "1"] for label in labels])])
    tokens = MarkdownIt("commonmark").enable("table").parse(as_markdown(table))
    cells = [token.children for token in tokens if token.type == "inline"][3::2]
    assert ["".join(part.content for part in cell) for cell in cells] == labels
    assert {part.type for cell in cells for part in cell} == {"text"}
    for escaped in (r"\textless{}b\textgreater{}", r"a\_b \& 50\%", r"\$x\$"):
        assert escaped in as_latex(table)


def test_a_long_table_continues_in_another_float():
    latex = as_latex(
        Table("Long.", ["a"], [Block("", [[f"row{n}"] for n in range(100)])], ["End."])
    )
    assert re.findall(r"row(\d+)", latex) == [*map(str, range(100))]
    assert (latex.count(r"\begin{table}"), latex.count("End.")) == (3, 1)


def list_tables(directory):
    return {f"{path.parent.name[:4]}/{path.stem}" for path in directory.glob("papers/*/*.tsv")}


def test_missing_datasets_are_listed_once_and_second_aligner_gets_separate_files(tmp_path):
    study = make_study(tmp_path)
    add_paper_runs(study, "mmi", make_published_samples("mmi"), published_as="mmi")
    add_paper_runs(
        study, "mmi_c", make_published_samples("mmi"), published_as="mmi", aligner="cascade"
    )
    write_papers(study)
    assert "mmi_c, cascade aligner" in (tmp_path / "papers/zhao2017/mmi_c_table7.md").read_text()
    assert list_tables(tmp_path) == {
        *(f"zhao/{start}table{number}" for start in ("", "mmi_c_") for number in (1, 7)),
        "zhao/protocol_gap",
    }
    assert not any("not run" in path.read_text() for path in tmp_path.glob("papers/*/*.tsv"))
    index = (tmp_path / "papers/README.md").read_text()
    assert re.search(r"zhao2017/table4,.*CK\+: not run", index)
    settings = re.findall(r"datasets: \{.*", index)
    names = [name for line in settings for name in parse_config(yaml.safe_load(line)).datasets]
    assert sorted(names) == ["ckplus", "nvie", "oulu", "oulu_dark", "oulu_weak"]


@pytest.mark.parametrize("subjects", [True, False])
def test_paper_tables_option_writes_applicable_tables_for_stills(tmp_path, subjects):
    study = make_study(tmp_path)
    samples = [
        row | {"subject": row["subject"] if subjects else ""} for row in make_balanced_samples(6)
    ]
    required = {method for _, method in list_required_runs(None, False, {}, True, subjects)}
    not_run = {
        method: "needs sequences"
        for method in required
        if not method.startswith(("gabor", "boosted"))
    }
    add_paper_runs(study, "mine", samples, paper_tables=True, not_run=not_run)
    add_paper_runs(study, "unasked", make_balanced_samples(6))
    write_papers(study)
    assert list_tables(tmp_path) == {
        *(f"zhao/mine_table{number}" for number in (1, 3, "6-8")),
        "zhao/protocol_gap",
    }
    table = read_blocks(tmp_path / "papers/zhao2017/mine_table6-8.tsv")
    heading = "subject10" if subjects else "sample10 (subjects unknown)"
    assert [*table[f"mine, mesh aligner: all under {heading}"]] == [
        "boosted_lbp, after Shan et al. 2009"
    ]
    index = (tmp_path / "papers/README.md").read_text()
    [line] = (line for line in index.splitlines() if "needs sequences" in line)
    assert "wang2014/mine_table1," in line and "zhao2017/mine_table2," in line


@pytest.mark.parametrize("published_as", ["ckplus", "mmi", "oulu", "nvie", None])
@pytest.mark.parametrize("synthetic", [True, False])
def test_the_papers_ask_only_for_known_methods(published_as, synthetic):
    methods = {method for _, method in list_required_runs(published_as, synthetic, {})}
    assert methods
    assert methods <= set(Registry.from_builtins().methods)
