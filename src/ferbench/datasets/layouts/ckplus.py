"""The Extended Cohn-Kanade dataset: frame directories that run from neutral to apex."""

from collections import defaultdict
from pathlib import Path

from ferbench.core.declarations import Layout
from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import Sample, Sheet, Skipped, Source
from ferbench.datasets.labels import BASIC_EXPRESSIONS
from ferbench.datasets.layouts.tree import IMAGE_PATTERN, Tree
from ferbench.io.failures import raise_if_resource_failure

FRAME_STEM = r"(?P<sequence>(?P<subject>S\d{3})_\d{3})_\d{8}"
_SEQUENCE_DIRECTORY = r"S\d{3}/\d{3}"
_CODES = dict(enumerate(("anger", "contempt", *BASIC_EXPRESSIONS[1:]), 1))


def _read_label(path: Path) -> str | None:
    """Return the class for a file with a code such as ``3.0000000e+00``, or None if invalid."""
    try:
        code = float(path.read_bytes())
    except (OSError, ValueError) as error:
        raise_if_resource_failure(path, error)
        return None
    return _CODES.get(int(code)) if code.is_integer() else None


def _read_ckplus(tree: Tree) -> Sheet:
    labels = defaultdict(set)
    for directory, match in tree.find(FRAME_STEM + r"_emotion\.txt"):
        labels[match["sequence"].upper()].add(_read_label(Path(directory, match[0])))
    if not labels:
        raise FerbenchError(
            f"{tree.root} has CK+'s frames but not its labels. Unpack Emotion_labels.zip beside "
            "cohn-kanade-images, and give the directory that holds both."
        )
    landmarks = {
        match["sequence"].upper(): directory
        for directory, match in tree.find(FRAME_STEM + r"_landmarks\.txt")
    }
    sheet = Sheet("ckplus", "ckplus", [], published_as="ckplus", people="ckplus")
    sheet.usual_classes = BASIC_EXPRESSIONS
    sequences = dict(tree.find(FRAME_STEM + IMAGE_PATTERN, _SEQUENCE_DIRECTORY))
    for directory, frame in sequences.items():
        sequence_id = frame["sequence"].upper()
        sequence_labels = labels.get(sequence_id, set())
        if len(sequence_labels) == 1 and (label := next(iter(sequence_labels))):
            source = Source(
                sequence_id,
                directory,
                "sequence",
                onset="0",
                apex="last",
                landmarks=landmarks.get(sequence_id, ""),
            )
            sheet.samples.append(Sample(source, frame["subject"].upper(), label))
        else:
            reason = (
                "its emotion file holds no single code from 1 to 7"
                if sequence_labels
                else "unlabelled"
            )
            sheet.skipped.append(Skipped(sequence_id, directory, reason))
    ids_with_frames = {frame["sequence"].upper() for frame in sequences.values()}
    sheet.skipped += [
        Skipped(sequence_id, "", "has a label but no frames")
        for sequence_id in labels.keys() - ids_with_frames
    ]
    return sheet


CKPLUS = Layout(
    "ckplus",
    _read_ckplus,
    FRAME_STEM + IMAGE_PATTERN,
    _SEQUENCE_DIRECTORY,
    "cohn-kanade-images/S005/001/S005_001_00000001.png",
    aliases=["ck+"],
)
