"""Which results an edit to ferbench's or a plugin's code invalidates."""

import json
import os
import shutil
import sys

import pytest

from ferbench import FerbenchError
from ferbench.assets import PACKAGE, asset
from ferbench.io.feature_store import read_features
from ferbench.predictor import Model
from support.small_study import filter_by_prefix
from support.workflow_helpers import run_command, run_workflow, write_grating_dataset

PLUGIN = """
import functools

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from ferbench import Descriptor, Method
from ferbench.descriptors import gabor_histogram
from neighbour import weight


@functools.singledispatch
def pooled(values, pool):
    return values


@pooled.register
def _(values: np.ndarray, pool):
    return pool(values.reshape(5, -1), axis=0)


def mine(clip, pool):
    return weight() * pooled(gabor_histogram(clip.face), pool)


MINE = Descriptor("mine", mine, settings={"pool": np.std})
NEAREST = Method("nearest", ["mine"], KNeighborsClassifier(), {"n_neighbors": np.arange(1, 3)})
"""

FINGERPRINT_SCRIPT = """
import json, sys
from ferbench.core.config import parse_config
from ferbench.pipeline.study.study import Study
study = Study(parse_config(json.loads(sys.argv[1])))
study.target("all")
print(json.dumps({name: job.fingerprint for name, job in study.graph.jobs.items()}))
"""
WATCHED_JOBS = {
    "faces": "align/d/0",
    "gabor": "fill_store/d/gabor",
    "lbp": "fill_store/d/lbp",
    "mine": "fill_store/d/mine",
    "gabor models": "train/d/subject10/gabor/1of1",
}


@pytest.fixture(scope="module")
def planner(tmp_path_factory):
    """A project with a copy of the package, its fingerprint function and initial fingerprints."""
    directory = tmp_path_factory.mktemp("code")
    shutil.copytree(PACKAGE, directory / "src/ferbench", ignore=lambda *_: ["__pycache__"])
    for name in ("config", "envs"):
        shutil.copytree(asset(name), directory / name)
    (directory / "mine.py").write_text(PLUGIN)
    (directory / "neighbour.py").write_text("def weight():\n    return 1\n")
    data = str(write_grating_dataset(directory / "raw", subject_count=2))
    config = {"data": data, "name": "d", "aligner": "none", "plugins": ["mine.py"]}
    environment = os.environ | {"PYTHONPATH": str(directory / "src")}

    def compute_fingerprints():
        return json.loads(
            run_command(
                [sys.executable, "-B", "-c", FINGERPRINT_SCRIPT, json.dumps(config)],
                directory,
                env=environment,
            )
        )

    return directory, compute_fingerprints, compute_fingerprints()


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("src/ferbench/descriptors/gabor.py", "TIE = ", '"""So."""\n# so\nTIE  = ', set()),
        (
            "src/ferbench/descriptors/gabor.py",
            "TIE = ",
            "TIE = 2 * ",
            {"gabor", "mine", "gabor models"},
        ),
        (
            "src/ferbench/models/svm/smo.py",
            "TOLERANCE = ",
            "TOLERANCE = 2 * ",
            {"gabor models"},
        ),
        ("src/ferbench/faces/cascade/__init__.py", "class ", "X = 1\nclass ", set()),
        ("mine.py", "axis=0", "axis=1", {"mine"}),
        ("neighbour.py", "return 1", "return 2", {"mine"}),
    ],
)
def test_code_edit_changes_only_the_fingerprints_of_dependent_jobs(
    planner, file, old, new, changed
):
    directory, compute_fingerprints, before = planner
    text = (directory / file).read_text()
    assert old in text
    (directory / file).write_text(text.replace(old, new, 1))
    try:
        after = compute_fingerprints()
    finally:
        (directory / file).write_text(text)
    assert {name for name, job in WATCHED_JOBS.items() if before[job] != after[job]} == changed


@pytest.mark.slow
def test_plugin_objects_work_in_a_variant_and_its_stored_model(planner):
    directory = planner[0]
    variants = {"weighted": {"base": "nearest", "settings": {"weights": "distance"}}}
    config = {"data": "raw", "name": "d", "aligner": "none", "plugins": "mine.py"}
    run_workflow(directory, "models", **config, variants=variants, methods="weighted")
    model = Model(directory / "results/d/models/weighted.h5", plugins=[directory / "mine.py"])
    assert model.predict(directory / "raw/p0/take2").label == "sadness"


IMPORT_ROUTES_PLUGIN = """
import importlib
import runpy
import sys
from pathlib import Path

from sklearn.neighbors import NearestCentroid

import package.part
from ferbench import Descriptor, Method

HERE = Path(__file__).parent
STEPS = []


def step(function):
    STEPS.append(function)


@step
def first():
    return 1


def routes(clip):
    sys.path.insert(0, str(HERE / "elsewhere"))
    import on_path

    return [
        STEPS[0](),
        package.VALUE,
        importlib.import_module("by_name").VALUE,
        on_path.VALUE,
        runpy.run_path(str(HERE / "script.py"))["VALUE"],
        int((HERE / "weights.txt").read_text()),
        clip.face.mean(),
    ]


ROUTES = Descriptor("routes", routes, files=[HERE / "weights.txt"])
MINE = Method("mine", ["routes"], NearestCentroid())
"""
IMPORTED_FILES = ("package/__init__.py", "by_name.py", "elsewhere/on_path.py", "script.py")


@pytest.mark.slow
def test_edit_is_detected_for_every_import_mechanism(study):
    study.plugin.write_text(IMPORT_ROUTES_PLUGIN)
    (study.directory / "weights.txt").write_text("1")
    for name in (*IMPORTED_FILES, "package/part.py"):
        (study.directory / name).parent.mkdir(exist_ok=True)
        (study.directory / name).write_text("VALUE = 1\n")
    study.run("features", methods="mine")
    (study.directory / "by_name.py").write_text("# A remark\nVALUE = 1\n")
    assert study.dry_run("features") == set()
    for edit_count, name in enumerate(("mine.py", *IMPORTED_FILES, "weights.txt"), 1):
        file = study.directory / name
        file.write_text(file.read_text().replace("1", "2"))
        assert not filter_by_prefix(study.run("features"), "align")
        features = read_features(study.results / "d/features/routes.h5")[1]
        assert features[:, :6].tolist() == [[2] * edit_count + [1] * (6 - edit_count)] * 12

    study.run("models")
    (study.directory / "script.py").write_text("VALUE = 3\n")
    with pytest.raises(FerbenchError, match=r"script\.py has changed"):
        Model(study.results / "d/models/mine.h5", plugins=[study.plugin])
    (study.directory / "weights.txt").unlink()
    assert "weights.txt, which cannot be read" in study.run_rejected()
