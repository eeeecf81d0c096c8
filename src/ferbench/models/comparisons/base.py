"""Base class of the comparison classifiers."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from ferbench.models.fitting import Folds
from ferbench.models.highest_score import HighestScore

Grid = Mapping[str, Sequence[Any]]


class Tuned(HighestScore):
    """A classifier that implements its own hyperparameter search."""

    def tune(self, X: np.ndarray, y: np.ndarray, grid: Grid, folds: Folds) -> Self:
        """Search `grid` on `folds`, then fit on all of `X`.

        Parameters
        ----------
        X
            Features, (samples, features).
        y
            Class labels, (samples,).
        grid
            Candidate values by parameter name.
        folds
            ``(train_indices, test_indices)`` of each inner fold. May be empty.

        Returns
        -------
        Self
            The fitted estimator.
        """
        raise NotImplementedError

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Fit with the current parameters, without a search."""
        return self.tune(X, y, {}, [])
