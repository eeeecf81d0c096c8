"""Parse and validate the per-sample settings of a `Source` from user input."""

import re
from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any

from ferbench.core.sheet import Source
from ferbench.datasets.path_resolution import path_exists
from ferbench.io import positions
from ferbench.io.paths import (
    IMAGE_SUFFIXES,
    THERMAL_SUFFIXES,
    infer_source_kind,
    is_image,
    is_table,
)

MISSING_VALUES = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null"})
"""Missing-value markers used by R, pandas, Excel and manual entry."""

_INTEGER = re.compile(r"\+?(-?[0-9]{1,9})([.,]00?)?")
_FRAME_STEM = re.compile(r"[^\W\d][\w-]*[0-9]")
_BOOLEANS = dict.fromkeys(("true", "yes", "y", "1", "1.0"), "true")
_BOOLEANS |= dict.fromkeys(("false", "no", "n", "0", "0.0"), "false")


def _make_frame_parser(*keywords: str, allow_time: bool = True) -> Callable[[str], str]:
    def parse_frame(text: str) -> str:
        if text in keywords:
            return text
        if (integer_match := _INTEGER.fullmatch(text)) and int(integer_match[1]) >= 0:
            return str(int(integer_match[1]))
        if allow_time and (time := positions.parse_time(text)):
            return time
        time_hint = "a time such as 1.5s or 0:01.5, " if allow_time else ""
        raise ValueError(
            f"a frame number from 0, {time_hint}a frame's file name, "
            f"or one of {', '.join(keywords)}"
        )

    return parse_frame


def _parse_rotation(text: str) -> str:
    integer_match = _INTEGER.fullmatch(text.removesuffix("°"))
    if integer_match and int(integer_match[1]) % 90 == 0:
        return str(int(integer_match[1]) % 360)
    raise ValueError("0, 90, 180 or 270 degrees clockwise")


def _parse_view(text: str) -> str:
    if text in ("full", "left", "right", "two"):
        return text
    raise ValueError("full, left, right or two")


def parse_boolean(text: str) -> str:
    """Normalize lower-case ``text`` to ``"true"`` or ``"false"``, or raise `ValueError`."""
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    raise ValueError("true or false")


def _parse_pixel_aspect(text: str) -> str:
    number = r"([0-9]+(?:\.[0-9]+)?)"
    if ratio := re.fullmatch(rf"{number}(?:[:/]{number})?", text.replace(",", ".")):
        width, height = float(ratio[1]), float(ratio[2] or 1)
        if height and 0.25 <= width / height <= 4:
            return f"{width / height:.6g}"
    raise ValueError("a pixel's width over its height, from 0.25 to 4, such as 1.067 or 16/15")


PARSERS: dict[str, Callable[[str], str]] = {
    "onset": _make_frame_parser("last", "auto"),
    "apex": _make_frame_parser("last", "auto", "none"),
    "offset": _make_frame_parser("last"),
    "rotation": _parse_rotation,
    "view": _parse_view,
    "deinterlace": parse_boolean,
    "pixel_aspect": _parse_pixel_aspect,
    "thermal_onset": _make_frame_parser("last", "auto", allow_time=False),
    "thermal_apex": _make_frame_parser("last", "auto", allow_time=False),
}
"""Parser by column. Each returns normalized text, or raises `ValueError` with the valid values."""
FRAME_COLUMNS = {
    "path": (("onset", "apex", "offset"), IMAGE_SUFFIXES),
    "thermal_path": (("thermal_onset", "thermal_apex"), THERMAL_SUFFIXES),
}
"""By path field: its frame columns in temporal order, and the suffixes of its frame files."""


