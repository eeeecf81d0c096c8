"""Near-duplicate images and subject id variants are detected, without false positives."""

import csv
from itertools import combinations, pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import DisjointSet

from ferbench.datasets.simulator.render import sequence
from ferbench.datasets.subjects import get_subject_key
from ferbench.evaluation.leakage.matching import find_near_duplicates
from ferbench.evaluation.leakage.signatures import MAX_THUMBNAILS, compute_signature
from ferbench.faces.align import align_frames, make_aligner
from support.workflow_helpers import make_grating


def make_signature(*frames, aligner=None):
    return compute_signature(align_frames(frames, aligner or make_aligner("none"), apex="none"))


def make_texture(seed, size=96):
    rng = np.random.default_rng(seed)
    layers = (
        sigma * cv2.GaussianBlur(rng.normal(size=(size, size)), (0, 0), sigma)
        for sigma in (2, 5, 10)
    )
    return (120 + 60 * sum(layers)).clip(0, 255).astype(np.uint8)


def add_noise(image, seed):
    noise = np.random.default_rng(seed).normal(0, 2, image.shape)
    return (image + noise).clip(0, 255).astype(np.uint8)


def recompress_jpeg(image, quality):
    data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(data, cv2.IMREAD_UNCHANGED)


def get_index_pairs(pairs):
    return [pair[:2] for pair in pairs]


def get_components(pairs, count):
    sets = DisjointSet(range(count))
    for first, second, _ in pairs:
        sets.merge(first, second)
    return sorted(map(sorted, sets.subsets()))


TRANSFORMS = {
    "saved again": lambda p: recompress_jpeg(p, 30),
    "rescaled": lambda p: cv2.resize(p, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA),
    "brightened": lambda p: cv2.convertScaleAbs(p, alpha=1.3, beta=30),
    "flattened": lambda p: p // 3 + 80,
    "gamma": lambda p: (255 * (p / 255) ** 0.6).astype(np.uint8),
    "mirrored": lambda p: p[:, ::-1].copy(),
    "cropped": lambda p: p[len(p) // 12 :, len(p) // 30 : -len(p) // 14].copy(),
}


@pytest.fixture(scope="module")
def unrelated_signatures():
    return [make_signature(make_texture(seed)) for seed in range(40)]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_copy_is_paired_with_its_original_alone(unrelated_signatures, transform):
    copies = [make_signature(TRANSFORMS[transform](make_texture(seed))) for seed in range(5)]
    pairs = find_near_duplicates(unrelated_signatures + copies)
    assert get_index_pairs(pairs) == [(seed, 40 + seed) for seed in range(5)]
    assert all(0.9 < similarity <= 1 for *_, similarity in pairs)


def test_two_samples_are_enough(unrelated_signatures):
    assert get_index_pairs(
        find_near_duplicates(
            [unrelated_signatures[0], make_signature(recompress_jpeg(make_texture(0), 60))]
        )
    ) == [(0, 1)]
    assert (
        find_near_duplicates(unrelated_signatures[:2])
        == find_near_duplicates(unrelated_signatures[:1])
        == find_near_duplicates([])
        == []
    )


def test_copies_are_found_where_only_some_cells_are_searched():
    small = [make_texture(seed, 32) for seed in range(4000)]
    rows = [
        image.reshape(1, -1)
        for image in small + [add_noise(image[:, ::-1], 0) for image in small[:50]]
    ]
    assert get_index_pairs(find_near_duplicates(rows)) == [
        (seed, 4000 + seed) for seed in range(50)
    ]


def test_a_still_or_a_segment_from_anywhere_in_a_clip_is_found(unrelated_signatures):
    scenes = [make_texture(100 + seed) for seed in range(8)]
    frames = [
        cv2.addWeighted(a, 1 - t / 12, b, t / 12, 0) for a, b in pairwise(scenes) for t in range(12)
    ]
    frames[41] = make_texture(200)
    clip = make_signature(*frames)
    for segment in [frames[t : t + 1] for t in (0, 17, 41, 66, 83)] + [frames[50:58]]:
        copy = make_signature(*(recompress_jpeg(frame, 75) for frame in segment))
        assert get_index_pairs(find_near_duplicates([clip, copy, *unrelated_signatures])) == [
            (0, 1)
        ]


def test_signatures_stay_small():
    assert (
        make_signature(make_texture(0)).nbytes
        == make_signature(*[make_texture(0)] * 30).nbytes
        == 1024
    )
    assert len(make_signature(*(make_texture(seed, 32) for seed in range(700)))) == MAX_THUMBNAILS


@pytest.mark.parametrize("variation", ["equal", "nearly equal", "blank"])
def test_many_duplicates_of_one_image_are_connected_by_few_pairs(variation):
    image = make_texture(0)
    rows = [
        make_signature(add_noise(image, 0 if variation == "equal" else seed)) for seed in range(500)
    ]
    pairs = find_near_duplicates(
        [np.zeros_like(row) if variation == "blank" else row for row in rows]
    )
    assert len(get_components(pairs, 500)) == 1
    assert len(pairs) < 5 * 500


def test_two_clusters_of_the_same_image_are_merged(unrelated_signatures):
    versions = make_texture(100), TRANSFORMS["cropped"](make_texture(100))
    clusters = [
        make_signature(add_noise(version, seed)) for version in versions for seed in range(20)
    ]
    assert list(range(40)) in get_components(
        find_near_duplicates(clusters + unrelated_signatures), 80
    )


def test_same_subject_neighbors_do_not_hide_a_cross_subject_duplicate():
    frames = [make_signature(add_noise(make_texture(0), seed)) for seed in range(30)]
    pairs = find_near_duplicates(
        [*frames, make_signature(recompress_jpeg(make_texture(0), 40))], ["ann"] * 30 + ["bo"]
    )
    assert get_index_pairs(pairs) == [(frame, 30) for frame in range(30)]


@pytest.fixture(scope="module")
def versions():
    return [
        [
            make_signature(make_texture(seed)),
            make_signature(recompress_jpeg(make_texture(seed), 60)),
        ]
        for seed in range(3)
    ]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1), st.integers(0, 2)), max_size=10))
