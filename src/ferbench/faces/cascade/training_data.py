"""Collection of a dataset's annotated faces, as training data for a cascade."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from ferbench.core.clip import STATUSES
from ferbench.core.errors import FerbenchError, SampleError
from ferbench.core.sheet import Source
from ferbench.faces.align import align_sample, make_aligner
from ferbench.faces.cascade.learning import AnnotatedImage
from ferbench.faces.schemes import SCHEMES, Scheme
from ferbench.io.transforms import apply_affine

MIN_FACES, MAX_FACES = 8, 240
"""A larger dataset is randomly subsampled, which bounds time and memory."""


def collect_training_faces(
    sources: Sequence[Source], aligner_name: str, face_models: Path | None, seed: int
) -> tuple[list[AnnotatedImage], Scheme, dict[str, str]]:
    """Align a random subset of a dataset, and collect its onset and apex faces.

    Parameters
    ----------
    sources : Sequence[Source]
        The training samples. Their order does not affect the result.
    aligner_name : str
        The aligner that provides the ground truth: "given" or "mesh".
    face_models : Path or None
        Directory of the mesh's networks, or None for the user's cache.
    seed : int
        Seeds the sampling.

    Returns
    -------
    faces : list of (ndarray, ndarray)
        uint8 grey wide crops, each with its landmarks of shape (n_points, 2).
    scheme : Scheme
        The scheme of the landmarks.
    exclusions : dict of str to str
        The reason for each sample that could not be aligned.

    Raises
    ------
    FerbenchError
        If there are fewer than `MIN_FACES` faces, or several landmark schemes.
    """
    aligner = make_aligner(aligner_name, face_models=face_models)
    sorted_sources = sorted(sources, key=lambda source: source.sample)
    faces: list[AnnotatedImage] = []
    schemes, exclusions = set(), {}
    for source_index in np.random.default_rng(seed).permutation(len(sorted_sources)):
        if len(faces) >= MAX_FACES:
            break
        try:
            clip = align_sample(sorted_sources[source_index], aligner)
        except SampleError as error:
            exclusions[sorted_sources[source_index].sample] = str(error)
            continue
        schemes.add(clip.scheme)
        for frame_index, slot in {clip.onset: 0, clip.apex: 1}.items():
            if STATUSES[clip.status[frame_index]] != "filled" and not clip.fallback(frame_index):
                grey = cv2.cvtColor(clip.wide[slot], cv2.COLOR_RGB2GRAY)
                faces.append(
                    (grey, apply_affine(clip.wide_transforms[slot], clip.landmarks[frame_index]))
                )

    if len(faces) < MIN_FACES:
        example = "".join(
            f" ({sample}: {reason})" for sample, reason in sorted(exclusions.items())[:1]
        )
        raise FerbenchError(
            f"The cascade needs {MIN_FACES} faces for training, but its dataset gave "
            f"{len(faces)}{example}. Set cascade_data to another dataset."
        )
    if len(schemes) > 1:
        raise FerbenchError(
            f"The cascade's dataset mixes the landmark schemes {' and '.join(sorted(schemes))}. "
            "Keep one scheme, or omit the landmarks so that the mesh annotates the faces."
        )
    return faces, SCHEMES[schemes.pop()], exclusions
