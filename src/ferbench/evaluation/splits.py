"""A protocol's folds, with the samples that the leak audit links kept in the same fold."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ferbench.core.declarations import Protocol
from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import Sample, Source
from ferbench.datasets.subjects import get_subject_key
from ferbench.evaluation import folds
from ferbench.evaluation.leakage import groups
from ferbench.evaluation.leakage.groups import Finding, Groups


class LabelledSample(NamedTuple):
    """A sample's id with its label and fold assignment."""

    sample: str
    group: str
    """Never split by inner folds: the person or, under a sample-wise protocol, the duplicates."""
    label: str
    fold: str
    """The fold that tests the sample and excludes it from training; empty for none."""
    validation: bool = False
    subject: str = ""


def make_labelled_sample(sample: Sample, group: str, fold: str, validation: bool) -> LabelledSample:
    """Return the `LabelledSample` for a sample of the sample sheet."""
    return LabelledSample(
        sample.source.sample, group, sample.label, fold, validation, sample.subject
    )


def resolve_person_ids(
    dataset: str, samples: Sequence[Sample], findings: Sequence[Finding]
) -> list[str]:
    """Merge the subject ids of a dataset that belong to one person.

    Parameters
    ----------
    dataset
        The dataset's name.
    samples
        The dataset's samples.
    findings
        Results of the leak audit.

    Returns
    -------
    list of str
        Each sample's person id.
    """
    components = Groups(
        groups.get_subject_links(
            finding for finding in findings if finding.dataset == finding.other_dataset
        )
    )
    return [components[dataset, sample.subject or sample.source.sample][1] for sample in samples]


def split_within_dataset(
    dataset: str,
    samples: Sequence[Sample],
    findings: Sequence[Finding],
    protocol: Protocol,
    seed: int,
) -> list[LabelledSample]:
    """Assign folds within one dataset.

    The protocol receives one id per person or, if it is sample-wise, per set of duplicates.

    Parameters
    ----------
    dataset
        The dataset's name.
    samples
        The dataset's samples.
    findings
        Results of the leak audit.
    protocol
        The protocol's declaration.
    seed
        Random seed.

    Returns
    -------
    list of LabelledSample
        One row per sample.
    """
    if protocol.shares_subjects:
        components = Groups(groups.get_duplicate_links(findings))
        units = [components[dataset, sample.source.sample][1] for sample in samples]
        merged_samples = [
            replace(sample, source=Source(unit))
            for sample, unit in zip(samples, units, strict=True)
        ]
    else:
        units = resolve_person_ids(dataset, samples, findings)
        merged_samples = [
            replace(sample, subject=unit) for sample, unit in zip(samples, units, strict=True)
        ]
    if len(set(units)) < 2 and not protocol.own_split:
        raise FerbenchError(
            f"The dataset '{dataset}' stopped: the copies and ids in leaks.tsv make all its "
            "subjects one person."
        )
    assignments = folds.assign_folds(
        samples if protocol.own_split else merged_samples, protocol, seed
    )
    return [
        make_labelled_sample(
            sample, unit, fold, not fold and folds.get_split_name(sample) == "validation"
        )
        for sample, unit, fold in zip(samples, units, assignments, strict=True)
    ]


def find_leaked_samples(rows: Sequence[LabelledSample]) -> list[str]:
    """Return the ids of the test samples whose group also has a sample in their training set."""
    group_folds = defaultdict(set)
    for row in rows:
        group_folds[row.group].add(row.fold)
    return [row.sample for row in rows if row.fold and len(group_folds[row.group]) > 1]


def split_across_datasets(
    datasets: dict[str, Sequence[Sample]],
    findings: Sequence[Finding],
    shares_subjects: bool,
    seed: int,
) -> list[list[LabelledSample]]:
    """Assign folds for testing on one dataset and training on another.

    There is one fold unless some people are in both. Then the test set is split by person, and each
    fold's people are excluded from its training. From a training set without subject ids, only the
    duplicates are excluded.

    Parameters
    ----------
    datasets
        Samples by dataset name: the test set, then the training set.
    findings
        Results of the leak audit.
    shares_subjects
        Whether equivalent subject ids in the two datasets denote the same person.
    seed
        Random seed.

    Returns
    -------
    list of list of LabelledSample
        The test rows and the training rows.
    """
    (test_name, test), (training_name, training) = datasets.items()
    links = groups.get_subject_links(findings)
    if shares_subjects:
        ids = {
            (name, sample.subject)
            for name, samples in datasets.items()
            for sample in samples
            if sample.subject
        }
        links += [(member, ("", get_subject_key(member[1]))) for member in ids]
    components = Groups(links)
    person_ids = {
        name: resolve_person_ids(name, samples, findings) for name, samples in datasets.items()
    }
    test_ids = {
        components[test_name, unit]: unit for unit in sorted(person_ids[test_name], reverse=True)
    }
    shared_ids = [
        test_ids.get(components[training_name, unit], "") for unit in person_ids[training_name]
    ]
    units = [test_ids[components[test_name, unit]] for unit in person_ids[test_name]]
    assignments = ["0"] * len(test)
    if any(shared_ids) and training[0].subject:
        assignments = [
            *map(
                str,
                folds.assign_stratified_folds(units, [sample.label for sample in test], 10, seed),
            )
        ]
    unit_folds = dict(zip(units, assignments, strict=True))
    return [
        [
            make_labelled_sample(sample, unit, unit_folds[unit], False)
            for sample, unit in zip(test, units, strict=True)
        ],
        [
            make_labelled_sample(
                sample,
                unit,
                unit_folds.get(shared_id, ""),
                folds.get_split_name(sample) == "validation",
            )
            for sample, unit, shared_id in zip(
                training, person_ids[training_name], shared_ids, strict=True
            )
        ],
    ]
