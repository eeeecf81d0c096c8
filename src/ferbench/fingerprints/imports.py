"""Track the files that a plugin executes, including those that it imports dynamically.

A file is identified by its plugin and its path relative to that plugin's directory, so a project
can be moved.
"""

import os
import sys
import sysconfig
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ferbench.assets import PACKAGE
from ferbench.fingerprints.code import hash_code_file, locate_origin

ImportedFile = tuple[str, str, str]
"""A plugin's key, a file's relative path and the file's digest."""

FERBENCH_KEY = "ferbench"
_STDLIB_DIRECTORY = Path(sysconfig.get_path("stdlib"))


def get_plugin_directories(origins: Sequence[str]) -> dict[str, str]:
    """Return the directory of ferbench and the import root of each plugin.

    Parameters
    ----------
    origins : Sequence[str]
        The plugins' module names or file paths.

    Returns
    -------
    dict of str to str
        Directories by key. A plugin's key is its file or module name, followed by a number if an
        earlier plugin has the same name.
    """
    names = [Path(origin).name for origin in origins]
    directories = {FERBENCH_KEY: str(PACKAGE)}
    for index, (name, origin) in enumerate(zip(names, origins, strict=True)):
        earlier_count = names[:index].count(name)
        key = f"{name} {earlier_count}" if earlier_count else name
        directories[key] = str(locate_origin(origin)[1])
    return directories


def watch_imports(
    origin: str, directories: Mapping[str, str], callback: Callable[[ImportedFile], None]
) -> None:
    """Report each file that this process executes from now on, except for third-party libraries.

    Parameters
    ----------
    origin : str
        The plugin to which files outside ferbench are attributed.
    directories : Mapping[str, str]
        The result of `get_plugin_directories`.
    callback : callable
        Called with an `ImportedFile` for each file.
    """
    file, import_root = locate_origin(origin)
    package = import_root / file.relative_to(import_root).parts[0]
    key = next(
        name
        for name, directory in directories.items()
        if directory == str(import_root) and name.startswith(Path(origin).name)
    )

    def record_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("exec", "import"):
            return
        # An "import" event has a file name only for compiled extensions.
        name = getattr(arguments[0], "co_filename", "") if event == "exec" else arguments[1]
        if not (name and (path := Path(name).absolute()).is_file()):
            return
        in_site_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        is_library = path.is_relative_to(_STDLIB_DIRECTORY) or in_site_packages
        if path.is_relative_to(PACKAGE):
            callback((FERBENCH_KEY, os.path.relpath(path, PACKAGE), hash_code_file(path)))
        elif path.is_relative_to(package) or not is_library:
            callback((key, os.path.relpath(path, import_root), hash_code_file(path)))

    sys.addaudithook(record_event)


def find_changed_file(imported: Iterable[ImportedFile], directories: Mapping[str, str]) -> str:
    """Return the path of the first file that has changed or whose plugin is unknown, or ""."""
    for plugin, path, recorded_digest in imported:
        if (
            plugin not in directories
            or hash_code_file(Path(directories[plugin], path)) != recorded_digest
        ):
            return path
    return ""
