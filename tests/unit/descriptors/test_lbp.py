import tracemalloc
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferbench.core.errors import FerbenchError, SampleError
from ferbench.descriptors import lbp_top, motion_lbp
from ferbench.descriptors.blocks import compute_block_membership
from ferbench.descriptors.lbp import describe_motion, describe_still
from support.array_clips import make_array_clip, make_uint8_noise

HALF_ROOT = Decimal("0.5").sqrt()
COSINES = [1, HALF_ROOT, 0, -HALF_ROOT, -1, -HALF_ROOT, 0, HALF_ROOT]
UNIFORM = [
    code
    for code in range(256)
    if sum((code >> bit & 1) != (code >> (bit + 1) % 8 & 1) for bit in range(8)) <= 2
]


@cache
def compute_bilinear_weights(dx, dy):
    """Return the pixels around a point with their weights, to 28 digits."""
    x, y = (int(Decimal(value).to_integral_value("ROUND_FLOOR")) for value in (dx, dy))
    columns, rows = [(x, 1 + x - dx), (x + 1, dx - x)], [(y, 1 + y - dy), (y + 1, dy - y)]
    return [(i, j, a * b) for (i, a), (j, b) in product(columns, rows) if a * b]


def compute_reference_code(plane, row, column, x_radius, y_radius):
    code = 0
    for bit in range(8):
        pixels = compute_bilinear_weights(x_radius * COSINES[bit], -y_radius * COSINES[bit - 2])
        value = sum(weight * int(plane[row + j, column + i]) for i, j, weight in pixels)
        # A true difference from the centre is zero or above 1e-8.
        code += (value > int(plane[row, column]) - Decimal("1e-15")) << bit
    return code


def compute_reference_blocks(length, count, overlap):
    overlap_size = Fraction(str(overlap)) * length / count
    size = (length + overlap_size * (count - 1)) / count
    starts = [block * (size - overlap_size) for block in range(count)]
    return [[p for p in range(length) if s <= p + Fraction(1, 2) < s + size] for s in starts]


def compute_reference_lbp_top(volume, blocks=(8, 9), overlap=0.7, radius=3, time_radius=None):
    r, rt = radius, time_radius or radius
    inner = np.subtract(volume.shape, (2 * rt, 2 * r, 2 * r))
    bins = np.zeros((3, *inner), int)
    for t, y, x in np.ndindex(*inner):
        codes = (
            compute_reference_code(volume[t + rt], y + r, x + r, r, r),
            compute_reference_code(volume[:, y + r], t + rt, x + r, r, rt),
            compute_reference_code(volume[:, :, x + r], t + rt, y + r, r, rt),
        )
        bins[:, t, y, x] = [UNIFORM.index(code) if code in UNIFORM else 58 for code in codes]
    rows = compute_reference_blocks(int(inner[1]), blocks[1], overlap)
    columns = compute_reference_blocks(int(inner[2]), blocks[0], overlap)
    counts = np.array(
        [
            np.bincount(plane[:, ys][:, :, xs].ravel(), minlength=59)
            for plane, ys, xs in product(bins, rows, columns)
        ]
    )
    return (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32).ravel()


@pytest.mark.parametrize("low, high", [(0, 255), (220, 222)])
def test_the_papers_settings_match_the_reference(low, high):
    volume = make_uint8_noise(8, 45, 38, low=low, high=high)
    expected = compute_reference_lbp_top(volume)
    assert len(expected) == 12_744
    assert np.array_equal(lbp_top(volume), expected)
    assert np.array_equal(motion_lbp(volume), expected[-8_496:])


