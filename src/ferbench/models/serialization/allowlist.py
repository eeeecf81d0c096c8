"""The classes and functions that a model file may name without ``--trust`` or ``--plugin``.

A name is allowed for one use. A file may hold an array, for example, but not the class
`numpy.ndarray`, whose constructor builds object pointers from raw bytes. A module is imported
only after its name has matched.
"""

import importlib
import re
from typing import Any

import numpy as np

from ferbench.core.errors import FerbenchError
from ferbench.models.serialization import migration

# Omits datasets, callback, externals and utils, which open files or sockets or start processes.
_SKLEARN_MODULE = re.compile(
    r"sklearn\.(_loss|calibration|cluster|compose|covariance|cross_decomposition|decomposition"
    r"|discriminant_analysis|dummy|ensemble|feature_extraction|feature_selection|frozen"
    r"|gaussian_process|impute|isotonic|kernel_approximation|kernel_ridge|linear_model|manifold"
    r"|metrics|mixture|model_selection|multiclass|multioutput|naive_bayes|neighbors"
    r"|neural_network|pipeline|preprocessing|random_projection|semi_supervised|svm|tree"
    r"|utils\._metadata_requests)(\.(?!tests\b)\w+)*"
)
_SPLITTER_BASES = {"BaseCrossValidator", "BaseShuffleSplit", "_RepeatedSplits"}
# Estimators, and the helper objects that they hold after `fit`.
_OBJECT_BASES = _SPLITTER_BASES | {
    *("BaseEstimator", "Kernel", "BaseLoss", "BaseLink", "Interval", "BaseOptimizer"),
    *("TreePredictor", "_BisectingTree", "_CalibratedClassifier", "_CVIterableWrapper"),
    *("_BaseScorer", "_MultimetricScorer", "_PassthroughScorer"),
    *("MetadataRequest", "MethodMetadataRequest"),
}
# With input="filename", a text vectoriser reads the files that its input names.
_FILE_READER_BASES = {"_VectorizerMixin"}
_TUPLE_STATE_BASES = {"BinaryTree64", "BinaryTree32", "DistanceMetric"}
_LOSS_BASES = {"CyLossFunction", "CyHalfMultinomialLoss"}

_SCALAR_TYPES = re.compile(
    r"builtins\.(bool|int|float|complex|str|NoneType)"
    r"|numpy\.(bool|u?int(8|16|32|64)|u?longlong|float(16|32|64)|longdouble|complex(64|128)|str_)"
)
_PURE_FUNCTIONS = re.compile(
    r"builtins\.(abs|max|min|round|sum)"
    r"|numpy\.(amax|amin|around|array|asarray|ascontiguousarray|average|clip|cumsum|diff|max|mean"
    r"|median|min|nan_to_num|nanmax|nanmean|nanmedian|nanmin|nanstd|nansum|percentile|quantile"
    r"|ravel|reshape|round|sort|squeeze|std|sum|take|transpose|var|linalg\.norm)"
    r"|scipy\.special\._logsumexp\.(softmax|log_softmax|logsumexp)"
    r"|scipy\.stats\._stats_py\.(rankdata|zscore)"
    r"|scipy\.spatial\.distance\.(braycurtis|canberra|chebyshev|cityblock|correlation|cosine"
    r"|euclidean|hamming|jensenshannon|mahalanobis|minkowski|seuclidean|sqeuclidean)"
    r"|sklearn\.cluster\._kmeans\._kmeans_single_(lloyd|elkan)"
    r"|sklearn\.feature_selection\._univariate_selection\.(chi2|f_classif|[fr]_regression)"
    r"|sklearn\.feature_selection\._mutual_info\.mutual_info_(classif|regression)"
    r"|sklearn\.metrics\.pairwise\.([a-z]\w*_(kernel|distances)|cosine_similarity)"
    r"|sklearn\.metrics\.(_classification|_ranking|_regression|_scorer|cluster\._(un)?supervised)"
    r"\.([a-z]\w*_(score|loss|error|deviance|likelihood_ratio)|matthews_corrcoef)"
    r"|sklearn\.preprocessing\._data\.(binarize|normalize|(maxabs_|minmax_|robust_)?scale)"
    r"|sklearn\.utils\.validation\.check_array"
)
_UFUNC_MODULE = re.compile(r"numpy|scipy\.special(\._\w*ufuncs)?")

