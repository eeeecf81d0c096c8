"""Train the cascade aligner on its own dataset."""

from ferbench.core.sheet import Source
from ferbench.faces.cascade.training import train_cascade
from ferbench.pipeline.job import Job


def main(job: Job) -> None:
    sources = [Source(**fields) for fields in job.args["sources"]]
    # The study's seed is not used, so that another seed gives other folds on the same faces.
    train_cascade(sources, job.output["cascade"], face_models=job.path("face_models"), seed=0)
