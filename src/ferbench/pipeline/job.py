"""A job: what it is told, and the record of its fingerprint that it leaves with its results."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ferbench.fingerprints import hash_values, imports
from ferbench.fingerprints.files import WORKING_DIRECTORY, hash_content
from ferbench.io.files import read_json

log = logging.getLogger("ferbench")

RECORDS = ".fingerprints"
WORK = ".work"
"""Checkpoints. They outlive a job that is killed, and go when it ends well."""
WILDCARDS = ("dataset", "protocol", "method", "descriptor", "camera", "other", "shard", "batch")
LAST_RULES = ("pool", "take_predictions")
"""Which rule writes a run's predictions: for a method, and for those made elsewhere."""
_SECONDS_BETWEEN_REPORTS = 20


def job_name(rule: str, wildcards: dict[str, str]) -> str:
    """Such as ``align/ckplus/01``."""
    return "/".join([rule, *(wildcards[key] for key in WILDCARDS if key in wildcards)])


def saved_jobs(root: Path) -> Path:
    """Where the main process leaves each job's arguments, so that no other reads the raw data."""
    return WORKING_DIRECTORY / hash_values(str(root))


@dataclass
class Job:
    root: Path
    rule: str
    wildcards: dict[str, str]
    fingerprint: str
    needs: list[Job] = field(default_factory=list)
    """The jobs whose outputs it reads."""
    args: dict[str, Any] = field(default_factory=dict)
    load: float = 0
    """How much work it is, in the unit that `resources` gives for its rule."""
    plugin: str = ""
    """The origin of the plugin that it runs, if any."""
    modules: list[str] = field(default_factory=list)
    """Those that its declaration names."""
    plugins: dict[str, str] = field(default_factory=dict)
    """The folder of each of the study's plugins."""
    input: dict[str, list[Path]] = field(default_factory=dict)
    output: dict[str, Path] = field(default_factory=dict)
    """The files that its rule names, once it runs."""
    threads: int = 1
    imported: set[imports.ImportedFile] = field(default_factory=set)
    """The plugin's files that it has run so far."""

    @property
    def name(self) -> str:
        return job_name(self.rule, self.wildcards)

    @property
    def whole(self) -> str:
        """Its name without the shard or batch."""
        return self.name.rpartition("/")[0] if {"shard", "batch"} & {*self.wildcards} else self.name

    def path(self, argument: str) -> Path | None:
        return Path(self.args[argument]) if self.args[argument] else None

    def saved(self) -> dict[str, Any]:
        needs = [[need.rule, need.wildcards, need.fingerprint] for need in self.needs]
        fields = {name: value for name, value in vars(self).items() if name != "imported"}
        return fields | {"root": str(self.root), "needs": needs}

    @classmethod
    def read(cls, path: Path) -> Self:
        job = cls(**(saved := read_json(path)))
        job.root = Path(job.root)
        job.needs = [cls(job.root, r, w, f, plugins=job.plugins) for r, w, f in saved["needs"]]
        return job

    @property
    def work(self) -> Path:
        return self.root / WORK / self.name

    @property
    def record_file(self) -> Path:
        return self.root / RECORDS / f"{self.name}.json"

    def record(self) -> dict[str, Any]:
        """Its last run: the fingerprint, each file's digest, the plugins' files and the time."""
        try:
            return read_json(self.record_file)
        except FileNotFoundError, ValueError:
            return {}

    def is_current(self, check_files: bool = True) -> bool:
        """Whether what there is of its results was made with this fingerprint, and is whole."""
        record = self.record()
        if record.get("fingerprint") != self.fingerprint:
            return False
        if imports.find_changed_file(record["imported"], self.plugins):
            return False
        # Snakemake sees that an output is missing, but not that a folder lacks a file.
        folders = tuple(f"{each}/" for each in record["folders"] if (self.root / each).exists())
        return not check_files or all(
            hash_content(self.root / file) == then
            for file, then in record["files"].items()
            if file.startswith(folders) or (self.root / file).exists()
        )

    def progress[Item](self, items: Iterable[Item], total: int, unit: str) -> Iterator[Item]:
        reported = time.monotonic()
        for done, item in enumerate(items):
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                log.info("%s: %d of %d %s", self.name, done, total, unit)
                reported = time.monotonic()
            yield item


def lineage(*jobs: Job) -> Iterator[Job]:
    """These jobs and all that they follow, directly or not, nearest first."""
    waiting, seen = list(jobs), {job.name for job in jobs}
    for job in waiting:
        yield job
        waiting += [need for need in job.needs if need.name not in seen]
        seen.update(need.name for need in job.needs)
