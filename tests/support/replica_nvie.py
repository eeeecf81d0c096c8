"""A simulated copy of USTC-NVIE with its manifest and ratings; see `replicas`."""

import numpy as np

from ferbench.datasets.simulator.demo import write_image
from support.replica_helpers import (
    ExpectedSample,
    create_replica,
    render_recording,
    write_file,
    write_table,
)

NVIE_RATINGS = {
    "happy": "happiness", "disgust": "disgust", "fear": "fear", "surprise": "surprise",
    "anger": "anger", "sadness": "sadness",
}  # fmt: skip
# Recordings that the paper's rule rejects: (expression, ratings, reason).
_NVIE_REJECTED = [
    ("fear", {"fear": 1.0}, "weak"),
    ("fear", {"fear": 1.4, "disgust": 1.4}, "tie"),
    ("surprise", {"surprise": 1.8, "fear": 1.2}, "another class"),
    ("happiness", {"happiness": 1.6}, "no thermal recording"),
]


def write_nvie(directory, *, seed=0, people=6, frames=7, grey_thermal=False):
    """NVIE as manifest.csv, which has no labels, and ratings.csv, both keyed by ``sample``.

    Thermal frames are CSV matrices in Celsius, or grey bitmaps if ``grey_thermal``.
    """
    replica, manifest, ratings = create_replica(directory, seed), [], []
    kept = [(label, {label: 1.6}, "") for label in ("happiness", "fear", "disgust")]
    for person in range(people):
        subject = str(person + 1)
        recordings = kept + _NVIE_REJECTED if person == 0 else kept
        for number, (label, intensities, reason) in enumerate(recordings, 1):
            light = ("front", "left", "right")[(person + number) % 3]
            take = render_recording(
                False, seed, person, label, frames=frames, size=(240, 240), take=number,
                illumination=light, thermal=True,
            )  # fmt: skip
            path, thermal_path = (
                f"{subject}/{kind}/sequence{number}" for kind in ("visible", "infrared")
            )
            for index, frame in enumerate(take.frames):
                write_image(replica.root / path / f"{index + 1}.{('bmp', 'BMP')[index % 2]}", frame)
            for name, frame in [("onset", take.frames[0]), ("apex", take.frames[-1])]:
                write_image(replica.root / subject / "visible" / name / f"{number}.bmp", frame)
            if number == 2:
                write_file(replica.root / path / f"{frames + 1}.bmp", "")
            if reason == "no thermal recording":
                thermal_path = ""
            else:
                _write_thermal_frames(replica.root / thermal_path, take.thermal, grey_thermal)
            sample = f"{subject}-{number}"
            manifest.append({
                "sample": sample, "path": path, "subject": subject, "onset": 0, "apex": take.apex,
                "thermal_path": thermal_path, "thermal_onset": 0, "thermal_apex": take.thermal_apex,
                "illumination": light, "glasses": "yes" if take.glasses else "no",
            })  # fmt: skip
            means = {column: intensities.get(name, 0.2) for column, name in NVIE_RATINGS.items()}
            ratings.append({"sample": sample} | means)
            if reason:
                replica.left_out[replica.root / path] = reason
            else:
                facts = {"sample": sample, "illumination": light}
                replica.samples.append(
                    ExpectedSample(replica.root / path, subject, label, frames, take.apex, facts)
                )
    write_table(replica.root / "manifest.csv", manifest)
    write_table(replica.root / "ratings.csv", ratings)
    return replica


def _write_thermal_frames(directory, stack, grey):
    directory.mkdir(parents=True)
    for number, celsius in enumerate(stack, 1):
        if grey:
            levels = np.interp(celsius, (18, 38), (0, 255)).round().astype(np.uint8)
            write_image(directory / f"{number}.bmp", levels)
        else:
            np.savetxt(directory / f"{number}.csv", celsius, "%.2f", ",")
