"""Draw the simulated dataset."""

import multiprocessing
import os
import shutil
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from ferbench.datasets.simulator.demo import write_demo
from ferbench.io.files import replace_file
from ferbench.pipeline.job import Job


def _exit_with_parent() -> None:
    """A pool's processes would otherwise outlive a job that is killed."""

    def wait_and_exit() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()


def main(job: Job) -> None:
    shutil.rmtree(job.work, ignore_errors=True)
    draw = partial(write_demo, job.work, job.args["seed"], job.args["people"], parts=job.threads)
    with ProcessPoolExecutor(job.threads, initializer=_exit_with_parent) as pool:
        list(pool.map(draw, range(job.threads)))
    for path in sorted(path for path in job.work.rglob("*") if path.is_file()):
        replace_file(path, job.output["raw"] / path.relative_to(job.work))
