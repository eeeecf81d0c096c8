"""Feature stores: ``features`` (samples x dimensions) and ``sample`` (ids), sorted by id."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ferbench.core.errors import FerbenchError
from ferbench.io import store

MAX_DIMENSIONS = 1_000_000

_BATCH_VALUES = 2**22  # values read or written at a time
_MAX_OPEN_FILES = 200  # the limit of a process is often 256


def validate_feature_vector(descriptor: str, sample: str, vector: Any) -> np.ndarray:
    """Validate a descriptor's output for one sample.

    Parameters
    ----------
    descriptor, sample : str
        The descriptor's name and the sample id, for error messages.
    vector : array_like
        The output.

    Returns
    -------
    ndarray of float32, shape (n_features,)

    Raises
    ------
    FerbenchError
        Unless the output is a flat vector of 1 to `MAX_DIMENSIONS` finite numbers.
    """
    message_prefix = f"The descriptor '{descriptor}' gave sample '{sample}'"
    try:
        with np.errstate(over="ignore"):
            row = np.asarray(vector, dtype=np.float32)
    except TypeError, ValueError:
        raise FerbenchError(
            f"{message_prefix} something that is not a vector of numbers."
        ) from None
    if row.ndim != 1 or not 0 < row.size <= MAX_DIMENSIONS:
        raise FerbenchError(
            f"{message_prefix} the shape {row.shape}: "
            f"it must be flat, of 1 to {MAX_DIMENSIONS:,} values."
        )
    if not np.isfinite(row).all():
        raise FerbenchError(
            f"{message_prefix} NaN or infinity, at index {np.argmin(np.isfinite(row))}."
        )
    return row


def _check_width(
    descriptor: str, sample: str, width: int, first_sample: str, expected_width: int
) -> None:
    if width != expected_width:
        raise FerbenchError(
            f"The descriptor '{descriptor}' changes length: {width} values for sample "
            f"'{sample}', but {expected_width} for '{first_sample}'."
        )


def write_features(
    path: Path, metadata: Mapping[str, Any], rows: Iterable[tuple[str, np.ndarray | str]]
) -> None:
    """Stream rows into a new feature store.

    Parameters
    ----------
    path : Path
        The HDF5 file, which is written atomically.
    metadata : Mapping[str, Any]
        The ``descriptor`` name, its ``parameters`` and its ``code_digest``.
    rows : Iterable[tuple[str, np.ndarray | str]]
        Each sample id with its vector, or with the reason for its exclusion. The vectors have
        equal lengths. uint8 is stored as it is, and any other dtype as float32.
    """
    samples: list[str] = []
    failures: dict[str, str] = {}
    pending_rows: list[np.ndarray] = []
    digest = hashlib.sha256()
    with store.create_file(path, "features") as file:
        for sample, row in rows:
            if isinstance(row, str):
                failures[sample] = row
                continue
            if not samples:
                width = row.size
            samples.append(sample)
            _check_width(metadata["descriptor"], sample, row.size, samples[0], width)
            pending_rows.append(row.astype(np.uint8 if row.dtype == np.uint8 else np.float32))
            digest.update(sample.encode() + b"\0" + pending_rows[-1].tobytes())
            if len(pending_rows) * width >= _BATCH_VALUES:
                store.append_rows(file, "features", np.array(pending_rows), last=False)
                pending_rows.clear()
        final_rows = np.array(pending_rows) if pending_rows else np.empty((0, 0), np.float32)
        store.append_rows(file, "features", final_rows, last=True)
        store.write_strings(file, "sample", samples)
        store.write_failures(file, failures)
        parameters = json.dumps(metadata["parameters"])
        file.attrs.update({**metadata, "parameters": parameters, "digest": digest.hexdigest()})


@dataclass
class StoreIndex:
    """A feature store's contents other than the feature matrix."""

    samples: list[str]
    width: int
    failures: dict[str, str]
    digest: str
    """The SHA-256 of the sample ids and the features."""
    parameters: dict[str, Any]


def read_index(path: Path) -> StoreIndex:
    """Read a feature store's `StoreIndex` without loading the features."""
    with store.open_validated(path, "features") as file:
        samples = store.read_strings(file, "sample")
        width = file["features"].shape[1]
        return StoreIndex(
            samples,
            width,
            store.read_failures(file),
            file.attrs["digest"],
            json.loads(file.attrs["parameters"]),
        )


