"""Convert the audit's findings to groups of linked samples or subjects."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

SUBJECT_SPELLING = "subject spelling"

Member = tuple[str, str]
"""A dataset name, and a subject or sample id in that dataset."""


class Finding(NamedTuple):
    """A pair of samples that the audit links."""

    kind: str
    """``equal file``, ``equal features``, ``near copy`` or `SUBJECT_SPELLING`."""
    dataset: str
    sample: str
    subject: str
    other_dataset: str
    other_sample: str
    other_subject: str
    similarity: float | None

    def swap_samples(self) -> Finding:
        """Return the finding with its two samples exchanged."""
        return Finding(self.kind, *self[4:7], *self[1:4], self.similarity)


class Groups:
    """Disjoint sets (union-find). ``groups[member]`` is the smallest member of its set.

    Parameters
    ----------
    links : Iterable[tuple[Member, Member]]
        Pairs of members that belong to the same set.
    """

    def __init__(self, links: Iterable[tuple[Member, Member]]) -> None:
        self._parents: dict[Member, Member] = {}
        for link in links:
            root, other_root = sorted(map(self.__getitem__, link))
            if root != other_root:
                self._parents[other_root] = root

    def __getitem__(self, member: Member) -> Member:
        path = []
        while member in self._parents:
            path.append(member)
            member = self._parents[member]
        self._parents |= dict.fromkeys(path, member)
        return member


def get_subject_links(findings: Iterable[Finding]) -> list[tuple[Member, Member]]:
    """Return the links between subjects. A sample without a subject counts as its own subject."""
    return [
        (
            (finding.dataset, finding.subject or finding.sample),
            (finding.other_dataset, finding.other_subject or finding.other_sample),
        )
        for finding in findings
    ]


def get_duplicate_links(findings: Iterable[Finding]) -> list[tuple[Member, Member]]:
    """Return the links between duplicate samples."""
    duplicates = (finding for finding in findings if finding.kind != SUBJECT_SPELLING)
    return [
        ((finding.dataset, finding.sample), (finding.other_dataset, finding.other_sample))
        for finding in duplicates
    ]


def format_kind_counts(kinds: Sequence[str]) -> str:
    """Format the count of each kind of finding, as in ``equal file 2, near copy 14``."""
    return ", ".join(f"{kind} {count:,}" for kind, count in sorted(Counter(kinds).items()))
