"""Validate a dataset's files before the workflow runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ferbench.core import config
from ferbench.core.declarations import Layout
from ferbench.core.errors import SampleError
from ferbench.core.sheet import Sheet, Source
from ferbench.datasets.duplicates import get_recording_path
from ferbench.datasets.path_resolution import path_exists
from ferbench.datasets.reading import read_dataset
from ferbench.io import containers
from ferbench.io.feature_files import read_feature_file
from ferbench.io.frames import Frames, make_caching_reader
from ferbench.io.paths import PATH_FIELDS, list_frames
from ferbench.io.segments import select_sample_segment
from ferbench.io.temperatures import flir

MAX_OPENED_VIDEOS = 200
"""Videos opened without ``decode``, evenly spaced. Opening one takes milliseconds."""


@dataclass(frozen=True)
class Problem:
    """A defect in one sample."""

    sample: str
    path: str
    reason: str


@dataclass
class Inspection:
    """The result of `inspect_dataset`."""

    sheet: Sheet
    problems: list[Problem] = field(default_factory=list)
    frames: dict[str, int] = field(default_factory=dict)
    """Frame count by sample id, for the samples that were opened."""
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    """Number of opened samples by stored (width, height) in pixels."""
    choices: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Number of opened samples by automatically chosen (setting, value)."""

    @property
    def single_subject_classes(self) -> list[str]:
        """Classes with one subject, which have no training samples when that subject is tested."""
        subjects_by_label = defaultdict(set)
        for sample in self.sheet.samples if self.sheet.has_subjects else ():
            subjects_by_label[sample.label].add(sample.subject)
        return sorted(label for label, subjects in subjects_by_label.items() if len(subjects) == 1)


def inspect_dataset(
    settings: config.Dataset, decode: bool = False, layouts: Sequence[Layout] = ()
) -> Inspection:
    """Read a dataset's sample sheet and check the files of every sample.

    Parameters
    ----------
    settings : config.Dataset
        The dataset's configuration.
    decode : bool
        If true, decode every frame. Otherwise check only file headers and trailers.
    layouts : Sequence[Layout]
        The candidate layouts. Empty selects the built-in ones.

    Returns
    -------
    Inspection
        The sheet, the problems found and statistics of the opened samples.
    """
    inspection = Inspection(read_dataset(settings, layouts))
    samples = inspection.sheet.samples
    video_ids = [sample.source.sample for sample in samples if _is_video(sample.source)]
    step = 1 if decode else (len(video_ids) - 1) // MAX_OPENED_VIDEOS + 1
    unopened_ids = set(video_ids) - set(video_ids[:: max(step, 1)])
    read_frames = make_caching_reader()
    for sample in samples:
        source = sample.source
        reasons = _find_missing_files(source)
        if source.thermal_path:
            flir.require_extra(Path(source.thermal_path))
        try:
            if source.sample in unopened_ids:
                containers.check_file_complete(Path(source.path))
            elif source.path:
                _inspect_source(source, inspection, decode, read_frames)
        except SampleError as error:
            reasons.insert(0, str(error))
        inspection.problems += [
            Problem(source.sample, get_recording_path(sample), reason) for reason in reasons
        ]
    return inspection


def find_missing_feature_rows(sheet: Sheet, feature_path: Path) -> list[Problem]:
    """Return a problem for each sample that has no row in the file at ``feature_path``."""
    sample_ids = [sample.source.sample for sample in sheet.samples]
    rows = read_feature_file(feature_path, sample_ids)
    return [
        Problem(sample_id, "", f"not in {feature_path.name}")
        for sample_id in sample_ids
        if sample_id not in rows
    ]


def _is_video(source: Source) -> bool:
    return source.kind == "sequence" and path_exists(source.path) and not Path(source.path).is_dir()


def _find_missing_files(source: Source) -> list[str]:
    """Return a message for each missing file of ``source`` other than ``source.path``."""
    paths = {name: getattr(source, name) for name in PATH_FIELDS if name != "path"}
    return [
        f"{name} does not exist: {path}"
        for name, path in paths.items()
        if Path(path).is_absolute() and not path_exists(path)
    ]


def _inspect_source(
    source: Source, inspection: Inspection, decode: bool, read_frames: Callable[[Source], Frames]
) -> None:
    """Open ``source`` and add its statistics to ``inspection``; raise `SampleError` if invalid."""
    is_video = _is_video(source)
    # Interlace detection would decode frames.
    frames = read_frames(source if decode else replace(source, deinterlace="false"))
    frames, source = select_sample_segment(frames, source, exact=decode)
    frame_count = sum(1 for _ in frames) if decode else frames.get_expected_count()
    if not (decode or is_video) and source.kind != "still":
        paths = [Path(source.onset_path)] if source.onset_path else list_frames(source.path)
        for path in paths:
            containers.check_file_complete(path)
    if frame_count:
        inspection.frames[source.sample] = frame_count
    inspection.sizes[frames.size] += 1
    inspection.choices.update(frames.choices.items())
    for name, position in (("onset", source.onset), ("apex", source.apex)):
        if source.kind == "sequence" and position.isdigit() and 0 < frame_count <= int(position):
            raise SampleError(
                f"{name} is frame {position}, but frames run from 0 to {frame_count - 1}"
            )
