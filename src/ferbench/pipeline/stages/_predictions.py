"""Writing a run's predictions and details, whoever made them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ferbench.evaluation.prediction_files import SCORE_PREFIX, get_top_class
from ferbench.io.files import write_json, write_tsv
from ferbench.pipeline.job import Job

COLUMNS = ("sample", "subject", "fold", "label", "predicted", "group")
Answer = tuple[str, Mapping[str, float]]
"""The predicted class, and each class's probability."""


def answer_by(scores: dict[str, float]) -> Answer:
    return get_top_class(scores), scores


def write_run(
    job: Job,
    split: Mapping[str, Any],
    answers: dict[str, Answer],
    scored: Sequence[str],
    **details: Any,
) -> None:
    """Where every test sample counts, one without an answer gets the training classes' shares."""
    lacking = [row for row in split["tested"] if row["sample"] not in answers]
    for fold in {row["fold"] for row in lacking if job.args["whole"]}:
        training = split.get("training", split["test"])
        counts = Counter(label for _, _, label, own, *_ in training if own != fold)
        guess = answer_by({label: count / counts.total() for label, count in counts.items()})
        answers |= {row["sample"]: guess for row in lacking if row["fold"] == fold}
    columns = {SCORE_PREFIX + label: label for label in scored}
    rows = (
        row
        | {"predicted": answer[0]}
        | {column: f"{answer[1].get(label, 0):.6g}" for column, label in columns.items()}
        for row in split["tested"]
        if (answer := answers.get(row["sample"]))
    )
    write_tsv(job.output["predictions"], [*COLUMNS, *columns], rows)
    lists = {"excluded": [], "guessed": [], "leaked": split["leaked"]}
    lists["guessed" if job.args["whole"] else "excluded"] = [row["sample"] for row in lacking]
    write_json(job.output["details"], lists | details)
