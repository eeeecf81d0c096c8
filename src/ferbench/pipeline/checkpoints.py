"""A network's working folder. It outlives a job that is killed, but no change to that job."""

import shutil

from ferbench.fingerprints import imports
from ferbench.io.files import read_json, write_json
from ferbench.pipeline.job import Job

_STAMP = "job.json"


def stamp(job: Job) -> None:
    """Record whose work this is. Called again for each file that its plugin imports."""
    if job.work.exists():
        made_with = {"fingerprint": job.fingerprint, "imported": sorted(job.imported)}
        write_json(job.work / _STAMP, made_with)


def take_up(job: Job) -> None:
    file = job.work / _STAMP
    try:
        then = read_json(file)
    except FileNotFoundError, ValueError:
        then = {}
    if then.get("fingerprint") == job.fingerprint and not imports.find_changed_file(
        then["imported"], job.plugins
    ):
        job.imported.update(map(tuple, then["imported"]))
    else:
        discard(job)
    job.work.mkdir(parents=True, exist_ok=True)
    stamp(job)


def discard(job: Job) -> None:
    shutil.rmtree(job.work, ignore_errors=True)
