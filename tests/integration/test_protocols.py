"""Protocols run through the workflow, on feature files with controlled content."""

import h5py
import numpy as np
import pytest

from ferbench import FerbenchError
from ferbench.evaluation.fold_model import load_fold_model
from ferbench.io.feature_files import read_feature_file
from ferbench.io.files import read_tsv
from support.workflow_helpers import (
    read_rows,
    read_summary,
    run_workflow,
    write_grating_dataset,
    write_rows,
)


def save_features(path, rows, vectors):
    np.savez(path, sample=[row["path"] for row in rows], features=vectors)


def test_identity_features_score_chance_by_subject_and_high_by_sample(tmp_path):
    rng = np.random.default_rng(0)
    manifest = write_grating_dataset(tmp_path / "raw", subject_count=24, labels="abcdef")
    # Each subject has one label and 3 to 6 clips, and the features encode only identity.
    rows = [
        row | {"label": ["anger", "fear", "sadness"][int(row["subject"][1:]) % 3]}
        for row in read_rows(manifest)
        if int(row["path"][-1]) < 3 + int(row["subject"][1:]) % 4
    ]
    write_rows(manifest, rows)
    identities = rng.normal(size=(24, 200))
    vectors = [identities[int(row["subject"][1:])] + rng.normal(0, 0.1, 200) for row in rows]
    save_features(tmp_path / "identity.npz", rows, vectors)
    features = {"identity": "identity.npz"}
    config = {"data": manifest, "name": "d", "aligner": "none", "methods": ["identity"]}
    output = run_workflow(
        tmp_path, **config, features=features, protocols=["subject10", "sample10"]
    )

    disjoint, shared = (
        read_summary(tmp_path)["d", name, "identity"] for name in ("subject10", "sample10")
    )
    assert float(disjoint["ci_low"]) < 1 / 3
    assert float(disjoint["accuracy"]) < 0.5
    assert float(shared["accuracy"]) > 0.95
    assert (disjoint["shares_subjects"], shared["shares_subjects"]) == ("false", "true")
    assert "shares subjects" in output
    folds = read_tsv(tmp_path / "results/d/subject10/folds.tsv")
    assert len({(row["subject"], row["fold"]) for row in folds}) == 24


def read_stored_arrays(path):
    arrays = {}
    with h5py.File(path) as file:
        file.visititems(
            lambda key, item: arrays.update(
                {key: item[()].tolist()} if isinstance(item, h5py.Dataset) else {}
            )
        )
        return arrays, file["estimator"].attrs["estimator"]


@pytest.mark.slow
def test_held_out_features_and_labels_do_not_affect_the_fold_model(tmp_path):
    rng = np.random.default_rng(0)
    manifest = write_grating_dataset(tmp_path / "raw", subject_count=4)
    rows = [row | {"fold": row["subject"]} for row in read_rows(manifest)]
    vectors = rng.normal(size=(12, 20))
    models = []
    for _ in range(2):
        write_rows(manifest, rows)
        save_features(tmp_path / "f.npz", rows, vectors)
        run_workflow(
            tmp_path,
            data=manifest,
            name="d",
            aligner="none",
            features={"f": "f.npz"},
            methods="f",
            protocols="given",
        )
        models.append(
            [
                read_stored_arrays(tmp_path / f"results/d/given/f/models/fold-{fold}.h5")
                for fold in (0, 1)
            ]
        )
        vectors[:3] *= 100
        rows[0]["label"], rows[1]["label"] = "boredom", "sadness"
    assert models[0][0] == models[1][0]
    assert models[0][1] != models[1][1]


@pytest.mark.slow
def test_cross_dataset_repeated_and_leave_one_out_protocols(tmp_path):
    datasets = {
        "a": write_grating_dataset(tmp_path / "a", subject_count=4),
        "same": write_grating_dataset(tmp_path / "same", subject_count=3, seed=1),
        "other": write_grating_dataset(
            tmp_path / "other", 2, ("anger", "fear", "awe"), 2, prefix="q"
        ),
    }
    output = run_workflow(
        tmp_path, datasets=datasets, aligner="none", methods="gabor", protocols="from_a"
    )
    assert "without awe, sadness, 2 of 6 samples are not tested" in " ".join(output.split())
    assert set(read_summary(tmp_path)) == {
        ("same", "from_a", "gabor"),
        ("other", "from_a", "gabor"),
    }
    predictions = read_tsv(tmp_path / "results/other/from_a/gabor/predictions.tsv")
    assert [(row["label"], row["predicted"]) for row in predictions] == [
        ("anger",) * 2,
        ("fear",) * 2,
    ] * 2
    folds = read_tsv(tmp_path / "results/same/from_a/folds.tsv")
    for row in folds:
        model = load_fold_model(
            tmp_path / f"results/same/from_a/gabor/models/fold-{row['fold']}.h5"
        )
        subjects = {sample.split("/")[0] for sample in model.training_samples}
        assert subjects == {"p0", "p1", "p2", "p3"} - {row["subject"]}
    assert len(folds) == 9

    protocols = ["subject10", "loso", "loo"]
    run_workflow(
        tmp_path,
        datasets={"a": datasets["a"]},
        aligner="none",
        methods="gabor",
        protocols=protocols,
        repeats=2,
    )
    assert {key[1] for key in read_summary(tmp_path)} == {*protocols, "subject10_seed1"}
    assert len(list(tmp_path.glob("results/a/loo/gabor/models/fold-*.h5"))) == 12


def test_every_feature_file_format_gives_the_same_vectors(tmp_path):
    ids, vectors = ["007/a", "é"], np.array([[0.5, -2.0], [3.25, 4.0]])
    (tmp_path / "a.csv").write_text(",sample,Emotion,x,y\n0,007/a,1,0.5,-2\n1,é,2,3.25,4\n")
    (tmp_path / "b.csv").write_text("\ufeffMine\n\nSample;X;Y\n007/a;0,5;-2\n\né;3,25;4\n")
    np.savez(tmp_path / "c.npz", sample=ids, features=vectors)
    np.savez(tmp_path / "d.npz", **dict(zip(ids, vectors, strict=True)))
    with (
        h5py.File(tmp_path / "e.h5", "w") as table_file,
        h5py.File(tmp_path / "f.h5", "w") as keyed_file,
    ):
        table_file.update(sample=ids, features=vectors)
        keyed_file.update(zip(ids, vectors, strict=True))
    files = list(tmp_path.iterdir())
    assert len(files) == 6
    for file in files:
        actual = read_feature_file(file, ids)
        assert [actual[sample].tolist() for sample in ids] == vectors.tolist(), file


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,x\na,1\na,2\n", "'a' occurs 2 times"),
        ("sample,x\na,high\n", "row 2: 'high' under 'x'"),
        ("sample,x\nb,1\n", "none of the dataset's samples"),
    ],
)
def test_invalid_feature_file_is_rejected(tmp_path, text, message):
    (tmp_path / "f.csv").write_text(text)
    with pytest.raises(FerbenchError, match=message):
        read_feature_file(tmp_path / "f.csv", ["a"])
