"""FER2013: 48 x 48 grayscale face crops from the web, with three splits and no subject ids."""

from pathlib import Path

from ferbench.core.declarations import Layout
from ferbench.core.sheet import Sample, Sheet, Skipped, Source, Split
from ferbench.datasets import splits
from ferbench.datasets.labels import BASIC_EXPRESSIONS, normalize_label
from ferbench.datasets.layouts.label_lists import make_code_map
from ferbench.datasets.layouts.tree import IMAGE_PATTERN, Tree
from ferbench.io.large_tables import find_header, stream_table
from ferbench.io.tables import raise_if_problems

TABLE_FILE = r"(fer2013|icml_face_data)\.csv"
_CLASSES = (*BASIC_EXPRESSIONS, "neutral")
_CODES = make_code_map(_CLASSES, 0)
_OFFICIAL_SIZES: dict[Split, int] = {"train": 28_709, "validation": 3_589, "test": 3_589}
_STEM = r"(?P<stem>(?P<usage>Training|PublicTest|PrivateTest)_\d+)"


def is_table(path: Path) -> bool:
    """Return whether the file has FER2013's ``emotion`` and ``pixels`` columns."""
    return bool(find_header(path, ["emotion", "pixels"]))


def find_table(tree: Tree) -> Path | None:
    """Return the first pixel table; the competition's two tables have the same rows."""
    tables = sorted(tree.find_files(TABLE_FILE), key=lambda path: path.name.lower())
    return next(filter(is_table, tables), None)


def format_row_id(index: int) -> str:
    """Return the sample id of the zero-based data row ``index``."""
    return f"face{index:05}"


def read_table_samples(path: Path) -> list[Sample]:
    """Return one sample per row of the pixel table, in row order."""
    samples, problems = [], []
    for index, row in enumerate(stream_table(path, ["emotion", "pixels", "usage"])):
        label, split = _CODES.get(row["emotion"], ""), splits.parse_split(row["usage"])
        if not label:
            problems.append(f"row {row.number}: emotion is '{row['emotion'][:20]}', not 0 to 6")
        if not split:
            problems.append(
                f"row {row.number}: Usage is '{row['usage'][:20]}', "
                "not Training, PublicTest or PrivateTest"
            )
        source = Source(format_row_id(index), path.as_posix(), row=str(row.number))
        samples.append(Sample(source, "", label, split=split))
    raise_if_problems(path, problems)
    return samples


def read_table(path: Path) -> Sheet:
    """Return the sheet of the pixel table at ``path``."""
    return _make_sheet(read_table_samples(path), [])


def _make_sheet(samples: list[Sample], skipped: list[Skipped]) -> Sheet:
    sheet = Sheet("fer2013", "fer2013", samples, skipped, aligner="cropped")
    splits.check_official_sizes(sheet, "FER2013", _OFFICIAL_SIZES)
    return sheet


def _read_directories(tree: Tree) -> Sheet:
    """Take the split from the file name, since copies often merge the two test directories."""
    samples, skipped = [], []
    for directory, match in tree.find(f"(?P<before>.*?){_STEM}(?P<after>.*){IMAGE_PATTERN}"):
        path, name = f"{directory}/{match[0]}", directory.rpartition("/")[2]
        label = _CODES.get(name) or normalize_label(name)
        if match["before"] or match["after"]:
            reason = "not in FER2013: an augmented or renamed copy"
            skipped.append(Skipped(match[0], path, reason))
        elif label not in _CLASSES:
            skipped.append(Skipped(match[0], path, "not in a directory of one of the classes"))
        else:
            # The numbers in the names are random, and two of them occur in two classes.
            source = Source(f"{label}/{match['stem']}", path)
            samples.append(Sample(source, "", label, split=splits.parse_split(match["usage"])))
    return _make_sheet(samples, skipped)


def _read_fer2013(tree: Tree) -> Sheet:
    table = find_table(tree)
    if table or not any(tree.find(_STEM + IMAGE_PATTERN)):
        return read_table(table or tree.find_files(TABLE_FILE)[0])
    return _read_directories(tree)


FER2013 = Layout(
    "fer2013",
    _read_fer2013,
    f"{TABLE_FILE}|{_STEM}{IMAGE_PATTERN}",
    example="fer2013.csv or train/happy/Training_1206.jpg",
    aliases=["fer-2013"],
)
