"""The active appearance model of Cootes, Edwards and Taylor (2001), as a transformer."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ferbench.core.errors import FerbenchError
from ferbench.descriptors.appearance.rows import IMAGE_SIZE, unpack_rows
from ferbench.descriptors.blocks import validate_float, validate_integer
from ferbench.faces.shape_model import ShapeModel, compute_principal_modes, separate_pose
from ferbench.models.appearance import texture


class AppearanceModel(TransformerMixin, BaseEstimator):
    """Transforms rows of the `appearance` descriptor to appearance parameters.

    Shape x and shape-free texture g each get a PCA, b_s = P_s'(x - mean x) and b_g = P_g'(g - mean
    g). A third PCA combines them: c = Q'[w b_s, b_g], where w gives both the same total variance.
    Only the products P_s Q_s and P_g Q_g are kept.

    Parameters
    ----------
    components
        Number of output parameters. A very small training set gives fewer.
    share
        Fraction of the variance that the shape and texture PCAs each retain, with at least
        `components` modes.
    pixels
        Approximate pixel count of the shape-free texture.
    """

    def __init__(self, components: int = 30, share: float = 0.98, pixels: int = 2000) -> None:
        self.components = components
        self.share = share
        self.pixels = pixels

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        """Fit on rows `X` of the `appearance` descriptor. `y` is ignored."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: np.ndarray, y: Any = None) -> np.ndarray:
        """Fit on `X` and return its appearance parameters, as `transform` would. `y` is ignored."""
        self.scheme_tag_, landmarks, images = unpack_rows(validate_data(self, X, dtype=np.float32))
        shape = ShapeModel.fit(landmarks, self.share, min_modes=self.components)
        self.mean_shape_ = shape.mean
        self.inside_, self.corners_, self.weights_ = texture.build_grid(shape.mean, self.pixels)

        deviations, textures = self._extract_shape_and_texture(landmarks, images)
        self.mean_departure_, self.mean_texture_ = deviations.mean(axis=0), textures.mean(axis=0)
        deviations, textures = deviations - self.mean_departure_, textures - self.mean_texture_
        texture_modes, texture_variances = compute_principal_modes(
            textures, self.share, min_modes=self.components
        )

        totals = texture_variances.sum(), shape.variances.sum()
        self.shape_weight_ = float(np.sqrt(totals[0] / totals[1])) if all(totals) else 1.0
        coefficients = [self.shape_weight_ * deviations @ shape.modes.T, textures @ texture_modes.T]
        if not any(totals):
            raise FerbenchError(
                "The appearance model needs at least two training faces that differ."
            )
        joint_modes, self.variances_ = compute_principal_modes(
            np.hstack(coefficients), max_modes=self.components
        )
        self.shape_modes_ = joint_modes[:, : len(shape.modes)] @ shape.modes
        self.texture_modes_ = joint_modes[:, len(shape.modes) :].astype(np.float32) @ texture_modes
        return self._project_parameters(deviations, textures)

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Compute appearance parameters.

        Parameters
        ----------
        X
            Rows of the `appearance` descriptor, with the landmark scheme of the training set.

        Returns
        -------
        np.ndarray
            (samples, components).
        """
        check_is_fitted(self)
        tag, landmarks, images = unpack_rows(np.asarray(X, dtype=np.float32))
        if tag != self.scheme_tag_:
            raise FerbenchError(
                "The appearance model was trained on another landmark scheme than these samples "
                "have. Align both with the same aligner."
            )
        deviations, textures = self._extract_shape_and_texture(landmarks, images)
        return self._project_parameters(
            deviations - self.mean_departure_, textures - self.mean_texture_
        )

    def synthesise(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Reconstruct a face from its appearance parameters.

        Parameters
        ----------
        parameters
            (components,).

        Returns
        -------
        shape : np.ndarray
            Landmarks, (points, 2).
        image : np.ndarray
            The shape-free texture, (height, width); NaN outside the face.
        """
        deviation = self.mean_departure_ + parameters @ self.shape_modes_ / self.shape_weight_
        image = np.full(self.inside_.shape, np.nan)
        image[self.inside_] = self.mean_texture_ + parameters @ self.texture_modes_
        return self.mean_shape_ + deviation.reshape(-1, 2), image

    def _extract_shape_and_texture(
        self, landmarks: np.ndarray, images: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        warp = texture.build_warp_matrix(self.corners_, self.weights_, len(self.mean_shape_))
        intensities = [
            texture.sample_texture(*face, warp) for face in zip(images, landmarks, strict=True)
        ]
        return separate_pose(landmarks, self.mean_shape_)[1], texture.normalize_textures(
            np.array(intensities)
        )

    def _project_parameters(self, deviations: np.ndarray, textures: np.ndarray) -> np.ndarray:
        from_shape = self.shape_weight_ * deviations @ self.shape_modes_.T
        return from_shape + textures @ self.texture_modes_.T


def make_appearance_model(settings: Mapping[str, Any]) -> AppearanceModel:
    """Validate the user's ``appearance`` settings and return an unfitted model."""
    defaults = AppearanceModel().get_params()
    if not isinstance(settings, Mapping) or settings.keys() - defaults.keys():
        raise FerbenchError(f"appearance may set {', '.join(defaults)} by name, not {settings!r}.")
    parameters = defaults | dict(settings)
    return AppearanceModel(
        validate_integer("appearance.components", parameters["components"], IMAGE_SIZE**2),
        validate_float("appearance.share", parameters["share"], 0, 1),
        int(validate_float("appearance.pixels", parameters["pixels"], 100, IMAGE_SIZE**2)),
    )
