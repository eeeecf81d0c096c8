"""Exceptions for the errors that a user can fix."""

import difflib
from collections.abc import Collection, Iterator


class FerbenchError(Exception):
    """An error that aborts a command. Its message is printed without a traceback."""


class SampleError(FerbenchError):
    """An error that excludes one sample. Its message becomes the reason in ``excluded.tsv``."""


class UnreadableError(SampleError):
    """A sample's file could not be read or decoded."""


class InvalidScoresError(FerbenchError):
    """A model's scores cannot be converted to probabilities. Only that method fails."""


def iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield ``error``, then each exception during whose handling the previous one was raised."""
    while error:
        yield error
        error = error.__context__


def format_suggestion(name: str, known_names: Collection[str]) -> str:
    """Return an error message's hint: the closest match to ``name``, or all ``known_names``."""
    matches = difflib.get_close_matches(name.lower(), known_names, n=1)
    return f"did you mean '{matches[0]}'?" if matches else f"choose from {', '.join(known_names)}"
