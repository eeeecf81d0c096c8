"""Fetch what a descriptor or a network needs, on the submit node."""

from ferbench.core.declarations import Descriptor, Network, resolve_object
from ferbench.io.files import write_text
from ferbench.pipeline.job import Job
from ferbench.registry.plugins import restore_declaration


def main(job: Job) -> None:
    item = restore_declaration(
        Network if job.args.get("network") else Descriptor, job.args["declaration"]
    )
    resolve_object(item.prepare)(**item.settings)
    write_text(job.output["stamp"], job.fingerprint)
