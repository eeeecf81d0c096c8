"""Find near-duplicate samples from their signatures."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ferbench.evaluation.leakage.neighbours import NEIGHBOR_COUNT, ThumbnailIndex
from ferbench.evaluation.leakage.signatures import THUMBNAIL_SIDE
from ferbench.evaluation.leakage.similarity import compute_similarities

_RANDOM_PAIR_COUNT = 1000
_COARSE_MATCH_RATES, _THRESHOLDS = (0.1, 0.45), (0.92, 0.955)
"""Fractions of random pairs that pass coarse registration, and the duplicate threshold at each."""


def find_near_duplicates(
    signatures: Sequence[np.ndarray], subjects: Sequence[int | str] | np.ndarray | None = None
) -> list[tuple[int, int, float]]:
    """Find pairs of near-duplicate samples.

    Many duplicates of one image yield enough pairs to connect them, not all their pairs. The sample
    order only determines which of several equal signatures represents the others.

    Parameters
    ----------
    signatures : sequence of uint8 ndarray of shape (n_thumbnails, 1024)
        The result of `compute_signature` for each sample.
    subjects : array-like of shape (n_samples,), optional
        Subject ids. If given, no pair lies within one subject.

    Returns
    -------
    list[tuple[int, int, float]]
        Sorted tuples of the lower index, the higher index and a similarity of at most 1.
    """
    subject_ids = range(len(signatures)) if subjects is None else subjects
    subject_codes = np.unique(subject_ids, return_inverse=True)[1].tolist()
    if len(set(subject_codes)) < 2:
        return []
    thumbnails, samples_by_row = _deduplicate_thumbnails(signatures)
    # If a row has a sample whose subject differs from a given one, one of these two does.
    representatives = [
        (
            members[0],
            next(
                (
                    sample
                    for sample in members
                    if subject_codes[sample] != subject_codes[members[0]]
                ),
                members[0],
            ),
        )
        for members in samples_by_row
    ]
    shared_rows = [row for row, (first, other) in enumerate(representatives) if first != other]
    group_ids = np.array([subject_codes[first] for first, _ in representatives])
    group_ids[shared_rows] = len(subject_codes) + np.arange(len(shared_rows))

    pairs: dict[tuple[int, int], float] = {}
    for a, b, similarity in chain(
        ((row, row, 1.0) for row in shared_rows), _iter_matches(thumbnails, group_ids)
    ):
        for source_row, target_row in ((a, b), (b, a)):
            for sample in samples_by_row[source_row]:
                for partner in [
                    representative
                    for representative in representatives[target_row]
                    if subject_codes[representative] != subject_codes[sample]
                ][:1]:
                    pair = min(sample, partner), max(sample, partner)
                    pairs[pair] = max(pairs.get(pair, 0), similarity)
            # The row's samples are now connected, so the representatives suffice.
            samples_by_row[source_row] = list(representatives[source_row])
    return sorted((a, b, similarity) for (a, b), similarity in pairs.items())


def _hash_array(array: np.ndarray) -> bytes:
    return hashlib.sha256(array.tobytes()).digest()


def _deduplicate_thumbnails(signatures: Sequence[np.ndarray]) -> tuple[np.ndarray, list[list[int]]]:
    """Return the unique thumbnails and each one's samples, both ordered by content digest."""
    samples_by_row = defaultdict(list)
    locations = {}
    for sample in sorted(
        range(len(signatures)), key=lambda sample: _hash_array(signatures[sample])
    ):
        for position, row in enumerate(signatures[sample]):
            key = _hash_array(row)
            samples_by_row[key].append(sample)
            locations[key] = sample, position
    thumbnails = np.empty((len(locations), THUMBNAIL_SIDE * THUMBNAIL_SIDE), np.uint8)
    for row, (sample, position) in enumerate(locations.values()):
        thumbnails[row] = signatures[sample][position]
    return thumbnails.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE), list(samples_by_row.values())


def estimate_threshold(thumbnails: np.ndarray, group_ids: np.ndarray) -> float:
    """Estimate the minimum similarity of a duplicate; it is higher if subjects look similar.

    Parameters
    ----------
    thumbnails : uint8 ndarray of shape (n_thumbnails, 32, 32)
        The unique thumbnails.
    group_ids : int ndarray of shape (n_thumbnails,)
        Only random pairs from different groups are used.

    Returns
    -------
    float
        The threshold, from 0.92 to 0.955.
    """
    pairs = np.random.default_rng(0).integers(
        [len(group_ids), len(group_ids), 1], size=(_RANDOM_PAIR_COUNT, 3)
    )
    is_coarse_match = (
        compute_similarities(thumbnails, pairs[group_ids[pairs[:, 0]] != group_ids[pairs[:, 1]]])
        > 0
    )
    return float(
        np.interp(
            is_coarse_match.sum() / max(len(is_coarse_match), 1), _COARSE_MATCH_RATES, _THRESHOLDS
        )
    )


def _iter_matches(
    thumbnails: np.ndarray, group_ids: np.ndarray
) -> Iterator[tuple[int, int, float]]:
    """Yield the pairs of duplicate thumbnails that are in different groups, with their scores.

    A thumbnail may have more than `NEIGHBOR_COUNT` duplicates, so it is queried again for neighbors
    outside its connected component.
    """
    index, min_similarity = ThumbnailIndex(thumbnails), estimate_threshold(thumbnails, group_ids)
    queries = np.arange(len(thumbnails))
    while len(queries):
        pairs = index.nearest(queries, group_ids)
        scores = compute_similarities(thumbnails, pairs)
        pairs, scores = pairs[scores >= min_similarity, :2], scores[scores >= min_similarity]
        yield from zip(pairs[:, 0].tolist(), pairs[:, 1].tolist(), scores.tolist(), strict=True)
        links = coo_array((scores, tuple(group_ids[pairs].T)), shape=(group_ids.max() + 1,) * 2)
        group_ids = connected_components(links, directed=False)[1][group_ids].astype(
            group_ids.dtype
        )
        queries = np.flatnonzero(np.bincount(pairs.ravel()) >= NEIGHBOR_COUNT)
