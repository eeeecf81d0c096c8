"""The ``kernel_fusion`` in models of format 1: one SVM on a weighted sum of kernels."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from ferbench.models.svm import kernel_fusion, kernels, smo


class KernelFusion(kernel_fusion.KernelFusion):
    """Reproduces the predictions of a stored format-1 model."""

    predicts_highest_score = False
    machines_: smo.Machines
    scalings_: dict[str, dict[str, Any]]

    def __init__(
        self, C: float, sharpness: float, mirror: bool, blocks: Any, block_settings: Any
    ) -> None:
        super().__init__(C, mirror, blocks, block_settings)
        self.sharpness = sharpness

    def _compute_kernel(self, X: np.ndarray) -> np.ndarray:
        """Return (rows, training samples). A missing descriptor gets the mean training kernel."""
        X = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
        total = np.zeros((len(X), len(self.training_)))
        for name, weight in self.weights_.items():
            rows, training = (
                self._extract_descriptor(features, name, self.chosen_["mirror"])
                for features in (X, self.training_)
            )
            distances = kernels.compute_cross_distances(
                rows, training, *kernels.fit_range_scaling(training)
            )
            kernel = kernels.compute_rbf(distances, self.scalings_[name]["gamma"], out=distances)
            kernel[np.isnan(rows).any(axis=1)] = self.scalings_[name]["typical"]
            total += weight * kernel
        return total

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the label with the most one-vs-one votes, (samples,)."""
        kernel = self._compute_kernel(X)
        return self.machines_.predict(kernel, -kernel)[0]

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        """Return each class's minimum one-vs-one margin, (samples, classes)."""
        return smo.compute_class_margins(
            self.machines_.compute_decisions(self._compute_kernel(X))[0]
        )
