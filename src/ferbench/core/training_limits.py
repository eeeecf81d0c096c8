"""Solver selection and limits on the training set's size.

The planning stage imports this module, so it must not import NumPy.
"""

from ferbench.core.declarations import Method
from ferbench.core.errors import FerbenchError

NYSTROEM_THRESHOLD = 8_000
"""Above this many training samples, ``solver: auto`` selects the Nyström solver."""
MAX_FULL_KERNEL_SAMPLES = 15_000
"""Limit for solvers that allocate (samples, samples) float64 matrices: 1.8 GB each."""
SOLVERS = ("auto", "exact", "nystroem")

_ESTIMATORS_WITH_SOLVER = ("svm.rbf:RbfSvm", "svm.kernel_fusion:KernelFusion")
_FULL_KERNEL_ESTIMATORS = (
    "comparisons.aam:AamSvm",
    "comparisons.bag_of_words:BagOfWords",
    "wang2014.svm:FeatureSVM",
    "wang2014.svm:DecisionSVM",
    "wang2014.neighbours:FeatureNeighbours",
    "wang2014.genetic:GeneticNeighbours",
)


def _check_full_kernel(description: str, sample_count: int, remedy: str) -> None:
    if sample_count > MAX_FULL_KERNEL_SAMPLES:
        raise FerbenchError(
            f"{description} trains on at most {MAX_FULL_KERNEL_SAMPLES:,} samples, not "
            f"{sample_count:,}: its memory use is quadratic in the sample count. {remedy}"
        )


def choose_solver(solver: str, sample_count: int, description: str = "This method") -> str:
    """Resolve an estimator's ``solver`` parameter.

    Parameters
    ----------
    solver
        One of `SOLVERS`.
    sample_count
        Size of the training set.
    description
        Names the method in an error message.

    Returns
    -------
    str
        ``"exact"`` or ``"nystroem"``.
    """
    if solver not in SOLVERS:
        raise FerbenchError(f"solver must be one of {', '.join(SOLVERS)}, not {solver!r}.")
    if solver == "exact":
        _check_full_kernel(
            f"{description}, with the exact solver,", sample_count, "Set solver to auto."
        )
    return (
        solver if solver != "auto" else "nystroem" if sample_count > NYSTROEM_THRESHOLD else "exact"
    )


def check_training_size(method: Method, sample_count: int) -> None:
    """Raise `FerbenchError` if a built-in estimator cannot train on this many samples.

    Parameters
    ----------
    method
        The method's declaration. A third-party estimator always passes.
    sample_count
        Size of the training set.
    """
    name, description = str(method.estimator).removeprefix("ferbench.models."), f"'{method.name}'"
    if name in _ESTIMATORS_WITH_SOLVER:
        choose_solver(method.settings.get("solver", "auto"), sample_count, description)
    elif name in _FULL_KERNEL_ESTIMATORS:
        _check_full_kernel(
            description, sample_count, "Remove it from methods, or use fewer samples."
        )
