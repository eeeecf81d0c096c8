"""The search that fits an appearance model to an unannotated image (Cootes et al. 2001).

Sample the shape-free texture under the current shape, take the residual r that the texture model
cannot explain, and update the shape by R r. R is learnt from known displacements of the training
landmarks. Each level, from coarse to fine, has its own texture model and its own R.
"""

from typing import Self

import numpy as np
from scipy.linalg import solve
from scipy.ndimage import gaussian_filter
from scipy.spatial import ConvexHull
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ferbench.faces.shape_model import ShapeModel, compute_principal_modes, compute_spread
from ferbench.models.appearance import texture

SHAPE_VARIANCE_FRACTION = 0.99
TEXTURE_MODES = 8
TEXTURE_MARGIN = 1.2
"""Scale of the texture region relative to the landmarks' hull, so that it includes the jaw edge."""
RIDGE = 0.003
"""As a fraction of the residuals' sum of squares."""
PERTURBATION_SCALE = 1.2
"""Enlarges the next level's training displacements, since unseen faces have larger errors."""


class _Level:
    """Gradient features of shape-free textures at one resolution."""

    def __init__(self, shape: ShapeModel, pixels: int, face_size: float) -> None:
        point_count = len(shape.mean)
        identity = np.eye(point_count, dtype=np.float32)
        border = (
            TEXTURE_MARGIN * identity[ConvexHull(shape.mean).vertices]
            + (1 - TEXTURE_MARGIN) / point_count
        )
        with_border = np.vstack([identity, border])
        outline = with_border @ shape.mean
        inside, corners, weights = texture.build_grid(outline, pixels)
        self.shape = shape
        self.warp = with_border.T @ texture.build_warp_matrix(corners, weights, len(with_border))
        spacing = face_size * np.sqrt(ConvexHull(outline).volume / pixels)
        self.blur = max(spacing / 2 - 0.4, 0)

        node_indices = np.full(inside.shape, -1)
        node_indices[inside] = np.arange(len(corners))
        squares = np.stack(
            [
                node_indices[:-1, :-1],
                node_indices[:-1, 1:],
                node_indices[1:, :-1],
                node_indices[1:, 1:],
            ]
        )
        self.squares = squares[:, (squares >= 0).all(axis=0)]

    def compute_gradients(self, image: np.ndarray, fits: np.ndarray) -> np.ndarray:
        """Return (..., values): the signed and absolute texture gradients under each fit.

        Each gradient is divided by its magnitude plus the mean magnitude. Edges vary less between
        subjects and illuminations than intensities do.
        """
        blurred = gaussian_filter(image, self.blur, output=np.float32)
        intensities = texture.sample_texture(blurred, self.shape.shapes(fits), self.warp)
        a, b, c, d = (intensities.take(corner, axis=-1) for corner in self.squares)
        gradient_x, gradient_y = b + d - a - c, c + d - a - b
        magnitude = np.sqrt(gradient_x**2 + gradient_y**2)
        magnitude += magnitude.mean(axis=-1, keepdims=True) + 1e-3
        signed = np.concatenate([gradient_x / magnitude, gradient_y / magnitude], axis=-1)
        return np.concatenate([signed, np.abs(signed)], axis=-1)


class AppearanceSearch(BaseEstimator):
    """Learns from annotated images to locate the landmarks in others with the same cropping.

    The search starts from the mean landmarks, so an image should be cropped around a detector's
    bounding box.

    Parameters
    ----------
    levels
        The texture's pixel count at each step.
    trials
        Approximate number of displacements that each R is fitted on; at least one per image.
    starts
        Number of searches per image, whose results are averaged.
    random_state
        Seeds the displacements.
    """

    def __init__(
        self,
        levels: tuple[int, ...] = (400, 800, 1600, 2500, 2500),
        trials: int = 1500,
        starts: int = 5,
        random_state: int = 0,
    ) -> None:
        self.levels = levels
        self.trials = trials
        self.starts = starts
        self.random_state = random_state

    def fit(self, images: np.ndarray, landmarks: np.ndarray) -> Self:
        """Fit the shape model and each level's update matrix.

        Parameters
        ----------
        images
            Greyscale, (samples, height, width).
        landmarks
            (samples, points, 2), in pixels.

        Returns
        -------
        Self
            The fitted estimator.
        """
        rng = np.random.default_rng(self.random_state)
        shape = self.shape_ = ShapeModel.fit(landmarks, SHAPE_VARIANCE_FRACTION)
        true_fits = shape.parameters(landmarks)
        start = shape.parameters(landmarks.mean(axis=0))
        spread = compute_spread(shape.compute_step(start, true_fits))
        self.starts_ = np.vstack([start, shape.scatter(start, 0.4 * spread, self.starts - 1, rng)])

        trials_per_image = max(self.trials // len(landmarks), 1)
        fits = shape.scatter(
            np.broadcast_to(start, true_fits.shape), 0.6 * spread, trials_per_image, rng
        )
        self.steps_ = []
        for pixels in self.levels:
            level = _Level(shape, pixels, face_size=np.hypot(*start[:2]))
            all_fits = np.concatenate([true_fits[:, None], fits], axis=1)
            gradients = np.array(
                [level.compute_gradients(*pair) for pair in zip(images, all_fits, strict=True)]
            )
            mean = gradients[:, 0].mean(axis=0)
            modes, _ = compute_principal_modes(gradients[:, 0] - mean, max_modes=TEXTURE_MODES)
            residuals = (gradients[:, 1:] - mean).reshape(-1, len(mean))
            residuals -= residuals @ modes.T @ modes
            target_steps = shape.compute_step(fits, true_fits[:, None])
            update = _solve_ridge(residuals, target_steps.reshape(len(residuals), -1))
            self.steps_.append((level, mean, update))

            fits = shape.apply_step(fits, (residuals @ update).reshape(fits.shape))
            residual_spread = compute_spread(shape.compute_step(true_fits[:, None], fits))
            fits = shape.scatter(
                true_fits, PERTURBATION_SCALE * residual_spread, trials_per_image, rng
            )
        return self

    def predict(self, images: np.ndarray) -> np.ndarray:
        """Return landmarks (samples, points, 2) for greyscale `images` (samples, height, width)."""
        check_is_fitted(self)
        return np.array([self._find_landmarks(image) for image in images])

    def _find_landmarks(self, image: np.ndarray) -> np.ndarray:
        fits = self.starts_
        for level, mean, update in self.steps_:
            # R is a sum of residuals, so it already ignores what the texture modes explain.
            step = (level.compute_gradients(image, fits) - mean) @ update
            fits = self.shape_.clip_weights(self.shape_.apply_step(fits, step))
        return self.shape_.shapes(fits).mean(axis=0)


def _solve_ridge(residuals: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Solve ridge regression in its dual form, as there are fewer trials than texture values."""
    gram = residuals @ residuals.T
    gram[np.diag_indices_from(gram)] += RIDGE * np.trace(gram) + 1e-6
    return residuals.T @ solve(gram, steps.astype(np.float32), assume_a="pos")
