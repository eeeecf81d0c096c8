"""Each replica reads back as its writer specifies, and has its documented quirks."""

from collections import Counter
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from ferbench.core.config import Dataset
from ferbench.datasets.reading import read_dataset
from ferbench.faces.landmark_files import read_points
from ferbench.faces.schemes import EVALUATION_POINTS, IBUG, WEBMORPH
from support import replicas


def assert_read_as_written(replica, expected_samples=None, **settings):
    sheet = read_dataset(Dataset(**{"path": replica.root} | settings))
    assert sheet.samples
    actual = {(Path(sample.source.path), sample.subject, sample.label) for sample in sheet.samples}
    assert actual == {
        (take.path, take.subject, take.label) for take in expected_samples or replica.samples
    }
    assert sheet.synthetic
    skipped = {Path(entry.path) for entry in sheet.skipped}
    assert all({path, path.parent} & skipped for path in replica.left_out)
    return sheet


def test_ckplus_with_the_real_counts(tmp_path):
    replica = replicas.write_ckplus(tmp_path, real_counts=True, blank=True)
    sheet = assert_read_as_written(replica)
    assert len(sheet.samples) == 309 and len({sample.subject for sample in sheet.samples}) == 106
    assert Counter(replica.left_out.values()) == {"contempt": 18, "unlabelled": 266}


def test_ckplus_frames_come_in_three_formats_and_one_landmark_file_has_no_frame(tmp_path):
    replica = replicas.write_ckplus(tmp_path, people=3, labels=("fear", "anger"), extras=False)
    first_frames = [min(take.path.glob("*.png")) for take in replica.samples]
    shapes = {cv2.imread(str(path), cv2.IMREAD_UNCHANGED).shape for path in first_frames}
    assert shapes == {(183, 240), (180, 240, 3), (180, 270, 3)}
    landmarks, frames = (len(list(tmp_path.rglob(name))) for name in ("*_landmarks.txt", "*.png"))
    assert landmarks == frames + 1


def test_mmi(tmp_path):
    replica = replicas.write_mmi(tmp_path, labels=("fear", "disgust"), frames=6)
    sources = {
        Path(sample.source.path): sample.source
        for sample in assert_read_as_written(replica).samples
    }
    for take in replica.samples:
        source = sources[take.path]
        assert int(source.rotation or 0) == take.facts["rotation"]
        assert (source.view == "two") == (take.facts["view"] != "full")
        assert (
            abs(int(source.apex) - take.apex) <= 1 if take.facts["oao"] else source.apex == "auto"
        )
        with av.open(str(take.path)) as video:
            assert video.streams.video[0].sample_aspect_ratio == Fraction(16, 15)
            assert next(video.decode(video=0)).interlaced_frame


@pytest.mark.parametrize("cropped", [False, True])
def test_each_subset_of_oulu(tmp_path, cropped):
    replica = replicas.write_oulu(tmp_path, cropped=cropped, blank=True)
    subsets = {take.path.parents[1] for take in replica.samples}
    assert len(subsets) == 6
    for subset in subsets:
        expected_samples = [take for take in replica.samples if subset in take.path.parents]
        assert_read_as_written(replica, expected_samples, path=subset)


def test_cremad(tmp_path):
    replica = replicas.write_cremad(tmp_path, blank=True)
    assert_read_as_written(replica)
    assert len(replica.left_out) == 4


def test_ravdess_has_every_recording_twice_with_different_bytes(tmp_path):
    replica = replicas.write_ravdess(tmp_path, song=True, blank=True)
    assert len(assert_read_as_written(replica).skipped) == len(replica.samples) == 18
    assert all(
        take.path.read_bytes() != take.facts["twin"].read_bytes() for take in replica.samples
    )


def test_nvie(tmp_path):
    replica = replicas.write_nvie(tmp_path, people=2, frames=2)
    assert_read_as_written(
        replica, path=tmp_path / "manifest.csv", ratings=tmp_path / "ratings.csv"
    )
    assert len(replica.left_out) == 4


def test_london_has_the_ground_truth_points_in_webmorph_order(tmp_path):
    replica = replicas.write_london(tmp_path, people=2)
    assert_read_as_written(replica)
    neutral = replica.samples[0]
    landmarks = WEBMORPH.points(
        read_points(neutral.path.with_suffix(".tem")), (*EVALUATION_POINTS, "chin")
    )
    assert np.allclose(
        landmarks, IBUG.points(neutral.facts["points"], (*EVALUATION_POINTS, "chin")), atol=0.06
    )
