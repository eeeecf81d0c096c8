"""What the rule files ask of the package.

Only the main process looks at the raw data. It saves each job's part of the sample sheet, and a
cluster job, which parses the Snakefile again, reads that.
"""

import atexit
import contextlib
import json
import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from snakemake.exceptions import IncompleteCheckpointException
from snakemake.io import ancient

from ferbench.assets import PACKAGE, asset
from ferbench.core.config import Config, parse_config, restore_numeric_strings
from ferbench.core.errors import FerbenchError
from ferbench.core.garbage_collection import skip_last_collection
from ferbench.fingerprints import files, hash_values
from ferbench.io.files import write_text
from ferbench.pipeline import forking, history, local, locks, recovery, run_summary
from ferbench.pipeline.failures import get_error_path
from ferbench.pipeline.job import RECORDS, Job, job_name, saved_jobs
from ferbench.pipeline.outputs import pop_notices
from ferbench.pipeline.plugin_trust import create_identifier, trust_plugins
from ferbench.pipeline.resources import estimate, request
from ferbench.pipeline.study.graph import PROVIDERS
from ferbench.pipeline.study.study import Study

CONDA_ENVIRONMENT = str(asset("envs/ferbench.yaml"))
OUTDATED = files.WORKING_DIRECTORY / "outdated"

# Only a network gets more than one, so that no other result depends on the cores.
_THREADS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"),
    *("OPENCV_FOR_THREADS_NUM", "OPENCV_FFMPEG_THREADS"),
)


@contextmanager
def _refusing() -> Iterator[None]:
    """Snakemake would bury the message in a traceback."""
    try:
        yield
    except FerbenchError as error:
        sys.exit(str(error))


def study_of(config: dict[str, Any], conda: bool) -> Study:
    files.enable_cache()
    return Study(parse_config(config), conda)


def uses_conda(methods: Any) -> bool:
    return any(method.name == "CONDA" for method in methods)


