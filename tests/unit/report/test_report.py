import html
import json
import re

import pytest
import yaml

from ferbench.io.files import read_tsv, write_tsv
from ferbench.report.html import explorer
from ferbench.report.html.page import write_report
from ferbench.report.html.provenance import UsedComponents
from ferbench.report.tables.summary import write_summary
from support.page_study import (
    LEAK_COLUMNS,
    LONG_METHOD_NAME,
    MODALITIES,
    add_faces,
    make_fold_summary,
    write_pages,
)
from support.study_builders import (
    SPECIAL_LABELS,
    add_dataset,
    add_run,
    make_balanced_samples,
    make_study,
    predict_correctly_if,
    predict_with_accuracy,
)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_pages(tmp_path_factory.mktemp("results"), tmp_path_factory.mktemp("raw")).root


@pytest.fixture(scope="module")
def pages(root):
    return [(root / name).read_text() for name in ("report.html", "faces.html")]


def extract_text(page):
    body = re.sub(r"(?s)<script.*?</script>", "", page.partition("<body>")[2])
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def render_report_text(study, used=None):
    write_report(study, used)
    return extract_text((study.root / "report.html").read_text())


def parse_explorer_data(page):
    blocks = map(json.loads, re.findall(r'application/json.*?">(.*?)</script>', page))
    return {data["name"]: data for data in blocks}


def test_the_report_is_one_file_without_faces(pages):
    report = pages[0]
    assert not re.search(r"<img|<link|base64|url\(|src=|https?:", report)
    links = set(re.findall(r'href="(.*?)"', report))
    assert links
    assert links <= {f"#{name}" for name in re.findall(r'id="(.*?)"', report)}


def test_report_sections_appear_in_order(pages):
    expected_parts = [
        "broken stopped No face in <most> samples.",
        "own, subject10 synthetic Best method good leads with 99.2%",
        "Every other method is clearly not the best.",
        "good most often takes =1+1 for [\\end{table}|*# (1 of 20).",
        "Clearly better than every input: good.",
        "could not use 1 of 120 samples (no face). Not run: far.",
        "own, loo synthetic shares subjects",
        "The scores include 2 leaked test samples.",
        "For theirs: The predictions were made elsewhere",
        "A <em> note.",
        "theirs made elsewhere 51.3",
        "far: needs <q>",
        "Confusion matrices",
        "Learning curves",
        "fusion is better good bad 119 99.2 40.3 +58.8",
        "The gap between sample-wise and subject-wise folds",
        "By <u>",
        "own: 1 of 120 samples excluded",
        "align 1 12.3 100 99",
        "The synthetic dataset own has 120 samples of 20 subjects",
        "good (Doe 2020)",
        "shape, heat; on wild: alpha = 0.5",
        "shape radius = 3",
        "good epoch 6 in 2 folds; 3 in 1 fold",
        "name: <script>",
        "Unweighted average recall",
    ]
    text = extract_text(pages[0])
    offsets = [text.index(part) for part in expected_parts]
    assert offsets == sorted(offsets)


def test_user_text_is_escaped(pages):
    for page in pages:
        assert all(label in extract_text(page) for label in SPECIAL_LABELS)
        assert not re.search("<(u|s|em|q|most)>|<i>wild", page)
        assert page.count("<b>") == page.count("</b>")
        assert page.count("<script>") == 1
        assert page.count("<script") == page.count("</script>")


def test_ranking_shows_probability_metrics_of_methods_with_scores(root, pages):
    rows = read_tsv(root / "summary.tsv")
    row = next(row for row in rows if (row["dataset"], row["method"]) == ("wild", "good"))
    scores = " ".join(f"{float(row[name]):.3f}" for name in ("auc", "ece", "log_loss"))
    assert re.search(
        rf"AUC ECE Log loss .* {scores} 119 .* 0\.415 0\.062 119", extract_text(pages[0])
    )


def test_the_methods_paragraph_says_only_what_was_done(pages):
    paragraph = (
        extract_text(pages[0]).partition("paragraph to cite")[2].partition("Data and seeds")[0]
    )
    assert "The predictions of theirs were made outside ferbench" in paragraph
    assert f"{LONG_METHOD_NAME} and bad. Each was scaled" in paragraph
    assert "the scores include 2 leaked test samples" in paragraph
    assert not re.search("/home/me|note", paragraph)


