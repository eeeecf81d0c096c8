"""Comparisons with other authors' methods: Wang's Table 3 and Zhao's Tables 6 to 8."""

from dataclasses import replace

from ferbench.registry.builtin.protocols import SAMPLE_WISE
from ferbench.report.formatting import append_warnings
from ferbench.report.papers import published
from ferbench.report.papers import wang2014 as wang
from ferbench.report.papers import zhao2017 as zhao
from ferbench.report.papers.runs import (
    QUOTED_PROTOCOLS,
    ZHAO_FUSION,
    get_published_method_name,
    list_rerun_rows,
)
from ferbench.report.papers.sources import PaperDataset
from ferbench.report.tables.formats import Block, Table

_REIMPLEMENTATION_NOTE = (
    "A method that is after a paper was written without its full text, with choices of our own. "
    "A gap to the quoted number may come from those."
)


def _format_title(row: dict[str, str]) -> str:
    return f"{row['rerun_as']}, after {row['quoted_from']}"


def build_wang_table(source: PaperDataset) -> Table:
    """Build Wang's Table 3: accuracy and kappa of the fusion methods and the quoted methods."""
    quoted = {row["rerun_as"]: row for row in published.list_quoted_rows("nvie")}
    methods = (*wang.FUSIONS, *quoted)

    def format_rows(method: str, name: str) -> list[list[str]]:
        scored, published_name = source.find_run(source.protocol, name), method
        if row := quoted.get(method):
            name, published_name = _format_title(row | {"rerun_as": name}), row["method"]
        accuracy = source.format_cells(source.get_estimate(scored, published_name), digits=2)
        kappa = source.format_cells(
            source.get_estimate(scored, published_name, "kappa"), scale=1, digits=3
        )
        return [[name, "Accuracy", *accuracy], [name, "Kappa", *kappa]]

    shown = [
        method for method in methods if source.role or source.find_run(source.protocol, method)
    ]
    published_rows = [
        row
        for method in shown
        for row in format_rows(method, get_published_method_name(method, source.role))
    ]
    blocks = [
        Block(source.format_heading("as published"), published_rows),
        Block(
            source.format_heading("our variants"),
            [row for method in shown for row in format_rows(method, method)],
        ),
    ]
    notes = [*wang.list_notes(source, methods, include_variants=True), _REIMPLEMENTATION_NOTE]
    if (ga_run := source.find_run(source.protocol, "ga_knn")) and ga_run.run.descriptors:
        visible_only = "thermal" not in ga_run.run.descriptors
        if visible_only:
            notes.append("ga_knn had only visible features to choose from.")
    return Table(
        f"Fusion methods on {source.name}, {wang.describe_folds(source)}: accuracy (%) and kappa.",
        ["Method", "Score", *source.format_header()],
        blocks,
        notes + source.format_legend(),
    )


def build_zhao_table(source: PaperDataset) -> Table:
    """Build Zhao's Table 6, 7 or 8: accuracy of the fusion method and the quoted methods."""
    digits, common = 1 if source.role == "ckplus" else 2, source.protocol
    others = [
        (_format_title(row), row["rerun_as"], row["method"], QUOTED_PROTOCOLS[row["protocol"]])
        for row in list_rerun_rows(source.role)
    ]

    def format_row(
        title: str, protocol: str, method: str, published_name: str, quoted_protocol: str
    ) -> list[str]:
        estimate = source.get_estimate(source.find_run(protocol, method), published_name)
        if protocol != quoted_protocol:
            estimate = replace(estimate, withheld=estimate.withheld or "another protocol")
        return [title, *source.format_cells(estimate, digits=digits)]

    variants = zhao.get_variants(source)
    fusion_rows = [
        format_row(
            zhao.format_variant_title(variant),
            variant.protocol,
            ZHAO_FUSION + variant.suffix,
            ZHAO_FUSION,
            variant.protocol,
        )
        for variant in variants
    ]
    blocks = [Block(source.format_heading(zhao.DISPLAY_NAMES[ZHAO_FUSION]), fusion_rows)]
    runs = [(common, method) for _, method, _, _ in others]
    if source.role:
        rows = [
            format_row(
                append_warnings(f"{title}, {protocol}", False, protocol in SAMPLE_WISE),
                protocol,
                method,
                published_name,
                protocol,
            )
            for title, method, published_name, protocol in others
        ]
        blocks.append(Block(source.format_heading("other authors' methods, quoted protocol"), rows))
        runs += [(quoted_protocol, method) for _, method, _, quoted_protocol in others]
    all_methods = [(ZHAO_FUSION, ZHAO_FUSION, ZHAO_FUSION, variants[-1].protocol), *others]
    rows = [
        format_row(title, common, method, *rest)
        for title, method, *rest in all_methods
        if source.role or source.find_run(common, method)
    ]
    blocks.append(Block(source.format_heading(f"all under {common}"), rows))
    notes = [
        *zhao.list_notes(source, [ZHAO_FUSION]),
        *source.list_notes(runs),
        _REIMPLEMENTATION_NOTE,
    ]
    if source.role == "oulu":
        notes.append("The paper gives no protocol for what it quotes here, so its own is used.")
    if source.has_runs and (rows := _format_rows_not_rerun(source.role)):
        blocks.append(Block("Quoted by the paper, and not rerun", rows))
    caption = f"Accuracy (%) on {source.name} against other authors' methods."
    header = ["Method and protocol", *source.format_header()]
    return Table(caption, header, blocks, notes + source.format_legend())


def _format_rows_not_rerun(role: str) -> list[list[str]]:
    return [
        [
            f"{row['quoted_from']}, {row['method']}, {row['protocol']}",
            *("", "", row["accuracy_percent"], "", f"quoted: {row['not_rerun']}"),
        ]
        for row in published.list_quoted_rows(role)
        if row["not_rerun"]
    ]
