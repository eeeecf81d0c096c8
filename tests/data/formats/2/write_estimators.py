"""Fit every built-in estimator on synthetic faces, and keep its probabilities. See README.md."""

import json
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ferbench.config import Config
from ferbench.datasets.simulator import render
from ferbench.descriptors.calling import describe
from ferbench.faces.align import align_frames, make_aligner
from ferbench.io import store
from ferbench.models.calibration import probabilities
from ferbench.models.fitting import fit, unfitted
from ferbench.models.persist import write_estimator
from ferbench.models.svm.rbf import RbfSvm
from ferbench.registry.catalogue import Registry

REGISTRY = Registry.of(Config())
LABELS = ("anger", "happiness", "surprise")
Y = np.arange(12) % 3
FOLDS = [(np.arange(6), np.arange(6, 12)), (np.arange(6, 12), np.arange(6))]
SETTINGS = {
    "gabor": {"scales": 1, "blocks": [2, 2]},
    "lbp": {"blocks": [2, 2]},
    "lbp_top": {"blocks": [2, 2]},
    "lbp_cells": {"blocks": [4, 4]},
    "sift3d": {"patches": 6},
}
WANG = ["head_motion", "thermal"]
APPEARANCE = {"appearance": {"components": 3, "pixels": 200}}
# By case: the method whose estimator is fitted, its descriptors and its parameters.
CASES = {
    "majority": ("majority", ["gabor"], {}),
    "rbf_exact": ("gabor", ["gabor"], {}),
    "rbf_nystroem": ("gabor", ["gabor"], {"solver": "nystroem"}),
    "fusion_exact": ("kernel_fusion", ["lbp", "gabor"], {}),
    "fusion_nystroem": ("kernel_fusion", ["lbp", "gabor"], {"solver": "nystroem"}),
    "sift3d": ("sift3d", ["sift3d"], {"words": 4}),
    "boosted_lbp": ("boosted_lbp", ["lbp_cells"], {"windows": 3}),
    "adalbp": ("adalbp", ["lbp_top"], {}),
    "aam": ("aam_combined", ["appearance_pair"], {"pixels": 200}),
    "bn_feature": ("bn_feature", ["head_motion", "appearance", "thermal"], APPEARANCE),
    "bn_decision": ("bn_decision", WANG, {}),
    "svm_feature": ("svm_feature", WANG, {}),
    "svm_decision": ("svm_decision", WANG, {}),
    "knn_feature": ("knn_feature", WANG, {}),
    "ga_knn": ("ga_knn", WANG, {}),
    "adaboost": ("adaboost", ["trajectories"], {"rounds": 3}),
    "hmm": ("hmm", ["trajectories"], {"states": 2, "components": 3}),
}


def compute_features() -> dict[str, np.ndarray]:
    """Return 12 training rows and 2 test rows by descriptor. The thermal rows are random."""
    aligner, clips = make_aligner("mesh"), []
    for index in range(14):
        frames = render.sequence(3, index // 3, LABELS[index % 3], frames=3, thermal=False).frames
        clips.append(align_frames(frames, aligner, onset=0, apex=2, channels="rgb"))
    features = {"thermal": np.random.default_rng(0).normal(size=(14, 40)) + np.c_[[*Y, 0, 1]]}
    for name in {name for _, names, _ in CASES.values() for name in names} - {"thermal"}:
        descriptor = REGISTRY.descriptors[name].changed(settings=SETTINGS.get(name, {})).item
        features[name] = np.array([describe(descriptor, "clip", clip) for clip in clips])
    return {name: rows.astype(np.float32) for name, rows in features.items()}


def fit_case(case: str, features: dict[str, np.ndarray]) -> object:
    method, names, parameters = CASES[case]
    return fit(
        unfitted(REGISTRY.methods[method].item.estimator).set_params(**parameters),
        np.hstack([features[name][:12] for name in names]),
        Y,
        folds=FOLDS,
        blocks=[(name, features[name].shape[1]) for name in names],
        block_settings={
            name: {**REGISTRY.descriptor(name).settings, **SETTINGS.get(name, {})} for name in names
        },
    )


if __name__ == "__main__":
    features = compute_features()
    estimators = {case: (fit_case(case, features), CASES[case][1]) for case in CASES}
    pipeline = make_pipeline(StandardScaler(), RbfSvm(solver="nystroem"))
    estimators["pipeline_nystroem"] = pipeline.fit(features["gabor"][:12], Y), ["gabor"]
    estimators["pipeline_hmm"] = make_pipeline(estimators["hmm"][0]), ["trajectories"]
    with store.create(Path(__file__).with_name("estimators.h5"), "model") as file:
        for name, rows in features.items():
            file.create_dataset(f"features/{name}", data=rows[12:], compression=9, shuffle=True)
        for case, (estimator, names) in estimators.items():
            group = file.create_group(f"estimators/{case}")
            write_estimator(group, estimator)
            X = np.hstack([features[name][12:] for name in names])
            group.attrs["descriptors"] = json.dumps(names)
            group.attrs["probabilities"] = probabilities(estimator, X, 1.0)
