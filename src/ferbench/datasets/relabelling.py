"""The ``labels`` setting: name numeric labels, and rename or merge classes."""

import re
from collections.abc import Mapping
from dataclasses import replace

from ferbench.core.errors import FerbenchError, format_suggestion
from ferbench.core.sheet import Sheet, Skipped
from ferbench.datasets.labels import EXPRESSIONS, normalize_label

_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?(e[-+]?\d+)?")


def _get_label_key(label: str) -> str:
    """Return a key that is equal for 3, 03, 3.0 and 3e+00."""
    label = normalize_label(label)
    return f"{float(label.replace(',', '.')):.15g}" if _NUMBER.fullmatch(label) else label


def apply_label_map(sheet: Sheet, labels: Mapping[str, str] | str | None) -> None:
    """Rename the sheet's labels.

    Parameters
    ----------
    sheet : Sheet
        Modified in place.
    labels : Mapping[str, str] | str | None
        A map from old to new labels, or a key of ``sheet.label_maps``, which also selects the
        classes. If it is empty and all labels are numeric, a note is added.
    """
    keys_by_label = {
        label: _get_label_key(label) for label in sorted({sample.label for sample in sheet.samples})
    }
    numeric_labels = [label for label in keys_by_label if _NUMBER.fullmatch(label)]
    if not labels:
        if numeric_labels and len(numeric_labels) == len(keys_by_label):
            sheet.notes.append(
                f"The labels are numbers. "
                f"To name them, set labels, as in '{numeric_labels[0]}=anger,...'."
            )
        return
    if isinstance(labels, str):
        label_map = _select_label_map(sheet, labels.lower())
    else:
        label_map = {_get_label_key(old): normalize_label(new) for old, new in labels.items()}
        # With numeric labels, a value that is neither mapped nor a class name is an error.
        known = {
            *label_map,
            *EXPRESSIONS,
            *(name for name in label_map.values() if not _NUMBER.fullmatch(name)),
        }
        checked_labels = keys_by_label if any(map(_NUMBER.fullmatch, label_map)) else numeric_labels
        if unmapped := [label for label in checked_labels if keys_by_label[label] not in known]:
            raise FerbenchError(
                f"labels names {', '.join(label_map)}, but not {', '.join(unmapped[:10])}. Check "
                "whether the numbers start at 0 or at 1, and name them all; "
                "set classes to select a subset."
            )
        if unused := [old for old in label_map if old not in keys_by_label.values()]:
            sheet.notes.append(f"labels names {', '.join(unused)}, which no sample has.")
    new = {label: label_map.get(key, label) for label, key in keys_by_label.items()}
    sheet.samples = [replace(sample, label=new[sample.label]) for sample in sheet.samples]
    sheet.usual_classes = tuple(
        dict.fromkeys(label_map.get(old, old) for old in sheet.usual_classes)
    )


def _select_label_map(sheet: Sheet, name: str) -> dict[str, str]:
    """Apply the exclusions and classes of the layout's label map ``name``; return its mapping."""
    if name not in sheet.label_maps:
        hint = f" Or: {format_suggestion(name, sheet.label_maps)}" if sheet.label_maps else ""
        raise FerbenchError(f"labels is '{name}'; write pairs such as 0=anger,1=disgust.{hint}")
    label_map = sheet.label_maps[name]
    sheet.usual_classes, sheet.traits["labels"] = tuple(label_map.names), name
    excluded = [
        entry.source for entry in sheet.samples if entry.source.sample in label_map.left_out
    ]
    sheet.skipped += [
        Skipped(entry.sample, entry.path, f"not in the list of {name}") for entry in excluded
    ]
    sheet.samples = [
        entry for entry in sheet.samples if entry.source.sample not in label_map.left_out
    ]
    return label_map.names
