"""The software environments of jobs: this interpreter's, or conda's with ``--sdm conda``."""

import platform
import re
from collections.abc import Iterable
from pathlib import Path

from ferbench.assets import asset
from ferbench.fingerprints import code

BASE_ENVIRONMENT = asset("envs/ferbench.yaml")
PYTORCH_ENVIRONMENT = asset("envs/pytorch.yaml")
"""The base environment with every optional extra."""

_PINNED_REQUIREMENT = re.compile(r"^\s*- ([\w.-]+)==?([\w.+]+)", re.MULTILINE)


def get_versions(libraries: Iterable[str], environment_file: Path | None) -> dict[str, str]:
    """Look up the versions that a job imports.

    Parameters
    ----------
    libraries
        Distribution names. ``python`` stands for the interpreter.
    environment_file
        The conda environment of the job, or None if it runs with this interpreter.

    Returns
    -------
    dict
        The version of each library, without those that `environment_file` does not pin.
    """
    if environment_file is None:
        return {
            name: platform.python_version()
            if name == "python"
            else code.get_installed_versions(name)[name]
            for name in libraries
        }
    pins = dict(_PINNED_REQUIREMENT.findall(environment_file.read_text(encoding="utf-8")))
    return {name: pins[name] for name in libraries if name in pins}
