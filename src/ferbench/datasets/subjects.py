"""Normalize subject ids, so that one person is never counted as two."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

_ACCENTS = dict.fromkeys(range(0x300, 0x370))
# These letters have no Unicode decomposition into a base letter and an accent.
_ACCENT_TRANSLATION = _ACCENTS | str.maketrans("øłđħı", "oldhi")
_SUBJECT_PREFIX = re.compile(r"^(s|sub|subj|subject|participant|person|id) (?=[0-9])")


@lru_cache(1024)
def get_subject_key(subject: str) -> str:
    """Return a key that is equal for spelling variants of an id, such as S01, s-1, 001 and 1.0.

    Case, accents, spaces, punctuation, leading zeros and a synonym of "subject" before a number are
    ignored. Number boundaries are significant (1-11 is not 11-1). So are other letters, which often
    denote a group: F01, M01 and P01 are three subjects.

    Parameters
    ----------
    subject : str
        The subject id.

    Returns
    -------
    str
        The comparison key.
    """
    text = unicodedata.normalize("NFKD", subject).casefold().translate(_ACCENT_TRANSLATION).strip()
    text = re.sub(r"^(\D*\d+)[.,]0+$", r"\1", text)
    tokens = []
    for number, word in re.findall(r"(\d+)|(\D+)", text):
        if number:
            tokens.append("".join(str(int(digit)) for digit in number).lstrip("0") or "0")
        else:
            tokens.append(
                "".join(
                    character for character in word if unicodedata.category(character)[0] in "LMNS"
                )
            )
    return _SUBJECT_PREFIX.sub("", " ".join(filter(None, tokens))) or text


def normalize_subject(text: str) -> str:
    """Return ``text`` in NFC form with its whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def find_case_conflicts(subjects: Iterable[tuple[str, str]]) -> list[str]:
    """Find subject ids that differ only in letter case.

    Parameters
    ----------
    subjects : Iterable[tuple[str, str]]
        Pairs of an id and its location for the message, such as ``row 5``.

    Returns
    -------
    list[str]
        One error message per group of conflicting ids.
    """
    spellings: dict[str, dict[str, str]] = defaultdict(dict)
    for subject, location in subjects:
        spellings[subject.casefold()].setdefault(subject, location)
    conflicts = (
        " and ".join(f"'{subject}' ({location})" for subject, location in locations.items())
        for locations in spellings.values()
        if len(locations) > 1
    )
    return [
        f"subjects {conflict} differ only in letter case; "
        "spell them alike if they are one person, or rename one"
        for conflict in conflicts
    ]
