"""A received model file calls only allowlisted code, and ordinary estimators need no option."""

import inspect
import io
import json
import operator
import shutil
import sys
import zipfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cv2
import h5py
import numpy as np
import pytest
import skops.io
from scipy import special, stats
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import dump_svmlight_file
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_classif, mutual_info_classif
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import f1_score, make_scorer
from sklearn.metrics.pairwise import chi2_kernel
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, RepeatedStratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.utils import all_estimators, get_tags
from typer.testing import CliRunner

from ferbench import FerbenchError
from ferbench.cli import app
from ferbench.io.feature_store import read_features
from ferbench.models.hub_trust import check_hub_model
from ferbench.models.serialization.estimators import read_estimator, write_estimator
from ferbench.models.svm.rbf import RbfSvm
from ferbench.predictor import Model
from support.stored_files import FORMATS_DIRECTORY
from support.workflow_helpers import make_grating

pytestmark = pytest.mark.filterwarnings("ignore")

FORMAT_1 = FORMATS_DIRECTORY / "1"
FEATURES = read_features(FORMAT_1 / "features/gabor.h5")[1]
LABELS = np.arange(9) % 3
IMAGE = make_grating(1.2, [0, 0, 2, 1])
Y = np.arange(45) % 3
X = np.random.default_rng(0).random((45, 4)) + 0.3 * Y[:, None]


@pytest.fixture
def model_path(tmp_path):
    return Path(shutil.copy(FORMAT_1 / "models/gabor.h5", tmp_path))


def replace_estimator(model_path, estimator):
    with h5py.File(model_path, "r+") as file:
        del file["estimator"]
        write_estimator(file.create_group("estimator"), estimator)


def replace_schema(model_path, estimator, edit_schema):
    """Store `estimator` with a skops schema that `edit_schema` has modified in place."""
    replace_estimator(model_path, estimator)
    output = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(skops.io.dumps(estimator))) as source,
        zipfile.ZipFile(output, "w") as target,
    ):
        schema = json.loads(source.read("schema.json"))
        edit_schema(schema)
        target.writestr("schema.json", json.dumps(schema))
        for name in set(source.namelist()) - {"schema.json"}:
            target.writestr(name, source.read(name))
    with h5py.File(model_path, "r+") as file:
        del file["estimator/array1"]
        file["estimator/array1"] = np.frombuffer(output.getvalue(), np.uint8)


def update_about(model_path, **changes):
    model = Model(model_path)
    replace_estimator(model_path, model.estimator)
    with h5py.File(model_path, "r+") as file:
        file.attrs.update(about=json.dumps(model.about | changes), format_version=2)


def make_function_pipeline(function, **arguments):
    classifier = DummyClassifier().fit(FEATURES, LABELS)
    return make_pipeline(FunctionTransformer(function, kw_args=arguments), classifier)


def run_predict(model_path, *options):
    cv2.imwrite(image_path := str(model_path.with_name("face.png")), IMAGE)
    return CliRunner().invoke(app, ["predict", str(model_path), image_path, *options])


def test_a_function_that_writes_files_runs_only_with_the_suggested_option(model_path, tmp_path):
    marker = tmp_path / "marker"
    marker.write_text("original")
    replace_estimator(model_path, make_function_pipeline(dump_svmlight_file, y=[0], f=str(marker)))
    name = f"{dump_svmlight_file.__module__}.dump_svmlight_file"
    assert f"--trust {name} " in str(run_predict(model_path).exception)
    assert marker.read_text() == "original"
    run_predict(model_path, "--trust", name)
    assert marker.read_text() != "original"


