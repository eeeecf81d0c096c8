"""A reproducible benchmark for facial expression recognition."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ferbench.core.declarations import (
        Aligner,
        Descriptor,
        Layout,
        Method,
        Network,
        Part,
        Protocol,
    )
    from ferbench.core.errors import FerbenchError, SampleError
    from ferbench.core.sheet import Sample, Sheet, Source

__all__ = [
    "Aligner",
    "Descriptor",
    "FerbenchError",
    "Layout",
    "Method",
    "Network",
    "Part",
    "Protocol",
    "Sample",
    "SampleError",
    "Sheet",
    "Source",
]


def __getattr__(name: str) -> object:
    """Import the public names on first use, since a job's command needs none of them."""
    for module in ("core.sheet", "core.errors", "core.declarations") if name in __all__ else ():
        if attribute := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
            return attribute
    raise AttributeError(f"module 'ferbench' has no attribute '{name}'")
