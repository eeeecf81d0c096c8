"""ferbench's HDF5 files: format versions, shared helpers, and shards of aligned samples.

Each file has one writer and is renamed atomically when complete, so readers need no file locks,
which NFS and Lustre often lack.
"""

import dataclasses
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ferbench.core.clip import STATUSES, WIDE_SIZE, Clip, ThermalPair
from ferbench.core.errors import FerbenchError
from ferbench.io.files import write_atomically
from ferbench.io.packing import Packing, pack_array, unpack_array
from ferbench.io.stored_fields import RECORD_FIELDS

FORMAT_VERSIONS = {"faces": 2, "thermal": 2, "fold model": 3, "model": 3}
FORMAT_VERSIONS |= {"features": 1, "cascade": 1, "checkpoint": 1}

AlignedRecord = Clip | ThermalPair
_RECORD_TYPES: dict[str, type[AlignedRecord]] = {"faces": Clip, "thermal": ThermalPair}
_WRITE_BUFFER_BYTES = 2**24  # bytes


@contextmanager
def create_file(path: Path, kind: str) -> Iterator[h5py.File]:
    """Create an HDF5 file atomically, tagged with ``kind``, a key of `FORMAT_VERSIONS`."""
    with (
        write_atomically(path) as temporary_path,
        h5py.File(temporary_path, "w", locking=False) as file,
    ):
        file.attrs.update(format=f"ferbench {kind}", format_version=FORMAT_VERSIONS[kind])
        yield file


def _get_kind(file: h5py.File) -> str:
    return str(file.attrs.get("format", "")).removeprefix("ferbench ")


def open_file(path: Path) -> h5py.File:
    """Open an HDF5 file for reading, without locking or validating it."""
    # Without a chunk cache, HDF5 reads only the requested bytes instead of the entire chunk.
    return h5py.File(path, "r", locking=False, rdcc_nbytes=0)


def _find_external_reference(file: h5py.File) -> str | None:
    """Return the name of a link or dataset that could read another file, without following it."""

    def check_link(name: bytes, link: h5py.h5l.LinkInfo) -> bytes | None:
        if link.type != h5py.h5l.TYPE_HARD:
            return name
        item = h5py.h5o.open(file.id, name)
        if isinstance(item, h5py.h5d.DatasetID):
            properties = item.get_create_plist()
            if properties.get_external_count() or properties.get_layout() == h5py.h5d.VIRTUAL:
                return name
        return None

    name = file.id.links.visit(check_link, info=True)
    return None if name is None else name.decode(errors="replace")


@contextmanager
def open_validated(path: Path, *kinds: str) -> Iterator[h5py.File]:
    """Open a ferbench file for reading, and validate it.

    Parameters
    ----------
    path : Path
        An HDF5 file.
    *kinds : str
        The accepted keys of `FORMAT_VERSIONS`.

    Yields
    ------
    h5py.File

    Raises
    ------
    FerbenchError
        If the file is missing, damaged, of another kind, of a later format version, or not
        self-contained.
    """
    try:
        file = open_file(path)
    except OSError as error:
        cause = f"it is damaged or not HDF5 ({error})" if path.exists() else "it does not exist"
        raise FerbenchError(f"Cannot open {path}: {cause}.") from None
    with file:
        if _get_kind(file) not in kinds:
            message = f"{path} is not a ferbench {kinds[0]} file."
            if kinds == ("model",):
                message += " `ferbench run models` trains one on an entire dataset."
            raise FerbenchError(message)
        if file.attrs["format_version"] > FORMAT_VERSIONS[_get_kind(file)]:
            raise FerbenchError(f"{path} was written by a later ferbench: upgrade to read it.")
        try:
            reference = _find_external_reference(file)
        except (KeyError, OSError, RuntimeError) as error:
            raise FerbenchError(f"Cannot open {path}: it is damaged ({error}).") from None
        if reference is not None:
            raise FerbenchError(
                f"Cannot open {path}: {reference!r} is a link or has external storage. "
                "A ferbench file must be self-contained."
            )
        yield file


def write_strings(group: h5py.Group, name: str, strings: Iterable[str]) -> None:
    """Write ``strings`` to ``group[name]`` as a 1-D UTF-8 dataset."""
    group.create_dataset(name, data=np.array([*strings], dtype=h5py.string_dtype()))


def read_strings(group: h5py.Group, name: str) -> list[str]:
    """Read a dataset written by `write_strings`."""
    return group[name].asstr()[:].tolist()


def write_failures(file: h5py.File, failures: Mapping[str, str]) -> None:
    """Write the exclusion reason of each sample id in ``failures``."""
    write_strings(file, "excluded/sample", failures)
    write_strings(file, "excluded/reason", failures.values())


def read_failures(file: h5py.File) -> dict[str, str]:
    """Return the exclusion reason by sample id, for a shard or a feature store."""
    columns = (read_strings(file, f"excluded/{name}") for name in ("sample", "reason"))
    return dict(zip(*columns, strict=True))


