"""A dataset's official split into training, validation and test sets."""

import functools
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from ferbench.core.sheet import Sheet, Split

SPLIT_NAMES: tuple[Split, ...] = ("train", "validation", "test")

_SPELLINGS: dict[Split, tuple[str, ...]] = {
    "train": ("training", "trn", "tr"),
    "validation": ("val", "valid", "validate", "dev", "devel", "development", "publictest"),
    "test": ("testing", "tst", "te", "privatetest"),
}
_SPLIT_BY_SPELLING = {
    word: split for split, aliases in _SPELLINGS.items() for word in (split, *aliases)
}


@functools.lru_cache(256)
def parse_split(text: str) -> Split:
    """Return the split that a cell or directory name such as ``Val_set`` denotes, or ``""``."""
    word = re.sub(r"[\W_]+", "", text.casefold())
    return _SPLIT_BY_SPELLING.get(re.sub(r"(set|data|split|images)$", "", word), "")


def extract_split_column(sheet: Sheet) -> list[str]:
    """Move the extra column ``split`` to `Sample.split`, if all its values are valid.

    Parameters
    ----------
    sheet : Sheet
        Modified in place.

    Returns
    -------
    list[str]
        An error if the column is only partly valid and there are no subjects, since ignoring it
        would leave only random folds. Any other invalid column adds a note instead.
    """
    if not sheet.samples or "split" not in sheet.samples[0].extra:
        return []
    splits = {parse_split(sample.extra["split"]) for sample in sheet.samples}
    if invalid_sample := next(
        (sample for sample in sheet.samples if not parse_split(sample.extra["split"])), None
    ):
        error = (
            f"split is '{invalid_sample.extra['split']}' for {invalid_sample.source.sample}, "
            "and not train, validation or test"
        )
        if len(splits) > 1 and not sheet.has_subjects:
            return [error]
        sheet.notes.append(f"The split is not used: {error}.")
        return []
    sheet.samples = [
        replace(
            sample,
            split=parse_split(sample.extra["split"]),
            extra={name: text for name, text in sample.extra.items() if name != "split"},
        )
        for sample in sheet.samples
    ]
    return []


def normalize_split(sheet: Sheet) -> None:
    """Clear the split in place unless it has training and test sets.

    If there are only training and validation sets, the validation set becomes the test set.
    """
    splits = {sample.split for sample in sheet.samples} - {""}
    if splits == {"train", "validation"}:
        sheet.notes.append("There is no test set, so the validation set is used for testing.")
        sheet.samples = [
            replace(sample, split="test") if sample.split == "validation" else sample
            for sample in sheet.samples
        ]
    elif splits and not splits >= {"train", "test"}:
        present = " and ".join(name for name in SPLIT_NAMES if name in splits)
        sheet.notes.append(f"The split is not used: it has only {present}.")
        sheet.samples = [replace(sample, split="") for sample in sheet.samples]


def check_official_sizes(sheet: Sheet, title: str, official_sizes: Mapping[Split, int]) -> None:
    """Add a note if the sample counts differ from those of the published dataset.

    Parameters
    ----------
    sheet : Sheet
        Modified in place.
    title : str
        The dataset's name in the note.
    official_sizes : Mapping[Split, int]
        The published sample count by split. The key is ``""`` if there is no split.
    """
    split_by_id = {sample.source.sample: sample.split for sample in sheet.samples}
    actual_sizes = Counter(split_by_id.values())
    if actual_sizes != Counter(official_sizes):
        actual_text, official_text = (
            " / ".join(f"{sizes.get(name, 0):,}" for name in official_sizes)
            for sizes in (actual_sizes, official_sizes)
        )
        sheet.notes.append(
            f"This copy has {actual_text} samples where {title} has {official_text}, "
            "so its results are not comparable with published ones."
        )
