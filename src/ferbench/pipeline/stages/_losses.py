"""Stopping a dataset that has lost too many samples for its results to mean anything."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ferbench.core.errors import FerbenchError
from ferbench.io.files import read_json


def check_losses(what: str, failures: Mapping[str, str], total: int, limit: float) -> None:
    if len(failures) <= limit * total and (not failures or len(failures) < total):
        return
    kinds = {sample: re.sub(r"\S*[\d/.]\S*", "", reason) for sample, reason in failures.items()}
    examples = {kind: failures[sample] for sample, kind in sorted(kinds.items(), reverse=True)}
    commonest = Counter(sorted(kinds.values())).most_common(3)
    raise FerbenchError(
        f"{what} stopped: {len(failures)} of {total} samples were excluded, and max_excluded "
        f"allows {limit:.0%}. "
        + "; ".join(f"{count} like this: {examples[kind].rstrip('.')}" for kind, count in commonest)
        + ". All are listed in excluded.tsv."
    )


def admit(alignment: Path, side: Mapping[str, Any], limit: float) -> set[str]:
    """The samples that some method may predict, unless too many faces were lost.

    A test part whose lost samples are guessed does not count.
    """
    table = read_json(alignment)
    counted = {sample for sample, *_ in side["samples"]} - {*side.get("guessed", ())}
    failures = {sample: why for sample, why in table["failures"].items() if sample in counted}
    total = len(table["rows"].keys() & counted) + len(failures)
    check_losses(f"The dataset '{side['dataset']}'", failures, total, limit)
    return {*table["rows"], *side["thermal"]}
