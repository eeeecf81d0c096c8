"""`python -m benchmarks [--quick] [NAME ...]` prints the speed table. Use an idle machine."""

import argparse
import importlib
import os
import sys
from pathlib import Path

BENCHMARK_NAMES = (
    "descriptors",
    "search",
    "selection",
    "alignment",
    "reading",
    "pipeline",
    "timeline",
    "training",
)
"""The modules that define ``run_benchmark(quick)``, which gives rows for `format_row`."""


def format_duration(seconds: float) -> str:
    """Format a duration, in milliseconds if it is under a second."""
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:,.{seconds < 100:d}f} s"


def format_row(row: dict) -> str:
    """Format one result as a Markdown table row.

    Parameters
    ----------
    row : dict
        The strings ``task``, ``baseline`` and ``note``, the times ``ferbench_seconds`` and
        ``baseline_seconds``, and optionally a target: ``min_speedup``, or ``max_slowdown`` for a
        baseline that is a lower bound, such as decoding.

    Returns
    -------
    str
        The row, with the speedup if there is a ``min_speedup`` and with the slowdown otherwise.
    """
    speedup = float(row["baseline_seconds"] / row["ferbench_seconds"])
    if min_speedup := row.get("min_speedup"):
        ratio = f"{speedup:,.{2 if speedup < 10 else 0}f}x"
        target = f"{min_speedup}x"
        if speedup < min_speedup:
            target += ", missed"
    else:
        ratio, max_slowdown = f"{1 / speedup:.2f}x the time", row.get("max_slowdown")
        target = f"at most {max_slowdown}x" if max_slowdown else ""
        if max_slowdown and 1 / speedup > max_slowdown:
            target += ", missed"
    durations = map(format_duration, (row["ferbench_seconds"], row["baseline_seconds"]))
    cells = [row["task"], row["baseline"], *durations, ratio, target, row["note"]]
    return "| " + " | ".join(cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARK_NAMES))
    parser.add_argument("--quick", action="store_true", help="use smaller inputs and fewer repeats")
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    print("| Work | Against | Ours | Theirs | Ratio | Goal | Note |\n" + "|---" * 7 + "|")
    for name in options.names or BENCHMARK_NAMES:
        for row in importlib.import_module(f"benchmarks.{name}").run_benchmark(options.quick):
            print(format_row(row), flush=True)


if __name__ == "__main__":
    main()
