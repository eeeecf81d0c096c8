"""Check predictions that were made elsewhere against the folds, and write them as a method's."""

from pathlib import Path

from ferbench.core.errors import FerbenchError
from ferbench.evaluation.external_predictions import PredictionValidator
from ferbench.fingerprints.files import hash_content
from ferbench.io.files import read_json
from ferbench.pipeline.job import Job
from ferbench.pipeline.stages._predictions import Answer, write_run


def main(job: Job) -> None:
    expected, split = PredictionValidator(**job.args["expected"]), read_json(job.input["split"][0])
    method, files = job.wildcards["method"], {Path(f): c for f, c in job.args["files"].items()}
    answers = expected.read([*files], method)
    if changed := [file for file, planned in files.items() if hash_content(file) != planned]:
        raise FerbenchError(f"{changed[0]} changed during the run. Run again.")
    expected.check_split(answers, split)
    given: dict[str, Answer] = {a.sample: (a.predicted, a.scores) for a in answers if a.predicted}
    if not given:
        raise FerbenchError(f"{expected.title} answer for no sample.")
    scored = expected.classes if any(answer.scores for answer in answers) else []
    unchecked = len(split["folds"]) > 1 and not answers[0].fold
    note = f"The file of {method} has no column 'fold', so its folds could not be checked."
    write_run(job, split, given, scored, folds={}, notes=[note] * unchecked)
