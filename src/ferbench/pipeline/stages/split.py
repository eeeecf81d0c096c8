"""Save a protocol's folds, once alignment has left enough of the dataset."""

from typing import Any

from ferbench.core.declarations import Protocol
from ferbench.core.errors import FerbenchError
from ferbench.evaluation import folds, splits
from ferbench.io.files import write_json, write_tsv
from ferbench.pipeline.job import Job
from ferbench.pipeline.stages._losses import admit
from ferbench.pipeline.stages._samples import findings_of, samples_of
from ferbench.registry.plugins import restore_declaration


def main(job: Job) -> None:
    args, findings, dataset = job.args, findings_of(job), job.wildcards["dataset"]
    sides = [side for side in ("test", "training") if side in args]
    files = zip(sides, job.input["alignment"], strict=True)
    usable = [admit(file, args[side], args["max_excluded"]) for side, file in files]
    samples = {args[side]["dataset"]: samples_of(args[side]) for side in sides}
    if "training" in args:
        rows = splits.split_across_datasets(
            dict(samples), findings, args["same_people"], args["seed"]
        )
    else:
        protocol = restore_declaration(Protocol, args["declaration"])
        rows = [
            splits.split_within_dataset(dataset, samples[dataset], findings, protocol, args["seed"])
        ]
    split: dict[str, Any] = {
        side: [row for row in each if row.sample in kept]
        for side, each, kept in zip(sides, rows, usable, strict=True)
    }
    if len({row.group for row in split["test"]}) < 2 and not ("training" in args or args["own"]):
        raise FerbenchError(
            f"The dataset '{dataset}' stopped: one subject only is left after the exclusions in "
            "excluded.tsv."
        )
    people = splits.resolve_person_ids(dataset, samples[dataset], findings)
    listed = [
        {"sample": s.source.sample, "subject": s.subject, "fold": row.fold, "label": s.label}
        | {"group": person, "part": "validation" if row.validation else "train"}
        for s, row, person in zip(samples[dataset], rows[0], people, strict=True)
    ]
    split["tested"] = [row for row in listed if row["fold"]]
    split["folds"] = folds.sort_folds([row.fold for row in rows[0]])
    split["leaked"] = splits.find_leaked_samples(rows[0])
    write_json(job.output["split"], split, indent=None)
    shown = (row for row in listed if row["sample"] in usable[0] or (args["whole"] and row["fold"]))
    shown = (row | {"fold": row["fold"] or row["part"]} for row in shown)
    write_tsv(job.output["folds"], ("sample", "subject", "fold", "group"), shown)