def _read_frame_columns(
    path: str, raw_values: dict[str, str], suffixes: tuple[str, ...]
) -> tuple[dict[str, str], list[str]]:
    """Parse one recording's frame cells to indices, times or keywords; also return the errors."""
    skip_listing = all(text in ("0", "last", "none") for text in raw_values.values())
    names = [] if skip_listing else positions.try_list_frame_names(path, suffixes)
    fields, numbers, problems = {}, {}, []
    for column, text in raw_values.items():
        try:
            fields[column] = PARSERS[column](text.lower())
        except ValueError as error:
            if (index := positions.find_frame_index(text, names)) is not None:
                fields[column] = str(index)
            elif text.lower().endswith(suffixes) or (
                not path_exists(path) and _FRAME_STEM.fullmatch(text)
            ):
                fields[column] = text  # A missing file excludes only this sample.
            else:
                problems.append(_format_invalid_value(column, text, error))
            continue
        if fields[column].isdecimal():
            numbers[column] = int(fields[column])
        elif positions.is_fixed(fields[column]) and (names or is_image(path)):
            problems.append(f"{column} is '{text}', but only a video has times")
    file_indices = positions.match_file_numbers(numbers.values(), names)
    if positions.is_ambiguous(file_indices):
        for column, number in numbers.items():
            if number in file_indices:
                indexed_name = names[number] if number < len(names) else "past the end"
                problems.append(
                    f"{column} {number} may be the file {names[file_indices[number]]} or position "
                    f"{number} from 0, which is {indexed_name}; write the file's name"
                )
    fixed = [(column, text) for column, text in fields.items() if positions.is_fixed(text)]
    for (first, first_value), (second, second_value) in combinations(fixed, 2):
        if first_value.isdecimal() == second_value.isdecimal() and positions.get_sort_key(
            first_value
        ) > positions.get_sort_key(second_value):
            problems.append(
                f"{first} {raw_values[first]} comes after {second} {raw_values[second]}"
            )
    return fields, problems


def _format_invalid_value(column: str, text: str, error: ValueError) -> str:
    return f"{column} is '{text}'; write {error}"


def make_source(
    sample_id: str, paths: Mapping[str, str], settings: Mapping[str, str]
) -> tuple[Source, list[str]]:
    """Build a `Source` from paths and unparsed settings.

    Parameters
    ----------
    sample_id : str
        The sample's id.
    paths : Mapping[str, str]
        Absolute paths by `Source` field name.
    settings : Mapping[str, str]
        Unparsed text by column name. Only ``row`` and the keys of `PARSERS` are read.

    Returns
    -------
    source : Source
        The source, with defaults for missing or unparsable settings.
    problems : list of str
        The validation errors.
    """
    fields: dict[str, Any] = dict(paths)
    problems = []
    raw_values = {
        name: text
        for name in PARSERS
        if (text := settings.get(name, "")).lower() not in MISSING_VALUES and text.lower() != "auto"
    }
    for path_field, (columns, suffixes) in FRAME_COLUMNS.items():
        if cells := {name: raw_values.pop(name) for name in columns if name in raw_values}:
            parsed, errors = _read_frame_columns(paths.get(path_field, ""), cells, suffixes)
            fields |= parsed
            problems += errors
    for name, text in raw_values.items():
        try:
            fields[name] = PARSERS[name](text.lower())
        except ValueError as error:
            problems.append(_format_invalid_value(name, text, error))
    if is_table(paths.get("path", "")):
        if (integer_match := _INTEGER.fullmatch(settings.get("row", ""))) and int(
            integer_match[1]
        ) > 0:
            fields["row"] = str(int(integer_match[1]))
        else:
            problems.append("path is a table, so the column 'row' must give a line number in it")
    onset_path = paths.get("onset_path", "")
    kind = infer_source_kind(paths.get("path", ""), onset_path)
    if onset_path and not (kind == "pair" and is_image(onset_path)):
        problems.append("onset_path and path must both be stills; in a clip, give onset as a frame")
    if paths.get("thermal_onset_path") and not paths.get("thermal_path"):
        problems.append("thermal_onset_path is given without thermal_path")
    return Source(sample_id, kind=kind, **fields), problems
