"""Digests of Python files that ignore comments, docstrings and formatting."""

import ast
import functools
import importlib.metadata
import importlib.util
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ferbench.assets import PACKAGE
from ferbench.core.errors import FerbenchError
from ferbench.fingerprints import hash_values
from ferbench.fingerprints.files import compute_cached, hash_content

NOT_INSTALLED = "not installed"

# Settings reach a job through its arguments, so a new config key need not rerun anything.
_EXCLUDED_PATHS = (PACKAGE / "core/config.py", PACKAGE / "pipeline/job.py", Path(__file__).parent)
_UNHASHED_FIELDS = (
    "summary",
    "citation",
    "default",
    "fuses",
    "threads",
    "mem_mb",
    "minutes",
    "gpus",
)
"""The fields of a declaration that cannot affect its output."""


@functools.cache
def _find_module_file(module: str, import_root: Path) -> Path | None:
    base = import_root.joinpath(*module.split("."))
    return next(filter(Path.is_file, (base / "__init__.py", base.with_suffix(".py"))), None)


def locate_origin(origin: str) -> tuple[Path, Path]:
    """Locate a module or plugin without executing it.

    Parameters
    ----------
    origin : str
        A module name, or the path of a Python file.

    Returns
    -------
    file : Path
        Its source file.
    import_root : Path
        The directory against which its absolute imports are resolved.
    """
    if origin.endswith(".py"):
        return Path(origin), Path(origin).parent
    package = importlib.util.find_spec(origin.partition(".")[0])
    if package is None or package.origin is None:
        raise FerbenchError(f"A declaration names the module '{origin}', which is not installed.")
    import_root = (
        Path(package.origin).resolve().parents[1 if package.submodule_search_locations else 0]
    )
    return _find_module_file(origin, import_root) or Path(package.origin), import_root


def _walk_statements(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield all statements recursively. `ast.walk` would spend most of its time on expressions."""
    for node in nodes:
        yield node
        for attribute in ("body", "orelse", "handlers", "finalbody", "cases"):
            yield from _walk_statements(getattr(node, attribute, ()))


def _parse_file(file: Path) -> list[Any]:
    """Return ``[digest, imports]``, where each import is ``[level, *candidate_modules]``."""
    try:
        tree = ast.parse(file.read_bytes())
    except OSError, SyntaxError, ValueError:
        return [hash_content(file), []]
    imports: list[Any] = []
    for node in _walk_statements([tree]):
        body = getattr(node, "body", [])
        body[:] = [
            statement
            for statement in body
            if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
        ]
        if isinstance(node, ast.Import):
            imports += [[0, alias.name] for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            imports += [
                [node.level, f"{module}.{alias.name}".lstrip("."), module] for alias in node.names
            ]
    return [hash_values(ast.unparse(tree)), imports]


def hash_code_file(file: Path) -> str:
    """Return the cached digest of a file's code, or of its bytes if it is not valid Python."""
    return compute_cached("code", file, _parse_file)[0]


@functools.cache
def _resolve_imports(file: Path, import_root: Path) -> tuple[str, list[tuple[Path, Path]]]:
    """Return a file's digest, and the ``(file, import_root)`` of each of its imports.

    Only imports from ferbench, from the file's package and from a plugin's directory are included.
    """
    file_digest, imports = compute_cached("code", file, _parse_file)
    package, files = file.parent.relative_to(import_root).parts, []
    for level, *candidates in imports:
        prefix = package[: len(package) - level + 1] if level else ()
        names = [".".join(filter(None, [*prefix, candidate])) for candidate in candidates]
        top_package = names[0].partition(".")[0]
        search_root = PACKAGE.parent if top_package == PACKAGE.name else import_root
        if (
            top_package != PACKAGE.name
            and import_root.name == "site-packages"
            and (top_package,) != package[:1]
        ):
            continue
        if imported_file := next(
            filter(None, (_find_module_file(name, search_root) for name in names if name)), None
        ):
            files.append((imported_file, search_root))
    return file_digest, files


@functools.cache
def hash_modules(*origins: str, with_ferbench: bool = True) -> str:
    """Hash modules and, transitively, the files that their import statements name.

    A plugin's dynamic imports are recorded when it runs; see `ferbench.fingerprints.imports`.

    Parameters
    ----------
    *origins : str
        Module names or paths of Python files.
    with_ferbench : bool
        Whether to include ferbench's modules.

    Returns
    -------
    str
        A digest that does not depend on the files' paths.
    """
    digests: dict[Path, str] = {}
    pending = [*map(locate_origin, origins)]
    skipped = _EXCLUDED_PATHS if with_ferbench else (PACKAGE,)
    while pending:
        file, import_root = pending.pop()
        if file not in digests and not any(map(file.is_relative_to, skipped)):
            digests[file], imported = _resolve_imports(file, import_root)
            pending += imported
    return hash_values(sorted(digests.values()))


def hash_directories(*directories: Path) -> str:
    """Hash the bytes of the files directly in ``directories``, such as templates."""
    return hash_values(
        [hash_content(file) for directory in directories for file in sorted(directory.iterdir())]
    )


def list_modules(declaration: Any) -> list[str]:
    """Return the modules of the ``"module:name"`` strings that implement ``declaration``."""
    targets = (getattr(declaration, name, None) for name in ("function", "estimator", "landmarker"))
    return [target.partition(":")[0] for target in targets if isinstance(target, str)]


def _drop_unhashed_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in _UNHASHED_FIELDS}


def hash_declaration(entry: Any, with_ferbench: bool = True) -> str:
    """Hash a declaration's code, its data files and the config's overrides.

    Parameters
    ----------
    entry : ferbench.registry.catalogue.Entry
        The declaration's registry entry.
    with_ferbench : bool
        For a plugin, whether to include ferbench's modules and the overrides. Model files store the
        digest without them.

    Returns
    -------
    str

    Raises
    ------
    FerbenchError
        If one of a plugin's declared `files` is unreadable.
    """
    fields = _drop_unhashed_fields(vars(entry.item))
    modules = list_modules(entry.item)
    if not entry.is_plugin:
        return hash_values(fields, hash_modules(*modules))
    if unreadable_files := [file for file in entry.item.files if not hash_content(Path(file))]:
        raise FerbenchError(
            f"'{entry.base}' reads the file {unreadable_files[0]}, which cannot be read."
        )
    hashed_modules = [module for module in modules if module.partition(".")[0] != "sklearn"]
    return hash_values(
        hash_modules(entry.origin, *hashed_modules, with_ferbench=with_ferbench),
        [hash_content(Path(file)) for file in entry.item.files],
        with_ferbench and [_drop_unhashed_fields(changes) for changes in entry.changes],
    )


def get_installed_versions(*libraries: str) -> dict[str, str]:
    """Return the installed version of each of ``libraries``, or `NOT_INSTALLED`."""
    matches = {name: importlib.metadata.distributions(name=name) for name in libraries}
    return {
        name: next((distribution.version for distribution in distributions), NOT_INSTALLED)
        for name, distributions in matches.items()
    }
