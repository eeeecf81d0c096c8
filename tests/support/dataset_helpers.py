"""Helpers for tests that write and read dataset directories and manifests."""

import csv
import io
import random

import pytest
import typer
from typer.testing import CliRunner

from ferbench.cli.check import check
from ferbench.core.config import Dataset
from ferbench.core.errors import FerbenchError
from ferbench.datasets.reading import read_dataset


def read_sheet(path, **settings):
    return read_dataset(Dataset(path=path, **settings))


def get_read_error(path, **settings):
    """Return the message of the `FerbenchError` that reading the dataset must raise."""
    with pytest.raises(FerbenchError) as caught:
        read_sheet(path, **settings)
    return str(caught.value)


def create_files(root, *names):
    """Create small placeholder files, each containing the end of its name."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name[-100:])


def run_check(*arguments):
    """Run `ferbench check`; return its exit code and output lines, with whitespace collapsed."""
    app = typer.Typer()
    app.command()(check)
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    return result.exit_code, [" ".join(line.split()) for line in result.stdout.splitlines()]


def write_bytes(path, content=None):
    """Write ``content``, or 9,000 random bytes seeded by ``path``."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content or random.Random(str(path)).randbytes(9000))


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def read_as_manifest(directory, table, **settings):
    """Write ``table``, CSV text or a list of rows, to m.csv in ``directory`` and read it."""
    text = table if isinstance(table, str) else format_csv(table)
    (directory / "m.csv").write_bytes(text.encode())
    return read_sheet(directory / "m.csv", **settings)


def get_manifest_error(directory, table, **settings):
    """Return the message of the `FerbenchError` that `read_as_manifest` must raise."""
    with pytest.raises(FerbenchError) as caught:
        read_as_manifest(directory, table, **settings)
    return str(caught.value)