def append_rows(file: h5py.File, name: str, rows: np.ndarray, last: bool) -> None:
    """Append rows to a dataset, creating it if necessary.

    Parameters
    ----------
    file : h5py.File
        A file that is open for writing.
    name : str
        The dataset's name.
    rows : ndarray, shape (rows, ...)
        The data to append.
    last : bool
        Whether no more rows follow. A dataset written in one call is stored contiguously, without
        the padding of chunks.
    """
    if name not in file and last:
        file[name] = rows
    elif name not in file:
        row_shape = rows.shape[1:]
        chunk_shape = (max(1, 2**18 // rows[:1].nbytes), *row_shape)
        file.create_dataset(name, data=rows, maxshape=(None, *row_shape), chunks=chunk_shape)
    elif len(rows):
        dataset = file[name]
        dataset.resize(len(dataset) + len(rows), axis=0)
        dataset[-len(rows) :] = rows


def _compute_wide_crops(clip: Clip) -> np.ndarray:
    """Recompute ``clip.wide`` from the original frames."""
    from ferbench.io.transforms import warp_to_rgb  # imports OpenCV, which few readers need

    pairs = zip(clip.originals, clip.wide_transforms, strict=True)
    return np.array([warp_to_rgb(frame, transform, WIDE_SIZE) for frame, transform in pairs])


def _get_stored_fields(record: AlignedRecord) -> dict[str, Any]:
    """Return the fields to store. `wide` is omitted if `originals` reproduces it exactly."""
    fields = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    if isinstance(record, Clip) and record.originals.size:
        if np.array_equal(_compute_wide_crops(record), record.wide):
            del fields["wide"]
        else:
            fields["originals"] = record.originals[:0]
    return fields


def write_shard(path: Path, kind: str, records: Iterable[tuple[str, AlignedRecord | str]]) -> None:
    """Stream aligned samples to a shard.

    Parameters
    ----------
    path : Path
        The output file.
    kind : {"faces", "thermal"}
        Whether the records are of type `Clip` or `ThermalPair`.
    records : iterable of (str, Clip or ThermalPair or str)
        Each sample's id and record. A string instead of a record is the exclusion reason.
    """
    samples: list[str] = []
    entries: list[str] = []
    failures: dict[str, str] = {}
    buffer, offset = bytearray(), 0
    with create_file(path, kind) as file:
        file.attrs["statuses"] = json.dumps(STATUSES)
        for sample, record in records:
            if isinstance(record, str):
                failures[sample] = record
                continue
            json_fields, arrays = {}, {}
            for name, value in RECORD_FIELDS[kind].to_stored(_get_stored_fields(record)).items():
                if isinstance(value, np.ndarray):
                    data, packing = pack_array(value)
                    arrays[name] = [offset, offset + len(data), *packing]
                    buffer += data
                    offset += len(data)
                else:
                    json_fields[name] = value
            samples.append(sample)
            entries.append(json.dumps([json_fields, arrays], default=lambda scalar: scalar.item()))
            if len(buffer) >= _WRITE_BUFFER_BYTES:
                append_rows(file, "bytes", np.frombuffer(buffer, np.uint8), last=False)
                buffer = bytearray()
        append_rows(file, "bytes", np.frombuffer(buffer, np.uint8), last=True)
        write_strings(file, "sample", samples)
        write_strings(file, "record", entries)
        write_failures(file, failures)


class _LazyArrays:
    """Loads a record's arrays on first use, since most descriptors need one or two of them."""

    _bytes: h5py.Dataset
    _arrays: dict[str, list[Any]]

    def __getattr__(self, name: str) -> np.ndarray:
        if name == "wide" and isinstance(self, Clip) and name not in self._arrays:
            array = _compute_wide_crops(self)
        elif name.startswith("_") or name not in self._arrays:
            raise AttributeError(name)
        else:
            start, stop, *packing = self._arrays[name]
            array = unpack_array(self._bytes[start:stop], Packing(*packing))
        setattr(self, name, array)
        return array


_LAZY_RECORD_TYPES = {
    kind: type(record.__name__, (record, _LazyArrays), {}) for kind, record in _RECORD_TYPES.items()
}


def _read_version_1(file: h5py.File, only: Collection[str] | None) -> dict[str, Any]:
    """Read a shard of format version 1: one group per sample and one dataset per array."""
    records = {}
    for index, sample in enumerate(read_strings(file, "sample")):
        if only is None or sample in only:
            group = file[f"clips/{index}"]
            arrays = {name: array[()] for name, array in group.items()}
            fields = arrays | json.loads(group.attrs["fields"])
            records[sample] = _RECORD_TYPES[_get_kind(file)](
                **RECORD_FIELDS[_get_kind(file)].to_current(fields)
            )
    return records


@contextmanager
def open_shard(path: Path, only: Collection[str] | None = None) -> Iterator[dict[str, Any]]:
    """Open a shard for random access.

    Parameters
    ----------
    path, only
        See `read_shard`.

    Yields
    ------
    dict of str to Clip or ThermalPair
        The records by sample id. Arrays load lazily, so use them inside the ``with`` block.
    """
    with open_validated(path, *_RECORD_TYPES) as file:
        kind = _get_kind(file)
        if file.attrs["format_version"] == 1:
            yield _read_version_1(file, only)
            return
        data = file["bytes"]
        records: dict[str, Any] = {}
        columns = (read_strings(file, name) for name in ("sample", "record"))
        for sample, entry in zip(*columns, strict=True):
            if only is None or sample in only:
                json_fields, arrays = map(RECORD_FIELDS[kind].to_current, json.loads(entry))
                records[sample] = object.__new__(_LAZY_RECORD_TYPES[kind])
                vars(records[sample]).update(json_fields, _arrays=arrays, _bytes=data)
        yield records


def read_shard(path: Path, only: Collection[str] | None = None) -> Iterator[tuple[str, Any]]:
    """Iterate over the aligned samples of a shard, holding one at a time in memory.

    Parameters
    ----------
    path : Path
        A shard of visible or thermal faces.
    only : Collection[str] or None
        The ids of the samples to read. None reads all.

    Yields
    ------
    (str, Clip or ThermalPair)
        A sample's id and record. Arrays load lazily, so use them before the iteration ends.
    """
    with open_shard(path, only) as records:
        for sample in list(records):
            yield sample, records.pop(sample)