def test_pairs_connect_just_the_copies_that_cross_subjects(versions, samples):
    rows = [versions[image][version] for image, version, _ in samples]
    pairs = find_near_duplicates(rows, [subject for *_, subject in samples])
    expected = [
        (i, j, 1)
        for (i, a), (j, b) in combinations(enumerate(samples), 2)
        if a[0] == b[0] and a[2] != b[2]
    ]
    assert set(get_index_pairs(pairs)) <= set(get_index_pairs(expected))
    assert get_components(pairs, len(rows)) == get_components(expected, len(rows))


def test_the_order_of_the_samples_changes_nothing(unrelated_signatures):
    rows = unrelated_signatures + [
        make_signature(transform(make_texture(s)))
        for transform in TRANSFORMS.values()
        for s in (0, 1)
    ]
    order = np.random.default_rng(0).permutation(len(rows)).tolist()
    shuffled = find_near_duplicates([rows[index] for index in order])
    restored = sorted((*sorted((order[a], order[b])), score) for a, b, score in shuffled)
    assert restored == find_near_duplicates(rows) != []


def test_noisy_gratings_are_not_duplicates():
    rows = [
        make_signature(make_grating(0, [n, 0]), make_grating(n % 3 * 0.6, [n, 1]))
        for n in range(200)
    ]
    assert find_near_duplicates(rows) == []


def test_a_shared_background_does_not_make_images_duplicates():
    images = [make_texture(0) for _ in range(20)]
    for seed, image in enumerate(images):
        image[32:64, 32:64] = make_texture(1 + seed, 32)
    assert find_near_duplicates([make_signature(image) for image in images]) == []


@pytest.mark.parametrize("name", ["none", pytest.param("mesh", marks=pytest.mark.slow)])
def test_simulated_people_are_not_duplicates(name):
    aligner = make_aligner(name)
    takes = (sequence(0, subject, "happiness", frames=2, thermal=False) for subject in range(24))
    assert (
        find_near_duplicates(
            [make_signature(*take.frames[..., ::-1], aligner=aligner) for take in takes]
        )
        == []
    )


@pytest.mark.real
def test_real_photos_match_their_copies_and_no_other_person(real_data):
    aligner, directory = make_aligner("mesh"), real_data / "cmu-faces"
    rows = list(csv.DictReader((directory / "stills.csv").read_text().splitlines()))
    rows = [row for row in rows if row["eyes"] == "open"]
    photos = [cv2.imread(directory / row["path"]) for row in rows]
    copies = [recompress_jpeg(photo[:, ::-1], 75) for photo in photos[::2]]
    people = [row["subject"] for row in rows + rows[::2]]
    subjects = people[: len(rows)] + [f"guest {subject}" for subject in people[len(rows) :]]
    pairs = get_index_pairs(
        find_near_duplicates(
            [make_signature(p, aligner=aligner) for p in photos + copies], subjects
        )
    )
    assert {(2 * copy, len(rows) + copy) for copy in range(len(copies))} <= set(pairs)
    assert all(people[a] == people[b] for a, b in pairs)


SPELLINGS = [
    ["1", "001", "1.0", " 1,00 ", "S01", "S-01", "s_1", "sub-01", "Subject 1", "\uff11", "\u0661"],
    ["0", "000", "0.0"],
    ["10", "010", "10.0"],
    ["1-11", "01_11", "S1 11"],
    ["11-1"],
    ["111"],
    ["1.1"],
    ["1.10"],
    ["1-0"],
    ["F01", "f 1", "F1.0"],
    ["M01"],
    ["P01"],
    ["1a", "01-A"],
    ["s"],
    ["sam1"],
    ["José Núñez", "Jose\u0301 Nun\u0303ez", "JOSE_NUNEZ", "jose\u00a0nunez\u200b", "JoseNunez"],
    ["Søren Groß", "SOREN GROSS"],
    ["राम"],
    ["रमा"],
    ["王伟", "王 伟"],
    ["王芳"],
    ["?"],
    ["-"],
]  # fmt: skip


def test_spellings_of_one_id_share_a_key_that_no_other_id_has():
    keys = [{get_subject_key(spelling) for spelling in spellings} for spellings in SPELLINGS]
    assert [key for key in keys if len(key) > 1] == []
    assert len(set.union(*keys)) == len(SPELLINGS)


NUMBERS = st.lists(st.integers(0, 120), min_size=1, max_size=3)


@given(NUMBERS, NUMBERS, st.sampled_from("-_ /"), st.integers(1, 5))
def test_numbered_ids_match_only_if_their_numbers_are_equal(first, second, separator, width):
    padded = "S" + separator.join(f"{number:0{width}}" for number in first)
    assert get_subject_key(padded) == get_subject_key("-".join(map(str, first)))
    assert (get_subject_key(padded) == get_subject_key("-".join(map(str, second)))) == (
        first == second
    )
