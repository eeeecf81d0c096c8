"""Dividing a dataset's samples among jobs."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ferbench.core.sheet import Source
from ferbench.io.paths import is_video


def shards(sources: Iterable[Source], size: int) -> dict[str, list[Source]]:
    """Group samples by the leading bits of a hash of their ids, halving a group that is too big.

    The pieces of one video go by its name instead, and stay together.
    A new sample therefore changes one shard, or splits it, and leaves the others alone. The name
    of a shard decides its samples, whatever the size.
    """
    sources = list(sources)
    rows = Counter(source.path for source in sources if is_video(source.path))
    keys = (Path(s.path).name if rows[s.path] > 1 else s.sample for s in sources)
    hashes = (int(hashlib.sha256(key.encode()).hexdigest(), 16) for key in keys)
    hashed = [*zip(hashes, sources, strict=True)]
    done, waiting = {}, [("", hashed)]
    while waiting:
        bits, members = waiting.pop()
        if bits and (len(members) <= size or all(h == members[0][0] for h, _ in members)):
            done[bits] = [source for _, source in members]
            continue
        for bit in (0, 1):
            if half := [member for member in members if member[0] >> len(bits) & 1 == bit]:
                waiting.append((f"{bits}{bit}", half))
    return dict(sorted(done.items()))
