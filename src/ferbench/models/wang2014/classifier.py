"""Base class of Wang et al.'s classifiers: input handling, feature selection and nested search."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ferbench.core.errors import FerbenchError
from ferbench.models.fitting import Folds, get_candidates
from ferbench.models.highest_score import HighestScore
from ferbench.models.wang2014.selection import (
    InnerFold,
    iter_inner_folds,
    rank_features,
    select_features,
)

Blocks = Sequence[tuple[str, int]] | None
Settings = Mapping[str, Any] | None


class WangClassifier(HighestScore):
    """Keeps every visible feature and the best `kept` thermal ones, all standardised.

    A subclass has one searchable parameter besides `kept`, named by `tuned_parameter`.

    Parameters
    ----------
    kept
        Number of features selected by the F statistic.
    blocks
        ``(name, width)`` of each descriptor. A name that starts with ``thermal`` is thermal, as is
        all of X without `blocks`. One that starts with ``appearance`` is transformed by an
        appearance model fitted on the training rows. Any other is used unchanged, as visible.
    appearance
        Parameters of the appearance model.
    """

    blocks: Blocks
    appearance: Settings
    kept: int
    tuned_parameter: str
    prefers_large = False
    """Whether the largest value of `tuned_parameter` is the simplest model, and so wins ties."""
    ranks_visible = False
    """Whether visible features are also subject to selection, and count towards `kept`."""

    def _count_correct_by_candidate(
        self, folds: Iterable[InnerFold], widths: np.ndarray, values: Sequence
    ) -> np.ndarray:
        """Count correct test predictions by column count and parameter value, (widths, values)."""
        raise NotImplementedError

    def _fit_selected(
        self, selected: np.ndarray, codes: np.ndarray, folds: Iterable[InnerFold]
    ) -> None:
        raise NotImplementedError

    def _score_selected(self, selected: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Fit with the current parameters, without a search."""
        return self.tune(X, y, {}, [])

    def tune(
        self, X: np.ndarray, y: np.ndarray, grid: Mapping[str, Sequence], folds: Folds
    ) -> Self:
        """Search by pooled accuracy, ranking the features within each fold, then fit on all of `X`.

        A tie goes to the fewest features, then to the simplest model.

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
        options = get_candidates(self, grid, folds, ("kept", self.tuned_parameter))
        sizes, values = (
            options["kept"],
            sorted(options[self.tuned_parameter], reverse=self.prefers_large),
        )
        check_counts("kept", sizes)
        self._check_values(values)

        self.classes_, codes = np.unique(y, return_inverse=True)
        features = self._fit_inputs(X)
        fixed_count = 0 if self.ranks_visible else self.visible_
        available_count = features.shape[1] - fixed_count
        kept = np.unique(np.minimum(sizes, available_count)).astype(int)

        row = column = 0
        self.curve_ = {}
        if grid and len(folds):
            inner = iter_inner_folds(features, codes, folds, fixed_count, kept[-1])
            correct = self._count_correct_by_candidate(inner, fixed_count + kept, values)
            row, column = divmod(int(correct.argmax()), len(values))
            if available_count:
                accuracy = correct.max(axis=1) / sum(len(test) for _, test in folds)
                self.curve_ = {"kept": kept.tolist(), "accuracy": accuracy.tolist()}
        kept_count = int(kept[row])
        self.chosen_ = ({"kept": kept_count} if available_count else {}) | {
            self.tuned_parameter: values[column]
        }
        self.set_params(**self.chosen_)

        self.columns_, self.means_, self.deviations_ = select_features(
            features, codes, fixed_count, kept_count
        )
        self.visible_ranking_ = rank_features(features[:, : self.visible_], codes)
        self.thermal_ranking_ = rank_features(features[:, self.visible_ :], codes)
        inner = iter_inner_folds(
            features, codes, self._get_refit_folds(folds, codes), fixed_count, kept_count
        )
        self._fit_selected(self._standardize_selected(features), codes, inner)
        return self

    def _check_values(self, values: Sequence) -> None:
        """Raise `FerbenchError` for invalid values of `tuned_parameter`."""
        if min(values) <= 0:
            raise FerbenchError(f"{self.tuned_parameter} must be above 0, not {min(values)}.")

    def _get_refit_folds(self, folds: Folds, codes: np.ndarray) -> Folds:
        """Return the folds for `_fit_selected`, which models with a second stage need."""
        return []

    def _split_blocks(self, X: np.ndarray) -> list[tuple[str, np.ndarray]]:
        names, widths = zip(*(self.blocks or [("thermal", X.shape[1])]), strict=True)
        if X.shape[1] != sum(widths):
            raise ValueError(f"X has {X.shape[1]} columns, but its blocks have {sum(widths)}")
        return list(zip(names, np.split(X, np.cumsum(widths)[:-1], axis=1), strict=True))

    def _fit_inputs(self, X: np.ndarray) -> np.ndarray:
        X = np.asarray(X)
        if not np.isfinite(X).all():
            raise ValueError("training rows must be complete, but X contains NaN or infinity")
        self.n_features_in_ = X.shape[1]
        self.appearance_ = {}
        blocks = []
        for name, block in self._split_blocks(X):
            if name.startswith("appearance"):
                from ferbench.models.appearance import make_appearance_model

                self.appearance_[name] = make_appearance_model(self.appearance or {})
                block = self.appearance_[name].fit_transform(block)
            blocks.append((name, block))
        self.visible_ = sum(block.shape[1] for name, block in blocks if not _is_thermal(name))
        return _concatenate_blocks(blocks)

    def _transform_inputs(self, X: np.ndarray) -> np.ndarray:
        """Return float64 (samples, visible + thermal features). A missing block stays NaN."""
        models = self.appearance_
        return _concatenate_blocks(
            (name, _transform_complete(models[name], block) if name in models else block)
            for name, block in self._split_blocks(X)
        )

    def _standardize_selected(self, features: np.ndarray) -> np.ndarray:
        return (features[:, self.columns_] - self.means_) / self.deviations_

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        """Return (samples, classes) scores, whose argmax is the prediction."""
        check_is_fitted(self)
        X = np.asarray(X)
        if X.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {X.shape[1]} columns, not {self.n_features_in_}")
        if not getattr(self, "allows_missing", False) and np.isnan(X).any():
            raise ValueError(f"{type(self).__name__} needs every recording, but X contains NaN")
        return self._score_selected(self._standardize_selected(self._transform_inputs(X)))

    def summary(self) -> dict[str, Any]:
        """Return the chosen parameters, the feature rankings and any accuracy-by-`kept` curve."""
        rankings = {"visible": self.visible_ranking_, "thermal": self.thermal_ranking_}
        return {
            "chosen": self.chosen_,
            "ranking": {name: order.tolist() for name, order in rankings.items() if len(order)},
        } | ({"curve": self.curve_} if self.curve_ else {})


def check_counts(name: str, values: Sequence) -> None:
    """Raise `FerbenchError`, naming the parameter `name`, unless all `values` are integers >= 1."""
    if min(values) < 1 or any(value % 1 for value in values):
        raise FerbenchError(f"{name} must be an integer >= 1, not {list(values)}.")


def _is_thermal(name: str) -> bool:
    return name.startswith("thermal")


def _concatenate_blocks(blocks: Iterable[tuple[str, np.ndarray]]) -> np.ndarray:
    visible_first = sorted(blocks, key=lambda named: _is_thermal(named[0]))
    return np.hstack([block for _, block in visible_first], dtype=np.float64)


def _transform_complete(model: Any, rows: np.ndarray) -> np.ndarray:
    complete = ~np.isnan(rows).any(axis=1)
    if complete.all():
        return model.transform(rows)
    values = np.full((len(rows), len(model.variances_)), np.nan)
    if complete.any():
        values[complete] = model.transform(rows[complete])
    return values
