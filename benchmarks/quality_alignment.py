"""Print the accuracy figures of docs/alignment.md. Arguments select among `SECTIONS`.

All sections except `apex` need the real faces in the directory FERBENCH_REAL_DATA.
"""

import csv
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from ferbench.core.clip import STATUSES, Clip
from ferbench.core.errors import SampleError
from ferbench.core.sheet import Source
from ferbench.datasets.simulator.render import sequence
from ferbench.datasets.synthetic.expressions import BASIC
from ferbench.faces.align import align_frames, make_aligner
from ferbench.faces.alignment_metrics import measure_pose
from ferbench.faces.landmark_files import read_points
from ferbench.faces.schemes import MESH, WEBMORPH
from ferbench.io.frames import read_frames
from ferbench.io.transforms import apply_affine
from support import face_scenes as scenes

ALIGNER = make_aligner("mesh")
Rows = Iterator[tuple[str, str]]
"""Pairs of a label and a formatted value."""


def find_real_files(pattern: str) -> list[Path]:
    """Return the sorted paths under FERBENCH_REAL_DATA that match a glob pattern."""
    return sorted(Path(os.environ["FERBENCH_REAL_DATA"]).glob(pattern))


def try_align_image(image: np.ndarray) -> Clip | None:
    """Align one grey or BGR image, or return None if that fails."""
    try:
        return align_frames([image], ALIGNER)
    except SampleError:
        return None


def measure_detection() -> Rows:
    """Yield detection counts, with and without a face, and the landmark error on London."""
    photo_paths = find_real_files("london/*_front/*.jpg")
    clips = {path: try_align_image(cv2.imread(path)) for path in photo_paths}
    yield "London photos aligned", f"{sum(map(bool, clips.values()))} of {len(clips)}"
    errors = [
        scenes.measure_point_error(
            clips[landmark_path.with_suffix(".jpg")].landmarks[0],
            MESH.name,
            read_points(landmark_path),
            WEBMORPH.name,
        )
        for landmark_path in find_real_files("london/neutral_front/*.tem")
    ]
    yield "Landmark error, people who chose the named points", f"{np.mean(errors[::2]):.2%}"
    yield "Landmark error, held-out people", f"{np.mean(errors[1::2]):.2%}"
    [manifest] = find_real_files("cmu-faces/stills.csv")
    rows = list(csv.DictReader(manifest.read_text().splitlines()))
    aligned_count = sum(
        bool(try_align_image(cv2.imread(manifest.parent / row["path"]))) for row in rows
    )
    yield "CMU stills aligned", f"{aligned_count} of {len(rows)}"
    faceless_images = scenes.load_faceless_images().values()
    false_positive_count = sum(bool(try_align_image(image)) for image in faceless_images)
    yield "Faceless pictures aligned", f"{false_positive_count} of {len(faceless_images)}"


def measure_turned_faces() -> Rows:
    """Yield detection counts on non-frontal CMU faces and on patches without a face."""
    [manifest] = find_real_files("cmu-faces/turned.csv")
    rows = csv.DictReader(manifest.read_text().splitlines())
    photos = [cv2.imread(manifest.parent / row["path"]) for row in rows]
    rng = np.random.default_rng(100)
    transformed_photos = [
        scenes.transform_image(
            cv2.flip(photo, 1), None, rng.uniform(0.8, 1.6), rng.uniform(-15, 15)
        )[0]
        for photo in photos
    ]
    for name, images in (
        ("CMU turned", photos),
        ("... mirrored, scaled and rolled", transformed_photos),
    ):
        clips = list(filter(None, map(try_align_image, images)))
        fallback_counts = Counter(measure_pose(clip)["aligned_by"] for clip in clips)
        yield name, f"{len(clips)} of {len(images)}: {dict(fallback_counts)}"
        yield "... with brows and lips in the crop", str(sum(map(scenes.contains_face, clips)))
    false_positives = [
        bool(try_align_image(image)) for image in scenes.iter_faceless_patches(rng, 20)
    ]
    yield "Faceless cuttings aligned", f"{sum(false_positives)} of {len(false_positives)}"


