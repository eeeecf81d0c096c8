"""Training of a cascade on annotated images."""

from collections.abc import Sequence

import numpy as np

from ferbench.faces.cascade.augmentation import FaceDeformer, augment_photometry, mirror_face
from ferbench.faces.cascade.model import (
    Cascade,
    FaceModel,
    FeatureExtractor,
    Stage,
    run_stages,
    sample_training_examples,
)
from ferbench.faces.cascade.regression import Regressor
from ferbench.faces.schemes import Scheme
from ferbench.faces.shape_model import POSE_PARAMETER_COUNT, ShapeModel, compute_spread
from ferbench.io.transforms import apply_affine

CELL_SIZES = (11.0, 8.0, 6.0, 4.5, 3.5)
"""Histogram cell size at each stage, in patch pixels."""
VERIFIER_CELL_SIZE = 6.0
PCA_COMPONENTS = 16
"""Principal components kept of each landmark's 128 histogram values."""
SHAPE_VARIANCE_FRACTION, MAX_SHAPE_MODES = 0.9995, 36
VARIANT_COUNT = 6
"""Training images per face, including the original, and as many for its mirror image."""
TARGET_EXAMPLE_COUNT, MAX_EXAMPLES_PER_IMAGE = 10_000, 8
RIDGE_ALPHA = 20.0
SPREAD_INFLATION = 1.4
"""Test residuals exceed training residuals, so the next stage trains on wider perturbations."""
INITIAL_POSE_STD = (0.08, 0.12, 0.12, 0.14)
"""Standard deviations of a detected box: relative size, radians, and x and y in pupil distances."""

AnnotatedImage = tuple[np.ndarray, np.ndarray]
"""An image with its landmarks or its shape parameters."""


def fit_cascade(faces: Sequence[AnnotatedImage], scheme: Scheme, seed: int) -> Cascade:
    """Train the shape model, the regression stages and the verifier.

    Parameters
    ----------
    faces : Sequence[AnnotatedImage]
        uint8 images, each with all landmarks of `scheme`, of shape (n_points, 2).
    scheme : Scheme
        The scheme of the landmarks.
    seed : int
        Seeds augmentation and perturbation.

    Returns
    -------
    Cascade
    """
    rng = np.random.default_rng(seed)
    images, landmarks = zip(*_augment_faces(faces, scheme, rng), strict=True)
    shape = ShapeModel.fit(np.array(landmarks), SHAPE_VARIANCE_FRACTION, MAX_SHAPE_MODES)
    face_model = FaceModel(scheme, shape)
    training_set = list(zip(images, shape.parameters(np.array(landmarks)), strict=True))

    shift_scale = scheme.get_pupil_distance(shape.mean) * np.sqrt(scheme.size)
    pose_std = np.multiply(INITIAL_POSE_STD, [1, 1, shift_scale, shift_scale])
    spread = np.diag(np.concatenate([pose_std, np.sqrt(shape.variances)]))
    examples_per_image = min(
        max(TARGET_EXAMPLE_COUNT // len(training_set), 1), MAX_EXAMPLES_PER_IMAGE
    )
    stages = []
    for cell_size in CELL_SIZES:
        extractor = _fit_feature_extractor(face_model, training_set, spread, cell_size, rng)
        batches = [
            sample_training_examples(face_model, extractor, spread, *pair, examples_per_image, rng)
            for pair in training_set
        ]
        features, steps = map(np.concatenate, zip(*batches, strict=True))
        regressor = Regressor.fit(features, steps, RIDGE_ALPHA)
        stages.append(Stage(extractor, spread, regressor))
        spread = SPREAD_INFLATION * compute_spread(steps - features @ regressor.weights)
    return Cascade(
        face_model,
        tuple(stages),
        *_fit_verifier(face_model, tuple(stages), training_set, spread, rng),
    )


def _augment_faces(
    faces: Sequence[AnnotatedImage], scheme: Scheme, rng: np.random.Generator
) -> list[AnnotatedImage]:
    """Return upright close-ups of `faces`, their mirror images, and random variants of both."""
    rigid_model = FaceModel(
        scheme, ShapeModel.fit(np.array([points for _, points in faces]), 1.0, 1)
    )
    upright = []
    for frame, points in faces:
        image, transform = rigid_model.extract_close_up(frame, rigid_model.shape.parameters(points))
        original = image, apply_affine(transform, points)
        upright += [original, mirror_face(*original, scheme)]
    deformer = FaceDeformer(scheme, np.mean([points for _, points in upright], axis=0))
    deformed = (
        deformer.deform_face(*pair, rng) for pair in upright for _ in range(VARIANT_COUNT - 1)
    )
    return upright + [(augment_photometry(image, rng), points) for image, points in deformed]


def _sample_subset(
    training_set: Sequence[AnnotatedImage], max_count: int, rng: np.random.Generator
) -> list[AnnotatedImage]:
    return [training_set[index] for index in rng.permutation(len(training_set))[:max_count]]


def _fit_feature_extractor(
    face_model: FaceModel,
    training_set: Sequence[AnnotatedImage],
    spread: np.ndarray,
    cell_size: float,
    rng: np.random.Generator,
) -> FeatureExtractor:
    """Fit each landmark's PCA to histograms at randomly perturbed shapes."""
    histograms = [
        face_model.extract_histograms(
            image, face_model.shape.scatter(true_parameters, spread, 1, rng)[0], cell_size
        )
        for image, true_parameters in _sample_subset(training_set, 800, rng)
    ]
    by_landmark = np.stack(histograms, axis=1)
    mean = by_landmark.mean(axis=1)
    centred = by_landmark - mean[:, None]
    _, axes = np.linalg.eigh(centred.mT @ centred)
    return FeatureExtractor(cell_size, mean, np.ascontiguousarray(axes.mT[:, -PCA_COMPONENTS:]))


def _fit_verifier(
    face_model: FaceModel,
    stages: tuple[Stage, ...],
    training_set: Sequence[AnnotatedImage],
    spread: np.ndarray,
    rng: np.random.Generator,
) -> tuple[FeatureExtractor, np.ndarray]:
    """Fit a linear score that separates correct fits from failed runs with a bad initial pose."""
    extractor = _fit_feature_extractor(
        face_model, training_set, stages[0].spread / 2, VERIFIER_CELL_SIZE, rng
    )
    features, targets = [], []
    for image, true_parameters in _sample_subset(training_set, 1000, rng):
        features.append(
            extractor.extract_features(
                face_model, image, face_model.shape.scatter(true_parameters, spread, 1, rng)[0]
            )
        )
        targets.append(1.0)
        start = face_model.shape.scatter(true_parameters, 2 * stages[0].spread, 1, rng)[0]
        start[POSE_PARAMETER_COUNT:] = 0
        factor = complex(*true_parameters[:2]) * rng.uniform(0.4, 1.4) * 1j ** rng.integers(4)
        start[:2] = factor.real, factor.imag
        end = run_stages(face_model, stages, image, start)
        fitted_points, true_points = face_model.shape.shapes(np.array([end, true_parameters]))
        if np.linalg.norm(
            fitted_points - true_points, axis=1
        ).mean() > 0.2 * face_model.scheme.get_pupil_distance(true_points):
            features.append(extractor.extract_features(face_model, image, end))
            targets.append(0.0)
    return extractor, Regressor.fit(np.array(features), np.array(targets), 2 * RIDGE_ALPHA).weights
