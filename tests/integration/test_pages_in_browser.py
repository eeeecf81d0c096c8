"""report.html and faces.html, opened as local files in Chromium."""

import math
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from playwright.sync_api import expect, sync_playwright

from ferbench.io.files import read_tsv
from support.page_study import LONG_METHOD_NAME, write_pages

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH"),
]
OFFLINE_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
EXPAND_DETAILS_JS = "document.querySelectorAll('details').forEach(node => node.open = true)"
MIN_CONTRAST_JS = """() => {
  const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const light = (colours) => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data]
      .map(v => v / 255).map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) =>
    node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
  return Math.min(...[...document.querySelectorAll("body *")]
    .filter(node => node.checkVisibility() &&
      [...node.childNodes].some(child => child.nodeType === 3 && child.data.trim()))
    .map(node => light([getComputedStyle(node).color]) / light(behind(node)))
    .map(ratio => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_pages(
        tmp_path_factory.mktemp("my results #1"), tmp_path_factory.mktemp("raw")
    ).root


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS.split()
        )


@pytest.fixture
def visit(browser):
    """Open a local file. Teardown fails on any script error or request for a non-file URL."""
    failures, pages = [], []

    def open_page(file, state="", width=1200, scheme="light"):
        page = browser.new_page(viewport={"width": width, "height": 900}, color_scheme=scheme)
        page.on("pageerror", lambda error: failures.append(error))
        page.on(
            "request",
            lambda request: request.url.startswith("file:") or failures.append(request.url),
        )
        page.goto(file.as_uri() + state)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not failures


def read_predictions(root, method):
    return {
        row["sample"]: row for row in read_tsv(root / "own/subject10" / method / "predictions.tsv")
    }


def get_misclassified(root, method):
    return {
        sample
        for sample, row in read_predictions(root, method).items()
        if row["predicted"] != row["label"]
    }


def select_option(page, name, option):
    page.locator(f'[name="{name}"]').select_option(label=option)
    # Wait for the hashchange event, which renders the page again.
    page.evaluate("new Promise(done => setTimeout(done))")


def list_shown_samples(page):
    return page.locator("#samples h3").all_inner_texts()


def test_report_cell_links_to_its_samples_with_faces_and_scores(root, visit):
    page = visit(root / "report.html")
    page.locator("figure", has_text="good").first.get_by_role("link", name="1", exact=True).click()
    card = page.locator("#samples article")
    expect(card).to_have_count(1)
    row = read_predictions(root, "good")["s007/3"]
    confidence = f"{float(row['score_' + row['predicted']]):.0%}"
    expect(card).to_contain_text(
        f"s007/3subject s007label =1+1predicted {row['predicted']} {confidence}"
    )
    assert card.locator("img").evaluate("image => image.naturalWidth") == 208
    card.get_by_text("More").click()
    expect(card.locator("table").first.locator("tr")).to_have_count(6)


def test_every_explorer_cell_lists_its_samples(root, visit):
    page, rows = visit(root / "faces.html", "#method=bad"), read_predictions(root, "bad")
    cells = {(row["label"], row["predicted"]) for row in rows.values()}
    assert cells
    expect(page.locator("#matrix a")).to_have_count(len(cells))
    for cell in sorted(cells):
        link = page.get_by_title(" taken for ".join(cell), exact=True)
        link.click()
        expect(link).to_have_attribute("aria-current", "true")
        expected = {
            sample for sample, row in rows.items() if (row["label"], row["predicted"]) == cell
        }
        assert (set(list_shown_samples(page)), link.inner_text()) == (expected, str(len(expected)))


def test_explorer_filters_sorts_and_paginates(root, visit):
    page, samples = visit(root / "faces.html"), [*read_predictions(root, "good")]
    select_option(page, "show", "All tested samples")
    assert list_shown_samples(page) == samples[::-1][:60]
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#pages")).to_contain_text("Page 2 of 2")
    assert list_shown_samples(page) == samples[::-1][60:]
    select_option(page, "sort", "Least confident first")
    select_option(page, "by.<u>", "</script>")
    select_option(page, "label", "<b>")
    assert list_shown_samples(page) == [
        f"s{subject_index:03}/0" for subject_index in range(1, 20, 2)
    ]
    select_option(page, "by.subject", "s003")
    assert list_shown_samples(page) == ["s003/0"]
    page.go_back()
    expect(page.locator("#count")).to_contain_text("10 samples")
    page.locator("[name=sample]").fill("S01")
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_contain_text("5 samples")


def test_explorer_compares_methods(root, visit):
    page = visit(root / "faces.html", f"#method={LONG_METHOD_NAME}")
    select_option(page, "show", "Errors that another method avoids")
    select_option(page, "other", "bad")
    assert (
        set(list_shown_samples(page))
        == get_misclassified(root, LONG_METHOD_NAME) - get_misclassified(root, "bad")
        != set()
    )
    select_option(page, "show", "Errors that all methods share")
    assert list_shown_samples(page) == ["s007/3"]


def test_excluded_and_leaked_samples_are_shown(root, visit):
    page = visit(root / "faces.html", "#show=excluded")
    expect(page.locator("#samples")).to_contain_text("s000/0subject s000label <b>faces: no face")
    assert page.locator("#samples img").evaluate("image => image.naturalWidth") == 64
    select_option(page, "dataset", "broken")
    expect(page.locator("#count")).to_have_text("0 samples")
    page = visit(root / "faces.html", "#dataset=wild&show=leaked&sort=listed")
    cards = page.locator("#samples article")
    expect(cards).to_contain_text(["near copy: s000/0, label anger", "near copy: s000/1"])
    expect(cards.locator("img")).to_have_count(4)
    select_option(page, "show", "Copies that the audit found")
    expect(page.locator("#count")).to_contain_text("2 pairs")


def test_file_links_are_enabled_only_in_results_directory(root, visit, tmp_path):
    def get_linked_files(page):
        links = page.locator("a[href]").evaluate_all("links => links.map(link => link.href)")
        return {Path(unquote(urlparse(link).path)) for link in links}

    page = visit(root / "report.html")
    expect(page.get_by_role("link", name="Error explorer")).to_be_visible()
    expected = {*root.glob("tables/*"), *root.glob("*/*/*/confusion.*"), *root.glob("*.html")}
    assert get_linked_files(page) == expected
    copied_report = Path(shutil.copy(root / "report.html", tmp_path))
    page = visit(copied_report)
    assert get_linked_files(page) == {copied_report}
    expect(page.locator("nav").get_by_text("Error explorer")).to_be_hidden()


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("name", ["report.html", "faces.html"])
def test_text_has_sufficient_contrast_and_fits_a_phone_viewport(root, visit, name, scheme):
    page = visit(root / name, "#show=all", 360, scheme)
    page.evaluate(EXPAND_DETAILS_JS)
    # The minimum is infinite if the script matches no text node.
    assert 4.5 <= page.evaluate(MIN_CONTRAST_JS) < math.inf
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) < 128) == (scheme == "dark")


def test_method_name_stays_visible_when_scrolling_on_a_phone(root, visit):
    row = visit(root / "report.html", width=360).locator(".ranking tbody tr").nth(1)
    initial_x = row.locator("td").last.bounding_box()["x"]
    row.locator("td").last.scroll_into_view_if_needed()
    name, last_cell = row.locator("th").bounding_box(), row.locator("td").last.bounding_box()
    assert 0 < name["x"] < name["x"] + name["width"] < last_cell["x"] < 360 < initial_x


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler-utils")
def test_print_has_collapsed_sections_and_every_column(root, visit, tmp_path):
    page = visit(root / "report.html", width=700)  # A4 inside its margins
    page.emulate_media(media="print")
    right_edges_js = "tables => tables.map(table => table.getBoundingClientRect().right)"
    assert max(page.locator("table").evaluate_all(right_edges_js)) <= 700.5
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    text = subprocess.check_output(["pdftotext", tmp_path / "report.pdf", "-"], text=True)
    assert all(
        collapsed_text in text for collapsed_text in ("s029/5", "radius = 3", "name: <script>")
    )
