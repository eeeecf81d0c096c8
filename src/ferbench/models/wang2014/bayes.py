"""Wang et al.'s Bayesian networks: single modality, feature fusion and decision fusion."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import log_softmax

from ferbench.core.errors import FerbenchError
from ferbench.models.wang2014.classifier import Blocks, Settings, WangClassifier
from ferbench.models.wang2014.gaussians import (
    compute_log_evidence,
    compute_marginal_log_densities,
    compute_prefix_log_densities,
    estimate_class_moments,
    estimate_decision_table,
    shrink_covariances,
)
from ferbench.models.wang2014.selection import InnerFold

# Gaussians in many dimensions give log odds of millions, which would dominate any calibration.
_MIN_LOG_POSTERIOR = -50.0


class GaussianNetwork(WangClassifier):
    """Class prior times a full-covariance Gaussian (equations 5 to 7; 10 for feature fusion).

    Parameters
    ----------
    kept, blocks, appearance
        See `WangClassifier`.
    shrinkage
        Weight of the pooled diagonal covariance, in [0, 1].
    """

    allows_missing = True
    tuned_parameter = "shrinkage"
    prefers_large = True

    def __init__(
        self,
        kept: int = 15,
        shrinkage: float = 0.6,
        blocks: Blocks = None,
        appearance: Settings = None,
    ) -> None:
        self.kept = kept
        self.shrinkage = shrinkage
        self.blocks = blocks
        self.appearance = appearance

    def _check_values(self, values: Sequence) -> None:
        if min(values) < 0 or max(values) > 1:
            raise FerbenchError(f"shrinkage must be from 0 to 1, not {list(values)}.")

    def _count_correct_by_candidate(
        self, folds: Iterable[InnerFold], widths: np.ndarray, values: Sequence
    ) -> np.ndarray:
        correct = np.zeros((len(widths), len(values)), int)
        for fold in folds:
            priors, means, covariances = estimate_class_moments(fold.train, fold.codes)
            for column, shrinkage in enumerate(values):
                shrunk = shrink_covariances(covariances, priors, shrinkage)
                evidence = self._compute_evidence_by_width(fold, priors, means, shrunk, widths)
                correct[:, column] += fold.count_correct(np.log(priors) + evidence)
        return correct

    def _compute_evidence_by_width(
        self,
        fold: InnerFold,
        priors: np.ndarray,
        means: np.ndarray,
        covariances: np.ndarray,
        widths: np.ndarray,
    ) -> np.ndarray:
        """Return log P(features | class), (widths, test samples, classes)."""
        return compute_prefix_log_densities(fold.test, means, covariances)[widths]

    def _fit_selected(
        self, selected: np.ndarray, codes: np.ndarray, folds: Iterable[InnerFold]
    ) -> None:
        self.priors_, self.class_means_, covariances = estimate_class_moments(selected, codes)
        self.covariances_ = shrink_covariances(covariances, self.priors_, self.shrinkage)

    def _compute_evidence(self, selected: np.ndarray) -> np.ndarray:
        return compute_marginal_log_densities(selected, self.class_means_, self.covariances_)

    def _score_selected(self, selected: np.ndarray) -> np.ndarray:
        joint = np.log(self.priors_) + self._compute_evidence(selected)
        return np.maximum(log_softmax(joint, axis=1), _MIN_LOG_POSTERIOR)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return the posterior probabilities, (samples, classes)."""
        return np.exp(self.class_scores(X))


class DecisionNetwork(GaussianNetwork):
    """Class -> each modality's decision -> its features, summed over decisions (equations 8, 9)."""

    def _get_modality_columns(self) -> tuple[slice, slice]:
        return slice(self.visible_), slice(self.visible_, None)

    def _compute_evidence_by_width(
        self,
        fold: InnerFold,
        priors: np.ndarray,
        means: np.ndarray,
        covariances: np.ndarray,
        widths: np.ndarray,
    ) -> np.ndarray:
        rows, train_count = np.vstack([fold.train, fold.test]), len(fold.train)
        evidence = np.zeros((len(widths), len(fold.test), len(priors)))
        sizes = np.array([self.visible_]), widths - self.visible_
        for columns, size in zip(self._get_modality_columns(), sizes, strict=True):
            moments = means[:, columns], covariances[:, columns, columns]
            densities = compute_prefix_log_densities(rows[:, columns], *moments)[size]
            table = estimate_decision_table(densities[:, :train_count], priors, fold.codes)
            evidence += compute_log_evidence(densities[:, train_count:], table)
        return evidence

    def _compute_densities(self, selected: np.ndarray) -> np.ndarray:
        """Return log P(features | decision), (2, samples, classes): visible, then thermal."""
        return np.array(
            [
                compute_marginal_log_densities(
                    selected[:, columns],
                    self.class_means_[:, columns],
                    self.covariances_[:, columns, columns],
                )
                for columns in self._get_modality_columns()
            ]
        )

    def _fit_selected(
        self, selected: np.ndarray, codes: np.ndarray, folds: Iterable[InnerFold]
    ) -> None:
        super()._fit_selected(selected, codes, folds)
        self.tables_ = estimate_decision_table(
            self._compute_densities(selected), self.priors_, codes
        )

    def _compute_evidence(self, selected: np.ndarray) -> np.ndarray:
        return compute_log_evidence(self._compute_densities(selected), self.tables_).sum(axis=0)
