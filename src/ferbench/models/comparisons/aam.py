"""The CK+ baseline, after Lucey et al. 2010: linear SVMs on AAM shape and appearance."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, logsumexp
from sklearn.utils.validation import validate_data

from ferbench.core.errors import FerbenchError
from ferbench.descriptors.appearance.rows import IMAGE_SIZE, unpack_rows
from ferbench.descriptors.blocks import validate_integer
from ferbench.faces.shape_model import compute_procrustes_mean, separate_pose
from ferbench.models.appearance import texture
from ferbench.models.comparisons import one_vs_rest
from ferbench.models.comparisons.base import Grid, Tuned
from ferbench.models.fitting import Folds, get_candidates, parse_positive_numbers

_FEATURES = ("shape", "appearance")


def _unpack_pairs(X: np.ndarray) -> tuple[np.ndarray, int, np.ndarray, np.ndarray]:
    """Return frame weights (samples, 2), then `unpack_rows` of interleaved onsets and apexes."""
    rows = X.reshape(2 * len(X), -1)
    return rows[:, 0].reshape(-1, 2), *unpack_rows(rows[:, 1:])


class AamSvm(Tuned):
    """One-vs-rest linear SVMs for each feature type of the ``appearance_pair`` descriptor.

    The shape is the landmarks without translation, scale and rotation. The appearance is the
    intensities, warped onto the training set's mean shape. Each is the apex minus the onset.

    Parameters
    ----------
    features
        ``"shape"``, ``"appearance"`` or both. With both, the class probabilities are averaged.
    C
        Regularisation parameter.
    pixels
        Approximate pixel count of the appearance.
    """

    def __init__(
        self, features: Sequence[str] = _FEATURES, C: float = 4.0, pixels: int = 3000
    ) -> None:
        self.features = features
        self.C = C
        self.pixels = pixels

    def tune(self, X: np.ndarray, y: np.ndarray, grid: Grid, folds: Folds) -> Self:
        """Search C separately for each of `features`, then fit on all of `X`."""
        if not self.features or any(name not in _FEATURES for name in self.features):
            raise FerbenchError(
                f"features must list shape, appearance or both, not {self.features!r}."
            )
        X, y = validate_data(self, X, y, dtype=np.float32)
        costs = parse_positive_numbers("C", get_candidates(self, grid, folds, ["C"])["C"])
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights, self.scheme_tag_, landmarks, images = _unpack_pairs(X)
        self.mean_shape_ = compute_procrustes_mean(landmarks)
        pixels = max(validate_integer("pixels", self.pixels, IMAGE_SIZE**2), 100)
        _, self.corners_, self.shares_ = texture.build_grid(self.mean_shape_, pixels)
        self.means_: dict[str, np.ndarray] = {}
        self.planes_: dict[str, np.ndarray] = {}
        self.costs_: dict[str, float] = {}
        for name in self.features:
            faces = self._extract_feature(name, landmarks, images)
            self.means_[name] = faces.mean(axis=(0, 1))
            self._fit_svms(name, self._combine_frames(name, faces, weights), codes, costs, folds)
        self.sharpness_ = 1.0 if folds else None  # the planes are calibrated already
        return self

    def _extract_feature(self, name: str, landmarks: np.ndarray, images: np.ndarray) -> np.ndarray:
        """Return the feature type `name` as (samples, 2, values): onset, then apex."""
        if name == "shape":
            values = separate_pose(landmarks, self.mean_shape_)[1]
        else:
            warp = texture.build_warp_matrix(self.corners_, self.shares_, len(self.mean_shape_))
            intensities = [
                texture.sample_texture(*face, warp) for face in zip(images, landmarks, strict=True)
            ]
            values = texture.normalize_textures(np.array(intensities))
        return values.reshape(len(values) // 2, 2, -1).astype(np.float64)

    def _combine_frames(self, name: str, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Sum the frames. The mean face cancels in a difference, or replaces a missing neutral."""
        return np.einsum("sf,sfv->sv", weights, faces - self.means_[name])

    def _fit_svms(
        self, name: str, values: np.ndarray, codes: np.ndarray, costs: list[float], folds: Folds
    ) -> None:
        kernel = values @ values.T
        scale = kernel.diagonal().mean() or 1.0
        kernel /= scale
        solution = one_vs_rest.tune_svms(kernel, codes, costs, folds)
        plane = np.vstack([values.T @ solution.weights / scale, solution.intercepts])
        self.planes_[name], self.costs_[name] = (solution.sharpness or 1) * plane, solution.cost

    def compute_features(self, X: np.ndarray) -> dict[str, np.ndarray]:
        """Return the SVM inputs, (samples, values), for each of `features`."""
        weights, tag, *faces = _unpack_pairs(np.asarray(X, np.float32))
        if tag != self.scheme_tag_:
            raise FerbenchError(
                "The model was trained on another landmark scheme than these samples have. "
                "Align both with the same aligner."
            )
        return {
            name: self._combine_frames(name, self._extract_feature(name, *faces), weights)
            for name in self.planes_
        }

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        """Return the log of the mean probabilities over `features`, (samples, classes)."""
        scores = [
            values @ self.planes_[name][:-1] + self.planes_[name][-1]
            for name, values in self.compute_features(X).items()
        ]
        return logsumexp(log_softmax(scores, axis=-1), axis=0) - np.log(len(scores))

    def summary(self) -> dict[str, Any]:
        """Return the chosen C of each feature type."""
        return {"chosen": {f"C_{name}": cost for name, cost in self.costs_.items()}}
