"""The configs and targets that have been run in a results directory.

`ferbench clean` plans each of these requests again to find the results that are still current.
"""

import contextlib
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ferbench.fingerprints import hash_values
from ferbench.io.files import write_text
from ferbench.pipeline.job import RECORDS, Job, lineage
from ferbench.pipeline.study.study import Study

_REQUESTS = f"{RECORDS}/requests"
_LAST_STUDY = f"{RECORDS}/last-study"


class LastStudy(BaseModel):
    """The config that wrote ``summary.tsv``, and whether the last run used conda."""

    config: dict[str, Any] | None = None
    conda: bool = False


class Request(BaseModel):
    """What one invocation of the workflow asked for."""

    config: dict[str, Any]
    conda: bool
    working_directory: str = ""
    """Relative to the results directory. Empty for the current working directory."""
    targets: list[str]
    named_jobs: list[tuple[str, dict[str, str]]] = []
    """The rule and wildcards of each job whose output was requested by its path."""
    fingerprints: dict[str, str] | None = None
    """By job name, as planned at the time. None if the request may cover any job."""


def read_last_study(root: Path) -> LastStudy:
    """Return the last study of the results directory ``root``; empty if missing or damaged."""
    try:
        return LastStudy.model_validate_json((root / _LAST_STUDY).read_bytes())
    except OSError, ValueError:
        return LastStudy()


def write_last_study(root: Path, config: dict[str, Any] | None, conda: bool) -> None:
    """Store the last study. With ``config`` None, the earlier config is kept."""
    last_study = LastStudy(config=config or read_last_study(root).config, conda=conda)
    write_text(root / _LAST_STUDY, last_study.model_dump_json())


def read_requests(root: Path) -> dict[Path, Request]:
    """Return the requests recorded in the results directory ``root``, by file."""
    requests = {}
    for path in sorted((root / _REQUESTS).glob("[!.]*")):
        with contextlib.suppress(ValueError):
            requests[path] = Request.model_validate_json(path.read_bytes())
    return requests


def write_requests(
    study: Study, conda: bool, command: Any, targets: Collection[str], jobs: Mapping[str, Job]
) -> None:
    """Record an invocation of the workflow.

    A request for the summary replaces the earlier one of the same command, once that summary
    is complete, so a method that is removed from a config file becomes orphaned. Every other
    request is kept.

    Parameters
    ----------
    study
        The planned study.
    conda
        Whether the jobs run in conda environments.
    command
        The config files and ``--config`` arguments, as JSON values.
    targets
        The names of the requested targets, such as ``all`` and ``models``.
    jobs
        By name, every job that the invocation reaches.
    """
    root, config = study.config.results, study.config.model_dump(mode="json")
    directory = os.path.relpath(Path.cwd(), root.resolve())

    def write_request(key: Any, names: list[str], last_jobs: list[Job], named: list[Any]) -> None:
        request = Request(
            config=config,
            conda=conda,
            working_directory=directory,
            targets=names,
            named_jobs=named,
            fingerprints={job.name: job.fingerprint for job in lineage(*last_jobs)},
        )
        write_text(root / _REQUESTS / hash_values(key, directory), request.model_dump_json())

    # Until a built-in dataset is drawn or fetched, the targets have no jobs.
    summary_jobs = study.target("all") if "summarise" in jobs else []
    pending_key = [command, "pending"]
    if summary_jobs and jobs["summarise"].is_current(check_files=False):
        write_request(command, ["all"], summary_jobs, [])
        (root / _REQUESTS / hash_values(pending_key, directory)).unlink(missing_ok=True)
    elif summary_jobs or "all" in targets:
        write_request(pending_key, ["all"], summary_jobs, [])
    covered = {job.name for job in lineage(*summary_jobs)}
    covered |= {need.name for job in jobs.values() for need in job.needs}
    last_jobs = [job for name, job in sorted(jobs.items()) if name not in covered]
    if other_targets := sorted(set(targets) - {"all"}):
        write_request([config, other_targets], other_targets, last_jobs, [])
    # A target plans its shards again, which another set of samples may divide differently.
    named = [
        (job.rule, job.wildcards)
        for job in last_jobs
        if job.wildcards and not (targets and job.name != job.whole)
    ]
    if "write_papers" in jobs and "papers" not in targets:
        named.append(("write_papers", {}))
    if named:
        write_request([config, named], [], last_jobs, named)
