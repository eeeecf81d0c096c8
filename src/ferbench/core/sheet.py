"""The sample sheet: the output of every layout, and the later stages' only view of a dataset."""

from dataclasses import dataclass, field
from typing import Literal

Split = Literal["", "train", "validation", "test"]


@dataclass(frozen=True)
class Source:
    """The files and read settings of one sample.

    It has no label, so correcting a label does not invalidate the alignment. Paths are absolute. An
    empty string means "not given"; such a setting is chosen automatically and recorded.
    """

    sample: str
    path: str = ""
    kind: Literal["still", "pair", "sequence", "absent"] = "still"
    """``absent``: there is a thermal recording only, or none at all."""
    onset_path: str = ""
    onset: str = "auto"
    """A zero-based index, a time such as ``1.5s``, a frame's file name, ``last`` or ``auto``."""
    apex: str = "auto"
    """Same format as `onset`, or ``none`` for speech, which has no apex."""
    landmarks: str = ""
    """A landmark file, or a directory of files with the same stems as the frames."""
    rotation: str = ""
    """Clockwise rotation to apply, in degrees: 0, 90, 180 or 270."""
    view: str = ""
    """``full``, ``left``, ``right``, or ``two`` for whichever half is frontal."""
    deinterlace: str = ""
    """``true`` or ``false``."""
    pixel_aspect: str = ""
    """Pixel width divided by pixel height."""
    thermal_path: str = ""
    thermal_onset_path: str = ""
    thermal_onset: str = "auto"
    thermal_apex: str = "auto"
    thermal_points: str = ""
    offset: str = ""
    """The last frame, in the format of `onset`. Only this segment of the recording is used."""
    row: str = ""
    """If `path` is a pixel table, the image's one-based line number in it."""


@dataclass(frozen=True)
class Sample:
    """A labelled recording."""

    source: Source
    subject: str
    """Empty for all samples of a dataset without subject ids."""
    label: str
    fold: str = ""
    extra: dict[str, str] = field(default_factory=dict)
    """The manifest's other columns."""
    split: Split = ""
    """Its subset in the dataset's official split. Either all samples have one, or none has."""


@dataclass(frozen=True)
class Skipped:
    """An excluded dataset entry: for example unlabelled, a duplicate or of an unselected class."""

    sample: str
    path: str
    reason: str


@dataclass(frozen=True)
class LabelMap:
    """A conventional grouping of a dataset's labels. Unmapped classes are excluded."""

    names: dict[str, str]
    left_out: tuple[str, ...] = ()
    """The ids of the samples that the grouping's authors excluded."""


@dataclass
class Sheet:
    """A dataset's samples, exclusions and default evaluation settings."""

    name: str
    """The default name of the dataset."""
    layout: str
    samples: list[Sample]
    """Sorted by id; ids are unique."""
    skipped: list[Skipped] = field(default_factory=list)
    synthetic: bool = False
    published_as: str | None = None
    people: str | None = None
    traits: dict[str, str] = field(default_factory=dict)
    """Dataset-level metadata, such as Oulu's ``camera`` and ``light``."""
    notes: list[str] = field(default_factory=list)
    usual_classes: tuple[str, ...] = ()
    """The classes selected by default; empty for all."""
    protocol: str = ""
    """The conventional protocol, where it differs from the one that `usual_protocol` infers."""
    aligner: str = ""
    """The default aligner: ``cropped`` for a dataset distributed as face crops."""
    apex: str = ""
    """``auto`` if the clips are known to reach an apex, so that no apex survey is needed."""
    metric: Literal["accuracy", "war_uar", "uf1_uar"] = "accuracy"
    """The metrics conventionally reported for the dataset."""
    label_maps: dict[str, LabelMap] = field(default_factory=dict)
    """Alternative label groupings, which the ``labels`` setting can select by name."""

    @property
    def has_subjects(self) -> bool:
        """Whether the samples have subject ids."""
        return any(sample.subject for sample in self.samples)

    @property
    def has_recordings(self) -> bool:
        """Whether any sample has a recording. If not, only stored features are available."""
        return any(sample.source.path or sample.source.thermal_path for sample in self.samples)

    @property
    def usual_protocol(self) -> str:
        """The default protocol.

        Folds in a dataset with subject ids are user-defined, and only ``given`` uses them.
        """
        first = self.samples[0]
        if self.protocol or first.split or (first.fold and not self.has_subjects):
            return self.protocol or "official"
        return "subject10" if self.has_subjects else "sample10"
