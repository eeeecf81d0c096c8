"""Incremental ridge regression, which needs no earlier rows to update (Asthana et al. 2014)."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Regressor:
    """W = V X'Y, where V = (X'X + ridge I)^-1."""

    weights: np.ndarray
    """W: (features, outputs)."""
    inverse: np.ndarray
    """V: (features, features)."""

    @classmethod
    def fit(cls, features: np.ndarray, targets: np.ndarray, ridge: float) -> Regressor:
        """Fit a ridge regression without an intercept.

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
            X.
        targets : ndarray of shape (n_samples, n_outputs)
            Y.
        ridge : float
            L2 penalty.

        Returns
        -------
        Regressor
        """
        features = features.astype(np.float64)
        inverse = np.linalg.inv(features.T @ features + ridge * np.eye(features.shape[1]))
        return cls(inverse @ (features.T @ targets), inverse)

    def with_rows(self, features: np.ndarray, targets: np.ndarray) -> Regressor:
        """Return a new regressor, equal to `fit` on the earlier rows and these together.

        By the Woodbury identity, with the gain K = V X'(I + X V X')^-1, V becomes V - K X V and W
        becomes W + K (Y - X W). Only an (n_samples, n_samples) system is solved.

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
            The new rows X.
        targets : ndarray of shape (n_samples, n_outputs)
            The new rows Y.

        Returns
        -------
        Regressor
        """
        features, targets = (rows.astype(self.inverse.dtype) for rows in (features, targets))
        weighted = features @ self.inverse
        innovation_covariance = np.eye(len(features), dtype=features.dtype) + weighted @ features.T
        gain = np.linalg.solve(innovation_covariance, weighted).T
        weights = self.weights + gain @ (targets - features @ self.weights)
        return Regressor(weights, self.inverse - gain @ weighted)
