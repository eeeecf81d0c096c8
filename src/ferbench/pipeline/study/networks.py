"""What the jobs of a network have that an estimator's do not: pixels, downloads and resources."""

from typing import Any

from ferbench.core.declarations import Network
from ferbench.core.errors import FerbenchError
from ferbench.pipeline.job import Job
from ferbench.pipeline.study.dependencies import add_download, resolve_dependencies
from ferbench.pipeline.study.features import Features
from ferbench.registry.catalogue import Entry

_FRAMES = {"still": 1, "pair": 2}
_MOST_PIXELS = 2**24


def pixels(network: Network, *datasets: Features) -> str:
    """The descriptor that holds its faces, with no more frames than all the datasets have."""
    registry = datasets[0].registry
    entry = registry.descriptors[network.descriptors[0]]
    settings: dict[str, Any] = {name: getattr(network, name) for name in entry.item.settings}
    for change in entry.changes:
        settings |= change.get("settings", {})
    size, colour, frames = settings.values()
    if not (type(size) is type(frames) is int and size >= 8 and frames >= 1 and colour in (0, 1)):
        raise FerbenchError(
            f"'{network.name}' needs a whole size from 8, whole frames from 1, and true or false "
            f"for colour, not {settings}."
        )
    if (values := frames * size**2 * (3 if colour else 1)) > _MOST_PIXELS:
        raise FerbenchError(
            f"'{network.name}' asks for {values:,} values a sample, and {_MOST_PIXELS:,} is the "
            "most: lower its size or its frames."
        )
    for features in datasets:
        kinds = {source.kind for source in features.sources if source.path}
        frames = min(frames, max(_FRAMES.get(kind, frames) for kind in kinds))
    name = f"pixels_{frames}x{size}_{'colour' if colour else 'grey'}"
    wanted = {"size": size, "colour": bool(colour), "frames": frames}
    plain = Entry(registry.descriptors["pixels"].item, entry.origin, entry.base)
    registry.descriptors.setdefault(name, plain.with_changes(name=name, settings=wanted))
    return name


def job_options(features: Features, entry: Entry, needs: list[Job]) -> dict[str, Any]:
    """A training job's arguments for `Graph.add`. A network's download joins ``needs``."""
    if not isinstance(network := entry.item, Network):
        return {"runs": entry}
    needs += add_download(features.graph, entry)
    dependencies = resolve_dependencies(features.graph, entry)
    names = ("threads", "mem_mb", "minutes", "gpus")
    resources = {name: getattr(network, name) for name in names}
    if given := features.config.resources.get(network.name):
        resources |= given.model_dump(exclude_none=True)
    return {
        "runs": dependencies.entry,
        "aside": {"resources": resources, "conda": dependencies.conda},
        "tools": dependencies.get_digest(),
    }
