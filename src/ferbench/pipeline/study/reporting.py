"""The jobs that turn a study's runs into tables and pages, and what those are told."""

from typing import Any

from ferbench.assets import PACKAGE, asset
from ferbench.core.config import Config
from ferbench.core.declarations import Network
from ferbench.fingerprints import code
from ferbench.pipeline.job import Job, job_name, lineage
from ferbench.pipeline.study import external_predictions, inputs
from ferbench.pipeline.study.dependencies import Dependencies, resolve_dependencies
from ferbench.pipeline.study.environments import get_versions
from ferbench.pipeline.study.features import own_columns
from ferbench.pipeline.study.graph import NUMERICAL, Graph
from ferbench.pipeline.study.provenance import used_by
from ferbench.pipeline.study.runs import Split
from ferbench.registry.catalogue import Registry
from ferbench.report.formatting import HEADLINE_METRICS, RELATIVE_INTENSITY_NOTE

Runs = list[tuple[Split, str, str]]
"""A split, a method, and the protocol that the split repeats under another seed, if any."""


def about_dataset(data: inputs.Input, notes: list[str]) -> dict[str, Any]:
    """The fields of its `DatasetResults`."""
    sheet, relative = data.sheet, data.settings.thermal.unit == "relative"
    if sheet.metric != "accuracy":
        scores = " and ".join(HEADLINE_METRICS[sheet.metric]).replace("WAR", "WAR (the accuracy)")
        notes = [*notes, f"It is usually reported by {scores}, pooled over the folds."]
    return {
        "layout": sheet.layout,
        "aligner": data.aligner.item.name,
        "aligner_summary": data.aligner.item.summary,
        "metric": sheet.metric,
        "synthetic": sheet.synthetic,
        "fingerprint": data.fingerprint,
        "published_as": sheet.published_as,
        "traits": sheet.traits,
        "notes": notes + [RELATIVE_INTENSITY_NOTE] * relative,
        "columns": list(dict.fromkeys(key for s in sheet.samples for key in own_columns(s))),
    }


def _list_dependencies(
    graph: Graph, registry: Registry, runs: list[dict[str, Any]]
) -> list[Dependencies]:
    """Of the descriptors and networks that these runs use."""
    descriptor_names = {registry.descriptor(n).name for run in runs for n in run["descriptors"]}
    method_names = {run["method"] for run in runs if not run["elsewhere"]}
    methods = (registry.methods[name] for name in sorted(method_names))
    entries = [registry.descriptors[name] for name in sorted(descriptor_names)]
    entries += [method for method in methods if isinstance(method.item, Network)]
    return [resolve_dependencies(graph, entry) for entry in entries]


def add(
    graph: Graph,
    config: Config,
    registry: Registry,
    data: list[inputs.Input],
    rules: str,
    runs: Runs,
    datasets: dict[str, Any],
) -> list[Job]:
    """Jobs that read these runs, and then the runs' own last jobs."""
    brought = config.predictions
    pools = [external_predictions.add(s, m) if m in brought else s.run(m) for s, m, _ in runs]
    shown = ("summary", "citation", "descriptors", "fuses")
    settings: dict[str, Any] = {
        "datasets": datasets,
        "runs": [
            split.wildcards
            | {
                "method": method,
                "shares_subjects": split.shares_subjects,
                "protocol_summary": split.folding.summary,
                "synthetic": split.synthetic,
                "repeat_of": repeat_of,
                "descriptors": descriptors(split, method),
                "elsewhere": method in brought,
            }
            for split, method, repeat_of in runs
        ],
        "methods": {
            name: {key: getattr(entry.item, key) for key in shown}
            for name, entry in registry.methods.items()
        }
        | dict.fromkeys(brought, external_predictions.ABOUT),
        **config.model_dump(include={"display_names", "reference"}),
    }
    dependencies = _list_dependencies(graph, registry, settings["runs"])
    versions = code.get_installed_versions("ferbench", "snakemake")
    versions |= get_versions(["python", *NUMERICAL], graph.base_environment)
    for dependency in dependencies:
        versions |= {k: v for k, v in dependency.versions.items() if v != code.NOT_INSTALLED}
    needs = [*(graph.jobs[f"list_samples/{name}"] for name in datasets), *pools]
    joining = ("survey", "gather_alignment", "audit", "fill_store", "pool")
    aside: dict[str, Any] = {
        "timed": [[job.rule, job.wildcards] for job in lineage(*needs) if job.rule in joining],
        "config": config.model_dump(mode="json"),
        "versions": versions,
    }
    pages = code.hash_directories(PACKAGE / "report/html/templates", asset("config/published"))
    aside["used"] = used_by(config, registry, data, settings["runs"], dependencies)
    last: list[Job] = []
    for rule in rules.split():  # the report lists the tables that the summary wrote
        last += [graph.add(rule, {}, [*needs, *last], settings, data=pages, aside=aside)]
    return [
        *last,
        *{split.job.name: split.job for split, _, _ in runs}.values(),
        *pools,
        *(graph.jobs[job_name("score", pool.wildcards)] for pool in pools),
    ]


def descriptors(split: Split, method: str) -> list[str]:
    return [] if method in split.test.config.predictions else split.descriptors(method)
