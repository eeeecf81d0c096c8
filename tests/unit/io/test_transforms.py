import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferbench.faces.schemes import SCHEMES_BY_SIZE
from ferbench.io import transforms

scales, angles, coordinates = st.floats(0.05, 8), st.floats(-3.1, 3.1), st.floats(-500, 500)


@given(scales, angles, coordinates, coordinates)
def test_a_similarity_is_recovered_and_inverted(scale, angle, x, y):
    points = np.random.default_rng(0).normal(0, 50, (7, 2))
    true_transform = transforms.make_similarity(scale, angle, (3, 4), (x, y))
    transformed = transforms.apply_affine(true_transform, points)
    fitted = transforms.fit_similarity(points, transformed)
    assert transforms.get_scale(fitted) == pytest.approx(scale)
    assert np.arctan2(fitted[1, 0], fitted[0, 0]) == pytest.approx(angle, abs=1e-9)
    assert transforms.apply_affine(fitted, [(3, 4)])[0] == pytest.approx((x, y), abs=1e-6)
    assert np.allclose(
        transforms.compose_affine(transforms.invert_affine(fitted), true_transform),
        np.eye(2, 3),
        atol=1e-6,
    )


def test_a_batch_of_weighted_fits_equals_least_squares():
    rng = np.random.default_rng(1)
    source, targets, weights = rng.normal(size=(9, 2)), rng.normal(size=(3, 9, 2)), rng.random(9)
    z, w = transforms.as_complex(source), transforms.as_complex(targets)
    fitted = transforms.from_complex(*transforms.fit_complex_similarity(z, w, weights))
    design = np.array([row for x, y in source for row in ([x, -y, 1, 0], [y, x, 0, 1])])
    root = np.sqrt(np.repeat(weights, 2))
    for matrix, inverse, target in zip(
        fitted, transforms.invert_affine(fitted), targets, strict=True
    ):
        a, b, x, y = np.linalg.lstsq(design * root[:, None], target.ravel() * root)[0]
        assert np.allclose(matrix, [[a, -b, x], [b, a, y]])
        assert np.allclose(inverse, transforms.invert_affine(matrix))


@given(st.floats(0.06, 2), angles)
def test_a_warp_maps_each_pixel_by_the_transform(scale, angle):
    ramps = np.dstack(np.meshgrid(np.arange(700.0), np.arange(700.0))).astype(np.float32)
    transform = transforms.make_similarity(scale, angle, (351.3, 348.6), (10, 8))
    grid = np.dstack(np.meshgrid(np.arange(20), np.arange(16)))
    expected = transforms.apply_affine(transforms.invert_affine(transform), grid)
    assert abs(transforms.warp_image(ramps, transform, (20, 16)) - expected).max() * scale < 0.05


@pytest.mark.parametrize("scale", [0.51, 0.4, 0.3, 0.11])
def test_downscaling_does_not_alias(scale):
    stripes = np.tile(np.uint8([0, 255]), (400, 200))
    transform = transforms.make_similarity(scale, 0.1, (200, 200), (10, 10))
    assert transforms.resample_bilinear(stripes, transform, (20, 20)).std() > 50
    assert transforms.warp_image(stripes, transform, (20, 20)).std() < 5


def test_a_warp_from_far_outside_the_image_replicates_its_edge():
    image = np.full((30, 30), 9, np.uint8)
    assert (
        transforms.warp_image(
            image, transforms.make_similarity(0.2, 0, (900, -900), (0, 0)), (8, 8)
        )
        == 9
    ).all()


@pytest.mark.parametrize("scheme", SCHEMES_BY_SIZE.values(), ids=lambda scheme: scheme.name)
def test_schemes_are_symmetric_and_name_the_same_points(scheme):
    mirror = np.array(scheme.mirror)
    assert (mirror[mirror] == np.arange(scheme.size)).all()
    assert sorted(mirror[scheme.appearance]) == scheme.appearance
    assert abs(len(scheme.appearance) - 61) <= 1
    assert scheme.groups.keys() == SCHEMES_BY_SIZE[68].groups.keys()
    for name in ("nose_tip", "chin", "upper_lip", "lower_lip"):
        assert sorted(mirror[scheme.groups[name]]) == sorted(scheme.groups[name])
