"""The comparison methods' descriptors, against reference loops and exact small cases."""

import itertools
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ferbench.core.errors import FerbenchError
from ferbench.descriptors.dense_flow import compute_dense_flow
from ferbench.descriptors.extraction import compute_descriptor
from ferbench.descriptors.hog3d import FACE_NORMALS, compute_hog3d
from ferbench.descriptors.phog_top import compute_phog_top
from ferbench.descriptors.sift3d import compute_sift3d, sample_patch_centres
from ferbench.registry.builtin.comparisons import DENSE_FLOW, HOG3D, PHOG_TOP, SIFT3D
from support.array_clips import make_array_clip, make_uint8_noise

GOLDEN_RATIO = (1 + 5**0.5) / 2


def normalize_vector(vector):
    return vector / np.linalg.norm(vector)


def test_the_bins_are_an_icosahedrons_faces():
    corners = [
        np.roll((0, a * GOLDEN_RATIO, b), shift)
        for shift in range(3)
        for a in (1, -1)
        for b in (1, -1)
    ]
    normals = ConvexHull(corners).equations[:, :3]
    assert sorted((normals @ FACE_NORMALS.T).argmax(axis=1)) == list(range(20))
    np.testing.assert_allclose((normals @ FACE_NORMALS.T).max(axis=1), 1)


def compute_reference_hog3d_cell(volume, t, y, x):
    """2 x 2 x 2 subblocks, each 3 wide, 2 high and 1 long."""
    gradients = [np.diff(volume.astype(float), axis=axis) for axis in (2, 1, 0)]
    histogram, threshold = np.zeros(20), np.sort(FACE_NORMALS @ FACE_NORMALS[0])[-2]
    for k, j, i in itertools.product((t, t + 1), (y, y + 2), (x, x + 3)):
        mean = np.array([component[k, j : j + 2, i : i + 3].mean() for component in gradients])
        votes = np.maximum(FACE_NORMALS @ normalize_vector(mean) - threshold, 0)
        histogram += np.linalg.norm(mean) * votes / votes.sum()
    return normalize_vector(histogram)


