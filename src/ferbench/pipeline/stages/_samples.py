"""The sample sheet and the audit's findings, as a job is given them."""

from collections.abc import Mapping
from typing import Any

from ferbench.core.sheet import Sample, Source
from ferbench.evaluation.leakage.groups import Finding
from ferbench.io.files import read_json
from ferbench.pipeline.job import Job


def samples_of(side: Mapping[str, Any]) -> list[Sample]:
    return [Sample(Source(sample), *rest) for sample, *rest in side["samples"]]


def findings_of(job: Job) -> list[Finding]:
    return [Finding(*row) for file in job.input.get("findings", ()) for row in read_json(file)]
