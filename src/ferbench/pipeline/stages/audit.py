"""Look for copies and for one person under two ids, in one dataset or between two."""

from ferbench.evaluation.leakage.audit import AuditedSample, audit_samples
from ferbench.io.files import write_json
from ferbench.io.signatures import read_signatures
from ferbench.pipeline.job import Job


def main(job: Job) -> None:
    signatures = {
        (need.wildcards["dataset"], sample): rows
        for need, file in zip(job.needs, job.input.get("signatures", ()), strict=True)
        for sample, rows in read_signatures(file).items()
    }
    samples = [AuditedSample(*row) for row in job.args["samples"]]
    write_json(
        job.output["findings"], audit_samples(samples, signatures, job.args["same_people"]), None
    )
