"""Download the face networks into the user's cache, unless the config names a folder."""

from ferbench.faces.aligners.mesh.weights import face_models
from ferbench.io.files import write_text
from ferbench.pipeline.job import Job


def main(job: Job) -> None:
    face_models(job.path("face_models"))
    write_text(job.output["stamp"], "")