@given(
    radius=st.sampled_from([1, 2, 3, 5, 16]),
    time_radius=st.sampled_from([1, 2, 3, 16]),
    levels=st.sampled_from([(0, 255), (7, 8), (220, 222), (100, 110)]),
    blocks=st.lists(st.integers(1, 5), min_size=2, max_size=2),
    overlap=st.sampled_from([0, 0.25, 0.7, 1]),
    seed=st.integers(0, 99),
)
def test_other_settings_match_the_reference(radius, time_radius, levels, blocks, overlap, seed):
    shape = 2 * time_radius + 2, 2 * radius + 6, 2 * radius + 5
    volume = np.array(levels, np.uint8)[make_uint8_noise(*shape, high=1, seed=seed)]
    volume = (
        volume if seed % 2 else make_uint8_noise(*shape, low=levels[0], high=levels[1], seed=seed)
    )
    settings = blocks, overlap, radius, time_radius
    assert np.array_equal(lbp_top(volume, *settings), compute_reference_lbp_top(volume, *settings))


@pytest.mark.parametrize("far, code", [(109, 2), (108, 0)])
def test_a_tie_between_unequal_pixels_sets_the_bit(far, code):
    """Differences of -1, 3, 3 and 9 from the centre interpolate to exactly zero."""
    volume = np.zeros((7, 7, 7), np.uint8)
    volume[3, 3, 3], volume[3, :2, 5:] = 100, [[103, far], [99, 103]]
    assert compute_reference_code(volume[3], 3, 3, 3, 3) == code
    assert lbp_top(volume, blocks=(1, 1))[UNIFORM.index(code)] == 1


def test_every_constant_volume_has_code_255_everywhere():
    for level in range(256):
        histograms = lbp_top(np.full((7, 20, 20), level, np.uint8)).reshape(-1, 59)
        assert (histograms[:, UNIFORM.index(255)] == 1).all()


def test_the_papers_blocks_are_about_20_by_22_and_cover_the_face():
    columns, rows = compute_block_membership(98, 8, 0.7), compute_block_membership(122, 9, 0.7)
    assert set(columns.sum(axis=1)) <= {19, 20} and set(rows.sum(axis=1)) <= {21, 22}
    assert columns.any(axis=0).all() and rows.any(axis=0).all()


def test_a_pair_is_interpolated_to_seven_frames():
    pair = make_uint8_noise(2, 30, 30)
    blend = np.floor(np.linspace(*pair.astype(float), 7) + 0.5 + 1e-9).astype(np.uint8)
    assert np.array_equal(motion_lbp(pair), motion_lbp(blend))


def test_motion_runs_from_onset_to_apex_and_needs_two_frames():
    volume = make_uint8_noise(14, 128, 104)
    assert np.array_equal(
        describe_motion(make_array_clip(volume, onset=2, apex=10)), lbp_top(volume[2:11])
    )
    with pytest.raises(SampleError, match="two frames"):
        describe_motion(make_array_clip(volume, onset=4, apex=4))


def test_the_still_descriptor_is_the_xy_plane_of_the_key_frames():
    volume = make_uint8_noise(9, 128, 104)
    planes = np.array([lbp_top(np.stack([face] * 7))[:4248] for face in volume])
    assert np.array_equal(describe_still(make_array_clip(volume, apex=5)), planes[5])
    assert np.allclose(
        describe_still(make_array_clip(volume, has_apex=False)), planes[::2].mean(axis=0)
    )


def test_a_long_clip_needs_constant_extra_memory():
    volume = np.tile(make_uint8_noise(10, 128, 104), (200, 1, 1))
    expected = lbp_top(volume[:16])
    tracemalloc.start()
    actual = lbp_top(volume[:1996])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(actual, expected)
    assert peak < 2**21


@pytest.mark.parametrize(
    "volume, settings, message",
    [
        (np.zeros((7, 30, 30)), {}, "uint8"),
        (make_uint8_noise(30, 30), {}, "frames, height, width"),
        (make_uint8_noise(7, 6, 30), {}, "too small"),
        (make_uint8_noise(7, 30, 30), {"radius": 2.5}, "radius"),
        (make_uint8_noise(7, 30, 30), {"blocks": 8}, "two numbers"),
        (make_uint8_noise(7, 30, 30), {"blocks": [25, 2]}, "across"),
        (make_uint8_noise(7, 30, 30), {"overlap": 70}, "overlap"),
    ],
)
def test_bad_arguments_are_named(volume, settings, message):
    with pytest.raises(FerbenchError, match=message):
        lbp_top(volume, **settings)
