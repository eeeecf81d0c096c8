"""Garbage collector settings for short-lived processes."""

import gc
import sys

GC_THRESHOLD = 200_000
"""Allocations between cycle collections. Most objects come from imports and are never freed."""


def skip_last_collection() -> None:
    """Skip the collection at interpreter exit, unless Triton is loaded: it then reports leaks."""
    if "triton" not in sys.modules:
        gc.freeze()
