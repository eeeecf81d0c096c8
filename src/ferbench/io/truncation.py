"""Detecting a truncated video from the structure of its container.

A video's frame count cannot tell: trimmed clips, variable frame rates and long audio tracks all
make intact files declare more frames than they hold. The container's own lengths can.
"""

from typing import BinaryIO

_MATROSKA = b"\x1aE\xdf\xa3"
_MATROSKA_PARENTS = (b"\x18S\x80g", b"\x1fC\xb6u")
"""The element ids of the segment and of a cluster."""
_MATROSKA_BLOCKS = (b"\xa0", b"\xa3")
_ASF_HEADER = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_ASF_DATA = bytes.fromhex("3626b2758e66cf11a6d900aa0062ce6c")
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MXF_PARTITION = bytes.fromhex("060e2b34020501010d0102010102")
_PACK_HEADER = b"\0\0\1\xba"
_TRANSPORT_LAYOUTS = ((188, 0), (192, 4), (204, 0))
"""The packet size and the offset of the sync byte in TS, in M2TS, and with error correction."""
_MAX_CHUNKS = 100_000
_TAIL_BYTES = 1 << 17
"""More than the largest Ogg page or MPEG packet."""
_ZERO_FILL_BYTES = 4096
_MAX_FINAL_ZEROS = 16
"""Zero bytes in which a complete video packet may end."""


def is_truncated(file: BinaryIO) -> bool:
    """Test whether a video file ends before the end that its container declares.

    Parameters
    ----------
    file : BinaryIO
        Seekable and open for binary reading.

    Returns
    -------
    bool
        False also for any format that is not a known container.
    """
    head, size = _read_at(file, 0, 1024), file.seek(0, 2)
    if head.startswith(b"RIFF"):
        return _find_riff_end(file, size) > size
    if head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide"):
        return _find_mp4_end(file, size) > size
    if head.startswith(_MATROSKA):
        return _is_matroska_truncated(file, size)
    if head.startswith(b"FLV"):
        return not _has_final_flv_tag(file, size)
    if head.startswith(_ASF_HEADER):
        return _find_asf_end(file, size) > size
    if head.startswith(_MXF_PARTITION):
        return _find_mxf_footer(head) >= size
    if head.startswith(b"OggS\0"):
        return not _has_final_ogg_page(file)
    if head.startswith((b"GIF87a", b"GIF89a")):
        return _is_gif_truncated(file, size)
    if head.startswith(_PACK_HEADER):
        return _is_program_stream_truncated(file, size)
    if head.startswith(b"\x1f\x07\0") and head[80:81] == b"\x3f":
        frame_size = 144_000 if head[3] & 0x80 else 120_000  # DV with 625 or 525 lines
        return bool(size % frame_size) or -_find_data_end(file) % frame_size > 80
    for packet_size, sync_offset in _TRANSPORT_LAYOUTS:
        if head[sync_offset::packet_size][:5] == b"G" * 5 and b"\0" in head:
            return _is_transport_stream_truncated(file, size, packet_size, sync_offset)
    return False


def has_zero_fill(file: BinaryIO) -> bool:
    """Test whether a file ends in zeros, as an interrupted download to a preallocated file does.

    Parameters
    ----------
    file : BinaryIO
        Seekable and open for binary reading.

    Returns
    -------
    bool
        Whether the last `_ZERO_FILL_BYTES` bytes are all zero.
    """
    return not any(_read_at(file, max(file.seek(0, 2) - _ZERO_FILL_BYTES, 0), _ZERO_FILL_BYTES))


def _read_at(file: BinaryIO, start: int, byte_count: int) -> bytes:
    file.seek(start)
    return file.read(byte_count)


def _find_data_end(file: BinaryIO) -> int:
    """The file's size without any zero fill."""
    end = file.seek(0, 2)
    if not has_zero_fill(file):
        return end
    while end:
        start = max(end - _TAIL_BYTES, 0)
        if data := _read_at(file, start, end - start).rstrip(b"\0"):
            return start + len(data)
        end = start
    return 0


def _find_last_marker(file: BinaryIO, marker: bytes, end: int) -> int | None:
    """The offset of the last ``marker`` within `_TAIL_BYTES` before ``end``."""
    start = max(end - _TAIL_BYTES, 0)
    index = _read_at(file, start, end - start).rfind(marker)
    return start + index if index >= 0 else None


def _find_riff_end(file: BinaryIO, size: int) -> int:
    """AVI: one RIFF chunk per gigabyte. A writer that could not seek leaves the length unset."""
    end = 0
    while end < size and (chunk := _read_at(file, end, 8)).startswith(b"RIFF"):
        length = int.from_bytes(chunk[4:], "little")
        if length in (0, 0xFFFFFFFF):
            break
        end += 8 + length
    return end


def _find_mp4_end(file: BinaryIO, size: int) -> int:
    """MP4 and QuickTime: a sequence of boxes, each with its length. Phones may append data."""
    end = 0
    for _ in range(_MAX_CHUNKS):
        box = _read_at(file, end, 16) if end < size else b""
        length = int.from_bytes(box[:4])
        length = int.from_bytes(box[8:]) if length == 1 else length
        essential = box[4:8] in (b"mdat", b"moov", b"moof")
        if length < 8 or (end + length > size and not essential):
            break
        end += length
    return end


