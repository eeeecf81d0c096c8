"""Detect and remove duplicate recordings, reading as few bytes as possible."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace

from ferbench.core.sheet import Sample, Sheet, Skipped, Source
from ferbench.io import positions
from ferbench.io.failures import raise_if_resource_failure
from ferbench.io.paths import list_file_names, list_frame_names

# A smaller file is empty or a stub, which the frame reader reports.
_MIN_FILE_BYTES = 200
_PROBE_BYTES = 4096


@dataclass(frozen=True)
class _Candidate:
    """A sample and the files by which it is compared."""

    sample: Sample
    files: list[str]
    size: int
    """Size of the last file in bytes."""


def get_recording_path(sample: Sample) -> str:
    """Return the sample's visible path, or its thermal path if it has none."""
    return sample.source.path or sample.source.thermal_path


def _make_candidate(sample: Sample) -> _Candidate | None:
    """List the sample's files; return None for a table row, a stub or an unreadable path."""
    if sample.source.row or not get_recording_path(sample):
        return None
    path = get_recording_path(sample)
    try:
        try:
            names = list_frame_names(path) if sample.source.path else sorted(list_file_names(path))
            files = [f"{path}/{name}" for name in names]
        except NotADirectoryError:
            files = [path]
        size = os.stat(files[-1]).st_size if files else 0  # noqa: PTH116
    except (OSError, ValueError) as error:
        raise_if_resource_failure(path, error)
        return None
    return _Candidate(sample, files, size) if size >= _MIN_FILE_BYTES else None


