"""Print the figures of docs/leaks.md. Needs the real faces in the directory FERBENCH_REAL_DATA.

Only subjects and images that were not used to choose the thresholds are scored.
"""

import argparse
import csv
import os
import re
import resource
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ferbench.core.errors import SampleError
from ferbench.core.sheet import Source
from ferbench.datasets.simulator.render import sequence
from ferbench.datasets.synthetic.expressions import BASIC
from ferbench.evaluation.leakage.matching import estimate_threshold, find_near_duplicates
from ferbench.evaluation.leakage.neighbours import ThumbnailIndex
from ferbench.evaluation.leakage.signatures import THUMBNAIL_SIDE, compute_signature
from ferbench.evaluation.leakage.similarity import compute_similarities
from ferbench.faces.align import align_frames, make_aligner
from ferbench.faces.aligners.landmarker import Landmarker
from ferbench.io.frames import read_frames

Rows = Iterator[tuple[str, str]]
"""Pairs of a label and a formatted value."""
ORIGINAL = "original"


def compress_jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    """Encode an image as JPEG and decode it again."""
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)


def scale_image(image: np.ndarray, factor: float) -> np.ndarray:
    """Resize an image by ``factor`` with area interpolation."""
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def adjust_tones(
    image: np.ndarray, gain: float = 1, offset: float = 0, gamma: float = 1
) -> np.ndarray:
    """Apply a gamma curve, then a gain and an offset in grey levels, to a uint8 image."""
    lookup_table = 255 * (np.arange(256) / 255) ** gamma * gain + offset
    return cv2.LUT(image, lookup_table.clip(0, 255).round().astype(np.uint8))


