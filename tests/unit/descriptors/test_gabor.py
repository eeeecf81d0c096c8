import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import convolve2d, fftconvolve

from ferbench.core.errors import FerbenchError
from ferbench.descriptors import gabor_histogram
from ferbench.descriptors.gabor import describe_clip, fusion_images
from support.array_clips import make_array_clip, make_uint8_noise


def build_reference_kernel(scale, angle, sigma):
    k = np.pi / 2 / np.sqrt(2) ** scale
    radius = int(np.ceil(round(3 * sigma / k, 6)))
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    envelope = k**2 / sigma**2 * np.exp(-(k**2) * (x**2 + y**2) / (2 * sigma**2))
    wave = np.exp(1j * k * (np.cos(angle) * x + np.sin(angle) * y))
    return envelope * (wave - np.average(wave, weights=envelope))


def compute_reference_fusion(face, scales=5, orientations=8, sigma=2 * np.pi, convolve=convolve2d):
    magnitudes = np.zeros((scales, orientations, *face.shape))
    for v, u in np.ndindex(scales, orientations):
        kernel = build_reference_kernel(v, u * np.pi / orientations, sigma)
        padded = np.pad(face.astype(float), len(kernel) // 2, mode="symmetric")
        magnitudes[v, u] = abs(convolve(padded, kernel, mode="valid"))
    return (magnitudes >= magnitudes.max(axis=1, keepdims=True) - 1e-8).argmax(axis=1)


def test_the_papers_bank_agrees_with_direct_convolution():
    assert [len(build_reference_kernel(v, 0, 2 * np.pi)) for v in (0, 4)] == [25, 97]
    face = make_uint8_noise(21, 18)
    assert np.array_equal(fusion_images(face), compute_reference_fusion(face))


def test_a_full_size_face_gives_the_reference_histograms():
    face = make_uint8_noise(128, 104)
    face[40:90, 20:80] = 200
    cells = compute_reference_fusion(face, convolve=fftconvolve).reshape(5, 8, 16, 8, 13, 1)
    expected = (cells == np.arange(8)).mean(axis=(2, 4))
    assert np.array_equal(gabor_histogram(face), expected.astype(np.float32).ravel())


@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    scales=st.integers(1, 3),
    orientations=st.integers(1, 9),
    sigma=st.floats(1, 5),
)
def test_other_banks_agree_with_direct_convolution(shape, scales, orientations, sigma):
    face, bank = make_uint8_noise(*shape), (scales, orientations, round(sigma, 3))
    assert np.array_equal(fusion_images(face, *bank), compute_reference_fusion(face, *bank))


@pytest.mark.parametrize("orientation", range(8))
def test_a_grating_is_assigned_its_orientation(orientation):
    y, x = np.mgrid[:128, :104]
    angle = orientation * np.pi / 8
    face = 128 + 100 * np.cos(np.pi / 4 * (x * np.cos(angle) + y * np.sin(angle)))
    assert (fusion_images(face.astype(np.uint8))[2, 24:-24, 24:-24] == orientation).all()


@pytest.mark.parametrize("level", [0, 1, 127, 255])
def test_a_constant_image_takes_the_lowest_index(level):
    assert not fusion_images(np.full((128, 104), level, np.uint8)).any()


def test_the_descriptor_pools_the_key_frames():
    volume = make_uint8_noise(9, 128, 104)
    histograms = np.array([gabor_histogram(face, [4, 2], 2) for face in volume])
    assert np.array_equal(describe_clip(make_array_clip(volume, apex=3), [4, 2], 2), histograms[3])
    assert np.allclose(
        describe_clip(make_array_clip(volume, has_apex=False), [4, 2], 2),
        histograms[::2].mean(axis=0),
    )


@pytest.mark.parametrize(
    "face, settings, message",
    [
        (make_uint8_noise(20, 20, 3), {}, "grey"),
        (make_uint8_noise(2000, 8), {}, "pixels per side"),
        (make_uint8_noise(20, 20), {"scales": 0}, "scales"),
        (make_uint8_noise(20, 20), {"sigma": "wide"}, "sigma"),
        (make_uint8_noise(20, 20), {"blocks": [8, 21]}, "down"),
    ],
)
def test_bad_arguments_are_named(face, settings, message):
    with pytest.raises(FerbenchError, match=message):
        gabor_histogram(face, **settings)


@settings(max_examples=15)
@given(seed=st.integers(0, 10_000), contrast=st.sampled_from([40, 255]))
def test_near_ties_in_a_smooth_face_are_resolved_as_in_exact_arithmetic(seed, contrast):
    coarse = np.random.default_rng(seed).integers(0, contrast + 1, (4, 4)).astype(np.uint8)
    face = cv2.resize(coarse, (56, 64))
    assert np.array_equal(
        fusion_images(face, 2), compute_reference_fusion(face, 2, convolve=fftconvolve)
    )
