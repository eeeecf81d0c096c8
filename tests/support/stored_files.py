"""The location of the files that earlier releases wrote, in one directory per format version."""

from pathlib import Path

FORMATS_DIRECTORY = Path(__file__).parents[1] / "data/formats"
