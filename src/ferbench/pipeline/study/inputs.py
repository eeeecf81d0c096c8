"""The datasets of a study, read and fingerprinted."""

import glob
import os
import re
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ferbench.core.config import Config, Dataset
from ferbench.core.declarations import Aligner
from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import Sheet
from ferbench.datasets.download import get_london_directory
from ferbench.datasets.reading import read_dataset
from ferbench.fingerprints import hash_values
from ferbench.fingerprints.samples import RawState, compute_raw_state
from ferbench.registry.catalogue import Entry, Registry, check_name

DEMO = "demo/raw"
BUILT_IN = ("demo", "london")
_SHORTHAND = ("layout", "labels", "classes", "apex", "paper_tables", "ratings", "thermal")
_READERS = 4


@dataclass
class Input:
    """One dataset. Its files are read on first use, since a built-in one may not exist yet."""

    given_name: str | None
    settings: Dataset
    path: Path
    built_in: str
    named_aligner: Entry | None
    registry: Registry
    features: Collection[Path]
    """The config's files of features, with ``{dataset}`` left open."""

    @cached_property
    def sheet(self) -> Sheet:
        sheet = read_dataset(self.settings, self.registry.layouts)
        if self.path in map(Path.absolute, self.features):
            # One table is both the manifest and the features, which are nothing to break down by.
            sheet.samples = [replace(sample, extra={}) for sample in sheet.samples]
        return sheet

    @property
    def feature_files(self) -> list[Path]:
        return [*filter(Path.is_file, (feature_file(each, self.name) for each in self.features))]

    @cached_property
    def name(self) -> str:
        if self.given_name or self.built_in:
            return self.given_name or self.built_in
        return re.sub(r"[^\w.+-]+", "-", self.sheet.name).strip("_.+-")[:80] or "data"

    @cached_property
    def aligner(self) -> Entry:
        if not self.sheet.has_recordings:
            none = self.registry.find(Aligner, "none")
            return replace(none, item=replace(none.item, summary="not given"))
        return self.named_aligner or self.registry.find(Aligner, self.sheet.aligner or "mesh")

    def same_people(self, other: Input) -> bool:
        """Equal subject ids are one person unless the datasets name different `people`."""
        people = {self.sheet.people, other.sheet.people}
        return None in people or len(people) == 1

    @cached_property
    def folder(self) -> Path:
        """The dataset's own, its manifest's, or the one in which its pattern starts."""
        return next(each for each in (self.path, *self.path.parents) if each.is_dir()).resolve()

    def relative(self, path: str) -> str:
        return path and os.path.relpath(path, self.folder)

    @cached_property
    def raw(self) -> dict[str, dict[str, RawState]]:
        """For each camera, each sample that it recorded. One without any counts under faces."""
        sources = [sample.source for sample in self.sheet.samples]
        cameras = {"faces": [s for s in sources if s.path or not s.thermal_path]}
        cameras["thermal"] = [s for s in sources if s.thermal_path]

        def read(start: int) -> dict[str, dict[str, RawState]]:
            return {
                camera: {s.sample: compute_raw_state(s, camera) for s in each[start::_READERS]}
                for camera, each in cameras.items()
            }

        with ThreadPoolExecutor(_READERS) as pool:
            parts = [*pool.map(read, range(_READERS))]
        return {c: dict(sorted(i for part in parts for i in part[c].items())) for c in cameras}

    def recordings(self, sample: str) -> list[str]:
        states = (camera[sample] for camera in self.raw.values() if sample in camera)
        return [state.recording for state in states if state.recording]

    @cached_property
    def fingerprint(self) -> str:
        """Of ids, subjects, labels and contents: the same for a copy of the data elsewhere."""
        return hash_values(
            [(s.source.sample, s.subject, s.label) for s in self.sheet.samples],
            [[state.digest for state in states.values()] for states in self.raw.values()],
        )


def _input(config: Config, registry: Registry, name: str | None, settings: Dataset) -> Input:
    built_in = ""
    if settings.path is None:
        if name not in BUILT_IN:
            raise FerbenchError(f"The dataset '{name}' needs a path.")
        built_in = name
    elif str(settings.path) in BUILT_IN and not settings.path.exists():
        built_in = str(settings.path)
    homes = {"demo": config.results / DEMO, "london": get_london_directory()}
    path = (homes[built_in] if built_in else Path(settings.path or "").expanduser()).absolute()
    if not built_in and config.results.resolve().is_relative_to(path.resolve()):
        raise FerbenchError(
            f"The results would be written inside the raw data at {path}: run from another "
            "folder, or set results."
        )
    named = settings.aligner or config.aligner
    aligner = registry.find(Aligner, named) if named else None
    settings = settings.model_copy(update={"path": path})
    return Input(name, settings, path, built_in, aligner, registry, config.features.values())


def datasets(config: Config, registry: Registry) -> list[Input]:
    inputs = [_input(config, registry, *entry) for entry in config.datasets.items()]
    shorthand = {key: getattr(config, key) for key in _SHORTHAND}
    if config.data or config.name or not inputs:
        settings = Dataset.model_validate({"path": config.data, **shorthand})
        name = config.name or (None if config.data else "demo")
        inputs.append(_input(config, registry, name, settings))
    elif unused := [key for key, value in shorthand.items() if value is not None]:
        raise FerbenchError(f"'{unused[0]}' describes data: put it under the entry of datasets.")
    taken = ["papers", "logs", "tables"]
    for each in inputs:
        check_name(each.name, "dataset", taken)
        taken.append(each.name)
    return inputs


def cascade_data(config: Config, registry: Registry, inputs: list[Input]) -> Input | None:
    """The dataset that trains the cascade, if any dataset is aligned by it."""
    wanted = any(e.named_aligner and e.named_aligner.item.needs == "cascade" for e in inputs)
    return _input(config, registry, "cascade_data", config.cascade_data) if wanted else None


def prediction_files(patterns: Iterable[Path], dataset: str, protocol: str) -> list[Path]:
    """The files that exist. ``{fold}`` and ``*`` stand for any part of a name."""
    found = []
    for pattern in patterns:
        text = str(feature_file(pattern.expanduser(), dataset)).replace("{protocol}", protocol)
        wild = "*".join(map(glob.escape, re.split(r"\*|\{fold\}", text)))
        found += sorted(map(Path, glob.glob(wild)))  # noqa: PTH207 - it may be absolute
    return [*filter(Path.is_file, dict.fromkeys(found))]


def feature_file(pattern: Path | str, dataset: str) -> Path:
    return Path(str(pattern).replace("{dataset}", dataset))
