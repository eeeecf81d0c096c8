"""Paths of the repository files that an installed package needs: the workflow and its config."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


def asset(relative: str) -> Path:
    """Return the path of a repository file, in a clone or in a wheel's ``ferbench/bundle``.

    Parameters
    ----------
    relative : str
        A path relative to the repository root, such as ``"Snakefile"``.

    Returns
    -------
    Path
        An absolute path. Its existence is not checked.
    """
    bundle = PACKAGE / "bundle"
    return (bundle if bundle.is_dir() else PACKAGE.parents[1]) / relative
