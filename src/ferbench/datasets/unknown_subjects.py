"""Detect datasets without subject ids, and subject columns under another name."""

import difflib
import re

from ferbench.core.sheet import Sheet

_SUBJECT_SYNONYMS = (
    *("subject", "participant", "person", "actor", "actress", "speaker", "performer", "poser"),
    *("identity", "individual", "volunteer", "patient", "proband", "student", "child", "model"),
    *("user", "subj", "sub", "sbj", "pid", "sid", "uid", "ppt", "spk", "who"),
)
_ID_SUFFIX = re.compile(r"(ids?|no|nr|num|number|name|code|idx|index)$")


def _is_subject_column(column: str, values: list[str]) -> bool:
    """Return whether the name is a synonym of subject, or an id column with repeated values."""
    letters = re.sub(r"[\W\d_]+", "", column)
    stem = _ID_SUFFIX.sub("", letters)
    if letters in _SUBJECT_SYNONYMS or difflib.get_close_matches(
        stem, _SUBJECT_SYNONYMS, n=1, cutoff=0.85
    ):
        return any(values)
    return bool(letters) and stem in ("", "face") and 1 < len(set(values)) < len(values)


def find_subject_column(sheet: Sheet) -> str:
    """Find an extra column that probably holds subject ids: ``actor``, or a repeating ``id``.

    Parameters
    ----------
    sheet : Sheet
        The sheet whose `Sample.extra` columns are searched.

    Returns
    -------
    str
        The first such column, or an empty string.
    """
    for column in sheet.samples[0].extra if sheet.samples else ():
        if _is_subject_column(column, [sample.extra[column] for sample in sheet.samples]):
            return column
    return ""


def format_no_subjects_note(remedy: str) -> str:
    """Return the subject leakage warning, followed by ``remedy``."""
    return f"Subjects are unknown, so one person may be in both training and test. {remedy}"
