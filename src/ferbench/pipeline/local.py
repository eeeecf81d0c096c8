"""What a run on one machine can save."""

import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from ferbench.pipeline.forking import MAIN_PID, server


def hasten(
    workflow: Any, conda: bool, environment: Mapping[str, str]
) -> subprocess.Popen[bytes] | None:
    """Returns the fork server, if there is one. The caller keeps it until the run ends."""
    # Snakemake's limit on jobs a second is meant for clusters. Its timers wake the scheduler ever
    # more often and delay the exit, and are of use only to fill more cores than one round does.
    asked = any(word.startswith("--max-jobs-per") for word in sys.argv)
    if not asked and workflow.cores <= (workflow.scheduler.subsample or sys.maxsize):
        workflow.scheduler.job_rate_limiter = None
    os.environ[MAIN_PID] = str(os.getpid())
    # Elsewhere than on Linux, libraries such as OpenCV do not survive a fork.
    return server.start(environment) if sys.platform == "linux" and not conda else None
