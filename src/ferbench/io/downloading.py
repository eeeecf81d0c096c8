"""HTTP downloads of files with a known SHA-256."""

import hashlib
from pathlib import Path

from ferbench.io.files import write_atomically

_ATTEMPT_COUNT = 3
_TIMEOUT_SECONDS = 30


def has_checksum(path: Path, sha256: str) -> bool:
    """Compare a file with a checksum.

    Parameters
    ----------
    path
        The file, which need not exist.
    sha256
        The expected digest, in hexadecimal.

    Returns
    -------
    bool
        Whether the file exists and has that digest.
    """
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256


def download_file(url: str, path: Path, sha256: str) -> None:
    """Download a file, with retries, unless it is already there.

    Parameters
    ----------
    url
        An HTTP or HTTPS address.
    path
        The destination. It is written only once the checksum matches.
    sha256
        The expected digest, in hexadecimal.

    Raises
    ------
    OSError
        The error of the last attempt.
    """
    import pooch

    if has_checksum(path, sha256):
        return
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS, chunk_size=2**16)
    for attempt in range(1, _ATTEMPT_COUNT + 1):
        try:
            with write_atomically(path) as scratch:
                downloader(url, str(scratch), None)
                if not has_checksum(scratch, sha256):
                    raise OSError(f"the download is corrupt: its checksum is not {sha256}")
            return
        except OSError:
            if attempt == _ATTEMPT_COUNT:
                raise
