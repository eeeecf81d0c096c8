"""Align the visible faces of one shard."""

from dataclasses import replace
from typing import Any

import numpy as np

from ferbench.core.clip import STATUSES, Clip
from ferbench.core.config import Crop
from ferbench.core.sheet import Source
from ferbench.evaluation.leakage.signatures import compute_signature
from ferbench.faces.align import align_sample
from ferbench.faces.alignment_metrics import measure_alignment
from ferbench.faces.segments import get_onset_apex_cells
from ferbench.io.files import read_json
from ferbench.io.frames import make_caching_reader
from ferbench.io.signatures import write_signatures
from ferbench.pipeline.job import Job
from ferbench.pipeline.stages._shards import aligner_of, fill_shard

# LBP at the paper's radius stretches a shorter clip to this many frames.
SHORTEST_MOTION = 7
_CHOICES = ("rotation", "view", "deinterlace", "pixel_aspect")


def main(job: Job) -> None:
    aligner, crop, read = aligner_of(job), Crop(**job.args["crop"]), make_caching_reader()
    survey = read_json(job.input["survey"][0]) if "survey" in job.input else {}
    signed: dict[str, np.ndarray] = {}

    def align(source: Source) -> tuple[Clip, dict[str, Any]]:
        if source.kind == "sequence" and source.apex == "auto":
            source = replace(source, apex=job.args["apex"] or survey["apex"])
        clip = align_sample(source, aligner, crop, read=read)
        signed[source.sample] = compute_signature(clip)
        counts = np.bincount(clip.status, minlength=len(STATUSES)).tolist()
        row: dict[str, Any] = {"frames": len(clip.volume)}
        row |= zip(STATUSES, counts, strict=True)
        given = {name: getattr(source, name) for name in _CHOICES if getattr(source, name)}
        row |= {
            "quality": float(clip.quality),
            **measure_alignment(clip, source),
            **given,
            **clip.choices,
        }
        row["resampled"] = 2 <= len(clip.motion) < SHORTEST_MOTION
        return clip, row | get_onset_apex_cells(clip, source.path)

    fill_shard(job, "faces", align, note=survey.get("note", ""))
    if "signatures" in job.output:
        write_signatures(job.output["signatures"], signed)
