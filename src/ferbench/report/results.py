"""Paths and lazy readers for the files in the results directory."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ferbench.io.files import read_json, read_tsv

MEASURED_COLUMNS = (
    *("frames", "fitted", "carried", "filled", "resampled", "quality", "jitter", "align_ms"),
    *("landmark_error", "thermal_quality", "thermal_points_from", "rotation_tag", "bit_depth"),
    *("header_frames", "resized_to", "empty_files_at_end", "unnumbered_files"),
    *("thermal_unnumbered_files", "first_frame", "aligned_by", "yaw", "pitch", "pose"),
)
"""The columns of ``samples.tsv`` that alignment fills and no manifest column overrides."""


def resolve_subject_sharing(
    protocol_shares_subjects: bool | None, details: dict[str, Any]
) -> bool | None:
    """Determine whether a run's training and test sets share subjects.

    Parameters
    ----------
    protocol_shares_subjects : bool | None
        Whether the protocol itself shares subjects; None if the subjects are unknown.
    details : dict[str, Any]
        The run's ``details.json``, whose ``leaked`` lists the leaks in a predefined split.

    Returns
    -------
    bool | None
        True if the protocol shares subjects or a test sample leaked; None if the subjects are
        unknown.
    """
    if protocol_shares_subjects is None:
        return None
    return protocol_shares_subjects or bool(details["leaked"])


@dataclass
class DatasetResults:
    """Metadata and result files of one dataset."""

    root: Path
    name: str
    layout: str
    aligner: str
    synthetic: bool
    fingerprint: str
    """Digest of sample ids, subjects, labels and file contents; independent of the data's path."""
    published_as: str | None = None
    traits: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Caveats to show with every score, such as "thermal values are relative"."""
    columns: list[str] = field(default_factory=list)
    """The manifest's extra columns, by which results can be broken down."""
    not_run: dict[str, str] = field(default_factory=dict)
    """Maps each method that is not applicable to the dataset to the reason."""
    shards: list[str] = field(default_factory=list)
    stopped: str = ""
    """The error that stopped the dataset before it had results; empty if none did."""
    aligner_summary: str = ""
    """Completes the sentence "Its faces were ..."."""
    metric: str = "accuracy"
    """`Sheet.metric`: a key of `ferbench.report.formatting.HEADLINE_METRICS`."""
    paper_tables: bool | None = None
    """The dataset's ``paper_tables`` config value."""

    @property
    def folder(self) -> Path:
        return self.root / self.name

    @cached_property
    def samples(self) -> list[dict[str, str]]:
        """Rows of ``samples.tsv``, excluded samples included: sample, subject, label, path, ..."""
        return read_tsv(self.folder / "samples.tsv")

    @cached_property
    def excluded(self) -> list[dict[str, str]]:
        """Rows of ``excluded.tsv``: sample, path, reason and stage.

        The stage is ``layout``, ``faces``, ``thermal`` or a descriptor's name.
        """
        return read_tsv(self.folder / "excluded.tsv")

    @cached_property
    def leaks(self) -> list[dict[str, str]]:
        """Rows of ``leaks.tsv``, or an empty list if the file does not exist.

        The columns are kind, sample, subject, other_dataset, other_sample, other_subject and
        similarity.
        """
        path = self.folder / "leaks.tsv"
        return read_tsv(path) if path.exists() else []

    def get_protocol_notes(self, protocol: str) -> list[str]:
        """Return `notes` without those that start with another ``from_<dataset>`` protocol."""
        return [
            note
            for note in self.notes
            if not note.startswith("from_") or note.split()[0] == protocol
        ]

    def list_shard_files(self, subdirectory: str = "faces") -> list[Path]:
        """List the existing shard files in `subdirectory`, which is ``faces`` or ``thermal``."""
        paths = (self.folder / subdirectory / f"{shard}.h5" for shard in self.shards)
        return [path for path in paths if path.exists()]


@dataclass
class Run:
    """One method under one protocol on one dataset."""

    dataset: DatasetResults
    protocol: str
    method: str
    shares_subjects: bool | None
    """None if the subjects are unknown."""
    synthetic: bool
    """Whether the test data or the training data is synthetic."""
    repeat_of: str = ""
    """For a repeat such as ``subject10_seed2``, the protocol that it repeats."""
    descriptors: list[str] = field(default_factory=list)
    """The descriptors used, including the optional ones that were available for the dataset."""
    protocol_summary: str = ""
    """Completes the sentence "It was evaluated with ..."."""
    elsewhere: bool = False
    """Whether the predictions are external: read from a user's file, with unknown training."""

    @property
    def folder(self) -> Path:
        return self.dataset.folder / self.protocol / self.method

    @cached_property
    def predictions(self) -> list[dict[str, str]]:
        return read_tsv(self.folder / "predictions.tsv")

    @cached_property
    def details(self) -> dict[str, Any]:
        """The contents of ``details.json``.

        ``excluded`` lists the test samples without a prediction. ``folds`` maps each fold to its
        estimator's ``summary()``. ``leaked`` lists the test samples whose duplicate or subject is
        in their training set. ``guessed`` lists those that were assigned the majority class.
        """
        return read_json(self.folder / "details.json")


@dataclass
class StudyResults:
    """The datasets, runs and provenance of a study."""

    root: Path
    datasets: dict[str, DatasetResults]
    runs: list[Run]
    methods: dict[str, dict[str, Any]]
    """For each method: summary, citation, descriptors and fuses."""
    config: dict[str, Any]
    versions: dict[str, str]
    timings: list[dict[str, Any]]
    """One row per job: stage, dataset, name (shard, descriptor or method), cpu_seconds, peak_mb."""
    display_names: dict[str, str] = field(default_factory=dict)
    reference: str | None = None
    """The method that the tables test the others against; None tests against the best."""

    def get_display_name(self, name: str) -> str:
        """Return the display name of a method or dataset, or `name` if it has none."""
        return self.display_names.get(name, name)
