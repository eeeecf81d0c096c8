"""`ferbench check`: summarise a dataset and list its problems."""

import re
import statistics
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ferbench.core.declarations import Aligner
from ferbench.core.errors import FerbenchError
from ferbench.report.formatting import HEADLINE_METRICS

if TYPE_CHECKING:
    from ferbench.core.sheet import Sheet, Skipped
    from ferbench.datasets.check import Inspection, Problem

_MAX_TABLE_ENTRIES = 30
_EXAMPLE_COUNT = 3
_MAX_COMPARED_FRAMES = 3000
"""Without ``--decode``, near duplicates are searched for only up to this estimated frame count."""


def check(
    path: Annotated[
        Path, typer.Argument(help="A dataset's directory, a manifest or a path pattern.")
    ],
    layout: Annotated[
        str | None, typer.Option(help="A layout's name, or a pattern: {subject}/{label}/*.mp4")
    ] = None,
    labels: Annotated[
        str | None, typer.Option(help="New names for labels: 0=anger,1=disgust, or megc2019.")
    ] = None,
    classes: Annotated[
        str | None, typer.Option(help="Comma-separated labels to keep, or 'all'.")
    ] = None,
    ratings: Annotated[Path | None, typer.Option(help="A table of rated intensities.")] = None,
    published_as: Annotated[
        str | None, typer.Option(help="Compare with the counts of ckplus, mmi, oulu or nvie.")
    ] = None,
    aligner: Annotated[str | None, typer.Option(help="List the methods for this aligner.")] = None,
    plugin: Annotated[
        list[Path] | None, typer.Option(help="A plugin file with custom layouts or methods.")
    ] = None,
    features: Annotated[
        list[Path] | None, typer.Option(help="A feature file to check against the dataset.")
    ] = None,
    decode: Annotated[bool, typer.Option("--decode", help="Decode every frame; slower.")] = False,
    full: Annotated[bool, typer.Option("--full", help="List every subject and sample.")] = False,
    write_manifest: Annotated[
        Path | None, typer.Option(help="Write the samples to a new .csv, .tsv or .xlsx file.")
    ] = None,
) -> None:
    """Show a dataset's layout, counts, problems and methods. Exits with 1 if it has problems."""
    from ferbench.core.config import parse_config
    from ferbench.datasets import manifest
    from ferbench.datasets.check import find_missing_feature_rows, inspect_dataset
    from ferbench.registry.catalogue import Registry
    from ferbench.report.terminal import sanitize_text

    entry = {
        "path": _resolve_dataset_path(path),
        "layout": layout,
        "classes": classes,
        "ratings": ratings,
    }
    entry |= {"labels": labels, "published_as": published_as}
    config = parse_config({"datasets": {"data": entry}, "plugins": plugin})
    registry = Registry.from_config(config)
    selected_aligner = registry.find(Aligner, aligner).item if aligner else None
    inspection = inspect_dataset(config.datasets["data"], decode, registry.layouts)
    sheet = inspection.sheet
    selected_aligner = selected_aligner or registry.find(Aligner, sheet.aligner or "mesh").item
    inspection.problems += [
        problem for file in features or () for problem in find_missing_feature_rows(sheet, file)
    ]
    leaks, caveat = _find_leaks(inspection, selected_aligner, decode, features or [])
    problems = _format_problems("Problems", inspection.problems, full)
    sections = [
        _format_overview(inspection),
        _format_subject_counts(sheet, full),
        _format_split_counts(sheet),
        _compare_published_counts(sheet),
        _format_problems("Left out", sheet.skipped, full),
        problems if inspection.problems or leaks else ["No problems found."],
        _format_problems("Leaks", leaks, full),
        _wrap_text(caveat),
        _format_notes(inspection),
        _format_methods(*registry.select_methods(sheet, selected_aligner))
        if sheet.has_recordings
        else [],
    ]
    blocks = ("\n".join(map(sanitize_text, section)) for section in sections)
    typer.echo("\n\n".join(filter(None, blocks)))
    if write_manifest:
        manifest.write_manifest(sheet, write_manifest)
        typer.echo(f"\nWrote {write_manifest}.")
        dataset_settings = {"people": sheet.people, "published_as": sheet.published_as}
        dataset_settings["aligner"] = sheet.aligner
        if lines := [f"{key}: {value}" for key, value in dataset_settings.items() if value]:
            typer.echo(f"In its entry under datasets, set {' and '.join(lines)}.")
        if sheet.protocol:
            typer.echo(f"For this dataset's usual folds, set protocols: {sheet.protocol}.")
    if inspection.problems or leaks:
        raise typer.Exit(1)


def _resolve_dataset_path(path: Path) -> Path:
    """Resolve ``london`` to its download directory, unless a path of that name exists."""
    from ferbench.datasets.download import get_london_directory

    if str(path) != "london" or path.exists():
        return path
    if not get_london_directory().exists():
        raise FerbenchError("London is not downloaded: run `ferbench run --config data=london`.")
    return get_london_directory()


