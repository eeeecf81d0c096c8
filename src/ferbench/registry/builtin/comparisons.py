"""The visible-light methods of other authors that Zhao et al. 2017 cite for comparison.

Each is labelled "after" its paper, because only the opening of that paper was accessible.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ferbench.core.declarations import Descriptor, Method
from ferbench.registry.builtin.zhao import GRID, SVM

HOG3D = Descriptor(
    "hog3d",
    "ferbench.descriptors.hog3d:describe_clip",
    needs="motion",
    settings={"patches": [5, 7, 8], "cells": [2, 2, 2], "subblocks": 3, "subblock": [4, 4, 2]},
)
SIFT3D = Descriptor(
    "sift3d",
    "ferbench.descriptors.sift3d:describe_clip",
    needs="motion",
    settings={"patches": 200, "cells": 2, "shrink": 4, "upright": False},
)
PHOG_TOP = Descriptor(
    "phog_top",
    "ferbench.descriptors.phog_top:describe_clip",
    needs="motion",
    settings={"bands": 4, "levels": 2},
)
DENSE_FLOW = Descriptor(
    "dense_flow",
    "ferbench.descriptors.dense_flow:describe_clip",
    needs="motion",
    settings={"points": [13, 16], "steps": 12},
)
LBP_CELLS = Descriptor(
    "lbp_cells",
    "ferbench.descriptors.lbp:describe_still",
    settings={"blocks": [20, 24], "overlap": 0, "radius": 2},
)
APPEARANCE_PAIR = Descriptor(
    "appearance_pair",
    "ferbench.descriptors.appearance.pair:describe_appearance_pair",
    landmarks=True,
)

_MODELS = "ferbench.models.comparisons."
_C_GRID = {"C": [0.25, 1.0, 4.0, 16.0, 64.0, 256.0]}


def _make_method(
    paper: str,
    name: str,
    descriptors: Sequence[str],
    estimator: str,
    grid: Mapping[str, Sequence[Any]],
    summary: str,
    **settings: Any,
) -> Method:
    return Method(
        name,
        descriptors,
        estimator,
        grid,
        settings,
        summary=f"{summary}, after {paper}",
        citation=f"after {paper}",
        default=False,
    )


def _make_aam_method(name: str, summary: str, *features: str) -> Method:
    estimator = _MODELS + "aam:AamSvm"
    return _make_method(
        "Lucey et al. 2010",
        name,
        ["appearance_pair"],
        estimator,
        _C_GRID,
        summary,
        features=features,
    )


METHODS = [
    _make_method(
        "Kläser, Marszałek and Schmid 2008",
        "hog3d",
        ["hog3d"],
        _MODELS + "bag_of_words:BagOfWords",
        _C_GRID,
        "A bag of words of 3D gradient histograms",
    ),
    _make_method(
        "Scovanner, Ali and Shah 2007",
        "sift3d",
        ["sift3d"],
        _MODELS + "bag_of_words:BagOfWords",
        _C_GRID,
        "A bag of words of 3D SIFT descriptors",
    ),
    _make_method(
        "Fan and Tjahjadi 2015",
        "phog_top_flow",
        ["phog_top", "dense_flow"],
        SVM,
        GRID,
        "Gradient pyramids on three planes, joined with dense optical flow",
        alpha=0.5,
    ),
    _make_method(
        "Shan, Gong and McOwan 2009",
        "boosted_lbp",
        ["lbp_cells"],
        _MODELS + "boosted_lbp:BoostedLbp",
        GRID,
        "LBP of the windows that AdaBoost selects",
    ),
    _make_method(
        "Zhao, Huang, Taini, Li and Pietikäinen 2011",
        "adalbp",
        ["lbp_top"],
        _MODELS + "weighted_slices:WeightedSlices",
        GRID,
        "LBP-TOP with a learnt weight for each block and plane",
    ),
    _make_aam_method("aam_shape", "Linear SVMs on the similarity-normalised shape", "shape"),
    _make_aam_method("aam_appearance", "Linear SVMs on the shape-free appearance", "appearance"),
    replace(
        _make_aam_method(
            "aam_combined",
            "The summed probabilities of the shape's and the appearance's SVMs",
            "shape",
            "appearance",
        ),
        fuses=["aam_shape", "aam_appearance"],
    ),
]
