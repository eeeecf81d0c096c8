"""The checks on a TIFF stack that OpenCV omits: it reports every failure as the last page."""

import struct
from pathlib import Path

from ferbench.core.errors import UnreadableError

_BYTE_ORDERS = {b"II": "<", b"MM": ">"}
_BIG_TIFF = 43


def count_pages(path: Path) -> int:
    """Count the pages by following the chain of image file directories.

    Parameters
    ----------
    path : Path
        A TIFF or BigTIFF file.

    Returns
    -------
    int
        At least 1. Any other format counts as one page.

    Raises
    ------
    UnreadableError
        If the chain leaves the file or has a cycle.
    """
    with path.open("rb") as file:
        size = file.seek(0, 2)
        file.seek(0)
        if (byte_order := _BYTE_ORDERS.get(file.read(2))) is None:
            return 1
        page_offsets: set[int] = set()

        def read_integer(offset: int, code: str) -> int:
            width = struct.calcsize(byte_order + code)
            if offset + width > size:
                raise UnreadableError(
                    f"{path.name} is truncated: it ends within its list of pages; copy it again"
                )
            file.seek(offset)
            return struct.unpack(byte_order + code, file.read(width))[0]

        is_big = read_integer(2, "H") == _BIG_TIFF
        count_code, offset_code, count_size, entry_size = (
            ("Q", "Q", 8, 20) if is_big else ("H", "I", 2, 12)
        )
        offset = read_integer(8 if is_big else 4, offset_code)
        while offset:
            if offset in page_offsets:
                raise UnreadableError(f"{path.name} is damaged: its list of pages has a cycle")
            page_offsets.add(offset)
            entry_count = read_integer(offset, count_code)
            offset = read_integer(offset + count_size + entry_count * entry_size, offset_code)
    return max(len(page_offsets), 1)


def check_readable(path: Path) -> None:
    """Read an entire file that OpenCV failed to decode, to raise any `OSError` that it hid."""
    with path.open("rb") as file:
        while file.read(1 << 20):
            pass