def test_provenance_has_the_date_the_code_and_the_settings_in_effect(pages):
    config = yaml.safe_load(html.unescape(re.search("(?s)<pre>(.*)</pre>", pages[0])[1]))
    assert config == {"seed": 0, "name": "<script>", "methods": ["good", "bad", LONG_METHOD_NAME]}
    assert re.search(
        r"\d{4}-\d\d-\d\d \d\d:\d\d UTC .* source [0-9a-f]{12}", extract_text(pages[0])
    )


def test_faces_come_worst_first_and_are_bounded(pages):
    _, tracked, overlays, _ = (
        re.findall(r'alt="(.*?)"', section) for section in pages[1].split("<details")
    )
    assert (tracked[:2], len(tracked)) == (["s019/5", "s019/4"], 60)
    assert overlays == ["s002/0", "s001/0"]


def test_thumbnail_limit_keeps_misclassified_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(explorer, "MAX_THUMBNAILS", 2)
    study, samples = make_study(tmp_path), make_balanced_samples(2)
    add_faces(add_dataset(study, "d", samples, shards=["0"]), samples)
    add_run(study, "d", "m", predict_correctly_if(samples, lambda index, _: index not in (4, 9)))
    write_report(study)
    data = parse_explorer_data((tmp_path / "faces.html").read_text())["d"]
    assert [index for index, url in enumerate(data["thumbnails"]) if url] == [4, 9]
    assert "Only the 2 samples" in data["note"]


def test_a_tie_has_no_leader_and_no_faces_no_aligner(tmp_path):
    study, samples = make_study(tmp_path), make_balanced_samples(4)
    add_dataset(study, "d", samples, metric="uf1_uar")
    for name, wrong in (("a", 0), ("b", 1)):
        add_run(
            study,
            "d",
            name,
            predict_correctly_if(samples, lambda index, _, wrong=wrong: index != wrong),
        )
    text = render_report_text(study)
    assert "a and b tie at 95.8%. Either method could be the best." in text
    assert "The highest UAR is 95.8%, of a and b." in text
    assert not re.search("leads|Its faces|aligner,", text.partition("Comparisons Differences")[0])


def test_counts_of_one_use_singular_nouns(tmp_path):
    study, samples = make_study(tmp_path), make_balanced_samples(1, ["calm"])
    add_dataset(study, "d", samples)
    add_run(study, "d", "m", predict_with_accuracy(samples, 1))
    text = render_report_text(study)
    assert "1 sample of 1 subject in 1 class (calm)" in text
    assert "The method was m. It was scaled" in text
    assert not re.search(r"\b1 (samples|subjects|classes|methods|folds)|Each pair", text)


def test_each_camera_and_each_input_has_its_gain_with_the_p_of_the_table(tmp_path):
    study, samples = make_study(tmp_path), make_balanced_samples(20)
    add_dataset(study, "d", samples)
    weights = {"0": {"weights": {"shape": 0.5, "texture": 0.25, "heat": 0.25}}}
    for name, accuracy, descriptors in (
        ("seen", 0.7, ["shape"]),
        ("felt", 0.5, ["heat"]),
        ("both", 0.6, ["shape", "heat"]),
        ("all", 0.9, [*MODALITIES]),
    ):
        predictions = predict_correctly_if(
            samples, lambda index, _, share=accuracy: index * 7 % 120 < 120 * share
        )
        add_run(study, "d", name, predictions, folds=weights).descriptors = descriptors
    study.methods = {"both": {"fuses": ["seen", "felt"]}, "all": {"fuses": ["seen", "felt", "x"]}}
    write_summary(study)
    text = render_report_text(study, UsedComponents(MODALITIES))
    assert "Adding the thermal camera to the visible one gives -10.0 points in both;" in text
    assert "Adding the visible camera to the thermal one gives +10.0 points in both;" in text
    assert "all (with 25% of its weight on thermal) also uses both cameras." in text
    assert "both: -10.0 against seen, +10.0 against felt" in text
    pairs = {
        (row["method"], row["other"]): row["p"] for row in read_tsv(tmp_path / "comparisons.tsv")
    }
    assert f"both seen 120 60.0 70.0 -10.0 {float(pairs['seen', 'both']):.3f}" in text


