"""Resolving the protocol names in a config to declarations and seeds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ferbench.core.config import Config
from ferbench.core.declarations import Protocol
from ferbench.core.errors import FerbenchError
from ferbench.registry.catalogue import Entry, Registry


@dataclass(frozen=True)
class ResolvedProtocol:
    """A protocol with the name and seed that a study uses for it."""

    name: str
    entry: Entry
    seed: int
    training_set: str = ""
    """For ``from_<dataset>``, that dataset."""

    @property
    def summary(self) -> str:
        """A one-line description for the report."""
        cross_dataset_summary = f"training on {self.training_set}, over the common classes"
        return cross_dataset_summary if self.training_set else self.entry.item.summary


def parse_protocol(
    name: str, seed: int, registry: Registry, datasets: Sequence[str] = ()
) -> ResolvedProtocol:
    """Resolve a protocol name, ignoring case.

    Parameters
    ----------
    name
        A registered protocol, ``<protocol>_seed<N>`` or ``from_<dataset>``.
    seed
        Used unless `name` specifies one.
    registry
        The registered protocols.
    datasets
        Names of the study's datasets.

    Returns
    -------
    ResolvedProtocol
        With the canonical name.
    """
    cross_dataset_names = {f"from_{dataset}": dataset for dataset in datasets}
    for candidate, dataset in cross_dataset_names.items():
        if candidate.lower() == name.lower():
            return ResolvedProtocol(candidate, registry.find(Protocol, "subject10"), seed, dataset)
    repeat = re.fullmatch(r"(.+)_seed(\d{1,9})", name.lower())
    entry = registry.find(Protocol, repeat[1] if repeat else name, cross_dataset_names)
    if not repeat:
        return ResolvedProtocol(entry.item.name, entry, seed)
    if not entry.item.seeded:
        raise FerbenchError(f"Unknown protocol '{name}': {entry.item.name} has no seed.")
    return ResolvedProtocol(f"{entry.item.name}_seed{repeat[2]}", entry, int(repeat[2]))


def list_configured_protocols(
    config: Config, registry: Registry, datasets: Sequence[str], default: str = "subject10"
) -> dict[str, str]:
    """List the protocols to run, including their repeats under other seeds.

    Parameters
    ----------
    config
        The study's config.
    registry
        The registered protocols.
    datasets
        Names of the study's datasets.
    default
        The protocol to use if `config` lists none.

    Returns
    -------
    dict
        Maps each protocol's name to that of the protocol which it repeats, or to ``""``.
    """
    requested = config.protocols or [default]
    names = {parse_protocol(name, config.seed, registry, datasets).name: "" for name in requested}
    seeded = [name for name, entry in registry.entries[Protocol].items() if entry.item.seeded]
    if (
        config.repeats > 1
        and not names.keys() & seeded
        and (config.protocols or len(datasets) == 1)
    ):
        raise FerbenchError(f"repeats needs {' or '.join(seeded)}: no other protocol has a seed.")
    seeds = range(config.seed + 1, config.seed + config.repeats)
    return names | {
        f"{name}_seed{seed}": name for name in names if name in seeded for seed in seeds
    }