def _iter_batches(dataset: h5py.Dataset) -> Iterable[slice]:
    step = max(1, _BATCH_VALUES // max(1, dataset.shape[1]))
    return (slice(start, start + step) for start in range(0, len(dataset), step))


def verify_checksum(path: Path) -> None:
    """Raise `FerbenchError` unless a store's ids and features match its digest."""
    digest = hashlib.sha256()
    with store.open_validated(path, "features") as file:
        samples = store.read_strings(file, "sample")
        for batch in _iter_batches(file["features"]):
            for sample, row in zip(samples[batch], file["features"][batch], strict=False):
                digest.update(sample.encode() + b"\0" + row.tobytes())
        if digest.hexdigest() != file.attrs["digest"]:
            raise FerbenchError(f"{path} is damaged: delete it, and run the workflow again.")


def read_features_into(path: Path, samples: Sequence[str], columns: slice, out: np.ndarray) -> None:
    """Copy a selection of a store's features into an existing array.

    Parameters
    ----------
    path : Path
        The feature store.
    samples : Sequence[str]
        The sample id of each row of ``out``.
    columns : slice
        The feature columns to copy.
    out : ndarray of float, shape (len(samples), n_columns)
        The destination. Rows of samples that the store lacks are set to NaN.
    """
    output_rows = {sample: row for row, sample in enumerate(samples)}
    with store.open_validated(path, "features") as file:
        rows = np.array(
            [output_rows.get(sample_id, -1) for sample_id in store.read_strings(file, "sample")],
            int,
        )
        out[np.setdiff1d(np.arange(len(samples)), rows)] = np.nan
        for batch in _iter_batches(file["features"]):
            is_selected = rows[batch] >= 0
            if is_selected.any():
                out[rows[batch][is_selected]] = file["features"][batch][is_selected, columns]


def read_features(path: Path) -> tuple[list[str], np.ndarray]:
    """Verify a store's checksum, and return its ids and its (samples, features) matrix."""
    verify_checksum(path)
    with store.open_validated(path, "features") as file:
        return store.read_strings(file, "sample"), file["features"][()]


def _read_rows(dataset: h5py.Dataset, rows: Sequence[int]) -> Iterator[np.ndarray]:
    first, stop = min(rows), max(rows) + 1
    if stop - first > 2 * len(rows):
        return iter([dataset[row] for row in rows])
    return iter(dataset[first:stop][np.subtract(rows, first)])


def merge_stores(
    parts: Sequence[Path], retained: tuple[Path, Collection[str]] | None = None
) -> Iterator[tuple[str, np.ndarray | str]]:
    """Merge feature stores, with few rows in memory at a time.

    Parameters
    ----------
    parts : Sequence[Path]
        The stores. A later one takes precedence over an earlier one.
    retained : tuple[Path, Collection[str]] | None
        One more store, and the sample ids to take from it unless a part has them.

    Yields
    ------
    tuple[str, ndarray | str]
        The exclusions as (id, reason), then the rows as (id, vector), each sorted by id.
    """
    paths, retained_samples = (
        ([retained[0], *parts], set(retained[1])) if retained else (parts, None)
    )
    locations: dict[str, tuple[int, int] | str] = {}
    width = 1
    for store_index, path in enumerate(paths):
        verify_checksum(path)
        index = read_index(path)
        width = max(width, index.width)
        store_locations = {
            sample_id: (store_index, row) for row, sample_id in enumerate(index.samples)
        } | index.failures
        locations |= (
            store_locations
            if store_index or retained_samples is None
            else {
                sample_id: store_locations[sample_id]
                for sample_id in retained_samples & {*store_locations}
            }
        )
    yield from sorted(
        (sample_id, location)
        for sample_id, location in locations.items()
        if isinstance(location, str)
    )
    ordered = sorted(
        (sample_id, *location)
        for sample_id, location in locations.items()
        if not isinstance(location, str)
    )

    def open_dataset(store_index: int, stack: ExitStack) -> h5py.Dataset:
        return stack.enter_context(store.open_validated(paths[store_index], "features"))["features"]

    batch_size = max(1, 4 * _BATCH_VALUES // width)
    with ExitStack() as outer_stack:
        datasets = [
            open_dataset(store_index, outer_stack)
            for store_index in range(min(len(paths), _MAX_OPEN_FILES))
        ]
        for start in range(0, len(ordered), batch_size):
            batch = ordered[start : start + batch_size]
            rows: dict[int, list[int]] = {}
            for _, store_index, row in batch:
                rows.setdefault(store_index, []).append(row)
            loaded = {}
            for store_index, store_rows in rows.items():
                with ExitStack() as inner_stack:
                    dataset = (
                        datasets[store_index]
                        if store_index < len(datasets)
                        else open_dataset(store_index, inner_stack)
                    )
                    loaded[store_index] = _read_rows(dataset, store_rows)
            yield from ((sample, next(loaded[store_index])) for sample, store_index, _ in batch)
