"""Join what the shards found, so that later jobs need none of them."""

from ferbench.io.files import read_json, write_json
from ferbench.pipeline.job import Job


def main(job: Job) -> None:
    tables = [*map(read_json, job.input.get("table") or job.input.get("thermal_table", []))]
    # A dataset without recordings has no shards, and loses no sample.
    tables = tables or [{"rows": {sample: {} for sample in job.args["raw"]}, "failures": {}}]
    joined = {
        key: dict(sorted(item for table in tables for item in table[key].items()))
        for key in ("rows", "failures")
    }
    source = {key: job.args[key] for key in ("folder", "raw")}
    about = {
        "shards": [need.wildcards["shard"] for need in job.needs],
        "note": tables[0].get("note"),
    }
    write_json(job.output["alignment"], joined | source | about, indent=None)
