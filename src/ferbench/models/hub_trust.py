"""Guard against a model file that selects which Hugging Face repository is downloaded."""

from collections.abc import Sequence
from pathlib import Path

from ferbench.core.errors import FerbenchError


def check_hub_model(name: str, default_name: str, trusted: Sequence[str]) -> None:
    """Refuse to download a pretrained model that only the model file names.

    Parameters
    ----------
    name
        The embedding's ``model`` setting in the file: a repository id or a directory.
    default_name
        The same setting in the descriptor's declaration.
    trusted
        The values of ``--trust``.

    Raises
    ------
    FerbenchError
        Unless `name` is the default, trusted, a directory or already in the cache.
    """
    if name == default_name or name in trusted or Path(name).expanduser().is_dir():
        return
    from huggingface_hub.constants import HF_HUB_CACHE

    if not Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots").is_dir():
        raise FerbenchError(
            f"The model would download and run the pretrained model {name!r}, which is not "
            "trusted. If you trust the file's author, pass that name to --trust (in Python: "
            "`trusted`)."
        )