def _is_matroska_truncated(file: BinaryIO, size: int) -> bool:
    """Elements with an id and a length, whose leading zero bits give their own widths.

    The segment and the clusters are entered if a live recorder has left their lengths open, or if
    zero fill may have replaced their ends.
    """
    offset, data_end = 0, _find_data_end(file)
    for _ in range(_MAX_CHUNKS):
        header = _read_at(file, offset, 13).ljust(13, b"\x80")
        id_width = 9 - header[0].bit_length()
        if offset >= data_end or id_width > 4 or not header[id_width]:
            break
        element_id, length_width = header[:id_width], 9 - header[id_width].bit_length()
        open_length = (1 << 7 * length_width) - 1
        length = int.from_bytes(header[id_width : id_width + length_width]) & open_length
        start = offset + id_width + length_width
        offset = start if length == open_length else start + length
        if offset > size:
            return element_id in (_MATROSKA, *_MATROSKA_PARENTS, *_MATROSKA_BLOCKS)
        if element_id in _MATROSKA_BLOCKS and data_end + _MAX_FINAL_ZEROS < offset:
            return offset < size  # the last block may be silent audio
        if element_id in _MATROSKA_PARENTS and data_end < size:
            offset = start
        elif element_id == _MATROSKA_PARENTS[0] and length != open_length:
            break
    return False


def _has_final_flv_tag(file: BinaryIO, size: int) -> bool:
    """Flash video: each tag starts with its length and is followed by it."""
    length = int.from_bytes(_read_at(file, max(size - 4, 0), 4))
    if not 11 <= length <= size - 4:
        return False
    return int.from_bytes(_read_at(file, size - 4 - length, 4)[1:]) + 11 == length


def _find_asf_end(file: BinaryIO, size: int) -> int:
    """WMV: a header object and a data object. In a broadcast, the latter's length is invalid."""
    header_size = int.from_bytes(_read_at(file, 16, 8), "little")
    if header_size + 24 > size:
        return header_size + 24
    properties = _read_at(file, 0, min(header_size, _TAIL_BYTES)).partition(_ASF_FILE_PROPERTIES)[2]
    is_broadcast = int.from_bytes(properties[72:73]) & 1
    data_header = _read_at(file, header_size, 24)
    if is_broadcast or not data_header.startswith(_ASF_DATA):
        return size
    return header_size + int.from_bytes(data_header[16:], "little")


def _find_mxf_footer(head: bytes) -> int:
    """MXF: the header partition has the footer's offset, or 0 if the writer could not seek."""
    length_byte = int.from_bytes(head[16:17])
    start = 17 + (length_byte & 0x7F if length_byte & 0x80 else 0)
    return int.from_bytes(head[start + 24 : start + 32])


def _has_final_ogg_page(file: BinaryIO) -> bool:
    """Ogg: the last page is complete and has the end-of-stream flag."""
    start = _find_last_marker(file, b"OggS\0", _find_data_end(file) + 1)
    if start is None:
        return False
    page = _read_at(file, start, _TAIL_BYTES)
    if len(page) < 27:
        return False
    body_start = 27 + page[26]
    return bool(page[5] & 4) and body_start + sum(page[27:body_start]) <= len(page)


def _is_gif_truncated(file: BinaryIO, size: int) -> bool:
    """GIF: blocks of length-prefixed chunks. Some encoders omit the trailer, or append data."""

    def get_palette_size(flags: bytes) -> int:
        return 6 << (flags[0] & 7) if flags and flags[0] & 0x80 else 0

    if _read_at(file, size - 2, 2) == b"\0;":
        return False
    offset = 13 + get_palette_size(_read_at(file, 10, 1))
    while (introducer := _read_at(file, offset, 1)) in (b"!", b","):
        offset += 2 if introducer == b"!" else 11 + get_palette_size(_read_at(file, offset + 9, 1))
        while length := int.from_bytes(_read_at(file, offset, 1)):
            offset += 1 + length
        offset += 1
    return offset > size or (introducer == b"\0" and offset > _find_data_end(file) + 1)


def _is_program_stream_truncated(file: BinaryIO, size: int) -> bool:
    """MPEG program stream: a pack header is followed by packets, each with its length."""
    data_end = _find_data_end(file)
    offset = _find_last_marker(file, _PACK_HEADER, data_end) or 0
    for _ in range(_MAX_CHUNKS):
        header = _read_at(file, offset, 14).ljust(14, b"\0")
        if not header.startswith(b"\0\0\1") or header[3] < 0xBA:
            break
        if header.startswith(_PACK_HEADER):
            offset += 14 + (header[13] & 7) if header[4] >> 6 == 1 else 12  # MPEG-2 or MPEG-1
        else:
            offset += 6 + int.from_bytes(header[4:6])
        is_video = header[3] >> 4 == 0xE  # silent audio may end in any number of zeros
        if offset > size or (is_video and offset > data_end + _MAX_FINAL_ZEROS):
            return True
    return False


def _is_transport_stream_truncated(
    file: BinaryIO, size: int, packet_size: int, sync_offset: int
) -> bool:
    """MPEG transport stream: packets of one size. Appended data has no sync byte."""
    data_end = _find_data_end(file)
    start = (data_end - 1) // packet_size * packet_size
    if _read_at(file, start + sync_offset, 1) not in (b"G", b""):
        return False
    return start + packet_size > min(size, data_end + _MAX_FINAL_ZEROS)
