"""Fingerprints of data, settings and code. None depends on a path, a date or a shard size."""

import hashlib
import json
from typing import Any


def hash_values(*values: Any) -> str:
    """Return the first 20 hexadecimal digits of the SHA-256 of ``values`` serialized as JSON."""
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:20]
