"""One hidden Markov model per class (Rabiner 1989), on sequences of equal length."""

from typing import NamedTuple, Self

import numpy as np
from sklearn.decomposition import PCA
from sklearn.utils.validation import check_is_fitted, validate_data

from ferbench.core.errors import FerbenchError
from ferbench.descriptors.trajectories import STEPS, as_sequences
from ferbench.models.highest_score import HighestScore
from ferbench.models.wang2014.classifier import check_counts

_ITERATIONS = 10
_MIN_VARIANCE = 0.1
"""In whitened units. Every trajectory starts at zero, where a state would have zero variance."""
_PSEUDOCOUNT = 0.01


class Chain(NamedTuple):
    """Parameters of a fully connected HMM with diagonal-covariance Gaussian emissions.

    Parameters
    ----------
    start
        Initial state probabilities, (states,).
    transitions
        P(column state | row state), (states, states).
    means, variances
        Emission parameters, (states, dimensions).
    """

    start: np.ndarray
    transitions: np.ndarray
    means: np.ndarray
    variances: np.ndarray


def _normalize_counts(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)


def run_forward_pass(
    chain: Chain, sequences: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run the scaled forward algorithm.

    Parameters
    ----------
    chain
        The HMM.
    sequences
        (samples, steps, dimensions).

    Returns
    -------
    log_likelihoods : np.ndarray
        (samples,).
    filtered : np.ndarray
        P(state | observations so far), (samples, steps, states).
    emissions : np.ndarray
        Each emission density divided by the density of the observation given its past, (samples,
        steps, states).
    """
    squares = (sequences[:, :, None] - chain.means) ** 2 / chain.variances
    log_emissions = -0.5 * (squares + np.log(2 * np.pi * chain.variances)).sum(axis=-1)
    peaks = log_emissions.max(axis=-1)
    emissions, filtered = np.exp(log_emissions - peaks[..., None]), np.empty_like(log_emissions)
    log_likelihoods, prior = peaks.sum(axis=1), chain.start
    for step in range(log_emissions.shape[1]):
        scale = (prior * emissions[:, step]).sum(axis=1)
        emissions[:, step] /= scale[:, None]
        filtered[:, step] = prior * emissions[:, step]
        log_likelihoods += np.log(scale)
        prior = filtered[:, step] @ chain.transitions
    return log_likelihoods, filtered, emissions


def compute_expectations(chain: Chain, sequences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Run the E step of the Baum-Welch algorithm.

    Parameters
    ----------
    chain
        The HMM.
    sequences
        (samples, steps, dimensions).

    Returns
    -------
    occupancy : np.ndarray
        P(state | sequence), (samples, steps, states).
    transition_counts : np.ndarray
        Expected counts over all sequences, (states, states).
    """
    _, filtered, emissions = run_forward_pass(chain, sequences)
    backward = np.ones_like(filtered)
    for step in range(sequences.shape[1] - 1, 0, -1):
        backward[:, step - 1] = (emissions[:, step] * backward[:, step]) @ chain.transitions.T
    pairs = np.einsum("nti,ntj->ij", filtered[:, :-1], (emissions * backward)[:, 1:])
    return filtered * backward, pairs * chain.transitions


def _estimate_chain(
    sequences: np.ndarray, occupancy: np.ndarray, transition_counts: np.ndarray
) -> Chain:
    """Run the M step of the Baum-Welch algorithm."""
    weights = _normalize_counts(occupancy.reshape(-1, len(transition_counts)).T + 1e-12)
    points = sequences.reshape(weights.shape[1], -1)
    means = weights @ points
    variances = np.maximum(weights @ points**2 - means**2, _MIN_VARIANCE)
    start = occupancy[:, 0].sum(axis=0)
    return Chain(
        _normalize_counts(start + _PSEUDOCOUNT),
        _normalize_counts(transition_counts + _PSEUDOCOUNT),
        means,
        variances,
    )


def fit_baum_welch(sequences: np.ndarray, state_count: int, iterations: int = _ITERATIONS) -> Chain:
    """Fit an HMM deterministically, initialising each state from one time segment.

    Parameters
    ----------
    sequences
        (samples, steps, dimensions).
    state_count
        Number of hidden states.
    iterations
        Number of EM iterations.

    Returns
    -------
    Chain
        The fitted HMM.
    """
    sample_count, step_count, _ = sequences.shape
    segments = np.eye(state_count)[np.arange(step_count) * state_count // step_count]
    chain = _estimate_chain(
        sequences, np.tile(segments, (sample_count, 1, 1)), np.eye(state_count) + 1 / state_count
    )
    for _ in range(iterations):
        chain = _estimate_chain(sequences, *compute_expectations(chain, sequences))
    return chain


class HmmClassifier(HighestScore):
    """Predicts the class whose HMM gives a clip's whitened PCA sequence the highest likelihood.

    Parameters
    ----------
    states
        Hidden states per class, at most `STEPS`.
    components
        Maximum number of principal components per frame.
    """

    def __init__(self, states: int = 4, components: int = 12) -> None:
        self.states = states
        self.components = components

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Fit the PCA and one HMM per class on rows `X` of the ``trajectories`` descriptor."""
        check_counts("states", [self.states])
        check_counts("components", [self.components])
        if self.states > STEPS:
            raise FerbenchError(
                f"states must be at most {STEPS}, the trajectory length, not {self.states}."
            )
        X, y = validate_data(self, X, y)
        frames = np.concatenate(as_sequences(X))
        pca = PCA(min(int(self.components), *frames.shape), svd_solver="covariance_eigh")
        deviations = np.sqrt(pca.fit(frames).explained_variance_)
        # Avoid amplifying a component of near-zero variance, as with a few two-frame clips.
        floor = 1e-3 * deviations[0] or 1
        self.mean_, self.axes_ = pca.mean_, pca.components_.T / np.maximum(deviations, floor)
        self.classes_, sequences = np.unique(y), self._project_sequences(X)
        self.chains_ = [
            fit_baum_welch(sequences[y == label], int(self.states)) for label in self.classes_
        ]
        return self

    def _project_sequences(self, X: np.ndarray) -> np.ndarray:
        return (as_sequences(X) - self.mean_) @ self.axes_

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        """Return the log likelihood per step minus the best class's, (samples, classes)."""
        check_is_fitted(self)
        sequences = self._project_sequences(validate_data(self, X, reset=False))
        scores = (
            np.column_stack([run_forward_pass(chain, sequences)[0] for chain in self.chains_])
            / STEPS
        )
        return scores - scores.max(axis=1, keepdims=True)