def _hash_probe(candidate: _Candidate) -> bytes:
    """Hash the middle of the last file, since file size cannot separate uncompressed images."""
    with open(candidate.files[-1], "rb", buffering=0) as file:  # noqa: PTH123
        file.seek(candidate.size // 2)
        return hashlib.sha256(file.read(_PROBE_BYTES)).digest()


def _hash_files(candidate: _Candidate) -> tuple[bytes, ...]:
    digests = []
    for path in candidate.files:
        with open(path, "rb") as file:  # noqa: PTH123
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return tuple(digests)


def _refine_groups(
    groups: Iterable[list[_Candidate]], key: Callable[[_Candidate], Hashable]
) -> list[list[_Candidate]]:
    """Partition each group by ``key``, and keep the subgroups with at least two members."""
    refined = []
    for group in groups:
        subgroups = defaultdict(list)
        for candidate in group:
            try:
                subgroups[key(candidate)].append(candidate)
            except OSError as error:
                raise_if_resource_failure(get_recording_path(candidate.sample), error)
                continue
        refined += [subgroup for subgroup in subgroups.values() if len(subgroup) > 1]
    return refined


def _group_by_content(group: list[_Candidate]) -> list[list[_Candidate]]:
    if len({get_recording_path(candidate.sample) for candidate in group}) == 1:
        return [group]
    return _refine_groups(_refine_groups([group], _hash_probe), _hash_files)


def _are_segments(samples: list[Sample]) -> bool:
    """Return whether the samples are segments of one recording.

    Only segments of the same subject may overlap.
    """
    sources = [sample.source for sample in samples]
    if not all(source.kind == "sequence" for source in sources):
        return False
    if len({(sample.source.path, sample.subject) for sample in samples}) == 1:
        return all(source.apex != "auto" or source.offset for source in sources)
    spans = {(_get_span(sample.source), sample.subject) for sample in samples}
    if not all(positions.is_fixed(bound) for span, _ in spans for bound in span):
        return False
    ordered = sorted(([*map(positions.get_sort_key, span)], subject) for span, subject in spans)
    if len({is_time for span, _ in ordered for is_time, _ in span}) > 1:
        return False
    latest_stop, latest_subject = (False, -1.0), ""
    for (start, stop), subject in ordered:
        # Adjacent segments may share a timestamp, but not a frame index.
        if subject != latest_subject and (
            start < latest_stop or (start == latest_stop and not start[0])
        ):
            return False
        latest_stop, latest_subject = max((latest_stop, latest_subject), (stop, subject))
    return True


def _get_span(source: Source) -> tuple[str, str]:
    return source.onset, source.offset or source.apex


def _group_by_segment(group: list[_Candidate]) -> list[list[_Candidate]]:
    """Separate samples by frame range or image half, provided that all of them specify it."""
    sources = [candidate.sample.source for candidate in group]
    by_frames = _are_segments([candidate.sample for candidate in group])
    by_half = all(source.view in ("left", "right") for source in sources)

    def get_segment_key(candidate: _Candidate) -> Hashable:
        source = candidate.sample.source
        return by_frames and (source.apex, *_get_span(source)), by_half and source.view

    return _refine_groups([group], get_segment_key)


def _find_duplicate_groups(samples: list[Sample]) -> list[list[Sample]]:
    candidates = {id(sample): _make_candidate(sample) for sample in samples}
    groups = _refine_groups(
        [[candidate for candidate in candidates.values() if candidate]],
        lambda candidate: (len(candidate.files), candidate.size),
    )
    groups = [subgroup for group in groups for subgroup in _group_by_content(group)]
    unread = [_Candidate(sample, [], 0) for sample in samples if not candidates[id(sample)]]
    groups += _refine_groups([unread], lambda candidate: candidate.sample.source.sample)
    return [
        [candidate.sample for candidate in subgroup]
        for group in groups
        for subgroup in _group_by_segment(group)
    ]


def _group_samples(
    samples: Iterable[Sample], key: Callable[[Sample], Hashable]
) -> list[list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return list(groups.values())


def _mark_all_but_first(duplicates: list[Sample]) -> list[tuple[Sample, str]]:
    """Keep the duplicate with the shortest id; return the others with exclusion reasons."""
    first, *others = sorted(
        duplicates,
        key=lambda sample: (len(sample.source.sample), sample.source.sample, repr(sample)),
    )
    return [(sample, f"duplicate of {first.source.sample}") for sample in others]


def _iter_duplicate_recordings(sheet: Sheet) -> Iterator[tuple[Sample, str]]:
    """Yield all but one of a subject's duplicates, and all with conflicting subjects or labels.

    Identical files of different subjects are kept: the leakage audit merges those subjects.
    """
    linked_subjects = set()
    for duplicates in _find_duplicate_groups(sheet.samples):
        if len(subjects := sorted({sample.subject for sample in duplicates})) > 1:
            linked_subjects.add(_format_names(subjects))
        consistent = []
        for rows in _group_samples(duplicates, get_recording_path):
            if len(subjects := sorted({sample.subject for sample in rows})) > 1:
                reason = f"duplicate: one recording is given to subjects {_format_names(subjects)}"
                yield from ((sample, reason) for sample in rows)
            else:
                consistent += rows
        for subject_samples in _group_samples(consistent, lambda sample: sample.subject):
            if len(labels := sorted({sample.label for sample in subject_samples})) > 1:
                reason = f"duplicate: one recording is labelled {_format_names(labels)}"
                yield from ((sample, reason) for sample in subject_samples)
            else:
                yield from _mark_all_but_first(subject_samples)
    sheet.notes += [
        f"Subjects {subjects} share a recording. If they are one person, give them one id."
        for subjects in sorted(linked_subjects)
    ]


def _iter_duplicate_entries(sheet: Sheet) -> Iterator[tuple[Sample, str]]:
    """Yield only samples that repeat another in every respect, as in an archive extracted twice."""

    def get_entry_key(sample: Sample) -> Hashable:
        return sample.source.sample, sample.subject, sample.label, sample.split, sample.fold

    for group in _group_samples(sheet.samples, get_entry_key):
        for duplicates in _find_duplicate_groups(group) if group[1:] else ():
            yield from _mark_all_but_first(duplicates)


def _iter_with_unique_ids(samples: list[Sample]) -> Iterator[Sample]:
    """Append ``#2``, ``#3``, ... to the ids of a file listed with several splits or labels."""
    for first, *others in _group_samples(
        samples, lambda sample: (sample.source.sample, get_recording_path(sample))
    ):
        if others:
            first, *others = sorted([first, *others], key=repr)
        yield first
        for number, sample in enumerate(others, 2):
            sample_id = f"{sample.source.sample}#{number}"
            yield replace(sample, source=replace(sample.source, sample=sample_id))


def drop_duplicates(sheet: Sheet) -> None:
    """Move duplicate samples to ``sheet.skipped``.

    A dataset with an official split or folds, or without subjects, keeps its published samples:
    only entries that are identical in every respect are removed.

    Parameters
    ----------
    sheet : Sheet
        Modified in place.
    """
    keep_published = bool(sheet.samples) and (
        sheet.usual_protocol == "official" or not sheet.has_subjects
    )
    duplicates = list(
        (_iter_duplicate_entries if keep_published else _iter_duplicate_recordings)(sheet)
    )
    sheet.skipped += [
        Skipped(sample.source.sample, get_recording_path(sample), reason)
        for sample, reason in duplicates
    ]
    dropped_ids = {id(sample) for sample, _ in duplicates}
    sheet.samples = [sample for sample in sheet.samples if id(sample) not in dropped_ids]
    if keep_published:
        sheet.samples = list(_iter_with_unique_ids(sheet.samples))


def _format_names(names: list[str]) -> str:
    return " and ".join(names[:3]) + (" and others" if len(names) > 3 else "")
