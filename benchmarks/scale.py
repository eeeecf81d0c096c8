"""CPU time of each workflow stage, and peak memory of its largest job, at two dataset sizes.

    python -m benchmarks.scale                    300 and 3,000 simulated clips
    python -m benchmarks.scale stills [N ...]     30,000 and 300,000 small stills, or N

Stills use only `gabor`, whose feature vectors are short enough to keep disk usage under 15 GB.
"""

import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.running import SNAKEMAKE_COMMAND, get_cached_dataset, read_job_usage, time_command
from ferbench.datasets.simulator.demo import write_demo

LABELS = ("anger", "disgust", "fear", "happiness", "neutral", "sadness", "surprise")
METHODS = ("motion_lbp_gabor", "kernel_fusion", "bn_decision", "svm_decision")
STAGE_JOB_PREFIXES = {
    "Alignment": "align",
    "Thermal alignment": "align_thermal",
    "`lbp_top`": "describe/d/lbp_top",
    "`gabor`": "describe/d/gabor",
    "Filling the stores": "fill_store",
    **{f"One fold of `{method}`": f"train/d/subject10/{method}" for method in METHODS},
}


def _format_usage(jobs: Sequence[dict]) -> str:
    cpu_seconds = sum(job["cpu_seconds"] for job in jobs)
    peak_mb = max(job["peak_mb"] for job in jobs)
    return f"{cpu_seconds:,.1f} s, {peak_mb:,.0f} MB"


def measure_clips(clip_count: int) -> dict[str, str]:
    """Run one fold of `METHODS` on simulated clips, and return the table cells by stage."""
    data_directory = get_cached_dataset(
        f"demo-{clip_count}", partial(write_demo, seed=7, people=clip_count // 6)
    )
    fold_targets = [f"results/d/subject10/{method}/batch-1of10" for method in METHODS]
    config = ["--config", f"data={data_directory}", "name=d", "fold_batch=1"]
    with tempfile.TemporaryDirectory() as temporary_directory:
        time_command(
            [*SNAKEMAKE_COMMAND, *fold_targets, "--cores", 2, *config], Path(temporary_directory)
        )
        return {
            title: _format_usage(read_job_usage(Path(temporary_directory), job_prefix))
            for title, job_prefix in STAGE_JOB_PREFIXES.items()
        }


def write_stills(directory: Path, image_count: int) -> None:
    """Write 48-pixel JPEGs in FER2013's layout: random textures with a weak class pattern."""
    rng = np.random.default_rng(7)
    class_patterns = rng.normal(0, 5, (len(LABELS), 16, 16))
    for index in range(image_count):
        class_index = index % len(LABELS)
        texture = cv2.resize(rng.normal(128 + class_patterns[class_index], 40), (48, 48))
        path = (
            directory / ("train" if index % 10 else "test") / LABELS[class_index] / f"{index}.jpg"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), texture.clip(0, 255).astype(np.uint8))
    (directory / "SYNTHETIC.txt").write_text("Random textures, for timing only.\n")


def measure_stills(image_count: int) -> dict[str, str]:
    """Run the workflow on synthetic stills, and return the table cells by row label."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        write_stills(directory / "raw", image_count)
        config = ["--config", "data=raw", "name=d", "methods=gabor"]
        wall_seconds = time_command([*SNAKEMAKE_COMMAND, "--cores", 2, *config], directory)
        rules = sorted(path.stem for path in (directory / "results/.fingerprints").iterdir())
        cells = {
            f"`{rule}`": _format_usage(jobs)
            for rule in rules
            if (jobs := read_job_usage(directory, rule))
        }
        cells["Wall time on two cores, with planning"] = f"{wall_seconds:,.0f} s"
        for kind in ("faces", "features"):
            byte_count = sum(
                file.stat().st_size for file in (directory / "results/d" / kind).rglob("*")
            )
            cells[f"`{kind}/` on disk"] = f"{byte_count / 1e6:,.0f} MB"
        return cells


def print_table(columns: Mapping[str, Mapping[str, str]]) -> None:
    """Print a Markdown table from a mapping of column heading to row label to cell."""
    print("| Stage | " + " | ".join(columns) + " |\n|---|" + "---|" * len(columns))
    for stage in next(iter(columns.values())):
        print(
            "| " + " | ".join([stage, *(cells.get(stage, "") for cells in columns.values())]) + " |"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["stills"]:
        counts = [*map(int, sys.argv[2:])] or [30_000, 300_000]
        print_table({f"{count:,} stills": measure_stills(count) for count in counts})
    else:
        print_table({f"{count:,} clips": measure_clips(count) for count in (300, 3000)})
