"""Join the parts of one descriptor into its feature store, beside the rows that still hold."""

from ferbench.io.feature_store import merge_stores, write_features
from ferbench.pipeline.job import Job


def main(job: Job) -> None:
    store, parts = job.output["store"], job.input.get("part", [])
    kept = (store, set(job.args["kept"])) if "kept" in job.args else None
    write_features(store, job.args["about"], merge_stores(parts, kept))
