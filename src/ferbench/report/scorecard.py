"""Scores and comparisons for ``ferbench score``, as text, JSON and files."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import pandas as pd

from ferbench import metrics
from ferbench.core.errors import FerbenchError
from ferbench.core.text import format_count
from ferbench.io.files import write_tsv
from ferbench.report.formatting import (
    append_warnings,
    format_p_value,
    format_percent,
    format_percentage_points,
    replace_nan,
)
from ferbench.report.outcomes import Row
from ferbench.report.ranking import Ranking
from ferbench.report.submissions import Submission
from ferbench.report.terminal import (
    SCORE_HEADER,
    format_best_legend,
    format_columns,
    format_score_cells,
    mark_best,
    sanitize_text,
)

_OUTPUT_FILES = ("scores.tsv", "comparisons.tsv", "confusion.tsv", "classes.tsv")


def score_submission(submission: Submission) -> Row:
    """Compute the submission's row of ``scores.tsv``, without ``could_be_best``."""
    outcome, shared = submission.outcome, submission.shared_subjects
    fold_accuracies = outcome.table.groupby("fold")["correct"].mean()
    row = {
        "method": submission.name,
        **outcome.scores,
        "excluded": len(submission.rows) - len(outcome),
        "accuracy_all": int(outcome.confusion.trace()) / len(submission.rows),
        "mean_over_folds": fold_accuracies.mean() if submission.has_column("fold") else None,
        "synthetic": submission.synthetic,
        "shares_subjects": None if shared is None else bool(shared),
    }
    del row["subjects"]
    return row


class Scorecard:
    """The scores of each submission and the paired comparisons between them.

    Parameters
    ----------
    submissions : list[Submission]
        The result of `ferbench.report.submissions.read_submissions`.
    """

    def __init__(self, submissions: list[Submission]) -> None:
        self.submissions = submissions
        ranking = Ranking({submission.name: submission.outcome for submission in submissions})
        self.scores = [
            score_submission(submission) | {"could_be_best": ranking.could_be_best[submission.name]}
            for submission in submissions
        ]
        self.pairs: list[Row] = [
            row
            | {
                "synthetic": first.synthetic or second.synthetic,
                "shares_subjects": bool(first.shares_subjects or second.shares_subjects)
                if row["subjects"]
                else None,
                "same_folds": _have_same_folds(first, second),
            }
            for first, second in combinations(submissions, 2)
            if (row := ranking.compare_pair(first.name, second.name))
        ]

    def as_json(self) -> str:
        """Serialize the scores, confusion matrices and comparisons as JSON."""
        methods = [
            replace_nan(row)
            | {
                "shared_subjects": submission.shared_subjects,
                "classes": submission.outcome.classes,
                "confusion": submission.outcome.confusion.tolist(),
            }
            for submission, row in zip(self.submissions, self.scores, strict=True)
        ]
        return json.dumps(
            {"methods": methods, "comparisons": [*map(replace_nan, self.pairs)]}, indent=1
        )

    def as_text(self) -> str:
        """Format the scores, notes, confusion matrices and comparisons for a terminal."""
        has_multiple = len(self.submissions) > 1
        table = [["method", *SCORE_HEADER]]
        parts = []
        for submission, row in zip(self.submissions, self.scores, strict=True):
            table.append(
                [
                    mark_best(_format_title(submission), has_multiple and row["could_be_best"]),
                    *format_score_cells(row),
                ]
            )
            lines = [*_format_notes(submission, row)]
            if has_multiple:
                lines.insert(0, _format_title(submission))
            parts += ["\n".join(map(sanitize_text, lines)), _format_confusion_matrix(submission)]
        could_be_best = [row["could_be_best"] for row in self.scores]
        legend = format_best_legend(could_be_best, (row["detectable"] for row in self.pairs))
        comparisons = ["\n".join(self._format_comparisons())] if has_multiple else []
        return "\n\n".join(["\n".join([format_columns(table), *legend]), *parts, *comparisons])

    def _format_comparisons(self) -> Iterator[str]:
        table = [["pair", "n", "difference", "p", "p (adjusted)", "folds"]]
        fold_labels = {True: "same", False: "differ", None: "unknown"}
        for row in self.pairs:
            name = f"{row['method']} - {row['other']}"
            table.append(
                [
                    append_warnings(name, row["synthetic"], row["shares_subjects"]),
                    *(str(row["n"]), format_percentage_points(row["difference"])),
                    *(
                        format_p_value(row["p"]),
                        format_p_value(row["p_adjusted"]),
                        fold_labels[row["same_folds"]],
                    ),
                ]
            )
        if self.pairs:
            yield format_columns(table)
        if any(row["same_folds"] is False for row in self.pairs):
            yield (
                "Where the folds differ, the methods had different training sets: a difference "
                "may come from the folds and not from the methods."
            )
        if len(self.pairs) < math.comb(len(self.submissions), 2):
            yield "Methods that share no sample are not compared."

    def write(self, output_directory: Path) -> None:
        """Write the score, comparison and confusion files, without overwriting an input file.

        Parameters
        ----------
        output_directory : Path
            The destination. With several submissions, each gets a numbered subdirectory for its
            confusion files.
        """
        # Only `score --out` needs matplotlib, which is slow to import.
        from ferbench.report.confusion import write_confusion

        targets = {(output_directory / name).resolve() for name in _OUTPUT_FILES}
        for submission in self.submissions:
            if submission.path.resolve() in targets:
                raise FerbenchError(
                    f"Writing to {output_directory} would replace the input file "
                    f"{submission.path}: choose another --out."
                )
        try:
            for name, rows in (("scores", self.scores), ("comparisons", self.pairs)):
                if rows:
                    write_tsv(output_directory / f"{name}.tsv", [*rows[0]], map(replace_nan, rows))
            for number, submission in enumerate(self.submissions, 1):
                safe_name = re.sub(r"\W+", "_", submission.name)[:60]
                method_directory = (
                    output_directory / f"{number}_{safe_name}"
                    if len(self.submissions) > 1
                    else output_directory
                )
                write_confusion(
                    submission.predicted_rows,
                    method_directory,
                    submission.name,
                    submission.synthetic,
                    submission.shares_subjects,
                )
        except OSError as error:
            raise FerbenchError(f"Cannot write to {output_directory}: {error.strerror}.") from error


