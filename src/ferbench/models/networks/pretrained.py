"""Finding pretrained weights: a file of the user's, or one from Hugging Face."""

from pathlib import Path
from typing import Any

from ferbench.core.errors import FerbenchError
from ferbench.io.hub import download_model

_WEIGHTS_FILE = "model.safetensors"


def prepare(weights: str, revision: str | None = None, **_: Any) -> Path:
    """Locate a network's initial weights, and download them if they are not cached.

    Parameters
    ----------
    weights
        A safetensors file, a model's directory, or a model's name on the Hugging Face Hub.
    revision
        A branch, tag or commit hash of that model. None means the main branch.

    Returns
    -------
    Path
        The safetensors file.
    """
    if (path := Path(weights).expanduser()).is_file():
        return path
    directory = path if path.is_dir() else download_model(weights, revision, [_WEIGHTS_FILE])
    if not (file := directory / _WEIGHTS_FILE).is_file():
        raise FerbenchError(f"The model '{weights}' has no {_WEIGHTS_FILE}.")
    return file