def measure_degraded_images() -> Rows:
    """Yield counts of degraded photos fitted within 10% of the pupil distance of the clean fit."""
    rng, successes = np.random.default_rng(0), defaultdict(list)
    for path in find_real_files("london/*_front/*.jpg"):
        photo = cv2.imread(path)
        clean_points = align_frames([photo], ALIGNER).landmarks[0]
        face_width = np.linalg.norm(clean_points[234, :2] - clean_points[454, :2])
        for name, (image, motion) in scenes.make_degraded_images(photo, face_width, rng).items():
            clip, expected_points = try_align_image(image), apply_affine(motion, clean_points)
            error = (
                scenes.measure_point_error(clip.landmarks[0], MESH.name, expected_points, MESH.name)
                if clip
                else 1
            )
            successes[name].append(error < 0.1)
    for name, outcomes in successes.items():
        yield f"London, {name}", f"{sum(outcomes)} of {len(outcomes)}"


def measure_tracking() -> Rows:
    """Yield the frames' statuses on CREMA-D, and the distance from a full fit on every frame."""
    errors, statuses = [], []
    for video in find_real_files("crema-d/VideoFlash/*.flv"):
        frames = list(read_frames(Source("", str(video), "sequence")))
        clip = align_frames(frames, ALIGNER, apex="none")
        reference_points = scenes.fit_every_frame(frames, ALIGNER)
        distances = np.linalg.norm((clip.landmarks - reference_points)[..., :2], axis=-1)
        errors += list(distances.mean(axis=1) / MESH.get_pupil_distance(reference_points))
        statuses += [STATUSES[status] for status in clip.status]
    yield "CREMA-D frames", ", ".join(f"{statuses.count(name)} {name}" for name in STATUSES)
    mean_error, percentile_95, max_error = np.mean(errors), np.quantile(errors, 0.95), max(errors)
    yield (
        "From a fit on every frame",
        f"mean {mean_error:.2%}, 95th centile {percentile_95:.2%}, worst {max_error:.2%}",
    )


def measure_crop_stability() -> Rows:
    """Yield the crop's drift, in pixels, on London photos with simulated noise and motion."""
    rng, drifts = np.random.default_rng(0), defaultdict(list)
    for path in find_real_files("london/*_front/*.jpg")[::10]:
        photo, _ = scenes.transform_image(cv2.imread(path), scale=1 / 3)
        static_clip = align_frames([scenes.add_noise(photo, 4, rng) for _ in range(15)], ALIGNER)
        drifts["a still face with noise"].append(scenes.measure_crop_drift(static_clip.transforms))
        frames, motions = scenes.simulate_head_motion(photo, 30, rng)
        moving_clip = align_frames(frames, ALIGNER)
        drifts["a known head motion"].append(
            scenes.measure_crop_drift(moving_clip.transforms, motions)
        )
        pair_clip = align_frames([frames[0], frames[18]], ALIGNER, pair=True)
        drifts["a pair"].append(scenes.measure_crop_drift(pair_clip.transforms, motions[[0, 18]]))
    for name, pixels in drifts.items():
        yield f"Crop motion, {name}", f"mean {np.mean(pixels):.3f}, worst {max(pixels):.3f} pixels"


def measure_apex_detection() -> Rows:
    """Yield apex accuracy on synthetic clips. The rule was developed on another seed, 5."""
    for head_motion in (1, 2):
        frame_errors = []
        for subject in range(90):
            frame_count = (20, 30, 45)[subject // 6 % 3]
            options = {"frames": frame_count, "head_motion": head_motion, "thermal": False}
            recording = sequence(77, subject, BASIC[subject % 6], shape="peak", **options)
            frame_errors.append(
                abs(align_frames(recording.frames[..., ::-1], ALIGNER).apex - recording.apex)
            )
        correct_count = sum(error <= 2 for error in frame_errors)
        yield (
            f"Apex within 2 frames, head motion x{head_motion}",
            f"{correct_count} of {len(frame_errors)}",
        )


SECTIONS = {
    "found": measure_detection,
    "poses": measure_turned_faces,
    "spoilt": measure_degraded_images,
    "tracking": measure_tracking,
    "steadiness": measure_crop_stability,
    "apex": measure_apex_detection,
}

if __name__ == "__main__":
    cv2.setNumThreads(1)
    for section in sys.argv[1:] or SECTIONS:
        for label, value in SECTIONS[section]():
            print(f"{label:<55}{value}", flush=True)
