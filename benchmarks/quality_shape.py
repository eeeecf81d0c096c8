"""Accuracy of the appearance model's search and of the cascade aligner.

    FERBENCH_REAL_DATA=... python benchmarks/quality_shape.py [search] [cascade] [tracking]

Errors are mean distances, in percent of the distance between the pupils.
"""

import os
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from ferbench.core.config import Dataset
from ferbench.core.errors import SampleError
from ferbench.datasets.reading import describe_path, read_dataset
from ferbench.datasets.simulator import render
from ferbench.datasets.synthetic.expressions import BASIC
from ferbench.descriptors.appearance.describe import normalize_face
from ferbench.faces.align import align_frames, align_sample, make_aligner
from ferbench.faces.alignment_metrics import measure_jitter, measure_landmark_error
from ferbench.faces.cascade import CascadeAligner, viola_jones
from ferbench.faces.cascade.training import train_cascade
from ferbench.faces.landmark_files import read_points
from ferbench.faces.schemes import EVALUATION_POINTS, IBUG, SCHEMES, WEBMORPH
from ferbench.io.transforms import apply_affine
from ferbench.models.appearance.halves import fit_search

JAW_INDICES = [109, 110, 111, 112, 113, 114, *range(125, 134)]


def select_london_half(data_directory: Path, half: int) -> list:
    """Return the sources of both photos of every second subject. ``half`` is 0 or 1."""
    samples = read_dataset(Dataset(path=data_directory / "london")).samples
    subjects = sorted({sample.subject for sample in samples})[half::2]
    return [sample.source for sample in samples if sample.subject in subjects]


def measure_search_errors(data_directory: Path, trained_half: int) -> dict[str, float]:
    """Train the search on half of the neutral London photos, and test it on the other half.

    Each search starts from the Viola-Jones box.

    Parameters
    ----------
    data_directory : Path
        The directory of the real datasets.
    trained_half : {0, 1}
        The half to train on.

    Returns
    -------
    dict of str to float
        The mean shape's error, and the search's error overall, by region and on the worst face.
    """
    images, landmarks = [], []
    for photo in sorted((data_directory / "london/neutral_front").glob("*.jpg")):
        grey = cv2.imread(str(photo), cv2.IMREAD_GRAYSCALE)
        image, transform = normalize_face(
            grey, viola_jones.estimate_pupils(next(viola_jones.detect_faces(grey)))
        )
        images.append(image)
        landmarks.append(apply_affine(transform, read_points(photo.with_suffix(".tem"))))
    faces, points = np.array(images), np.array(landmarks)
    model_points = points[:, WEBMORPH.appearance]
    train, test = slice(trained_half, None, 2), slice(1 - trained_half, None, 2)
    predicted = fit_search(faces[train], model_points[train], WEBMORPH, seed=0).predict(faces[test])
    pixels_per_percent = WEBMORPH.get_pupil_distance(points[test])[:, None] / 100
    errors = np.linalg.norm(predicted - model_points[test], axis=-1) / pixels_per_percent
    initial_errors = (
        np.linalg.norm(model_points[train].mean(axis=0) - model_points[test], axis=-1)
        / pixels_per_percent
    )
    is_jaw = np.isin(WEBMORPH.appearance, JAW_INDICES)
    return {
        "at the start": initial_errors.mean(),
        "all marks": errors.mean(),
        "jaw line": errors[:, is_jaw].mean(),
        "other marks": errors[:, ~is_jaw].mean(),
        "worst face": errors.mean(axis=1).max(),
    }


def measure_held_out_errors(
    data_directory: Path, cascade_path: Path, trained_half: int
) -> dict[str, float]:
    """Compare a cascade with London's ground-truth landmarks on the held-out subjects.

    Parameters
    ----------
    data_directory : Path
        The directory of the real datasets.
    cascade_path : Path
        The trained cascade.
    trained_half : {0, 1}
        The `select_london_half` on which it was trained.

    Returns
    -------
    dict of str to float
        The number of photos, and the mean and the maximum error.
    """
    aligner = CascadeAligner(cascade_path)
    annotated_sources = [
        source
        for source in select_london_half(data_directory, 1 - trained_half)
        if source.landmarks
    ]
    errors = [
        100 * measure_landmark_error(align_sample(source, aligner), source)
        for source in annotated_sources
    ]
    return {"photos": len(errors), "error": np.mean(errors), "worst face": max(errors)}


