"""Trying settings that a user gave, so that a mistake costs a message and not a run."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

from ferbench.core.declarations import Network
from ferbench.core.errors import FerbenchError
from ferbench.registry.catalogue import Entry, find_missing_extra
from ferbench.registry.plugins import restore_declaration


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _check_like(what: str, value: Any, usual: Iterable[Any], own: bool) -> None:
    """Where only numbers are usual, text is a mistake. YAML reads 1e-9 as text, so that counts."""
    if not (usual := list(usual)) or not all(map(_is_number, usual)) or value is None:
        return
    try:
        number = float(value)
    except TypeError, ValueError:
        number = math.nan
    if math.isnan(number) or (own and number < 0 <= min(usual)):
        raise FerbenchError(f"{what} takes a number such as {usual[0]:g}, not {value!r}.")


def _as_declared(entry: Entry) -> Any:
    return restore_declaration(type(entry.item), entry.reference() | {"changes": ()})


def try_descriptor(entry: Entry) -> None:
    """A built-in one describes a blank clip. What a plugin expects of a clip is not known."""
    descriptor, declared = entry.item, _as_declared(entry)
    for name, value in descriptor.settings.items():
        what = f"The setting '{name}' of the descriptor '{entry.base}'"
        _check_like(what, value, [declared.settings[name]], own=not entry.is_plugin)
    if entry.is_plugin or descriptor.extra or descriptor.landmarks or not descriptor.settings:
        return

    import numpy as np

    from ferbench.descriptors.extraction import compute_descriptor
    from ferbench.faces.align import align_frames, make_aligner

    frames = np.random.default_rng(0).integers(0, 256, (60, 128, 104), dtype=np.uint8)
    try:
        compute_descriptor(
            descriptor, "trial", align_frames(frames, make_aligner("none"), onset=0, apex=59)
        )
    except FerbenchError as error:
        raise FerbenchError(f"The settings of the descriptor '{entry.base}': {error}") from None


def _try_network(network: Network, is_plugin: bool) -> None:
    """With ``--sdm conda``, a network may need libraries that only its jobs have."""
    from ferbench.models.networks.fitted import resolve_network_class

    if network.conda or find_missing_extra(network):
        return
    try:
        kind = resolve_network_class(network)
    except (ImportError, AttributeError) as error:
        raise FerbenchError(f"The network '{network.name}' cannot be imported: {error}") from None
    points = [{name: value} for name, axis in network.grid.items() for value in axis]
    for point in () if is_plugin else points or [{}]:
        kind(2, (1, 48, 48, 1), 0, **{**network.settings, **point})


def try_method(entry: Entry) -> None:
    from ferbench.evaluation.training import build_estimator

    method, declared = entry.item, _as_declared(entry)
    if isinstance(method, Network):
        return _try_network(method, entry.is_plugin)
    build_estimator(method)
    if entry.is_plugin:
        return
    if set_by_us := sorted({"blocks", "block_settings"} & {*method.settings, *method.grid}):
        raise FerbenchError(
            f"The estimator of '{method.name}' takes '{set_by_us[0]}' from its descriptors. Set a "
            "descriptor's blocks under descriptors."
        )
    defaults = build_estimator(declared).get_params()
    given = {**{name: [value] for name, value in method.settings.items()}, **method.grid}
    for name, values in given.items():
        what = f"The parameter '{name}' of '{method.name}'"
        for value in values:
            _check_like(what, value, declared.grid.get(name, [defaults.get(name)]), own=True)
