"""Audit one dataset, or a pair of datasets, for leakage."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ferbench.datasets.subjects import get_subject_key
from ferbench.evaluation.leakage.groups import SUBJECT_SPELLING, Finding
from ferbench.evaluation.leakage.matching import find_near_duplicates


class AuditedSample(NamedTuple):
    """The identifiers and content digests of one sample."""

    dataset: str
    sample: str
    subject: str
    recordings: Sequence[str]
    """Digests of the recordings' bytes, one per camera."""
    features: Sequence[str] = ()
    """Digests of the sample's stored feature rows, if it has no recording."""


def audit_samples(
    samples: Sequence[AuditedSample],
    signatures: Mapping[tuple[str, str], np.ndarray],
    same_people: bool,
) -> list[Finding]:
    """Find duplicate samples and spelling variants of subject ids.

    Samples of one dataset are compared across subjects; those of two, across the datasets.

    Parameters
    ----------
    samples : Sequence[AuditedSample]
        The samples of one or two datasets.
    signatures : Mapping[tuple[str, str], ndarray]
        The result of `compute_signature` by (dataset, sample id), where available.
    same_people : bool
        Whether subject ids in the two datasets can denote the same person. If false, spellings are
        not compared.

    Returns
    -------
    list[Finding]
        Enough pairs to connect each group of related samples, but not all pairs.
    """
    is_cross_dataset = len({sample.dataset for sample in samples}) > 1
    group_ids = [
        sample.dataset if is_cross_dataset else sample.subject or sample.sample
        for sample in samples
    ]
    matches: dict[tuple[int, int], tuple[str, float | None]] = {}
    keys = [(index, key) for index, sample in enumerate(samples) for key in sample.recordings]
    matches |= dict.fromkeys(_iter_spanning_pairs(keys, group_ids), ("equal file", 1.0))
    keys = [(index, key) for index, sample in enumerate(samples) for key in sample.features]
    matches |= dict.fromkeys(_iter_spanning_pairs(keys, group_ids), ("equal features", 1.0))

    signed_indices = [index for index, sample in enumerate(samples) if sample[:2] in signatures]
    signature_list = [signatures[samples[index][:2]] for index in signed_indices]
    for first, second, similarity in find_near_duplicates(
        signature_list, [group_ids[index] for index in signed_indices]
    ):
        a, b = signed_indices[first], signed_indices[second]
        if not {*samples[a].recordings} & {*samples[b].recordings}:
            matches[a, b] = "near copy", similarity

    first_indices = {
        (sample.dataset, sample.subject): index
        for index, sample in reversed([*enumerate(samples)])
        if sample.subject
    }
    subject_keys = sorted(
        (index, get_subject_key(subject))
        for (_, subject), index in first_indices.items()
        if same_people
    )
    spelling_pairs = [
        (a, b)
        for a, b in _iter_spanning_pairs(subject_keys, group_ids)
        if samples[a].subject != samples[b].subject
    ]
    rows = [
        *sorted(matches.items()),
        *((pair, (SUBJECT_SPELLING, None)) for pair in spelling_pairs),
    ]
    return [
        Finding(kind, *samples[a][:3], *samples[b][:3], score) for (a, b), (kind, score) in rows
    ]


def _iter_spanning_pairs(
    keys: Sequence[tuple[int, str]], group_ids: Sequence[str]
) -> Iterator[tuple[int, int]]:
    """Pair each sample with the first one in another group that has the same key."""
    indices_by_key = defaultdict(list)
    for index, key in keys:
        indices_by_key[key].append(index)
    for first, *others in indices_by_key.values():
        if (
            other := next((i for i in others if group_ids[i] != group_ids[first]), None)
        ) is not None:
            for index in others:
                partner = first if group_ids[index] != group_ids[first] else other
                yield min(index, partner), max(index, partner)
