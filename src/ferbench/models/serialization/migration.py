"""The migration table: how the names in model files map to the current code.

A file holds a class's identifier and its stored field names. Neither changes after a release.

- To move or rename a class, edit its `path`.
- To rename a parameter or attribute, add ``"stored_name": "new_name"`` to `renamed`, in the entry
  that lists it. This also applies to subclasses, including those of plugins.
- To add a class or a field, list it. Earlier files lack a new field, so it needs a default.
- Keep the order of a named tuple's fields: skops stores them by position.

The table is also the allowlist of built-in classes, so it lists only estimators and named tuples.
"""

import warnings
from dataclasses import dataclass
from typing import Any

from ferbench.io.stored_fields import StoredFields


@dataclass(frozen=True)
class StoredType:
    """A built-in class that a model file may hold, or a base of one.

    Parameters
    ----------
    path
        The current qualified name.
    fields
        The parameters and attributes, or the tuple fields, that it does not inherit.
    legacy_names
        Its names in files of formats 1 and 2, without `_LEGACY_PREFIX` and separated by spaces.
    """

    path: str
    fields: StoredFields
    legacy_names: str = ""


_LEGACY_PREFIX = "ferbench.models."

STORED_TYPES = {
    "majority": StoredType(
        "ferbench.models.majority.Majority",
        StoredFields("classes_ prior_"),
        legacy_names="majority.Majority",
    ),
    "highest_score": StoredType(
        "ferbench.models.highest_score.HighestScore",
        StoredFields("classes_"),
        legacy_names="highest_score.HighestScore",
    ),
    "rbf_svm": StoredType(
        "ferbench.models.svm.rbf.RbfSvm",
        StoredFields(
            "C gamma alpha blocks solver random_state centre_ chosen_ classes_ factor_ "
            "inner_accuracy_ machines_ nystroem_ projection_ sharpness_ training_",
            renamed={"centre_": "center_"},
        ),
        legacy_names="svm.rbf.RbfSvm rbf_svm.RbfSvm",
    ),
    "smo_machines": StoredType(
        "ferbench.models.svm.smo.Machines",
        StoredFields("classes rows starts alphas intercepts"),
        legacy_names="svm.smo.Machines smo.Machines",
    ),
    "nystroem_projection": StoredType(
        "ferbench.models.svm.nystroem.Projection",
        StoredFields("low high mean axes"),
        legacy_names="svm.nystroem.Projection",
    ),
    "nystroem_term": StoredType(
        "ferbench.models.svm.nystroem.Term",
        StoredFields("points gamma weight"),
        legacy_names="svm.nystroem.Term",
    ),
    "nystroem_machine": StoredType(
        "ferbench.models.svm.nystroem.Machine",
        StoredFields("classes basis weights intercepts"),
        legacy_names="svm.nystroem.Machine",
    ),
    "stacking_result": StoredType(
        "ferbench.models.svm.stacking.Stack",
        StoredFields("weights error"),
        legacy_names="svm.stacking.Stack",
    ),
    "kernel_fusion": StoredType(
        "ferbench.models.svm.kernel_fusion.KernelFusion",
        StoredFields(
            "C mirror blocks block_settings solver random_state chosen_ coefficients_ gammas_ "
            "inner_accuracy_ nystroem_ projections_ sharpness_ training_ weights_"
        ),
        legacy_names="svm.kernel_fusion.KernelFusion",
    ),
    "kernel_fusion_v1": StoredType(
        "ferbench.models.svm.kernel_fusion_v1.KernelFusion",
        StoredFields("sharpness machines_ scalings_"),
        legacy_names="svm.kernel_fusion_v1.KernelFusion kernel_fusion.KernelFusion",
    ),
    "appearance_model": StoredType(
        "ferbench.models.appearance.AppearanceModel",
        StoredFields(
            "components share pixels corners_ inside_ mean_departure_ mean_shape_ mean_texture_ "
            "scheme_tag_ shape_modes_ shape_weight_ texture_modes_ variances_ weights_"
        ),
        legacy_names="appearance.AppearanceModel",
    ),
    "appearance_search": StoredType(
        "ferbench.models.appearance.search.AppearanceSearch",
        StoredFields("levels trials starts random_state shape_ starts_ steps_"),
        legacy_names="appearance.search.AppearanceSearch appearance_search.AppearanceSearch",
    ),
    "tuned_classifier": StoredType(
        "ferbench.models.comparisons.base.Tuned",
        StoredFields(),
        legacy_names="comparisons.base.Tuned",
    ),
    "aam_svm": StoredType(
        "ferbench.models.comparisons.aam.AamSvm",
        StoredFields(
            "features C pixels corners_ costs_ mean_shape_ means_ planes_ scheme_tag_ shares_ "
            "sharpness_"
        ),
        legacy_names="comparisons.aam.AamSvm",
    ),
    "bag_of_words": StoredType(
        "ferbench.models.comparisons.bag_of_words.BagOfWords",
        StoredFields(
            "words C block_settings random_state bags_ codebook_ cost_ intercepts_ sharpness_ "
            "weights_ width_"
        ),
        legacy_names="comparisons.bag_of_words.BagOfWords",
    ),
    "boosted_lbp": StoredType(
        "ferbench.models.comparisons.boosted_lbp.BoostedLbp",
        StoredFields("windows C gamma block_settings random_state cells_ svm_ windows_"),
        legacy_names="comparisons.boosted_lbp.BoostedLbp",
    ),
    "weighted_slices": StoredType(
        "ferbench.models.comparisons.weighted_slices.WeightedSlices",
        StoredFields("slice_weights_"),
        legacy_names="comparisons.weighted_slices.WeightedSlices",
    ),
    "one_vs_rest_solution": StoredType(
        "ferbench.models.comparisons.one_vs_rest.Solution",
        StoredFields("weights intercepts cost sharpness"),
        legacy_names="comparisons.one_against_rest.Solution",
    ),
    "boosted_stumps": StoredType(
        "ferbench.models.wang2013.adaboost.BoostedStumps",
        StoredFields("rounds random_state stumps_"),
        legacy_names="wang2013.adaboost.BoostedStumps",
    ),
    "hmm_parameters": StoredType(
        "ferbench.models.wang2013.hmm.Chain",
        StoredFields("start transitions means variances"),
        legacy_names="wang2013.hmm.Chain",
    ),
    "hmm_classifier": StoredType(
        "ferbench.models.wang2013.hmm.HmmClassifier",
        StoredFields("states components axes_ chains_ mean_"),
        legacy_names="wang2013.hmm.ClassChains",
    ),
    "wang_classifier": StoredType(
        "ferbench.models.wang2014.classifier.WangClassifier",
        StoredFields(
            "appearance_ chosen_ columns_ curve_ deviations_ means_ n_features_in_ "
            "thermal_ranking_ visible_ visible_ranking_"
        ),
        legacy_names="wang2014.classifier.WangClassifier",
    ),
    "wang_gaussian_network": StoredType(
        "ferbench.models.wang2014.bayes.GaussianNetwork",
        StoredFields("kept shrinkage blocks appearance class_means_ covariances_ priors_"),
        legacy_names="wang2014.bayes.GaussianNetwork wang_bayes.GaussianNetwork",
    ),
    "wang_decision_network": StoredType(
        "ferbench.models.wang2014.bayes.DecisionNetwork",
        StoredFields("tables_"),
        legacy_names="wang2014.bayes.DecisionNetwork wang_bayes.DecisionNetwork",
    ),
    "wang_feature_svm": StoredType(
        "ferbench.models.wang2014.svm.FeatureSVM",
        StoredFields("kept C blocks appearance planes_"),
        legacy_names="wang2014.svm.FeatureSVM wang_svm.FeatureSVM",
    ),
    "wang_decision_svm": StoredType(
        "ferbench.models.wang2014.svm.DecisionSVM",
        StoredFields("kept C fusion_C blocks appearance fusion_ planes_ sigmoids_"),
        legacy_names="wang2014.svm.DecisionSVM wang_svm.DecisionSVM",
    ),
    "wang_feature_knn": StoredType(
        "ferbench.models.wang2014.neighbours.FeatureNeighbours",
        StoredFields("kept neighbours blocks appearance codes_ training_"),
        legacy_names="wang2014.neighbours.FeatureNeighbours wang_neighbours.FeatureNeighbours",
    ),
    "wang_genetic_knn": StoredType(
        "ferbench.models.wang2014.genetic.GeneticNeighbours",
        StoredFields("population generations random_state distance_ mask_"),
        legacy_names="wang2014.genetic.GeneticNeighbours",
    ),
    "network": StoredType(
        "ferbench.models.networks.fitted.FittedNetwork",
        StoredFields("classes shape seed settings _model sharpness_ summary_ weights_"),
        legacy_names="networks.fitted.FittedNetwork",
    ),
}