@pytest.mark.parametrize(
    ("value", "expected_name"),
    [
        (np.save, "numpy.save"),
        (np.ndarray, "numpy.ndarray"),
        (map, "builtins.map"),
        (partial(dump_svmlight_file, y=[0]), "dump_svmlight_file"),
        (operator.methodcaller("tofile", "marker"), "operator.methodcaller"),
        (StandardScaler().fit, "StandardScaler.fit"),
        (StandardScaler, "StandardScaler"),
        (CountVectorizer(input="filename"), "CountVectorizer"),
        (stats.loguniform(1, 2), "rv_continuous_frozen"),
        ({"nested": [np.array([np.load], object)]}, "numpy.load"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unlisted_value_is_refused_by_name(model_path, value, expected_name):
    replace_estimator(model_path, make_function_pipeline(value))
    with pytest.raises(FerbenchError, match=rf"--trust \S*{expected_name} "):
        Model(model_path)


@pytest.mark.parametrize(
    ("loader", "module", "name"),
    [
        ("ConstructorFromReduceNode", "sklearn.svm._classes", "SVC"),
        ("ObjectNode", "sklearn.callback._scoring_monitor", "ScoringMonitor"),
        ("ObjectNode", "sklearn.pipeline", "Parallel"),
        ("ObjectNode", "sklearn.svm.tests.test_svm", "SVC"),
        ("ObjectNode", "ferbench.models.networks.samples", "Samples"),
        ("FutureNode", "builtins", "list"),
    ],
)
def test_a_name_is_allowed_only_for_its_listed_use(model_path, loader, module, name):
    fields = {"__loader__": loader, "__module__": module, "__class__": name}
    replace_schema(model_path, DummyClassifier(), lambda schema: schema.update(fields))
    with pytest.raises(FerbenchError, match=f"{name}, which is not trusted"):
        Model(model_path)
    assert "sklearn.svm.tests.test_svm" not in sys.modules


def test_a_plugin_is_trusted_for_its_definitions_but_not_its_imports(model_path, tmp_path):
    plugin = tmp_path / "halving.py"
    plugin.write_text(
        "from numpy import save\nfrom ferbench import Method\n"
        "def halve(X): return X / 2\nMETHOD = Method('halving', ['gabor'], None)\n"
    )

    def store_function(name):
        def edit_schema(schema):
            node = schema["content"]["content"]["func"]
            node.update(__module__="ferbench_plugin_halving", __class__=name)

        replace_schema(model_path, FunctionTransformer(np.log1p), edit_schema)

    store_function("halve")
    with pytest.raises(FerbenchError, match=r"--plugin halving\.py"):
        Model(model_path)
    assert Model(model_path, plugins=[plugin]).estimator.func(4) == 2
    store_function("save")
    with pytest.raises(FerbenchError, match="save, which is not trusted"):
        Model(model_path, plugins=[plugin])


def make_stacking(method_names):
    stacking = StackingClassifier([("base", DummyClassifier())], cv=3).fit(FEATURES, LABELS)
    stacking.stack_method_ = method_names
    return stacking


@pytest.mark.parametrize(
    "estimator",
    [
        make_stacking(["tofile"]),
        make_stacking(np.array(["tofile"])),
        FixedThresholdClassifier(DummyClassifier(), response_method="tofile"),
    ],
    ids=["list", "array", "response_method"],
)
def test_a_method_name_stored_as_text_must_be_a_prediction_method(model_path, estimator):
    replace_estimator(model_path, estimator)
    with pytest.raises(FerbenchError, match="must name a prediction method"):
        Model(model_path)


def reuse_id(schema):
    attributes = schema["content"]["content"]
    attributes["stack_method_"]["__id__"] = attributes["estimators"]["__id__"]


def store_state_as_json(schema):
    schema["content"] = {"__loader__": "JsonNode", "__module__": "builtins", "__class__": "str"}
    schema["content"]["content"] = json.dumps({"stack_method_": ["tofile"]})


def store_state_as_list(schema):
    schema["content"] = schema["content"]["content"]["estimators"]


def compute_keys(schema):
    key_type = {"__loader__": "FunctionNode", "__module__": "builtins", "__class__": "max"}
    schema["content"]["key_types"]["content"][0] = key_type


@pytest.mark.parametrize(
    ("edit_schema", "expected_message"),
    [
        (reuse_id, "share the id"),
        (store_state_as_json, "must hold a scalar"),
        (store_state_as_list, "must be a dict"),
        (compute_keys, "keys of a dict must be scalars"),
        (lambda schema: schema.update(protocol=0), "protocol must be >= 2"),
    ],
)
def test_a_schema_that_skops_does_not_write_is_refused(model_path, edit_schema, expected_message):
    replace_schema(model_path, make_stacking(["predict_proba"]), edit_schema)
    with pytest.raises(FerbenchError, match=expected_message):
        Model(model_path)


def test_an_object_cannot_declare_an_array_interface(model_path):
    estimator = DummyClassifier()
    estimator.__array_interface__ = {}
    replace_estimator(model_path, estimator)
    with pytest.raises(FerbenchError, match="'__array_interface__' is not allowed"):
        Model(model_path)


@pytest.mark.parametrize("attribute", ["predict", "__array_interface__"])
def test_a_builtin_estimator_accepts_only_fitted_attributes(model_path, attribute):
    with h5py.File(model_path, "r+") as file:
        tree = json.loads(file["estimator"].attrs["estimator"])
        tree["fitted"][attribute] = None
        file["estimator"].attrs["estimator"] = json.dumps(tree)
    with pytest.raises(FerbenchError, match="is not a fitted attribute"):
        Model(model_path)


def test_a_cache_directory_is_not_used(model_path, tmp_path):
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(FEATURES, LABELS)
    replace_estimator(model_path, pipeline.set_params(memory=str(tmp_path / "cache")))
    Model(model_path).estimator.fit(FEATURES, LABELS)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("storage", ["link", "raw", "virtual"])
def test_data_in_another_file_is_refused(model_path, tmp_path, storage):
    other_path = str(tmp_path / "other.h5")
    with h5py.File(other_path, "w") as file:
        file["data"] = np.zeros(4, np.uint8)
    with h5py.File(model_path, "r+") as file:
        if storage == "link":
            file["estimator/extra"] = h5py.ExternalLink(other_path, "data")
        elif storage == "raw":
            file.create_dataset("estimator/extra", (4,), np.uint8, external=[(other_path, 0, 4)])
        else:
            layout = h5py.VirtualLayout((4,), np.uint8)
            layout[:] = h5py.VirtualSource(other_path, "data", (4,))
            file.create_virtual_dataset("estimator/extra", layout)
    with pytest.raises(FerbenchError, match="'estimator/extra' is a link or has external storage"):
        Model(model_path)


def test_a_path_in_the_import_list_is_not_read_without_a_plugin(model_path, tmp_path):
    (source_path := tmp_path / "private.py").write_text("VALUE = 1")
    update_about(model_path, imported=[["ferbench", str(source_path), "other digest"]])
    assert Model(model_path).predict(IMAGE).label == "sadness"


def test_an_unknown_hub_model_is_not_downloaded(model_path, tmp_path, monkeypatch):
    constants = SimpleNamespace(HF_HUB_CACHE=str(tmp_path))
    monkeypatch.setitem(sys.modules, "huggingface_hub.constants", constants)
    monkeypatch.setattr("ferbench.predictor.find_missing_extra", lambda _: "")
    prepared = []
    monkeypatch.setattr(
        "ferbench.descriptors.embedding.prepare", lambda model, **_: prepared.append(model)
    )
    block = {"descriptor": "embedding", "plugin_code": "", "settings": {"model": "lab/faces"}}
    update_about(model_path, blocks=[block])
    with pytest.raises(FerbenchError, match="'lab/faces', which is not trusted"):
        Model(model_path)
    assert prepared == []
    Model(model_path, trusted=["lab/faces"])
    (tmp_path / "models--lab--faces/snapshots").mkdir(parents=True)
    Model(model_path)
    assert prepared == ["lab/faces"] * 2
    check_hub_model("lab/default", "lab/default", ())
    check_hub_model(str(tmp_path), "lab/default", ())


def test_an_ordinary_pipeline_needs_no_option(model_path):
    steps = FunctionTransformer(np.log1p), SelectKBest(f_classif, k=4), SVC(kernel=chi2_kernel)
    replace_estimator(model_path, pipeline := make_pipeline(*steps).fit(FEATURES, LABELS))
    result = run_predict(model_path, "--json")
    expected = Model(model_path).classes[pipeline.predict(FEATURES[2:3])[0]]
    assert json.loads(result.stdout)[0]["predicted"] == expected


def list_classifiers():
    """Each scikit-learn classifier, and composites with helper objects."""
    for _, cls in all_estimators("classifier"):
        parameters = inspect.signature(cls).parameters
        if "estimator" in parameters:
            yield cls(LogisticRegression())
        elif "estimators" in parameters:
            yield cls([("linear", LogisticRegression())])
        else:
            yield cls()
    linear = LogisticRegression()
    splitter = RepeatedStratifiedKFold(n_splits=2, n_repeats=1)
    scorer = make_scorer(f1_score, average="macro")
    yield GridSearchCV(linear, {"max_iter": range(20, 22)}, cv=splitter, scoring=scorer)
    yield CalibratedClassifierCV(linear, method="isotonic")
    yield KNeighborsClassifier(algorithm="ball_tree", metric="manhattan")
    yield SGDClassifier(loss="log_loss")
    yield HistGradientBoostingClassifier(categorical_features=[0])
    yield make_pipeline(SelectKBest(partial(mutual_info_classif, random_state=0), k=2), linear)
    yield make_pipeline(FunctionTransformer(special.expit), RbfSvm())


@pytest.mark.parametrize("classifier", [*list_classifiers()], ids=lambda item: type(item).__name__)
def test_a_classifier_loads_without_trust_and_keeps_its_predictions(classifier, tmp_path):
    classifier = clone(classifier)
    limits = {"n_estimators": 3, "max_iter": 20}
    classifier.set_params(**{k: v for k, v in limits.items() if k in classifier.get_params()})
    is_multilabel = not get_tags(classifier).target_tags.single_output
    classifier.fit(X, np.column_stack([Y % 2, Y // 2]) if is_multilabel else Y % 2)
    with h5py.File(tmp_path / "estimator.h5", "w") as file:
        write_estimator(file, classifier)
        np.testing.assert_array_equal(read_estimator(file).predict(X), classifier.predict(X))
