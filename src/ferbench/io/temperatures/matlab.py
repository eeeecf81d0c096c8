"""The check on a MATLAB 5 file that SciPy omits: an invalid data type crashes its reader."""

import struct
import zlib
from pathlib import Path

from ferbench.core.errors import UnreadableError

_FILE_HEADER_BYTES = 128
_COMPRESSED = 15
_NUMERIC_CLASSES = range(6, 16)
_NUMERIC_TYPES = (1, 2, 3, 4, 5, 6, 7, 9, 12, 13)
_COMPLEX_FLAG = 0x800
_PREFIX_BYTES = 4096
"""More than a variable's flags, dimensions and name."""


def check_real_matrix(path: Path, name: str) -> None:
    """Raise `UnreadableError` unless a variable is stored as real numbers.

    Parameters
    ----------
    path : Path
        A file in the format of MATLAB 5 to 7.2, whose variables SciPy can list.
    name : str
        The variable.
    """
    with path.open("rb") as file:
        byte_order = "<" if file.read(_FILE_HEADER_BYTES).endswith(b"IM") else ">"
        offset = _FILE_HEADER_BYTES
        while prefix := file.read(_PREFIX_BYTES):
            data_type, length = struct.unpack_from(f"{byte_order}II", prefix)
            if data_type == _COMPRESSED:
                prefix = zlib.decompressobj().decompress(prefix[8 : 8 + length], _PREFIX_BYTES)
            (flags,) = struct.unpack_from(f"{byte_order}I", prefix, 16)
            _, _, name_offset = _parse_element(prefix, 24, byte_order)
            _, stored_name, values_offset = _parse_element(prefix, name_offset, byte_order)
            if stored_name.decode("latin-1") == name:
                is_real = flags & 0xFF in _NUMERIC_CLASSES and not flags & _COMPLEX_FLAG
                if (
                    is_real
                    and _parse_element(prefix, values_offset, byte_order)[0] in _NUMERIC_TYPES
                ):
                    return
                break
            offset = file.seek(offset + 8 + length)
    raise UnreadableError(
        f"{path.name} is damaged, or '{name}' holds values that are not real numbers"
    )


def _parse_element(data: bytes, offset: int, byte_order: str) -> tuple[int, bytes, int]:
    """An element's data type, its content and the offset of the next element."""
    data_type, length = struct.unpack_from(f"{byte_order}II", data, offset)
    if short_length := data_type >> 16:
        return data_type & 0xFFFF, data[offset + 4 : offset + 4 + short_length], offset + 8
    return data_type, data[offset + 8 : offset + 8 + length], offset + 8 + length + -length % 8
