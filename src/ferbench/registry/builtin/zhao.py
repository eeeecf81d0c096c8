"""Zhao, Wang and Zhang 2017: motion LBP and the Gabor fusion histogram, with an RBF SVM."""

import math
from dataclasses import replace

from ferbench.core.declarations import Descriptor, Method, Part

CITATION = "Zhao, Wang and Zhang 2017"
SVM = "ferbench.models.svm.rbf:RbfSvm"
GRID = {
    "C": [2.0**power for power in range(0, 23, 2)],
    "gamma": [2.0**power for power in range(-30, -5, 4)],
}
PUBLISHED = {
    "ckplus": {"C": 1_048_576.0, "gamma": 3.72e-9},
    "mmi": {"C": 2_097_152.0, "gamma": 9.31e-10},
    "oulu": {"C": 1_048_507.0, "gamma": 9.33e-10},
}

LBP_TOP = Descriptor(
    "lbp_top",
    "ferbench.descriptors.lbp:describe_motion",
    needs="motion",
    settings={"blocks": [8, 9], "overlap": 0.7, "radius": 3, "time_radius": None},
)
XY = Part("lbp_xy", "lbp_top", 0, 1, 3)
XT = Part("lbp_xt", "lbp_top", 1, 2, 3)
YT = Part("lbp_yt", "lbp_top", 2, 3, 3)
MOTION_LBP = Part("motion_lbp", "lbp_top", 1, 3, 3)
GABOR = Descriptor(
    "gabor",
    "ferbench.descriptors.gabor:describe_clip",
    settings={"blocks": [8, 8], "scales": 5, "orientations": 8, "sigma": 2 * math.pi},
)


def _make_svm_method(name: str, summary: str, fuses: tuple[str, ...] = ()) -> Method:
    """Return the RBF SVM method on the single descriptor or part ``name``."""
    return Method(name, [name], SVM, GRID, fuses=fuses, summary=summary, citation=CITATION)


def _fix_hyperparameters(method: Method, dataset: str) -> Method:
    """Return ``method`` with the paper's C and gamma for ``dataset``, and no grid search."""
    return replace(
        method,
        name=f"{method.name}_{dataset}",
        grid={},
        settings={**method.settings, **PUBLISHED[dataset]},
        fuses=[f"{name}_{dataset}" for name in method.fuses],
        summary=f"{method.summary}, with the paper's C and gamma for {dataset}",
        default=False,
    )


def _use_paper_crop(method: Method) -> Method:
    return replace(
        method,
        name=f"{method.name}_published",
        descriptors=[f"{name}_published" for name in method.descriptors],
        fuses=[f"{name}_published" for name in method.fuses],
        summary=f"{method.summary}, on the paper's crop",
    )


SEARCHED = [
    _make_svm_method("lbp_xy", "LBP on the XY plane (appearance)"),
    _make_svm_method("lbp_xt", "LBP on the XT plane (horizontal motion)"),
    _make_svm_method("lbp_yt", "LBP on the YT plane (vertical motion)"),
    _make_svm_method("lbp_top", "LBP on all three planes", ("lbp_xy", "lbp_xt", "lbp_yt")),
    _make_svm_method("motion_lbp", "LBP on the XT and YT planes", ("lbp_xt", "lbp_yt")),
    _make_svm_method("gabor", "Gabor multiorientation fusion histogram of the apex"),
    Method(
        "motion_lbp_gabor",
        ["motion_lbp", "gabor"],
        SVM,
        GRID,
        settings={"alpha": 0.5},
        fuses=["motion_lbp", "gabor"],
        summary="Motion LBP joined with the Gabor histogram",
        citation=CITATION,
    ),
]

ON_PAPER_CROP = [
    *(
        replace(descriptor, name=f"{descriptor.name}_published", paper_crop=True)
        for descriptor in (LBP_TOP, GABOR)
    ),
    *(
        replace(part, name=f"{part.name}_published", descriptor="lbp_top_published")
        for part in (XY, XT, YT, MOTION_LBP)
    ),
    *(
        _fix_hyperparameters(_use_paper_crop(method), dataset)
        for method in SEARCHED
        for dataset in PUBLISHED
    ),
]
