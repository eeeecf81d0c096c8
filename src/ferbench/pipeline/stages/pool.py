"""Pool the batches of one method into its predictions and its folder of models."""

import shutil

from ferbench.core.errors import FerbenchError
from ferbench.io.files import read_json, write_atomically
from ferbench.pipeline.job import Job
from ferbench.pipeline.stages._predictions import answer_by, write_run


def main(job: Job) -> None:
    split = read_json(job.input["split"][0])
    batches = [read_json(folder / "batch.json") for folder in job.input["batch"]]
    scores = {sample: own for batch in batches for sample, own in batch["scores"].items()}
    if not scores:
        where = "{method} on {dataset}, {protocol},".format(**job.wildcards)
        raise FerbenchError(f"{where} could predict no sample: see excluded.tsv.")
    for model in (file for folder in job.input["batch"] for file in folder.glob("fold-*.h5")):
        with write_atomically(job.output["models"] / model.name) as scratch:
            shutil.copyfile(model, scratch)
    summaries = {fold: summary for batch in batches for fold, summary in batch["folds"].items()}
    write_run(
        job,
        split,
        {sample: answer_by(own) for sample, own in scores.items()},
        sorted({row["label"] for row in split["tested"]}.union(*scores.values())),
        folds={fold: summaries[fold] for fold in split["folds"] if fold in summaries},
    )
