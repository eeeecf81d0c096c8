"""The single entry point through which the feature stores and `predict` run a descriptor."""

import copy
import traceback

import numpy as np

from ferbench.core.clip import Clip, ThermalPair
from ferbench.core.declarations import Descriptor, resolve_object
from ferbench.core.errors import FerbenchError, SampleError
from ferbench.io.feature_store import validate_feature_vector


def compute_descriptor(
    descriptor: Descriptor, sample: str, record: Clip | ThermalPair
) -> np.ndarray:
    """Run a descriptor on one aligned sample, and validate its output.

    Parameters
    ----------
    descriptor : Descriptor
        The declaration, with the function and its settings.
    sample : str
        The sample id, for error messages.
    record : Clip | ThermalPair
        The aligned sample.

    Returns
    -------
    ndarray
        float32 of shape (n_features,). The output of a pixel descriptor is returned unvalidated.

    Raises
    ------
    SampleError
        If the descriptor does not apply to this sample.
    FerbenchError
        If a setting or the output is invalid, or the function raises an unexpected exception.
    """
    if descriptor.needs == "motion" and isinstance(record, Clip) and record.apex <= record.onset:
        raise SampleError("has no motion: it is a still image, or its apex is its onset")
    try:
        vector = resolve_object(descriptor.function)(record, **copy.deepcopy(descriptor.settings))
    except FerbenchError, MemoryError:
        raise
    except Exception as error:
        stack_frame = traceback.extract_tb(error.__traceback__)[-1]
        raise FerbenchError(
            f"The descriptor '{descriptor.name}' failed on sample '{sample}': "
            f"{type(error).__name__}: {error} ({stack_frame.filename}, line {stack_frame.lineno})"
        ) from error
    return vector if descriptor.pixels else validate_feature_vector(descriptor.name, sample, vector)
