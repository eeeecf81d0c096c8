"""Phrases that messages and reports share."""


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, such as ``1 fold`` or ``1,200 samples``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