def _find_leaks(
    inspection: Inspection, aligner: Aligner, decode: bool, features: list[Path]
) -> tuple[list[Problem], str]:
    """Return the leak audit's findings, and a note on their handling and on skipped checks."""
    from ferbench.datasets.check import Problem
    from ferbench.evaluation.leakage.groups import SUBJECT_SPELLING
    from ferbench.evaluation.leakage.preview import preview_audit
    from ferbench.faces.align import make_aligner

    estimated_frame_count = statistics.fmean(inspection.frames.values() or [0]) * len(
        inspection.sheet.samples
    )
    landmarker, caveat = (
        None,
        "Faces were not compared for near copies: --decode does, as a run does.",
    )
    if not inspection.sheet.has_recordings:
        caveat = (
            "" if features else "Rows of features were not compared for copies: --features does."
        )
    elif decode or estimated_frame_count <= _MAX_COMPARED_FRAMES:
        try:
            landmarker, caveat = make_aligner("mesh" if aligner.needs == "cascade" else aligner), ""
        except FerbenchError as error:
            caveat = f"Faces were not compared for near copies: {error}"
    leaks = [
        Problem(
            finding.sample,
            "",
            f"subjects {finding.subject} and {finding.other_subject} are one person",
        )
        if finding.kind == SUBJECT_SPELLING
        else Problem(finding.sample, "", f"{finding.kind} of {finding.other_sample}")
        for finding in preview_audit(inspection.sheet, landmarker, features)
    ]
    handling_note = (
        "A run keeps these on one side of its folds. Under the dataset's own split, it scores with "
        "and without them. "
    )
    return leaks, handling_note + caveat if leaks else caveat


def _wrap_text(text: str) -> list[str]:
    return textwrap.wrap(
        text, 100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )


def _format_overview(inspection: Inspection) -> Iterator[str]:
    sheet = inspection.sheet
    samples = sheet.samples
    tags = [*sheet.traits.values(), *(["synthetic"] if sheet.synthetic else [])]
    yield f"Dataset  {sheet.name}" + (f" ({', '.join(tags)})" if tags else "")
    yield f"Layout   {sheet.layout}"
    absent_label = "thermal only" if sheet.has_recordings else "no recording"
    kinds = Counter(sample.source.kind.replace("absent", absent_label) for sample in samples)
    kinds["with thermal"] = sum(bool(sample.source.thermal_path) for sample in samples)
    kinds["with landmarks"] = sum(bool(sample.source.landmarks) for sample in samples)
    subjects, labels = {sample.subject for sample in samples}, {sample.label for sample in samples}
    if sheet.has_subjects:
        yield f"Samples  {len(samples)} of {len(subjects)} subjects in {len(labels)} classes"
    else:
        yield f"Samples  {len(samples)} in {len(labels)} classes, subjects unknown"
    defaults = f"protocol {sheet.usual_protocol}, {' and '.join(HEADLINE_METRICS[sheet.metric])}"
    yield f"Usual    {defaults}" + (f", aligner {sheet.aligner}" if sheet.aligner else "")
    yield "Kinds    " + ", ".join(f"{kind} ({count})" for kind, count in kinds.items() if count)
    if counts := sorted(inspection.frames.values()):
        scope = "all" if len(counts) == len(samples) else f"the {len(counts)} samples opened"
        spread = f"{counts[0]} to {counts[-1]} a sample, median {statistics.median_low(counts)}"
        spread = spread if counts[0] < counts[-1] else f"{counts[0]} a sample"
        yield f"Frames   {spread}; {sum(counts)} in {scope}"
    if inspection.sizes:
        sizes = [
            f"{width}x{height} ({count})"
            for (width, height), count in inspection.sizes.most_common(4)
        ]
        hidden_count = len(inspection.sizes) - len(sizes)
        yield f"Sizes    {', '.join(sizes)}" + (f" and {hidden_count} more" if hidden_count else "")
    if inspection.choices:
        choices = (
            f"{name}={value} ({count})"
            for (name, value), count in inspection.choices.most_common(8)
        )
        yield f"Found    {', '.join(choices)}"


def _format_subject_counts(sheet: Sheet, full: bool) -> list[str]:
    """Format the sample counts by subject and class, truncating a long table unless ``full``."""
    from ferbench.report.terminal import format_columns

    cells = Counter((sample.subject, sample.label) for sample in sheet.samples)
    subjects = sorted({subject for subject, _ in cells}, key=lambda name: (len(name), name))
    subject_counts = Counter(label for _, label in cells)
    class_totals = Counter(sample.label for sample in sheet.samples)
    subject_totals = Counter(sample.subject for sample in sheet.samples)
    labels = sorted(class_totals)
    if len(labels) > _MAX_TABLE_ENTRIES:
        return [
            f"{len(labels)} classes, such as {', '.join(labels[:3])}: is label the right column?"
        ]
    if not sheet.has_subjects:
        return []
    shown = subjects if full or len(subjects) <= _MAX_TABLE_ENTRIES else subjects[:10]
    rows = [["subject", *labels, "all"]]
    rows += [
        [
            subject,
            *(str(cells[subject, label] or ".") for label in labels),
            str(subject_totals[subject]),
        ]
        for subject in shown
    ]
    if hidden_count := len(subjects) - len(shown):
        rows.append([f"{hidden_count} more (--full)", *[""] * (len(labels) + 1)])
    rows.append(
        ["samples", *(str(class_totals[label]) for label in labels), str(class_totals.total())]
    )
    rows.append(["subjects", *(str(subject_counts[label]) for label in labels), str(len(subjects))])
    return format_columns(rows).splitlines()


