"""The jobs that bring in predictions made elsewhere."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ferbench.core.config import Config
from ferbench.core.errors import FerbenchError
from ferbench.datasets.subjects import get_subject_key
from ferbench.evaluation import folds
from ferbench.evaluation.external_predictions import PredictionValidator
from ferbench.fingerprints.files import hash_content
from ferbench.io.files import read_json
from ferbench.pipeline.job import Job, job_name
from ferbench.pipeline.stages._samples import samples_of
from ferbench.pipeline.study.inputs import prediction_files
from ferbench.pipeline.study.runs import Split
from ferbench.registry.catalogue import Registry, check_name
from ferbench.report.formatting import EXTERNAL_PREDICTIONS_NOTE

ABOUT = {
    "summary": "Predictions made elsewhere. How they were trained and chosen was not checked.",
    "citation": "",
    "descriptors": [],
    "fuses": [],
}


def check_names(config: Config, registry: Registry) -> None:
    taken = [*registry.methods]
    for name in config.predictions:
        check_name(name, "method", taken)
        taken.append(name)


def _files(split: Split, name: str) -> list[Path]:
    return prediction_files(split.test.config.predictions[name], **split.wildcards)


def runs(
    config: Config, splits: Sequence[Split], notes: dict[str, list[str]]
) -> Iterator[tuple[Split, str]]:
    """Each split with each name that has files for it. The others get a note."""
    for name, patterns in config.predictions.items():
        datasets = {split.test.data.name for split in splits}
        several = {"dataset": len(datasets) > 1, "protocol": len(splits) > len(datasets)}
        for key in (key for key in several if several[key]):
            if not all(f"{{{key}}}" in str(pattern) for pattern in patterns):
                raise FerbenchError(
                    f"With several {key}s, the path of the predictions '{name}' needs {{{key}}}."
                )
        where = ", ".join(map(str, patterns))
        if not (having := [split for split in splits if _files(split, name)]):
            raise FerbenchError(f"The predictions '{name}' are not at {where}: no such file.")
        for split in splits:
            if split not in having:
                notes[split.test.data.name].append(
                    f"Not run under {split.folding.name}: {name} has no file at {where}."
                )
                continue
            for pattern in patterns:
                if not prediction_files([pattern], **split.wildcards):
                    raise FerbenchError(
                        f"The predictions '{name}' are not at {pattern}: no such file."
                    )
            yield split, name


def _check_early(split: Split, expected: PredictionValidator, files: list[Path], name: str) -> None:
    """All that can be told before the faces are aligned and audited, unless they already are."""
    answers, sheet = expected.read(files, name), split.test.data.sheet
    saved = split.job.root.joinpath(*split.wildcards.values(), "split.json")
    if saved.exists() and split.job.is_current():
        expected.check_split(answers, read_json(saved))
    elif split.training is split.test:
        protocol = split.folding.entry.item
        assigned = folds.assign_folds(sheet.samples, protocol, split.folding.seed)
        tested = {s.source.sample: f for s, f in zip(sheet.samples, assigned, strict=True) if f}
        subjects = {sample.subject for sample in sheet.samples}
        may_move = (
            sheet.has_recordings
            or len({*map(get_subject_key, subjects)}) < len(subjects)
            or any(rows for *_, rows in split.test.audit(split.test).args["samples"])
        )
        if protocol.own_split or not (may_move and "" in assigned):
            required = () if sheet.has_recordings else tested
            expected.check(answers, tested, required, protocol.own_split or not may_move)


def add(split: Split, name: str) -> Job:
    """Add the jobs of one name's files, and return the one that writes its predictions."""
    graph, sheet, files = split.test.graph, split.test.data.sheet, _files(split, name)
    wildcards, args = split.wildcards | {"method": name}, split.job.args
    if job := graph.jobs.get(job_name("take_predictions", wildcards)):
        return job
    sides = (samples_of(args[side]) for side in ("test", "training") if side in args)
    faceless = [source.sample for source in split.test.sources if not source.path]
    expected = PredictionValidator(
        "The predictions '{method}' on {dataset}, {protocol},".format(**wildcards),
        {sample.source.sample: sample.label for sample in sheet.samples},
        sorted({sample.label for side in sides for sample in side}),
        [skipped.sample for skipped in sheet.skipped],
        faceless * (len(faceless) < len(sheet.samples)),
        split.test.config.max_excluded,
    )
    settings = {"expected": vars(expected), "whole": split.whole}
    contents = {str(file): hash_content(file) for file in files}
    data, aside = sorted(contents.values()), {"files": contents}
    job = graph.add("take_predictions", wildcards, [split.job], settings, data=data, aside=aside)
    if not job.is_current(check_files=False):
        _check_early(split, expected, files, name)
    title = "{dataset}, {protocol}: {method} (made elsewhere)".format(**wildcards)
    marks = {"synthetic": split.synthetic, "shares_subjects": split.shares_subjects}
    graph.add(
        "score", wildcards, [job], {"title": title, "notes": [EXTERNAL_PREDICTIONS_NOTE], **marks}
    )
    return job
