"""Load declarations from their origin: a module name or the path of a Python file."""

import dataclasses
import functools
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from ferbench.core.declarations import Aligner, Descriptor, Layout, Method, Part, Protocol
from ferbench.core.errors import FerbenchError

DECLARATION_TYPES = (Descriptor, Part, Method, Layout, Aligner, Protocol)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise FerbenchError(f"The plugin {path} does not exist.")
    # As for a script, sibling modules are importable. They come last, so they shadow no library.
    sys.path.append(str(path.parent))
    # Cached bytecode would miss an edit of the same length within the same second.
    sys.dont_write_bytecode = True
    spec = importlib.util.spec_from_file_location(f"ferbench_plugin_{path.stem}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        line_numbers = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == str(path)
        ]
        location = f", line {line_numbers[-1]}" if line_numbers else ""
        raise FerbenchError(
            f"The plugin {path}{location}: {type(error).__name__}: {error}"
        ) from None
    return module


@functools.cache
def load_module(origin: str) -> ModuleType:
    """Import the module or Python file ``origin``, once per process."""
    return _import_file(Path(origin)) if origin.endswith(".py") else importlib.import_module(origin)


def list_declarations(origin: str) -> list[Any]:
    """Return the distinct top-level declarations of ``origin``, also those in a list or tuple."""
    values = vars(load_module(origin)).values()
    groups = (value if isinstance(value, list | tuple) else [value] for value in values)
    items = (item for group in groups for item in group if isinstance(item, DECLARATION_TYPES))
    return [*{id(item): item for item in items}.values()]


def apply_changes(item: Any, changes: Mapping[str, Any]) -> Any:
    """Return a copy of a declaration with one set of config overrides.

    Parameters
    ----------
    item : Descriptor or Method
        The declaration.
    changes : Mapping[str, Any]
        New values by field. ``settings`` and ``grid`` are merged, and other fields are replaced. A
        parameter in the new ``settings`` is removed from the existing grid.

    Returns
    -------
    Descriptor or Method
    """
    merged = {"settings": {**item.settings, **changes.get("settings", {})}}
    if isinstance(item, Method):
        remaining_grid = {
            name: axis
            for name, axis in item.grid.items()
            if name not in changes.get("settings", ())
        }
        merged["grid"] = remaining_grid | changes.get("grid", {})
    return dataclasses.replace(item, **{**changes, **merged})


def restore_declaration(kind: type[Any], reference: Mapping[str, Any]) -> Any:
    """Rebuild the declaration of type ``kind`` from the result of `Entry.reference`."""
    for item in list_declarations(reference["origin"]):
        if isinstance(item, kind) and item.name == reference["base"]:
            return functools.reduce(apply_changes, reference["changes"], item)
    raise FerbenchError(f"{reference['origin']} no longer declares '{reference['base']}'.")
