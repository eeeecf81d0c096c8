"""The tutorial runs as written, and the manual's links resolve."""

import re
import shlex
import shutil

import platformdirs
import pytest

from support.workflow_helpers import FERBENCH, ROOT, read_summary, run_command

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("config/**/*.md")]
FILENAME_BY_LANGUAGE = {"yaml": "study.yaml", "python": "mine.py", "latex": "paper.tex"}


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def list_anchors(page):
    titles = re.findall(r"^#+ (.*)", read_prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_resolves_to_a_page_and_a_heading():
    broken_links, link_count = [], 0
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_prose(page)):
            link_count += 1
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append(f"{page.name}: {path}#{anchor}")
    assert link_count > 0
    assert not broken_links


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = list(ROOT.glob("docs/*.md"))
    assert pages
    assert not [page.name for page in pages if f"docs/{page.name}" not in readme]


def test_manual_contains_the_example_network():
    assert (ROOT / "docs/examples/network.py").read_text() in (
        ROOT / "docs/networks.md"
    ).read_text()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_tutorial_runs_as_written(real_data, tmp_path, monkeypatch):
    """The download cache links to a local copy of the London Set."""
    cache, models = (
        tmp_path / "cache/ferbench",
        platformdirs.user_cache_path("ferbench") / "face-models",
    )
    cache.mkdir(parents=True)
    (cache / "london").symlink_to(real_data / "london")
    if models.exists():
        (cache / "face-models").symlink_to(models)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache.parent))
    for language, text in re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S
    ):
        if language in FILENAME_BY_LANGUAGE:
            (tmp_path / FILENAME_BY_LANGUAGE[language]).write_text(text)
        else:
            program, *arguments = shlex.split(text)
            run_command([*(FERBENCH if program == "ferbench" else [program]), *arguments], tmp_path)
    assert float(read_summary(tmp_path)["london", "subject10", "mine"]["ci_low"]) > 0.5
    output = run_command(["pdftotext", "-layout", "paper.pdf", "-"], tmp_path)
    assert all(name in output for name in ("Ours", "LBP", "London Set", "happiness"))
