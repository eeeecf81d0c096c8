"""The plugins that this user has run for a results directory.

A results directory may come from someone else, and names the plugins of its studies. The list of
those that may be imported is therefore kept in the user's state directory, not with the results.
A random identifier tells a results directory from another that later takes its path.
"""

import contextlib
import secrets
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from ferbench.core.errors import FerbenchError
from ferbench.fingerprints import hash_values
from ferbench.io.files import read_json, write_json, write_text
from ferbench.pipeline.job import RECORDS

_IDENTIFIER = f"{RECORDS}/identifier"


def _get_state_path(root: Path) -> Path:
    key = hash_values(root.resolve(), (root / _IDENTIFIER).read_bytes())
    return platformdirs.user_state_path("ferbench") / "plugins" / f"{key}.json"


def create_identifier(root: Path) -> None:
    """Give the results directory ``root`` an identifier, unless it has one."""
    if not (root / _IDENTIFIER).exists():
        write_text(root / _IDENTIFIER, secrets.token_hex())


def _read_trusted_plugins(root: Path) -> set[str]:
    try:
        return set(read_json(_get_state_path(root)))
    except OSError, ValueError:
        return set()


def trust_plugins(root: Path, plugins: Iterable[Path]) -> None:
    """Record that the user has named ``plugins`` for the results directory ``root``."""
    trusted = _read_trusted_plugins(root)
    if added := {str(plugin.resolve()) for plugin in plugins} - trusted:
        with contextlib.suppress(OSError):  # No results yet, or a read-only home.
            write_json(_get_state_path(root), sorted(trusted | added))


def check_plugins(root: Path, plugins: Iterable[Path], named_plugins: Iterable[Path]) -> None:
    """Raise `FerbenchError` unless each of ``plugins`` is trusted or in ``named_plugins``."""
    trusted = _read_trusted_plugins(root) | {str(plugin.resolve()) for plugin in named_plugins}
    for plugin in plugins:
        if str(plugin.resolve()) not in trusted:
            raise FerbenchError(
                f"The recorded study names the plugin {str(plugin.resolve())!r}, which you have "
                "not run for these results, so it was not imported. If you trust its code, name "
                "it with --plugin."
            )
