import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferbench.core.errors import FerbenchError
from ferbench.core.sheet import Sample, Source
from ferbench.evaluation.folds import assign_folds
from ferbench.evaluation.protocols import parse_protocol
from ferbench.evaluation.splits import split_across_datasets
from ferbench.registry.catalogue import Registry

REGISTRY = Registry.from_builtins()


def make_samples(subject_labels, folds=None):
    """Return one sample for each label of each subject."""
    return [
        Sample(Source(f"{subject}/{index}"), f"s{subject}", label, folds[subject] if folds else "")
        for subject, labels in enumerate(subject_labels)
        for index, label in enumerate(labels)
    ]


def get_folds_by_sample(samples, name, seed=0):
    protocol = parse_protocol(name, seed, REGISTRY)
    assignments = assign_folds(samples, protocol.entry.item, protocol.seed)
    return {sample.source.sample: fold for sample, fold in zip(samples, assignments, strict=True)}


SUBJECT_LABELS = st.lists(st.text("abc", min_size=1, max_size=8), min_size=2, max_size=30)


@given(SUBJECT_LABELS, st.sampled_from(["subject10", "loso"]), st.integers(0, 99))
def test_no_subject_is_in_two_folds_and_no_fold_is_empty(labels, name, seed):
    samples = make_samples(labels)
    folds = get_folds_by_sample(samples, name, seed)
    assert len({(s.subject, folds[s.source.sample]) for s in samples}) == len(labels)
    assert len(set(folds.values())) == (len(labels) if name == "loso" else min(10, len(labels)))


@given(
    SUBJECT_LABELS, st.sampled_from(["subject10", "loso", "sample10", "loo"]), st.integers(0, 99)
)
def test_row_order_does_not_matter(labels, name, seed):
    samples = make_samples(labels)
    assert get_folds_by_sample(
        random.Random(seed).sample(samples, len(samples)), name
    ) == get_folds_by_sample(samples, name)


@pytest.mark.parametrize("name", ["subject10", "sample10"])
def test_classes_are_spread_evenly(name):
    samples = make_samples(["a"] * 50 + ["b"] * 20 + ["cc"] * 10)
    folds = get_folds_by_sample(samples, name)
    counts = Counter((folds[s.source.sample], s.label) for s in samples)
    assert {(label, n) for (_, label), n in counts.items()} == {("a", 5), ("b", 2), ("c", 2)}


def test_folds_are_the_same_in_every_release():
    assert (
        "".join(get_folds_by_sample(make_samples("abcabcabcabc"), "subject10").values())
        == "750139068412"
    )


def test_seed_suffix_overrides_the_seed():
    samples = make_samples(["abc"] * 30)
    assert get_folds_by_sample(samples, "subject10_seed3") == get_folds_by_sample(
        samples, "subject10", 3
    )
    assert get_folds_by_sample(samples, "subject10_seed3") != get_folds_by_sample(
        samples, "subject10"
    )


def test_given_folds_are_used_and_checked():
    samples = make_samples(["ab", "ab"], folds=["x", "y"])
    assert list(get_folds_by_sample(samples, "given").values()) == ["x", "x", "y", "y"]
    with pytest.raises(FerbenchError, match=r"share 1 subject.*s0 \(folds x, y\)"):
        get_folds_by_sample([*samples, Sample(Source("z"), "s0", "a", "y")], "given")
    with pytest.raises(FerbenchError, match="fold column"):
        get_folds_by_sample(make_samples(["ab", "ab"]), "given")


@pytest.mark.parametrize("names", [("train", "test"), ("Training", "Val"), ("TRAIN", "testing")])
def test_folds_named_train_and_test_form_a_holdout_split(names):
    folds = get_folds_by_sample(make_samples(["ab"] * 3, folds=[*names, names[0]]), "given")
    assert [sample for sample, fold in folds.items() if fold] == ["1/0", "1/1"]
    with pytest.raises(FerbenchError, match="mixes parts of a split"):
        get_folds_by_sample(make_samples(["ab"] * 3, folds=[*names, "2"]), "given")


def test_cross_dataset_folds_are_subject_disjoint():
    test, training = make_samples(["ab"] * 12), make_samples(["ab"] * 15)

    def get_cross_dataset_folds(shares_subjects):
        splits = split_across_datasets({"b": test, "a": training}, [], shares_subjects, seed=0)
        return tuple([row.fold for row in rows] for rows in splits)

    test_folds, training_folds = get_cross_dataset_folds(shares_subjects=True)
    for fold in set(test_folds):
        training_subjects = {
            s.subject for s, f in zip(training, training_folds, strict=True) if f != fold
        }
        test_subjects = {s.subject for s, f in zip(test, test_folds, strict=True) if f == fold}
        assert not training_subjects & test_subjects
        assert len(training_subjects | test_subjects) == 15
    assert get_cross_dataset_folds(shares_subjects=False) == (["0"] * 24, [""] * 30)
