"""The Face Research Lab London Set: one neutral and one smiling photo of each of 102 subjects."""

from pathlib import Path

from ferbench.core.declarations import Layout
from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import Sample, Sheet, Source
from ferbench.datasets.layouts.tree import IMAGE_PATTERN, Tree
from ferbench.io.failures import raise_if_resource_failure
from ferbench.io.tables import read_table

_IMAGE_FILE = rf"(?P<stem>(?P<subject>\d{{3}})_\d\d){IMAGE_PATTERN}"
_LABELS = {"neutral_front": "neutral", "smiling_front": "happiness"}
_DEMOGRAPHIC_COLUMNS = {"age": "age", "gender": "gender", "sex": "gender", "eth": "ethnicity"}


def _read_demographics(tree: Tree, notes: list[str]) -> dict[str, dict[str, str]]:
    """Return demographics by subject, from the authors' repository's or figshare's table.

    The two differ in file name and columns.
    """
    for directory, table in tree.find(r"london(_faces)?_info\.csv"):
        try:
            rows = read_table(Path(directory, table[0]), ["face_id", "face_gender|face_sex"])
        except FerbenchError as error:
            raise_if_resource_failure(directory, error)
            notes.append(f"Not used: {error}")
            continue
        columns = {
            f"face_{old}": new
            for old, new in _DEMOGRAPHIC_COLUMNS.items()
            if f"face_{old}" in rows[0]
        }
        return {
            row["face_id"].zfill(3): {new: row[old] for old, new in columns.items()} for row in rows
        }
    return {}


def _read_london(tree: Tree) -> Sheet:
    sheet = Sheet("london", "london", [], people="london")
    demographics = _read_demographics(tree, sheet.notes)
    for subdirectory, label in _LABELS.items():
        for directory, match in tree.find(_IMAGE_FILE, subdirectory):
            template = f"{match['stem']}.tem"
            landmarks = f"{directory}/{template}" if template in tree.folders[directory] else ""
            source = Source(match["stem"], f"{directory}/{match[0]}", landmarks=landmarks)
            subject = match["subject"]
            sheet.samples.append(
                Sample(source, subject, label, extra=demographics.get(subject, {}))
            )
    return sheet


LONDON = Layout(
    "london", _read_london, _IMAGE_FILE, "(neutral|smiling)_front", "neutral_front/001_03.jpg"
)
