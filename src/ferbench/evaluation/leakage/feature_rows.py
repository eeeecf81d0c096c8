"""Find samples without recordings that have identical rows of stored features."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from ferbench.core.sheet import Sheet
from ferbench.evaluation.leakage.groups import Member
from ferbench.fingerprints import hash_values
from ferbench.fingerprints.files import compute_cached

_MIN_DISTINCT_VALUES = 8
"""Rows with fewer distinct values, such as flags and ratings, can be equal by chance. A non-integer
value counts twice.
"""
_MAX_SHARING_SUBJECTS = 3
"""A row shared by more subjects is a placeholder for a failed measurement, not a duplicate."""


def _hash_rows(file: Path, samples: list[str]) -> dict[str, str]:
    import numpy as np

    from ferbench.io.feature_files import read_feature_file
    from ferbench.io.feature_store import validate_feature_vector

    rows, digests = read_feature_file(file, samples), {}
    for sample in filter(rows.__contains__, samples):
        row = validate_feature_vector(file.name, sample, rows[sample]) + 0  # -0.0 becomes 0.0
        values = np.unique(row)
        if len(values) + np.count_nonzero(values % 1) >= _MIN_DISTINCT_VALUES:
            digests[sample] = hashlib.sha256(row.tobytes()).hexdigest()[:20]
    return digests


def find_shared_rows(
    datasets: Mapping[str, tuple[Sheet, Sequence[Path]]],
) -> dict[Member, list[str]]:
    """Find the feature rows that occur under more than one subject or dataset.

    Parameters
    ----------
    datasets : Mapping[str, tuple[Sheet, Sequence[Path]]]
        The sheet and the feature files by dataset name. Datasets with recordings are ignored.

    Returns
    -------
    dict[Member, list[str]]
        The digests of the shared rows by (dataset, sample id), for the samples that have any.
    """
    members_by_digest: dict[str, dict[Member, str]] = defaultdict(dict)
    for name, (sheet, files) in datasets.items():
        subjects = {sample.source.sample: sample.subject for sample in sheet.samples}
        for file in () if sheet.has_recordings else files:
            compute = partial(_hash_rows, samples=[*subjects])
            for sample, key in compute_cached(
                f"rows {hash_values([*subjects])}", file, compute
            ).items():
                members_by_digest[key][name, sample] = subjects[sample]
    shared = defaultdict(list)
    for key, members in sorted(members_by_digest.items()):
        group_ids = {(name, subject or sample) for (name, sample), subject in members.items()}
        if len(group_ids) > 1 and len({*members.values()}) <= _MAX_SHARING_SUBJECTS:
            for member in members:
                shared[member].append(key)
    return shared
