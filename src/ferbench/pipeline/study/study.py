"""A config's jobs: those of each target, and any other whose results are asked for by name."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

from ferbench.core.config import Config
from ferbench.core.errors import FerbenchError
from ferbench.datasets.download import has_london
from ferbench.evaluation import protocols
from ferbench.faces.aligners.mesh import weights
from ferbench.fingerprints import imports
from ferbench.pipeline.job import Job, job_name
from ferbench.pipeline.study import external_predictions, inputs, reporting, validation
from ferbench.pipeline.study.features import Features
from ferbench.pipeline.study.graph import Graph
from ferbench.pipeline.study.reporting import Runs
from ferbench.pipeline.study.runs import Split, whole_model
from ferbench.registry.catalogue import EXTRAS, Registry
from ferbench.report.papers.runs import list_required_runs


class Study:
    def __init__(self, config: Config, conda: bool = False) -> None:
        """Refuses all that it can before a built-in dataset is fetched or drawn."""
        self.config, self.registry = config, Registry.from_config(config)
        if conda:
            self.registry.available_extras = [*EXTRAS]
        self.datasets = inputs.datasets(config, self.registry)
        self.cascade_data = inputs.cascade_data(config, self.registry, self.datasets)
        protocols.list_configured_protocols(config, self.registry, self.names)
        validation.check_config(config, self.registry, self.datasets)
        external_predictions.check_names(config, self.registry)
        self.graph = Graph(
            config.results, imports.get_plugin_directories(self.registry.plugins), conda
        )
        self._targets: dict[str, list[Job]] = {}
        self._splits: dict[tuple[str, str], Split] = {}

        if config.face_models:
            weights.face_models(config.face_models)
        built_in = {each.built_in for each in (*self.datasets, self.cascade_data) if each}
        self.graph.add("fetch_face_models", {}, aside={"face_models": config.face_models})
        if "demo" in built_in:
            self.graph.add("draw_demo", {}, settings=config.demo.model_dump())
        if "london" in built_in:
            self.graph.add("fetch_london", {})

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.datasets]

    def lacks(self, job: Job) -> bool:
        """Whether a job must run because what it fetched or drew is gone."""
        match job.rule:
            case "fetch_face_models":
                due = (job for job in self.graph.jobs.values() if job.rule == "gather_alignment")
                wanted = not all(each.is_current(check_files=False) for each in due)
                return wanted and not weights.are_at_hand(self.config.face_models)
            case "fetch_london":
                return not has_london()
        return job.rule == "draw_demo" and not (job.root / inputs.DEMO).exists()

    @cached_property
    def awaited(self) -> list[str]:
        """The rules that must run before the sample sheets can be read."""
        jobs = filter(None, map(self.graph.jobs.get, ("draw_demo", "fetch_london")))
        return [job.rule for job in jobs if self.lacks(job) or not job.is_current()]

    @cached_property
    def features(self) -> dict[str, Features]:
        for each in self.datasets:
            validation.check_reachable(self.config, each)
        if self.cascade_data:
            self._cascade(self.cascade_data)
        return {
            each.name: Features(self.graph, self.config, self.registry, each, self.graph.jobs)
            for each in self.datasets
        }

    def _cascade(self, trainer: inputs.Input) -> None:
        sources = [s.source for s in trainer.sheet.samples if s.source.path]
        contents = [state.digest for state in trainer.raw["faces"].values()]
        for each in (each for each in self.datasets if each.aligner.item.needs == "cascade"):
            own = {state.digest for state in each.raw["faces"].values()}
            own |= {sample.source.path for sample in each.sheet.samples}
            if own & {*contents, *(source.path for source in sources)}:
                raise FerbenchError(
                    f"The cascade would be trained on the faces of '{each.name}', which it aligns: "
                    "set cascade_data to another dataset."
                )
        aside = {"sources": [*map(vars, sources)], "face_models": self.config.face_models}
        needs = [self.graph.jobs["fetch_face_models"]]
        self.graph.add("train_cascade", {}, needs, data=contents, aside=aside, load=len(sources))

    def _applicable(self, dataset: str, wanted: Any) -> tuple[list[str], dict[str, str]]:
        data = self.features[dataset].data
        allowed, reasons = self.registry.select_methods(data.sheet, data.aligner.item, wanted)
        for method in allowed:
            for name in self.registry.methods[method].item.descriptors:
                pattern = self.config.features.get(name)
                if pattern and not (file := inputs.feature_file(pattern, dataset)).is_file():
                    reasons[method] = f"needs the file {file}"
        return [method for method in allowed if method not in reasons], reasons

    def _split(self, dataset: str, name: str) -> Split:
        if (dataset, name) not in self._splits:
            folding = protocols.parse_protocol(name, self.config.seed, self.registry, self.names)
            training = self.features[folding.training_set or dataset]
            self._splits[dataset, name] = Split(self.features[dataset], training, folding)
        return self._splits[dataset, name]

    def _configured_splits(self, notes: dict[str, list[str]]) -> Iterator[tuple[Split, str]]:
        """Each with the protocol that it repeats, if any."""
        asked: dict[tuple[str, str], list[str]] = defaultdict(list)
        for each in self.datasets:
            usual = each.sheet.usual_protocol
            for key in protocols.list_configured_protocols(
                self.config, self.registry, self.names, usual
            ).items():
                asked[key] += [each.name] * (key[0] != f"from_{each.name}")
        for (name, repeat_of), tested in asked.items():
            refused = []
            for dataset in tested:
                try:
                    split = self._split(dataset, name)
                except FerbenchError as error:
                    refused.append(f"{dataset}: {error}")
                    notes[dataset].append(f"Not run under {name}. {error}")
                    continue
                notes[dataset] += filter(None, [split.note])
                yield split, repeat_of
            if len(refused) == len(tested):
                raise FerbenchError(
                    "\n".join(refused) or f"{name} needs another dataset to test on."
                )

    def _configured_runs(self, allowed: dict[str, list[str]], notes: dict[str, list[str]]) -> Runs:
        runs: Runs = []
        splits = dict(self._configured_splits(notes))
        for split, repeat_of in splits.items():
            dataset, trainable = split.test.data.name, allowed[split.training.data.name]
            runs += [(split, m, repeat_of) for m in allowed[dataset] if m in trainable]
            if lacking := [m for m in allowed[dataset] if m not in trainable]:
                notes[dataset].append(
                    f"Not run under {split.folding.name}, for lack of training data: "
                    f"{', '.join(lacking)}."
                )
        runs += [
            (s, name, splits[s])
            for s, name in external_predictions.runs(self.config, [*splits], notes)
        ]
        return sorted(runs, key=lambda run: self.names.index(run[0].test.data.name))

    def _paper_runs(self) -> tuple[Runs, dict[str, dict[str, str]]]:
        runs: Runs = []
        not_run = {}
        for each in self.datasets:
            sheet, asked = each.sheet, each.settings.paper_tables
            pairs = list_required_runs(
                sheet.published_as, sheet.synthetic, sheet.traits, asked, sheet.has_subjects
            )
            allowed, not_run[each.name] = self._applicable(each.name, [m for _, m in pairs])
            for protocol, method in (pair for pair in pairs if pair[1] in allowed):
                # Without subjects, only the sample-wise side of a comparison can be run.
                with contextlib.suppress(FerbenchError):
                    runs.append((self._split(each.name, protocol), method, ""))
        return runs, not_run

    def _can_predict(self, features: Features, method: str) -> bool:
        """A new clip is aligned once, and has no features from a file or from a whole store."""
        names = self.registry.methods[method].item.descriptors
        alignments = {(features.aligner_for(n).base, str(features.crop_for(n))) for n in names}
        return len(alignments) < 2 and not any(
            name in self.config.features or self.registry.descriptor(name).derived_from
            for name in names
        )

    @cached_property
    def _configured(self) -> tuple[Runs, dict[str, dict[str, Any]]]:
        """The runs, and what is said of each dataset. It adds the datasets' listings."""
        allowed, not_run = {}, {}
        for name, features in self.features.items():
            features.alignment()
            validation.check_has_input(self.config, features.data)
            allowed[name], not_run[name] = self._applicable(name, self.config.methods)
            if self.config.methods is None and not features.data.sheet.has_recordings:
                not_run[name] = {
                    m: r for m, r in not_run[name].items() if m in self.config.features
                }
        notes = {each.name: list(each.sheet.notes) for each in self.datasets}
        if not (runs := self._configured_runs(allowed, notes)):
            reasons = (f"  {d}: {m} {why}" for d in not_run for m, why in not_run[d].items())
            raise FerbenchError("\n".join(["The data allows none of the methods:", *reasons]))
        for features in self.features.values():
            used = (
                reporting.descriptors(s, m) for s, m, _ in runs if features in (s.test, s.training)
            )
            features.listing({each for names in used for each in names}, self.features.values())
        about = {
            each.name: reporting.about_dataset(each, notes[each.name]) for each in self.datasets
        }
        return runs, {name: about[name] | {"not_run": not_run[name]} for name in about}

    @cached_property
    def splits(self) -> list[Split]:
        return [split for split, _ in self._configured_splits(defaultdict(list))]

    def target(self, name: str) -> list[Job]:
        """The jobs whose outputs a target asks for."""
        if name == "folds" and name not in self._targets:
            # It comes before any method, and before predictions made elsewhere exist.
            faces = [job for each in self.features.values() for job in each.faces.values()]
            self._targets[name] = [*faces, *(split.job for split in self.splits)]
        if name not in self._targets:
            self._targets[name] = self._target(name, *self._configured)
        return self._targets[name]

    def _target(self, name: str, runs: Runs, about: dict[str, dict[str, Any]]) -> list[Job]:
        listings = [self.graph.jobs[f"list_samples/{dataset}"] for dataset in self.names]
        report = partial(reporting.add, self.graph, self.config, self.registry, self.datasets)
        match name:
            case "faces":
                return [job for each in self.features.values() for job in each.faces.values()]
            case "features":
                return [job for each in listings for job in each.needs if job.rule == "fill_store"]
            case "models":
                return [
                    whole_model(features, method)
                    for dataset, features in self.features.items()
                    for method in self._applicable(dataset, self.config.methods)[0]
                    if self._can_predict(features, method)
                ]
            case "papers":
                runs, not_run = self._paper_runs()
                about = {
                    each.name: about[each.name]
                    | {"not_run": not_run[each.name], "paper_tables": each.settings.paper_tables}
                    for each in self.datasets
                }
                return report("write_papers", runs, about)
        return listings + report("summarise write_report", runs, about)

    def job(self, rule: str, wildcards: dict[str, str]) -> Job:
        if (name := job_name(rule, wildcards)) not in self.graph.jobs:
            self.target("papers" if rule == "write_papers" else "all")
        if name not in self.graph.jobs:
            self._add_unconfigured(rule, wildcards)
        if name not in self.graph.jobs:
            raise FerbenchError(
                f"The config has no job {name}, so its results cannot be brought up to date."
            )
        return self.graph.jobs[name]

    def _add_unconfigured(self, rule: str, wildcards: dict[str, str]) -> None:
        """Any known protocol, method or descriptor may be asked for on a configured dataset."""
        if not (features := self.features.get(wildcards.get("dataset", ""))):
            return
        if (method := wildcards.get("method")) in self.config.predictions:
            return
        if method and (reasons := self._applicable(features.data.name, [method])[1]):
            raise FerbenchError(f"On {features.data.name}, {method} {''.join(reasons.values())}.")
        if "descriptor" in wildcards:
            features.store(wildcards["descriptor"])
        elif "protocol" in wildcards:
            split = self._split(features.data.name, wildcards["protocol"])
            if method in self.registry.methods:
                split.run(method)
        elif method in self.registry.methods and self._can_predict(features, method):
            whole_model(features, method)
        elif rule == "align_thermal" or wildcards.get("camera") == "thermal":
            features.alignment("thermal")
