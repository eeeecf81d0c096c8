"""Zhao's Table 9, with a fake clock that only the descriptors advance."""

import pytest

from ferbench.descriptors import gabor, lbp
from ferbench.report.papers import runtime
from ferbench.report.papers.sources import PaperDataset
from support.study_builders import add_clips, add_dataset, make_balanced_samples, make_study


@pytest.fixture
def source(tmp_path):
    samples = [row | {"frames": 10, "align_ms": 30} for row in make_balanced_samples(1)]
    data = add_dataset(make_study(tmp_path), "ckplus", samples)
    add_clips(data)
    return PaperDataset("ckplus", data, {})


def test_each_method_is_timed_on_its_planes_with_stored_parameters(source, monkeypatch):
    durations, count = [], lbp._count_codes

    def count_plane(volume, margins, *others):
        durations.append(0.005 * margins[1])
        return count(volume, margins, *others)

    monkeypatch.setattr(lbp, "_count_codes", count_plane)
    monkeypatch.setattr(
        gabor, "describe_clip", lambda clip, scales: durations.append(0.002 * scales)
    )
    monkeypatch.setattr(runtime.time, "process_time", lambda: sum(durations))
    table = runtime.build_runtime_table([source])
    assert table.blocks[0].rows == [
        ["LBP-TOP", "3.000", "3.000", "6.000", "349", "-343.00"],
        ["Motion LBP", "3.000", "2.000", "5.000", "", ""],
        ["Motion LBP + Gabor", "3.000", "2.400", "5.400", "280", "-274.60"],
    ]
    assert "0.67 times as long" in table.notes[0]
    assert "with Gabor 0.80 times" in table.notes[0]


def test_deleted_faces_are_named_as_the_reason(source):
    source.dataset.list_shard_files()[0].unlink()
    table = runtime.build_runtime_table([source])
    assert {row[3] for row in table.blocks[0].rows} == {"not run"}
    assert "faces/" in table.notes[0]
