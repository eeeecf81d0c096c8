"""Rendering of ``report.html`` and ``faces.html``, each a self-contained offline file."""

import base64
import hashlib
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import urlencode

import jinja2

from ferbench import metrics
from ferbench.core.text import format_count
from ferbench.io.files import write_text
from ferbench.report import formatting
from ferbench.report.formatting import shorten_label
from ferbench.report.html import curves, lists, provenance
from ferbench.report.html.explorer import build_explorer_data
from ferbench.report.html.findings import list_findings
from ferbench.report.html.gallery import build_gallery
from ferbench.report.html.methods_paragraph import format_methods_paragraph
from ferbench.report.html.sections import apply_display_names, iter_sections
from ferbench.report.outcomes import drop_repeats, score_study
from ferbench.report.results import StudyResults
from ferbench.report.tables import study as study_tables
from ferbench.report.tables.datasets import build_dataset_table
from ferbench.report.tables.standings import Standings
from ferbench.report.tables.summary import compute_secondary_tables


def write_report(study: StudyResults, used: provenance.UsedComponents | None = None) -> None:
    """Write ``report.html``, which has no face image and may be shared, and ``faces.html``.

    Parameters
    ----------
    study : StudyResults
        The study. Its ``root`` is the destination.
    used : provenance.Used | None
        The descriptors, settings and data directories that the study resolved.
    """
    used, groups = used or provenance.UsedComponents(), score_study(study)
    primary_groups = drop_repeats(groups)
    report_sections = [*iter_sections(study, primary_groups)]
    rows = {
        name: [apply_display_names(study, row) for row in table]
        for name, table in compute_secondary_tables(study, groups).items()
    }
    standings = [Standings(study, section.methods, section.ranking) for section in report_sections]
    overview = replace(build_dataset_table(study, standings), caption="Methods by datasets")
    comparisons = [
        lists.build_fusion_table(report_sections),
        study_tables.build_gap_table(rows["protocol_gap"]),
        study_tables.build_repeat_table(rows["repeats"]),
        *study_tables.build_aligner_tables(rows["aligners"]),
        lists.build_top_method_table(report_sections),
    ]
    if len(study.datasets) > 1:
        comparisons.insert(0, overview)
    datasets = [dataset for _, dataset in sorted(study.datasets.items())]
    loaded = [dataset for dataset in datasets if (dataset.folder / "samples.tsv").exists()]
    templates = _create_environment(study)
    faces = templates.get_template("faces.html").render(
        explorer_data=[
            build_explorer_data(study, dataset, report_sections, used.folders.get(dataset.name))
            for dataset in loaded
        ],
        galleries=[*map(build_gallery, loaded)],
    )
    write_text(study.root / "faces.html", faces)
    report = templates.get_template("report.html").render(
        study=study,
        date=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        datasets=datasets,
        rankings=report_sections,
        findings=[list_findings(section, used.cameras) for section in report_sections],
        curves=[
            (section, scored, charts)
            for section in report_sections
            for scored in section.entries
            if (charts := [*curves.iter_charts(scored.run)])
        ],
        comparisons=[table for table in comparisons if table.blocks],
        breakdowns=[*lists.iter_breakdown_tables(report_sections)],
        leaks=[(dataset, *lists.summarize_leaks(dataset)) for dataset in datasets if dataset.leaks],
        exclusions=[(dataset, *lists.summarize_exclusions(dataset)) for dataset in datasets],
        files=lists.list_table_files(study.root),
        times=provenance.build_time_table(study),
        method_times=provenance.build_time_table(study, by_name=True),
        paragraph=format_methods_paragraph(study, report_sections),
        provenance=provenance.build_tables(study, report_sections, used),
        config=provenance.format_config(study, used),
    )
    write_text(study.root / "report.html", report)


def _create_environment(study: StudyResults) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ferbench.report.html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(
        formatting=formatting,
        format_count=format_count,
        metrics=metrics,
        shorten_label=shorten_label,
        get_display_name=study.get_display_name,
        encode_query=lambda **state: urlencode(state),
        sha256=lambda text: base64.b64encode(hashlib.sha256(text.encode()).digest()).decode(),
        plot=curves,
    )
    return environment
