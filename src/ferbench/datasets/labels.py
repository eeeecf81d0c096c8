"""Canonical class names and their alternative spellings."""

import unicodedata

BASIC_EXPRESSIONS = ("anger", "disgust", "fear", "happiness", "sadness", "surprise")

_SPELLINGS = {
    "anger": ("angry", "ang"),
    "contempt": ("contemptuous",),
    "disgust": ("disgusted", "dis"),
    "fear": ("afraid", "fearful", "scared", "fea"),
    "happiness": ("happy", "hapiness", "happines", "joy", "joyful", "hap"),
    "neutral": ("neutrality", "neu"),
    "sadness": ("sad",),
    "surprise": ("surprised", "suprise", "suprised", "surprize", "sur"),
}
_CLASS_BY_SPELLING = {
    word: name for name, aliases in _SPELLINGS.items() for word in (name, *aliases)
}

EXPRESSIONS = tuple(_SPELLINGS)


def normalize_label(label: str) -> str:
    """Return the canonical class name of ``label``. An unknown label is kept, in lower case."""
    normalized = " ".join(unicodedata.normalize("NFC", label).lower().split())
    return _CLASS_BY_SPELLING.get(unicodedata.normalize("NFKC", normalized).rstrip("."), normalized)


def find_abbreviations(names: set[str]) -> dict[str, str]:
    """Find the class names that abbreviate another class name.

    Parameters
    ----------
    names : set[str]
        The class names.

    Returns
    -------
    dict[str, str]
        Maps each alphabetic name of up to three letters to the only longer name that starts with
        it, if that name is in `EXPRESSIONS`.
    """
    expansions = {}
    for code in sorted(name for name in names if name.isalpha() and len(name) <= 3):
        candidates = [name for name in names if name.startswith(code) and len(name) > 3]
        if len(candidates) == 1 and candidates[0] in EXPRESSIONS:
            expansions[code] = candidates[0]
    return expansions
