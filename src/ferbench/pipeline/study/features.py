"""The jobs that take one dataset from raw files to feature stores."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from ferbench.core.config import Config, Crop
from ferbench.core.declarations import Aligner
from ferbench.core.sheet import Sample, Source
from ferbench.evaluation.leakage.feature_rows import find_shared_rows
from ferbench.fingerprints import code, hash_values, imports
from ferbench.fingerprints.files import hash_content
from ferbench.pipeline.job import Job, job_name
from ferbench.pipeline.shards import shards
from ferbench.pipeline.study import setting_checks, validation
from ferbench.pipeline.study.dependencies import add_download, resolve_dependencies
from ferbench.pipeline.study.graph import Graph
from ferbench.pipeline.study.inputs import Input, feature_file
from ferbench.registry.catalogue import Entry, Registry, has_input
from ferbench.report.results import MEASURED_COLUMNS

_SHARDS_A_GROUP = 4
_SURVEYED = 24


def own_columns(sample: Sample) -> dict[str, str]:
    """A manifest's other columns, renamed where samples.tsv has a measure of that name."""
    return {f"manifest_{k}" if k in MEASURED_COLUMNS else k: v for k, v in sample.extra.items()}


@dataclasses.dataclass(eq=False)
class Features:
    graph: Graph
    config: Config
    registry: Registry
    data: Input
    providers: dict[str, Job]
    """By rule, the jobs that alignment may have to wait for."""

    def _add(self, rule: str, *args: Any, wildcards: Any = (), **options: Any) -> Job:
        return self.graph.add(
            rule, {"dataset": self.data.name, **dict(wildcards)}, *args, **options
        )

    @cached_property
    def sources(self) -> list[Source]:
        return [sample.source for sample in self.data.sheet.samples]

    @cached_property
    def shard_size(self) -> int:
        """A hundred stills take less time than a job's start."""
        many = len(self.sources) > 5000 and all(source.kind == "still" for source in self.sources)
        return self.config.shard_size or (2000 if many else 100)

    @cached_property
    def shards(self) -> dict[str, list[Source]]:
        return shards(self.sources, self.shard_size)

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """Neighbouring shards that one job takes, for descriptors quicker than a job's start."""
        size = _SHARDS_A_GROUP * self.shard_size
        if len(self.sources) <= size:
            return {"all": list(self.shards)}
        groups: dict[str, list[str]] = {bits: [] for bits in shards(self.sources, size)}
        for shard in self.shards:
            groups[next(shard[:n] for n in range(len(shard) + 1) if shard[:n] in groups)] += [shard]
        return groups

    def _covered(self, sources: Iterable[Source], camera: str) -> list[str]:
        """Thermal alignment reads the visible faces too."""
        raw = [self.data.raw[each] for each in dict.fromkeys([camera, "faces"])]
        ids = sorted(source.sample for source in sources if source.sample in raw[0])
        return [states[sample].digest for sample in ids for states in raw if sample in states]

    def _on_raw(self, rule: str, camera: str, of: list[Source], *args: Any, **options: Any) -> Job:
        states = self.data.raw[camera]
        sources = [source for source in of if source.sample in states]
        aside = {
            "sources": [[vars(source), states[source.sample]] for source in sources],
            "face_models": self.config.face_models,
        }
        load = sum(states[source.sample].size for source in sources) / 1e6
        return self._add(
            rule, *args, data=self._covered(sources, camera), aside=aside, load=load, **options
        )

    def _provided(self, *rules: str) -> list[Job]:
        drawn = ["draw_demo"] * (self.data.built_in == "demo")
        return [self.providers[rule] for rule in (*drawn, *rules)]

    def aligner_needs(self, aligner: Entry) -> list[Job]:
        rules = {"face_models": ["fetch_face_models"], "cascade": ["train_cascade"]}
        return self._provided(*rules.get(aligner.item.needs, []))

    @cached_property
    def _apex(self) -> str:
        """What ``apex: auto`` means here, if that is known. A few open clips follow the others."""
        given = Counter(s.apex for s in self.sources if s.kind == "sequence")
        usual = "none" if 2 * given["none"] >= given.total() - given["auto"] else "auto"
        few = 0 < 2 * given["auto"] < given.total()
        return self.data.settings.apex or self.data.sheet.apex or usual * few

    @cached_property
    def _survey(self) -> list[Job]:
        """The job that decides on ``apex: auto``, if any sample leaves that open."""
        undecided = [s for s in self.sources if s.kind == "sequence" and s.apex == "auto"]
        undecided *= not self._apex
        chosen = sorted(undecided, key=lambda source: hash_values(source.sample))[:_SURVEYED]
        settings, runs = {"crop": self.config.crop.model_dump()}, self.data.aligner
        needs = self.aligner_needs(runs)
        return (
            [self._on_raw("survey", "faces", chosen, needs, settings, runs=runs)] if chosen else []
        )

    def _aligned(self, rule: str, aligner: Entry, crop: Crop | None = None) -> dict[str, Job]:
        needs = [*self.aligner_needs(aligner), *self._survey]
        settings = {"crop": (crop or self.config.crop).model_dump(), "apex": self._apex}
        return {
            shard: self._on_raw(
                rule, "faces", own, needs, settings, wildcards={"shard": shard}, runs=aligner
            )
            for shard, own in self.shards.items()
        }

    @cached_property
    def faces(self) -> dict[str, Job]:
        return self._aligned("align", self.data.aligner) if self.data.sheet.has_recordings else {}

    def aligner_for(self, descriptor: str) -> Entry:
        own = self.data.aligner
        borrows = own.item.landmarks_by and self.registry.descriptor(descriptor).landmarks
        return self.registry.find(Aligner, own.item.landmarks_by) if borrows else own

    def crop_for(self, descriptor: str) -> Crop:
        if self.registry.descriptor(descriptor).paper_crop and self.data.aligner.item.landmarks:
            return self.config.crop.model_copy(update={"rule": "paper", "steady": False})
        return self.config.crop

    @cached_property
    def thermal(self) -> dict[str, Job]:
        settings = {"thermal": self.data.settings.thermal.model_dump()}
        needs = self._provided("fetch_face_models")
        return {
            shard: self._on_raw(
                "align_thermal",
                "thermal",
                self.shards[shard],
                [*needs, faces],
                settings,
                wildcards={"shard": shard},
            )
            for shard, faces in self.faces.items()
        }

    def audit(self, other: Features) -> Job:
        """The job that looks for leaks between two datasets, or within one if both are this."""
        both = sorted({self, other}, key=lambda each: each.data.name)
        wildcards = {"dataset": both[0].data.name, "other": both[-1].data.name}
        if job := self.graph.jobs.get(job_name("audit", wildcards)):
            return job
        rows = find_shared_rows({e.data.name: (e.data.sheet, e.data.feature_files) for e in both})
        samples = [
            [*member, s.subject, each.data.recordings(s.source.sample), rows.get(member, [])]
            for each in both
            for s in each.data.sheet.samples
            for member in [(each.data.name, s.source.sample)]
        ]
        return self.graph.add(
            "audit",
            wildcards,
            [job for each in both for job in each.faces.values()],
            {"samples": samples, "same_people": self.data.same_people(other.data)},
            data=[each._covered(each.sources, "faces") for each in both],
            load=len(samples),
        )

    def alignment(self, camera: str = "faces") -> Job:
        if job := self.graph.jobs.get(f"gather_alignment/{self.data.name}/{camera}"):
            return job
        states, path = self.data.raw[camera], "thermal_path" if camera == "thermal" else "path"
        raw = {
            s.sample: [
                state.digest,
                "" if state.unreadable else self.data.relative(getattr(s, path)),
            ]
            for s in self.sources
            if (state := states.get(s.sample))
        }
        job = self._add(
            "gather_alignment",
            (self.thermal if camera == "thermal" else self.faces).values(),
            wildcards={"camera": camera},
            data=self._covered(self.sources, camera),
            aside={"folder": self.data.folder, "raw": raw},
        )
        if not job.is_current():
            validation.check_against_last_run(self.config, self.data, camera)
        return job

    def _parts(self, name: str, settings: dict[str, Any]) -> tuple[list[Job], Any]:
        """The jobs that compute a descriptor, and what stands for all the samples in them."""
        entry = self.registry.descriptors[name]
        descriptor, needs = entry.item, add_download(self.graph, entry)
        dependencies = resolve_dependencies(self.graph, entry)

        def part(shard: str, after: list[Job], samples: Any, data: Any, **aside: Any) -> Job:
            return self._add(
                "describe",
                needs + after,
                settings,
                wildcards={"descriptor": name, "shard": shard},
                runs=dependencies.entry,
                data=data,
                aside={"samples": samples, "conda": dependencies.conda, **aside},
                load=len(samples),
            )

        if name in self.config.features:
            file = feature_file(self.config.features[name], self.data.name).absolute()
            ids = [source.sample for source in self.sources]
            return [part("all", [], ids, data := [hash_content(file), ids], file=file)], data
        if descriptor.derived_from:
            rows = {
                s.source.sample: s.extra | {"sample": s.source.sample, "subject": s.subject}
                for s in self.data.sheet.samples
            }
            after, seed = [self.store(descriptor.derived_from)], self.config.seed
            return [part("all", after, rows, [rows, seed], seed=seed)], [rows, seed]
        camera = "thermal" if descriptor.needs == "thermal" else "faces"
        aligned = self.thermal if camera == "thermal" else self.faces
        if camera == "faces" and self.aligner_for(name) is not self.data.aligner:
            aligned = self._aligned("find_landmarks", self.aligner_for(name))
        elif camera == "faces" and self.crop_for(name) != self.config.crop:
            aligned = self._aligned("align_as_published", self.data.aligner, self.crop_for(name))
        quick = not (entry.is_plugin or descriptor.extra)
        parts = []
        for group, members in (self.groups if quick else {s: [s] for s in aligned}).items():
            sources = [s for m in members for s in self.shards[m] if has_input(s, descriptor.needs)]
            after, ids = [aligned[member] for member in members], sorted(s.sample for s in sources)
            parts.append(part(group, after, ids, self._covered(sources, camera)))
        offered = (source for source in self.sources if has_input(source, descriptor.needs))
        return parts, self._covered(offered, camera)

    def store(self, name: str) -> Job:
        """The job that fills the store of a descriptor, or of the one that this is a part of."""
        name = self.registry.descriptor(name).name
        if job := self.graph.jobs.get(f"fill_store/{self.data.name}/{name}"):
            return job
        entry = self.registry.descriptors[name]
        dependencies = resolve_dependencies(self.graph, entry)
        pinned = dependencies.entry
        parameters = json.dumps(dict(pinned.item.settings), default=lambda v: type(v).__name__)
        about = {"descriptor": name, "parameters": json.loads(parameters)}
        code_digest = hash_values(code.hash_declaration(pinned), dependencies.get_digest())
        settings = {"about": about | {"code_digest": code_digest}}
        parts, data = self._parts(name, settings)
        aside = {"recorded": {"parts": {part.name: part.fingerprint for part in parts}}}
        job = self._add(
            "fill_store", parts, settings, wildcards={"descriptor": name}, data=data, aside=aside
        )
        if (record := job.record()).get("fingerprint") == job.fingerprint:
            return job
        if entry.changes:
            setting_checks.try_descriptor(entry)
        # Parts are temporary, so the rows of those that have not changed come from the old store.
        if record and all(
            hash_content(job.root / f) == then for f, then in record["files"].items()
        ):
            kept = {p.name: p for p in parts if record["parts"].get(p.name) == p.fingerprint}
            if kept and not imports.find_changed_file(record["imported"], job.plugins):
                job.needs = [part for part in parts if part.name not in kept]
                job.args["kept"] = [s for part in kept.values() for s in part.args["samples"]]
        return job

    def columns(self, names: Iterable[str], stores: list[Job]) -> list[dict[str, Any]]:
        """Where the columns of these descriptors or parts lie. Their stores join ``stores``."""
        blocks = []
        for name in names:
            store, part = self.store(name), self.registry.parts.get(name)
            if store.name not in (known := [each.name for each in stores]):
                stores.append(store)
            piece = [part.start, part.stop, part.pieces] if part else [0, 1, 1]
            place = [*known, store.name].index(store.name)
            blocks.append(
                {"name": self.registry.get_base_name(name), "store": place, "piece": piece}
            )
        return blocks

    def listing(self, used: Iterable[str], datasets: Iterable[Features]) -> Job:
        """The job that lists the samples, and all that the descriptors in use left out."""
        descriptors = {d.name: d for d in map(self.registry.descriptor, sorted(used))}
        needs = {d.needs for name, d in descriptors.items() if name not in self.config.features}
        cameras = ["faces", *["thermal"] * ("thermal" in needs)]
        samples = [
            {
                "sample": s.source.sample,
                "subject": s.subject,
                "label": s.label,
                "path": self.data.relative(s.source.path or s.source.thermal_path),
                "extra": [*[("split", s.split)] * bool(s.split), *own_columns(s).items()],
                "lacks": sorted(need for need in needs if not has_input(s.source, need)),
            }
            for s in self.data.sheet.samples
        ]
        skipped = [vars(s) | {"path": self.data.relative(s.path)} for s in self.data.sheet.skipped]
        after = [
            *map(self.alignment, cameras),
            *map(self.store, descriptors),
            *map(self.audit, datasets),
        ]
        return self._add("list_samples", after, {"samples": samples, "skipped": skipped})
