"""The number of jobs stays small for a large dataset."""

import re

from hypothesis import given
from hypothesis import strategies as st

from ferbench.core.sheet import Source
from ferbench.pipeline.shards import shards
from support.workflow_helpers import run_workflow, write_rows


@given(st.sets(st.text(min_size=1), min_size=2, max_size=200), st.integers(1, 50))
def test_new_sample_changes_at_most_one_existing_shard(ids, shard_size):
    sources = [Source(sample) for sample in sorted(ids)]
    before, after = shards(sources[1:], shard_size), shards(sources, shard_size)
    assert sum(after.get(name) != members for name, members in before.items()) <= 1
    assert max(map(len, after.values())) <= shard_size
    assert sorted(source.sample for members in after.values() for source in members) == sorted(ids)


def test_job_count_scales_with_shards_not_clips(tmp_path):
    (tmp_path / "raw").mkdir()
    rows = [
        {"path": f"{index}.flv", "subject": index % 91, "label": "abcdef"[index % 6]}
        for index in range(7442)
    ]
    for row in rows:
        (tmp_path / "raw" / row["path"]).write_text(row["path"])
    config = {"data": write_rows(tmp_path / "raw/big.csv", rows), "methods": ["motion_lbp_gabor"]}
    job_counts = dict(
        re.findall(r"^(\w+) +(\d+)$", run_workflow(tmp_path, "--dry-run", **config), re.M)
    )
    assert 75 <= int(job_counts["align"]) <= 150
    assert int(job_counts["train"]) == 10
    assert int(job_counts["total"]) < 500
    assert not (tmp_path / "results").exists()
