"""Objects that are not built in, stored as skops archives.

skops stores module paths and attribute names. Those of built-in classes, including the attributes
that a plugin's subclass inherits, are translated through the migration table in both directions.
skops imports every scikit-learn estimator, so it is imported only when it is needed.
"""

import inspect
import io
import json
import sys
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sklearn.base import BaseEstimator

from ferbench.core.errors import FerbenchError
from ferbench.io.stored_fields import StoredFields
from ferbench.models.serialization import allowlist, migration
from ferbench.models.serialization.skops_audit import Node, audit_schema, iterate_nodes

_SCHEMA_FILE = "schema.json"
# The `__module__` of a node whose `__class__` is an identifier. No such module exists.
_IDENTIFIER_MODULE = "ferbench.stored"


def dump_archive(value: Any) -> bytes:
    """Serialize an object with skops.

    Parameters
    ----------
    value
        Any object that skops supports.

    Returns
    -------
    bytes
        A skops archive in which built-in classes and their attributes have their stored names.
    """
    import skops.io
    from skops.io.exceptions import UnsupportedTypeException

    try:
        data = skops.io.dumps(value)
    except (UnsupportedTypeException, TypeError) as error:
        raise FerbenchError(
            f"{type(value).__name__} cannot be stored without pickle ({error}). Keep its fitted "
            "state in arrays, numbers, text and scikit-learn estimators."
        ) from None
    schema = _read_schema(data)
    for node in iterate_nodes(schema):
        if node["__module__"] in sys.modules and (fields := _find_renamed_fields(node)):
            node["content"]["content"] = fields.to_stored(node["content"]["content"])
        if identifier := migration.find_identifier(_get_class_path(node)):
            node.update(__module__=_IDENTIFIER_MODULE, __class__=identifier)
    return _replace_schema(data, schema)


def load_archive(data: bytes, trusted: Sequence[str]) -> Any:
    """Audit and load an archive of this or an earlier release.

    Parameters
    ----------
    data
        The output of `dump_archive`.
    trusted
        Qualified names of modules, classes or functions to accept besides the allowlist.

    Returns
    -------
    object
        The stored object, with the current classes and attribute names.
    """
    import skops.io

    schema = _read_schema(data)
    for node in iterate_nodes(schema):
        if node["__module__"] == _IDENTIFIER_MODULE:
            cls = allowlist.resolve_builtin_class(node["__class__"])
            node.update(__module__=cls.__module__, __class__=cls.__name__)
        elif path := migration.find_current_path(_get_class_path(node)):
            node["__module__"], _, node["__class__"] = path.rpartition(".")
    names = audit_schema(schema, trusted)
    # Finding a class's bases imports its module, so this must follow the audit.
    for node in iterate_nodes(schema):
        if fields := _find_renamed_fields(node):
            node["content"]["content"] = fields.to_current(node["content"]["content"])
    value = skops.io.loads(_replace_schema(data, schema), trusted=names)
    for estimator in _iterate_estimators(value, set()):
        _add_new_parameters(estimator)
        _disable_cache(estimator)
    return value


def _get_class_path(node: Node) -> str:
    return f"{node['__module__']}.{node['__class__']}"


def _find_renamed_fields(node: Node) -> StoredFields | None:
    """Return the fields of an object with an attribute dict, if any of them has been renamed."""
    if node["__loader__"] != "ObjectNode":
        return None
    if (node.get("content") or {}).get("__loader__") != "DictNode":
        return None
    cls = allowlist.import_class(_get_class_path(node))
    return fields if cls and (fields := migration.collect_fields(cls)).renamed else None


def _read_schema(data: bytes) -> Node:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return json.loads(archive.read(_SCHEMA_FILE))


def _replace_schema(data: bytes, schema: Node) -> bytes:
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(output, "w") as target:
        for name in dict.fromkeys(source.namelist()):
            content = json.dumps(schema) if name == _SCHEMA_FILE else source.read(name)
            target.writestr(zipfile.ZipInfo(name), content)
    return output.getvalue()


def _iterate_estimators(value: Any, seen: set[int]) -> Iterator[BaseEstimator]:
    if id(value) in seen:
        return
    seen.add(id(value))
    children: Iterable[Any] = ()
    if isinstance(value, BaseEstimator):
        yield value
        children = vars(value).values()
    elif isinstance(value, dict):
        children = value.values()
    elif isinstance(value, list | tuple):
        children = value
    for child in children:
        yield from _iterate_estimators(child, seen)


def _add_new_parameters(estimator: BaseEstimator) -> None:
    """Those that scikit-learn gained after it was stored. It cannot show or clone it without."""
    for name, parameter in inspect.signature(type(estimator)).parameters.items():
        if parameter.default is not parameter.empty and not hasattr(estimator, name):
            setattr(estimator, name, parameter.default)


def _disable_cache(estimator: BaseEstimator) -> None:
    """`fit` would write to the directory that ``memory`` names, and unpickle files from it."""
    if type(estimator).__module__.startswith("sklearn.") and "memory" in vars(estimator):
        estimator.memory = None
