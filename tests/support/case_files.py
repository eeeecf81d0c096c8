"""Real edge-case files, in an optional ``cases`` directory beside the real data."""

import pytest


def get_case_file(real_data, name):
    """Return the path of a case file, or skip the test if it does not exist."""
    path = real_data.parent / "cases" / name
    if not path.exists():
        pytest.skip(f"there is no {path}")
    return path