@pytest.mark.parametrize("seed", range(3))
def test_hog3d_matches_the_reference(seed):
    volume = make_uint8_noise(8, 15, 20, seed=seed)
    expected = [
        [compute_reference_hog3d_cell(volume, t + k, y, x + i) for k in (0, 2) for i in (0, 6)]
        for t, y, x in itertools.product((0, 3), (0, 5, 10), (0, 7))
    ]
    actual = compute_hog3d(
        volume, patches=(2, 3, 2), cells=(2, 1, 2), subblocks=2, subblock=(3, 2, 1)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_a_gradient_along_one_face_fills_that_bin_alone():
    ramp = np.indices((5, 5, 5)).sum(axis=0).astype(np.uint8)
    actual = compute_hog3d(ramp, (1, 1, 1), (1, 1, 1), 2, (2, 2, 2))
    np.testing.assert_allclose(
        actual[0, 0], np.isclose(FACE_NORMALS @ normalize_vector(np.ones(3)), 1), atol=1e-6
    )


def compute_reference_sift3d(volume, centre, rotation):
    """Return histograms of shape (8 cells, 4 elevations, 8 azimuths)."""
    gradient = np.stack(np.gradient(volume)[::-1], axis=-1)
    histograms = np.zeros((2, 2, 2, 4, 8))
    for k, j, i in np.ndindex(8, 8, 8):
        offset = np.array([i, j, k]) - 3.5
        index = np.round(centre + rotation @ offset).astype(int)[::-1]
        x, y, t = rotation.T @ gradient[tuple(index.clip(0, np.array(volume.shape) - 1))]
        azimuth = round(math.degrees(math.atan2(y, x)) / 45) % 8
        elevation = int((math.degrees(math.atan2(t, math.hypot(x, y))) + 90) // 45)
        low, high = np.radians([45 * elevation - 90, 45 * elevation - 45])
        solid_angle = math.pi / 4 * (math.sin(high) - math.sin(low))
        weight = math.exp(-(offset @ offset) / (2 * 4**2)) / solid_angle
        histograms[k // 4, j // 4, i // 4, elevation, azimuth] += weight * math.hypot(x, y, t)
    return histograms.reshape(8, 4, 8)


@pytest.mark.parametrize("upright", [True, False])
def test_sift3d_matches_the_reference(upright):
    volume = np.random.default_rng(0).normal(size=(10, 14, 12))
    for centre, actual in zip(
        sample_patch_centres(6, volume.shape, 8), compute_sift3d(volume, 6, 2, upright), strict=True
    ):
        expected = compute_reference_sift3d(volume, centre, np.eye(3))
        if not upright:
            elevation, azimuth = divmod(expected.sum(axis=0).argmax(), 8)
            turn = Rotation.from_euler("ZY", [45 * azimuth, 67.5 - 45 * elevation], degrees=True)
            expected = compute_reference_sift3d(volume, centre, turn.as_matrix())
        np.testing.assert_allclose(
            actual, normalize_vector(normalize_vector(expected.ravel()).clip(0, 0.2)), atol=1e-6
        )


def test_sift3d_is_invariant_to_a_90_degree_rotation_unless_upright():
    cube = np.random.default_rng(1).normal(size=(8, 8, 8))
    rotated = np.rot90(cube, axes=(1, 2))
    np.testing.assert_allclose(
        compute_sift3d(cube, 1, 2, False), compute_sift3d(rotated, 1, 2, False), atol=1e-6
    )
    assert (
        np.abs(compute_sift3d(cube, 1, 2, True) - compute_sift3d(rotated, 1, 2, True)).max() > 0.05
    )


def test_sift3d_downsamples_frames_by_averaging():
    volume = make_uint8_noise(9, 18, 17)
    actual = compute_descriptor(
        override_settings(SIFT3D, patches=3, shrink=2, upright=True), "", make_array_clip(volume)
    )
    downsampled = volume[..., :16].reshape(9, 9, 2, 8, 2).mean(axis=(2, 4))
    np.testing.assert_allclose(actual, compute_sift3d(downsampled, 3, 2, True).ravel(), atol=1e-6)


@pytest.mark.parametrize("high", [3, 255])
def test_phog_top_matches_the_reference(high):
    volume = make_uint8_noise(6, 18, 10, high=high)
    gradient = [component[1:-1, 1:-1, 1:-1] for component in np.gradient(volume.astype(float))]
    expected = np.zeros((2, 3, 21, 8))
    for t, y, x in np.ndindex(4, 16, 8):
        fractions = (t / 4, y % 8 / 8, x / 8)
        for plane, (first, second) in enumerate([(2, 1), (2, 0), (1, 0)]):
            a, b = gradient[first][t, y, x], gradient[second][t, y, x]
            for start, side in ((0, 1), (1, 2), (5, 4)):
                cell = start + int(fractions[second] * side) * side + int(fractions[first] * side)
                direction = round(math.degrees(math.atan2(b, a)) / 45) % 8
                expected[y // 8, plane, cell, direction] += math.hypot(a, b)
    expected /= expected[:, :, :1].sum(axis=-1, keepdims=True)
    np.testing.assert_allclose(compute_phog_top(volume, bands=2, levels=2), expected, atol=1e-6)


def test_flow_tracks_a_texture_whose_motion_partly_reverses():
    texture = cv2.GaussianBlur(make_uint8_noise(160, 140).astype(np.float32), (0, 0), 3)
    texture = cv2.normalize(texture, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    shifts = [(0, 0), (2, 0), (4, -2), (6, -2), (4, -2)]
    volume = np.array([np.roll(texture, (y, x), (0, 1))[16:144, 18:122] for x, y in shifts])
    displacement, path_length = compute_dense_flow(volume, (5, 6))[:, 1:-1, 1:-1]
    np.testing.assert_allclose(displacement, np.broadcast_to((4, -2), (4, 3, 2)), atol=0.25)
    np.testing.assert_allclose(path_length, np.broadcast_to((8, 2), (4, 3, 2)), atol=0.25)


def override_settings(descriptor, **settings):
    return replace(descriptor, settings=descriptor.settings | settings)


@pytest.mark.parametrize(
    ("descriptor", "width"),
    [(HOG3D, 44_800), (SIFT3D, 51_200), (PHOG_TOP, 2016), (DENSE_FLOW, 832)],
)
def test_any_length_gives_the_same_width_and_a_blank_clip_gives_zeros(descriptor, width):
    for frame_count in (2, 3, 40):
        assert compute_descriptor(
            descriptor, "", make_array_clip(make_uint8_noise(frame_count, 128, 104))
        ).shape == (width,)
    assert not compute_descriptor(
        descriptor, "", make_array_clip(np.full((4, 128, 104), 90, np.uint8))
    ).any()


@pytest.mark.parametrize(
    ("descriptor", "settings", "message"),
    [
        (HOG3D, {"patches": 200}, "patches must be three numbers"),
        (HOG3D, {"cells": [2, 0, 2]}, "Each element of cells must be an integer"),
        (HOG3D, {"subblock": [16, 16, 1], "subblocks": 8}, "does not fit the face"),
        (SIFT3D, {"shrink": 16}, "does not fit the face"),
        (SIFT3D, {"upright": "no"}, "upright must be true or false"),
        (PHOG_TOP, {"bands": 100}, "bands must be an integer from 1 to 31"),
        (DENSE_FLOW, {"points": 10}, "points must be two numbers"),
    ],
)
def test_a_bad_setting_is_named(descriptor, settings, message):
    with pytest.raises(FerbenchError, match=message):
        compute_descriptor(
            override_settings(descriptor, **settings),
            "",
            make_array_clip(make_uint8_noise(3, 128, 104)),
        )
