"""The runs that the papers' tables require. Planning imports this module, so keep it light."""

from collections.abc import Mapping
from dataclasses import dataclass

from ferbench.registry.builtin.protocols import SAMPLE_WISE
from ferbench.report.papers import published

LBP_PLANE_METHODS = ("lbp_xy", "lbp_xt", "lbp_yt", "lbp_top")
ZHAO_FUSION = "motion_lbp_gabor"
ZHAO_METHODS = (*LBP_PLANE_METHODS, "motion_lbp", "gabor", ZHAO_FUSION)
ZHAO_DATASETS = ("ckplus", "mmi", "oulu")

WANG_INPUTS = ("decision", "feature", "visible", "thermal")
WANG_METHODS = (
    *(f"{model}_{inputs}" for model in ("bn", "svm") for inputs in WANG_INPUTS),
    *("knn_feature", "ga_knn"),
)

# "Tenfold" is interpreted as sample-wise folds, both for Zhao et al. and for the results that they
# quote. For Table 8 they state only their own protocol.
QUOTED_PROTOCOLS = {
    "leave-one-subject-out": "loso",
    "10-fold": "sample10",
    "20-fold": "sample20",
    "": "sample10",
}


@dataclass(frozen=True)
class Variant:
    """One setup for a method of Zhao et al., who do not state whether folds share subjects."""

    title: str
    protocol: str
    suffix: str = ""
    """The method name suffix that selects the paper's crop, C and gamma."""

    @property
    def shares_subjects(self) -> bool:
        return self.protocol in SAMPLE_WISE


def list_variants(published_as: str | None) -> list[Variant]:
    """List the variants. Data from neither paper uses ten folds and CK+'s C and gamma."""
    sample_wise, subject_wise = (
        ("loo", "loso") if published_as == "ckplus" else ("sample10", "subject10")
    )
    return [
        Variant("as published", sample_wise, f"_published_{published_as or 'ckplus'}"),
        Variant("our crop and search", sample_wise),
        Variant("ours, by subject", subject_wise),
    ]


def get_common_protocol(has_subjects: bool) -> str:
    """Return Wang et al.'s protocol, under which all methods are also compared."""
    return "subject10" if has_subjects else "sample10"


def get_published_method_name(method: str, role: str) -> str:
    """Return the name of the method of Wang et al. with the paper's settings.

    Split-half landmarking (``_halves``) applies only to a paper's dataset, that is a non-empty
    `role`, and not to thermal-only methods.
    """
    return f"{method}_published" + (
        "_halves" if bool(role) and not method.endswith("_thermal") else ""
    )


def list_rerun_rows(role: str) -> list[dict[str, str]]:
    """List the results quoted by Zhao et al. that ferbench can rerun; all if `role` is empty."""
    rows = (
        row
        for dataset in ([role] if role else ZHAO_DATASETS)
        for row in published.list_quoted_rows(dataset)
    )
    return [row for row in rows if row["rerun_as"]]


def get_paper_role(published_as: str | None, traits: Mapping[str, str]) -> str:
    """Identify a dataset as one of the papers' datasets.

    Parameters
    ----------
    published_as : str | None
        The dataset's ``published_as`` value.
    traits : Mapping[str, str]
        Its traits; ``camera`` and ``light`` distinguish the subsets of Oulu-CASIA.

    Returns
    -------
    str
        A key of `ferbench.report.papers.sources.CONFIG_EXAMPLES`, or empty for other data. ``oulu``
        is the strong-light subset.
    """
    light = traits.get("light", "").lower()
    if traits.get("camera") == "VL" and light in ("weak", "dark"):
        return f"oulu_{light}"
    return published_as or ""


def has_separate_tables(
    published_as: str | None, synthetic: bool, traits: Mapping[str, str], paper_tables: bool | None
) -> bool:
    """Test whether a dataset from neither paper gets the papers' tables under its own name.

    If `paper_tables` is None, only the demo does. See `list_required_runs` for the parameters.
    """
    by_default = synthetic and "camera" not in traits
    return not get_paper_role(published_as, traits) and (
        by_default if paper_tables is None else paper_tables
    )


def list_required_runs(
    published_as: str | None,
    synthetic: bool,
    traits: Mapping[str, str],
    paper_tables: bool | None = None,
    has_subjects: bool = True,
) -> list[tuple[str, str]]:
    """List the runs that the ``papers`` target needs on one dataset.

    Parameters
    ----------
    published_as : str | None
        The dataset's ``published_as`` value.
    synthetic : bool
        Whether the dataset is synthetic.
    traits : Mapping[str, str]
        The dataset's traits, such as ``camera`` and ``light``.
    paper_tables : bool | None
        The dataset's ``paper_tables`` config value.
    has_subjects : bool
        Whether its samples have subject ids.

    Returns
    -------
    list[tuple[str, str]]
        (protocol, method) pairs.
    """
    role, common = get_paper_role(published_as, traits), get_common_protocol(has_subjects)
    wang_runs = [
        (common, name)
        for method in WANG_METHODS
        for name in (method, get_published_method_name(method, role))
    ]
    if role == "nvie":
        return wang_runs
    if role.startswith("oulu_"):
        return _list_zhao_runs("oulu", (ZHAO_FUSION,))
    if not role and not has_separate_tables(published_as, synthetic, traits, paper_tables):
        # Run the protocol gap only. Of the two methods, only Gabor applies to still images.
        return [
            (protocol, name)
            for protocol in ("sample10", "subject10")
            for name in ("gabor", ZHAO_FUSION)
        ]
    runs = _list_zhao_runs(role, ZHAO_METHODS if role in ("ckplus", "") else (ZHAO_FUSION,))
    # Table 9 times LBP-TOP on every dataset.
    runs += [
        (common, name)
        for name in (ZHAO_FUSION, "lbp_top", *(row["rerun_as"] for row in list_rerun_rows(role)))
    ]
    quoted = [(QUOTED_PROTOCOLS[row["protocol"]], row["rerun_as"]) for row in list_rerun_rows(role)]
    return [*dict.fromkeys(runs + (quoted if role else wang_runs))]


def _list_zhao_runs(role: str, methods: tuple[str, ...]) -> list[tuple[str, str]]:
    return [
        (variant.protocol, name + variant.suffix)
        for variant in list_variants(role)
        for name in methods
    ]
