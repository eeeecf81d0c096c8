"""What the pages say that a study used. None of it is in their fingerprint: the runs' own are."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ferbench.core.config import Config
from ferbench.pipeline.study.dependencies import Dependencies
from ferbench.pipeline.study.inputs import Input
from ferbench.registry.catalogue import Registry


def used_by(
    config: Config,
    registry: Registry,
    datasets: Iterable[Input],
    runs: Iterable[Mapping[str, Any]],
    dependencies: Iterable[Dependencies],
) -> dict[str, Any]:
    """The fields of `ferbench.report.html.provenance.UsedComponents`."""
    descriptors = {name: registry.descriptor(name) for run in runs for name in run["descriptors"]}
    computed = {name: each for name, each in descriptors.items() if name not in config.features}
    methods = {run["method"] for run in runs} & registry.methods.keys()
    return {
        "cameras": {
            name: "thermal" if each.needs == "thermal" else "visible"
            for name, each in computed.items()
        },
        "descriptors": {each.name: _text(each.settings) for each in computed.values()},
        "settings": {name: _text(registry.methods[name].item.settings) for name in sorted(methods)},
        "folders": {each.name: str(each.folder) for each in datasets},
        "models": [row for dependency in dependencies for row in _list_models(dependency)],
    }


def _list_models(dependencies: Dependencies) -> Iterator[list[str]]:
    name = dependencies.entry.item.name
    for model_and_revision, commit in dependencies.commits.items():
        yield [name, model_and_revision.partition("@")[0], commit]
    for path, file_digest in dependencies.local_digests.items():
        yield [name, path, f"local files with the digest {file_digest}"]


def _text(settings: Mapping[str, Any]) -> str:
    """A plugin's values may be anything, so they travel as text."""
    return ", ".join(
        f"{key} = {value:{'g' * isinstance(value, float)}}" for key, value in settings.items()
    )
