"""The built-in protocols."""

from ferbench.core.declarations import Protocol

_FOLDS = "ferbench.evaluation.folds:"

PROTOCOLS = [
    Protocol(
        "subject10",
        _FOLDS + "assign_subject10_folds",
        seeded=True,
        summary="up to ten folds that share no subject",
    ),
    Protocol("loso", _FOLDS + "assign_loso_folds", summary="leave one subject out"),
    Protocol(
        "given", _FOLDS + "assign_given_folds", summary="the manifest's own folds", own_split=True
    ),
    Protocol(
        "official",
        _FOLDS + "assign_official_folds",
        summary="the dataset's own split or folds",
        own_split=True,
        whole=True,
    ),
    Protocol(
        "sample10",
        _FOLDS + "assign_sample10_folds",
        seeded=True,
        shares_subjects=True,
        summary="ten folds of samples, which may share subjects",
    ),
    Protocol(
        "sample20",
        _FOLDS + "assign_sample20_folds",
        seeded=True,
        shares_subjects=True,
        summary="twenty folds of samples, which may share subjects",
    ),
    Protocol(
        "loo",
        _FOLDS + "assign_loo_folds",
        shares_subjects=True,
        summary="leave one sample out, which may share subjects",
    ),
]
SAMPLE_WISE = {protocol.name for protocol in PROTOCOLS if protocol.shares_subjects}
"""The names of the protocols whose folds may share subjects."""
