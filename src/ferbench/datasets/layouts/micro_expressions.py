"""CASME II and SAMM: high-speed frame directories, with onset, apex and offset in a spreadsheet."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ferbench.core.declarations import Layout
from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import LabelMap, Sample, Sheet, Source
from ferbench.datasets import splits
from ferbench.datasets.labels import normalize_label
from ferbench.datasets.layouts.label_lists import add_release_note, join_labels_with_paths
from ferbench.datasets.layouts.tree import IMAGE_PATTERN, Tree
from ferbench.io.paths import list_frame_names
from ferbench.io.positions import index_by_file_number
from ferbench.io.tables import Row, raise_if_problems, read_table

_KEY_FRAMES = ("onset", "apex", "offset")
_COLUMNS = (
    "subject",
    "filename",
    *(f"{key_frame}frame|{key_frame}_frame" for key_frame in _KEY_FRAMES),
    "estimated_emotion",
)


def _locate_key_frames(row: Row, directory: str) -> tuple[dict[str, str], bool]:
    """Convert the row's frame numbers to indices; also return whether all three match the files.

    The numbers are those in the file names, unless a copy has renumbered onset to offset.
    """
    cells = (
        row.get(f"{key_frame}frame", row.get(f"{key_frame}_frame", "")) for key_frame in _KEY_FRAMES
    )
    numbers = [int(text) if text.isdecimal() else -1 for text in map(_strip_decimal_suffix, cells)]
    names = list_frame_names(directory)
    indices = index_by_file_number(names)
    if numbers[0] >= 0 and numbers[2] - numbers[0] + 1 == len(names):
        indices = {numbers[0] + index: index for index in range(len(names))}
    onset = indices.get(numbers[0], 0)
    offset = indices.get(numbers[2], -1)
    offset = offset if offset > onset else len(names) - 1
    apex = indices.get(numbers[1], -1)
    is_consistent = [indices.get(number) for number in numbers] == [onset, apex, offset]
    is_apex_valid = onset < apex <= offset
    key_frames = {
        "onset": str(onset),
        "apex": str(apex) if is_apex_valid else "auto",
        "offset": str(offset),
    }
    return key_frames, is_consistent and is_apex_valid


def _strip_decimal_suffix(text: str) -> str:
    return text.removesuffix(".0")


@dataclass(frozen=True)
class _MicroExpressionDataset:
    """The file naming conventions and label groupings of one dataset."""

    name: str
    title: str
    table: str
    """Glob for the spreadsheet's name."""
    frame_pattern: str
    directory_pattern: str
    subject: str
    """Format string that converts a subject number to its directory name."""
    size: int
    classes: tuple[str, ...]
    negative: tuple[str, ...]
    """The classes that MEGC 2019 merges under this name."""
    not_in_megc: tuple[str, ...] = ()

    def _read_rows(self, table: Path) -> dict[str, Row]:
        rows: dict[str, Row] = {}
        problems = []
        for row in read_table(table, _COLUMNS):
            number = re.fullmatch(r"\D*(\d+)", _strip_decimal_suffix(row["subject"]))
            if not (number and row["filename"] and row["estimated_emotion"]):
                problems.append(f"row {row.number} needs a subject's number, a file and an emotion")
                continue
            sample_id = f"{self.subject.format(int(number[1]))}/{row['filename']}"
            if rows.setdefault(sample_id, row) != row:
                problems.append(
                    f"row {row.number}: {sample_id} is also in row {rows[sample_id].number}"
                )
        raise_if_problems(table, problems)
        return rows

    def _find_releases(self, tree: Tree) -> list[tuple[str, bool, dict[str, str]]]:
        """Return (root, is cropped, clip directories by id) per release, the preferred first."""
        releases: dict[tuple[str, bool], dict[str, str]] = defaultdict(dict)
        for directory, frame in dict(tree.find(self.frame_pattern, self.directory_pattern)).items():
            root, subject, clip = directory.rsplit("/", 2)
            releases[root, frame[0].lower().startswith("reg_")][f"{subject.lower()}/{clip}"] = (
                directory
            )
        order = sorted(
            releases,
            key=lambda release: ("selected" not in release[0].lower(), release[1], release),
        )
        return [(*release, releases[release]) for release in order]

    def read_sheet(self, tree: Tree) -> Sheet:
        """Read the preferred release under ``tree``."""
        pattern = re.escape(self.table).replace(r"\*", ".*")
        tables = tree.find_files(pattern) or tree.find_in_parents(self.table)
        if not tables:
            raise FerbenchError(
                f"{tree.root} has the frames of {self.title} but not its labels. "
                f"Put {self.table} beside them."
            )
        table = max(tables, key=lambda path: path.name)
        rows, releases = self._read_rows(table), self._find_releases(tree)
        _, cropped, clips = releases[0]
        sheet = Sheet(self.name, self.name, [], people=self.name, usual_classes=self.classes)
        sheet.protocol, sheet.metric = "loso", "uf1_uar"
        sheet.aligner = "cropped" if cropped else ""
        megc_labels = {"happiness": "positive", "surprise": "surprise"}
        megc_labels |= dict.fromkeys(self.negative, "negative")
        sheet.label_maps["megc2019"] = LabelMap(megc_labels, self.not_in_megc)
        entries, corrected_ids = [], []
        for sample_id, row in rows.items():
            key_frames, is_consistent = (
                _locate_key_frames(row, clips[sample_id]) if sample_id in clips else ({}, True)
            )
            if not is_consistent:
                corrected_ids.append(sample_id)
            label = normalize_label(row["estimated_emotion"])
            source = Source(sample_id, "", "sequence", **key_frames)
            entries.append(
                Sample(source, sample_id.split("/")[0], "others" if label == "other" else label)
            )
        join_labels_with_paths(sheet, entries, clips.items(), f"not in {table.name}")
        add_release_note(sheet, [root for root, _, _ in releases])
        if tables[1:]:
            sheet.notes.append(f"The labels are those of {table.name}.")
        if corrected_ids:
            sheet.notes.append(
                f"The frame numbers of {len(corrected_ids)} clips do not fit their directories "
                f"({', '.join(corrected_ids[:5])}). Such an onset is the first frame, "
                "such an offset the last, and such an apex is searched for."
            )
        splits.check_official_sizes(sheet, self.title, {"": self.size})
        return sheet

    def make_layout(self, example: str, *aliases: str) -> Layout:
        """Return the dataset's layout declaration."""
        return Layout(
            self.name, self.read_sheet, self.frame_pattern, self.directory_pattern, example, aliases
        )


CASME2 = _MicroExpressionDataset(
    name="casme2",
    title="CASME II",
    table="CASME2-coding*.xlsx",
    frame_pattern=rf"(reg_)?img\d+{IMAGE_PATTERN}",
    directory_pattern=r"sub\d\d/EP[^/]+",
    subject="sub{:02}",
    size=255,
    classes=("disgust", "happiness", "others", "repression", "surprise"),
    negative=("disgust", "repression"),
    not_in_megc=("sub04/EP12_01f", "sub05/EP09_05f"),
).make_layout("sub01/EP02_01f/img46.jpg", "casme ii", "casmeii", "casme-ii")

SAMM = _MicroExpressionDataset(
    name="samm",
    title="SAMM",
    table="SAMM_Micro*.xlsx",
    frame_pattern=rf"\d{{3}}_\d+{IMAGE_PATTERN}",
    directory_pattern=r"\d{3}/\d{3}_\d+_\d+",
    subject="{:03}",
    size=159,
    classes=("anger", "contempt", "happiness", "others", "surprise"),
    negative=("anger", "contempt", "disgust", "fear", "sadness"),
).make_layout("006/006_1_2/006_05562.jpg")
