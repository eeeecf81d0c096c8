"""Compute one descriptor for one shard or a few."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ferbench.core.declarations import Descriptor, resolve_object
from ferbench.core.errors import SampleError
from ferbench.descriptors.extraction import compute_descriptor
from ferbench.io import feature_store, store
from ferbench.pipeline.failures import is_out_of_memory
from ferbench.pipeline.job import Job
from ferbench.registry.plugins import restore_declaration

_SHARDS = ("faces", "thermal", "landmarks", "paper_faces")
Rows = Iterator[tuple[str, np.ndarray | str]]


def _from_shards(job: Job, descriptor: Descriptor) -> Rows:
    paths, samples = (
        [p for kind in _SHARDS for p in job.input.get(kind, ())],
        set(job.args["samples"]),
    )
    # A sample without a face is counted against the dataset; any other loss against the descriptor.
    for path in paths if "faces" not in job.input else ():
        with store.open_validated(path, "thermal", "faces") as file:
            yield from store.read_failures(file).items()
    records = (item for path in paths for item in store.read_shard(path, samples))
    for sample, record in job.progress(records, len(samples), "samples"):
        try:
            yield sample, compute_descriptor(descriptor, sample, record)
        except SampleError as error:
            if is_out_of_memory(error):
                raise
            yield sample, str(error)


def _from_store(job: Job, descriptor: Descriptor) -> Rows:
    samples, features = feature_store.read_features(job.input["store"][0])
    if samples:
        rows = [job.args["samples"][sample] for sample in samples]
        derived = resolve_object(descriptor.function)(
            features, rows, job.args["seed"], **descriptor.settings
        )
        for sample, row in zip(samples, derived, strict=True):
            if isinstance(row, str):
                yield sample, row
            else:
                yield sample, feature_store.validate_feature_vector(descriptor.name, sample, row)


def _from_file(job: Job, descriptor: Descriptor) -> Rows:
    file = Path(job.args["file"])
    found = resolve_object(descriptor.function)(file, job.args["samples"])
    for sample in job.args["samples"]:
        if sample in found:
            yield (
                sample,
                feature_store.validate_feature_vector(descriptor.name, sample, found[sample]),
            )
        else:
            yield sample, f"not in {file.name}"


def main(job: Job) -> None:
    descriptor = restore_declaration(Descriptor, job.args["declaration"])
    rows = (
        _from_file if "file" in job.args else _from_store if "store" in job.input else _from_shards
    )
    feature_store.write_features(job.output["part"], job.args["about"], rows(job, descriptor))
