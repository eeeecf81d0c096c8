"""Filling a shard so that one bad sample costs that sample only."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ferbench.core.declarations import Aligner
from ferbench.core.errors import FerbenchError, SampleError, UnreadableError, iterate_causes
from ferbench.core.sheet import Source
from ferbench.faces.align import make_aligner
from ferbench.faces.aligners.landmarker import Landmarker
from ferbench.fingerprints.samples import RawState, is_unchanged
from ferbench.io import store
from ferbench.io.failures import FILE_ERRNOS
from ferbench.io.files import write_json
from ferbench.io.positions import get_sort_key
from ferbench.pipeline.failures import is_out_of_memory
from ferbench.pipeline.job import Job, log
from ferbench.registry.plugins import restore_declaration

Align = Callable[[Source], tuple[store.AlignedRecord, dict[str, Any]]]
"""Gives a sample's record and its cells for ``samples.tsv``."""


def _find_system_error(error: BaseException) -> OSError | None:
    return next((c for c in iterate_causes(error) if isinstance(c, OSError) and c.errno), None)


def _attempt(
    align: Align, source: Source, state: RawState, is_retry: bool = False
) -> tuple[Any, dict[str, Any]]:
    """Return the record and its row, or the reason for the sample's exclusion.

    Only a fact about the sample excludes it: a `SampleError`, or a file that was already missing
    or forbidden when the run was planned. Any other exception fails the job. A read error is
    retried once.
    """
    try:
        return align(source)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        system_error = _find_system_error(error)
        if (system_error or isinstance(error, UnreadableError)) and not is_retry:
            pass  # Retried outside this handler, so that its exception is no cause of the next.
        elif system_error and not (state.unreadable and system_error.errno in FILE_ERRNOS):
            raise FerbenchError(f"{source.sample} could not be read: {system_error}") from None
        elif isinstance(error, SampleError):
            return str(error), {}
        elif system_error and str(system_error.filename).startswith(state.unreadable):
            return f"{Path(state.unreadable).name} cannot be read: {system_error.strerror}", {}
        elif isinstance(error, FerbenchError):
            raise
        else:
            log.exception("Unexpected error on sample %s:", source.sample)
            raise FerbenchError(
                f"Alignment failed on sample '{source.sample}': {type(error).__name__}: {error}"
            ) from error
    return _attempt(align, source, state, is_retry=True)


def aligner_of(job: Job) -> Landmarker:
    return make_aligner(
        restore_declaration(Aligner, job.args["declaration"]),
        face_models=job.path("face_models"),
        cascade=next(iter(job.input.get("cascade", ())), None),
    )


def check_unchanged(source: Source, camera: str, state: RawState) -> None:
    if not is_unchanged(source, camera, state):
        raise FerbenchError(
            f"The files of {source.sample} changed or went out of reach during the run. "
            "Run again when they are back."
        )


def fill_shard(job: Job, camera: str, align: Align, **about: Any) -> None:
    rows: dict[str, dict[str, Any]] = {}
    failures: dict[str, str] = {}

    def records() -> Iterator[tuple[str, store.AlignedRecord | str]]:
        # The pieces of one video come together and in order, so that it is read once.
        given = sorted(
            job.args["sources"], key=lambda s: (s[0]["path"], get_sort_key(s[0]["onset"]))
        )
        for fields, raw in job.progress(given, len(given), "samples"):
            source, state, start = Source(**fields), RawState(*raw), time.process_time()
            check_unchanged(source, camera, state)
            record, row = _attempt(align, source, state)
            check_unchanged(source, camera, state)
            if isinstance(record, str):
                failures[source.sample] = record
            else:
                milliseconds = round(1000 * (time.process_time() - start), 1)
                rows[source.sample] = row | {"align_ms": milliseconds}
            yield source.sample, record

    store.write_shard(job.output["shard"], camera, records())
    write_json(job.output["table"], {"rows": rows, "failures": failures, **about}, None)
