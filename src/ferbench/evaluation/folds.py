"""Fold assignment that depends on neither the sample sheet's row order nor the method.

The built-in protocol functions take ``(samples, seed)`` and return one fold per sample.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence

from ferbench.core.declarations import Protocol, resolve_object
from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import Sample
from ferbench.datasets.splits import parse_split as parse_split_name


def _hash_to_unit_interval(seed: int, group: str) -> float:
    """Return a pseudo-random number in [0, 1) that is independent of library versions."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{group}".encode()).digest()[:6]) / 2**48


def assign_stratified_folds(
    groups: Sequence[str], labels: Sequence[object], fold_count: int, seed: int
) -> list[int]:
    """Assign groups to folds, balancing the classes as far as the groups allow.

    In roughly descending order of size, each group goes to the fold with the least of its classes.

    Parameters
    ----------
    groups, labels
        Each row's group and class. A group is never split.
    fold_count
        Number of folds; fewer if there are fewer groups.
    seed
        Random seed.

    Returns
    -------
    list of int
        Each row's fold index, from 0.
    """
    group_counts: dict[str, Counter] = defaultdict(Counter)
    for group, label in zip(groups, labels, strict=True):
        group_counts[group][label] += 1
    totals = Counter(labels)
    weights = {label: 2**40 // total for label, total in totals.items()}
    folds: list[Counter] = [Counter() for _ in range(min(fold_count, len(group_counts)))]
    group_folds = {}
    for group in sorted(
        group_counts,
        key=lambda name: (
            -group_counts[name].total() * (1 + _hash_to_unit_interval(seed, name)),
            name,
        ),
    ):
        label_counts = group_counts[group]
        loads = [
            (
                sum(fold[label] * count * weights[label] for label, count in label_counts.items()),
                fold.total(),
            )
            for fold in folds
        ]
        group_folds[group] = loads.index(min(loads))
        folds[group_folds[group]] += label_counts
    return [group_folds[group] for group in groups]


def assign_subject10_folds(samples: Sequence[Sample], seed: int) -> list[int]:
    """Assign up to ten stratified, subject-disjoint folds."""
    return assign_stratified_folds(
        [sample.subject for sample in samples], [sample.label for sample in samples], 10, seed
    )


def assign_sample10_folds(samples: Sequence[Sample], seed: int) -> list[int]:
    """Assign up to ten stratified folds, which may share subjects."""
    return assign_stratified_folds(
        [sample.source.sample for sample in samples], [sample.label for sample in samples], 10, seed
    )


def assign_sample20_folds(samples: Sequence[Sample], seed: int) -> list[int]:
    """Assign up to twenty stratified folds, which may share subjects."""
    return assign_stratified_folds(
        [sample.source.sample for sample in samples], [sample.label for sample in samples], 20, seed
    )


def _assign_fold_per_group(groups: Sequence[str]) -> list[int]:
    group_folds = {group: index for index, group in enumerate(sorted(set(groups)))}
    return [group_folds[group] for group in groups]


def assign_loso_folds(samples: Sequence[Sample], seed: int) -> list[int]:
    """Assign leave-one-subject-out folds. `seed` is unused."""
    return _assign_fold_per_group([sample.subject for sample in samples])


def assign_loo_folds(samples: Sequence[Sample], seed: int) -> list[int]:
    """Assign leave-one-out folds. `seed` is unused."""
    return _assign_fold_per_group([sample.source.sample for sample in samples])


def get_split_name(sample: Sample) -> str:
    """Return ``"train"``, ``"validation"``, ``"test"`` or ``""``, from the sample's split or fold.

    Folds named train and test form one fixed split, and are not cross-validated.
    """
    return sample.split or parse_split_name(sample.fold)


def _assign_holdout_fold(splits: Sequence[str]) -> list[str]:
    test_split = "test" if "test" in splits else "validation"
    if test_split not in splits or set(splits) == {test_split}:
        raise FerbenchError(f"The split has one part only ({splits[0]}): it needs train and test.")
    return [test_split if split == test_split else "" for split in splits]


def assign_given_folds(samples: Sequence[Sample], seed: int) -> list[str]:
    """Return the manifest's folds, which must be subject-disjoint. `seed` is unused."""
    if unassigned := [sample.source.sample for sample in samples if not sample.fold]:
        raise FerbenchError(
            f"The protocol 'given' needs the manifest's fold column: {len(unassigned)} of "
            f"{len(samples)} samples have no fold, such as {unassigned[0]}."
        )
    splits = {fold: parse_split_name(fold) for fold in {sample.fold for sample in samples}}
    if len(splits) < 2:
        raise FerbenchError("The fold column has one value only, which leaves nothing to train on.")
    if any(splits.values()) and not all(splits.values()):
        raise FerbenchError(
            f"The fold column mixes parts of a split with other folds: {', '.join(sorted(splits))}."
        )
    assignments = [sample.fold for sample in samples]
    assignments = (
        _assign_holdout_fold([splits[fold] for fold in assignments])
        if any(splits.values())
        else assignments
    )
    _check_subject_disjoint(samples, assignments, "The given folds")
    return assignments


def assign_official_folds(samples: Sequence[Sample], seed: int) -> list[str]:
    """Return the dataset's official split, or else its folds. `seed` is unused."""
    if all(map(get_split_name, samples)):
        return _assign_holdout_fold([*map(get_split_name, samples)])
    if not all(sample.fold for sample in samples):
        raise FerbenchError("The protocol 'official' needs a dataset with its own split or folds.")
    return [sample.fold for sample in samples]


def _check_subject_disjoint(
    samples: Sequence[Sample], assignments: Sequence[str], description: str
) -> None:
    folds = defaultdict(set)
    for sample, fold in zip(samples, assignments, strict=True):
        if sample.subject:
            folds[sample.subject].add(fold or "train")
    if shared := [
        f"{subject} (folds {', '.join(sorted(names))})"
        for subject, names in folds.items()
        if len(names) > 1
    ]:
        raise FerbenchError(
            f"{description} share {len(shared)} subject(s), such as {'; '.join(shared[:3])}. "
            "Keep each subject in one fold, or use the protocol official or sample10."
        )


def assign_folds(samples: Sequence[Sample], protocol: Protocol, seed: int) -> list[str]:
    """Call a protocol's function and validate its folds.

    Parameters
    ----------
    samples
        The dataset's samples.
    protocol
        The protocol's declaration.
    seed
        Random seed.

    Returns
    -------
    list of str
        The name of each sample's test fold, or ``""`` if it is never tested.
    """
    description = f"The folds of the protocol '{protocol.name}'"
    is_subject_disjoint = not (protocol.shares_subjects or protocol.own_split)
    if is_subject_disjoint and not any(sample.subject for sample in samples):
        raise FerbenchError(
            f"The protocol '{protocol.name}' keeps subjects apart, but they are unknown. Add a "
            "subject column, or use sample10."
        )
    try:
        assignments = [str(fold) for fold in resolve_object(protocol.function)(samples, seed)]
    except FerbenchError:
        raise
    except Exception as error:
        raise FerbenchError(f"{description} failed: {type(error).__name__}: {error}") from error
    if len(assignments) != len(samples) or len(set(assignments)) < 2:
        raise FerbenchError(
            f"{description} must name one fold for each sample, and not all the same."
        )
    if is_subject_disjoint:
        _check_subject_disjoint(samples, assignments, description)
    return assignments


def sort_folds(folds: Sequence[str]) -> list[str]:
    """Return the distinct non-empty fold names, with 2 before 10."""
    return sorted(set(folds) - {""}, key=lambda fold: (len(fold), fold))