def _format_split_counts(sheet: Sheet) -> list[str]:
    """Format the sample counts by predefined split or fold and class.

    A dataset without subjects gets at least the class totals.
    """
    from ferbench.datasets.splits import SPLIT_NAMES
    from ferbench.report.terminal import format_columns

    cells = Counter((sample.split or sample.fold, sample.label) for sample in sheet.samples)
    labels = sorted({label for _, label in cells})
    present_parts = {part for part, _ in cells} - {""}
    if len(labels) > _MAX_TABLE_ENTRIES or (
        sheet.has_subjects and sheet.usual_protocol != "official"
    ):
        return []
    by_split = bool(sheet.samples[0].split)
    parts = (
        [part for part in SPLIT_NAMES if part in present_parts]
        if by_split
        else sorted(present_parts)
    )
    counts = {part: [cells[part, label] for label in labels] for part in parts[:_MAX_TABLE_ENTRIES]}
    totals = Counter(sample.label for sample in sheet.samples)
    counts["samples"] = [totals[label] for label in labels]
    rows = [["split" if by_split else "fold" if present_parts else "", *labels, "all"]]
    rows += [
        [part, *(str(count or ".") for count in row), str(sum(row))] for part, row in counts.items()
    ]
    return format_columns(rows).splitlines()


def _compare_published_counts(sheet: Sheet) -> list[str]:
    from ferbench.report.papers import published
    from ferbench.report.terminal import format_columns

    if not sheet.published_as:
        return []
    title = published.DATASETS[sheet.published_as]
    actual_counts = Counter(sample.label for sample in sheet.samples)
    published_counts = Counter(published.get_class_counts(sheet.published_as))
    if actual_counts == published_counts:
        return [f"The class counts equal those published for {title}."]
    counts = [
        (label, actual_counts[label], published_counts[label])
        for label in sorted(actual_counts | published_counts)
    ]
    counts.append(("all", actual_counts.total(), published_counts.total()))
    rows = [["class", "here", "published", "difference"]]
    rows += [
        [label, str(actual), str(expected), f"{actual - expected:+}" if actual != expected else ""]
        for label, actual, expected in counts
    ]
    heading = f"The class counts differ from those published for {title}:"
    return [heading, *format_columns(rows).splitlines()]


def _format_problems(title: str, items: Sequence[Skipped | Problem], full: bool) -> Iterator[str]:
    """Yield a few items per type of reason, so that a frequent type does not hide a rare one."""
    groups = defaultdict(list)
    for item in items:
        groups[
            re.sub(
                r"\S*[0-9./]\S*|(?<=(?:duplicate|qual file| features|near copy) of ).*",
                "",
                item.reason,
            )
        ].append(item)
    if items:
        yield f"{title}: {len(items)}"
    for group in groups.values():
        shown = group if full or len(group) <= _EXAMPLE_COUNT + 1 else group[:_EXAMPLE_COUNT]
        yield from (f"  {item.sample}: {item.reason}" for item in shown)
        if hidden_count := len(group) - len(shown):
            yield f"    and {hidden_count} more like these (--full)"


def _format_notes(inspection: Inspection) -> Iterator[str]:
    from ferbench.evaluation import folds

    samples = inspection.sheet.samples
    notes = list(inspection.sheet.notes)
    if not inspection.sheet.has_recordings:
        notes.append("There is no column 'path', so a study needs stored features or predictions.")
    if inspection.single_subject_classes:
        classes = ", ".join(inspection.single_subject_classes[:10])
        notes.append(f"Only one subject shows {classes}, so no fold by subject can learn it.")
    if samples[0].split:
        training_classes = {sample.label for sample in samples if sample.split == "train"}
        if untrained_classes := sorted({sample.label for sample in samples} - training_classes):
            notes.append(f"The training part has no {', '.join(untrained_classes[:10])}.")
    if inspection.sheet.has_subjects and any(sample.fold for sample in samples):
        try:
            folds.assign_given_folds(samples, 0)
        except FerbenchError as error:
            notes.append(str(error))
    for note in notes:
        yield from _wrap_text(f"Note: {note}")


def _format_methods(supported: list[str], reasons: dict[str, str]) -> Iterator[str]:
    yield from _wrap_text(f"Methods that apply: {', '.join(supported)}")
    by_reason = defaultdict(list)
    for name, reason in reasons.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        yield from _wrap_text(f"Not run ({reason}): {', '.join(names)}")
