"""`ferbench score`: the benchmark's metrics for external predictions."""

from pathlib import Path
from typing import Annotated

import typer


def score(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="CSV, TSV or Excel tables with the columns label and predicted, and ideally "
            "sample, subject and fold. Each pair of files is compared on its common samples.",
            show_default=False,
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            help="Output directory for scores.tsv and the confusion matrix (table and figure)."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
) -> None:
    """Score a predictions file, and check that its folds share no subject."""
    # Imported here so that the other commands start without numpy and scipy.
    from ferbench.report.scorecard import Scorecard
    from ferbench.report.submissions import read_submissions

    scorecard = Scorecard(read_submissions(files))
    if out:
        scorecard.write(out)
    typer.echo(scorecard.as_json() if as_json else scorecard.as_text())
