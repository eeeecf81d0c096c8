"""The field names that stored files use, which stay the same when the code's names change.

To rename a field, keep its entry in `names` and add ``"stored_name": "new_name"`` to `renamed`.
The corresponding table for model files is in `ferbench.models.serialization.migration`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class StoredFields:
    """The fields of one stored type.

    Parameters
    ----------
    names
        The names in files, separated by spaces. A released name is never changed or reused.
    renamed
        The current name by stored name, where the two differ.
    """

    names: str = ""
    renamed: Mapping[str, str] = field(default_factory=dict)

    def to_current[T](self, values: Mapping[str, T]) -> dict[str, T]:
        """Return `values`, whose keys are stored names, with the current names as keys."""
        return _rename_keys(values, self.renamed)

    def to_stored[T](self, values: Mapping[str, T]) -> dict[str, T]:
        """Return `values`, whose keys are current names, with the stored names as keys."""
        return _rename_keys(values, {current: stored for stored, current in self.renamed.items()})


def _rename_keys[T](values: Mapping[str, T], new_names: Mapping[str, str]) -> dict[str, T]:
    renamed = {new_names.get(name, name): value for name, value in values.items()}
    if len(renamed) != len(values):
        raise ValueError(f"renaming {dict(new_names)} merges two of the fields {[*values]}")
    return renamed


# By the kind of shard: the fields of `Clip` and of `ThermalPair`.
RECORD_FIELDS = {
    "faces": StoredFields(
        "volume landmarks scheme transforms status onset apex wide wide_transforms has_apex "
        "quality choices fallbacks originals chroma"
    ),
    "thermal": StoredFields("crops points transforms overlay quality choices own_apex"),
}
