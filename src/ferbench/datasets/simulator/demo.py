"""The demo dataset: synthetic subjects with six expressions, in visible and thermal video."""

import csv
from pathlib import Path

import cv2
import numpy as np

from ferbench.datasets.simulator import render
from ferbench.datasets.synthetic.expressions import BASIC
from ferbench.datasets.synthetic.people import make_person
from ferbench.datasets.synthetic.visible import choose_light
from ferbench.io.files import write_atomically, write_text

FRAME_COUNT = 10


def mark_synthetic(directory: Path, seed: int) -> None:
    """Write the marker file that identifies the dataset in ``directory`` as synthetic."""
    write_text(
        directory / "SYNTHETIC.txt",
        f"These faces were drawn by ferbench's simulator with seed {seed}. They show no real\n"
        "person, and scores on them say nothing about how a method does on real faces.\n",
    )


def write_image(path: Path, image: np.ndarray) -> None:
    """Write an image, creating its directory if needed.

    Parameters
    ----------
    path : Path
        The suffix selects the format. JPEG is written at quality 90.
    image : ndarray of shape (height, width) or (height, width, 3)
        Grayscale or RGB.
    """
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    path.parent.mkdir(parents=True, exist_ok=True)
    encoder_options = [cv2.IMWRITE_JPEG_QUALITY, 90] if path.suffix in (".jpg", ".jpeg") else []
    path.write_bytes(cv2.imencode(path.suffix, image, encoder_options)[1].tobytes())


def _make_manifest_row(seed: int, person_index: int, label: str) -> dict[str, str]:
    person, subject = make_person(seed, person_index), f"S{person_index + 1:02d}"
    return {
        "path": f"{subject}/{label}",
        "subject": subject,
        "label": label,
        "onset": "0",
        "apex": str(FRAME_COUNT - 1),
        "thermal_path": f"thermal/{subject}/{label}.npy",
        "thermal_onset": "0",
        "thermal_apex": "last",
        "landmarks": f"landmarks/{subject}/{label}",
        "illumination": choose_light(person, label),
        "glasses": "yes" if person.glasses else "no",
    }


def _write_sample(directory: Path, seed: int, person_index: int, row: dict[str, str]) -> None:
    take = render.sequence(seed, person_index, row["label"], frames=FRAME_COUNT)
    for index, (frame, points) in enumerate(zip(take.frames, take.landmarks, strict=True)):
        write_image(directory / row["path"] / f"{index:02d}.jpg", frame)
        landmark_path = directory / row["landmarks"] / f"{index:02d}.txt"
        landmark_path.parent.mkdir(parents=True, exist_ok=True)
        landmark_path.write_text("".join(f"{x:.2f} {y:.2f}\n" for x, y in points.tolist()))
    thermal_path = directory / row["thermal_path"]
    thermal_path.parent.mkdir(parents=True, exist_ok=True)
    np.save(thermal_path, take.thermal.astype(np.float16))  # 0.03 degree steps, half the noise


def write_demo(directory: Path, seed: int, people: int = 24, part: int = 0, parts: int = 1) -> None:
    """Write the demo dataset, or one shard of it.

    Parameters
    ----------
    directory : Path
        The destination.
    seed : int
        The seed of the synthetic population.
    people : int
        The total number of subjects.
    part, parts : int
        The shard's index and the shard count: every ``parts``-th subject is written, starting at
        ``part``. Shard 0 also writes the complete manifest and the synthetic marker.
    """
    if people < 1 or not 0 <= part < parts:
        raise ValueError(
            f"expected people >= 1 and 0 <= part < parts, got {people=}, {part=}, {parts=}"
        )
    for person_index in range(part, people, parts):
        for label in BASIC:
            _write_sample(
                directory, seed, person_index, _make_manifest_row(seed, person_index, label)
            )
    if part == 0:
        mark_synthetic(directory, seed)
        rows = [
            _make_manifest_row(seed, person_index, label)
            for person_index in range(people)
            for label in BASIC
        ]
        with (
            write_atomically(directory / "manifest.csv") as temporary_path,
            temporary_path.open("w", newline="") as file,
        ):
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
