"""Builders of studies with prescribed predictions, to test the report without a workflow."""

import csv

import numpy as np

from ferbench.assets import asset
from ferbench.io.feature_store import write_features
from ferbench.io.files import write_json, write_tsv
from ferbench.io.store import write_shard
from ferbench.registry.builtin.protocols import SAMPLE_WISE
from ferbench.report.papers.runs import list_required_runs
from ferbench.report.results import DatasetResults, Run, StudyResults
from support.array_clips import make_array_clip, make_uint8_noise

BASIC_EMOTIONS = ("anger", "disgust", "fear", "happiness", "sadness", "surprise")
SPECIAL_LABELS = ("<b>", "a_b & 50%", "$x$", "=1+1", "[\\end{table}|*#", "né 喜び")


def make_study(root):
    return StudyResults(root, {}, [], {}, {"seed": 0}, {"ferbench": "0.1.0"}, [])


def make_balanced_samples(subjects=12, classes=BASIC_EMOTIONS, **columns):
    """Make one sample per class and subject. Keywords are columns that cycle over subjects."""
    return [
        {
            "sample": f"s{subject_index:03}/{index}",
            "subject": f"s{subject_index:03}",
            "label": label,
        }
        | {name: values[subject_index % len(values)] for name, values in columns.items()}
        for subject_index in range(subjects)
        for index, label in enumerate(classes)
    ]


def add_dataset(study, name, samples, excluded=(), **attributes):
    attributes = {
        "layout": "manifest",
        "aligner": "mesh",
        "synthetic": False,
        "fingerprint": name,
    } | attributes
    dataset = study.datasets[name] = DatasetResults(study.root, name, **attributes)
    write_tsv(
        dataset.folder / "samples.tsv", [*{key: 0 for row in samples for key in row}], samples
    )
    excluded_rows = [
        {"sample": sample, "reason": "no face", "stage": "faces"} for sample in excluded
    ]
    write_tsv(dataset.folder / "excluded.tsv", ("sample", "path", "reason", "stage"), excluded_rows)
    return dataset


def add_clips(dataset):
    """Add two aligned ten-frame clips, and the feature stores whose parameters Table 9 uses."""
    dataset.shards = ["0"]
    clips = [(sample, make_array_clip(make_uint8_noise(10, 32, 32))) for sample in "ab"]
    write_shard(dataset.folder / "faces/0.h5", "faces", clips)
    for name, settings in (("lbp_top", {"radius": 2}), ("gabor", {"scales": 2})):
        attributes = {"descriptor": name, "parameters": settings, "code_digest": ""}
        rows = ((sample, np.zeros(1, np.float32)) for sample in "ab")
        write_features(dataset.folder / f"features/{name}.h5", attributes, rows)


def add_run(study, name, method, predictions, protocol="subject10", folds=None, leaked=None):
    """Add a run. ``predictions`` maps sample ids to classes; other samples count as excluded.

    The protocol ``official`` has one fold, and any other one fold per subject.
    """
    dataset = study.datasets[name]
    base, _, seed = protocol.partition("_seed")
    run = Run(dataset, protocol, method, base in SAMPLE_WISE, dataset.synthetic, seed and base)
    rows = [
        row
        | {"fold": "test" if protocol == "official" else row["subject"] or row["sample"]}
        | {"predicted": predictions[row["sample"]]}
        for row in dataset.samples
        if row["sample"] in predictions
    ]
    excluded = [row["sample"] for row in dataset.samples if row["sample"] not in predictions]
    columns = dict.fromkeys(
        ["sample", "subject", "fold", "label", "predicted", *rows[0].keys() & {"group"}]
    )
    write_tsv(run.folder / "predictions.tsv", [*columns], rows)
    details = {"excluded": excluded, "folds": folds or {}} | ({"leaked": leaked} if leaked else {})
    write_json(run.folder / "details.json", details)
    study.runs.append(run)
    return run


def predict_correctly_if(samples, condition):
    """Predict the label where ``condition(index, row)`` holds, and otherwise the next class."""
    classes = sorted({row["label"] for row in samples})
    next_class = dict(zip(classes, classes[1:] + classes[:1], strict=True))
    return {
        row["sample"]: row["label"] if condition(index, row) else next_class[row["label"]]
        for index, row in enumerate(samples)
    }


def predict_with_accuracy(samples, accuracy, seed=0):
    draws = np.random.default_rng(seed).random(len(samples))
    return predict_correctly_if(samples, lambda index, _: draws[index] < accuracy)


def read_published_rows(name):
    with asset(f"config/published/{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def make_published_samples(dataset):
    """Samples with the paper's class counts, spread over 80 subjects."""
    return [
        {"sample": f"{row['label']}{index:03}", "subject": f"s{index % 80}", "label": row["label"]}
        for row in read_published_rows("class_counts")
        if row["dataset"] == dataset
        for index in range(int(row["count"]))
    ]


def make_published_predictions(dataset, method):
    """Predictions for `make_published_samples` that give the paper's confusion matrix, if any."""
    predictions = {}
    for row in read_published_rows("confusion"):
        if (row["dataset"], row["method"]) == (dataset, method):
            predictions.setdefault(row["actual"], []).extend([row["predicted"]] * int(row["count"]))
    return {
        f"{label}{index:03}": predicted
        for label in predictions
        for index, predicted in enumerate(predictions[label])
    }


def make_selection_summaries(seed=0):
    """What Wang's estimators record in three folds. The last thermal features rank first."""
    rng = np.random.default_rng(seed)
    return {
        str(fold): {
            "curve": {"kept": [5, 15, 55], "accuracy": [0.6, 0.7 + 0.01 * fold, 0.65]},
            "ranking": {
                "thermal": list(range(1119, -1, -1)),
                "visible": [2, 0, 1, *(3 + rng.permutation(30 - fold)).tolist()],
            },
        }
        for fold in range(3)
    }


def add_paper_runs(study, name, samples, **attributes):
    """Add a dataset with every run that ``papers`` needs, with the published results if known."""
    dataset = add_dataset(study, name, samples, **attributes)
    facts = dataset.published_as, dataset.synthetic, dataset.traits, dataset.paper_tables
    runs = list_required_runs(*facts, has_subjects=bool(samples[0]["subject"]))
    for seed, (protocol, method) in enumerate(runs):
        if method in dataset.not_run:
            continue
        base_method, suffix, _ = method.partition("_published")
        predictions = suffix and make_published_predictions(dataset.published_as, base_method)
        predictions = predictions or predict_with_accuracy(samples, 0.8, seed)
        folds = make_selection_summaries() if method.startswith(("bn_", "svm_")) else None
        add_run(study, name, method, predictions, protocol, folds)
    return dataset
