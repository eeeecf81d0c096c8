"""The point distribution model (Cootes et al. 1995) used by the appearance model and the cascade.

A shape is ``factor * (mean + weights @ modes) + centre``. Points are complex numbers x + iy, so
that ``factor`` both scales and rotates. A shape's parameter vector is ``[factor.real, factor.imag,
centre.x, centre.y, *weights]``.
"""

from dataclasses import dataclass

import numpy as np

from ferbench.io.transforms import as_complex, as_points

POSE_PARAMETER_COUNT = 4
"""Number of leading parameters that define the pose. The others are mode weights."""


def compute_principal_modes(
    centred: np.ndarray,
    variance_fraction: float = 1.0,
    max_modes: int | None = None,
    min_modes: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the fewest principal axes that explain a fraction of the variance.

    Parameters
    ----------
    centred : ndarray of shape (n_samples, n_features)
        Centred rows.
    variance_fraction : float
        From 0 to 1.
    max_modes : int or None
        Upper bound on the number of modes.
    min_modes : int
        Lower bound on it. Components at the level of rounding error, for rows of about unit norm,
        are dropped regardless.

    Returns
    -------
    modes : ndarray of shape (n_modes, n_features)
        Orthonormal rows, each with its entry of largest magnitude positive.
    variances : ndarray of shape (n_modes,)
    """
    is_wide = centred.shape[1] > len(centred)
    gram = centred @ centred.T if is_wide else centred.T @ centred
    eigenvalues, axes = np.linalg.eigh(gram.astype(np.float64))
    eigenvalues, axes = eigenvalues[::-1], axes.T[::-1].astype(centred.dtype)
    tolerance = max(eigenvalues[0] * 30 * np.finfo(centred.dtype).eps, 1e-12)
    required_count = (
        np.searchsorted(np.cumsum(eigenvalues.clip(0)), variance_fraction * eigenvalues.sum()) + 1
    )
    mode_count = min(
        max(required_count, min_modes),
        np.count_nonzero(eigenvalues > tolerance),
        max_modes or len(eigenvalues),
    )
    modes = axes[:mode_count] @ centred if is_wide else axes[:mode_count]
    largest_entries = modes[np.arange(mode_count), np.abs(modes).argmax(axis=1)]
    modes = modes * (np.sign(largest_entries) / np.linalg.norm(modes, axis=1))[:, None]
    return modes, eigenvalues[:mode_count] / max(len(centred) - 1, 1)


def compute_procrustes_mean(shapes: np.ndarray) -> np.ndarray:
    """Compute the Procrustes mean, which in 2D is a leading eigenvector and needs no iteration.

    Parameters
    ----------
    shapes : ndarray of shape (n_samples, n_points, 2)

    Returns
    -------
    ndarray of shape (n_points, 2)
        Centred, of unit norm, and rotated to the average orientation of `shapes`.
    """
    points = as_complex(shapes)
    points -= points.mean(axis=1, keepdims=True)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    mean = np.linalg.eigh(points.T @ points.conj())[1][:, -1]
    return as_points(mean * np.exp(1j * np.angle(np.vdot(mean, points.sum(axis=0)))))


def separate_pose(shapes: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Decompose shapes into a pose and a deformation of the mean shape.

    Parameters
    ----------
    shapes : ndarray of shape (..., n_points, 2)
    mean : ndarray of shape (n_points, 2)
        Centred and of unit norm.

    Returns
    -------
    pose : ndarray of shape (..., 4)
        The first four shape parameters.
    deformation : ndarray of shape (..., 2 * n_points)
        In the tangent space of `mean`, so free of translation, rotation and scaling.
    """
    points = as_complex(shapes)
    centre = points.mean(axis=-1)
    points -= centre[..., None]
    factor = points @ as_complex(mean).conj()
    deformation = as_points(points / factor[..., None]) - mean
    pose = np.concatenate([as_points(factor), as_points(centre)], axis=-1)
    return pose, deformation.reshape(*shapes.shape[:-2], mean.size)


def compute_spread(steps: np.ndarray) -> np.ndarray:
    """Compute a Cholesky factor of the second moments of parameter steps.

    Parameters
    ----------
    steps : ndarray of shape (..., n_parameters)

    Returns
    -------
    ndarray of shape (n_parameters, n_parameters)
        S such that standard normal rows times S have the second moments of `steps` about 0.
    """
    steps = steps.reshape(-1, steps.shape[-1])
    moments = steps.T @ steps / len(steps)
    return np.linalg.cholesky(moments + 1e-12 * np.eye(len(moments))).T


def _get_factor_and_centre(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return as_complex(parameters[..., :2]), as_complex(parameters[..., 2:POSE_PARAMETER_COUNT])


@dataclass(frozen=True)
class ShapeModel:
    """A point distribution model. Its methods accept one shape or a batch with any leading axes."""

    mean: np.ndarray
    """(points, 2): centred, of unit size."""
    modes: np.ndarray
    """(modes, 2 * points): orthonormal."""
    variances: np.ndarray
    """(modes,)"""

    @classmethod
    def fit(
        cls,
        shapes: np.ndarray,
        variance_fraction: float,
        max_modes: int | None = None,
        min_modes: int = 0,
    ) -> ShapeModel:
        """Fit a model by Procrustes alignment followed by PCA.

        Parameters
        ----------
        shapes : ndarray of shape (n_samples, n_points, 2)
        variance_fraction, max_modes, min_modes
            Select the number of modes; see `compute_principal_modes`.

        Returns
        -------
        ShapeModel
        """
        mean = compute_procrustes_mean(shapes)
        return cls(
            mean,
            *compute_principal_modes(
                separate_pose(shapes, mean)[1], variance_fraction, max_modes, min_modes
            ),
        )

    def parameters(self, shapes: np.ndarray) -> np.ndarray:
        """Return the parameters (..., 4 + n_modes) nearest to shapes (..., n_points, 2)."""
        pose, deformation = separate_pose(shapes, self.mean)
        return np.concatenate([pose, deformation @ self.modes.T], axis=-1)

    def shapes(self, parameters: np.ndarray) -> np.ndarray:
        """Reconstruct shapes (..., n_points, 2) from parameters (..., 4 + n_modes)."""
        factor, centre = _get_factor_and_centre(parameters)
        deformation = (parameters[..., POSE_PARAMETER_COUNT:] @ self.modes).reshape(
            *factor.shape, *self.mean.shape
        )
        return as_points(
            factor[..., None] * as_complex(self.mean + deformation) + centre[..., None]
        )

    def compute_step(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Compute the parameter step from `start` to `end`, invariant to the pose of `start`.

        Parameters
        ----------
        start, end : ndarray of shape (..., 4 + n_modes)
            Shape parameters.

        Returns
        -------
        ndarray of shape (..., 4 + n_modes)
            The translation is scaled so that a unit of any entry moves the points equally far.
        """
        factor, centre = _get_factor_and_centre(start)
        end_factor, end_centre = _get_factor_and_centre(end)
        shift = (end_centre - centre) / factor * np.sqrt(len(self.mean))
        parts = (
            as_points(end_factor / factor - 1),
            as_points(shift),
            (end - start)[..., POSE_PARAMETER_COUNT:],
        )
        return np.concatenate(parts, axis=-1)

    def apply_step(self, start: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Return the parameters ``end`` for which ``compute_step(start, end)`` equals `step`."""
        factor, centre = _get_factor_and_centre(start)
        factor_change, shift = _get_factor_and_centre(step)
        centre = centre + factor * shift / np.sqrt(len(self.mean))
        parts = (
            as_points(factor * (1 + factor_change)),
            as_points(centre),
            (start + step)[..., POSE_PARAMETER_COUNT:],
        )
        return np.concatenate(parts, axis=-1)

    def clip_weights(self, parameters: np.ndarray) -> np.ndarray:
        """Return `parameters` with each mode weight clipped to four standard deviations."""
        limit = np.concatenate([np.full(POSE_PARAMETER_COUNT, np.inf), 4 * np.sqrt(self.variances)])
        return parameters.clip(-limit, limit)

    def scatter(
        self, parameters: np.ndarray, spread: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Sample random perturbations of shape parameters.

        Parameters
        ----------
        parameters : ndarray of shape (..., 4 + n_modes)
        spread : ndarray of shape (4 + n_modes, 4 + n_modes)
            Distribution of the steps; see `compute_spread`.
        count : int
            Number of perturbations of each parameter vector.
        rng : np.random.Generator

        Returns
        -------
        ndarray of shape (..., count, 4 + n_modes)
        """
        noise = rng.standard_normal((*parameters.shape[:-1], count, len(spread)))
        return self.apply_step(parameters[..., None, :], noise @ spread)