def test_curve_marks_selected_epoch_and_tolerates_malformed_logs(tmp_path):
    study, samples = make_study(tmp_path), make_balanced_samples(2)
    add_dataset(study, "d", samples)
    diverged = [{"epoch": 1, "rate": 0.1, "loss": float("nan"), "phase": "warm"}]
    folds = {"0": make_fold_summary(6), "1": {"curve": diverged}, "2": {"curve": {"kept": [5]}}}
    add_run(study, "d", "net", predict_with_accuracy(samples, 1), folds=folds)
    write_report(study)
    charts = dict(
        re.findall(r'(?s)"(\w+) by epoch"(.*?)</svg>', (tmp_path / "report.html").read_text())
    )
    assert [*charts] == ["loss", "accuracy", "rate"]
    assert (charts["loss"].count("<polyline"), "nan" in charts["loss"]) == (2, False)
    # Epoch 6 of 1 to 11 is half-way along, and has the highest accuracy.
    assert re.findall(r'cx="(.*?)" cy="(.*?)"', charts["accuracy"]) == [("130.0", "0.0")]


def test_a_study_in_which_nothing_ran_says_why(tmp_path):
    study = make_study(tmp_path)
    dataset = add_dataset(study, "d", make_balanced_samples(2), stopped="The disk was full.")
    for file in dataset.folder.iterdir():
        file.unlink()
    write_report(study)
    assert "d stopped The disk was full." in extract_text((tmp_path / "report.html").read_text())


def test_a_manifest_may_have_its_own_quality_column(tmp_path):
    study, samples = make_study(tmp_path), make_balanced_samples(2, quality=["good", "poor"])
    dataset = add_dataset(study, "d", samples, columns=["quality"], shards=["0"])
    add_faces(dataset, samples[:1])
    add_run(study, "d", "m", predict_with_accuracy(samples, 1))
    write_report(study)
    assert "good 6 1 100.0" in extract_text((tmp_path / "report.html").read_text())
    assert 'alt="s000/0"' in (tmp_path / "faces.html").read_text()


def test_faces_page_renders_without_shards(tmp_path):
    study, samples = make_study(tmp_path), make_balanced_samples(2)
    add_dataset(study, "d", samples, shards=["0"], aligner="from_a_plugin")
    add_run(study, "d", "m", predict_correctly_if(samples, lambda index, _: index), "own_protocol")
    write_report(study)
    faces, report = ((tmp_path / f"{name}.html").read_text() for name in ("faces", "report"))
    assert "<img" not in faces
    assert "d/faces is no longer in the results" in faces
    assert parse_explorer_data(faces)["d"]["thumbnails"] == [""] * 12
    assert "aligned with from_a_plugin. It was evaluated with own_protocol." in report


def test_leaks_are_listed_and_both_scores_shown(tmp_path):
    study = make_study(tmp_path)
    samples = [
        row | {"subject": ""} for row in make_balanced_samples(50, pose=["frontal", "turned"])
    ]
    dataset = add_dataset(study, "d", samples)
    copy = {"kind": "equal file", "subject": "", "other_dataset": "d", "other_sample": "<x>"}
    leaks = [copy | {"sample": row["sample"], "similarity": 1.0} for row in samples[:250]]
    leaks.append({"kind": "subject spelling", "subject": "001", "other_subject": "1"})
    write_tsv(dataset.folder / "leaks.tsv", LEAK_COLUMNS.split(), leaks)
    predictions = predict_correctly_if(samples, lambda index, _: index < 270)
    leaked = [row["sample"] for row in samples[:250]]
    add_run(study, "d", "m", predictions, "official", leaked=leaked).shares_subjects = None
    write_report(study)
    text = extract_text((tmp_path / "report.html").read_text())
    assert re.search(r"m 90\.0 .* 300 250 40\.0", text)
    assert "d: equal file 250, subject spelling 1" in text
    assert (text.count("<x>"), text.count("subject spelling 001 1")) == (199, 1)
    assert "what belongs together stays on one side" in text
    assert "d, official subjects unknown" in text
    assert "300 samples of unknown subjects" in text
    assert "By pose" in text
    assert not re.search("By subject|doubled|None|nan\\b", text)
