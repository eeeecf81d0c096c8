"""Zhao's Table 9: the runtime of each method per frame.

Job timings cannot compare the methods: a study computes the three LBP planes once for all methods,
and a job's startup takes longer than its work. Each method is therefore timed separately on a few
aligned clips.
"""

import time
import timeit
from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np

from ferbench.descriptors import gabor, lbp
from ferbench.io.feature_store import read_index
from ferbench.io.store import read_shard
from ferbench.report.formatting import format_number
from ferbench.report.outcomes import get_measurements
from ferbench.report.papers import published
from ferbench.report.papers.runs import ZHAO_FUSION
from ferbench.report.papers.sources import NOT_RUN, PaperDataset
from ferbench.report.papers.zhao2017 import DISPLAY_NAMES
from ferbench.report.results import DatasetResults
from ferbench.report.tables.formats import Block, Table

_MAX_CLIPS, _REPEATS = 20, 3
_METHODS = ("lbp_top", "motion_lbp", ZHAO_FUSION)


def time_descriptors(dataset: DatasetResults) -> dict[str, float]:
    """Time the descriptors of each method, with the parameters in the dataset's feature stores.

    Parameters
    ----------
    dataset : DatasetResults
        A dataset with aligned clips and the feature stores ``lbp_top`` and ``gabor``.

    Returns
    -------
    dict[str, float]
        CPU milliseconds per frame by method; empty if the clips or stores are missing.
    """
    stores = [dataset.folder / "features" / f"{name}.h5" for name in ("lbp_top", "gabor")]
    if not all(path.exists() for path in stores):
        return {}
    lbp_index, gabor_index = map(read_index, stores)
    shared_samples = set(lbp_index.samples) & set(gabor_index.samples)
    clips = (
        clip for path in dataset.list_shard_files() for _, clip in read_shard(path, shared_samples)
    )
    seconds, frame_count = np.zeros(3), 0
    for clip in islice(clips, _MAX_CLIPS):
        calls = (
            partial(lbp.lbp_top, clip.motion, **lbp_index.parameters),
            partial(lbp.motion_lbp, clip.motion, **lbp_index.parameters),
            partial(gabor.describe_clip, clip, **gabor_index.parameters),
        )
        timers = (timeit.Timer(call, timer=time.process_time) for call in calls)
        seconds += [min(timer.repeat(_REPEATS, 1)) for timer in timers]
        frame_count += len(clip.volume)
    if not frame_count:
        return {}
    lbp_top_ms, motion_lbp_ms, gabor_ms = 1000 * seconds / frame_count
    return dict(zip(_METHODS, (lbp_top_ms, motion_lbp_ms, motion_lbp_ms + gabor_ms), strict=True))


def _measure_ms_per_frame(source: PaperDataset) -> dict[str, tuple[float, float]]:
    """Return (alignment, description) ms per frame by method; empty unless both are measurable."""
    dataset = source.dataset
    if not dataset or dataset.stopped:
        return {}
    frame_count, align_ms = (
        get_measurements(dataset, "frames").sum(),
        get_measurements(dataset, "align_ms"),
    )
    if not frame_count or align_ms.empty:
        return {}
    return {
        method: (align_ms.sum() / frame_count, describe_ms)
        for method, describe_ms in time_descriptors(dataset).items()
    }


def build_runtime_table(sources: Sequence[PaperDataset]) -> Table:
    """Time the methods on each of `sources` and build the table, with one block per dataset."""
    blocks, findings = [], []
    for source in sources:
        rows, times = [], _measure_ms_per_frame(source)
        for method in _METHODS:
            stage_ms, published_ms = (
                times.get(method, ()),
                published.get_ms_per_frame(source.role).get(method),
            )
            total = sum(stage_ms)
            cells = (
                [format_number(value, 3) for value in (*stage_ms, total)]
                if stage_ms
                else ["", "", NOT_RUN]
            )
            difference = (
                format_number(total - published_ms, 2, "+") if stage_ms and published_ms else ""
            )
            rows.append(
                [
                    DISPLAY_NAMES[method],
                    *cells,
                    *source.filter_published_cells(format_number(published_ms, 0), difference),
                ]
            )
        blocks.append(Block(source.format_heading(), rows))
        if times:
            motion_ratio, fusion_ratio = (
                times[method][1] / times["lbp_top"][1] for method in _METHODS[1:]
            )
            findings.append(
                f"{source.format_heading()}: motion LBP takes {motion_ratio:.2f} times as long as "
                f"LBP-TOP to describe a clip, and with Gabor {fusion_ratio:.2f} times."
            )
        elif source.dataset and not source.dataset.stopped:
            findings.append(
                f"{source.dataset.name}: {NOT_RUN}, because timing needs its aligned clips in "
                "faces/ and its stores lbp_top and gabor."
            )
    notes = [
        *findings,
        "Ours is CPU time over all frames. Each method computes only its own planes, on up to "
        f"{_MAX_CLIPS} aligned clips; the quickest of {_REPEATS} tries counts. The SVM, which runs "
        "once a clip, is left out.",
        *sources[0].filter_published_cells(
            "The paper timed MATLAB and C++ on a Core i7-6700, so compare the ratios and not the "
            "times. It finds its method quicker than LBP-TOP."
        ),
        *(note for source in sources for note in source.list_notes()),
    ]
    header = ["Method", "Decode and align", "Describe", "Ours"]
    header += sources[0].filter_published_cells("Published", "Difference")
    return Table("Time a frame (ms).", header, blocks, notes)
