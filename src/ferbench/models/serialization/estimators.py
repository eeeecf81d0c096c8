"""Fitted estimators in HDF5, without pickle.

A built-in estimator is a JSON tree of its parameters and fitted attributes, whose arrays are
datasets and whose names are those of the migration table. Any other object goes through skops, and
is loaded only if everything in it is on the allowlist or trusted by the caller.
"""

import json
import zipfile
from collections.abc import Sequence
from typing import Any

import h5py
import numpy as np

from ferbench.core.errors import FerbenchError
from ferbench.models.serialization import migration
from ferbench.models.serialization.allowlist import is_named_tuple, resolve_builtin_class
from ferbench.models.serialization.skops_archive import dump_archive, load_archive


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("__")


def write_estimator(group: h5py.Group, estimator: Any, training: np.ndarray | None = None) -> None:
    """Store a fitted estimator.

    Parameters
    ----------
    group
        An empty group, which receives the attribute ``estimator`` and the arrays.
    estimator
        An estimator, or plain data that holds estimators and arrays.
    training
        (samples, features). An attribute that is this array itself is stored as a reference.
    """
    count = 0

    def dataset(array: np.ndarray) -> str:
        nonlocal count
        count += 1
        group[f"array{count}"] = array
        return f"array{count}"

    def encode_fields(cls: type, values: dict[str, Any]) -> dict[str, Any]:
        stored = migration.collect_fields(cls).to_stored(values)
        return {name: encode(value) for name, value in stored.items()}

    def encode(value: Any) -> Any:
        kind = type(value)
        if isinstance(value, np.generic):
            return encode(value.item())
        if value is None or kind in (bool, int, float, str):
            return value
        if training is not None and value is training:
            return {"training": training.shape}
        if kind is np.ndarray and value.dtype.kind in "biufc":
            return {"array": dataset(value)}
        if kind is np.ndarray and value.dtype.kind == "U":
            return {"strings": value.tolist()}
        if kind is list:
            return [*map(encode, value)]
        if kind is tuple:
            return {"tuple": [*map(encode, value)]}
        if kind is dict:
            return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
        identifier = migration.find_identifier(migration.get_class_path(kind))
        if identifier is None:
            return {"skops": dataset(np.frombuffer(dump_archive(value), dtype=np.uint8))}
        if is_named_tuple(kind):
            parameters, fitted = value._asdict(), {}
        else:
            parameters = value.get_params(deep=False)
            fitted = {key: item for key, item in vars(value).items() if _is_fitted_attribute(key)}
        return {
            "class": identifier,
            "parameters": encode_fields(kind, parameters),
            "fitted": encode_fields(kind, fitted),
        }

    group.attrs["estimator"] = json.dumps(encode(estimator))


def read_estimator(
    group: h5py.Group, training: np.ndarray | None = None, trusted: Sequence[str] = ()
) -> Any:
    """Load an estimator that this or an earlier release stored.

    Parameters
    ----------
    group
        The group that `write_estimator` wrote.
    training
        (samples, features). The same rows that `write_estimator` was given.
    trusted
        Qualified names of modules, classes or functions to accept besides the allowlist.

    Returns
    -------
    object
        The estimator, with the current classes and attribute names.
    """

    def decode_fields(cls: type, nodes: dict[str, Any]) -> dict[str, Any]:
        current = migration.collect_fields(cls).to_current(nodes)
        return {name: decode(node) for name, node in current.items()}

    def decode(node: Any) -> Any:
        match node:
            case list():
                return [*map(decode, node)]
            case {"training": shape}:
                if training is None or list(training.shape) != shape:
                    raise FerbenchError(
                        f"The model points at training features of shape {tuple(shape)}, "
                        "which were not supplied. Train it again on the present store."
                    )
                return training
            case {"array": name}:
                return np.asarray(group[name][()])
            case {"strings": strings}:
                return np.array(strings, dtype=str)
            case {"tuple": items}:
                return tuple(map(decode, items))
            case {"dict": pairs}:
                return {decode(key): decode(item) for key, item in pairs}
            case {"class": name, "parameters": parameters, "fitted": fitted}:
                cls = resolve_builtin_class(name)
                value = cls(**decode_fields(cls, parameters))
                for key, item in decode_fields(cls, fitted).items():
                    if not _is_fitted_attribute(key):
                        raise ValueError(f"{key!r} is not a fitted attribute of {name}")
                    vars(value)[key] = item
                return value
            case {"skops": name}:
                return load_archive(group[name][()].tobytes(), trusted)
        return node

    try:
        return decode(json.loads(group.attrs["estimator"]))
    except ModuleNotFoundError as error:
        raise FerbenchError(f"The model needs the module {error.name}: install it.") from None
    except (
        AttributeError,
        KeyError,
        RecursionError,
        TypeError,
        ValueError,
        zipfile.BadZipFile,
    ) as error:
        raise FerbenchError(
            f"The model in {group.file.filename} is damaged or from another version of ferbench "
            f"({error}). Train it again."
        ) from None