def crop_randomly(image: np.ndarray, max_fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Crop an independent random fraction, at most ``max_fraction``, from each side."""
    (top, left), (bottom, right) = np.rint(rng.uniform(0, max_fraction, (2, 2)) * image.shape[:2])
    return image[int(top) : -int(bottom) or None, int(left) : -int(right) or None].copy()


def make_duplicates(image: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return near-duplicates of a grey or BGR image, by the name of the modification."""
    duplicates = {
        "JPEG 75": compress_jpeg(image, 75),
        "JPEG 30": compress_jpeg(image, 30),
        "scaled to 2/3": scale_image(image, 2 / 3),
        "brightened": adjust_tones(image, 1.2, 20),
        "half the contrast": adjust_tones(image, 0.5, 60),
        "gamma 0.6": adjust_tones(image, gamma=0.6),
        "mirrored": cv2.flip(image, 1),
        "cropped by up to 10% a side": crop_randomly(image, 0.1, rng),
        "cropped by up to 20% a side": crop_randomly(image, 0.2, rng),
        "several at once": compress_jpeg(
            adjust_tones(scale_image(cv2.flip(crop_randomly(image, 0.05, rng), 1), 0.9), gamma=0.8),
            75,
        ),
    }
    if image.ndim == 3 and np.ptp(image[::8, ::8], axis=2).any():
        duplicates["grey"] = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return duplicates


@dataclass
class SignatureRecord:
    """The signature of a sample, or of a duplicate of the sample with the same ``name``."""

    name: str
    subject: str
    kind: str
    signature: np.ndarray


def compute_records(
    name: str, subject: str, frames_by_kind: dict[str, list[np.ndarray]], aligner: Landmarker
) -> Iterator[SignatureRecord]:
    """Align a sample and its duplicates, and compute their signatures.

    Parameters
    ----------
    name, subject : str
        The sample's and the subject's identifier.
    frames_by_kind : dict of str to list of ndarray
        The frames of `ORIGINAL`, which comes first, and of each kind of duplicate.
    aligner : Landmarker
        The aligner.

    Yields
    ------
    SignatureRecord
        One per kind. As in a study, kinds that cannot be aligned are skipped. If the original
        cannot be aligned, all are.
    """
    for kind, frames in frames_by_kind.items():
        try:
            clip = align_frames(frames, aligner, apex="none" if len(frames) > 1 else "auto")
        except SampleError:
            if kind == ORIGINAL:
                return
            continue
        yield SignatureRecord(name, subject, kind, compute_signature(clip))


def iter_still_records(
    subject_by_path: dict[Path, str], aligner: str = "mesh", duplicate_interval: int = 1
) -> Iterator[SignatureRecord]:
    """Yield a record per image, and duplicates of one in ``duplicate_interval`` (none for 0)."""
    landmarker, rng = make_aligner(aligner), np.random.default_rng(0)
    for index, (path, subject) in enumerate(subject_by_path.items()):
        image = cv2.imread(path, cv2.IMREAD_ANYCOLOR)
        images_by_kind = {ORIGINAL: image} | (
            make_duplicates(image, rng)
            if duplicate_interval and index % duplicate_interval == 0
            else {}
        )
        yield from compute_records(
            str(path),
            subject,
            {kind: [variant] for kind, variant in images_by_kind.items()},
            landmarker,
        )


def select_held_out(subject_by_path: dict[Path, str]) -> dict[Path, str]:
    """Keep every second subject. The others were used to choose the thresholds."""
    held_out_subjects = sorted(set(subject_by_path.values()))[1::2]
    return {
        path: subject for path, subject in subject_by_path.items() if subject in held_out_subjects
    }


def iter_london_records() -> Iterator[SignatureRecord]:
    """Yield records of the held-out London subjects."""
    paths = sorted(Path(os.environ["FERBENCH_REAL_DATA"]).glob("london/*_front/*.jpg"))
    return iter_still_records(
        select_held_out({path: path.name[:3] for path in paths}), duplicate_interval=2
    )


def iter_cmu_records(manifest: str) -> Iterator[SignatureRecord]:
    """Yield records of the held-out subjects in a CMU manifest."""
    directory = Path(os.environ["FERBENCH_REAL_DATA"], "cmu-faces")
    rows = csv.DictReader((directory / manifest).read_text().splitlines())
    return iter_still_records(
        select_held_out({directory / row["path"]: row["subject"] for row in rows})
    )


def iter_clip_records(
    recordings: Iterable[tuple[str, str, list[np.ndarray]]], aligner: str
) -> Iterator[SignatureRecord]:
    """Yield records of each (name, subject, frames) and of its duplicates.

    The duplicates are one random frame and, for every fourth recording, a random quarter.
    """
    landmarker, rng = make_aligner(aligner), np.random.default_rng(0)
    for index, (name, subject, frames) in enumerate(recordings):
        frames_by_kind = {ORIGINAL: frames}
        frames_by_kind["a still from a clip, JPEG 75"] = [
            compress_jpeg(frames[rng.integers(len(frames))], 75)
        ]
        if index % 4 == 0:
            length = max(2, len(frames) // 4)
            start = rng.integers(len(frames) - length)
            segment = frames[start : start + length]
            frames_by_kind["a quarter of a clip, JPEG 50"] = [
                compress_jpeg(frame, 50) for frame in segment
            ]
        yield from compute_records(name, subject, frames_by_kind, landmarker)


def iter_javanese_records(directory: Path) -> Iterator[SignatureRecord]:
    """Yield records of the held-out Javanese actors, 06 to 10."""
    paths = sorted(path for path in directory.glob("*.mp4") if path.name[:2] > "05")
    recordings = (
        (path.name, path.name[:2], list(read_frames(Source("", str(path), "sequence"))))
        for path in paths
    )
    return iter_clip_records(recordings, "mesh")


def iter_simulated_records(aligner: str) -> Iterator[SignatureRecord]:
    """Yield records of the 24 simulated subjects that follow the demo's 24."""
    recordings = (
        (f"{subject}/{label}", f"{subject:03}", sequence(0, subject, label, thermal=False))
        for subject in range(24, 48)
        for label in BASIC
    )
    return iter_clip_records(
        (
            (name, subject_id, list(recording.frames[..., ::-1]))
            for name, subject_id, recording in recordings
        ),
        aligner,
    )


def list_fer2013_files(directory: Path, split: str) -> list[Path]:
    """List a split's images, without the augmented ones that some copies add under longer names."""
    paths = sorted(directory.glob(f"{split}/*/*.jpg"))
    return [path for path in paths if re.fullmatch(r"[A-Za-z]+_\d+", path.stem)]


def label_components(pairs: list[tuple[int, int, float]], sample_count: int) -> np.ndarray:
    """Return each sample's connected component in the graph of near-duplicate pairs."""
    edges = np.array([pair[:2] for pair in pairs], int).reshape(-1, 2)
    return connected_components(
        coo_array((np.ones(len(edges)), tuple(edges.T)), (sample_count, sample_count))
    )[1]


def measure_recall(records: list[SignatureRecord], distractors: Sequence[np.ndarray] = ()) -> Rows:
    """Count the duplicates that the search connects with their originals.

    Each kind is searched separately, so that no duplicate is found through another kind. The search
    gets no subjects, so the same subject's other images compete as nearest neighbours.

    Parameters
    ----------
    records : list of SignatureRecord
        Originals and duplicates.
    distractors : sequence of ndarray
        Further signatures to include in the search.

    Yields
    ------
    kind, count : str
        The kind of duplicate, and how many of them were found.
    """
    originals = [record for record in records if record.kind == ORIGINAL]
    index_by_name = {record.name: index for index, record in enumerate(originals)}
    for kind in dict.fromkeys(record.kind for record in records if record.kind != ORIGINAL):
        duplicates = [record for record in records if record.kind == kind]
        signatures = [*(record.signature for record in originals + duplicates), *distractors]
        component_ids = label_components(find_near_duplicates(signatures), len(signatures))
        is_found = [
            component_ids[index_by_name[duplicate.name]] == component_ids[index]
            for index, duplicate in enumerate(duplicates, len(originals))
        ]
        yield kind, f"{sum(is_found)} of {len(is_found)}"


def measure_false_matches(records: list[SignatureRecord]) -> Rows:
    """Yield the number of matches between subjects, among the originals and all duplicates."""
    subjects, subject_indices = np.unique(
        [record.subject for record in records], return_inverse=True
    )
    pairs = find_near_duplicates([record.signature for record in records], subject_indices)
    thumbnails = np.concatenate([record.signature for record in records]).reshape(
        -1, THUMBNAIL_SIDE, THUMBNAIL_SIDE
    )
    thumbnail_subjects = np.repeat(subject_indices, [len(record.signature) for record in records])
    neighbour_pairs = ThumbnailIndex(thumbnails).nearest(
        np.arange(len(thumbnail_subjects)), thumbnail_subjects
    )
    max_similarity = compute_similarities(thumbnails, neighbour_pairs).max()
    yield (
        f"false matches, {len(records)} samples of {len(subjects)} people",
        f"{len(pairs)}; highest similarity {max_similarity:.3f}, "
        f"threshold {estimate_threshold(thumbnails, thumbnail_subjects):.3f}",
    )


def evaluate_records(record_stream: Iterable[SignatureRecord]) -> Rows:
    """Yield the rows of `measure_recall` and `measure_false_matches`."""
    records = list(record_stream)
    yield from measure_recall(records)
    yield from measure_false_matches(records)


def evaluate_fer2013(directory: Path) -> Rows:
    """Yield FER2013's train-test leakage, and the recall with the training set as distractors."""
    paths = {split: list_fer2013_files(directory, split) for split in ("train", "test")}
    train = list(
        iter_still_records(
            {path: path.stem for path in paths["train"]}, "none", duplicate_interval=0
        )
    )
    records = list(
        iter_still_records(
            {path: path.stem for path in paths["test"]}, "none", duplicate_interval=8
        )
    )
    test = [record for record in records if record.kind == ORIGINAL]
    component_ids = label_components(
        find_near_duplicates([record.signature for record in train + test]), len(train + test)
    )
    is_leaked = np.isin(component_ids[len(train) :], component_ids[: len(train)])
    train_contents = {path.read_bytes() for path in paths["train"]}
    is_identical = np.array([Path(record.name).read_bytes() in train_contents for record in test])
    yield "test pictures with a copy in training", f"{is_leaked.sum()} of {len(test)}"
    yield "byte copies among them", f"{(is_leaked & is_identical).sum()} of {is_identical.sum()}"
    yield "largest group of copies", str(np.bincount(component_ids).max())
    yield from measure_recall(records, [record.signature for record in train])


def make_synthetic_signatures(sample_count: int, case: str) -> list[np.ndarray]:
    """Simulate thumbnails that share one pattern, as faces do, and each add a random one.

    Parameters
    ----------
    sample_count : int
        The number of signatures.
    case : {"different", "all but equal", "equal"}
        Whether the added pattern is strong, weak or absent. With "different", every 100th
        thumbnail is a near-duplicate of the previous one.

    Returns
    -------
    list of ndarray of uint8, shape (1, THUMBNAIL_SIDE ** 2)
    """
    rng = np.random.default_rng(0)

    def make_pattern(sigma: float) -> np.ndarray:
        noise = rng.standard_normal((THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.float32)
        return 60 * sigma * cv2.GaussianBlur(noise, (0, 0), sigma)

    def make_thumbnail() -> np.ndarray:
        if case == "different":
            return shared_pattern + make_pattern(3) + make_pattern(1) / 2
        return shared_pattern + make_pattern(1) / 10 if case == "all but equal" else shared_pattern

    shared_pattern = 128 + make_pattern(3) + make_pattern(1) / 2
    thumbnails = [make_thumbnail().clip(0, 245).astype(np.uint8) for _ in range(sample_count)]
    if case == "different":
        thumbnails[1::100] = [
            compress_jpeg(crop_and_resize(thumbnail, rng), 90) for thumbnail in thumbnails[:-1:100]
        ]
    return [thumbnail.reshape(1, -1) for thumbnail in thumbnails]


def crop_and_resize(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Crop at most 5% from each side of a square image, and restore its size."""
    return cv2.resize(crop_randomly(image, 0.05, rng), image.shape, interpolation=cv2.INTER_CUBIC)


def measure_search_cost(sample_count: int, case: str) -> str:
    """Search synthetic signatures, and format the CPU time, the peak memory and the matches."""
    find_near_duplicates(make_synthetic_signatures(10, "all but equal"))  # warm-up
    signatures = make_synthetic_signatures(sample_count, case)
    start = time.process_time()
    pairs = find_near_duplicates(signatures)
    seconds = time.process_time() - start
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    component_ids = label_components(pairs, sample_count)
    summary = f"{len(pairs):,} pairs, {component_ids.max() + 1:,} groups"
    if case == "different":
        recall = np.mean(component_ids[1::100] == component_ids[:-1:100])
        summary += f", {recall:.1%} of the planted copies"
    return f"{seconds:.1f} s of CPU, {peak_mb:,.0f} MB; {summary}"


def measure_scaling() -> Rows:
    """Yield the search's cost, each in a new process whose peak memory includes the signatures."""
    for case, sample_count in product(("different", "all but equal", "equal"), (30_000, 300_000)):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            yield (
                f"{sample_count:,} stills, {case}",
                pool.submit(measure_search_cost, sample_count, case).result(),
            )


def main() -> None:
    sections = {
        # First, since a new process inherits its parent's peak memory.
        "scale": measure_scaling,
        "london": lambda: evaluate_records(iter_london_records()),
        "cmu": lambda: evaluate_records(iter_cmu_records("stills.csv")),
        "turned": lambda: evaluate_records(iter_cmu_records("turned.csv")),
        "simulated": lambda: evaluate_records(iter_simulated_records("mesh")),
        "unaligned": lambda: evaluate_records(iter_simulated_records("none")),
        "javanese": lambda: evaluate_records(iter_javanese_records(options.javanese)),
        "fer2013": lambda: evaluate_fer2013(options.fer2013),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--fer2013", type=Path, help="the directory that contains train/ and test/")
    parser.add_argument("--javanese", type=Path, help="the directory of the Javanese clips")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    for name in options.names or sections:
        if not getattr(options, name, True):
            print(f"{name:<11}needs --{name}")
            continue
        for label, value in sections[name]():
            print(f"{name:<11}{label:<45}{value}", flush=True)


if __name__ == "__main__":
    main()
