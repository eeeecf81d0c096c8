"""Write a dataset's sample sheet with what alignment found, and list every sample left out."""

from typing import Any

from ferbench.evaluation.leakage.groups import Finding
from ferbench.io.feature_store import read_index
from ferbench.io.files import read_json, write_tsv
from ferbench.pipeline.job import Job
from ferbench.pipeline.stages._samples import findings_of

_LACKS = {
    "face": ("faces", "has no visible recording"),
    "motion": ("motion", "has no sequence or pair, so no motion descriptor"),
    "thermal": ("thermal", "has no thermal recording"),
}


def main(job: Job) -> None:
    """Also called after a failed run, with those of its inputs that are current."""
    rows: dict[str, dict[str, Any]] = {}
    lost: dict[tuple[str, str], str] = {}
    for sample in job.args["samples"]:
        rows[sample["sample"]] = {
            key: sample[key] for key in ("sample", "subject", "label", "path")
        }
        lost |= {(sample["sample"], _LACKS[need][1]): _LACKS[need][0] for need in sample["lacks"]}
    for file in job.input["alignment"]:
        table, camera = read_json(file), file.stem
        for sample, cells in table["rows"].items():
            rows[sample] |= {k: v for k, v in cells.items() if camera == "faces" or k != "align_ms"}
        lost |= dict.fromkeys(table["failures"].items(), camera)
    for file in job.input.get("store", ()):
        lost = dict.fromkeys(read_index(file).failures.items(), file.stem) | lost
    for sample in job.args["samples"]:
        rows[sample["sample"]].update(sample["extra"])

    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    write_tsv(job.output["samples"], columns, rows.values())
    excluded = [
        {"sample": sample, "path": rows[sample]["path"], "reason": reason, "stage": stage}
        for (sample, reason), stage in sorted(lost.items())
    ]
    excluded += [skipped | {"stage": "layout"} for skipped in job.args["skipped"]]
    write_tsv(job.output["excluded"], ("sample", "path", "reason", "stage"), excluded)
    dataset = job.wildcards["dataset"]
    findings = (f if f.dataset == dataset else f.swap_samples() for f in findings_of(job))
    columns = [name for name in Finding._fields if name != "dataset"]
    write_tsv(job.output["leaks"], columns, (each._asdict() for each in findings))
