"""Chaining fingerprints, so that a job's own covers all that went into its inputs."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ferbench.fingerprints import code, hash_values
from ferbench.pipeline.job import Job
from ferbench.pipeline.study.environments import BASE_ENVIRONMENT, get_versions
from ferbench.registry.catalogue import Entry

NUMERICAL = (
    *("numpy", "scipy", "scikit-learn", "numba"),
    *("opencv-contrib-python-headless", "ai-edge-litert", "av", "pillow"),
)
# What these fetch or draw is known by its content.
PROVIDERS = ("fetch_face_models", "fetch_london", "draw_demo")


class Graph:
    def __init__(self, root: Path, plugins: dict[str, str], uses_conda: bool) -> None:
        self.root, self.plugins, self.uses_conda = root, plugins, uses_conda
        self.base_environment = BASE_ENVIRONMENT if uses_conda else None
        self.environment = hash_values(get_versions(NUMERICAL, self.base_environment))
        self.dependencies: dict[str, Any] = {}
        """The cache of `ferbench.pipeline.study.dependencies.resolve_dependencies`."""
        self.jobs: dict[str, Job] = {}
        self._passed_on: dict[str, str] = {}

    def add(
        self,
        rule: str,
        wildcards: dict[str, str],
        needs: Iterable[Job] = (),
        settings: Mapping[str, Any] | None = None,
        *,
        runs: Entry | None = None,
        data: Any = None,
        aside: Mapping[str, Any] | None = None,
        load: float = 0,
        tools: Any = None,
    ) -> Job:
        """A job whose arguments are ``settings``, and ``aside`` for what changes no result.

        ``runs`` is the declaration that it calls, and ``data`` stands for the samples that it
        covers. A shard or batch passes on all but those, and the job that joins them gives the
        whole dataset as its ``data``: so how the work is divided changes no later fingerprint.
        ``tools`` stands for libraries and files that this job alone uses.
        """
        job = Job(self.root, rule, wildcards, "", list(needs), load=load, plugins=self.plugins)
        if job.name in self.jobs:
            return self.jobs[job.name]
        recipe = hash_values(
            job.whole,
            settings,
            tools,
            code.hash_modules(f"ferbench.pipeline.stages.{rule}"),
            runs and code.hash_declaration(runs),
            rule not in PROVIDERS and self.environment,
            sorted({self._passed_on[n.name] for n in job.needs if n.rule not in PROVIDERS}),
        )
        job.fingerprint = hash_values(recipe, data)
        self._passed_on[job.name] = job.fingerprint if job.name == job.whole else recipe
        job.args = {**(settings or {}), **(aside or {}), "declaration": runs and runs.reference()}
        job.plugin = runs.origin if runs and runs.is_plugin else ""
        job.modules = code.list_modules(runs.item) if runs else []
        return self.jobs.setdefault(job.name, job)
