"""Wang, He, Wu, He and Ji 2014: visible and thermal features, fused in five ways."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ferbench.core.declarations import Descriptor, Method

thermal = Descriptor("thermal", "ferbench.descriptors.thermal:describe_pair", needs="thermal")
thermal_published = Descriptor(
    "thermal_published", "ferbench.descriptors.thermal:describe_pair_as_published", needs="thermal"
)

_CITATION = "Wang, He, Wu, He and Ji 2014"
_VISIBLE = ("head_motion", "appearance")
_THERMAL = ("thermal",)
_BOTH = _VISIBLE + _THERMAL

_FEATURE_COUNT_GRID = {"kept": (5, 10, 15, 20, 25, 30, 35, 40, 45, 50, 55, 60, 70, 80, 90, 100)}
_SHRINKAGE_GRID = {"shrinkage": (0.0, 0.1, 0.3, 0.6, 0.9)}
_C_GRID = {"C": (0.001, 0.01, 0.1, 1.0)}

_BAYES = "ferbench.models.wang2014.bayes:"
_SVM = "ferbench.models.wang2014.svm:"


def _make_method(
    name: str,
    descriptors: Sequence[str],
    estimator: str,
    grid: Mapping[str, Sequence[Any]],
    summary: str,
    fuses: str = "",
) -> Method:
    unimodal_methods = (f"{fuses}_visible", f"{fuses}_thermal") if fuses else ()
    return Method(
        name,
        descriptors,
        estimator,
        grid,
        fuses=unimodal_methods,
        summary=summary,
        citation=_CITATION,
    )


bn_visible = _make_method(
    "bn_visible",
    _VISIBLE,
    _BAYES + "GaussianNetwork",
    _SHRINKAGE_GRID,
    "Shrunk class Gaussians on head motion and appearance",
)
bn_thermal = _make_method(
    "bn_thermal",
    _THERMAL,
    _BAYES + "GaussianNetwork",
    _FEATURE_COUNT_GRID | _SHRINKAGE_GRID,
    "Shrunk class Gaussians on selected thermal features",
)
bn_feature = _make_method(
    "bn_feature",
    _BOTH,
    _BAYES + "GaussianNetwork",
    _FEATURE_COUNT_GRID | _SHRINKAGE_GRID,
    "Shrunk class Gaussians on joined visible and thermal features",
    fuses="bn",
)
bn_decision = _make_method(
    "bn_decision",
    _BOTH,
    _BAYES + "DecisionNetwork",
    _FEATURE_COUNT_GRID | _SHRINKAGE_GRID,
    "A Bayesian network over the visible and the thermal verdict, with shrunk Gaussians",
    fuses="bn",
)
svm_visible = _make_method(
    "svm_visible",
    _VISIBLE,
    _SVM + "FeatureSVM",
    _C_GRID,
    "Linear SVM on head motion and appearance",
)
svm_thermal = _make_method(
    "svm_thermal",
    _THERMAL,
    _SVM + "FeatureSVM",
    _FEATURE_COUNT_GRID | _C_GRID,
    "Linear SVM on selected thermal features",
)
svm_feature = _make_method(
    "svm_feature",
    _BOTH,
    _SVM + "FeatureSVM",
    _FEATURE_COUNT_GRID | _C_GRID,
    "Linear SVM on joined visible and thermal features",
    fuses="svm",
)
svm_decision = _make_method(
    "svm_decision",
    _BOTH,
    _SVM + "DecisionSVM",
    _FEATURE_COUNT_GRID | _C_GRID,
    "Linear SVM on the class probabilities of a visible and a thermal SVM",
    fuses="svm",
)
knn_feature = _make_method(
    "knn_feature",
    _BOTH,
    "ferbench.models.wang2014.neighbours:FeatureNeighbours",
    _FEATURE_COUNT_GRID | {"neighbours": (1, 3, 5, 7, 9, 15)},
    "Nearest neighbours on the best of the joined visible and thermal features",
)
ga_knn = Method(
    "ga_knn",
    _VISIBLE,
    "ferbench.models.wang2014.genetic:GeneticNeighbours",
    optional=_THERMAL,
    summary="Nearest neighbours on features and a distance that genetic algorithms choose",
    citation="after Wang and He 2013",
    default=False,
)


def _make_published_variant(method: Method) -> Method:
    """Return ``method`` as the paper specifies it, without ferbench's improvements.

    Covariances are maximum-likelihood estimates (equation 7), head motion is in pixels (equations 1
    and 2), and each thermal frame is cropped by its own points.
    """

    def add_suffix(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(name if name == "appearance" else f"{name}_published" for name in names)

    return replace(
        method,
        name=f"{method.name}_published",
        descriptors=add_suffix(method.descriptors),
        optional=add_suffix(method.optional),
        grid={name: axis for name, axis in method.grid.items() if name != "shrinkage"},
        settings={"shrinkage": 0.0} if "shrinkage" in method.grid else {},
        fuses=add_suffix(method.fuses),
        summary=f"{method.name} as Wang et al. 2014 state its features and model",
        default=False,
    )


def _make_halves_variant(method: Method) -> Method:
    """Return ``method`` with the paper's landmarking, the two-halves search.

    The search is trained on faces of test subjects, but not on their labels.
    """
    return replace(
        method,
        name=f"{method.name}_halves",
        descriptors=tuple(
            "appearance_halves" if name == "appearance" else name for name in method.descriptors
        ),
        fuses=tuple(f"{name}_halves" if "visible" in name else name for name in method.fuses),
        summary=f"{method.summary}; faces marked by the two-halves search",
        default=False,
    )


_BASE_METHODS = (
    *(bn_visible, bn_thermal, bn_feature, bn_decision),
    *(svm_visible, svm_thermal, svm_feature, svm_decision, knn_feature, ga_knn),
)
PUBLISHED = [*map(_make_published_variant, _BASE_METHODS)]
HALVES = [
    _make_halves_variant(method) for method in PUBLISHED if "appearance" in method.descriptors
]
