"""The jobs that take feature stores to predictions: folds, batches of folds and scores."""

import math
from collections import Counter
from typing import Any

from ferbench.core.declarations import Network
from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import Sample
from ferbench.core.training_limits import check_training_size
from ferbench.evaluation import folds, splits
from ferbench.evaluation.protocols import ResolvedProtocol
from ferbench.fingerprints import code
from ferbench.pipeline.job import Job
from ferbench.pipeline.stages._samples import samples_of
from ferbench.pipeline.study import networks, setting_checks
from ferbench.pipeline.study.dependencies import resolve_dependencies
from ferbench.pipeline.study.features import Features
from ferbench.registry.catalogue import Entry
from ferbench.report.formatting import RELATIVE_INTENSITY_NOTE

# Folds x samples that take about as long as starting a job does.
_WORTH_A_JOB = 2500
_MOST_JOBS = 16
# Training needs complete rows, so an optional descriptor costs every sample that lacks it.
_WORTH_ADDING = 0.95


def _side(features: Features, samples: list[Sample], extra: bool = False) -> dict[str, Any]:
    """What a job is told of the samples that it tests or trains on."""
    return {
        "dataset": features.data.name,
        "samples": [
            [s.source.sample, s.subject, s.label, s.fold, s.extra if extra else {}, s.split]
            for s in samples
        ],
        "thermal": [s.source.sample for s in samples if s.source.thermal_path],
    }


def _inputs(method: str, *datasets: Features) -> list[str]:
    """A method's descriptors, with the optional ones that all these datasets allow."""
    registry = datasets[0].registry
    item = registry.methods[method].item
    if isinstance(item, Network):
        return [networks.pixels(item, *datasets)]
    allowed = [
        name
        for name in item.optional
        if not any(
            registry.find_unmet_requirement(
                [name], d.data.sheet, d.data.aligner.item, _WORTH_ADDING
            )
            for d in datasets
        )
    ]
    return [*item.descriptors, *allowed]


def _tried(job: Job, method: Entry) -> Job:
    if (method.is_plugin or method.changes) and not job.is_current(check_files=False):
        setting_checks.try_method(method)
    return job


class Split:
    """A dataset under a protocol. ``training`` is ``test`` unless datasets are crossed."""

    def __init__(self, test: Features, training: Features, folding: ResolvedProtocol) -> None:
        self.test, self.training, self.folding, self.note = test, training, folding, ""
        self.wildcards = {"dataset": test.data.name, "protocol": folding.name}
        self.synthetic = test.data.sheet.synthetic or training.data.sheet.synthetic
        protocol, samples = folding.entry.item, test.data.sheet.samples
        needs = [test.alignment(), test.audit(test)]
        self.whole = protocol.whole
        settings: dict[str, Any] = {"seed": folding.seed, "max_excluded": test.config.max_excluded}
        if training is test:
            settings["test"] = _side(test, samples, extra=folding.entry.is_plugin)
            tested = folds.assign_folds(samples_of(settings["test"]), protocol, folding.seed)
        else:
            # A test part is never trained on, and is all that is tested.
            held_out = [sample for sample in samples if folds.get_split_name(sample) == "test"]
            others = [
                sample
                for sample in training.data.sheet.samples
                if folds.get_split_name(sample) != "test"
            ]
            samples, others = self._in_common_classes(held_out or samples, others)
            self.whole, same_people = bool(held_out), test.data.same_people(training.data)
            settings |= {"test": _side(test, samples), "training": _side(training, others)}
            settings["same_people"] = same_people
            sides: Any = {test.data.name: samples, training.data.name: others}
            tested = [
                row.fold
                for row in splits.split_across_datasets(sides, [], same_people, folding.seed)[0]
            ]
            needs += [training.alignment(), training.audit(training), test.audit(training)]
        if self.whole:
            held = (sample for sample in samples if folds.get_split_name(sample) == "test")
            settings["test"]["guessed"] = [sample.source.sample for sample in held]
        if test.data.aligner.base != training.data.aligner.base:
            self.note = (
                f"{self.note} {folding.name} trains on faces of the aligner "
                f"{training.data.aligner.base}, which frames them otherwise. Set one aligner for "
                "both to take that difference out."
            ).strip()
        known = test.data.sheet.has_subjects and training.data.sheet.has_subjects
        self.shares_subjects = protocol.shares_subjects if known else None
        self.trained = (
            len(others)
            if training is not test
            else len(tested) - min(Counter(filter(None, tested)).values())
        )
        self.folds = len(folds.sort_folds(tested))
        settings |= {"own": protocol.own_split, "whole": self.whole}
        self.job = test.graph.add("split", self.wildcards, needs, settings, runs=folding.entry)

    def _in_common_classes(self, *both: list[Sample]) -> list[list[Sample]]:
        ours, theirs = ({sample.label for sample in samples} for samples in both)
        if len(common := ours & theirs) < 2:
            raise FerbenchError(f"It shares fewer than two classes with {self.training.data.name}.")
        if outside := sorted(ours ^ theirs):
            lost = sum(sample.label not in common for sample in both[0])
            self.note = (
                f"{self.folding.name} uses the common classes only: without "
                f"{', '.join(outside)}, {lost} of {len(both[0])} samples are not tested."
            )
        return [[sample for sample in samples if sample.label in common] for samples in both]

    def descriptors(self, method: str) -> list[str]:
        return _inputs(method, self.test, self.training)

    def run(self, method: str) -> Job:
        """Add a method's jobs, and return the one that pools its predictions."""
        graph, config, registry = self.test.graph, self.test.config, self.test.registry
        entry, names = registry.methods[method], self.descriptors(method)
        wildcards, stores = self.wildcards | {"method": method}, list[Job]()
        settings = {
            "test": self.test.columns(names, stores),
            "training": self.training.columns(names, stores),
            "seed": self.folding.seed,
            "max_excluded": config.max_excluded,
        }
        load = len(self.training.sources)
        check_training_size(entry.item, self.trained)
        count = min(math.ceil(self.folds * load / _WORTH_A_JOB), _MOST_JOBS, self.folds)
        options = networks.job_options(self.test, entry, stores)
        if isinstance(entry.item, Network):
            count = self.folds
        count = math.ceil(self.folds / (config.fold_batch or math.ceil(self.folds / count)))
        batches = [
            graph.add(
                "train",
                wildcards | {"batch": f"{index + 1}of{count}"},
                [self.job, *stores],
                settings,
                load=load,
                **options,
            )
            for index in range(count)
        ]
        pool = _tried(
            graph.add("pool", wildcards, [self.job, *batches], {"whole": self.whole}), entry
        )
        heat = any(registry.descriptor(name).needs == "thermal" for name in names)
        relative = heat and self.test.data.settings.thermal.unit == "relative"
        title = f"{self.test.data.name}, {self.folding.name}: {method}"
        marks = {"synthetic": self.synthetic, "shares_subjects": self.shares_subjects}
        graph.add(
            "score",
            wildcards,
            [pool],
            {"title": title, "notes": [RELATIVE_INTENSITY_NOTE] * relative, **marks},
        )
        return pool


