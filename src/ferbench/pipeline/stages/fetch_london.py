"""Download the London set into the user's cache."""

from ferbench.datasets.download import fetch_london
from ferbench.io.files import write_text
from ferbench.pipeline.job import Job


def main(job: Job) -> None:
    fetch_london()
    write_text(job.output["stamp"], "")
