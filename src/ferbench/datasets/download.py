"""Download the London Set from its authors' repository and verify each file's checksum."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs

from ferbench.core.errors import FerbenchError
from ferbench.io.downloading import download_file, has_checksum

BASE_URL = (
    "https://raw.githubusercontent.com/debruine/webmorphR.stim/"
    "fa8b78fda2d659bb74ce62fcd99c4407551d2a77/inst/"
)
CHECKSUMS_PATH = Path(__file__).with_name("london.sha256")

_MAX_CONNECTIONS = 4


def get_london_directory() -> Path:
    """Return the cache directory of the download."""
    return platformdirs.user_cache_path("ferbench") / "london"


def has_london() -> bool:
    """Return whether all files are cached. Only `fetch_london` verifies their checksums."""
    return all(
        (get_london_directory() / name).is_file() for name in _read_checksums(CHECKSUMS_PATH)
    )


def _read_checksums(path: Path) -> dict[str, str]:
    """Return the SHA-256 digests by relative file path."""
    return dict(line.split()[::-1] for line in path.read_text("utf-8").splitlines())


def fetch_london(
    directory: Path | None = None, *, source: str = BASE_URL, checksums: Path = CHECKSUMS_PATH
) -> Path:
    """Download the missing or corrupt files, so that an interrupted download resumes.

    A file is moved to its final path only after its checksum is verified.

    Parameters
    ----------
    directory : Path | None
        The destination. None selects `get_london_directory`.
    source : str
        The base URL, ending in a slash.
    checksums : Path
        The list of files and digests, in ``sha256sum`` format.

    Returns
    -------
    Path
        The destination directory.
    """
    directory = directory or get_london_directory()
    digests = _read_checksums(checksums)
    missing_names = [
        name for name, digest in digests.items() if not has_checksum(directory / name, digest)
    ]
    if missing_names:
        pool = ThreadPoolExecutor(_MAX_CONNECTIONS)
        try:
            list(
                pool.map(
                    lambda name: _fetch_file(source + name, directory / name, digests[name]),
                    missing_names,
                )
            )
        finally:
            pool.shutdown(cancel_futures=True)
    return directory


def _fetch_file(url: str, path: Path, digest: str) -> None:
    try:
        download_file(url, path, digest)
    except OSError as error:
        raise FerbenchError(
            f"The London Set could not be downloaded: {url}: {error}\n"
            "Run again to resume; finished files are kept. Without a network, get the set from "
            "doi:10.6084/m9.figshare.5047666 and give its directory as the path."
        ) from error
