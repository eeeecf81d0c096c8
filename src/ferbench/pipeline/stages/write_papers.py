"""Write both papers' tables and figures."""

from ferbench.pipeline.job import Job
from ferbench.pipeline.stages._results import load_results
from ferbench.report.papers.write import write_papers


def main(job: Job) -> None:
    write_papers(load_results(job))
