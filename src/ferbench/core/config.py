"""The typed configuration. Every default lives here; `config/README.md` is generated from it."""

import contextlib
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from ferbench.core.errors import FerbenchError, format_suggestion


def _parse_scalars(value: Any) -> Any:
    """Parse numbers, lists and booleans, since `--config` passes nested values as strings."""
    if isinstance(value, list):
        return [_parse_scalars(item) for item in value]
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return json.loads(value.lower())
    return value


def _parse_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int | float) else value


def _normalize_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _parse_label_map(value: Any) -> Any:
    """Parse ``0=anger,1=disgust`` into a mapping; return any other value as is."""
    if not isinstance(value, str) or not {"=", ":"} & set(value):
        return value
    pairs = [
        [side.strip() for side in re.split("[=:]", pair)] for pair in _parse_list(value.strip("{}"))
    ]
    if any(len(pair) != 2 or not all(pair) for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise ValueError("write each label once, in pairs such as 0=anger,1=disgust")
    return dict(pairs)


Names = Annotated[list[str], BeforeValidator(_parse_list)]
Labels = Annotated[dict[str, str] | str, BeforeValidator(_parse_label_map)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        unknown = [
            f"unknown key '{key}': {format_suggestion(str(key), cls.model_fields)}"
            for key in value
            if key not in cls.model_fields
        ]
        if unknown:
            raise ValueError("; ".join(unknown))
        return {key: item for key, item in value.items() if item is not None}


class Thermal(Settings):
    """The units and registration of a dataset's thermal files."""

    unit: Annotated[
        Literal["celsius", "kelvin", "counts", "relative"], BeforeValidator(_normalize_case)
    ] = "celsius"
    """The unit of the values. `relative` is for 8-bit grey frames with no temperature scale.
    """
    scale: float | None = None
    """For `counts`: degrees Celsius = counts x scale + offset."""
    offset: float = 0.0
    """See `scale`."""
    registered: bool = False
    """Whether both cameras have the same view, so visible landmarks give the thermal points."""

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        if self.unit == "counts" and not self.scale:
            raise ValueError("unit is counts, so scale must give the degrees per count")
        if self.unit != "counts" and (self.scale is not None or self.offset):
            raise ValueError(f"scale and offset apply to counts, but unit is {self.unit}")
        return self


class Crop(Settings):
    """The position and scale of the face in the 104 x 128 crop."""

    eye_span: float = Field(default=0.7, gt=0.2, lt=1.0)
    """Distance between the outer eye corners, as a fraction of the width."""
    nose_height: float = Field(default=2 / 3, gt=0.3, lt=0.9)
    """Distance of the nose tip from the top, as a fraction of the height."""
    rule: Annotated[Literal["whole_face", "paper"], BeforeValidator(_normalize_case)] = "whole_face"
    """`whole_face` shifts or widens the crop to contain the brows and lips; `paper` does not."""
    steady: bool = True
    """Stabilises the crop against landmark jitter. If false, frames are cropped independently."""


class Dataset(Settings):
    """One entry of `datasets`."""

    path: Path | None = None
    """A directory or a manifest. Optional for the datasets named `demo` and `london`."""
    layout: str | None = None
    """A layout's name, or a path pattern such as `{subject}/{label}/*.mp4`. Detected by default."""
    labels: Labels | None = None
    """A label mapping, such as `{0: anger, 1: disgust}`, or a layout's named one: `megc2019`."""
    classes: Names | None = None
    """The labels to keep. By default the layout's standard classes."""
    aligner: str | None = None
    """Overrides the study's `aligner`."""
    apex: Annotated[Literal["auto", "none"], BeforeValidator(_normalize_case)] | None = None
    """For clips with no apex: `auto` detects it, `none` uses all frames. Inferred by default."""
    people: str | None = None
    """The namespace of the subject ids. Datasets that share subjects have the same value."""
    published_as: Literal["ckplus", "mmi", "oulu", "nvie"] | None = None
    """The dataset in the papers that this corresponds to. A detected layout sets it."""
    paper_tables: bool | None = None
    """Whether `papers` builds its tables here too, without published values. On for the demo."""
    ratings: Path | None = None
    """A table of intensity ratings, to label and select samples as Wang et al. did."""
    thermal: Thermal = Thermal()
    """The units and registration of the thermal files."""

    @model_validator(mode="before")
    @classmethod
    def _expand_path_shorthand(cls, value: Any) -> Any:
        return {"path": value} if value is None or isinstance(value, str) else value


class Demo(Settings):
    """The simulated dataset."""

    people: int = Field(default=24, ge=2, le=2000)
    """The number of subjects. Each shows six expressions."""
    seed: int = Field(default=0, ge=0)
    """The random seed that generates the subjects."""


Values = dict[str, Annotated[Any, BeforeValidator(_parse_scalars)]]


class Variant(Settings):
    """One entry of `variants`: a method with other settings, under its own name."""

    base: str
    """The method to derive from."""
    descriptors: dict[str, Values] = {}
    """Overridden settings by descriptor, such as `{lbp_top: {radius: 2}}`."""
    settings: Values = {}
    """Fixed parameters of the estimator, such as `{alpha: 0.3}`. They are removed from the grid."""
    grid: dict[
        str, Annotated[list[Any], BeforeValidator(_parse_list), BeforeValidator(_parse_scalars)]
    ] = {}
    """Candidate values by hyperparameter. They replace those in the base method's grid."""


class Resources(Settings):
    """One entry of `resources`: overrides of the resources that a network's jobs request."""

    threads: int | None = Field(default=None, ge=1)
    """CPU threads, capped at `--cores`."""
    mem_mb: int | None = Field(default=None, ge=1)
    """Memory in megabytes. It doubles on a retry."""
    minutes: int | None = Field(default=None, ge=1)
    """The time limit. It doubles on a retry, which resumes from the last epoch."""
    gpus: int | None = Field(default=None, ge=0)
    """The number of GPUs: Snakemake's resource `gpu`."""


class Config(Settings):
    """The configuration of a study."""

    data: Path | None = None
    """One dataset: a directory, a manifest, `demo` or `london`. With no dataset, the demo runs."""
    name: str | None = None
    """The name of `data` in the results. By default derived from its layout or path."""
    layout: str | None = None
    """The `layout` of `data`."""
    labels: Labels | None = None
    """The `labels` of `data`."""
    classes: Names | None = None
    """The `classes` of `data`."""
    apex: str | None = None
    """The `apex` of `data`."""
    paper_tables: bool | None = None
    """The `paper_tables` of `data`."""
    ratings: Path | None = None
    """The `ratings` of `data`."""
    thermal: Thermal | None = None
    """The `thermal` of `data`."""
    datasets: dict[str, Dataset] = {}
    """Any number of datasets, by name."""
    methods: Names | None = None
    """The methods to run. By default all that the data supports and that need no optional extra."""
    extras: Annotated[list[Literal["embedding", "networks"]], BeforeValidator(_parse_list)] = []
    """`embedding` and `networks` add their methods to the defaults. Naming a method does too."""
    protocols: Names | None = None
    """[Protocols](../docs/protocols.md). By default each dataset's standard one, or `subject10`."""
    repeats: int = Field(default=1, ge=1, le=100)
    """Runs each ten-fold protocol with this many seeds; repeats are named `subject10_seed1`..."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """The random seed of the folds and the estimators."""
    aligner: str | None = None
    """`mesh`, `cascade`, `given`, `cropped` or `none`. By default the layout's, or `mesh`."""
    crop: Crop = Crop()
    """The position and scale of the face in the crop."""
    cascade_data: Dataset = Dataset(path=Path("london"))
    """The cascade's training dataset. It must not be one that the cascade aligns."""
    max_excluded: float = Field(default=0.25, ge=0, le=1)
    """A dataset fails if more than this fraction of its samples is excluded."""
    descriptors: dict[str, Values] = {}
    """Settings of descriptors, such as `{gabor: {scales: 4}}`."""
    variants: dict[str, Variant] = {}
    """Methods derived from an existing one by changing its settings, by name."""
    plugins: Annotated[list[Path], BeforeValidator(_parse_list)] = []
    """Python files that declare descriptors, methods, networks, layouts, aligners or protocols."""
    features: dict[str, Path] = {}
    """Feature files (table, `.npz` or HDF5), by name. `{dataset}` in a path is substituted."""
    display_names: dict[str, str] = {}
    """Method and dataset names for [tables and figures](../docs/tables.md): `{gabor: Gabor}`."""
    reference: str | None = None
    """The baseline method of the tables' significance tests. By default the best method."""
    predictions: dict[str, Annotated[list[Path], BeforeValidator(_parse_list)]] = {}
    """[External predictions](../docs/round-trip.md), by name: one file, or one per fold."""
    resources: dict[str, Resources] = {}
    """Job resources of [networks](../docs/networks.md), by name, such as `{cnn: {gpus: 1}}`."""
    demo: Demo = Demo()
    """The simulated dataset."""
    face_models: Path | None = None
    """A directory with the three face networks, for machines that cannot download them."""
    shard_size: int | None = Field(default=None, ge=1)
    """Maximum samples per alignment job. By default 100, or 2,000 for over 5,000 stills."""
    fold_batch: int | None = Field(default=None, ge=1)
    """Folds per training job. By default fewer as the data grows, up to 16 jobs per method."""
    results: Path = Path("results")
    """The output directory."""

    @field_validator("methods", "protocols")
    @classmethod
    def _deduplicate_names(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(" ".join(names).split()))

    @model_validator(mode="after")
    def _check_methods_and_protocols(self) -> Self:
        """Require a protocol and a method, and drop external predictions from `methods`.

        External predictions are always ranked, so `methods` lists only the methods to train.
        """
        if self.protocols == [] or (self.methods == [] and not self.predictions):
            raise ValueError(
                f"{'protocols' if self.protocols == [] else 'methods'}: name at least one"
            )
        if self.methods:
            external_names = {name.lower() for name in self.predictions}
            self.methods = [name for name in self.methods if name.lower() not in external_names]
        return self

    @field_validator("datasets", "predictions", mode="before")
    @classmethod
    def _stringify_names(cls, datasets: Any) -> Any:
        if isinstance(datasets, Mapping):
            return {str(name): entry for name, entry in datasets.items()}
        return datasets


def restore_numeric_strings(
    values: Mapping[str, Any], assignments: Iterable[str], files: Iterable[Path]
) -> dict:
    """Restore the names and paths that were parsed as numbers, such as 007 parsed as 7.

    Parameters
    ----------
    values : Mapping[str, Any]
        The config as Snakemake parsed it.
    assignments : iterable of str
        The ``KEY=VALUE`` arguments of ``--config``.
    files : iterable of Path
        The config files, in the order in which they were applied.

    Returns
    -------
    dict
        A copy of `values` with the original text of ``name``, ``data``, ``results`` and the dataset
        names.
    """
    values, raw_values = dict(values), dict[str, Any]()
    for file in files:
        text = Path(file).read_bytes()
        parsed, unparsed = yaml.safe_load(text) or {}, yaml.load(text, yaml.BaseLoader) or {}
        raw_values |= unparsed
        if isinstance(datasets := parsed.get("datasets"), dict) and "datasets" in values:
            if len(datasets) != len(unparsed["datasets"]):
                raise FerbenchError(f"In {file}, put the names of the datasets in quotes.")
            names = dict(zip(datasets, unparsed["datasets"], strict=True))
            values["datasets"] = {
                names.get(name, name): entry for name, entry in values["datasets"].items()
            }
    raw_values |= dict(assignment.split("=", 1) for assignment in assignments)
    string_keys = (key for key in ("name", "data", "results") if key in raw_values)
    return values | {
        key: raw_values[key] for key in string_keys if isinstance(values.get(key), int | float)
    }


def parse_config(values: Mapping[str, Any]) -> Config:
    """Validate ``values`` as a `Config`; raise one `FerbenchError` that lists every problem."""
    try:
        return Config.model_validate(values)
    except ValidationError as validation_error:
        lines = []
        for error in validation_error.errors():
            location = ".".join(map(str, error["loc"]))
            message = error["msg"].removeprefix("Value error, ")
            if error["type"] not in ("value_error", "missing"):
                message += f", not {error['input']!r}"
            lines.append(f"  {location}: {message}" if location else f"  {message}")
        raise FerbenchError("\n".join(["The config has a problem:", *lines])) from None
