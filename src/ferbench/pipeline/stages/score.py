"""Write one method's confusion matrix and its scores for each class."""

from ferbench.io.files import read_json, read_tsv
from ferbench.pipeline.job import Job
from ferbench.report.confusion import write_confusion
from ferbench.report.results import resolve_subject_sharing


def main(job: Job) -> None:
    rows, folder = read_tsv(job.input["predictions"][0]), job.output["confusion"].parent
    shares_subjects = resolve_subject_sharing(
        job.args["shares_subjects"], read_json(job.input["details"][0])
    )
    title, synthetic, notes = (job.args[key] for key in ("title", "synthetic", "notes"))
    write_confusion(rows, folder, title, synthetic, shares_subjects, notes)
