"""The parallel cascade of linear regressors of Asthana et al. (2014), and its file format.

``parameters`` is a `ShapeModel` parameter vector throughout. Each stage extracts features around
the current landmarks, and updates the parameters by a linear function of them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np

from ferbench.faces.cascade.features import compute_histograms
from ferbench.faces.cascade.regression import Regressor
from ferbench.faces.schemes import SCHEMES, Scheme
from ferbench.faces.shape_model import POSE_PARAMETER_COUNT, ShapeModel
from ferbench.io import store
from ferbench.io.transforms import as_complex, from_complex, resample_bilinear, warp_image

PUPIL_DISTANCE = 34
"""Of the mean shape, in the pixels of a close-up and of a patch."""
CLOSE_UP_SIZE, PATCH_SIZE = 176, 120


@dataclass(frozen=True)
class FaceModel:
    """A shape model of all landmarks, with features extracted at the `Scheme.appearance` subset."""

    scheme: Scheme
    shape: ShapeModel

    @cached_property
    def _patch_geometry(self) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The model-to-patch zoom and shift, and the subset's mean and modes in patch pixels."""
        mean, subset = self.shape.mean, self.scheme.appearance
        zoom = PUPIL_DISTANCE / float(self.scheme.get_pupil_distance(mean))
        centre = (mean[subset].min(axis=0) + mean[subset].max(axis=0)) / 2
        shift = (PATCH_SIZE - 1) / 2 - zoom * centre
        modes = self.shape.modes.reshape(-1, *mean.shape)[:, subset].reshape(-1, 2 * len(subset))
        return zoom, as_complex(shift), zoom * mean[subset] + shift, zoom * modes

    def compute_upright_transform(self, parameters: np.ndarray, side: int) -> np.ndarray:
        """Return the transform that removes the pose and centres the face in a square of `side`."""
        zoom, shift, _, _ = self._patch_geometry
        factor = zoom / complex(*parameters[:2])
        margin = (side - PATCH_SIZE) / 2 * (1 + 1j)
        return from_complex(
            factor, shift + margin - factor * complex(*parameters[2:POSE_PARAMETER_COUNT])
        )

    def extract_close_up(
        self, frame: np.ndarray, parameters: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Extract an upright, scale-normalised image of the face.

        Parameters
        ----------
        frame : ndarray of uint8, shape (height, width[, 3])
            Grey or BGR.
        parameters : ndarray of shape (4 + n_modes,)
            The shape in `frame`.

        Returns
        -------
        image : ndarray of uint8, shape (176, 176)
        transform : ndarray of shape (2, 3)
            From `frame` to `image`.
        """
        transform = self.compute_upright_transform(parameters, CLOSE_UP_SIZE)
        return warp_image(frame, transform, (CLOSE_UP_SIZE,) * 2, grey=True), transform

    def extract_histograms(
        self, image: np.ndarray, parameters: np.ndarray, cell_size: float
    ) -> np.ndarray:
        """Return pose-normalised histograms, (n_landmarks, 128), at the appearance landmarks."""
        _, _, mean, modes = self._patch_geometry
        patch = resample_bilinear(
            image, self.compute_upright_transform(parameters, PATCH_SIZE), (PATCH_SIZE, PATCH_SIZE)
        ).astype(np.float32)
        return compute_histograms(
            patch, mean + (parameters[POSE_PARAMETER_COUNT:] @ modes).reshape(-1, 2), cell_size
        )


@dataclass(frozen=True)
class FeatureExtractor:
    """Histograms at one cell size, reduced by a separate PCA for each landmark."""

    cell: float
    mean: np.ndarray
    """(landmarks, 128)"""
    axes: np.ndarray
    """(landmarks, components, 128)"""

    def extract_features(
        self, face_model: FaceModel, image: np.ndarray, parameters: np.ndarray
    ) -> np.ndarray:
        """Return n_landmarks * n_components features, and a constant 1 for the intercept."""
        centred = face_model.extract_histograms(image, parameters, self.cell) - self.mean
        return np.append(self.axes @ centred[:, :, None], np.float32(1))


@dataclass(frozen=True)
class Stage:
    """One regression stage."""

    extractor: FeatureExtractor
    spread: np.ndarray
    """Distribution of the parameter error at the input of this stage; see `compute_spread`."""
    regressor: Regressor


def sample_training_examples(
    face_model: FaceModel,
    extractor: FeatureExtractor,
    spread: np.ndarray,
    image: np.ndarray,
    true_parameters: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Sample perturbed shapes, and return their features and the steps to the ground truth.

    Parameters
    ----------
    face_model : FaceModel
    extractor : FeatureExtractor
    spread : ndarray of shape (4 + n_modes, 4 + n_modes)
        Distribution of the perturbations; see `compute_spread`.
    image : ndarray of shape (height, width)
        A grey close-up.
    true_parameters : ndarray of shape (4 + n_modes,)
        The ground-truth shape in `image`.
    count : int
        Number of examples.
    rng : np.random.Generator

    Returns
    -------
    features : ndarray of shape (count, n_features)
    steps : ndarray of shape (count, 4 + n_modes)
    """
    perturbed = face_model.shape.scatter(true_parameters, spread, count, rng)
    features = np.array(
        [extractor.extract_features(face_model, image, parameters) for parameters in perturbed]
    )
    return features, face_model.shape.compute_step(perturbed, true_parameters)


def run_stages(
    face_model: FaceModel, stages: tuple[Stage, ...], image: np.ndarray, parameters: np.ndarray
) -> np.ndarray:
    """Refine `parameters`, of shape (4 + n_modes,), on a close-up `image` by each stage in turn."""
    for stage in stages:
        step = (
            stage.extractor.extract_features(face_model, image, parameters)
            @ stage.regressor.weights
        )
        parameters = face_model.shape.clip_weights(face_model.shape.apply_step(parameters, step))
    return parameters


@dataclass(frozen=True)
class Cascade:
    """A face model, its regression stages, and a linear verifier of the result."""

    face_model: FaceModel
    stages: tuple[Stage, ...]
    verifier_extractor: FeatureExtractor
    verifier_weights: np.ndarray

    def score_fit(self, image: np.ndarray, parameters: np.ndarray) -> float:
        """Return the verifier's score: about 1 for a shape on a face, and about 0 otherwise."""
        return float(
            self.verifier_extractor.extract_features(self.face_model, image, parameters)
            @ self.verifier_weights
        )

    def with_update(
        self, image: np.ndarray, parameters: np.ndarray, count: int, rng: np.random.Generator
    ) -> Cascade:
        """Return a copy that is also trained on perturbations of one fit.

        The stages are updated independently, since each samples from a fixed spread.

        Parameters
        ----------
        image : ndarray of shape (height, width)
            A grey close-up.
        parameters : ndarray of shape (4 + n_modes,)
            The fitted shape, taken as ground truth.
        count : int
            Number of perturbations per stage.
        rng : np.random.Generator

        Returns
        -------
        Cascade
        """
        stages = []
        for stage in self.stages:
            new_examples = sample_training_examples(
                self.face_model, stage.extractor, stage.spread, image, parameters, count, rng
            )
            stages.append(replace(stage, regressor=stage.regressor.with_rows(*new_examples)))
        return replace(self, stages=tuple(stages))


def write_cascade(
    path: Path, cascade: Cascade, metadata: Mapping[str, object], exclusions: Mapping[str, str]
) -> None:
    """Write a cascade to an HDF5 file.

    Parameters
    ----------
    path : Path
    cascade : Cascade
    metadata : Mapping[str, object]
        Describes the training. Stored as attributes.
    exclusions : Mapping[str, str]
        The reason for each sample that was unusable.
    """
    with store.create_file(path, "cascade") as file:
        file.attrs.update(metadata, scheme=cascade.face_model.scheme.name)
        store.write_failures(file, exclusions)
        file.create_group("shape").update(vars(cascade.face_model.shape))
        file.create_group("judge").update(
            vars(cascade.verifier_extractor), weights=cascade.verifier_weights
        )
        for stage_index, stage in enumerate(cascade.stages):
            file.create_group(f"stages/{stage_index}").update(
                vars(stage.extractor),
                spread=stage.spread,
                weights=stage.regressor.weights.astype(np.float32),
                inverse=stage.regressor.inverse.astype(np.float32),
            )


def _read_arrays(group: h5py.Group, *names: str) -> list:
    return [group[name][()] for name in names]


def read_cascade(path: Path) -> Cascade:
    """Read the cascade that `write_cascade` wrote to `path`."""
    with store.open_validated(path, "cascade") as file:
        shape = ShapeModel(*_read_arrays(file["shape"], "mean", "modes", "variances"))
        groups = [file[f"stages/{stage_index}"] for stage_index in range(len(file["stages"]))]
        stages = tuple(
            Stage(
                FeatureExtractor(*_read_arrays(group, "cell", "mean", "axes")),
                group["spread"][()],
                Regressor(*_read_arrays(group, "weights", "inverse")),
            )
            for group in groups
        )
        *extractor_fields, weights = _read_arrays(file["judge"], "cell", "mean", "axes", "weights")
        return Cascade(
            FaceModel(SCHEMES[file.attrs["scheme"]], shape),
            stages,
            FeatureExtractor(*extractor_fields),
            weights,
        )