class Jobs:
    """One invocation of the workflow. ``jobs.train`` is the `RuleJobs` of the rule ``train``."""

    latest: ClassVar[Jobs | None] = None

    def __init__(self, config: dict[str, Any], workflow: Any, rules: Any, checkpoints: Any) -> None:
        self._workflow, self._rules, self._checkpoints = workflow, rules, checkpoints
        self.main, given = workflow.is_main_process, workflow.config_settings
        typed = restore_numeric_strings(config, given.config_args or (), given.configfiles)
        self.root = Path(
            os.path.normpath(Path(typed.get("results") or Config().results).expanduser())
        )
        if ".." in self.root.parts:
            # Snakemake joins an output's path to its backup directory, and this would leave that.
            self.root = Path(os.path.normpath(self.root.absolute()))
        self.brought = (
            "|".join(re.escape(str(name)) for name in typed.get("predictions") or ()) or "(?!)"
        )
        """A pattern for the names of the predictions that were made elsewhere."""
        self.asked: dict[str, Job] = {}
        """Every job that the targets reach, whether or not it must run."""
        self.conda = uses_conda(workflow.deployment_settings.deployment_method)
        self._ended, self._due = False, dict[str, bool]()
        if not self.main:
            return
        Jobs.latest = self
        self._targets: set[str] = set()
        self._command = [
            sorted(given.config_args or ()),
            [*map(os.path.relpath, given.configfiles)],
        ]
        atexit.register(skip_last_collection)
        with _refusing():
            if "--unlock" in sys.argv:
                locks.release(self.root)
            self._busy = locks.holder(self.root)
            self._ours = (self.root / RECORDS).exists()
            self.study = study_of(typed | {"results": self.root}, self.conda)
            trust_plugins(self.root, self.study.config.plugins)
            if not self.study.awaited:
                # Made now, so that a mistake is refused now.
                self.study.target("folds" if "folds" in sys.argv else "all")
        write_text(OUTDATED, str(time.time_ns()))

    def __getattr__(self, rule: str) -> RuleJobs:
        return RuleJobs(self, rule)

    def _await_data(self) -> None:
        for rule in self.study.awaited:
            getattr(self._checkpoints, rule).get()
            self._due[rule] = False

    def saved(self, name: str) -> Path:
        return saved_jobs(self.root) / f"{name}.json"

    def job(self, rule: str, wildcards: Any) -> Job:
        name = job_name(rule, wildcards := dict(wildcards.items()))
        if name not in self.asked and not self.main:
            self.asked[name] = Job.read(self.saved(name))
        elif name not in self.asked:
            if rule not in PROVIDERS:
                self._await_data()
            with _refusing():
                self.asked[name] = job = self.study.job(rule, wildcards)
            asked = self._workflow.dag_settings
            if (asked.forceall or asked.forcerun or asked.forcetargets) and "kept" in job.args:
                del job.args["kept"]
                job.needs = [self.study.graph.jobs[part] for part in job.args["recorded"]["parts"]]
            if not self._busy:
                path, text = self.saved(name), json.dumps(job.saved(), default=str).encode()
                path.parent.mkdir(parents=True, exist_ok=True)
                get_error_path(path).unlink(missing_ok=True)
                if not path.exists() or path.read_bytes() != text:
                    path.write_bytes(text)
                if self._workflow.executor_plugin and not self._workflow.dryrun:
                    recorded = {self.root / file for file in job.record().get("files", ())}
                    for output in self.outputs(job).values():
                        recovery.remove_stale_backup(output, recorded)
        return self.asked[name]

    def outputs(self, job: Job) -> dict[str, Path]:
        patterns = getattr(self._rules, job.rule).output
        return {name: Path(str(each).format(**job.wildcards)) for name, each in patterns.items()}

    def is_due(self, job: Job) -> bool:
        """Whether outputs that are there must be made again. Snakemake sees to missing ones."""
        if self.main and job.name not in self._due:
            written = [path for path in self.outputs(job).values() if path.exists()]
            if written and not self._ours:
                sys.exit(
                    f"{written[0]} is not ferbench's: move it, or set results to another folder."
                )
            self._due[job.name] = bool(written and not job.is_current()) or self.study.lacks(job)
            with _refusing():
                for path in filter(Path.is_dir, written if self._due[job.name] else ()):
                    recovery.check_directory_output(path)
            if self._due[job.name] and "--report" in sys.argv:
                sys.exit(
                    f"The results of {job.name} are out of date: run the study, then --report."
                )
        return self._due.get(job.name, False)

    def target(self, name: str) -> Callable[[Any], list[str]]:
        """An input function: all that the target's last jobs write."""

        def paths(wildcards: Any) -> list[str]:
            if not self.main:
                return []
            self._targets.add(name)
            self._await_data()
            with _refusing():
                last = self.study.target(name)
            # Fold models may be removed to save space.
            return [
                str(p) for job in last for key, p in self.outputs(job).items() if key != "models"
            ]

        return paths

    def other_names(self) -> Iterator[tuple[str, str]]:
        """Results on the command line that no rule would recognise, each with its rule's output.

        Snakemake takes a file in an output folder, or a path spelt another way, as up to date.
        """
        for word in dict.fromkeys(sys.argv[1:] if self.main else ()):
            if "/" in word and (path := Path(word).resolve()).is_relative_to(self.root.resolve()):
                parts = path.relative_to(self.root.resolve()).parts
                depth = {"tables": 1, "papers": 2, "demo": 2 if parts[1:2] == ("raw",) else 4}
                output = self.root.joinpath(*parts[: depth.get("".join(parts[:1]), 4)])
                output = self.root.joinpath(*parts) if "parts" in parts[2:3] else output
                if parts and str(output) != word:
                    yield word, str(output)

    @cached_property
    def python(self) -> list[str]:
        """The words of a job's command that follow ``env``."""
        if not self.conda:
            return [sys.executable]
        # The conda environment has the libraries. It borrows this one package, and no other.
        link = (files.WORKING_DIRECTORY / hash_values(str(PACKAGE)) / PACKAGE.name).absolute()
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(PACKAGE)
        return [f"PYTHONPATH={link.parent}", "python"]

    @property
    def has_executed(self) -> bool:
        """False if Snakemake was only asked about the workflow, as by --dag or --report."""
        return self._workflow.scheduler is not None

    def start(self) -> None:
        recovery.defer_sigterm_handler()
        files.save_cache()
        with _refusing():
            if self._busy:
                raise FerbenchError(self._busy)
            locks.acquire(self.root, cluster=self._workflow.non_local_exec)
        (self.root / RECORDS).mkdir(exist_ok=True)
        self._record_requests()
        if not self._workflow.non_local_exec:
            self._server = local.hasten(self._workflow, self.conda, dict.fromkeys(_THREADS, "1"))

    def _record_requests(self) -> None:
        create_identifier(self.root)
        trust_plugins(self.root, self.study.config.plugins)
        history.write_requests(self.study, self.conda, self._command, self._targets, self.asked)

    def end(self, failed: bool = False) -> None:
        """The last words wait for the exit, since Snakemake's own come after this."""
        if not self._ended:
            self._ended = True
            errors = (get_error_path(self.saved(name)) for name in self.asked)
            reasons = {
                name: file.read_text(encoding="utf-8")
                for name, file in zip(self.asked, errors, strict=True)
                if failed and file.exists()
            }
            partial, notices = [], []
            if failed:
                recovery.remove_scratch_files(self.root)
                partial = run_summary.salvage(self.asked, reasons, self.outputs)
            with contextlib.suppress(OSError):
                notices = pop_notices(self.root)
                self._record_requests()
                summary, config = self.asked.get("summarise"), None
                if summary and ("summarise" in partial or summary.is_current(check_files=False)):
                    config = summary.args["config"]
                history.write_last_study(self.root, config, self.conda)
            text = run_summary.signposts(self.root, self.asked, partial)
            # One reason stands for all the shards or batches that failed alike.
            firsts = {self.asked[name].whole: reason for name, reason in reversed(reasons.items())}
            atexit.register(run_summary.say, text, [*notices, *firsts.values()])


