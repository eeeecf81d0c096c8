"""Boosted LBP, after Shan, Gong and McOwan 2009: AdaBoost selects the windows for an SVM."""

from collections.abc import Mapping
from typing import Any, Self

import numba
import numpy as np
from sklearn.utils.validation import validate_data

from ferbench.core.errors import FerbenchError
from ferbench.descriptors.blocks import validate_integer
from ferbench.descriptors.lbp import BINS
from ferbench.models.comparisons.base import Grid, Tuned
from ferbench.models.comparisons.chi_square import compute_chi_square
from ferbench.models.fitting import Folds
from ferbench.models.svm.rbf import RbfSvm

_WIDTHS, _HEIGHTS = range(2, 6), range(2, 5)
"""In cells, which have about five pixels a side."""


def enumerate_windows(column_count: int, row_count: int) -> np.ndarray:
    """List all candidate windows in a grid of cells.

    Parameters
    ----------
    column_count, row_count
        Size of the grid.

    Returns
    -------
    np.ndarray
        (windows, 4): top, bottom, left and right, in cells. Bottom and right are exclusive.
    """
    return np.array(
        [
            (top, top + height, left, left + width)
            for height in _HEIGHTS
            for width in _WIDTHS
            for top in range(row_count - height + 1)
            for left in range(column_count - width + 1)
        ]
    )