def _plugin_code(entry: Entry) -> str:
    return code.hash_declaration(entry, with_ferbench=False) if entry.is_plugin else ""


def _stored(entry: Entry) -> dict[str, Any]:
    """A built-in descriptor's defaults may change later. A plugin's are pinned with its code."""
    given = {k: v for step in entry.changes for k, v in step.get("settings", {}).items()}
    return {
        "descriptor": entry.base,
        "settings": given if entry.is_plugin else dict(entry.item.settings),
        "plugin_code": _plugin_code(entry),
    }


def whole_model(features: Features, method: str) -> Job:
    """The job that trains a method on all but a dataset's test part, for `ferbench predict`."""
    registry, data, config = features.registry, features.data, features.config
    names, stores = _inputs(method, features), list[Job]()
    blocks = features.columns(names, stores)
    aligner = features.aligner_for(names[0]) if names else data.aligner
    for name, block in zip(names, blocks, strict=True):
        descriptor = registry.descriptors[registry.descriptor(name).name]
        block["descriptor"] = _stored(resolve_dependencies(features.graph, descriptor).entry)
    settings: dict[str, Any] = {
        "about": {
            "ferbench": code.get_installed_versions("ferbench")["ferbench"],
            "dataset": data.name,
            "synthetic": data.sheet.synthetic,
            "thermal": data.settings.thermal.model_dump(),
            "aligner": aligner.item.name,
            "crop": (features.crop_for(names[0]) if names else config.crop).model_dump(),
        },
        "training": _side(
            features, [s for s in data.sheet.samples if folds.get_split_name(s) != "test"]
        ),
        "blocks": blocks,
        "onset_apex": {
            s.sample: [s.onset, s.apex] for s in features.sources if s.kind == "sequence"
        },
        "seed": config.seed,
        "max_excluded": config.max_excluded,
    }
    check_training_size(registry.methods[method].item, len(settings["training"]["samples"]))
    entry = registry.methods[method]
    options = networks.job_options(features, entry, stores)
    if isinstance(entry.item, Network):
        settings["about"]["network"] = {"name": entry.base, "plugin_code": _plugin_code(entry)}
    cascade = [job for job in features.aligner_needs(aligner) if job.rule == "train_cascade"]
    job = features.graph.add(
        "train_whole",
        {"dataset": data.name, "method": method},
        [features.alignment(), features.audit(features), *stores, *cascade],
        settings,
        load=len(features.sources),
        **options,
    )
    return _tried(job, entry)
