"""Write a cascade, a CNN, and the names that a model's `about` may hold. See README.md."""

import json
import tempfile
from pathlib import Path

import cv2
import numpy as np

from ferbench.config import Config, Crop, Thermal
from ferbench.datasets.simulator import render
from ferbench.faces.aligners.cascade import learning
from ferbench.faces.aligners.cascade.model import descend, read_cascade, write_cascade
from ferbench.faces.schemes import IBUG
from ferbench.io import store
from ferbench.io.feature_store import write_features
from ferbench.models.calibration import probabilities
from ferbench.models.networks.epochs import fit_network
from ferbench.models.networks.samples import Samples
from ferbench.models.persist import write_estimator
from ferbench.registry.builtin import aligners
from ferbench.registry.catalogue import Registry

OUTPUT_DIRECTORY = Path(__file__).parent
REGISTRY = Registry.of(Config())
LABELS = ["anger", "happiness", "surprise"]
TAKES = [render.sequence(5, i, LABELS[i % 3], frames=1, thermal=False) for i in range(6)]
IMAGES = [cv2.cvtColor(take.frames[0], cv2.COLOR_RGB2GRAY) for take in TAKES]


def write_small_cascade() -> None:
    learning.CELLS, learning.AXES, learning.EXAMPLES, learning.VARIANTS = (11.0, 6.0), 1, 200, 2
    faces = [(image, take.landmarks[0]) for image, take in zip(IMAGES, TAKES, strict=True)]
    path = OUTPUT_DIRECTORY / "cascade.h5"
    write_cascade(path, learning.learn_cascade(faces, IBUG, 0), {"faces": 6, "seed": 0}, {})
    cascade = read_cascade(path)
    start = cascade.face.shape.parameters(TAKES[0].landmarks)[0]
    fitted = descend(cascade.face, cascade.stages, IMAGES[0], start)
    np.savez_compressed(path.with_suffix(".npz"), image=IMAGES[0], start=start, expected=fitted)


def write_cnn(directory: Path) -> None:
    rows = np.array([cv2.resize(image, (32, 32)).ravel() for image in IMAGES])
    ids, path = [*"abcdef"], directory / "pixels.h5"
    about = {"descriptor": "pixels", "parameters": {}, "code_digest": ""}
    write_features(path, about, zip(ids, rows, strict=True))
    samples = Samples(path, (1, 32, 32, 1), LABELS, ids, ids, np.arange(6) % 3)
    network = REGISTRY.methods["cnn"].changed(settings={"width": 2, "epochs": 3}).item
    estimator = fit_network(network, samples, samples, directory, 0)
    with store.create(OUTPUT_DIRECTORY / "cnn.h5", "model") as file:
        write_estimator(file.create_group("estimator"), estimator)
        file["features"], file["probabilities"] = rows, probabilities(estimator, rows, 1.0)


def write_names() -> None:
    names = {
        "descriptors": {
            name: [*entry.item.settings] for name, entry in REGISTRY.descriptors.items()
        },
        "aligners": [aligner.name for aligner in aligners.ALIGNERS],
        "crop": [*Crop.model_fields],
        "thermal": [*Thermal.model_fields],
    }
    (OUTPUT_DIRECTORY / "names.json").write_text(json.dumps(names) + "\n")


if __name__ == "__main__":
    write_names()
    write_small_cascade()
    with tempfile.TemporaryDirectory() as name:
        write_cnn(Path(name))
