"""The `ferbench` command."""

import atexit
import gc
import importlib.metadata
import io
import os
import sys
from typing import Annotated

import typer

from ferbench.cli import check, clean, export, predict, run, score
from ferbench.core.errors import FerbenchError
from ferbench.core.garbage_collection import GC_THRESHOLD, skip_last_collection

_WORKFLOW_COMMANDS = (run.run, clean.clean, export.export)
_IS_POSIX = hasattr(os, "fork")

app = typer.Typer(
    help="A reproducible benchmark for facial expression recognition.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in _WORKFLOW_COMMANDS:
    app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(
        command
    )
app.command()(check.check)
app.command()(score.score)
app.command()(predict.predict)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(importlib.metadata.version("ferbench"))
        raise typer.Exit


@app.callback()
def _handle_global_options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    name = context.invoked_subcommand
    if not _IS_POSIX and name in [command.__name__ for command in _WORKFLOW_COMMANDS]:
        raise FerbenchError(
            f"`ferbench {name}` needs Linux or macOS. On Windows, run `wsl --install` and install "
            "ferbench inside WSL. `check`, `score` and `predict` work without WSL."
        )


def main() -> None:
    """Run the command line. A `FerbenchError` prints its message and exits with status 1."""
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(skip_last_collection)
    if not _IS_POSIX and isinstance(sys.stdout, io.TextIOWrapper):
        # Windows encodes redirected output in a code page, which cannot hold every label or path.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except FerbenchError as error:
        sys.exit(str(error))
