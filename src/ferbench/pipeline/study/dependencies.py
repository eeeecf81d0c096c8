"""What a descriptor or network uses beyond the base install: libraries and pretrained models."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ferbench.core.declarations import Network
from ferbench.core.errors import FerbenchError
from ferbench.fingerprints import code, hash_values
from ferbench.fingerprints.files import hash_content
from ferbench.io import hub
from ferbench.pipeline.job import Job
from ferbench.pipeline.study.environments import PYTORCH_ENVIRONMENT, get_versions
from ferbench.pipeline.study.graph import Graph
from ferbench.registry.catalogue import EXTRAS, Entry


@dataclass
class Dependencies:
    entry: Entry
    """The declaration, with a hub model's ``revision`` replaced by its commit hash."""
    conda: str = ""
    """The file or name of its conda environment. Empty for the base environment."""
    versions: dict[str, str] = field(default_factory=dict)
    """By library. A network's own conda environment is one more item."""
    commits: dict[str, str] = field(default_factory=dict)
    """By ``repository@revision``, with the revision as the config gives it."""
    local_digests: dict[str, str] = field(default_factory=dict)
    """By the path of a model that is a local file or directory."""

    def get_digest(self) -> str:
        """The contribution to a job's fingerprint."""
        return hash_values(self.versions, [*self.commits.values()], [*self.local_digests.values()])


def _get_values(item: Any, setting: str) -> list[Any]:
    """A network's grid may give a setting several values."""
    return [*getattr(item, "grid", {}).get(setting, [item.settings.get(setting)])]


def _digest_local_model(path: Path) -> str:
    if path.is_file():
        return hash_content(path)
    files = sorted([*path.glob("*.json"), *path.glob("*.safetensors")])
    return hash_values({file.name: hash_content(file) for file in files})


def _add_environment(dependencies: Dependencies, uses_conda: bool) -> None:
    entry, item = dependencies.entry, dependencies.entry.item
    is_network = isinstance(item, Network)
    libraries = EXTRAS.get(item.extra or ("networks" if is_network else ""), ())
    own_environment = str(item.conda) if is_network else ""
    file = None
    if own_environment.endswith((".yaml", ".yml")):
        file = code.locate_origin(entry.origin)[0].parent / own_environment
        if not file.is_file():
            raise FerbenchError(f"The conda environment {file} does not exist.")
    if not uses_conda:
        dependencies.versions = get_versions(libraries, None)
    elif own_environment:
        dependencies.conda = str(file or own_environment)
        description = f"{file.name}, SHA-256 {hash_content(file)}" if file else own_environment
        dependencies.versions = {f"conda environment of {entry.base}": description}
    elif libraries:
        dependencies.conda = str(PYTORCH_ENVIRONMENT)
        dependencies.versions = get_versions(libraries, PYTORCH_ENVIRONMENT)


def _add_models(dependencies: Dependencies, previous_commits: dict[str, str]) -> None:
    item = dependencies.entry.item
    setting = item.hub_model or ("weights" if isinstance(item, Network) else "")
    # A grid overrides the settings, so its jobs look each commit up in the cache.
    is_pinned = not {setting, "revision"} & {*getattr(item, "grid", ())}
    models = map(str, filter(None, _get_values(item, setting)))
    for model, revision in itertools.product(models, _get_values(item, "revision")):
        if (path := Path(model).expanduser()).exists():
            dependencies.local_digests[model] = _digest_local_model(path)
        elif item.hub_model:
            key = f"{model}@{revision or 'main'}"
            previous_commit = previous_commits.get(key, "") if is_pinned else ""
            commit = hub.resolve_commit(model, revision, previous_commit)
            dependencies.commits[key] = commit
            if is_pinned:
                dependencies.entry = dependencies.entry.with_changes(settings={"revision": commit})


def resolve_dependencies(graph: Graph, entry: Entry) -> Dependencies:
    """Determine the environment and the exact models with which a declaration's jobs run.

    Parameters
    ----------
    graph
        The study's jobs. It caches the result, so that all of them get the same commit.
    entry
        A descriptor or a network, as the config gives it.

    Returns
    -------
    Dependencies
        The Hub is contacted only for a revision that neither its cache nor the results record.
    """
    wildcards = _get_download_wildcards(entry)
    if (name := wildcards["descriptor"]) not in graph.dependencies:
        dependencies = Dependencies(entry)
        _add_environment(dependencies, graph.uses_conda)
        record = Job(graph.root, "download", wildcards, "").record()
        _add_models(dependencies, record.get("commits", {}))
        graph.dependencies[name] = dependencies
    return graph.dependencies[name]


def add_download(graph: Graph, entry: Entry) -> list[Job]:
    """Add the job that calls a declaration's ``prepare``.

    Parameters
    ----------
    graph, entry
        As for `resolve_dependencies`.

    Returns
    -------
    list of Job
        That job, or nothing if the declaration has no ``prepare``.
    """
    if not entry.item.prepare:
        return []
    dependencies = resolve_dependencies(graph, entry)
    aside: dict[str, Any] = {"recorded": {"commits": dependencies.commits}}
    # A plugin's module may import PyTorch. The built-in downloads need the base environment only.
    if entry.is_plugin and dependencies.conda == str(PYTORCH_ENVIRONMENT):
        aside["conda"] = dependencies.conda
    job = graph.add(
        "download",
        _get_download_wildcards(entry),
        settings={"network": isinstance(entry.item, Network)},
        runs=dependencies.entry,
        aside=aside,
        tools=[*dependencies.commits.values()],
    )
    return [job]


def _get_download_wildcards(entry: Entry) -> dict[str, str]:
    prefix = "network." if isinstance(entry.item, Network) else ""
    return {"descriptor": prefix + entry.item.name}
