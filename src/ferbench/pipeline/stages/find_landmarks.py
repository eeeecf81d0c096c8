"""Align one shard of ready-made face crops again, for the descriptors that need landmarks."""

from ferbench.pipeline.stages.align import main

__all__ = ["main"]
