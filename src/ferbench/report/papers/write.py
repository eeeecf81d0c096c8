"""Writer of ``results/papers``: both papers' tables and figures, and their index."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from ferbench.io.files import write_text
from ferbench.report.formatting import append_warnings, join_words
from ferbench.report.outcomes import RunGroups, drop_repeats, score_study
from ferbench.report.papers.figures import write_figure
from ferbench.report.papers.items import (
    DatasetsByRole,
    PaperItem,
    iter_wang_items,
    iter_zhao_items,
    make_fusion_figure,
)
from ferbench.report.papers.published import CITATIONS
from ferbench.report.papers.runs import get_paper_role, has_separate_tables
from ferbench.report.papers.sources import CONFIG_EXAMPLES, NOT_RUN, PaperDataset
from ferbench.report.results import StudyResults
from ferbench.report.tables.comparisons import compute_protocol_gaps
from ferbench.report.tables.formats import escape_markdown, format_latex_document, write_table
from ferbench.report.tables.study import build_gap_table

PAPERS = {"wang2014": iter_wang_items, "zhao2017": iter_zhao_items}
_INTRODUCTION = """# The papers' tables and figures

Each table comes as TSV, Markdown and LaTeX, and each figure as PNG and PDF with its
numbers as a table. Files that start with a dataset's name belong to that dataset.
Set `paper_tables: true` on a dataset from neither paper to get them all on it, with no
published number beside them."""


def write_papers(study: StudyResults) -> list[Path]:
    """Write the tables and figures of both papers, and a README that indexes them.

    Parameters
    ----------
    study : StudyResults
        The study. The destination is ``papers`` in its ``root``.

    Returns
    -------
    list[Path]
        The table and figure files written. The README lists the missing items with the reasons.
    """
    output_directory, groups = study.root / "papers", drop_repeats(score_study(study))
    contents: dict[str, list[PaperItem]] = {paper: [] for paper in PAPERS}
    for prefix, datasets in _assign_roles(study, groups):
        for paper, iter_items in PAPERS.items():
            contents[paper] += [
                _label_item(item, paper, prefix)
                for item in iter_items(study, datasets)
                if not prefix
                or any(source.dataset and source.dataset.name == prefix for source in item.sources)
            ]
    gaps = build_gap_table(compute_protocol_gaps(groups))
    gap = PaperItem("protocol_gap", gaps.caption, [], gaps)
    if not gaps.blocks:
        gap = replace(gap, table=None, missing_reasons=["It needs both subject10 and sample10."])
    contents["zhao2017"] += [
        _label_item(item, "zhao2017", "") for item in (make_fusion_figure(), gap)
    ]

    written, index = [], []
    for paper, paper_items in contents.items():
        (output_directory / paper).mkdir(parents=True, exist_ok=True)
        ready = [item for item in paper_items if item.table or item.drawing]
        files = {item.name: _write_item(item, output_directory / paper) for item in ready}
        written += [path for paths in files.values() for path in paths]
        if tables := [item.table for item in ready if item.table]:
            written.append(output_directory / paper / "tables.tex")
            write_text(written[-1], format_latex_document(CITATIONS[paper], tables))
        index += _format_index(paper, ready, files) if ready else []
    write_text(
        output_directory / "README.md",
        "\n".join([_INTRODUCTION, *index, *_format_missing_section(contents)]) + "\n",
    )
    return written


def _assign_roles(study: StudyResults, groups: RunGroups) -> Iterator[tuple[str, DatasetsByRole]]:
    """Yield (file name prefix, datasets by role): the primary assignment first, with no prefix.

    A second dataset for one role, such as CK+ with another aligner, and a dataset from neither
    paper each get a further assignment with their name as the prefix.
    """
    primary = {role: PaperDataset(role, None, groups) for role in CONFIG_EXAMPLES}
    others: dict[str, DatasetsByRole] = {}
    alternatives = {}
    for dataset in sorted(
        study.datasets.values(), key=lambda dataset: (bool(dataset.stopped), dataset.name)
    ):
        role = get_paper_role(dataset.published_as, dataset.traits)
        if has_separate_tables(
            dataset.published_as, dataset.synthetic, dataset.traits, dataset.paper_tables
        ):
            others[dataset.name] = dict.fromkeys(CONFIG_EXAMPLES, PaperDataset("", dataset, groups))
        elif role and primary[role].dataset:
            alternatives[dataset.name] = {role: PaperDataset(role, dataset, groups)}
        elif role:
            primary[role] = PaperDataset(role, dataset, groups)
    yield "", primary
    yield from ((name, primary | override) for name, override in alternatives.items())
    yield from others.items()


def _label_item(item: PaperItem, paper: str, prefix: str) -> PaperItem:
    """Cite the original table or figure in the caption, and add `prefix` to the file name."""
    caption = item.caption
    if match := re.fullmatch(r"(table|figure)(.+)", item.name):
        caption += f" After {match[1].title()} {match[2]} of {CITATIONS[paper]}."
    table = item.table and replace(item.table, caption=caption)
    name = f"{prefix}_{item.name}" if prefix else item.name
    return replace(item, name=name, caption=caption, table=table)


def _write_item(item: PaperItem, output_directory: Path) -> list[Path]:
    figure_paths = (
        write_figure(item.drawing, item.title, output_directory, item.name) if item.drawing else []
    )
    return figure_paths + (
        write_table(item.table, output_directory, item.name) if item.table else []
    )


def _format_missing_section(contents: dict[str, list[PaperItem]]) -> list[str]:
    """Format the README section on missing items, with one line per reason."""
    affected = defaultdict(list)
    for paper, items in contents.items():
        for item in items:
            for reason in item.missing_reasons:
                affected[reason].append(
                    f"{paper}/{item.name}" + (" (in part)" if item.table else "")
                )
    lines = [
        f"- {escape_markdown(f'{join_words(names)}. {reason}')}"
        for reason, names in affected.items()
    ]
    return ["", "## Not written", "", *lines] if lines else []


def _format_index(paper: str, items: list[PaperItem], files: dict[str, list[Path]]) -> list[str]:
    lines = ["", f"## {CITATIONS[paper]}", ""]
    if any(item.table for item in items):
        lines += [f"[tables.tex]({paper}/tables.tex) holds every table and compiles by itself.", ""]
    lines += ["| Name | What | Data | Files |", "|---|---|---|---|"]
    for item in items:
        dataset_text = "; ".join(
            append_warnings(source.dataset.name, source.dataset.synthetic)
            + (f" {NOT_RUN}" if source.dataset.stopped else "")
            for source in item.sources
            if source.dataset
        )
        cells = map(
            escape_markdown, (item.name, item.caption.partition(" After ")[0], dataset_text)
        )
        links = (f"[{path.suffix[1:]}]({paper}/{quote(path.name)})" for path in files[item.name])
        lines.append(f"| {' | '.join(cells)} | {' '.join(links)} |")
    return lines
