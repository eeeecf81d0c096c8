"""A small completed study that tests modify and rerun through the command line."""

import re
import shutil
from pathlib import Path

from support.workflow_helpers import (
    FERBENCH,
    prepare_run_command,
    read_reproducible_files,
    run_command,
    run_workflow,
    write_grating_dataset,
)

PLUGIN = """
from sklearn.neighbors import NearestCentroid

from ferbench import Descriptor, Method


def columns(clip):
    return clip.face.mean(axis=0)


COLUMNS = Descriptor("columns", columns)
MINE = Method("mine", ["columns"], NearestCentroid())
"""
CONFIG = {
    "data": "raw/manifest.csv",
    "name": "d",
    "aligner": "none",
    "methods": ["gabor", "mine"],
    "plugins": ["mine.py"],
}
REPORTING_JOBS = {"summarise", "write_report"}


def create_finished_study(directory):
    """Write the dataset and plugin, run the study, and save its output as output.txt."""
    write_grating_dataset(directory / "raw", subject_count=4)
    (directory / "mine.py").write_text(PLUGIN)
    (directory / "output.txt").write_text(run_workflow(directory, **CONFIG))


def filter_by_prefix(names, *prefixes):
    """Return the set of `names` (of jobs or files) that start with one of `prefixes`."""
    return {name for name in names if name.startswith(prefixes)}


def get_rule_names(jobs):
    """Return the set of rule names of the job names in `jobs`."""
    return {job.partition("/")[0] for job in jobs}


class SmallStudy:
    """A project directory and the config to run in it.

    Attributes
    ----------
    directory, results, manifest, plugin : Path
        The project directory, its results directory, raw/manifest.csv and mine.py.
    config : dict
        The current config, initially `CONFIG`.
    output : str
        Output of the latest `run` or `dry_run`.
    """

    def __init__(self, directory):
        self.config = dict(CONFIG)
        self.set_directory(directory)

    def set_directory(self, directory):
        self.directory, self.results = Path(directory), Path(directory, "results")
        self.manifest, self.plugin = self.directory / "raw/manifest.csv", self.directory / "mine.py"

    def _get_log_mtimes(self):
        logs = self.results / "logs"
        return {
            str(path.relative_to(logs))[:-4]: path.stat().st_mtime_ns
            for path in logs.rglob("*.log")
        }

    def read_files(self):
        """Return the bytes of each result file by relative path, without logs and hidden files."""
        names = (
            path.relative_to(self.results) for path in self.results.rglob("*") if path.is_file()
        )
        visible_names = (name for name in names if not re.search(r"^logs/|(^|/)\.", str(name)))
        return {str(name): (self.results / name).read_bytes() for name in visible_names}

    def run(self, *arguments, fails=False, **changes):
        """Update the config with `changes`, run, and return the names of the started jobs."""
        before = self._get_log_mtimes()
        self.config |= changes
        self.output = run_workflow(self.directory, *arguments, fails=fails, **self.config)
        return {job for job, mtime in self._get_log_mtimes().items() if before.get(job) != mtime}

    def dry_run(self, *arguments, **changes):
        """Return the names of the jobs that would run. `changes` apply to this call only."""
        self.output = run_workflow(self.directory, *arguments, "-n", **self.config | changes)
        return set(re.findall(r"^ +log: results/logs/(.*)\.log$", self.output, re.M))

    def run_rejected(self, **changes):
        """Return the output of a run that must fail with no traceback and no modified result."""
        before = self.read_files(), self._get_log_mtimes()
        output = run_workflow(self.directory, fails=True, **self.config | changes)
        assert (self.read_files(), self._get_log_mtimes()) == before
        assert "Traceback" not in output
        return output

    def clean(self, *arguments, fails=False):
        """Run `ferbench clean` and return its output."""
        return run_command([*FERBENCH, "clean", *arguments], self.directory, fails)

    def matches_fresh_run(self):
        """Return whether a run into an empty directory gives the same reproducible files."""
        fresh_directory = self.directory.with_name("fresh")
        shutil.rmtree(fresh_directory, ignore_errors=True)
        run_command(
            prepare_run_command(
                self.directory, **self.config | {"results": fresh_directory / "results"}
            ),
            self.directory,
        )
        expected, actual = (
            read_reproducible_files(fresh_directory),
            read_reproducible_files(self.directory),
        )
        return {name: actual[name] for name in expected} == expected
