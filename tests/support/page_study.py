"""A synthetic study with known predictions that covers the edge cases of the HTML pages."""

import numpy as np
from PIL import Image

from ferbench.core.clip import Clip, ThermalPair
from ferbench.io.files import read_tsv, write_tsv
from ferbench.io.store import write_shard
from ferbench.report.confusion import write_confusion
from ferbench.report.html.page import write_report
from ferbench.report.html.provenance import UsedComponents
from ferbench.report.tables.summary import write_summary
from support.study_builders import (
    SPECIAL_LABELS,
    add_dataset,
    add_run,
    make_balanced_samples,
    make_study,
    predict_correctly_if,
    predict_with_accuracy,
)

IDENTITY = np.tile(np.eye(2, 3, dtype=np.float32), (2, 1, 1))
LONG_METHOD_NAME = "a_method_with_a_very_long_name_" * 2 + "and_no_space"
LEAK_COLUMNS = "kind sample subject other_dataset other_sample other_subject similarity"
MODALITIES = {"shape": "visible", "texture": "visible", "heat": "thermal"}


def make_clip():
    return Clip(
        volume=np.full((2, 128, 104), 90, np.uint8),
        landmarks=np.full((2, 68, 2), 20, np.float32),
        scheme="ibug68",
        transforms=IDENTITY,
        status=np.zeros(2, np.uint8),
        onset=0,
        apex=1,
        wide=np.full((2, 64, 64, 3), 120, np.uint8),
        wide_transforms=IDENTITY,
    )


def make_thermal_pair(quality):
    overlay = np.zeros((40, 40, 3), np.uint8)
    return ThermalPair(np.zeros((2, 84, 80)), np.zeros((2, 4, 2)), IDENTITY, overlay, quality)


def add_faces(dataset, samples):
    write_shard(
        dataset.folder / "faces/0.h5", "faces", ((row["sample"], make_clip()) for row in samples)
    )


def add_scores(run):
    """The predicted class gets from 0.5 in the first row up to nearly 1 in the last."""
    rows = read_tsv(run.folder / "predictions.tsv")
    classes = sorted({row["label"] for row in rows})
    for index, row in enumerate(rows):
        confidence = 0.5 + index / len(rows) / 2
        row |= {f"score_{name}": (1 - confidence) / (len(classes) - 1) for name in classes}
        row[f"score_{row['predicted']}"] = confidence
    write_tsv(run.folder / "predictions.tsv", [*rows[0]], rows)


def make_fold_summary(best_epoch):
    """Make a fold summary whose validation loss is minimal at ``best_epoch``."""
    curve = [
        {"epoch": epoch, "loss": 2 / epoch, "validation_loss": 1 + (epoch - best_epoch) ** 2 / 50}
        | {"validation_accuracy": 0.7 - (epoch - best_epoch) ** 2 / 200}
        for epoch in range(1, 12)
    ]
    return {"curve": curve, "chosen": {"epoch": best_epoch}}


def _add_synthetic_dataset(study):
    """Every method is wrong on s007/3, and ``good`` on no other sample."""
    samples = make_balanced_samples(20, SPECIAL_LABELS, **{"<u>": ["<s>", "</script>"]})
    samples = [
        row | {"quality": 1 - index / 200, "fitted": 2, "path": "wall.png"}
        for index, row in enumerate(samples)
    ]
    notes = ["A <em> note.", "Paths are read from /home/me/faces."]
    attributes = {"columns": ["<u>"], "notes": notes, "not_run": {"far": "needs <q>"}}
    dataset = add_dataset(study, "own", samples, shards=["0"], synthetic=True, **attributes)
    excluded = [{"sample": "s000/0", "path": "wall.png", "reason": "no face", "stage": "faces"}]
    write_tsv(dataset.folder / "excluded.tsv", [*excluded[0]], excluded)
    add_faces(dataset, samples[1:])
    pairs = [("s001/0", make_thermal_pair(0.9)), ("s002/0", make_thermal_pair(0.2))]
    write_shard(dataset.folder / "thermal/0.h5", "thermal", pairs)
    good = predict_correctly_if(samples[1:], lambda _, row: row["sample"] != "s007/3")
    for protocol in ("subject10", "loo"):
        folds = {"0": make_fold_summary(3), "1": make_fold_summary(6), "2": make_fold_summary(6)}
        add_scores(run := add_run(study, "own", "good", good, protocol, folds))
        run.descriptors = ["shape", "heat"]
        for name, accuracy, descriptor in (("bad", 0.4, "shape"), (LONG_METHOD_NAME, 0.6, "heat")):
            predictions = predict_with_accuracy(samples[1:], accuracy, len(name)) | {
                "s007/3": good["s007/3"]
            }
            add_run(study, "own", name, predictions, protocol).descriptors = [descriptor]


def _add_leaky_dataset(study):
    samples = [row | {"subject": ""} for row in make_balanced_samples(30)]
    dataset = add_dataset(study, "wild", samples, ["s029/5"], shards=["0"], aligner="cropped")
    add_faces(dataset, samples[:-1])
    leaks = [
        {"kind": "near copy", "sample": one, "other_dataset": "wild", "other_sample": other}
        for one, other in (("s010/0", "s000/0"), ("s000/1", "s010/1"))
    ]
    write_tsv(dataset.folder / "leaks.tsv", LEAK_COLUMNS.split(), leaks)
    tested, leaked = samples[60:-1], ["s010/0", "s010/1"]
    add_scores(
        add_run(
            study, "wild", "good", predict_with_accuracy(tested, 0.7), "official", leaked=leaked
        )
    )
    add_run(
        study, "wild", "theirs", predict_with_accuracy(tested, 0.6), "official"
    ).elsewhere = True


def write_pages(root, raw_directory):
    """Write the study's results. The empty ``raw_directory`` receives its one raw file."""
    study = make_study(root)
    _add_synthetic_dataset(study)
    _add_leaky_dataset(study)
    add_dataset(study, "broken", make_balanced_samples(1), stopped="No face in <most> samples.")
    attributes = {
        "summary": '"><script>',
        "citation": "Doe 2020",
        "fuses": ["bad", LONG_METHOD_NAME],
    }
    study.methods["good"] = attributes
    study.display_names["wild"] = "Faces in the <i>wild, gathered from all over the web, edition 2"
    study.config |= {"name": "<script>", "methods": None, "shard_size": 5, "cascade_data": {"a": 1}}
    study.timings.append({"stage": "align", "dataset": "own", "cpu_seconds": 12.34, "peak_mb": 99})
    Image.new("RGB", (64, 48), "red").save(raw_directory / "wall.png")
    write_summary(study)
    for run in study.runs:
        write_confusion(run.predictions, run.folder, run.method, False, False)
    used = UsedComponents(
        MODALITIES, {"shape": "radius = 3"}, {"good": "alpha = 0.5"}, {"own": str(raw_directory)}
    )
    write_report(study, used)
    return study
