"""Custom datasets, described by a path pattern such as ``{subject}/{label}/*.mp4``."""

import re
import unicodedata
from collections.abc import Iterator

from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import Sample, Sheet
from ferbench.datasets.labels import normalize_label
from ferbench.datasets.layouts.tree import Tree
from ferbench.datasets.layouts.unmatched_files import find_unmatched_recordings
from ferbench.datasets.manifest import COLUMNS
from ferbench.datasets.overrides import make_source
from ferbench.datasets.splits import extract_split_column
from ferbench.datasets.subjects import find_case_conflicts
from ferbench.datasets.unknown_subjects import find_subject_column, format_no_subjects_note
from ferbench.io.paths import PATH_FIELDS, is_image, is_video
from ferbench.io.tables import raise_if_problems

_TOKEN = re.compile(r"(\{[a-z_][a-z0-9_]*\}|\*\*/|\*+|\?)")


def _compile_pattern(pattern: str, greedy: bool) -> re.Pattern[str]:
    lazy = "" if greedy else "?"
    wildcards = {"**/": f"(?:[^/]+/)*{lazy}", "?": "[^/]"}
    fragments, seen_fields = [], set()
    for index, token in enumerate(_TOKEN.split(pattern)):
        if index % 2 == 0:
            fragments.append(re.escape(token))
        elif token in seen_fields:
            fragments.append(f"(?P={token[1:-1]})")
        elif token.startswith("{"):
            seen_fields.add(token)
            fragments.append(f"(?P<{token[1:-1]}>[^/]+{lazy})")
        else:
            fragments.append(wildcards.get(token, f"[^/]*{lazy}"))
    return re.compile("".join(fragments), re.IGNORECASE)


def _iter_recordings(tree: Tree, regex: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    """Yield the relative and absolute path of each video, image and matching frame directory."""
    prefix_length = len(tree.root.as_posix().rstrip("/")) + 1
    for directory, names in tree.folders.items():
        if any(map(is_image, names)) and regex.fullmatch(directory[prefix_length:]):
            yield directory[prefix_length:], directory
            continue
        for name in names:
            if is_image(name) or is_video(name):
                path = f"{directory.rstrip('/')}/{name}"
                yield path[prefix_length:], path


def read_pattern(tree: Tree, pattern: str) -> Sheet:
    """Read the recordings whose paths match a pattern.

    Parameters
    ----------
    tree : Tree
        The dataset's directory listing.
    pattern : str
        A relative path with ``{field}`` placeholders and the wildcards ``*``, ``**/`` and ``?``.
        ``{label}`` is required.

    Returns
    -------
    Sheet
        One sample per matching recording; the others are skipped.

    Raises
    ------
    FerbenchError
        If nothing matches, or if a field is invalid or ambiguous. A field is ambiguous if lazy and
        greedy matching give different values.
    """
    pattern = pattern.replace("\\", "/").removeprefix("./").strip("/")
    lazy_regex, greedy_regex = (
        _compile_pattern(pattern, greedy=False),
        _compile_pattern(pattern, greedy=True),
    )
    fields = lazy_regex.groupindex.keys()
    if "label" not in fields or fields & {"sample", *PATH_FIELDS}:
        raise FerbenchError(
            f"The pattern '{pattern}' needs {{label}}, and cannot set a sample's id or paths."
        )
    sheet = Sheet(tree.root.name, pattern, [])
    problems = []
    for relative, path in _iter_recordings(tree, lazy_regex):
        sample_id = unicodedata.normalize("NFC", relative)
        match, greedy_match = lazy_regex.fullmatch(sample_id), greedy_regex.fullmatch(sample_id)
        if not (match and greedy_match):
            continue
        values = match.groupdict()
        source, errors = make_source(sample_id, {"path": path}, values)
        errors += [
            f"{field} could be '{match[field]}' or '{greedy_match[field]}'; "
            "spell out more of the pattern"
            for field in fields
            if match[field] != greedy_match[field]
        ][:1]
        problems += [f"{sample_id}: {error}" for error in errors]
        extra = {field: value for field, value in values.items() if field not in COLUMNS}
        label, fold = normalize_label(values["label"]), values.get("fold", "").lower()
        sheet.samples.append(Sample(source, values.get("subject", ""), label, fold, extra))
    sheet.skipped = find_unmatched_recordings(
        tree, sheet, tree.root.as_posix(), "does not fit the pattern"
    )
    problems += find_case_conflicts(
        (sample.subject, sample.source.sample) for sample in sheet.samples
    )
    if not sheet.samples:
        examples = ", ".join(skipped.sample for skipped in sheet.skipped[:3]) or "no recordings"
        problems.append(f"nothing fits the pattern '{pattern}'. The directory holds {examples}")
    if "subject" not in fields:
        sheet.notes.append(
            format_no_subjects_note("If the paths include the subject, mark it with {subject}.")
        )
        if field := find_subject_column(sheet):
            problems.append(
                f"the pattern has no {{subject}}; write it for {{{field}}} if that is it, or else *"
            )
    raise_if_problems(tree.root, problems + extract_split_column(sheet))
    return sheet
