"""Align the thermal recordings of one shard."""

from typing import Any

from ferbench.core.clip import ThermalPair
from ferbench.core.config import Thermal
from ferbench.core.sheet import Source
from ferbench.faces.thermal.align import align_thermal
from ferbench.io.store import open_shard
from ferbench.pipeline.job import Job
from ferbench.pipeline.stages._shards import fill_shard


def main(job: Job) -> None:
    settings, models = Thermal(**job.args["thermal"]), job.path("face_models")
    with open_shard(job.input["faces"][0]) as visible:

        def align(source: Source) -> tuple[ThermalPair, dict[str, Any]]:
            clip = visible.pop(source.sample, None)
            pair = align_thermal(source, settings, clip, face_models=models)
            return pair, {"thermal_quality": float(pair.quality), **pair.choices}

        fill_shard(job, "thermal", align)
