"""Audit of a skops archive's schema, before any object is constructed from it.

skops's own audit compares names only, and its default list is not ours. This one also checks how
each name is used, and the attribute values that scikit-learn or NumPy treat as more than data.
"""

import hashlib
import importlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from ferbench.core.errors import FerbenchError
from ferbench.models.serialization import allowlist

Node = dict[str, Any]

# Earlier protocols have nodes that import something other than their `__module__`.
_MIN_PROTOCOL = 2
_PLUGIN_PREFIX = "ferbench_plugin_"
# scikit-learn calls getattr(estimator, value)(X) with the values of these attributes.
_METHOD_NAME_ATTRIBUTES = {"stack_method_", "response_method", "_response_method"}
_PREDICTION_METHODS = {"auto", "predict", "predict_proba", "predict_log_proba", "decision_function"}


def audit_schema(schema: Node, trusted: Sequence[str]) -> list[str]:
    """Check that loading and applying a skops archive calls only allowed or trusted code.

    Parameters
    ----------
    schema
        The archive's parsed ``schema.json``.
    trusted
        Qualified names of modules, classes or functions to accept besides the allowlist.

    Returns
    -------
    list of str
        Every name in the archive, for the `trusted` argument of `skops.io.loads`.

    Raises
    ------
    FerbenchError
        If the archive names something that is neither allowed nor trusted.
    ValueError
        If it has a structure that skops does not write.
    """
    if schema["protocol"] < _MIN_PROTOCOL:
        raise ValueError(f"skops protocol must be >= {_MIN_PROTOCOL}, got {schema['protocol']}")
    _digest_structure(schema, {})
    nodes = list(iterate_nodes(schema))
    uses = {(node["__loader__"], _get_name(node)) for node in nodes}
    unlisted = {use for use in uses if not allowlist.is_allowed(*use)}
    if untrusted := {name for loader, name in unlisted if not _is_trusted(loader, name, trusted)}:
        raise FerbenchError(_format_refusal(sorted(untrusted)))

    # The attribute dict of a trusted class is exempt: its names may have other meanings.
    trusted_states = set()
    for node in nodes:
        if (node["__loader__"], _get_name(node)) not in unlisted:
            if id(node) not in trusted_states:
                _check_state(node)
        elif node["__loader__"] == "ObjectNode":
            trusted_states.add(id(node.get("content")))
    return sorted({name for _, name in uses})


def _is_node(value: Any) -> bool:
    """A DictNode's content may have these keys too, but then their values are nodes."""
    return isinstance(value, dict) and any(
        not isinstance(value.get(key, {}), dict) for key in ("__loader__", "__id__")
    )


def iterate_nodes(value: Any) -> Iterator[Node]:
    """Yield each node of a schema before its descendants."""
    if _is_node(value):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from iterate_nodes(child)


def _digest_structure(value: Any, digests_by_id: dict[Any, str]) -> Any:
    """Replace each node with a digest, and reject different nodes that share an ``__id__``.

    skops substitutes an earlier node for one with the same id, so without this check it could
    construct a value other than the one that was audited at that position.
    """
    if isinstance(value, list):
        return [_digest_structure(item, digests_by_id) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {key: _digest_structure(item, digests_by_id) for key, item in value.items()}
    if not _is_node(value):
        return fields
    # Temporary objects get a new id and file name each time that their owner is written.
    node_id = fields.pop("__id__", None)
    fields.pop("file", None)
    digest = hashlib.sha256(json.dumps(fields).encode()).hexdigest()
    if node_id is not None and digests_by_id.setdefault(node_id, digest) != digest:
        raise ValueError(f"different objects share the id {node_id!r}")
    return digest


def _get_name(node: Node) -> str:
    name = f"{node['__module__']}.{node['__class__']}"
    if node["__loader__"] == "MethodNode":
        name += f".{node['content']['func']}"
    if not name.isprintable():
        raise ValueError(f"invalid type name {name!r}")
    return name


def _is_trusted(loader: str, name: str, trusted: Sequence[str]) -> bool:
    """Trust in a module covers what it defines, not what it imports from other modules."""
    if name in trusted:
        return True
    prefixes = tuple(f"{entry}." for entry in trusted)
    if not name.startswith(prefixes):
        return False
    module, _, attribute = name.rpartition(".")
    if loader == "MethodNode":  # its instance is a node of its own
        return not attribute.startswith("__")
    value = getattr(importlib.import_module(module), attribute)
    return f"{getattr(value, '__module__', None) or module}.".startswith(prefixes)


def _format_refusal(names: Sequence[str]) -> str:
    options = dict.fromkeys(
        f"--plugin {name.partition('.')[0].removeprefix(_PLUGIN_PREFIX)}.py"
        if name.startswith(_PLUGIN_PREFIX)
        else f"--trust {name}"
        for name in names
    )
    return (
        f"The model would run code from {', '.join(names)}, which is not trusted. If you trust "
        f"the file's author, pass {' '.join(options)} (in Python: `plugins` or `trusted`)."
    )


def _check_state(node: Node) -> None:
    """Reject state that would let an allowed object call an unlisted method or address memory."""
    name = _get_name(node)
    match node["__loader__"]:
        case "JsonNode":
            if isinstance(json.loads(node["content"]), dict | list):
                raise ValueError("a JsonNode must hold a scalar")
        case "ObjectNode" if not allowlist.has_tuple_state(name):
            _check_attribute_dict(name, node.get("content"))
        case "PartialNode":
            _check_attribute_dict(name, node["content"]["namespace"])
        case "DictNode":
            _check_dict(node)


def _check_attribute_dict(owner_name: str, state: Node | None) -> None:
    """`dict.update` also accepts a list of pairs, whose keys `_check_dict` would not see."""
    if state is not None and state["__loader__"] not in ("DictNode", "JsonNode"):
        raise ValueError(f"the state of {owner_name} must be a dict, got {state['__loader__']}")


def _check_dict(node: Node) -> None:
    """Any dict may become an object's attributes."""
    key_types = node["key_types"]
    if key_types["__loader__"] != "ListNode" or not all(
        item["__loader__"] == "TypeNode" and allowlist.is_scalar_type(_get_name(item))
        for item in key_types["content"]
    ):
        raise ValueError("the keys of a dict must be scalars")
    for key, value in node["content"].items():
        # NumPy reads a raw memory address from an instance's `__array_interface__`.
        if key.startswith("__array"):
            raise ValueError(f"the attribute {key!r} is not allowed")
        if key.rstrip("\0") in _METHOD_NAME_ATTRIBUTES:  # numpy.str_ drops trailing NULs
            _check_method_names(key, value)


def _check_method_names(attribute: str, value: Node) -> None:
    for node in iterate_nodes(value):
        if node["__loader__"] in ("ListNode", "TupleNode"):
            continue
        is_json = node["__loader__"] == "JsonNode"
        method = json.loads(node["content"]) if is_json else _get_name(node)
        if method not in (None, *_PREDICTION_METHODS):
            raise ValueError(f"{attribute} must name a prediction method, got {method!r}")
