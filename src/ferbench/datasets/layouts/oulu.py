"""Oulu-CASIA: 80 subjects, two cameras and three illuminations; neutral-to-apex sequences."""

import re
from collections import defaultdict

from ferbench.core.declarations import Layout
from ferbench.core.sheet import Sample, Sheet, Source
from ferbench.datasets.labels import BASIC_EXPRESSIONS
from ferbench.datasets.layouts.tree import IMAGE_PATTERN, Tree

_LIGHTS = ("strong", "weak", "dark")
_SEQUENCE = rf"(?P<subject>P\d{{3}})/(?P<label>{'|'.join(BASIC_EXPRESSIONS)})"
_SUBSET = rf"(?P<camera>VL|NI)(?P<cropped>_Acropped)?/(?P<light>{'|'.join(_LIGHTS)})"
_SEQUENCE_DIRECTORY = f"{_SUBSET}/{_SEQUENCE}"


def _get_subset_rank(match: re.Match[str]) -> tuple[bool, bool, int]:
    """Return a sort key that puts the paper's subset, VL/Strong, first."""
    light = _LIGHTS.index(match["light"].lower())
    return match["camera"].upper() != "VL", bool(match["cropped"]), light


def _format_subset(match: re.Match[str]) -> str:
    return f"{match['camera']}{match['cropped'] or ''}/{match['light']}"


def _read_oulu(tree: Tree) -> Sheet:
    """Read one subset only: pooling the two cameras would include each recording twice."""
    subsets = defaultdict(list)
    for path in tree.folders:
        if match := re.search(f"/{_SEQUENCE_DIRECTORY}$", path, re.IGNORECASE):
            subsets[_get_subset_rank(match)].append(match)
    selected, *others = (subsets[rank] for rank in sorted(subsets))
    first = selected[0]
    camera, light = first["camera"].upper(), first["light"].capitalize()
    name = "oulu" if (camera, light) == ("VL", "Strong") else f"oulu_{camera}_{light}".lower()
    sheet = Sheet(name, "oulu", [], people="oulu", traits={"camera": camera, "light": light})
    sheet.published_as = "oulu" if name == "oulu" else None
    if first["cropped"]:
        sheet.name += "_cropped"
        sheet.traits["release"] = "cropped"
        sheet.notes.append(
            "These faces are already cropped; `aligner: none` takes them as they are."
        )
    if others:
        sheet.notes.append(
            f"Read {_format_subset(first)}. "
            f"For {', '.join(_format_subset(other[0]) for other in others)}, "
            "give that directory as a dataset of its own."
        )
    for match in selected:
        subject, label = match["subject"].upper(), match["label"].lower()
        sample_id = f"{camera}_{light}_{subject}_{label.capitalize()}"
        source = Source(sample_id, match.string, "sequence", onset="0", apex="last")
        sheet.samples.append(Sample(source, subject, label))
    return sheet


OULU = Layout(
    "oulu",
    _read_oulu,
    f".*{IMAGE_PATTERN}",
    _SEQUENCE_DIRECTORY,
    "VL/Strong/P001/Anger/000.jpeg",
    aliases=["oulu-casia"],
)
