"""Fit a method for a batch of folds, store each model, and predict each test fold."""

from ferbench.core.declarations import Method
from ferbench.evaluation.calibration import estimate_sharpness
from ferbench.evaluation.fold_model import write_fold_model
from ferbench.evaluation.training import make_validation_split, select_trainable_rows, train_method
from ferbench.io.files import read_json, write_json
from ferbench.models.calibration import predict_probabilities
from ferbench.models.fitting import summarize_estimator
from ferbench.pipeline.job import Job
from ferbench.pipeline.stages._features import open_table
from ferbench.registry.plugins import restore_declaration


def main(job: Job) -> None:
    method, split = (
        restore_declaration(Method, job.args["declaration"]),
        read_json(job.input["split"][0]),
    )
    # One table, or two where the training set is another dataset.
    tables = [
        open_table(job, method, job.args[s], split[s]) for s in ("test", "training") if s in split
    ]
    test, source = tables[0], tables[-1]
    batch, batches = map(int, job.wildcards["batch"].split("of"))
    folds = [*enumerate(split["folds"])][batch - 1 :: batches]

    usable, seed = select_trainable_rows(method, source), job.args["seed"]
    scores: dict[str, dict[str, float]] = {}
    summaries = {}
    for number, fold in job.progress(folds, len(folds), "folds"):
        held_out = [row for row in test.rows if row.fold == fold and test.has_any_descriptor(row)]
        if not held_out:
            continue
        rows = [row for row in usable if row.fold != fold]
        model, features = train_method(method, source, rows, seed, job.work / f"fold-{number}")
        path = job.output["batch"] / f"fold-{number}.h5"
        write_fold_model(path, model, fold, source, rows, features)
        del features
        # What gives probabilities of its own, or a sharpness, is judged by those.
        known = hasattr(model.estimator, "predict_proba") or getattr(
            model.estimator, "sharpness_", None
        )
        inner = [] if known else [make_validation_split(rows, seed)]
        sharp = (
            estimate_sharpness(method, model, source, rows, [f for f in inner if len(f[1])], seed)
            or 1
        )
        held_out = [
            row for row in held_out if model.allows_missing or test.has_all_descriptors(row)
        ]
        for start in range(0, len(held_out), step := test.prediction_batch_size):
            some = held_out[start : start + step]
            chances = predict_probabilities(model.estimator, test.features(some), sharp).tolist()
            for row, own in zip(some, chances, strict=True):
                scores[row.sample] = dict(zip(model.classes, own, strict=True))
        summaries[fold] = report = summarize_estimator(model.estimator)
        report["training_samples"] = len(rows) - report.get("validation_samples", 0)
        del model
    write_json(job.output["batch"] / "batch.json", {"scores": scores, "folds": summaries}, None)