class RuleJobs:
    """The functions by which one rule learns about each of its jobs."""

    def __init__(self, jobs: Jobs, rule: str) -> None:
        self._jobs, self._rule = jobs, rule

    def _job(self, wildcards: Any) -> Job:
        return self._jobs.job(self._rule, wildcards)

    def after(self, rule: str, pattern: str) -> Callable[[Any], list[str]]:
        """An input function: this output of each job of that rule which the job reads."""

        def paths(wildcards: Any) -> list[str]:
            needs = [need for need in self._job(wildcards).needs if need.rule == rule]
            found = [pattern.format(**need.wildcards) for need in needs]
            # Never while it must run: Snakemake would then skip all that follows, due or not.
            settled = rule in PROVIDERS and not any(map(self._jobs.is_due, needs))
            return ancient(found) if settled else found

        return paths

    def fingerprint(self, wildcards: Any) -> str:
        return self._job(wildcards).fingerprint

    def outdated(self, wildcards: Any) -> str:
        """An input that is newer than outputs which are damaged or have another fingerprint.

        `params` alone cannot tell: Snakemake remembers them in the working folder, which may be
        lost, or not be the one from which the results were last written.
        """
        return str(OUTDATED) if self._jobs.is_due(self._job(wildcards)) else ancient(str(OUTDATED))

    def command(self, wildcards: Any, input: Any, output: Any, threads: int) -> str:
        """Snakemake compares no parameter that depends on the files, so paths may be here."""
        job = self._job(wildcards)
        each_library = threads if self._declared(wildcards) else 1
        words: list[Any] = ["env", *(f"{name}={each_library}" for name in _THREADS)]
        if job.plugin or threads > 1 or self._declared(wildcards):
            # A plugin's imports are watched, and a library counts its threads as it is loaded.
            words.append(f"{forking.ADDRESS}=")
        words += [*self._jobs.python, "-P", asset("workflow/scripts/job.py")]
        words += [self._jobs.saved(job.name), job.fingerprint, threads]
        for kind, named in (("input", input), ("output", output)):
            for name, paths in named.items():
                each = [paths] if isinstance(paths, str) else paths
                words += [f"{kind}:{name}={path}" for path in each if name != "outdated"]
        return shlex.join(map(str, words))

    def _get_planned_arguments(self, wildcards: Any) -> dict[str, Any]:
        """Empty until the data is drawn or fetched: Snakemake cannot defer threads and conda."""
        try:
            return self._job(wildcards).args
        except IncompleteCheckpointException:
            return {}

    def _declared(self, wildcards: Any) -> dict[str, Any]:
        """A network's resources."""
        return self._get_planned_arguments(wildcards).get("resources", {})

    def threads(self, wildcards: Any) -> int:
        return self._declared(wildcards).get("threads", 1)

    def gpu(self, wildcards: Any) -> int:
        return self._declared(wildcards).get("gpus", 0)

    def conda(self, wildcards: Any) -> str:
        return self._get_planned_arguments(wildcards).get("conda") or CONDA_ENVIRONMENT

    def _request(self, wildcards: Any, input: Any, attempt: int) -> tuple[int, int]:
        if declared := self._declared(wildcards):
            return request((declared["mem_mb"], declared["minutes"]), attempt)
        load = self._job(wildcards).load if self._get_planned_arguments(wildcards) else 0
        megabytes = sum(sum(files.get_stamp(file)[:1]) for file in input) / 1e6
        return request(estimate(self._rule, load, megabytes), attempt)

    def mem_mb(self, wildcards: Any, input: Any, attempt: int) -> int:
        return self._request(wildcards, input, attempt)[0]

    def runtime(self, wildcards: Any, input: Any, attempt: int) -> int:
        return self._request(wildcards, input, attempt)[1]
