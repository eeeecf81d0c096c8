"""Helpers shared by the dataset replica writers."""

import csv
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from ferbench.datasets.simulator import render
from ferbench.datasets.simulator.demo import mark_synthetic
from ferbench.datasets.synthetic.people import make_rng

DEFAULT_LABELS = ("anger", "happiness", "surprise")


@dataclass(frozen=True)
class ExpectedSample:
    """The ground truth of one written sample."""

    path: Path
    subject: str
    label: str
    frames: int = 1
    apex: int | None = None
    facts: dict = field(default_factory=dict)
    """Other ground-truth properties, such as the rotation or view."""


@dataclass
class Replica:
    root: Path
    samples: list[ExpectedSample] = field(default_factory=list)
    """The samples that a reader should return with default settings."""
    left_out: dict[Path, str] = field(default_factory=dict)
    """The exclusion reason of each written path that is not a sample."""


def create_replica(directory, seed):
    mark_synthetic(Path(directory), seed)
    return Replica(Path(directory))


def render_recording(blank, seed, person, label, *, frames, size, **options):
    if blank:
        noise = make_rng(seed, person, label, options).integers(0, 256, (frames, 16, 16, 3), "u1")
        return SimpleNamespace(frames=noise, landmarks=np.zeros((frames, 68, 2)), apex=frames - 1)
    options = {"thermal": False, "illumination": "front"} | options
    return render.sequence(seed, person, label, frames=frames, size=size, **options)


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
