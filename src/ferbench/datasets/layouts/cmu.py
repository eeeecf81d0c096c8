"""The CMU Face Images as distributed by UCI: 20 subjects, four poses and four expressions.

The layout reads the frontal images. To write manifests of the other subsets, run
``python -m ferbench.datasets.layouts.cmu FACES OUT``.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ferbench.core.declarations import Layout
from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import Sample, Sheet, Skipped, Source
from ferbench.datasets.labels import normalize_label
from ferbench.datasets.layouts.tree import Tree
from ferbench.datasets.manifest import write_manifest

_POSES = ("straight", "left", "right", "up")
_IMAGE_FILE = (
    rf"(?P<stem>(?P<subject>[a-z0-9]+)_(?P<pose>{'|'.join(_POSES)})"
    r"_(?P<label>neutral|happy|sad|angry)_(?P<eyes>open|sunglasses))(?P<scale>_[24])?\.(pgm|bad)"
)
# Sixteen UCI files have the suffix .bad. Some copies of the dataset have these two as .pgm.
_CORRUPT_STEMS = {"danieln_straight_happy_sunglasses", "megak_straight_sad_sunglasses"}
_PITCHED_SUBJECTS = ("an2i", "at33", "boland", "bpm", "ch4f", "cheyer", "choon", "danieln")
"""The subjects whose ``up`` images are included in the ``turned`` manifest."""


def _read_cmu(tree: Tree, poses: Sequence[str] = ("straight",)) -> Sheet:
    sheet = Sheet("cmu", "cmu", [], people="cmu")
    for directory, match in tree.find(_IMAGE_FILE):
        sample_id, path = f"{match['subject']}/{match[0]}", f"{directory}/{match[0]}"
        if match["scale"]:
            sheet.skipped.append(Skipped(sample_id, path, "a reduced copy"))
        elif match[0].lower().endswith(".bad") or match["stem"] in _CORRUPT_STEMS:
            sheet.skipped.append(
                Skipped(sample_id, path, "marked by the authors as a camera glitch")
            )
        elif match["pose"] not in poses:
            sheet.skipped.append(Skipped(sample_id, path, "a turned head"))
        else:
            extra = {"eyes": match["eyes"]} | ({"pose": match["pose"]} if poses[1:] else {})
            label = normalize_label(match["label"])
            sheet.samples.append(
                Sample(Source(sample_id, path), match["subject"], label, extra=extra)
            )
    return sheet


def _make_pairs(stills: list[Sample]) -> list[Sample]:
    """Pair each expressive image with the subject's neutral image with the same ``eyes`` value."""
    neutral = {
        (still.subject, still.extra["eyes"]): still.source.path
        for still in stills
        if still.label == "neutral"
    }
    return [
        replace(still, source=replace(still.source, kind="pair", onset_path=onset))
        for still in stills
        if still.label != "neutral" and (onset := neutral.get((still.subject, still.extra["eyes"])))
    ]


def write_manifests(faces_directory: Path, output_directory: Path) -> None:
    """Write stills.csv, pairs.csv, turned.csv and poses.csv.

    Parameters
    ----------
    faces_directory : Path
        The extracted dataset.
    output_directory : Path
        The destination of the manifests.
    """
    tree = Tree(faces_directory.resolve())
    stills, poses = _read_cmu(tree).samples, _read_cmu(tree, _POSES).samples
    if not stills:
        raise FerbenchError(f"{faces_directory} has no file such as {CMU.example}.")
    turned = [
        sample
        for sample in poses
        if (pose := sample.extra["pose"]) == "left"
        or (pose == "up" and sample.subject in _PITCHED_SUBJECTS)
    ]
    subsets = {"stills": stills, "pairs": _make_pairs(stills), "turned": turned, "poses": poses}
    for name, samples in subsets.items():
        write_manifest(Sheet(name, "cmu", samples), output_directory / f"{name}.csv")


CMU = Layout("cmu", _read_cmu, _IMAGE_FILE, example="faces/an2i/an2i_straight_happy_open.pgm")

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        write_manifests(*map(Path, sys.argv[1:]))
    except FerbenchError as error:
        sys.exit(str(error))
