"""Input size limits. Each exceeds the requirements of the field's datasets."""

from ferbench.core.errors import UnreadableError

MAX_PIXELS = 64_000_000
"""Per frame; 8K video has 33 million."""
MAX_FRAMES = 20_000
"""Per sample: eleven minutes at 30 frames per second. The source recording may be longer."""
MAX_SAMPLES = 500_000
"""Per dataset."""
MAX_CLASSES = 100
"""Per dataset: the size of a confusion matrix is quadratic in the class count."""
MAX_FILES = 5_000_000
"""Under a directory that is searched for a layout."""
MAX_DEPTH = 10
"""Directory levels that are searched."""
MAX_TABLE_BYTES = 256 * 2**20
"""Per table, after decompression."""
MAX_STREAMED_BYTES = 2048 * 2**20
"""Per table that is read line by line, as for FER2013 and AffectNet."""


def check_pixels(name: str, width: int, height: int) -> None:
    """Raise `UnreadableError` if a frame of the file ``name`` exceeds `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise UnreadableError(
            f"{name} is {width} x {height} pixels, "
            f"over the limit of {MAX_PIXELS:,} a frame: shrink it"
        )


def check_frames(name: str, frame_count: int) -> None:
    """Raise `UnreadableError` if ``frame_count`` exceeds `MAX_FRAMES`."""
    if frame_count > MAX_FRAMES:
        raise UnreadableError(
            f"{name} has over {MAX_FRAMES:,} frames, the limit for a sample: "
            "select a segment by setting onset with apex or offset"
        )
