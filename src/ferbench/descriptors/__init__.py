"""Feature descriptors: each maps arrays to a flat vector. Submodules are imported lazily."""

import importlib
from typing import TYPE_CHECKING, Any

# Code digests follow these imports too, so a plugin that uses them reruns when they change.
if TYPE_CHECKING:
    from ferbench.descriptors.gabor import gabor_histogram
    from ferbench.descriptors.lbp import lbp_top, motion_lbp

_MODULES = {"motion_lbp": "lbp", "lbp_top": "lbp", "gabor_histogram": "gabor"}
__all__ = ["gabor_histogram", "lbp_top", "motion_lbp"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
