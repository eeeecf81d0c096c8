"""The migration table matches the code, and files hold only its stored names."""

import ast
import dataclasses
import importlib
import inspect
import io
import json
import pkgutil
import re
import zipfile

import h5py
import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

import ferbench.models
from ferbench import FerbenchError
from ferbench.core.clip import Clip, ThermalPair
from ferbench.io import store
from ferbench.io.stored_fields import RECORD_FIELDS, StoredFields
from ferbench.models.serialization.allowlist import is_named_tuple, resolve_builtin_class
from ferbench.models.serialization.estimators import read_estimator, write_estimator
from ferbench.models.serialization.migration import STORED_TYPES, collect_fields, get_class_path
from ferbench.models.svm.rbf import RbfSvm
from support.array_clips import make_array_clip
from support.stored_files import FORMATS_DIRECTORY

Y = np.arange(12) % 3
X = np.random.default_rng(0).normal(size=(12, 4)) + Y[:, None]
# Identifiers and stored names that a release has written. Add to this file, and never remove.
RELEASED_FIELDS = json.loads((FORMATS_DIRECTORY / "stored_names.json").read_text())


class SvmSubclass(RbfSvm):
    pass


def list_builtin_classes():
    for info in pkgutil.walk_packages(ferbench.models.__path__, "ferbench.models."):
        try:
            module = importlib.import_module(info.name)
        except ModuleNotFoundError as error:
            if error.name.startswith("ferbench"):
                raise
            continue  # an extra is not installed
        for _, cls in inspect.getmembers(module, inspect.isclass):
            is_storable = issubclass(cls, BaseEstimator) or is_named_tuple(cls)
            if is_storable and cls.__module__ == info.name:
                yield cls


def list_attributes(cls):
    """Yield the parameters, and what the class and its built-in bases assign or annotate."""
    for base in cls.__mro__:
        if not base.__module__.startswith("ferbench."):
            continue
        if "__init__" in vars(base):
            yield from inspect.signature(base).parameters
        yield from (name for name in inspect.get_annotations(base) if name.endswith("_"))
        for node in ast.walk(ast.parse(inspect.getsource(base))):
            match node:
                case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                    yield node.attr


def list_current_names(fields):
    return [*fields.to_current(dict.fromkeys(fields.names.split()))]


def read_stored_text(group):
    """Return the JSON tree, followed by the schema of its skops archive if it is one."""
    text = group.attrs["estimator"]
    if name := json.loads(text).get("skops"):
        with zipfile.ZipFile(io.BytesIO(group[name][()].tobytes())) as archive:
            text += archive.read("schema.json").decode()
    return text


def test_the_table_lists_every_estimator_and_named_tuple_once():
    expected = sorted(map(get_class_path, list_builtin_classes()))
    assert sorted(entry.path for entry in STORED_TYPES.values()) == expected


@pytest.mark.parametrize("identifier", STORED_TYPES)
def test_the_table_lists_every_field(identifier):
    cls = resolve_builtin_class(identifier)
    listed = list_current_names(collect_fields(cls))
    if is_named_tuple(cls):
        assert listed == [*cls._fields]
    else:
        assert set(listed) == set(list_attributes(cls))


@pytest.mark.parametrize(("kind", "cls"), [("faces", Clip), ("thermal", ThermalPair)])
def test_the_table_lists_every_field_of_a_record(kind, cls):
    expected = {field.name for field in dataclasses.fields(cls)}
    assert set(list_current_names(RECORD_FIELDS[kind])) == expected


@pytest.mark.parametrize("identifier", RELEASED_FIELDS)
def test_a_released_name_stays_in_the_table(identifier):
    expected = RELEASED_FIELDS[identifier].split()
    if identifier in RECORD_FIELDS:
        assert set(expected) <= set(RECORD_FIELDS[identifier].names.split())
        return
    cls = resolve_builtin_class(identifier)
    actual = collect_fields(cls).names.split()
    if is_named_tuple(cls):
        assert actual[: len(expected)] == expected
    assert set(expected) <= set(actual)


@pytest.mark.parametrize(
    "estimator", [RbfSvm(), make_pipeline(RbfSvm()), SvmSubclass()], ids=["json", "skops", "plugin"]
)
def test_a_new_file_holds_identifiers_and_stored_names(estimator, tmp_path):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        write_estimator(file, estimator.fit(X, Y))
        text = read_stored_text(file)
        loaded = read_estimator(file, trusted=[__name__])
    assert '"smo_machines"' in text and '"centre_"' in text
    assert not re.search(r'ferbench\.models|"center_"', text)
    np.testing.assert_array_equal(loaded.predict(X), estimator.predict(X))


def test_an_unknown_identifier_in_a_skops_archive_is_refused(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        with monkeypatch.context() as patch:
            patch.setattr(
                "ferbench.models.serialization.migration.find_identifier",
                {get_class_path(SvmSubclass): "future_svm"}.get,
            )
            patch.setitem(STORED_TYPES, "future_svm", STORED_TYPES["rbf_svm"])
            write_estimator(file, make_pipeline(SvmSubclass()))
        with pytest.raises(FerbenchError, match="future_svm, which is no estimator"):
            read_estimator(file)


def test_a_rename_that_would_overwrite_an_attribute_is_an_error():
    with pytest.raises(ValueError, match="merges two"):
        StoredFields("old", {"old": "new"}).to_current({"old": 1, "new": 2})


def test_a_shard_holds_the_stored_names_of_renamed_fields(tmp_path, monkeypatch):
    fields = StoredFields(renamed={"stored_volume": "volume", "stored_apex": "apex"})
    monkeypatch.setitem(RECORD_FIELDS, "faces", fields)
    clip = make_array_clip(np.full((3, 128, 104), 7, np.uint8))
    store.write_shard(path := tmp_path / "shard.h5", "faces", [("sample", clip)])
    with h5py.File(path) as file:
        scalars, arrays = json.loads(file["record"][0])
    assert "stored_apex" in scalars and "stored_volume" in arrays
    with store.open_shard(path) as records:
        assert records["sample"].apex == 2
        np.testing.assert_array_equal(records["sample"].volume, clip.volume)
