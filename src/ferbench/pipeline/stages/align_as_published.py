"""Align one shard again with Zhao et al.'s own crop, for their methods as published."""

from ferbench.pipeline.stages.align import main

__all__ = ["main"]
