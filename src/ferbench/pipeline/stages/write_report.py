"""Write the report and the local page of faces."""

from ferbench.pipeline.job import Job
from ferbench.pipeline.stages._results import load_results
from ferbench.report.html.page import write_report
from ferbench.report.html.provenance import UsedComponents


def main(job: Job) -> None:
    write_report(load_results(job), UsedComponents(**job.args["used"]))
