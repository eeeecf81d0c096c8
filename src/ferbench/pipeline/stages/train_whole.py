"""Fit a method on a whole dataset, and write the one file that `ferbench predict` needs."""

import json

import numpy as np

from ferbench.core.declarations import Method, Network
from ferbench.core.errors import FerbenchError
from ferbench.evaluation.calibration import estimate_sharpness
from ferbench.evaluation.folds import get_split_name
from ferbench.evaluation.splits import make_labelled_sample, resolve_person_ids
from ferbench.evaluation.training import make_inner_folds, select_trainable_rows, train_method
from ferbench.fingerprints.imports import FERBENCH_KEY
from ferbench.io import store
from ferbench.io.files import read_json
from ferbench.models.serialization.estimators import write_estimator
from ferbench.pipeline.job import Job
from ferbench.pipeline.stages._features import open_table
from ferbench.pipeline.stages._losses import admit
from ferbench.pipeline.stages._samples import findings_of, samples_of
from ferbench.registry.plugins import restore_declaration


def _kind(onset: str, apex: str, frames: int) -> str:
    return "rising" if onset == "0" and apex in ("last", str(frames - 1)) else "any"


def _about_clips(job: Job) -> dict[str, object]:
    """What the training clips have in common, so that `predict` can take new ones alike."""
    rows = read_json(job.input["alignment"][0])["rows"]
    lengths = {sample: row["frames"] for sample, row in rows.items()}
    kinds = {
        "speech" if rows[sample]["apex"] == "none" else _kind(onset, apex, lengths[sample])
        for sample, (onset, apex) in job.args["onset_apex"].items()
        if sample in lengths
    }
    return {
        "clips": kinds.pop() if len(kinds) == 1 else "any",
        "stills": 1 in lengths.values(),
        "longest": max(lengths.values(), default=0),
    }


def main(job: Job) -> None:
    args = job.args
    method = restore_declaration(Method, args["declaration"])
    usable = admit(job.input["alignment"][0], args["training"], args["max_excluded"])
    samples = samples_of(args["training"])
    people = resolve_person_ids(job.wildcards["dataset"], samples, findings_of(job))
    listed = (
        make_labelled_sample(s, person, "", get_split_name(s) == "validation")
        for s, person in zip(samples, people, strict=True)
        if s.source.sample in usable
    )
    table = open_table(job, method, args["blocks"], listed)
    rows = select_trainable_rows(method, table)
    model = train_method(method, table, rows, args["seed"], job.work)[0]
    sharp = estimate_sharpness(
        method, model, table, rows, make_inner_folds(rows, args["seed"]), args["seed"]
    )
    if sharp is None:
        raise FerbenchError(
            f"'{method.name}' cannot be calibrated: holding out any person loses a class."
        )
    imported = [each for need in job.needs for each in need.record()["imported"]]
    imported += job.imported if isinstance(method, Network) else []
    about = args["about"] | {
        "imported": sorted({tuple(each) for each in imported if each[0] != FERBENCH_KEY}),
        "method": method.name,
        "classes": model.classes,
        "samples": len(rows),
        **_about_clips(job),
        "sharpness": sharp,
        "blocks": [
            planned["descriptor"] | {"piece": planned["piece"], "width": block.width}
            for planned, block in zip(args["blocks"], table.blocks, strict=True)
        ],
    }
    with store.create_file(job.output["model"], "model") as file:
        file.attrs["about"] = json.dumps(about)
        write_estimator(file.create_group("estimator"), model.estimator)
        for cascade in job.input.get("cascade", ()):
            file["cascade"] = np.fromfile(cascade, np.uint8)
