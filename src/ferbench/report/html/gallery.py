"""Galleries of the lowest-quality alignments, with a fixed maximum size."""

from dataclasses import dataclass

from PIL import Image

from ferbench.core.clip import STATUSES
from ferbench.io.store import read_shard
from ferbench.report.formatting import format_number
from ferbench.report.html import thumbnails
from ferbench.report.outcomes import get_measurements
from ferbench.report.results import DatasetResults

MAX_TRACKED_CARDS, MAX_THERMAL_CARDS = 60, 24


@dataclass
class Card:
    """One sample in a gallery."""

    sample: str
    caption: str
    image_url: str
    """A data URL, or an empty string if the face is not in the results directory."""


@dataclass
class Gallery:
    """The cards of one dataset: face tracking and thermal landmarks, worst first."""

    dataset: DatasetResults
    tracked: list[Card]
    thermal: list[Card]


def build_gallery(dataset: DatasetResults) -> Gallery:
    """Build the gallery of `dataset` from its shards."""
    captions = _select_worst_tracked(dataset) if dataset.shards else {}
    strips = {
        sample: thumbnails.render_tracking_strip(clip)
        for shard in dataset.list_shard_files("faces")
        for sample, clip in read_shard(shard, captions)
    }
    return Gallery(dataset, _make_cards(captions, strips), _build_thermal_cards(dataset))


def _make_cards(captions: dict[str, str], urls: dict[str, str]) -> list[Card]:
    return [Card(sample, caption, urls.get(sample, "")) for sample, caption in captions.items()]


def _select_worst_tracked(dataset: DatasetResults) -> dict[str, str]:
    """Return captions for the aligned samples of lowest quality, by sample id, worst first."""
    quality, captions = get_measurements(dataset, "quality").to_dict(), {}
    excluded = {row["sample"] for row in dataset.excluded if row["stage"] == "faces"}
    kept = (row for row in dataset.samples if row["sample"] not in excluded)
    aligned = (row for row in kept if row["sample"] in quality or not quality)
    for row in sorted(aligned, key=lambda row: quality.get(row["sample"], 1))[:MAX_TRACKED_CARDS]:
        details = [
            row["label"],
            *([f"quality {format_number(quality[row['sample']], 2)}"] if quality else []),
        ]
        counts = [f"{row[name]} {name}" for name in STATUSES if row.get(name, "") not in ("", "0")]
        captions[row["sample"]] = ", ".join(details + counts)
    return captions


def _build_thermal_cards(dataset: DatasetResults) -> list[Card]:
    shards = dataset.list_shard_files("thermal")
    quality = {sample: pair.quality for shard in shards for sample, pair in read_shard(shard)}
    worst = sorted(quality, key=lambda sample: (quality[sample], sample))[:MAX_THERMAL_CARDS]
    overlays = {
        sample: thumbnails.encode_data_url(Image.fromarray(pair.overlay))
        for shard in shards
        for sample, pair in read_shard(shard, worst)
    }
    return _make_cards(
        {sample: f"quality {format_number(quality[sample], 2)}" for sample in worst}, overlays
    )