@numba.njit(cache=True)
def pool_histograms(cells: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Average one face's cell histograms within each window.

    Parameters
    ----------
    cells
        (rows, columns, 59).
    windows
        (windows, 4), as from `enumerate_windows`.

    Returns
    -------
    np.ndarray
        float32 (windows, 59).
    """
    pooled = np.zeros((len(windows), cells.shape[2]), np.float32)
    for index in range(len(windows)):
        top, bottom, left, right = windows[index]
        weight, histogram = np.float32(1 / ((bottom - top) * (right - left))), pooled[index]
        for y in range(top, bottom):
            for x in range(left, right):
                cell = cells[y, x]
                for k in range(len(cell)):
                    histogram[k] += weight * cell[k]
    return pooled


@numba.njit(cache=True)
def _find_nearest_templates(pooled: np.ndarray, templates: np.ndarray) -> np.ndarray:
    """Return (windows,): the class whose template, of (classes, windows, 59), is nearest."""
    predictions = np.zeros(len(pooled), np.int16)
    for window in range(len(pooled)):
        min_distance = np.inf
        for code in range(len(templates)):
            distance = compute_chi_square(pooled[window], templates[code, window])
            if distance < min_distance:
                min_distance, predictions[window] = distance, code
    return predictions


def predict_weak_classifiers(
    faces: np.ndarray, codes: np.ndarray, windows: np.ndarray
) -> np.ndarray:
    """Predict, in each window, the class with the nearest mean histogram.

    A face is left out of its own class's mean. Otherwise, in a small class, it would bias that mean
    so much that every window, even one of noise, would appear correct.

    Parameters
    ----------
    faces
        Cell histograms, (samples, rows, columns, 59).
    codes
        Class indices from 0, (samples,).
    windows
        (windows, 4), as from `enumerate_windows`.

    Returns
    -------
    np.ndarray
        int16 class indices, (samples, windows).
    """
    counts = np.bincount(codes).tolist()
    means = [
        pool_histograms(faces[codes == code].mean(axis=0), windows) for code in range(len(counts))
    ]
    templates, predictions = np.array(means), np.empty((len(faces), len(windows)), np.int16)
    for face, code, face_predictions in zip(faces, codes, predictions, strict=True):
        pooled, mean = pool_histograms(face, windows), means[code]
        templates[code] = np.maximum(mean + (mean - pooled) / max(counts[code] - 1, 1), 0)
        face_predictions[:] = _find_nearest_templates(pooled, templates)
        templates[code] = mean
    return predictions


@numba.njit(cache=True)
def select_by_adaboost(predictions: np.ndarray, codes: np.ndarray, rounds: int) -> np.ndarray:
    """Select weak classifiers by AdaBoost.MH, without replacement.

    A weak classifier outputs +1 for its predicted class and -1 for the others.

    Parameters
    ----------
    predictions
        Predicted class indices, (samples, classifiers).
    codes
        Class indices from 0, (samples,).
    rounds
        Number of classifiers to select.

    Returns
    -------
    np.ndarray
        Classifier indices in order of selection, (rounds,).
    """
    classes = np.arange(codes.max() + 1)
    targets = np.where(codes.reshape(-1, 1) == classes, 1.0, -1.0)
    weights, chosen = np.ones(targets.shape), np.empty(rounds, np.int64)
    for round_index in range(rounds):
        weights /= weights.sum()
        signed = weights * targets
        edges = np.full(predictions.shape[1], -signed.sum())
        for sample in range(len(codes)):
            gains, sample_predictions = 2 * signed[sample], predictions[sample]
            for classifier in range(len(edges)):
                edges[classifier] += gains[sample_predictions[classifier]]
        edges[chosen[:round_index]] = -np.inf
        chosen[round_index] = best = edges.argmax()
        alpha = np.arctanh(min(max(edges[best], -0.999), 0.999))
        outputs = np.where(predictions[:, best].copy().reshape(-1, 1) == classes, 1.0, -1.0)
        weights *= np.exp(-alpha * targets * outputs)
    return chosen


class BoostedLbp(Tuned):
    """An `RbfSvm` on the LBP histograms of the windows that AdaBoost selects.

    A window's weak classifier predicts the class with the nearest mean histogram.

    Parameters
    ----------
    windows
        Number of windows to select.
    C, gamma, random_state
        Passed to `RbfSvm`.
    block_settings
        Settings of one LBP descriptor, whose setting ``blocks`` is (columns, rows) of its cells.
    """

    predicts_highest_score = False

    def __init__(
        self,
        windows: int = 80,
        C: float = 16.0,
        gamma: float | None = None,
        block_settings: Mapping[str, Mapping[str, Any]] | None = None,
        random_state: int = 0,
    ) -> None:
        self.windows = windows
        self.C = C
        self.gamma = gamma
        self.block_settings = block_settings
        self.random_state = random_state

    def tune(self, X: np.ndarray, y: np.ndarray, grid: Grid, folds: Folds) -> Self:
        """Select the windows on all of `X`, then tune the SVM on them."""
        X, y = validate_data(self, X, y, dtype=np.float32, order="C")
        settings: Mapping[str, Any] = next(iter((self.block_settings or {}).values()), {})
        column_count, row_count = settings.get("blocks", (0, 0))
        if column_count * row_count * BINS != X.shape[1] or min(column_count, row_count) < 2:
            raise FerbenchError("Boosted LBP needs one LBP descriptor with at least 2 x 2 blocks.")
        self.cells_, windows = (
            (row_count, column_count, BINS),
            enumerate_windows(column_count, row_count),
        )
        self.classes_, codes = np.unique(y, return_inverse=True)
        faces = X.reshape(-1, *self.cells_)
        predictions = predict_weak_classifiers(faces, codes, windows)
        rounds = min(validate_integer("windows", self.windows, 10_000), len(windows))
        self.windows_ = windows[select_by_adaboost(predictions, codes, rounds)]
        svm = RbfSvm(self.C, self.gamma, random_state=self.random_state)
        self.svm_ = svm.tune(self._extract_windows(X), y, grid, folds)
        return self

    def _extract_windows(self, X: np.ndarray) -> np.ndarray:
        X = validate_data(self, X, dtype=np.float32, order="C", reset=False)
        return np.array(
            [pool_histograms(row.reshape(self.cells_), self.windows_).ravel() for row in X]
        )

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the SVM's predicted labels, (samples,)."""
        return self.svm_.predict(self._extract_windows(X))

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        """Return the SVM's scores, (samples, classes)."""
        return self.svm_.class_scores(self._extract_windows(X))

    def summary(self) -> dict[str, Any]:
        """Return the SVM's summary and the selected windows."""
        return self.svm_.summary() | {"windows": self.windows_.tolist()}
