"""File formats whose reader is an optional extra, because its library has a copyleft licence."""

from pathlib import Path

from ferbench.core.errors import FerbenchError


class MissingExtraError(FerbenchError, ImportError):
    """A file needs an extra that is not installed. It stops the job and excludes no sample."""


def create_missing_extra_error(path: Path, file_format: str, extra: str) -> MissingExtraError:
    """Describe a file that cannot be read without an extra.

    Parameters
    ----------
    path : the file.
    file_format : its format, with an article, such as "a HEIC image".
    extra : the extra's name in ``pyproject.toml``.

    Returns
    -------
    MissingExtraError
    """
    return MissingExtraError(
        f"{path.name} is {file_format}, which needs the extra '{extra}'. "
        f'In a checkout of ferbench, run `pip install ".[{extra}]"`.'
    )
