"""Shards and feature stores round-trip their contents exactly."""

import dataclasses
import hashlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferbench.faces.align import align_frames, make_aligner
from ferbench.io import feature_store, store
from ferbench.io.feature_store import merge_stores, read_features, read_index, write_features
from ferbench.io.packing import pack_array, unpack_array

ABOUT = {"descriptor": "d", "parameters": {}, "code_digest": ""}


def make_image(*shape, seed=0):
    return cv2.blur(np.random.default_rng(seed).integers(0, 256, shape, np.uint8), (3, 3))


def align_precropped(*frames):
    return align_frames(frames, make_aligner("cropped"), onset=0, apex="last")


@given(
    shape=st.lists(st.integers(0, 4), min_size=1, max_size=4),
    constant_axes=st.sets(st.sampled_from([0, -1])),
    dtype=st.sampled_from([np.uint8, np.uint8, np.float32]),
)
def test_packing_is_lossless(shape, constant_axes, dtype):
    array = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    for axis in constant_axes if array.size else ():
        array[:] = array.take([0], axis)
    before = array.copy()
    data, packing = pack_array(array)
    np.testing.assert_array_equal(
        unpack_array(np.frombuffer(data, np.uint8), packing), before, strict=True
    )
    np.testing.assert_array_equal(array, before)


@pytest.mark.parametrize("buffer_bytes", [2**24, 1000])
def test_a_shard_round_trips_every_field(tmp_path, monkeypatch, buffer_bytes):
    monkeypatch.setattr(store, "_WRITE_BUFFER_BYTES", buffer_bytes)
    still = align_precropped(make_image(48, 48))
    clips = {
        "still": still,
        "colour": align_precropped(make_image(60, 50, 3), make_image(60, 50, 3, seed=1)),
        "large": align_precropped(make_image(300, 200, 3)),
        "clip": align_precropped(*(make_image(48, 48, seed=seed) for seed in range(4))),
        "stretched": align_frames([make_image(47, 31)], make_aligner("none")),
        "edited": dataclasses.replace(still, wide=255 - still.wide),
    }
    store.write_shard(tmp_path / "0.h5", "faces", [("lost", "no face"), *clips.items()])
    with store.open_shard(tmp_path / "0.h5") as loaded:
        assert list(loaded) == list(clips)
        for name, clip in clips.items():
            for field in set(vars(clip)) - {"originals"}:
                np.testing.assert_array_equal(
                    getattr(loaded[name], field), getattr(clip, field), strict=True
                )
            assert loaded[name].volume.flags.writeable and loaded[name].landmarks.flags.writeable


def test_a_small_still_takes_under_12_kb(tmp_path):
    clips = ((str(seed), align_precropped(make_image(48, 48, seed=seed))) for seed in range(50))
    store.write_shard(tmp_path / "0.h5", "faces", clips)
    assert (tmp_path / "0.h5").stat().st_size < 50 * 12_000


def test_a_shard_may_be_empty(tmp_path):
    store.write_shard(tmp_path / "0.h5", "faces", [("lost", "no face")])
    assert not list(store.read_shard(tmp_path / "0.h5"))


@given(
    seed=st.integers(0, 999), count=st.integers(0, 60), batch_values=st.sampled_from([1, 20, 2**22])
)
def test_parts_and_retained_rows_merge_into_one_store(tmp_path_factory, seed, count, batch_values):
    rng, directory = np.random.default_rng(seed), tmp_path_factory.mktemp("parts")

    def generate_rows(names):
        return {s: rng.random(3, np.float32) if rng.random() < 0.9 else f"no {s}" for s in names}

    names = [f"é{number}" for number in rng.permutation(count)]
    old, retained = generate_rows(names[::2]), names[: count // 2]
    parts = [generate_rows(names[start::5]) for start in range(3)]
    expected = {s: old[s] for s in retained if s in old} | parts[0] | parts[1] | parts[2]
    paths = [directory / f"{number}.h5" for number in range(4)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(feature_store, "_BATCH_VALUES", batch_values)
        patch.setattr(feature_store, "_MAX_OPEN_FILES", 2)
        for path, rows in zip(paths, [old, *parts], strict=True):
            write_features(path, ABOUT, rows.items())
        write_features(paths[0], ABOUT, merge_stores(paths[1:], (paths[0], retained)))
    samples, features = read_features(paths[0])
    index = read_index(paths[0])
    assert index.failures == {s: row for s, row in expected.items() if isinstance(row, str)}
    assert samples == sorted(set(expected) - set(index.failures))
    assert features.tolist() == [expected[sample].tolist() for sample in samples]
    content = b"".join(s.encode() + b"\0" + expected[s].tobytes() for s in samples)
    assert index.digest == hashlib.sha256(content).hexdigest()
