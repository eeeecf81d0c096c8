"""The figures' sizes, texts and fonts."""

import re
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pypdfium2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import font_manager
from matplotlib.text import Text
from PIL import Image, ImageColor

from ferbench.report.confusion import write_confusion
from ferbench.report.figures import fonts, saving
from ferbench.report.figures.confusion import draw_confusion, get_cell_colours
from ferbench.report.figures.labels import measure_width, truncate_label
from ferbench.report.figures.style import COLUMN_STYLE, use_style
from ferbench.report.papers.figures import write_figure
from ferbench.report.tables.summary import write_summary
from ferbench.report.terminal import format_summary
from support.study_builders import (
    add_dataset,
    add_run,
    make_balanced_samples,
    make_study,
    predict_with_accuracy,
)

needs_cjk_font = pytest.mark.skipif(fonts.is_font_missing("愤か기"), reason="needs a CJK font")


@pytest.fixture
def without_cjk_fonts(monkeypatch):
    monkeypatch.setattr(fonts, "_find_cjk_fonts", dict)
    saving._log_missing_font_once.cache_clear()
    yield
    measure_width.cache_clear()


def write_matrix(directory, pairs):
    predictions = [{"label": label, "predicted": predicted} for label, predicted in pairs]
    write_confusion(predictions, directory, "My title", True, True)
    return directory / "confusion.pdf", directory / "confusion.png"


def read_pdf_text(path):
    with pypdfium2.PdfDocument(path) as document:
        return " ".join(document[0].get_textpage().get_text_range().split())


def test_the_confusion_figure_has_row_percent_and_counts_and_fits_a_column(tmp_path):
    pdf, png = write_matrix(tmp_path, [("a", "a")] * 5 + [("a", "b")] * 3 + [("b", "b")] * 2)
    text = read_pdf_text(pdf)
    assert re.search(r"62\.5 \(5\) 37\.5 \(3\).* 100\.0 \(2\)", text)
    assert "Synthetic" in text and "Shares subjects" in text and "My title" not in text
    assert b"/FontFile2" in pdf.read_bytes() and b"/Type3" not in pdf.read_bytes()
    with Image.open(png) as image:
        assert image.width / image.info["dpi"][0] == pytest.approx(3.25, abs=0.01)


def test_labels_are_not_parsed_as_mathtext(tmp_path):
    pdf, _ = write_matrix(tmp_path, [(r"$\bad{$", "$x^2$")])
    assert r"$\bad{$" in read_pdf_text(pdf) and "$x^2$" in read_pdf_text(pdf)


def test_the_users_matplotlibrc_and_the_date_change_no_byte(tmp_path, monkeypatch):
    expected = [path.read_bytes() for path in write_matrix(tmp_path, ["ab", "bb"])]
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    with matplotlib.rc_context({"savefig.bbox": "tight", "text.color": "red"}):
        assert [path.read_bytes() for path in write_matrix(tmp_path, ["ab", "bb"])] == expected


@pytest.mark.parametrize("class_count", [0, 1, 7, 20, 100])
@pytest.mark.parametrize("prefix", ["", "a very long label " * 5])
def test_no_text_leaves_the_confusion_figure(class_count, prefix):
    classes = [f"{prefix}{index}" for index in range(class_count)]
    figure = draw_confusion(np.eye(class_count, dtype=int), classes, ["A caution. " * 30])
    with use_style(COLUMN_STYLE):
        figure.draw_without_rendering()
        texts = [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]
        corners = np.vstack([text.get_window_extent().get_points() for text in texts])
    assert (corners >= 0).all() and (corners <= figure.bbox.size).all()


@needs_cjk_font
def test_cjk_characters_have_distinct_glyphs_and_no_type_3_font(tmp_path, caplog):
    """A font that lacks them draws the same box for all characters of a script."""
    for character in "愤怒いか기쁨":
        write_matrix(tmp_path / character, [(character, character)])
    for character in "기쁨":
        write_figure(lambda figure: figure.add_subplot(), [character], tmp_path / character, "p")
    assert len({path.read_bytes() for path in tmp_path.glob("*/*.png")}) == 8
    assert not any(b"/Type3" in path.read_bytes() for path in tmp_path.glob("*/*.pdf"))
    assert "fonts-noto-cjk" not in caplog.text


def test_a_font_installed_after_matplotlib_cached_its_list_is_found(tmp_path, monkeypatch):
    manager = font_manager.fontManager
    installed = shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/cmr10.ttf"), tmp_path)
    (damaged := tmp_path / "damaged.ttf").write_text("not a font")
    monkeypatch.setattr(manager, "ttflist", [e for e in manager.ttflist if e.name != "cmr10"])
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [str(damaged), str(installed)])
    monkeypatch.setattr(fonts, "CJK_FAMILIES", ("absent", "cmr10"))
    assert [*fonts._find_cjk_fonts.__wrapped__()] == ["cmr10"]


@pytest.mark.filterwarnings("error")
def test_without_a_cjk_font_figures_are_written_with_one_warning(
    tmp_path, without_cjk_fonts, caplog
):
    for name in "ab":
        assert all(path.exists() for path in write_matrix(tmp_path / name, ["喜怒"]))
    assert caplog.text.count("fonts-noto-cjk") == 1


@pytest.mark.parametrize(
    ("classes", "display_name", "expected"), [("喜怒", "M", 1), ("ab", "方法", 1), ("ab", "é", 0)]
)
def test_the_run_summary_names_a_missing_font_once(
    tmp_path, without_cjk_fonts, classes, display_name, expected
):
    study, samples = make_study(tmp_path), make_balanced_samples(3, [*classes])
    for dataset in ("first", "second"):
        add_dataset(study, dataset, samples)
        add_run(study, dataset, "m", predict_with_accuracy(samples, 1))
    study.display_names = {"m": display_name}
    write_summary(study)
    assert format_summary(study.root).count("fonts-noto-cjk") == expected


@settings(deadline=None)
@given(st.text("aW_ $\\é喜기\n\0", max_size=60), st.integers(25, 100))
def test_any_label_is_truncated_to_fit(label, max_width):
    with use_style(COLUMN_STYLE):
        assert measure_width(truncate_label(label, max_width)) <= max_width


def test_every_cell_has_a_contrast_of_four_and_a_half():
    def compute_luminance(colour):
        channels = np.array(ImageColor.getrgb(colour)) / 255
        linear = np.where(
            channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4
        )
        return linear @ [0.2126, 0.7152, 0.0722]

    for share in np.linspace(0, 1, 1001):
        dark, light = sorted(map(compute_luminance, get_cell_colours(share)))
        assert (light + 0.05) / (dark + 0.05) >= 4.5
