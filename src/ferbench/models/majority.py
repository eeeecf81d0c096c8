"""The majority-class baseline."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class Majority(ClassifierMixin, BaseEstimator):
    """Predicts the most frequent training class (the first, in a tie) and ignores the features."""

    allows_missing = True

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Estimate the class priors from `y`."""
        self.classes_, counts = np.unique(y, return_counts=True)
        self.prior_ = counts / counts.sum()
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return the class priors for each sample, (samples, classes)."""
        return np.tile(self.prior_, (len(X), 1))

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the majority class for each sample, (samples,)."""
        return np.full(len(X), self.classes_[self.prior_.argmax()])
