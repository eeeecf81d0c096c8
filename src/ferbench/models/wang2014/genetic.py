"""Genetic search for a k-NN classifier's features and metric, after Wang and He 2013."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from ferbench.models.fitting import Folds
from ferbench.models.wang2014.classifier import Blocks, Settings, check_counts
from ferbench.models.wang2014.neighbours import FeatureNeighbours, compute_log_votes

DISTANCES = ("euclidean", "cityblock", "cosine")
_MAX_FITNESS_SAMPLES = 300
"""Test samples per fitness evaluation. Beyond this, the search time grows only linearly."""


def evolve_mask(
    compute_fitness: Callable[[np.ndarray], float],
    gene_count: int,
    population_size: int,
    generation_count: int,
    rng: np.random.Generator,
) -> tuple[float, np.ndarray]:
    """Maximise a function of a boolean mask with a genetic algorithm.

    It uses tournament selection of size 2, uniform crossover, a mutation rate of 1 / `gene_count`,
    and elitism of one. The initial population includes the all-true mask.

    Parameters
    ----------
    compute_fitness
        Scores a non-empty mask; higher is better.
    gene_count
        Length of a mask.
    population_size, generation_count
        Masks per generation, and number of generations.
    rng
        Random number generator.

    Returns
    -------
    fitness : float
        The best fitness found.
    mask : np.ndarray
        Its non-empty boolean mask, (gene_count,).
    """
    masks = rng.random((population_size, gene_count)) < 0.5
    best = np.ones(gene_count, bool)
    for _ in range(generation_count):
        masks[0] = best
        masks[~masks.any(axis=1)] = True
        scores = np.array([*map(compute_fitness, masks)])
        best = masks[scores.argmax()]
        first, second = rng.integers(population_size, size=(2, 2, population_size))
        first_parents, second_parents = masks[
            np.where(scores[first] >= scores[second], first, second)
        ]
        masks = np.where(rng.random(masks.shape) < 0.5, first_parents, second_parents)
        masks ^= rng.random(masks.shape) < 1 / gene_count
    return float(scores.max()), best


def _compute_metric_distances(first: np.ndarray, second: np.ndarray, metric: str) -> np.ndarray:
    """Return `cdist`, taking the cosine distance of a zero vector as 1."""
    return np.nan_to_num(cdist(first, second, metric), copy=False, nan=1.0)


class GeneticNeighbours(FeatureNeighbours):
    """Runs one genetic algorithm for each of `DISTANCES` and keeps the best mask and metric.

    The genes are all visible features and the best `kept` thermal ones. The fitness is the k-NN
    accuracy on the inner folds.

    Parameters
    ----------
    kept, neighbours, blocks, appearance
        See `FeatureNeighbours`.
    population, generations
        Masks per generation, and number of generations.
    random_state
        Seeds the search.
    """

    ranks_visible = False

    def __init__(
        self,
        kept: int = 60,
        neighbours: int = 5,
        population: int = 20,
        generations: int = 20,
        blocks: Blocks = None,
        appearance: Settings = None,
        random_state: int = 0,
    ) -> None:
        super().__init__(kept, neighbours, blocks, appearance)
        self.population = population
        self.generations = generations
        self.random_state = random_state

    def tune(
        self, X: np.ndarray, y: np.ndarray, grid: Mapping[str, Sequence], folds: Folds
    ) -> Self:
        """Tune k-NN, then the mask and metric. Without folds: all genes and the first metric."""
        check_counts("population", [self.population])
        check_counts("generations", [self.generations])
        super().tune(X, y, grid, folds)
        selected = self._standardize_selected(self._transform_inputs(self.training_))
        self.distance_, self.mask_ = DISTANCES[0], np.ones(selected.shape[1], bool)
        if len(folds):
            rng, best_fitness = np.random.default_rng(self.random_state), -1.0
            compute_fitness = self._make_fitness_function(selected, folds, rng)
            sizes = len(self.mask_), int(self.population), int(self.generations)
            for distance in DISTANCES:
                fitness, mask = evolve_mask(partial(compute_fitness, distance), *sizes, rng)
                if fitness > best_fitness:
                    best_fitness, self.distance_, self.mask_ = fitness, distance, mask
        self.chosen_ |= {"distance": self.distance_, "features": int(self.mask_.sum())}
        return self

    def _make_fitness_function(
        self, selected: np.ndarray, folds: Folds, rng: np.random.Generator
    ) -> Callable[[str, np.ndarray], float]:
        """Return the fitness of (metric, mask). Only a sample's inner training set may vote."""
        test_indices = np.concatenate([test for _, test in folds])
        fold_indices = np.repeat(range(len(folds)), [len(test) for _, test in folds])
        penalties = np.full((len(folds), len(selected)), np.inf)
        for row, (train, _) in zip(penalties, folds, strict=True):
            row[train] = 0
        subset = rng.permutation(len(test_indices))[:_MAX_FITNESS_SAMPLES]
        test_indices, penalties = test_indices[subset], penalties[fold_indices[subset]]
        neighbour_count = min(int(self.neighbours), *(len(train) for train, _ in folds))

        def compute_fitness(distance: str, mask: np.ndarray) -> float:
            points = selected[:, mask]
            distances = (
                _compute_metric_distances(points[test_indices], points, distance) + penalties
            )
            y_pred = compute_log_votes(distances, self.codes_, [neighbour_count])[0].argmax(axis=1)
            return float(np.mean(y_pred == self.codes_[test_indices]))

        return compute_fitness

    def _compute_distances(self, selected: np.ndarray, training: np.ndarray) -> np.ndarray:
        return _compute_metric_distances(
            selected[:, self.mask_], training[:, self.mask_], self.distance_
        )