_SETTINGS_OF_VERSION_1 = {
    "head_motion": {"unit": "pixels"},
    "embedding": {"picture": "grey_crop"},
    "embedding_mirrored": {"picture": "grey_crop"},
}

_IDENTIFIERS = {entry.path: identifier for identifier, entry in STORED_TYPES.items()}
_CURRENT_PATHS = {
    stored_name: entry.path
    for identifier, entry in STORED_TYPES.items()
    for stored_name in (identifier, *(_LEGACY_PREFIX + name for name in entry.legacy_names.split()))
}


def get_class_path(cls: type) -> str:
    """Return the qualified name of `cls`, ``module.Class``."""
    return f"{cls.__module__}.{cls.__qualname__}"


def find_identifier(path: str) -> str | None:
    """Return the identifier of the class whose current qualified name is `path`, if it has one."""
    return _IDENTIFIERS.get(path)


def find_current_path(stored_name: str) -> str | None:
    """Return the current qualified name for an identifier or a legacy name, if it is listed."""
    return _CURRENT_PATHS.get(stored_name)


def collect_fields(cls: type) -> StoredFields:
    """Merge the table's fields of a class and its bases.

    Parameters
    ----------
    cls
        Any class, such as a plugin's subclass of a built-in estimator.

    Returns
    -------
    StoredFields
        Empty if neither `cls` nor any base is in the table.
    """
    identifiers = (find_identifier(get_class_path(base)) for base in reversed(cls.__mro__))
    fields = [STORED_TYPES[identifier].fields for identifier in identifiers if identifier]
    return StoredFields(
        " ".join(entry.names for entry in fields),
        {stored: current for entry in fields for stored, current in entry.renamed.items()},
    )


def migrate_about(about: dict[str, Any], format_version: int) -> dict[str, Any]:
    """Add the settings that did not exist when a model was written.

    Parameters
    ----------
    about
        The model file's ``about`` attribute, parsed.
    format_version
        The file's format version.

    Returns
    -------
    dict
        ``about`` as it would be written now, for the same crops and features.
    """
    if format_version > 1:
        return about
    # Its digests cover a part of a plugin's file, so they cannot be compared with ours.
    if own := [block["descriptor"] for block in about["blocks"] if block["plugin_code"]]:
        warnings.warn(f"This model cannot tell whether '{own[0]}' has been edited.", stacklevel=3)
    blocks = []
    for block in about["blocks"]:
        settings = _SETTINGS_OF_VERSION_1.get(block["descriptor"], {}) | block["settings"]
        blocks.append(block | {"settings": settings, "plugin_code": ""})
    return about | {"crop": about["crop"] | {"rule": "paper"}, "blocks": blocks, "imported": []}
