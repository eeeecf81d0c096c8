"""`python -m benchmarks.interfaces`: the commands and the Python API at a typical size and at 10x.

Commands and Python calls are measured in wall time, and workflow jobs in CPU time.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import yaml

from benchmarks.running import FERBENCH_COMMAND, get_cached_dataset, read_job_usage, time_command
from benchmarks.scale import LABELS, print_table, write_stills
from ferbench.datasets.simulator.demo import write_demo
from ferbench.evaluation.leakage.matching import find_near_duplicates
from ferbench.io.files import read_tsv, write_tsv
from ferbench.io.signatures import read_signatures
from ferbench.predictor import Model
from ferbench.report.scorecard import Scorecard
from ferbench.report.submissions import read_submissions

COMPARISON_METHODS = (
    *("hog3d", "sift3d", "phog_top_flow", "boosted_lbp", "adalbp", "aam_combined"),
    *("adaboost", "hmm", "ga_knn"),
)
RUN_COMMAND = [*FERBENCH_COMMAND, "run", "--configfile", "study.yaml"]
Timings = Iterator[tuple[str, float]]


def time_call(function: Callable[[], object]) -> float:
    """Return the wall time of one call, in seconds."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def sum_cpu_seconds(directory: Path, *job_prefixes: str) -> float:
    """Return the total CPU time of the jobs that match ``job_prefixes``; see `read_job_usage`."""
    return sum(
        job_usage["cpu_seconds"]
        for prefix in job_prefixes
        for job_usage in read_job_usage(directory, prefix)
    )


def write_external_predictions(directory: Path, method_count: int) -> dict[str, str]:
    """Write prediction files of simulated methods with accuracies of 50 to 70%.

    Parameters
    ----------
    directory : Path
        A working directory with the results of ``gabor``, whose samples and folds are copied.
    method_count : int
        The number of files.

    Returns
    -------
    dict of str to str
        Each method's file, relative to ``directory``.
    """
    rng = np.random.default_rng(0)
    rows = read_tsv(directory / "results/d/subject10/gabor/predictions.tsv")
    y_one_hot = np.array([[row["label"] == label for label in LABELS] for row in rows])
    copied_columns = ("sample", "subject", "fold", "label")
    score_columns = [f"score_{label}" for label in LABELS]
    for index, signal in enumerate(np.linspace(1.3, 1.9, method_count)):
        logits = rng.normal(signal * y_one_hot).round(3).tolist()
        table = (
            row | dict(zip(score_columns, row_logits, strict=True))
            for row, row_logits in zip(rows, logits, strict=True)
        )
        write_tsv(directory / f"m{index}.tsv", [*copied_columns, *score_columns], table)
    return {f"m{index}": f"m{index}.tsv" for index in range(method_count)}


def measure_stills(directory: Path, sample_count: int) -> Timings:
    """Yield (task, seconds) for a study of small still images, ten per subject."""
    write_stills(directory / "raw", sample_count)
    image_paths = sorted((directory / "raw").rglob("*.jpg"))
    rows = (
        {"path": path, "subject": int(path.stem) // 10, "label": path.parent.name}
        for path in image_paths
    )
    write_tsv(directory / "raw/manifest.tsv", ("path", "subject", "label"), rows)
    config = {"data": "raw/manifest.tsv", "name": "d", "aligner": "cropped", "methods": ["gabor"]}
    (directory / "study.yaml").write_text(yaml.safe_dump(config))
    check_command = [
        *FERBENCH_COMMAND,
        "check",
        "raw/manifest.tsv",
        "--aligner",
        "cropped",
        "--decode",
    ]
    yield "`ferbench check --decode`", time_command(check_command, directory)
    yield "`ferbench run`, `gabor`", time_command(RUN_COMMAND, directory)
    yield "... its leak audit", sum_cpu_seconds(directory, "audit")
    shards = map(read_signatures, (directory / "results/d/signatures").iterdir())
    signatures = [signature for shard in shards for signature in shard.values()]
    find_near_duplicates(signatures[:50])  # loads the compiled code
    yield "The same search from Python", time_call(partial(find_near_duplicates, signatures))
    yield "`ferbench export`", time_command([*FERBENCH_COMMAND, "export"], directory)

    external_predictions = write_external_predictions(directory, 39)
    (directory / "study.yaml").write_text(
        yaml.safe_dump(config | {"predictions": external_predictions})
    )
    yield (
        "`ferbench run` with 39 more methods, made elsewhere",
        time_command(RUN_COMMAND, directory),
    )
    yield "... its statistics and tables", sum_cpu_seconds(directory, "summarise")
    yield "... its report and explorer", sum_cpu_seconds(directory, "write_report")
    yield "The same with nothing to do", time_command(RUN_COMMAND, directory)
    yield (
        "`ferbench score` on those 39",
        time_command([*FERBENCH_COMMAND, "score", *external_predictions.values()], directory),
    )
    paths = [directory / name for name in external_predictions.values()]
    yield (
        "Those scores from Python",
        time_call(lambda: Scorecard(read_submissions(paths)).as_text()),
    )


def measure_clips(directory: Path, sample_count: int) -> Timings:
    """Yield (task, seconds) for a study of simulated clips, six per subject.

    A comparison method's time covers its descriptors and one fold.
    """
    data_directory = get_cached_dataset(
        f"demo-{sample_count}", partial(write_demo, seed=7, people=sample_count // 6)
    )
    directory.mkdir()
    config = {
        "data": str(data_directory),
        "name": "d",
        "methods": ["motion_lbp_gabor"],
        "fold_batch": 1,
    }
    (directory / "study.yaml").write_text(yaml.safe_dump(config))
    yield "`ferbench run models`", time_command([*RUN_COMMAND, "models"], directory)
    model_path = directory / "results/d/models/motion_lbp_gabor.h5"
    recordings = sorted(data_directory.glob("S*/*"))
    subset = [path for path in recordings if path.is_dir()][::10]
    yield (
        "`ferbench predict`, a tenth of the clips",
        time_command([*FERBENCH_COMMAND, "predict", model_path, *subset], directory),
    )
    predict = Model(model_path).predict
    predict(subset[0])  # warm-up
    yield "The same from Python", time_call(lambda: [*map(predict, subset)])
    for method in COMPARISON_METHODS:
        previous_seconds = sum_cpu_seconds(directory, "describe")
        fold_target = f"results/d/subject10/{method}/batch-1of10"
        time_command([*FERBENCH_COMMAND, "run", fold_target, *RUN_COMMAND[-2:]], directory)
        descriptor_seconds = sum_cpu_seconds(directory, "describe") - previous_seconds
        yield (
            f"`{method}`",
            descriptor_seconds + sum_cpu_seconds(directory, f"train/d/subject10/{method}"),
        )


if __name__ == "__main__":
    for kind, measure, typical_count in (
        ("stills", measure_stills, 1000),
        ("clips", measure_clips, 120),
    ):
        if kind in (sys.argv[1:] or [kind]):
            with tempfile.TemporaryDirectory() as temporary_directory:
                print_table(
                    {
                        f"{sample_count:,} {kind}": {
                            task: f"{duration:.1f} s"
                            for task, duration in measure(
                                Path(temporary_directory, str(sample_count)), sample_count
                            )
                        }
                        for sample_count in (typical_count, 10 * typical_count)
                    }
                )
