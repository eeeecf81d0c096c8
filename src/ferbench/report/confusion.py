"""Write one method's confusion matrix, as a table and a figure, and its per-class metrics."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ferbench import metrics
from ferbench.io.files import write_tsv
from ferbench.report.figures.confusion import draw_confusion
from ferbench.report.figures.saving import save_column_figure
from ferbench.report.formatting import append_warnings, list_warnings, replace_nan


def write_confusion(
    predictions: Sequence[Mapping[str, str]],
    output_directory: Path,
    title: str,
    synthetic: bool,
    shares_subjects: bool | None,
    notes: Sequence[str] = (),
) -> None:
    """Write ``confusion.tsv``, ``confusion.pdf``, ``confusion.png`` and ``classes.tsv``.

    Parameters
    ----------
    predictions : Sequence[Mapping[str, str]]
        Rows with the keys ``label`` and ``predicted``.
    output_directory : Path
        Where the files are written.
    title : str
        The title in the PDF's metadata.
    synthetic : bool
        Whether the data is synthetic. If so, every file is marked.
    shares_subjects : bool or None
        Whether the folds share subjects; None if unknown. If so, every file is marked.
    notes : Sequence[str]
        Additional notes for the figure.
    """
    y_true, y_pred = ([row[name] for row in predictions] for name in ("label", "predicted"))
    classes = sorted({*y_true, *y_pred})
    counts = metrics.confusion_matrix(y_true, y_pred, classes)

    corner_header = append_warnings("actual / predicted", synthetic, shares_subjects)
    rows = [
        {corner_header: label, **dict(zip(classes, row, strict=True))}
        for label, row in zip(classes, counts.tolist(), strict=True)
    ]
    write_tsv(output_directory / "confusion.tsv", [corner_header, *classes], rows)

    scores = {
        "recall": metrics.recalls(counts),
        "precision": metrics.precisions(counts),
        "f1": metrics.f1_scores(counts),
        "kappa": metrics.class_kappas(counts),
    }
    flags = {"synthetic": synthetic, "shares_subjects": shares_subjects}
    per_class = [
        {"label": label, "n": counts[row].sum(), **flags}
        | replace_nan({name: values[row] for name, values in scores.items()})
        for row, label in enumerate(classes)
    ]
    write_tsv(output_directory / "classes.tsv", ["label", "n", *scores, *flags], per_class)

    warning_notes = [
        f"{warning.capitalize()}." for warning in list_warnings(synthetic, shares_subjects)
    ]
    figure = draw_confusion(counts, classes, [*warning_notes, *notes])
    save_column_figure(figure, output_directory, "confusion", title)
