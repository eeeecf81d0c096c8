"""Base class of most built-in classifiers."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class HighestScore(ClassifierMixin, BaseEstimator):
    """A classifier that predicts the argmax of `class_scores`."""

    predicts_highest_score = True
    classes_: np.ndarray

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        """Score each class.

        Parameters
        ----------
        X
            Features, (samples, features).

        Returns
        -------
        np.ndarray
            (samples, classes), in the order of ``classes_``. Higher is more likely.
        """
        raise NotImplementedError

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the label with the highest score for each row of `X`, (samples,)."""
        class_indices = self.class_scores(X).argmax(axis=1)
        return self.classes_[class_indices]
