"""JSON data of the error explorer, which ``templates/explorer.js`` filters and renders.

Samples are referenced by their index in ``samples``, and classes by their index in ``classes``.
"""

import base64
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ferbench.report.formatting import list_warnings
from ferbench.report.html import thumbnails
from ferbench.report.html.sections import Section
from ferbench.report.outcomes import ScoredRun, index_by_sample
from ferbench.report.results import DatasetResults, StudyResults

MAX_THUMBNAILS = 40_000
"""Per dataset, at about 1.5 kB each. Above it, the most often misclassified samples are kept."""
MAX_RAW_THUMBNAILS = 200
"""The maximum number of raw files that are opened for samples without a detected face."""


def build_explorer_data(
    study: StudyResults,
    dataset: DatasetResults,
    sections: Sequence[Section],
    data_directory: str | None,
) -> dict[str, Any]:
    """Collect the samples, thumbnails, predictions, exclusions and leaks of one dataset.

    Parameters
    ----------
    study : StudyResults
        The study.
    dataset : DatasetResults
        The dataset to describe.
    sections : Sequence[Section]
        The sections of all datasets.
    data_directory : str | None
        The directory of the dataset's raw files; None omits the thumbnails of raw files.

    Returns
    -------
    dict[str, Any]
        JSON-serializable data.
    """
    dataset_sections = [section for section in sections if section.dataset is dataset]
    runs = [scored for section in dataset_sections for scored in section.entries]
    error_counts = Counter(
        sample for scored in runs for sample in scored.outcome.table.query("not correct").index
    )
    tested = {sample for scored in runs for sample in scored.outcome.table.index}
    flagged = {row["sample"] for row in (*dataset.excluded, *dataset.leaks)}
    flagged |= {
        row["other_sample"]
        for other_dataset in study.datasets.values()
        for row in other_dataset.leaks
        if row["other_dataset"] == dataset.name
    }
    rows = [row for row in dataset.samples if row["sample"] in tested or row["sample"] in flagged]
    table = index_by_sample(
        rows, [*dict.fromkeys(["label", "subject", *dataset.columns, "split", "pose"])]
    )
    classes = sorted(
        {*table["label"], *(name for scored in runs for name in scored.outcome.classes)}
    )

    by_priority = sorted(
        table.index, key=lambda sample: (-error_counts[sample], sample not in flagged)
    )
    urls = thumbnails.render_crops(dataset, set(by_priority[:MAX_THUMBNAILS]))
    without_face = [row for row in dataset.excluded if row["stage"] == "faces" and row["path"]]
    urls |= (
        thumbnails.render_first_frames(without_face[:MAX_RAW_THUMBNAILS], data_directory)
        if data_directory
        else {}
    )
    return {
        "name": dataset.name,
        "title": study.get_display_name(dataset.name),
        "warnings": list_warnings(dataset.synthetic),
        "note": f"Only the {MAX_THUMBNAILS:,} samples that most runs get wrong have a picture."
        if len(by_priority) > MAX_THUMBNAILS
        else "",
        "samples": table.index.tolist(),
        "thumbnails": [urls.get(sample, "") for sample in table.index],
        "classes": classes,
        "labels": pd.Index(classes).get_indexer(table["label"]).tolist(),
        "columns": [
            _encode_column(name, cells)
            for name, cells in table.items()
            if name != "label" and any(cells)
        ],
        "excluded": [[row["sample"], row["stage"], row["reason"]] for row in dataset.excluded],
        "leaks": [
            [row[key] for key in ("sample", "other_dataset", "other_sample", "kind")]
            for row in dataset.leaks
            if row["sample"]
        ],
        "protocols": [
            {
                "name": section.protocol,
                "methods": [
                    _encode_method(section, scored, table.index, classes)
                    for scored in section.entries
                ],
            }
            for section in dataset_sections
        ],
    }


def _encode_column(name: str, cells: pd.Series) -> dict[str, Any]:
    codes, values = pd.factorize(cells, sort=True)
    return {"name": name, "values": values.tolist(), "codes": codes.tolist()}


def _encode_method(
    section: Section, scored: ScoredRun, samples: pd.Index, classes: list[str]
) -> dict[str, Any]:
    run = scored.run
    predicted = scored.outcome.table["predicted"].reindex(samples)
    return {
        "name": run.method,
        "title": section.study.get_display_name(run.method),
        "warnings": section.list_run_warnings(scored),
        # The majority baseline ignores its input, so it is no evidence of a label error.
        "isBaseline": run.method == "majority",
        "predicted": pd.Index(classes).get_indexer(predicted).tolist(),
        "scores": _encode_scores(run.predictions, samples, classes),
        "leaked": np.flatnonzero(samples.isin(run.details.get("leaked", []))).tolist(),
    }


def _encode_scores(predictions: list[dict[str, str]], samples: pd.Index, classes: list[str]) -> str:
    """Encode uint16 (n_samples, n_classes) as base64: 0 if missing, else 1 + 60,000 * score."""
    columns = [f"score_{name}" for name in classes]
    if not predictions or not predictions[0].keys() & columns:
        return ""
    cells = index_by_sample(predictions, columns).reindex(samples).to_numpy()
    scores = np.where(cells == "", np.nan, cells).astype(float)
    codes = np.nan_to_num(1 + np.rint(60_000 * scores.clip(0, 1))).astype("<u2")
    return base64.b64encode(codes.tobytes()).decode()
