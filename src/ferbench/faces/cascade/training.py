"""Training the cascade aligner on a dataset."""

from collections.abc import Sequence
from pathlib import Path

from ferbench.core.sheet import Source
from ferbench.faces.cascade import CascadeAligner
from ferbench.faces.cascade.learning import fit_cascade
from ferbench.faces.cascade.model import write_cascade
from ferbench.faces.cascade.training_data import collect_training_faces


def train_cascade(
    sources: Sequence[Source], output_path: Path, *, face_models: Path | None = None, seed: int = 0
) -> CascadeAligner:
    """Train a cascade on the onset and apex frames of a dataset, and write it to a file.

    The ground truth is the dataset's landmarks if every source has them, and otherwise the mesh's
    for all sources: two annotation schemes cannot be mixed, and an annotated subset may lack the
    expressions.

    Parameters
    ----------
    sources : Sequence[Source]
        The training samples.
    output_path : Path
        The HDF5 file to write.
    face_models : Path or None
        Directory of the mesh's networks. By default, the user's cache.
    seed : int
        Seeds sampling and augmentation.

    Returns
    -------
    CascadeAligner
        An aligner that uses the written cascade.
    """
    has_landmarks = all(source.landmarks for source in sources)
    faces, scheme, exclusions = collect_training_faces(
        sources, "given" if has_landmarks else "mesh", face_models, seed
    )
    landmark_origin = "the dataset's own" if has_landmarks else "the mesh's (model-labelled)"
    metadata = {"landmarks": landmark_origin, "faces": len(faces), "seed": seed}
    write_cascade(Path(output_path), fit_cascade(faces, scheme, seed), metadata, exclusions)
    return CascadeAligner(output_path)
