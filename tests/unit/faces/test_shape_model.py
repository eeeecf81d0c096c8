import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from ferbench.faces.shape_model import (
    ShapeModel,
    compute_principal_modes,
    compute_procrustes_mean,
    compute_spread,
)
from ferbench.io.transforms import apply_affine, fit_similarity, make_similarity

seeds = st.integers(0, 10_000)


def apply_random_poses(shapes, rng):
    count = len(shapes)
    scale, angle = rng.uniform(0.5, 50, count), rng.uniform(-1, 1, count)
    return apply_affine(
        make_similarity(scale, angle, (0, 0), rng.normal(0, 100, (count, 2))), shapes
    )


def make_shapes(rng, count=20, mode_count=3):
    """Return shapes with `mode_count` modes of variation, each in a random pose."""
    changes = np.tensordot(
        rng.normal(0, 0.03, (count, mode_count)), rng.normal(size=(mode_count, 12, 2)), 1
    )
    return apply_random_poses(rng.normal(size=(12, 2)) + changes, rng)


@given(seeds)
def test_the_mean_is_that_of_iterated_procrustes_alignment(seed):
    shapes = make_shapes(np.random.default_rng(seed))
    mean = shapes[0]
    for _ in range(30):
        mean = apply_affine(fit_similarity(shapes, mean), shapes).mean(axis=0)
        mean = (mean - mean.mean(axis=0)) / np.linalg.norm(mean - mean.mean(axis=0))
    actual = compute_procrustes_mean(shapes)
    assert np.allclose(apply_affine(fit_similarity(mean, actual), mean), actual, atol=1e-8)


@given(seeds, st.sampled_from([(30, 8), (8, 30)]))
def test_modes_agree_with_scikit_learn(seed, size):
    rows = np.random.default_rng(seed).normal(size=size)
    modes, variances = compute_principal_modes(rows - rows.mean(axis=0), variance_fraction=0.9)
    reference = PCA(0.9, svd_solver="full").fit(rows)
    assert np.allclose(modes, reference.components_)
    assert np.allclose(variances, reference.explained_variance_)


@given(seeds)
def test_parameters_give_the_shape_back_and_pose_changes_no_weight(seed):
    rng = np.random.default_rng(seed)
    shapes = make_shapes(rng)
    model = ShapeModel.fit(shapes, variance_fraction=1.0)
    parameters = model.parameters(shapes)
    assert np.allclose(model.shapes(parameters), shapes, atol=1e-4)
    assert np.allclose(model.parameters(apply_random_poses(shapes, rng))[:, 4:], parameters[:, 4:])


def test_one_shape_in_many_poses_has_no_modes():
    shapes = make_shapes(np.random.default_rng(0), mode_count=0)
    model = ShapeModel.fit(shapes, variance_fraction=0.98)
    assert len(model.modes) == 0
    assert np.allclose(model.shapes(model.parameters(shapes)), shapes)


@given(seeds)
def test_a_step_leads_to_its_end_and_is_the_same_in_any_pose(seed):
    shapes = make_shapes(np.random.default_rng(seed))
    model = ShapeModel.fit(shapes, variance_fraction=0.99)
    start, end = model.parameters(shapes[:2])
    step = model.compute_step(start, end)
    assert np.allclose(model.apply_step(start, step), end)
    transformed = model.parameters(apply_affine(make_similarity(3, 2, (0, 0), (40, 7)), shapes[:2]))
    assert np.allclose(model.compute_step(*transformed), step)


def test_scattered_fits_have_the_requested_spread():
    rng = np.random.default_rng(0)
    shapes = make_shapes(rng)
    model = ShapeModel.fit(shapes, variance_fraction=0.99)
    fit = model.parameters(shapes[0])
    spread = compute_spread(rng.normal(0, 0.1, (12, len(fit))))
    steps = model.compute_step(fit, model.scatter(fit, spread, 20_000, rng))
    assert np.allclose(compute_spread(steps), spread, atol=0.004)
