"""Helpers for datasets whose labels are in a list file separate from the recordings."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ferbench.core.sheet import Sample, Sheet, Skipped


def make_code_map(classes: Sequence[str], first_code: int) -> dict[str, str]:
    """Map codes, written as ``3`` or ``3.0`` and counted from ``first_code``, to ``classes``."""
    return {
        template.format(code): label
        for code, label in enumerate(classes, first_code)
        for template in ("{}", "{}.0")
    }


def join_labels_with_paths(
    sheet: Sheet,
    entries: Iterable[Sample | Skipped],
    recordings: Iterable[tuple[str, str]],
    unlisted_reason: str = "not in the list of labels",
) -> None:
    """Join label entries with recordings by sample id. Unmatched items are skipped.

    Parameters
    ----------
    sheet : Sheet
        Receives the samples and the skipped entries.
    entries : Iterable[Sample | Skipped]
        The entries of the label list, without paths.
    recordings : Iterable[tuple[str, str]]
        Pairs of a sample id and a path. The first path of each id is used.
    unlisted_reason : str
        The exclusion reason for a recording without an entry.
    """
    paths = defaultdict(list)
    for sample_id, path in recordings:
        paths[sample_id].append(path)
    listed_ids = set()
    for entry in entries:
        sample_id = entry.sample if isinstance(entry, Skipped) else entry.source.sample
        path = paths[sample_id][0] if sample_id in paths else ""
        if isinstance(entry, Skipped):
            sheet.skipped.append(replace(entry, path=path))
        elif path:
            sheet.samples.append(replace(entry, source=replace(entry.source, path=path)))
        else:
            sheet.skipped.append(Skipped(sample_id, "", "has a label but no recording"))
        listed_ids.add(sample_id)
    for sample_id, (first, *others) in paths.items():
        if sample_id not in listed_ids:
            sheet.skipped.append(Skipped(sample_id, first, unlisted_reason))
        sheet.skipped += [Skipped(sample_id, path, f"has the name of {first}") for path in others]


def add_release_note(sheet: Sheet, directories: Sequence[str]) -> None:
    """Note that only the first of ``directories``, releases of the same recordings, was read."""
    if directories[1:]:
        prefix_length = len(posixpath.commonpath(directories)) + 1
        first, *others = (directory[prefix_length:] or "." for directory in directories)
        sheet.notes.append(f"Read {first}. For {', '.join(others)}, give that directory.")
