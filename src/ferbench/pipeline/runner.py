"""One job in a process of its own."""

import gc
import logging
import os
import resource
import sys
import traceback
from pathlib import Path
from typing import Any

from ferbench.core.declarations import resolve_object
from ferbench.core.errors import FerbenchError
from ferbench.core.garbage_collection import GC_THRESHOLD, skip_last_collection
from ferbench.fingerprints import imports
from ferbench.pipeline import checkpoints
from ferbench.pipeline.failures import format_exception, format_signal, get_error_path
from ferbench.pipeline.job import Job, log
from ferbench.pipeline.outputs import track_outputs, write_record


def stage_of(job: Job) -> str:
    return f"ferbench.pipeline.stages.{job.rule}:main"


def execute(job: Job) -> dict[str, Any]:
    """Run the rule's function, and return the record of what it did."""
    stage = resolve_object(stage_of(job))

    def note(file: imports.ImportedFile) -> None:
        job.imported.add(file)
        checkpoints.stamp(job)

    if job.args.get("resources"):
        checkpoints.take_up(job)
    if job.plugin:
        imports.watch_imports(job.plugin, job.plugins, note)
    with track_outputs(job) as files:
        stage(job)
    checkpoints.discard(job)
    return {
        "rule": job.rule,
        "wildcards": job.wildcards,
        "fingerprint": job.fingerprint,
        "files": files,
        "folders": [str(p.relative_to(job.root)) for p in job.output.values() if p.is_dir()],
        "imported": sorted(job.imported),
        **job.args.get("recorded", {}),
        "usage": {},
    }


def _run(job: Job, fingerprint: str) -> None:
    outdated = (need.name for need in job.needs if not need.is_current(check_files=False))
    if cause := job.name if fingerprint != job.fingerprint else next(outdated, ""):
        raise FerbenchError(f"{cause} is out of date: the study changed while it ran. Run again.")
    own, record = job.record(), execute(job)
    if "kept" in job.args:
        record["imported"] += map(tuple, own["imported"])
        record["usage"] = {k: v for k, v in own["usage"].items() if k in record["parts"]}
    # Shards and batches may be removed, so what follows them keeps their files and times.
    for need in job.needs:
        earlier = need.record()
        record["imported"] = sorted({*record["imported"], *map(tuple, earlier["imported"])})
        if need.name != need.whole and job.name == job.whole:
            record["usage"] |= earlier["usage"]
    usage = resource.getrusage(resource.RUSAGE_SELF)
    record["usage"][job.name] = {
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_mb": usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    }
    write_record(job, record)


def main(words: list[str]) -> None:
    """The words are ``JOB FINGERPRINT THREADS input:NAME=PATH... output:NAME=PATH... LOG``."""
    saved, fingerprint, threads, *files, log_file = words
    job = Job.read(Path(saved))
    job.threads = int(threads)
    for word in files:
        name, _, path = word.partition("=")
        if name.startswith("input:"):
            job.input.setdefault(name.removeprefix("input:"), []).append(Path(path))
        else:
            job.output[name.removeprefix("output:")] = Path(path)
    terminal = os.dup(2)
    with Path(log_file).open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    gc.set_threshold(GC_THRESHOLD)
    error_path = get_error_path(saved)
    try:
        # This message stays only if the job is killed together with its supervisor.
        error_path.write_text(format_signal(job.name, None), encoding="utf-8")
        _run(job, fingerprint)
        error_path.unlink(missing_ok=True)
    except BaseException as error:
        reason = format_exception(job.name, error, log_file)
        is_expected = isinstance(error, FerbenchError | KeyboardInterrupt)
        if not (is_expected or isinstance(error, OSError)) and any(job.work.rglob("*.h5")):
            reason += " It resumes from its checkpoint, which `ferbench clean` removes."
        try:
            error_path.write_text(reason, encoding="utf-8")
            print(reason if is_expected else traceback.format_exc(), flush=True)
        except OSError:
            os.write(terminal, f"{reason}\n".encode())
        sys.exit(1)
    skip_last_collection()