def _compute_frame_errors(clip, true_points: np.ndarray, scheme) -> np.ndarray:
    offsets = SCHEMES[clip.scheme].points(clip.landmarks, EVALUATION_POINTS) - scheme.points(
        true_points, EVALUATION_POINTS
    )
    return (
        100
        * np.linalg.norm(offsets, axis=-1).mean(axis=-1)
        / scheme.get_pupil_distance(true_points)
    )


def _summarize_tracking(clips: list, errors: list) -> dict[str, float]:
    return {
        "frames": sum(len(clip.status) for clip in clips),
        "lost": sum(np.count_nonzero(clip.status) for clip in clips),
        "error": np.concatenate(errors).mean(),
        "worst frame": np.concatenate(errors).max(),
        "jitter in crop pixels": np.mean([measure_jitter(clip) for clip in clips]),
    }


def measure_speech_errors(data_directory: Path, aligner: CascadeAligner) -> dict[str, float]:
    """Summarize tracking on the CREMA-D clips, against the mesh's landmarks (model-labelled)."""
    mesh_aligner, clips, errors = make_aligner("mesh"), [], []
    for video in sorted((data_directory / "crema-d/VideoFlash").glob("*.flv")):
        clip, reference_clip = (
            align_sample(describe_path(video), landmarker) for landmarker in (aligner, mesh_aligner)
        )
        clips.append(clip)
        errors.append(
            _compute_frame_errors(clip, reference_clip.landmarks, SCHEMES[reference_clip.scheme])
        )
    return _summarize_tracking(clips, errors)


def measure_simulated_errors(aligner: CascadeAligner) -> dict[str, float]:
    """Summarize tracking on synthetic clips, against the simulator's ground truth."""
    clips, errors = [], []
    for subject in range(24):
        recording = render.sequence(0, subject, BASIC[subject % len(BASIC)], thermal=False)
        clips.append(align_frames(recording.frames[..., ::-1].copy(), aligner))
        errors.append(_compute_frame_errors(clips[-1], recording.landmarks, IBUG))
    return _summarize_tracking(clips, errors)


def count_small_face_outcomes(data_directory: Path, aligner: CascadeAligner) -> dict[str, float]:
    """Count the CMU stills that are aligned upright, rejected, or wrongly rotated.

    All the faces are upright and about 40 pixels wide, and half of them wear sunglasses.
    """
    samples = read_dataset(Dataset(path=data_directory / "cmu-faces/stills.csv")).samples
    rotations = []
    for sample in samples:
        try:
            rotations.append(align_sample(sample.source, aligner).choices["rotation"])
        except SampleError:
            rotations.append("refused")
    upright_count, rejected_count = rotations.count("0"), rotations.count("refused")
    return {
        "upright": upright_count,
        "refused": rejected_count,
        "wrongly turned": len(rotations) - upright_count - rejected_count,
    }


def print_metrics(title: str, metrics: dict[str, float]) -> None:
    """Print named values on one line, rounded to two decimals."""
    values = (f"{name} {round(float(value), 2):g}" for name, value in metrics.items())
    print(f"{title}: {', '.join(values)}", flush=True)


def main(data_directory: Path, sections: list[str], cascade_path: Path) -> None:
    for half in 0, 1:
        if "search" in sections:
            print_metrics(
                f"search, trained on half {half}", measure_search_errors(data_directory, half)
            )
        if "cascade" in sections:
            train_cascade(select_london_half(data_directory, half), cascade_path)
            print_metrics(
                f"cascade, trained on half {half}",
                measure_held_out_errors(data_directory, cascade_path, half),
            )
    if "tracking" in sections:
        train_cascade(
            select_london_half(data_directory, 0) + select_london_half(data_directory, 1),
            cascade_path,
        )
        for incremental in True, False:
            aligner = CascadeAligner(cascade_path, incremental=incremental)
            updates = "with updates" if incremental else "without"
            print_metrics(f"CREMA-D, {updates}", measure_speech_errors(data_directory, aligner))
            print_metrics(f"simulator, {updates}", measure_simulated_errors(aligner))
        print_metrics("CMU stills", count_small_face_outcomes(data_directory, aligner))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(
            Path(os.environ["FERBENCH_REAL_DATA"]),
            sys.argv[1:] or ["search", "cascade", "tracking"],
            Path(temporary_directory, "cascade.h5"),
        )
