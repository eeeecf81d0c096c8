"""Run a small study on synthetic faces, and keep its files and predictions. See README.md."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from ferbench.datasets.simulator import demo
from ferbench.io import store
from ferbench.predictor import Model

OUTPUT_DIRECTORY = Path(__file__).resolve().parent
METHODS = ["gabor", "kernel_fusion", "svm_thermal", "pipeline", "subclass", "softmax"]
CONFIG = {
    "datasets": {"faces": {"path": "data/manifest.csv"}},
    "plugins": ["lab.py"],
    "protocols": ["loso"],
    "methods": METHODS,
    "descriptors": {
        "gabor": {"scales": 1, "blocks": [2, 2]},
        "lbp": {"blocks": [2, 2]},
        "lbp_top": {"blocks": [2, 2]},
    },
}


def run_study(directory: Path) -> Path:
    demo.BASIC, demo.FRAMES = ("anger", "happiness", "surprise"), 8
    demo.write_demo(directory / "data", seed=0, people=3)
    shutil.copy(OUTPUT_DIRECTORY / "lab.py", directory)
    (directory / "study.yaml").write_text(json.dumps(CONFIG))
    targets = ["models", "results/faces/loso/gabor/predictions.tsv"]
    command = [Path(sys.executable).with_name("ferbench"), "run", *targets, "--cores", "1"]
    subprocess.run([*command, "--configfile", "study.yaml"], cwd=directory, check=True)
    return directory / "results/faces"


def copy_results(results: Path) -> None:
    names = ["features/gabor.h5", "loso/gabor/models/fold-0.h5", "loso/gabor/predictions.tsv"]
    for name in [*names, *(f"models/{method}.h5" for method in METHODS)]:
        (OUTPUT_DIRECTORY / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(results / name, OUTPUT_DIRECTORY / name)


def write_shards(results: Path) -> dict:
    """Keep the first record of each shard, and return the sum or the value of each field."""
    expected = {}
    for kind in ("faces", "thermal"):
        with store.open_shard(min((results / kind).glob("*.h5"))) as records:
            sample, record = next(iter(records.items()))
            store.write_shard(OUTPUT_DIRECTORY / f"{kind}.h5", kind, [(sample, record)])
            values = {name: getattr(record, name) for name in record.__dataclass_fields__}
        expected[kind] = {
            name: value.sum(dtype=float) if isinstance(value, np.ndarray) else value
            for name, value in values.items()
        }
    return expected


def copy_recording(data: Path) -> None:
    shutil.copytree(data / "S01/happiness", OUTPUT_DIRECTORY / "recording", dirs_exist_ok=True)
    np.save(OUTPUT_DIRECTORY / "thermal.npy", np.load(data / "thermal/S01/happiness.npy")[[0, -1]])


def write_predictions() -> dict:
    """Keep each model's features of the recording, and return its probabilities."""
    recording, thermal_path = OUTPUT_DIRECTORY / "recording", OUTPUT_DIRECTORY / "thermal.npy"
    columns = {"thermal_path": str(thermal_path), "thermal_onset": "0", "thermal_apex": "last"}
    expected, features = {}, {}
    for method in METHODS:
        path = OUTPUT_DIRECTORY / f"models/{method}.h5"
        model = Model(path, [OUTPUT_DIRECTORY / "lab.py"], trusted=["ferbench.models"])
        prediction = model.predict(recording, 0, "last", **columns)
        expected[method], features[method] = prediction.probabilities, prediction.features
    np.savez_compressed(OUTPUT_DIRECTORY / "recording_features.npz", **features)
    return expected


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        results = run_study(Path(name))
        copy_results(results)
        copy_recording(Path(name, "data"))
        expected = write_shards(results) | {"models": write_predictions()}
    (OUTPUT_DIRECTORY / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
