"""Display tables built from the study's numeric rows, for the report and ``results/papers``."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from ferbench.report.formatting import (
    append_warnings,
    format_interval,
    format_number,
    format_p_value,
    format_percent,
    format_percentage_points,
)
from ferbench.report.outcomes import Row
from ferbench.report.tables.formats import Block, Table


def format_run_heading(row: Row) -> str:
    """Format the dataset, protocol, aligner and warnings of `row` as a block heading."""
    text = f"{row['dataset']}, {row['protocol']}, {row['aligner']} aligner"
    return append_warnings(text, row["synthetic"], row["shares_subjects"])


def _group_into_blocks(
    rows: Iterable[Row],
    format_cells: Callable[[Row], list[str]],
    format_heading: Callable[[Row], str] = format_run_heading,
) -> list[Block]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[format_heading(row)].append(format_cells(row))
    return [Block(heading, members) for heading, members in grouped.items()]


def _format_paired_cells(row: Row) -> list[str]:
    accuracies = (format_percent(row["accuracy"]), format_percent(row["other_accuracy"]))
    return [
        str(row["n"]),
        *accuracies,
        format_percentage_points(row["difference"]),
        format_p_value(row["p"]),
        format_p_value(row["p_holm"]),
    ]


def build_gap_table(rows: list[Row]) -> Table:
    """Build the display table for rows of ``protocol_gap.tsv``."""
    return Table(
        "The gap between sample-wise and subject-wise folds, on the same samples.",
        ["Method", "Against", "n", "Sample-wise %", "By subject %", "Gap", "p", "p (Holm)"],
        _group_into_blocks(
            rows, lambda row: [row["method"], row["other"], *_format_paired_cells(row)]
        ),
        [
            "Sample-wise folds put a test subject's other samples into the training set. That "
            "helps where they have the same label, and misleads where they all have others."
        ],
    )


def build_repeat_table(rows: list[Row]) -> Table:
    """Build the display table for rows of ``repeats.tsv``."""
    names = ("mean", "sd", "min", "max")
    return Table(
        "Accuracy over seeds.",
        ["Method", "Seeds", "Mean %", "SD", "Least %", "Most %"],
        _group_into_blocks(
            rows,
            lambda row: [
                row["method"],
                str(row["seeds"]),
                *(format_percent(row[name]) for name in names),
            ],
        ),
        ["Seeds redraw the folds of the same people, so this spread is no confidence interval."],
    )


def build_breakdown_table(rows: list[Row], column: str) -> Table:
    """Build the display table for the rows of ``breakdowns.tsv`` that belong to `column`."""

    def format_cells(row: Row) -> list[str]:
        scores = (format_percent(row["accuracy"]), format_interval(row["ci_low"], row["ci_high"]))
        return [row["value"] or "(empty)", str(row["n"]), str(row["subjects"] or ""), *scores]

    return Table(
        f"By {column}",
        [column, "n", "Subjects", "Accuracy %", "95% interval"],
        _group_into_blocks(
            rows, format_cells, lambda row: f"{format_run_heading(row)}: {row['method']}"
        ),
    )


def build_aligner_tables(rows: list[Row]) -> list[Table]:
    """Build the alignment table and the accuracy table for rows of ``aligners.tsv``."""

    def format_alignment_cells(row: Row) -> list[str]:
        failures = f"{row['failures']} of {row['samples']}"
        return [
            row["aligner"],
            row["dataset"] + (" (stopped)" if row["stopped"] else ""),
            failures,
            format_percent(row["landmark_error"], 2),
            format_number(row["jitter"], 3),
            format_number(row["ms_per_frame"], 2),
        ]

    def format_accuracy_cells(row: Row) -> list[str]:
        accuracy = (format_percent(row["accuracy"]), format_interval(row["ci_low"], row["ci_high"]))
        p = "" if row["p"] is None else format_p_value(row["p"])
        return [
            row["method"],
            row["aligner"],
            str(row["n"]),
            *accuracy,
            format_percent(row["accuracy_all"]),
            p,
        ]

    scored_rows = sorted(
        (row for row in rows if "method" in row),
        key=lambda row: (row["data"], row["protocol"], row["method"]),
    )
    return [
        Table(
            "Aligners on the same files.",
            ["Aligner", "Dataset", "Failures", "Landmark error %", "Jitter (px)", "ms a frame"],
            _group_into_blocks(
                {row["dataset"]: row for row in rows}.values(),
                format_alignment_cells,
                lambda row: append_warnings(row["data"], row["synthetic"]),
            ),
            [
                "Landmark error is against the dataset's own points, as a share of the distance "
                "between the pupils. It and jitter are means over the samples that all aligned."
            ],
        ),
        Table(
            "The accuracy that follows from each aligner.",
            ["Method", "Aligner", "n", "Accuracy %", "95% interval", "Of all %", "p"],
            _group_into_blocks(
                scored_rows,
                format_accuracy_cells,
                lambda row: append_warnings(
                    f"{row['data']}, {row['protocol']}", row["synthetic"], row["shares_subjects"]
                ),
            ),
            [
                "Accuracy is on the samples that all aligned; 'of all' counts failures wrong. "
                "p is a paired test against the first aligner, without correction."
            ],
        ),
    ]
