"""Opening a method's feature stores in a job."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ferbench.core.declarations import Method
from ferbench.evaluation.features import FeatureBlock, FeatureTable
from ferbench.io.feature_store import read_index
from ferbench.pipeline.job import Job
from ferbench.pipeline.stages._losses import check_losses


def open_table(
    job: Job, method: Method, blocks: Iterable[Mapping[str, Any]], rows: Iterable[Sequence[Any]]
) -> FeatureTable:
    """Stops the method if a descriptor that it cannot do without lost too many samples."""
    opened, rows = [], list(rows)
    # Where some rows only train, it is their loss that spoils a model.
    counted = {row[0] for row in rows if not row[3]} or {row[0] for row in rows}
    for block in blocks:
        path = job.input["store"][block["store"]]
        opened.append(FeatureBlock.at(path, block))
        if len(opened) <= len(method.descriptors):
            index, what = read_index(path), f"The descriptor '{path.stem}' on '{path.parts[-3]}'"
            failures = {sample: why for sample, why in index.failures.items() if sample in counted}
            total = len(counted.intersection(index.samples)) + len(failures)
            check_losses(what, failures, total, job.args["max_excluded"])
    return FeatureTable(opened, rows)
