"""Two baselines of Wang, Wang and Ji 2013, whose MMI results Zhao et al. cite."""

from ferbench.core.declarations import Descriptor, Method

_CITATION = "after Wang, Wang and Ji 2013"

TRAJECTORIES = Descriptor(
    "trajectories",
    "ferbench.descriptors.trajectories:describe_clip",
    needs="motion",
    landmarks=True,
)
ADABOOST = Method(
    "adaboost",
    ["trajectories"],
    "ferbench.models.wang2013.adaboost:BoostedStumps",
    summary="Boosted stumps on how far each landmark moves",
    citation=_CITATION,
    default=False,
)
HMM = Method(
    "hmm",
    ["trajectories"],
    "ferbench.models.wang2013.hmm:HmmClassifier",
    summary="A hidden Markov model of the landmarks' paths for each class",
    citation=_CITATION,
    default=False,
)
