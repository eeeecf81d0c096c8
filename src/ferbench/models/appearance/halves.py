"""Wang et al.'s landmark annotation: a model trained on each half annotates the other half."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np

from ferbench.core.errors import FerbenchError
from ferbench.descriptors.appearance.describe import EYE_DISTANCE
from ferbench.descriptors.appearance.rows import IMAGE_SIZE, compute_scheme_tag, unpack_rows
from ferbench.faces.schemes import SCHEMES, Scheme
from ferbench.io.transforms import mirror_points
from ferbench.models.appearance.search import AppearanceSearch

MAX_TRAINING_SAMPLES = 375
"""A larger half is subsampled, which bounds time and memory."""
MAX_SEARCH_ERROR = 0.15
"""Mean distance from the aligner's landmarks, in eye distances, above which a search has failed."""


def split_halves(samples: Sequence[Mapping[str, str]], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Split samples into two shuffled halves, stratified by illumination.

    The split depends on the samples' ids, not on their order.

    Parameters
    ----------
    samples
        Each row's ``sample`` id and optional ``illumination``.
    seed
        Random seed.

    Returns
    -------
    first, second : np.ndarray
        Row indices.
    """
    hashes = [hashlib.sha256(f"{seed} {row['sample']}".encode()).digest() for row in samples]
    illuminations = [row.get("illumination") or "" for row in samples]
    order = sorted(range(len(samples)), key=lambda row: (illuminations[row], hashes[row]))
    first, second = (sorted(order[start::2], key=hashes.__getitem__) for start in (0, 1))
    return np.array(first, dtype=int), np.array(second, dtype=int)


def fit_search(
    images: np.ndarray, landmarks: np.ndarray, scheme: Scheme, seed: int
) -> AppearanceSearch:
    """Fit an appearance search on faces and their mirror images.

    Parameters
    ----------
    images
        Greyscale crops of the `appearance` descriptor, (samples, SIDE, SIDE).
    landmarks
        (samples, points, 2), in pixels.
    scheme
        The landmark scheme.
    seed
        Random seed.

    Returns
    -------
    AppearanceSearch
        The fitted search.
    """
    order = [scheme.appearance.index(scheme.mirror[point]) for point in scheme.appearance]
    mirrored = mirror_points(landmarks, order, IMAGE_SIZE)
    return AppearanceSearch(random_state=seed).fit(
        np.concatenate([images, images[..., ::-1]]), np.concatenate([landmarks, mirrored])
    )


def mark_by_halves(
    features: np.ndarray, samples: Sequence[Mapping[str, str]], seed: int
) -> list[np.ndarray | str]:
    """Replace each sample's landmarks by those that the appearance search finds.

    Parameters
    ----------
    features
        Rows of the `appearance` descriptor, (samples, values).
    samples
        Each row's ``sample`` id and optional ``illumination``.
    seed
        Seeds the split and the searches.

    Returns
    -------
    list
        For each sample a float32 row, or the reason for its exclusion if the search failed.
    """
    if len(features) < 4:
        raise FerbenchError(f"Marking by halves needs 4 samples or more, not {len(features)}.")
    rows = np.array(features, dtype=np.float32)
    tag, landmarks, images = unpack_rows(rows)
    scheme = {compute_scheme_tag(name): scheme for name, scheme in SCHEMES.items()}[tag]
    aligner_landmarks = landmarks.copy()
    first, second = split_halves(samples, seed)
    for train_indices, test_indices in (
        (first[:MAX_TRAINING_SAMPLES], second),
        (second[:MAX_TRAINING_SAMPLES], first),
    ):
        search = fit_search(images[train_indices], aligner_landmarks[train_indices], scheme, seed)
        landmarks[test_indices] = search.predict(images[test_indices])
    errors = np.linalg.norm(landmarks - aligner_landmarks, axis=-1).mean(axis=-1) / EYE_DISTANCE
    return [
        row
        if error <= MAX_SEARCH_ERROR
        else f"the appearance search failed: its landmarks are {error:.0%} of the eye distance "
        f"from the aligner's, and the limit is {MAX_SEARCH_ERROR:.0%}"
        for row, error in zip(rows, errors, strict=True)
    ]
