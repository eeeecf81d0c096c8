"""The declaration classes, through which built-in modules and plugins register components."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


def resolve_object(target: Any) -> Any:
    """Import the object that a ``"module:name"`` string names; return any other ``target`` as is.

    A string defers the import until a job runs, so planning does not pay for it.
    """
    return pkgutil.resolve_name(target) if isinstance(target, str) else target


def _check_hub_model(hub_model: str, settings: Mapping[str, Any]) -> None:
    if hub_model and hub_model not in settings:
        raise ValueError(f"hub_model must be one of the settings {[*settings]}, got '{hub_model}'")


@dataclass(frozen=True)
class Descriptor:
    """Maps one aligned sample to a feature vector, without access to labels or other samples."""

    name: str
    function: Any
    """``function(clip, **settings)``, or its ``"module:name"``. Returns a 1-D array."""
    needs: Literal["face", "motion", "thermal"] = "face"
    """The required input. ``motion`` excludes stills; ``thermal`` passes a `ThermalPair` instead of
    a `Clip`.
    """
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Every setting that the config may override, with its default."""
    landmarks: bool = False
    """Whether it requires an aligner that fits landmarks."""
    extra: str = ""
    """The name of the optional extra that it requires."""
    prepare: Any = None
    """``prepare(**settings)`` runs once on the submit node, to download files for `function`."""
    derived_from: str = ""
    """The name of another descriptor. If set, ``function(features, samples, seed)`` maps that
    descriptor's entire feature store to this one's. A string instead of a row excludes that sample,
    and is the reason.
    """
    files: Sequence[str | Path] = ()
    """The data files that it reads, such as weights. A change to one recomputes the features."""
    pixels: bool = False
    """Whether it returns uint8 images for a network. They are stored as uint8."""
    paper_crop: bool = False
    """Whether its faces are cropped as in Zhao et al. 2017, overriding the config's ``crop.rule``
    and ``crop.steady``.
    """
    hub_model: str = ""
    """The key in `settings` that names a Hugging Face model. Jobs receive the model's commit as
    ``revision``.
    """

    def __post_init__(self) -> None:
        _check_hub_model(self.hub_model, self.settings)
        if self.needs not in (choices := ("face", "motion", "thermal")):
            raise ValueError(f"needs is '{self.needs}': choose from {', '.join(choices)}")


@dataclass(frozen=True)
class Part:
    """A contiguous range of a descriptor's columns, usable by name like a descriptor."""

    name: str
    descriptor: str
    """The name of the descriptor."""
    start: int
    """The index of the first piece, from 0."""
    stop: int
    """One more than the index of the last piece."""
    pieces: int
    """The number of equal pieces into which the descriptor's columns are divided."""


@dataclass(frozen=True)
class Method:
    """Descriptors, an estimator and a hyperparameter grid. It is fitted on training folds only."""

    name: str
    descriptors: Sequence[str]
    """Names of descriptors or parts. The estimator receives their concatenated columns."""
    estimator: Any
    """A scikit-learn classifier, or the ``"module:name"`` of its class."""
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Candidate values of each hyperparameter that is selected on inner folds."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Fixed parameters of the estimator."""
    optional: Sequence[str] = ()
    """Additional descriptors. Each is used if the dataset supports it and the config enables the
    extra that it requires.
    """
    fuses: Sequence[str] = ()
    """The methods that use only one of its inputs: the baselines for the gain from fusion."""
    summary: str = ""
    """A one-line description, shown in reports."""
    citation: str = ""
    """The publication that it follows, shown in reports."""
    default: bool = True
    """Whether it runs when the config names no methods."""
    files: Sequence[str | Path] = ()
    """The data files that it reads. A change to one retrains the method."""

    def __post_init__(self) -> None:
        if isinstance(self.descriptors, str) or not all(
            isinstance(name, str) for name in self.descriptors
        ):
            raise ValueError(f"the descriptors of '{self.name}' must be a list of names")


