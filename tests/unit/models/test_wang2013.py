"""The comparison methods `adaboost`, `hmm` and `ga_knn`, against literal versions."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from ferbench.core.clip import DETECTOR, Clip
from ferbench.core.errors import FerbenchError, SampleError
from ferbench.datasets.simulator import render
from ferbench.descriptors import trajectories
from ferbench.descriptors.trajectories import STEPS
from ferbench.faces.schemes import IBUG
from ferbench.models.fitting import fit_estimator
from ferbench.models.wang2013 import hmm
from ferbench.models.wang2013.adaboost import BoostedStumps, summarize_trajectories
from ferbench.models.wang2014.genetic import DISTANCES, GeneticNeighbours, evolve_mask

SEEDS = st.integers(0, 2**32 - 1)


@pytest.fixture(scope="module")
def dropping_chin():
    """Four frames in which the chin drops by 0.3 eye spans while the head rotates and moves."""
    face = render.sequence(0, 1, "surprise", frames=1, thermal=False).landmarks[0] @ [1, 1j]
    span, frames = face[45] - face[36], []
    for time in range(4):
        points = face + 0.1j * time * span * (np.arange(68) == 8)
        points = points * (1 + 0.1 * time) * np.exp(0.2j * time) + 5 * time
        frames.append(np.column_stack([points.real, points.imag]))
    return Clip(None, np.array(frames), "ibug68", None, None, 0, 3, None, None)


def compute_trajectories(clip):
    return trajectories.describe_clip(clip).reshape(STEPS, -1, 2)


@pytest.mark.parametrize("fallbacks", [(), (0, DETECTOR, 0, 0)])
def test_trajectories_exclude_head_motion(dropping_chin, fallbacks):
    expected = np.zeros((STEPS, 61, 2))
    expected[:, IBUG.appearance.index(8), 1] = np.linspace(0, 0.3, STEPS)
    assert compute_trajectories(replace(dropping_chin, fallbacks=fallbacks)) == pytest.approx(
        expected, abs=0.01
    )


def test_speech_keeps_its_shape_and_an_apex_needs_landmarks(dropping_chin):
    speech = compute_trajectories(replace(dropping_chin, has_apex=False))
    assert speech - speech[0] == pytest.approx(compute_trajectories(dropping_chin), abs=1e-6)
    assert speech[0, IBUG.appearance.index(8), 1] > 0.8
    with pytest.raises(SampleError, match="only the detector"):
        compute_trajectories(replace(dropping_chin, fallbacks=(0, 0, 0, DETECTOR)))


@given(SEEDS)
@settings(max_examples=5)
def test_exported_stumps_match_scikit_learn_adaboost(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(60, 3 * STEPS)), np.arange(40) % 3
    scores = BoostedStumps(8, random_state=1).fit(X[:40], y).class_scores(X[40:])
    for code in range(3):
        stump = DecisionTreeClassifier(max_depth=1, max_features="sqrt")
        booster = AdaBoostClassifier(stump, n_estimators=8, random_state=1)
        booster.fit(summarize_trajectories(X[:40]), y == code)
        assert 2 * scores[:, code] == pytest.approx(
            booster.decision_function(summarize_trajectories(X[40:]))
        )


def test_boosting_finds_a_class_that_no_single_threshold_does():
    sizes = np.linspace(0.05, 2.95, 30)
    X, y = np.outer(sizes, np.linspace(0, 1, STEPS)), sizes.astype(int) == 1
    assert BoostedStumps(1).fit(X, y).score(X, y) == pytest.approx(2 / 3)
    assert BoostedStumps().fit(X, y).score(X, y) == 1


@given(SEEDS)
@settings(max_examples=10)
def test_forward_backward_matches_a_sum_over_every_path(seed):
    rng = np.random.default_rng(seed)
    start, *transitions = rng.dirichlet(np.ones(3), 4)
    chain = hmm.Chain(
        start, np.array(transitions), rng.normal(size=(3, 2)), rng.uniform(0.2, 2, (3, 2))
    )
    sequence = rng.normal(size=(4, 2))
    emissions = norm.pdf(sequence[:, None], chain.means, chain.variances**0.5).prod(axis=-1)
    total, occupancy, counts = 0, np.zeros((4, 3)), np.zeros((3, 3))
    for path in itertools.product(range(3), repeat=4):
        steps = path[:-1], path[1:]
        probability = (
            start[path[0]] * chain.transitions[steps].prod() * emissions[range(4), path].prod()
        )
        total += probability
        occupancy[range(4), path] += probability
        np.add.at(counts, steps, probability)
    assert hmm.run_forward_pass(chain, sequence[None])[0] == pytest.approx([np.log(total)])
    actual = hmm.compute_expectations(chain, sequence[None])
    assert actual[0][0] == pytest.approx(occupancy / total)
    assert actual[1] == pytest.approx(counts / total)


def test_baum_welch_recovers_a_known_hmm():
    rng = np.random.default_rng(0)
    states = np.maximum.accumulate(rng.random((400, STEPS)) < 0.2 * (np.arange(STEPS) > 0), axis=1)
    chain = hmm.fit_baum_welch(rng.normal(3 * states, 1)[..., None], 2)
    assert chain.transitions == pytest.approx(np.array([[0.8, 0.2], [0, 1]]), abs=0.03)
    assert [*chain.means.flat, *chain.variances.flat] == pytest.approx([0, 3, 1, 1], abs=0.1)


def test_hmms_separate_classes_that_differ_only_in_temporal_order():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    ramp = np.linspace(0, 1, STEPS)
    X = np.where(y[:, None], ramp, ramp[::-1]) + rng.normal(0, 0.1, (60, STEPS))
    assert hmm.HmmClassifier().fit(X[:30], y[:30]).score(X[30:], y[30:]) == 1
    assert hmm.HmmClassifier(states=1).fit(X[:30], y[:30]).score(X[30:], y[30:]) < 0.75


def test_genetic_algorithm_finds_a_target_mask():
    target = np.arange(12) % 3 == 0
    fitness, mask = evolve_mask(
        lambda m: np.mean(m == target), 12, 20, 20, np.random.default_rng(0)
    )
    assert (fitness, mask.tolist()) == (1, target.tolist())


def test_genetic_search_matches_exhaustive_search():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = rng.normal(size=(90, 4))
    X[:60, 1] = np.where(y == (X[:60, 0] > 0), 1, -1) * abs(X[:60, 1])
    folds = list(GroupKFold(3).split(y, groups=np.arange(60) // 4))
    model = fit_estimator(
        GeneticNeighbours(generations=5), X[:60], y, folds=folds, blocks=[("visible", 4)]
    )
    scaled = StandardScaler().fit(X[:60]).transform(X)

    def compute_accuracy(distance, mask):
        neighbours = KNeighborsClassifier(metric=distance)
        return np.mean(cross_val_predict(neighbours, scaled[:60, mask], y, cv=folds) == y)

    masks = [np.array(mask) for mask in itertools.product([True, False], repeat=4)][:-1]
    best = max(compute_accuracy(*candidate) for candidate in itertools.product(DISTANCES, masks))
    assert compute_accuracy(model.distance_, model.mask_) == best
    assert model.mask_.tolist() == [True, True, False, False]
    reference = KNeighborsClassifier(metric=model.distance_).fit(scaled[:60, :2], y)
    assert (model.predict(X[60:]) == reference.predict(scaled[60:, :2])).all()


@pytest.mark.parametrize("estimator_class", [BoostedStumps, hmm.HmmClassifier, GeneticNeighbours])
@pytest.mark.parametrize("spread", [0, 1])
def test_tiny_and_constant_training_sets(estimator_class, spread):
    X, y = spread * np.random.default_rng(0).normal(size=(4, 2 * STEPS)), np.array([2, 5, 2, 5])
    model = fit_estimator(estimator_class, X, y, folds=[(np.array([0, 1]), np.array([2, 3]))])
    assert np.isfinite(model.class_scores(X + 1)).all()
    assert set(model.predict(X)) <= {2, 5}


@pytest.mark.parametrize(
    "model", [BoostedStumps(0), hmm.HmmClassifier(17), GeneticNeighbours(population=0.5)]
)
def test_invalid_setting_is_named_in_the_error(model):
    with pytest.raises(FerbenchError, match=r"^(rounds|states|population) must be"):
        model.fit(np.eye(STEPS), np.arange(STEPS) % 2)
