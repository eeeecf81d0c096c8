"""Face thumbnails as JPEG data URLs, for ``faces.html`` only."""

import base64
import contextlib
import io
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ferbench.core.clip import HEIGHT, WIDTH, Clip
from ferbench.core.errors import SampleError
from ferbench.core.sheet import Source
from ferbench.io.frames import read_frames
from ferbench.io.store import read_shard
from ferbench.io.transforms import apply_affine
from ferbench.report.results import DatasetResults

MAX_FULL_SIZE_SAMPLES = 1500
"""Up to this many samples get three crops each; above it, one crop at half the size."""


def encode_data_url(image: Image.Image) -> str:
    """Shrink `image` in place to at most 600 x 200 pixels and encode it as a JPEG data URL."""
    image.thumbnail((600, 200))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=80, subsampling=0, optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def render_crops(dataset: DatasetResults, samples: Collection[str]) -> dict[str, str]:
    """Render thumbnails of the aligned face crops, which are the descriptors' input.

    Parameters
    ----------
    dataset : DatasetResults
        The dataset whose face shards are read.
    samples : Collection[str]
        Sample ids. Those that no shard contains are skipped.

    Returns
    -------
    dict[str, str]
        A data URL per sample id.
    """

    def make_thumbnail(clip: Clip) -> Image.Image:
        if len(samples) <= MAX_FULL_SIZE_SAMPLES:
            return Image.fromarray(np.hstack([*clip.volume[clip.get_spaced_frames(3)]]))
        frames = clip.key_frames(3)
        return Image.fromarray(clip.volume[frames[len(frames) // 2]]).reduce(2)

    return {
        sample: encode_data_url(make_thumbnail(clip))
        for shard in dataset.list_shard_files("faces")
        for sample, clip in read_shard(shard, samples)
    }


def render_first_frames(rows: Iterable[dict[str, str]], data_directory: str) -> dict[str, str]:
    """Render the first frame of raw files, for samples in which no face was detected.

    Parameters
    ----------
    rows : Iterable[dict[str, str]]
        Rows of ``excluded.tsv``. Unreadable files are skipped.
    data_directory : str
        The directory that their paths are relative to.

    Returns
    -------
    dict[str, str]
        A data URL per sample id.
    """
    urls = {}
    for row in rows:
        with contextlib.suppress(SampleError, StopIteration):
            frame = next(
                iter(read_frames(Source(row["sample"], str(Path(data_directory, row["path"])))))
            )
            rgb = frame[..., ::-1] if frame.ndim == 3 else frame
            urls[row["sample"]] = encode_data_url(Image.fromarray(rgb))
    return urls


def render_tracking_strip(clip: Clip) -> str:
    """Render the apex head image with its landmarks, then onset-to-apex crops, as a data URL."""
    head = Image.fromarray(clip.wide[1])
    scale = HEIGHT / head.height
    head = head.resize((HEIGHT, HEIGHT), Image.Resampling.LANCZOS)
    points = apply_affine(clip.wide_transforms[1], clip.landmarks[clip.apex][:, :2])
    ImageDraw.Draw(head).point(((points + 0.5) * scale).ravel().tolist(), "#00e5ff")
    frames = clip.get_spaced_frames(4)
    strip = Image.new("RGB", (HEIGHT + len(frames) * (WIDTH + 2), HEIGHT), "white")
    strip.paste(head)
    for index, frame in enumerate(frames):
        strip.paste(Image.fromarray(clip.volume[frame]), (HEIGHT + 2 + index * (WIDTH + 2), 0))
    return encode_data_url(strip)
