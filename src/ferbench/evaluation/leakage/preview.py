"""The leakage audit of `ferbench check`, which stores no results."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ferbench.core.errors import SampleError
from ferbench.core.sheet import Sheet
from ferbench.evaluation.leakage.audit import AuditedSample, audit_samples
from ferbench.evaluation.leakage.feature_rows import find_shared_rows
from ferbench.evaluation.leakage.groups import Finding
from ferbench.evaluation.leakage.signatures import compute_signature
from ferbench.faces.align import align_sample
from ferbench.faces.aligners.landmarker import Landmarker
from ferbench.fingerprints.samples import compute_raw_state
from ferbench.io.frames import make_caching_reader


def preview_audit(
    sheet: Sheet, aligner: Landmarker | None, features: Sequence[Path] = ()
) -> list[Finding]:
    """Audit one dataset without running the workflow.

    Parameters
    ----------
    sheet : Sheet
        The dataset.
    aligner : Landmarker | None
        The aligner for near-duplicate detection. If None, faces are not compared.
    features : Sequence[Path]
        The dataset's stored feature files.

    Returns
    -------
    list[Finding]
        The findings, with empty dataset names.
    """
    samples, signatures_by_sample, read_frames = [], {}, make_caching_reader()
    shared_digests = find_shared_rows({"": (sheet, features)})
    for sample in sheet.samples:
        source = sample.source
        recordings = (
            compute_raw_state(source, camera).recording for camera in ("faces", "thermal")
        )
        keys = [*filter(None, recordings)], shared_digests.get(("", source.sample), ())
        samples.append(AuditedSample("", source.sample, sample.subject, *keys))
        if aligner and source.path:
            # The apex does not matter here, and searching for it could fail.
            source_to_align = replace(source, apex="none") if source.apex == "auto" else source
            with contextlib.suppress(SampleError):
                signatures_by_sample["", source.sample] = compute_signature(
                    align_sample(source_to_align, aligner, read=read_frames)
                )
    return audit_samples(samples, signatures_by_sample, same_people=True)
