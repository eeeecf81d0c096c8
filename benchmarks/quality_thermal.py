"""Print the accuracy figures of docs/thermal.md.

    python benchmarks/quality_thermal.py [overlays.png]

Real faces and file formats are measured if FERBENCH_REAL_DATA is set.
"""

import os
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from ferbench.core.clip import ThermalPair
from ferbench.core.config import Thermal
from ferbench.core.errors import SampleError
from ferbench.core.sheet import Source
from ferbench.datasets.simulator import render
from ferbench.datasets.synthetic.expressions import BASIC
from ferbench.faces.aligners.mesh.aligner import MeshAligner
from ferbench.faces.schemes import MESH
from ferbench.faces.thermal.align import align_thermal
from ferbench.faces.thermal.crop import POINT_NAMES, TARGET_POINTS, get_eye_distance
from ferbench.faces.thermal.points import find_points
from ferbench.io.temperatures.recordings import Recording
from ferbench.io.transforms import apply_affine, compose_affine, invert_affine, make_similarity

SEED = 2014
"""Differs from the seed of the population on which the method was developed."""


def align_thermal_frames(frames: np.ndarray) -> ThermalPair:
    """Align thermal frames (n_frames, height, width), with the last one as the apex."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "stack.npy")
        np.save(path, frames)
        source = Source("sample", kind="absent", thermal_path=str(path), thermal_apex="last")
        return align_thermal(source, Thermal(), None)


def measure_simulated_errors(subject_count: int, glasses: bool) -> np.ndarray:
    """Measure the error of the four thermal points on simulated subjects.

    Parameters
    ----------
    subject_count : int
        The number of subjects. Those that cannot be aligned are printed and skipped.
    glasses : bool
        Whether they wear glasses.

    Returns
    -------
    ndarray of shape (n_aligned, 2, 4)
        Distances from the ground truth at onset and apex, as fractions of the eye distance.
    """
    errors = []
    for subject in range(subject_count):
        label = BASIC[subject % len(BASIC)]
        recording = render.sequence(SEED, subject, label, frames=2, size=(32, 32), glasses=glasses)
        try:
            points = align_thermal_frames(recording.thermal).points
        except SampleError as error:
            print(f"person {subject}: {error}")
            continue
        distances = np.linalg.norm(points - recording.thermal_points, axis=-1)
        errors.append(distances / get_eye_distance(recording.thermal_points[0]))
    return np.array(errors)


def measure_motion_recovery(
    frame: np.ndarray, rng: np.random.Generator
) -> tuple[ThermalPair, float]:
    """Move a face at random, and measure how well alignment recovers the motion.

    The motion is at most 12 pixels per axis, 10 degrees and 10% of scale. The moved frame also gets
    new noise and a temperature offset.

    Parameters
    ----------
    frame : ndarray of shape (height, width)
        Temperatures.
    rng : numpy.random.Generator
        The source of the motion and the noise.

    Returns
    -------
    pair : ThermalPair
        The original and the moved frame, aligned.
    error : float
        The largest error at the four points, in crop pixels.
    """
    centre = np.array(frame.shape[::-1]) / 2
    angle, shift = np.radians(rng.uniform(-10, 10)), rng.uniform(-12, 12, 2)
    motion = make_similarity(rng.uniform(0.9, 1.1), angle, centre, centre + shift)
    moved_frame = cv2.warpAffine(
        frame, motion, frame.shape[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    pair = align_thermal_frames(np.array([frame, moved_frame + rng.normal(0.3, 0.06, frame.shape)]))
    round_trip = compose_affine(
        pair.transforms[1], compose_affine(motion, invert_affine(pair.transforms[0]))
    )
    return pair, float(
        np.linalg.norm(apply_affine(round_trip, TARGET_POINTS) - TARGET_POINTS, axis=1).max()
    )


def evaluate_real_faces(directory: Path) -> list[tuple[ThermalPair, float]]:
    """Apply `measure_motion_recovery` to each TIFF file, and print those that fail."""
    rng, results = np.random.default_rng(SEED), []
    for path in sorted(directory.glob("*.tif")):
        try:
            results.append(measure_motion_recovery(Recording(path, Thermal())[0], rng))
        except SampleError as error:
            print(f"{path.name}: {error}")
    return results


def compare_with_visible(directory: Path) -> np.ndarray:
    """Compare the points on a grey copy of a thermal frame with the mesh on its registered photo.

    The result is the four distances, as fractions of the eye distance.
    """
    aligner = MeshAligner()
    visible_fit = aligner.fit(cv2.imread(str(directory / "visible.png")), 0, None)
    grey = cv2.imread(str(directory / "thermal_palette.png"), cv2.IMREAD_GRAYSCALE)
    expected_points = MESH.points(visible_fit.points, POINT_NAMES)
    detection = find_points(grey.astype(np.float32), aligner)
    return np.linalg.norm(detection.points - expected_points, axis=1) / get_eye_distance(
        expected_points
    )


def compare_file_formats(directory: Path) -> dict[str, float]:
    """Return each format's largest pixel difference from the CSV file, in degrees."""
    csv_frame, *other_frames = (
        Recording(directory / f"scene.{suffix}", Thermal())[0] for suffix in ("csv", "jpg", "tif")
    )
    differences = (float(np.abs(frame - csv_frame).max()) for frame in other_frames)
    return dict(zip(("jpg", "tif"), differences, strict=True))


def main() -> None:
    for glasses in (False, True):
        errors = 100 * measure_simulated_errors(60, glasses)
        print(
            f"synthetic, glasses={glasses}: {len(errors)} of 60 aligned, mean {errors.mean():.1f}% "
            f"of the eye distance; eyes, nose, jaw {errors.mean(axis=(0, 1)).round(1)}"
        )
    if data_directory := os.environ.get("FERBENCH_REAL_DATA"):
        pairs, motion_errors = zip(
            *evaluate_real_faces(Path(data_directory, "thermal-faces")), strict=True
        )
        print(
            f"real: {len(motion_errors)} aligned, mean {np.mean(motion_errors):.3f}, "
            f"worst {max(motion_errors):.3f} pixels"
        )
        errors = 100 * compare_with_visible(Path(data_directory, "thermal-pair"))
        print(f"real, against a registered photo: eyes, nose, jaw {errors.round(1)}")
        print(
            "formats against the CSV:",
            compare_file_formats(Path(data_directory, "thermal-formats")),
        )
        if len(sys.argv) > 1:
            tiles = [pair.overlay[..., ::-1] for pair in pairs]
            tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % 6)
            rows = [np.hstack(tiles[start : start + 6]) for start in range(0, len(tiles), 6)]
            cv2.imwrite(sys.argv[1], np.vstack(rows))


if __name__ == "__main__":
    main()
