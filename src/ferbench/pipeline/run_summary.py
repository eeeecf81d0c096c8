"""The end of a run: what failed, the summary of what did not, and where the results are."""

import contextlib
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from ferbench.io.files import write_text
from ferbench.pipeline.failures import format_exception
from ferbench.pipeline.job import LAST_RULES, Job, lineage
from ferbench.pipeline.outputs import write_record
from ferbench.pipeline.runner import execute
from ferbench.report.terminal import format_summary

_SIGNPOSTS = {
    "summarise": ("summary.tsv", "the table above"),
    "write_report": ("report.html", "the answers, rankings and confusion matrices"),
    "write_papers": ("papers/README.md", "the papers' tables and figures"),
}


def salvage(
    asked: Mapping[str, Job], reasons: dict[str, str], outputs: Callable[[Job], dict[str, Path]]
) -> list[str]:
    """After a failure, write the tables of what did finish. Returns their jobs.

    Their records hold no fingerprint, so the next run makes them again. If one of them fails too,
    its message is added to ``reasons``.
    """

    written = []

    def write(job: Job, **args: object) -> None:
        needs, inputs = [need for need in job.needs if need.is_current()], defaultdict(list)
        for need in needs:
            for name, path in outputs(need).items():
                inputs[name].append(path)
        partial = replace(job, needs=needs, args=job.args | args, input=inputs, output=outputs(job))
        try:
            record = execute(partial)
        except OSError:
            raise
        except Exception as error:
            log_file = job.root / "logs" / f"{job.name}.log"
            write_text(log_file, traceback.format_exc())
            reasons[job.name] = format_exception(job.name, error, log_file)
            return
        write_record(job, record | {"fingerprint": "", "partial_fingerprint": job.fingerprint})
        written.append(job.name)

    def due(*rules: str) -> list[Job]:
        jobs = (job for job in asked.values() if job.rule in rules and job.name not in reasons)
        return [job for job in jobs if not job.is_current()]

    # On a full disk this fails as the jobs did, and their message is the one to show.
    with contextlib.suppress(OSError):
        unlisted = []
        for job in due("list_samples"):
            if job.needs[0].is_current():
                write(job)
            else:
                unlisted.append(job.wildcards["dataset"])
        for job in due("summarise", "write_report"):
            pools = [need for need in job.needs if need.rule in LAST_RULES]
            failed = {
                pool.name: next(
                    (reasons[each.name] for each in lineage(pool) if each.name in reasons),
                    "one of its jobs did not finish",
                )
                for pool in pools
                if not pool.is_current()
            }
            if len(failed) == len(pools) and all(map(Path.exists, outputs(job).values())):
                break
            write(job, failed=failed, unlisted=unlisted)
    return written


def signposts(root: Path, asked: Mapping[str, Job], partial: list[str]) -> str:
    """Only what this run vouches for is shown."""
    jobs = {rule: asked[rule] for rule in _SIGNPOSTS if rule in asked}
    shown = [r for r, job in jobs.items() if job.is_current() or r in partial]
    lines = [f"\n{format_summary(root)}"] if "summarise" in shown else []
    lines.append(f"\nResults are in {root.resolve()}")
    for rule, (file, what) in _SIGNPOSTS.items():
        if rule in jobs and (root / file).exists():
            lines.append(f"  {file:18}{what if rule in shown else 'outdated: from an earlier run'}")
    if "summarise" in shown:
        lines.append(f"  {'tables/':18}tables and figures for a paper")
    return "\n".join(lines)


def say(results: str, messages: Iterable[str]) -> None:
    print(results, flush=True)
    for message in dict.fromkeys(messages):
        print(message, file=sys.stderr)
