"""The MMI database: one directory per session, with a neutral-apex-neutral clip."""

import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from ferbench.core.declarations import Layout
from ferbench.core.errors import SampleError
from ferbench.core.sheet import Sample, Sheet, Skipped, Source
from ferbench.datasets.labels import BASIC_EXPRESSIONS
from ferbench.datasets.layouts.tree import IMAGE_PATTERN, VIDEO_PATTERN, Tree
from ferbench.io.failures import raise_if_resource_failure

_STEM = r"(?P<stem>(?P<subject>S\d{3})-\d+)"
_CODES = {str(code): label for code, label in enumerate(BASIC_EXPRESSIONS, 1)}
_ROTATED_SUBJECTS = {f"S{number:03}" for number in (28, *range(30, 51))}
_PROFILE_SUBJECTS = {"S021"}
_IGNORED_ACTION_UNITS = {str(unit) for unit in (43, 45, 46, *range(51, 70))}
"""FACS codes for eye closure, blinks and winks, and for head and gaze movements."""


def _read_xml_elements(path: Path, tag: str) -> list[ElementTree.Element]:
    """Return the elements with ``tag`` in any namespace; empty if the file does not exist."""
    try:
        return ElementTree.parse(path).findall(f".//{{*}}{tag}")
    except FileNotFoundError:
        return []
    except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise_if_resource_failure(path, error)
        raise SampleError(f"{path.name} cannot be read: {error}") from error


def _read_label(path: Path) -> str:
    tags = _read_xml_elements(path, "Metatag")
    codes = {tag.get("Value", "").strip() for tag in tags if tag.get("Name") == "Emotion"} - {""}
    if not codes:
        raise SampleError("unlabelled")
    if len(codes) > 1 or not codes <= _CODES.keys():
        raise SampleError(f"emotion code {', '.join(sorted(codes))} is not one of the basic six")
    return _CODES[codes.pop()]


def _read_view(path: Path, subject: str) -> str:
    views = {track.get("view") for track in _read_xml_elements(path, "track")} - {None}
    if views == {"1"} or subject in _PROFILE_SUBJECTS:
        raise SampleError("profile view only")
    return "two" if "2" in views else "full"


def _read_apex(path: Path) -> str:
    """Return the zero-based middle of the first interval with the most action units at apex."""
    apex_counts: Counter[int] = Counter()
    for unit in _read_xml_elements(path, "ActionUnit"):
        if re.sub(r"\D", "", unit.get("Number", "")).lstrip("0") in _IGNORED_ACTION_UNITS:
            continue
        start = 0
        for marker in unit.iterfind("{*}Marker"):
            if not re.fullmatch("[0-9]{1,5}", frame := marker.get("Frame", "")):
                continue
            if marker.get("Type") == "3" and start > 0:
                apex_counts.update(range(start, int(frame)))
            start = int(frame) - 1 if marker.get("Type") == "2" else 0
    if not apex_counts:
        return "auto"
    max_count = max(apex_counts.values())
    first = last = min(frame for frame, count in apex_counts.items() if count == max_count)
    while apex_counts[last + 1] == max_count:
        last += 1
    return str((first + last) // 2)


def _read_sample(directory: Path, clip: re.Match[str]) -> Sample:
    stem, subject = clip["stem"], clip["subject"].upper()
    label = _read_label(directory / f"{stem}.xml")
    source = Source(
        stem,
        str(directory / clip[0]),
        "sequence",
        view=_read_view(directory / "session.xml", subject),
        apex=_read_apex(directory / f"{stem}-oao_aucs.xml"),
        rotation="90" if subject in _ROTATED_SUBJECTS else "",
    )
    return Sample(source, subject, label)


def _read_mmi(tree: Tree) -> Sheet:
    sheet = Sheet("mmi", "mmi", [], published_as="mmi", people="mmi", apex="auto")
    video_directories = set()
    for directory, clip in tree.find(_STEM + VIDEO_PATTERN):
        video_directories.add(directory)
        try:
            sheet.samples.append(_read_sample(Path(directory), clip))
        except SampleError as error:
            sheet.skipped.append(Skipped(clip["stem"], f"{directory}/{clip[0]}", str(error)))
    stills = dict(tree.find(f"(?P<stem>.*){IMAGE_PATTERN}"))
    for directory, _ in tree.find(r"session\.xml"):
        if directory not in video_directories and directory in stills:
            sheet.skipped.append(
                Skipped(stills[directory]["stem"], directory, "a still, not a clip")
            )
        elif directory not in video_directories:
            sheet.skipped.append(
                Skipped(Path(directory).name, directory, "a session without a clip")
            )
    return sheet


MMI = Layout("mmi", _read_mmi, _STEM + VIDEO_PATTERN, example="Sessions/1841/S035-004.avi")
