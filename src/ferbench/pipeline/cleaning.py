"""Finding the results that no request needs any more. A file counts only if a job wrote it."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from ferbench.core.config import parse_config
from ferbench.core.errors import FerbenchError
from ferbench.fingerprints.files import get_stamp, hash_content
from ferbench.io.files import PARTIAL_PREFIX
from ferbench.pipeline.history import Request
from ferbench.pipeline.job import LAST_RULES, RECORDS, WORK, Job, lineage
from ferbench.pipeline.plugin_trust import check_plugins
from ferbench.pipeline.study.study import Study
from ferbench.pipeline.study.validation import read_paths

ALL_TARGETS = ["all", "papers", "models"]
_METHOD_RULES = (*LAST_RULES, "train_whole")
_DIRECTORY_STAMP = ".snakemake_timestamp"


class _Record(BaseModel):
    fingerprint: str
    partial_fingerprint: str = ""
    files: dict[str, str]
    folders: list[str]


@dataclass
class Leftover:
    """The files of one job that may be removed."""

    reason: str
    files: list[Path]
    directories: list[Path] = field(default_factory=list)
    """Those that the job wrote as a whole."""
    metadata_files: list[Path] = field(default_factory=list)
    """The record, log and directory stamps that go with the files."""
    stamps: dict[Path, list[int]] = field(init=False)
    """Size and times of ``files`` when they were found."""

    def __post_init__(self) -> None:
        self.stamps = {path: get_stamp(path) for path in self.files}


@dataclass
class Inventory:
    """What the studies of the results directory ``root`` still need."""

    root: Path
    planned: set[str] = field(default_factory=set)
    """The names of all their jobs."""
    current: set[str] = field(default_factory=set)
    """The names of the jobs whose results are up to date for at least one study."""
    input_paths: set[Path] = field(default_factory=set)
    unverified: list[tuple[Request, str]] = field(default_factory=list)
    """Requests that could not be planned, each with the reason. Their results are kept."""

    def add_study(self, study: Study, request: Request) -> None:
        """Add the jobs that ``request`` reaches in ``study``."""
        if study.awaited:
            raise FerbenchError(
                "The config's data is not drawn or fetched yet: run it, then clean."
            )
        jobs = [job for name in request.targets for job in study.target(name)]
        jobs += [study.job(rule, wildcards) for rule, wildcards in request.named_jobs]
        jobs += [job for name, job in study.graph.jobs.items() if name.startswith("fetch_")]
        for job in lineage(*jobs):
            self.planned.add(job.name)
            if job.name not in self.current and _is_current(job):
                self.current.add(job.name)
        self.input_paths.update(read_paths(study.config, study.datasets))
        directories = (dataset.folder for dataset in study.datasets)
        root = study.config.results.resolve()
        self.input_paths.update(path for path in directories if not root.is_relative_to(path))
        # Planning skips a method whose file of features or predictions is missing.
        skipped = set(request.fingerprints or ()) - study.graph.jobs.keys()
        if names := sorted(name for name in skipped if name.partition("/")[0] in _METHOD_RULES):
            run = names[0].partition("/")[2]
            self.unverified.append((request, f"{run} cannot run now. Is an input file missing?"))

    def add_recorded_request(self, request: Request, named_plugins: Sequence[Path]) -> None:
        """Plan a request that was read from the results, without importing an untrusted plugin."""
        root, named_plugins = self.root.resolve(), [path.resolve() for path in named_plugins]
        directory = root / request.working_directory if request.working_directory else Path.cwd()
        try:
            with contextlib.chdir(directory):
                config = parse_config(request.config | {"results": root})
                check_plugins(root, config.plugins, named_plugins)
                self.add_study(Study(config, request.conda), request)
        except (FerbenchError, OSError) as error:
            self.unverified.append((request, str(error)))

    def is_needed(self, job_name: str, fingerprint: str) -> bool:
        """Return whether the results of this job are current, or may be."""
        return job_name in self.current or any(
            request.fingerprints is None or request.fingerprints.get(job_name) == fingerprint
            for request, _ in self.unverified
        )


def _is_current(job: Job) -> bool:
    """Include the summary of the methods that succeeded in a failed run."""
    is_partial = job.record().get("partial_fingerprint") == job.fingerprint
    return is_partial or job.is_current(check_files=False)


def _select_inside(root: Path, paths: Sequence[Path]) -> list[Path]:
    """Drop paths that lead out of ``root``, which a record from someone else may name."""
    return [path for path in paths if path.resolve().is_relative_to(root.resolve())]


def find_leftovers(inventory: Inventory) -> Iterator[Leftover]:
    """Yield the outdated, orphaned and unfinished files of a results directory."""
    root, directories = inventory.root, set[Path]()
    for record_file in sorted((root / RECORDS).rglob("*.json")):
        try:
            record = _Record.model_validate_json(record_file.read_bytes())
        except ValueError:
            continue
        name = record_file.relative_to(root / RECORDS).as_posix().removesuffix(".json")
        directories |= {(root / path).parent for path in record.files}
        if inventory.is_needed(name, record.fingerprint or record.partial_fingerprint):
            continue
        # A file that differs from what the job wrote belongs to the user who edited it.
        unedited = [
            root / path
            for path, file_digest in record.files.items()
            if (root / path).is_file() and hash_content(root / path) == file_digest
        ]
        resolved = (path.resolve() for path in unedited)
        if any(any(map(path.is_relative_to, inventory.input_paths)) for path in resolved):
            continue
        whole = [root / directory for directory in record.folders]
        metadata = [*(path / _DIRECTORY_STAMP for path in whole), root / "logs" / f"{name}.log"]
        yield Leftover(
            "outdated" if name in inventory.planned else "orphaned",
            _select_inside(root, unedited),
            whole,
            _select_inside(root, [*metadata, record_file]),
        )
    scratch = [path for parent in sorted(directories) for path in parent.glob(f"{PARTIAL_PREFIX}*")]
    scratch += sorted(path for path in (root / WORK).rglob("*") if path.is_file())
    yield Leftover("unfinished", _select_inside(root, scratch))


def remove_leftover(root: Path, leftover: Leftover) -> None:
    """Delete the files of ``leftover``, and the directories under ``root`` that become empty."""
    # A file may have been edited while the user was asked for confirmation.
    unedited = [path for path in leftover.files if get_stamp(path) == leftover.stamps[path]]
    for path in (*unedited, *leftover.metadata_files):
        path.unlink(missing_ok=True)
        for parent in path.parents:
            if (
                parent == root
                or parent.is_symlink()
                or not parent.is_dir()
                or any(parent.iterdir())
            ):
                break
            parent.rmdir()
