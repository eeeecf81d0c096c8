"""Model files trained on a few simulated faces, without running the workflow."""

import importlib.metadata
import json
from functools import cache

import numpy as np

from ferbench.datasets.simulator import render
from ferbench.descriptors.extraction import compute_descriptor
from ferbench.faces.align import align_frames, make_aligner
from ferbench.io import store
from ferbench.models.serialization.estimators import write_estimator
from ferbench.models.svm.rbf import RbfSvm
from ferbench.predictor import Model
from ferbench.registry.builtin.baselines import GEOMETRY
from ferbench.registry.builtin.zhao import GABOR, LBP_TOP

CLASSES = ["anger", "happiness", "surprise"]
# Each value is (descriptor, clip kind, maximum frame count).
MODEL_KINDS = {
    "still": (GABOR, "any", 1),
    "motion": (LBP_TOP, "rising", 8),
    "searched": (LBP_TOP, "any", 8),
    "shape": (GEOMETRY, "rising", 8),
    "speech": (LBP_TOP, "speech", 8),
}


@cache
def render_recording(subject_index, label, frame_count=8, shape="rise"):
    """Return cached RGB frames of a simulated face, uint8 of shape (frame_count, 160, 160, 3)."""
    options = {"size": (160, 160), "thermal": False, "illumination": "front", "glasses": False}
    options |= {"intensity": 1.0, "overlap": 0.0}
    return render.sequence(
        2, subject_index, label, frames=frame_count, shape=shape, **options
    ).frames


@cache
def _align_training_clips(shape):
    aligner, apex = make_aligner("mesh"), "none" if shape == "speech" else "last"
    recordings = [
        render_recording(subject_index, label, shape=shape)
        for subject_index in range(3)
        for label in CLASSES
    ]
    return [
        align_frames(frames, aligner, onset=0, apex=apex, channels="rgb") for frames in recordings
    ]


def train_model(directory, kind):
    """Train on subjects 0 to 2, write `directory`/`kind`.h5 and return it as a `Model`.

    `kind` is a key of `MODEL_KINDS`.
    """
    descriptor, clip_kind, max_frame_count = MODEL_KINDS[kind]
    clips = _align_training_clips("speech" if clip_kind == "speech" else "rise")
    features = np.array([compute_descriptor(descriptor, "", clip) for clip in clips])
    block = {"descriptor": descriptor.name, "settings": dict(descriptor.settings)}
    block |= {"plugin_code": "", "piece": [0, 1, 1], "width": features.shape[1]}
    metadata = {"dataset": "drawn", "synthetic": True, "thermal": {}, "method": kind, "samples": 9}
    metadata |= {
        "classes": CLASSES,
        "clips": clip_kind,
        "longest": max_frame_count,
        "blocks": [block],
    }
    metadata |= {"aligner": "mesh", "crop": {}, "imported": [], "sharpness": 3.0}
    metadata["ferbench"] = importlib.metadata.version("ferbench")
    with store.create_file(directory / f"{kind}.h5", "model") as file:
        file.attrs["about"] = json.dumps(metadata)
        write_estimator(file.create_group("estimator"), RbfSvm().fit(features, np.arange(9) % 3))
    return Model(directory / f"{kind}.h5")


class ModelCache(dict):
    """Models keyed by kind, each trained on first access."""

    def __init__(self, directory):
        self.directory = directory

    def __missing__(self, kind):
        return self.setdefault(kind, train_model(self.directory, kind))