# By skops loader: the types of plain data that it may construct.
_DATA_TYPES = {
    loader: re.compile(pattern)
    for loader, pattern in {
        "JsonNode": r"builtins\.str",
        "ListNode": r"builtins\.list",
        "SetNode": r"builtins\.set",
        "TupleNode": r"builtins\.tuple|sklearn\.impute\._iterative\._ImputerTriplet"
        r"|sklearn\.gaussian_process\.kernels\.Hyperparameter",
        "DictNode": r"builtins\.dict|collections\.OrderedDict|sklearn\.utils\._bunch\.Bunch",
        "DefaultDictNode": r"collections\.defaultdict",
        "BytesNode": r"builtins\.bytes",
        "BytearrayNode": r"builtins\.bytearray",
        "SliceNode": r"builtins\.slice",
        "ConstructorFromReduceNode": r"builtins\.range",
        "PartialNode": r"functools\.partial",  # its function is a node of its own
        "NdArrayNode": rf"numpy\.(ndarray|matrix)|{_SCALAR_TYPES.pattern}",
        "MaskedArrayNode": r"numpy\.ma\.MaskedArray",
        "DTypeNode": r"numpy\.dtype",
        "RandomStateNode": r"numpy\.random\.mtrand\.RandomState",
        "RandomGeneratorNode": r"numpy\.random\._generator\.Generator",
        "SparseMatrixNode": r"scipy\.sparse\._(bsr|coo|csc|csr|dia)\.\1_(matrix|array)",
        "TreeNode": r"sklearn\.tree\._tree\.Tree",
        "ObjectNode": r"scipy\.interpolate\._bsplines\._?BSpline",
        "TypeNode": rf"builtins\.(dict|list|set|tuple)|{_SCALAR_TYPES.pattern}",
    }.items()
}


def _import_object(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    try:
        return getattr(importlib.import_module(module), attribute)
    except ImportError, AttributeError:
        return None


def import_class(name: str) -> type | None:
    """Return the class only if `name` is its defining module's name for it, not a re-export."""
    value = _import_object(name)
    if isinstance(value, type) and f"{value.__module__}.{value.__name__}" == name:
        return value
    return None


def _has_sklearn_base(name: str, base_names: set[str]) -> bool:
    if not _SKLEARN_MODULE.fullmatch(name.rpartition(".")[0]):
        return False
    if (cls := import_class(name)) is None:
        return False
    actual_names = {base.__name__ for base in cls.__mro__}
    return bool(actual_names & base_names) and not actual_names & _FILE_READER_BASES


def _is_pure_function(name: str) -> bool:
    if _PURE_FUNCTIONS.fullmatch(name):
        return True
    if not _UFUNC_MODULE.fullmatch(name.rpartition(".")[0]):
        return False
    return isinstance(_import_object(name), np.ufunc)


def is_named_tuple(cls: type) -> bool:
    """Return whether `cls` is a named tuple class."""
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def resolve_builtin_class(stored_name: str) -> type:
    """Import an estimator or named tuple of the migration table.

    Parameters
    ----------
    stored_name
        Its identifier, or the qualified name that a file of format 1 or 2 has for it.

    Returns
    -------
    type
        The current class.

    Raises
    ------
    FerbenchError
        If the table has no such name.
    """
    path = migration.find_current_path(stored_name)
    if path is None or (cls := import_class(path)) is None:
        raise FerbenchError(
            f"The model needs {stored_name}, which is no estimator of this ferbench."
        )
    return cls


def is_scalar_type(name: str) -> bool:
    """Return whether `name` is the qualified name of a Python or NumPy scalar type."""
    return bool(_SCALAR_TYPES.fullmatch(name))


def has_tuple_state(name: str) -> bool:
    """Return whether `name` is an allowed class whose state is a tuple, not an attribute dict."""
    return name == "scipy.interpolate._bsplines.BSpline" or _has_sklearn_base(
        name, _TUPLE_STATE_BASES
    )


def is_allowed(loader: str, name: str) -> bool:
    """Check one node of a skops archive against the allowlist.

    Parameters
    ----------
    loader
        The skops node type, such as ``"ObjectNode"``. It determines what is done with `name`.
    name
        The qualified name of the node's class or function.

    Returns
    -------
    bool
        False for an unknown `loader` too.
    """
    if loader in _DATA_TYPES and _DATA_TYPES[loader].fullmatch(name):
        return True
    match loader:
        case "ObjectNode":
            base_names = _OBJECT_BASES | _TUPLE_STATE_BASES
            return (
                _has_sklearn_base(name, base_names) or migration.find_identifier(name) is not None
            )
        case "TupleNode":
            return migration.find_identifier(name) is not None
        case "LossNode":
            return _has_sklearn_base(name, _LOSS_BASES)
        case "FunctionNode":
            return _is_pure_function(name)
        case "TypeNode":  # skops stores functions written in C as types
            return _is_pure_function(name) or _has_sklearn_base(name, _SPLITTER_BASES)
    return False
