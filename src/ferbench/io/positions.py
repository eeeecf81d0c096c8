"""Frame references: a zero-based index, a time or a file name."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence

from ferbench.io.failures import raise_if_resource_failure
from ferbench.io.paths import IMAGE_SUFFIXES, list_frame_names

_DECIMAL = r"[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+"
_DURATION = re.compile(rf"({_DECIMAL})\s*(?:(ms|msecs?)|s|secs?|seconds?)\.?")
_CLOCK = re.compile(r"(?:([0-9]+):(?=[0-5]?[0-9]:))?([0-9]+):([0-5][0-9](?:[.,][0-9]+)?)")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")
_LAST_NUMBER = re.compile(r"([0-9]+)[^0-9]*$")


def parse_time(text: str) -> str | None:
    """Normalize a time to seconds, or return None if ``text`` is not a time.

    ``1.5 s``, ``1500ms``, ``0:01.5`` and ``00:00:01,500`` all become ``1.5s``.
    """
    if (duration := _DURATION.fullmatch(text)) and not _THOUSANDS.fullmatch(duration[1]):
        time = float(duration[1].replace(",", ".")) / (1000 if duration[2] else 1)
    elif clock := _CLOCK.fullmatch(text):
        time = 3600 * float(clock[1] or 0) + 60 * float(clock[2])
        time += float(clock[3].replace(",", "."))
    else:
        return None
    return f"{time:.6f}".rstrip("0").rstrip(".") + "s"


def parse_seconds(text: str) -> float | None:
    """Return the seconds in a `Source`'s onset, apex or offset, or None if it is not a time."""
    return float(text[:-1]) if re.fullmatch(r"[0-9]+(\.[0-9]+)?s", text) else None


def is_fixed(text: str) -> bool:
    """Return whether ``text`` is an index or a time, rather than a keyword such as ``auto``."""
    return text.isdecimal() or parse_seconds(text) is not None


def get_sort_key(text: str) -> tuple[bool, float]:
    """Return (is a time, value), which sorts keywords first, then indices, then times."""
    time = parse_seconds(text)
    return (False, int(text) if text.isdecimal() else -1) if time is None else (True, time)


def try_list_frame_names(path: str, suffixes: Iterable[str] = IMAGE_SUFFIXES) -> list[str]:
    """Return the frame names in ``path``, or an empty list if it is not a listable directory."""
    try:
        return list_frame_names(path, suffixes)
    except (OSError, ValueError) as error:
        raise_if_resource_failure(path, error)
        return []


def find_frame_index(text: str, names: Sequence[str]) -> int | None:
    """Find a frame by file name.

    Parameters
    ----------
    text : str
        The name. Directories and the suffix are optional, and case is ignored.
    names : Sequence[str]
        The frame names in order.

    Returns
    -------
    int | None
        The frame's index, or None if there is no unique match.
    """
    name = text.replace("\\", "/").rpartition("/")[2]
    if name in names:
        return names.index(name)
    name = name.lower()
    folded = (frame_name.lower() for frame_name in names)
    matches = [
        index
        for index, frame_name in enumerate(folded)
        if name in (frame_name, os.path.splitext(frame_name)[0])  # noqa: PTH122
    ]
    return matches[0] if len(matches) == 1 else None


def index_by_file_number(names: Sequence[str]) -> dict[int, int]:
    """Map the last number in each frame's name to the frame's index."""
    matches = (_LAST_NUMBER.search(name.rpartition(".")[0]) for name in names)
    return {int(match[1]): index for index, match in enumerate(matches) if match}


def match_file_numbers(numbers: Iterable[int], names: Sequence[str]) -> dict[int, int]:
    """Find frame numbers that select another frame when interpreted as file numbers.

    Parameters
    ----------
    numbers : Iterable[int]
        The frame numbers given for one recording.
    names : Sequence[str]
        The frame names in order.

    Returns
    -------
    dict[int, int]
        Maps each number that is also in a file name to that file's index, if the two differ. Empty
        if ``numbers`` contains 0 and no file name does, since all are then indices.
    """
    indices, numbers = index_by_file_number(names), list(numbers)
    if 0 in numbers and 0 not in indices:
        return {}
    return {number: indices[number] for number in numbers if indices.get(number, number) != number}


def is_ambiguous(file_indices: Mapping[int, int]) -> bool:
    """Return whether a result of `match_file_numbers` has a difference greater than one.

    A difference of one is explained by zero-based versus one-based numbering.
    """
    return any(abs(number - index) > 1 for number, index in file_indices.items())


def format_frame_cells(
    cells: Mapping[str, str], path: str, suffixes: Iterable[str] = IMAGE_SUFFIXES
) -> dict[str, str]:
    """Format frame references so that a manifest reads them back unambiguously.

    Parameters
    ----------
    cells : Mapping[str, str]
        Frame references by column name.
    path : str
        The recording.
    suffixes : Iterable[str]
        The suffixes of its frame files.

    Returns
    -------
    dict[str, str]
        The cells, with indices replaced by file names if any index is ambiguous.
    """
    numbers = {column: int(text) for column, text in cells.items() if text.isdecimal()}
    names = try_list_frame_names(path, suffixes) if any(numbers.values()) else []
    if not any(is_ambiguous(match_file_numbers([number], names)) for number in numbers.values()):
        return dict(cells)
    return dict(cells) | {
        column: names[index] for column, index in numbers.items() if index < len(names)
    }