@dataclass(frozen=True)
class Network(Method):
    """A method that is trained on face images: ``Network("mine", MyNetwork, size=64)``.

    Its estimator is a class that implements `ferbench.models.networks.Trainable`.
    """

    descriptors: Sequence[str] = field(default=("pixels",), kw_only=True)
    size: int = 64
    """The width and height of the input images, in pixels."""
    colour: bool = False
    """Whether the images are RGB instead of greyscale."""
    frames: int = 1
    """Frames per clip. A dataset of stills gives one, and one of pairs at most two."""
    threads: int = 1
    """CPU threads per job."""
    mem_mb: int = 4000
    """Memory per job, in megabytes."""
    minutes: int = 240
    """Time limit per job."""
    gpus: int = 0
    """GPUs per job."""
    conda: str | Path = ""
    """The file or name of a conda environment, for runs with ``--sdm conda``."""
    extra: str = ""
    """The name of the optional extra that it requires."""
    prepare: Any = None
    """``prepare(**settings)`` runs once on the submit node, to download weights."""
    hub_model: str = ""
    """See `Descriptor.hub_model`."""

    def __post_init__(self) -> None:
        _check_hub_model(self.hub_model, self.settings)
        for name, minimum in {"threads": 1, "mem_mb": 1, "minutes": 1, "gpus": 0}.items():
            if not isinstance(value := getattr(self, name), int) or value < minimum:
                raise ValueError(f"{name} must be an integer >= {minimum}, got {value!r}")


@dataclass(frozen=True)
class Layout:
    """A dataset's directory structure. One matching file is enough to detect it."""

    name: str
    read: Callable[[Any], Any]
    """``read(tree)`` returns the `Sheet` for the `Tree` of a directory's files."""
    file: str
    """A regular expression that an entire file name must match, ignoring case; see `Tree.find`."""
    inside: str = ""
    """A regular expression that the last components of that file's directory must match."""
    example: str = ""
    """An example of a matching path, for error messages."""
    aliases: Sequence[str] = ()
    """Other names that select this layout, in lower case."""


@dataclass(frozen=True)
class Aligner:
    """Fits landmarks to a frame, without access to labels. Aligners share tracking and cropping."""

    name: str
    landmarker: Any
    """A class that implements `Landmarker`, or its ``"module:name"``."""
    needs: Literal["", "face_models", "cascade", "landmarks"] = ""
    """The required input. ``face_models`` and ``cascade`` are passed to the class; ``landmarks`` is
    a column of the dataset.
    """
    landmarks: bool = True
    """False if it uses each entire frame instead of fitting landmarks."""
    summary: str = ""
    """Completes the report's sentence "Its faces were ..."."""
    files: Sequence[str | Path] = ()
    """The data files that it reads. A change to one repeats the alignment."""
    landmarks_by: str = ""
    """If `landmarks` is false: the aligner that fits landmarks for a method that needs them and is
    named in the config's ``methods``.
    """


@dataclass(frozen=True)
class Protocol:
    """Assigns a dataset's samples to folds. All methods use the same folds."""

    name: str
    function: Any
    """``function(samples, seed)`` returns the name of each sample's test fold, or ``""`` for a
    sample that is used only for training.
    """
    seeded: bool = False
    """Whether the folds depend on the seed, so that the protocol can be repeated."""
    shares_subjects: bool = False
    """Whether a subject may occur in several folds. Otherwise such folds are an error."""
    summary: str = ""
    """Completes the report's sentence "It was evaluated with ..."."""
    files: Sequence[str | Path] = ()
    """The data files that it reads. A change to one recomputes the folds."""
    own_split: bool = False
    """Whether the dataset defines the folds. If so, the leak audit does not change them."""
    whole: bool = False
    """Whether every test sample is scored, as in published results. A sample that cannot be
    classified then receives a fallback prediction.
    """
