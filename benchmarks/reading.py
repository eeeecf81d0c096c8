"""Speed of reading input against lower bounds: reading the files and decoding the frames."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import av
import cv2

from ferbench.core.config import Dataset
from ferbench.datasets.reading import describe_path, read_dataset
from ferbench.datasets.simulator import render
from ferbench.io.frames import read_frames


def _measure_best_times(
    ferbench_call: Callable[[], object], baseline_call: Callable[[], object], repeats: int
) -> dict:
    times: dict[str, list[float]] = {"ferbench_seconds": [], "baseline_seconds": []}
    for _ in range(repeats):
        for call, durations in zip((ferbench_call, baseline_call), times.values(), strict=True):
            start = time.perf_counter()
            call()
            durations.append(time.perf_counter() - start)
    return {name: min(durations) for name, durations in times.items()}


def _decode_frames(path: Path) -> int:
    return sum(1 for _ in read_frames(describe_path(path)))


def _benchmark_images(directory: Path, repeats: int) -> dict:
    recording = render.sequence(0, 0, "happiness", frames=18, size=(640, 490), thermal=False)
    paths = [directory / f"{index}.png" for index in range(len(recording.frames))]
    for path, frame in zip(paths, recording.frames, strict=True):
        cv2.imwrite(str(path), frame[..., 1], [cv2.IMWRITE_PNG_COMPRESSION, 6])
    return {
        "task": "Read 18 grey 640x490 PNG frames",
        "baseline": "cv2.imread",
    } | _measure_best_times(
        lambda: _decode_frames(directory),
        lambda: [cv2.imread(str(path), cv2.IMREAD_UNCHANGED).shape for path in paths],
        repeats,
    )


def _benchmark_videos(paths: list[Path], repeats: int) -> dict:
    def decode_with_opencv() -> None:
        for path in paths:
            capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
            while capture.read()[0]:
                pass

    row = {"task": f"Read {len(paths)} CREMA-D clips", "baseline": "cv2.VideoCapture"}
    return row | _measure_best_times(
        lambda: [*map(_decode_frames, paths)], decode_with_opencv, repeats
    )


def _benchmark_hdr(directory: Path, repeats: int) -> dict:
    """Compare HLG video (transfer characteristic 18) with the same frames tagged BT.709 (1)."""
    recording = render.sequence(0, 0, "happiness", frames=10, size=(1280, 720), thermal=False)
    paths = {transfer: directory / f"{transfer}.mp4" for transfer in (1, 18)}
    for transfer, path in paths.items():
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", rate=30, options={"preset": "veryfast"})
            stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = 1280, 720, "yuv420p10le"
            stream.cctx.color_trc = transfer
            for frame in [*recording.frames, *recording.frames[::-1]] * 6:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            container.mux(stream.encode())

    row = {"task": "Read 120 HLG frames at 720p", "baseline": "the same frames, not tagged HDR"}
    return row | _measure_best_times(
        lambda: _decode_frames(paths[18]), lambda: _decode_frames(paths[1]), repeats
    )


def _benchmark_manifest(directory: Path, repeats: int) -> dict:
    """Time a manifest of equal-sized files, the worst case for duplicate detection."""
    directory.mkdir()
    names = [f"{index}.pgm" for index in range(7442)]
    for index, name in enumerate(names):
        (directory / name).write_bytes(index.to_bytes(4) * 100)
    rows = (f"{name},{index % 91},{index % 6}\n" for index, name in enumerate(names))
    (directory / "manifest.csv").write_text("path,subject,label\n" + "".join(rows))
    row = {"task": "Read a manifest of 7,442 rows", "baseline": "reading each small file once"}
    return row | _measure_best_times(
        lambda: read_dataset(Dataset(path=directory)),
        lambda: [(directory / name).read_bytes() for name in names],
        repeats,
    )


def run_benchmark(quick: bool = False) -> list[dict]:
    """Return a table row for each kind of input. The CREMA-D row needs FERBENCH_REAL_DATA."""
    cv2.setNumThreads(1)
    repeats = 2 if quick else 5
    with tempfile.TemporaryDirectory() as temporary_directory:
        rows = [
            _benchmark_images(Path(temporary_directory), repeats),
            _benchmark_manifest(Path(temporary_directory, "many"), repeats),
        ]
        rows.append(_benchmark_hdr(Path(temporary_directory), repeats))
    if data_directory := os.environ.get("FERBENCH_REAL_DATA"):
        rows.append(
            _benchmark_videos(
                sorted(Path(data_directory).glob("crema-d/VideoFlash/*.flv")), repeats
            )
        )
    return [row | {"min_speedup": None, "note": ""} for row in rows]
