"""Write the summary and the tables that compare methods."""

from ferbench.pipeline.job import Job
from ferbench.pipeline.stages._results import load_results
from ferbench.report.tables.summary import write_summary


def main(job: Job) -> None:
    write_summary(load_results(job))