def _have_same_folds(first: Submission, second: Submission) -> bool | None:
    """Test whether both partition their shared samples identically; None without fold columns."""
    if not (first.has_column("fold") and second.has_column("fold")):
        return None
    first_codes, second_codes = (
        codes.to_numpy() for codes in first.fold_codes.align(second.fold_codes, "inner")
    )
    joint_codes = first_codes * len(second.rows) + second_codes
    return (
        len(pd.unique(joint_codes)) == len(pd.unique(first_codes)) == len(pd.unique(second_codes))
    )


def _format_title(submission: Submission) -> str:
    return append_warnings(submission.name, submission.synthetic, submission.shares_subjects)


def _format_notes(submission: Submission, row: Row) -> Iterator[str]:
    """Yield notes on the submission's folds, subjects, exclusions and classes."""
    shared = submission.shared_subjects
    subject_count = len({entry["subject"] for entry in submission.rows})
    fold_count = len({entry["fold"] for entry in submission.rows})
    if shared is None:
        missing_columns = " and no ".join(
            name for name in ("subject", "fold") if not submission.has_column(name)
        )
        yield f"Folds not checked for shared subjects: the file has no {missing_columns} column."
    elif shared:
        examples = ", ".join(shared[:5]) + (", ..." if len(shared) > 5 else "")
        yield (
            f"Warning: the folds share subjects. {len(shared)} of {subject_count} lie in more "
            f"than one ({examples}), so these scores do not hold for new people."
        )
    elif fold_count == 1:
        yield "With one fold only, the file cannot show whether training shared its subjects."
    else:
        yield f"The {fold_count} folds share none of the {format_count(subject_count, 'subject')}."
    if not submission.has_column("subject"):
        yield (
            "Subjects unknown: intervals and tests take the sample as the unit, which is too "
            "confident if people recur."
        )
    if math.isnan(row["ci_low"]):
        yield "No interval: it needs at least two subjects."
    elif not submission.has_column("fold"):
        yield "Taken as one test set. If it is cross-validated, add a fold column: intervals widen."
    if submission.codes:
        expansions = (f"{code} = {name}" for code, name in submission.codes.items())
        yield f"Read as: {', '.join(expansions)}."
    if fold_count > 1:
        fold_mean = format_percent(row["mean_over_folds"])
        yield f"Accuracy is pooled; the mean over folds is {fold_mean}%."
    if row["excluded"]:
        yield (
            f"Left out for lack of a prediction: {format_count(row['excluded'], 'row')}. "
            f"With those counted wrong, accuracy is {format_percent(row['accuracy_all'])}%."
        )
    label_counts = Counter(entry["label"] for entry in submission.rows)
    if singletons := sorted(label for label, count in label_counts.items() if count == 1):
        yield f"Classes with one sample only, perhaps misspelt: {', '.join(singletons)}."
    if unknown := sorted(set(submission.outcome.classes) - set(label_counts)):
        yield f"Predicted but never a label, and so counted wrong: {', '.join(unknown)}."


def _format_confusion_matrix(submission: Submission) -> str:
    classes, counts = submission.outcome.classes, submission.outcome.confusion
    rows = zip(classes, counts, metrics.recalls(counts), strict=True)
    return format_columns(
        [
            ["actual / predicted", *classes, "recall %"],
            *([label, *map(str, row), format_percent(recall)] for label, row, recall in rows),
        ]
    )
