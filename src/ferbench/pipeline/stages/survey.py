"""Decide once for a dataset whether its clips run to an apex or are speech."""

from ferbench.core.config import Crop
from ferbench.core.sheet import Source
from ferbench.faces.speech import detect_apex_mode
from ferbench.fingerprints.samples import RawState
from ferbench.io.files import write_json
from ferbench.pipeline.job import Job
from ferbench.pipeline.stages._shards import aligner_of, check_unchanged


def main(job: Job) -> None:
    given = [(Source(**fields), RawState(*raw)) for fields, raw in job.args["sources"]]
    verdict = detect_apex_mode(
        [source for source, _ in given], aligner_of(job), Crop(**job.args["crop"])
    )
    for source, state in given:
        check_unchanged(source, "faces", state)
    write_json(job.output["survey"], verdict)
