"""Baselines from outside the two papers."""

from dataclasses import replace

from ferbench.core.declarations import Descriptor, Method, Part
from ferbench.registry.builtin.zhao import GRID, SVM

LBP = Descriptor(
    "lbp",
    "ferbench.descriptors.lbp:describe_still",
    settings={"blocks": [8, 9], "overlap": 0.7, "radius": 3},
)
GEOMETRY = Descriptor("geometry", "ferbench.descriptors.geometry:describe_clip", landmarks=True)
SHAPE = Part("geometry_shape", "geometry", 0, 1, 2)
CHANGE = Part("geometry_change", "geometry", 1, 2, 2)
EMBEDDING = Descriptor(
    "embedding",
    "ferbench.descriptors.embedding:describe_clip",
    settings={
        "model": "facebook/dinov2-small",
        "revision": None,
        "size": 224,
        "cells": 4,
        "picture": "colour",
    },
    extra="embedding",
    prepare="ferbench.descriptors.embedding:prepare",
    hub_model="model",
)
EMBEDDING_MIRRORED = replace(
    EMBEDDING,
    name="embedding_mirrored",
    function="ferbench.descriptors.embedding:describe_mirrored",
)

METHODS = [
    Method(
        "majority",
        [],
        "ferbench.models.majority:Majority",
        summary="Always the commonest class of the training fold",
    ),
    Method("lbp", ["lbp"], SVM, GRID, summary="LBP of the apex alone"),
    Method(
        "geometry",
        ["geometry"],
        SVM,
        GRID,
        summary="The landmarks' shape without pose, and its change from the onset",
    ),
    Method(
        "embedding", ["embedding"], SVM, GRID, summary="A pretrained image model's view of the apex"
    ),
    Method(
        "kernel_fusion",
        ["lbp", "gabor"],
        "ferbench.models.svm.kernel_fusion:KernelFusion",
        {"C": [1.0, 4.0], "mirror": [True, False]},
        optional=[
            *("lbp_xy", "lbp_xt", "lbp_yt", "geometry_shape", "geometry_change", "head_motion"),
            *("thermal", "embedding", "embedding_mirrored"),
        ],
        fuses=[
            "lbp",
            "gabor",
            "lbp_xy",
            "lbp_xt",
            "lbp_yt",
            "geometry",
            "svm_thermal",
            "embedding",
        ],
        summary="A weighted mean of kernel machines, one for each descriptor that the data allows",
    ),
]
