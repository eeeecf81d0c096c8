"""A bag of visual words with chi-square SVMs, the usual classifier of local video descriptors."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from ferbench.core.errors import FerbenchError
from ferbench.descriptors.blocks import validate_integer
from ferbench.models.comparisons import chi_square, one_vs_rest
from ferbench.models.comparisons.base import Grid, Tuned
from ferbench.models.fitting import Folds, get_candidates, parse_positive_numbers

_PATCHES_PER_WORD = 25
"""Training patches sampled for k-means, per visual word."""


class BagOfWords(Tuned):
    """One-vs-rest SVMs on histograms of visual words.

    k-means on training patches gives the codebook, and a sample becomes the fraction of its patches
    nearest to each word. The kernel is exp(-chi-square / its mean over the training set).

    Parameters
    ----------
    words
        Size of the codebook.
    C
        Regularisation parameter.
    block_settings
        Settings of exactly one descriptor, whose setting ``patches`` gives the number of
        equal-length patches in a row.
    random_state
        Seeds the patch sampling and k-means.
    """

    def __init__(
        self,
        words: int = 400,
        C: float = 16.0,
        block_settings: Mapping[str, Mapping[str, Any]] | None = None,
        random_state: int = 0,
    ) -> None:
        self.words = words
        self.C = C
        self.block_settings = block_settings
        self.random_state = random_state

    def tune(self, X: np.ndarray, y: np.ndarray, grid: Grid, folds: Folds) -> Self:
        """Fit the codebook, search C, then fit on all of `X`."""
        X, y = validate_data(self, X, y, dtype=np.float32)
        costs = parse_positive_numbers("C", get_candidates(self, grid, folds, ["C"])["C"])
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.codebook_ = self._fit_codebook(X)
        self.bags_ = self.compute_histograms(X)
        distances = chi_square.compute_distance_matrix(self.bags_, self.bags_)
        self.width_ = float(distances.mean()) or 1.0
        kernel = np.exp(np.divide(distances, -self.width_, out=distances), out=distances)
        self.weights_, self.intercepts_, self.cost_, self.sharpness_ = one_vs_rest.tune_svms(
            kernel, codes, costs, folds
        )
        return self

    def _fit_codebook(self, X: np.ndarray) -> np.ndarray:
        settings = list((self.block_settings or {}).values())
        if len(settings) != 1 or "patches" not in settings[0]:
            raise FerbenchError("A bag of words needs one descriptor with the setting patches.")
        patches = X.reshape(len(X) * int(np.prod(settings[0]["patches"])), -1)
        word_count = min(validate_integer("words", self.words, 10_000), len(patches))
        patch_count = min(word_count * _PATCHES_PER_WORD, len(patches))
        indices = np.random.default_rng(self.random_state).choice(
            len(patches), patch_count, replace=False
        )
        kmeans = KMeans(
            word_count, init="random", n_init=1, max_iter=10, random_state=self.random_state
        )
        with warnings.catch_warnings():  # short clips have duplicate patches, hence duplicate words
            warnings.simplefilter("ignore", ConvergenceWarning)
            return kmeans.fit(patches[indices]).cluster_centers_

    def compute_histograms(self, X: np.ndarray) -> np.ndarray:
        """Return the word histograms, float32 (samples, words). Each row sums to 1."""
        word_count, patch_length = self.codebook_.shape
        half_norms = np.vecdot(self.codebook_, self.codebook_) / 2
        nearest = (
            (row.reshape(-1, patch_length) @ self.codebook_.T - half_norms).argmax(1) for row in X
        )
        return np.array(
            [np.bincount(words, minlength=word_count) / len(words) for words in nearest], np.float32
        )

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        """Return the one-vs-rest decision values, (samples, classes)."""
        histograms = self.compute_histograms(validate_data(self, X, dtype=np.float32, reset=False))
        kernel = np.exp(chi_square.compute_distance_matrix(histograms, self.bags_) / -self.width_)
        return kernel @ self.weights_ + self.intercepts_

    def summary(self) -> dict[str, Any]:
        """Return the chosen C and the size of the codebook."""
        return {"chosen": {"C": self.cost_}, "words": len(self.codebook_)}
