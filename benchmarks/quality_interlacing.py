"""Accuracy of interlacing detection on compressed clips, both interlaced and progressive."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from ferbench.datasets.reading import describe_path
from ferbench.datasets.simulator import render
from ferbench.datasets.synthetic.expressions import BASIC
from ferbench.io.frames import read_frames

CODEC_OPTIONS = {
    "mpeg2video": {"flags": "+ildct", "b": "3M"},
    "mpeg4": {"b": "1M"},
    "libx264": {"crf": "23", "preset": "veryfast"},
}


def iter_clips() -> Iterator[tuple[str, np.ndarray]]:
    """Yield (dataset name, RGB frames) for simulated clips, and for CREMA-D if available."""
    for subject in range(12):
        options = {"frames": 40, "size": (384, 288), "shape": "peak", "thermal": False}
        yield "simulated", render.sequence(5, subject, BASIC[subject % 6], **options).frames
    if data_directory := os.environ.get("FERBENCH_REAL_DATA"):
        for path in sorted(Path(data_directory).glob("crema-d/VideoFlash/*.flv")):
            frames = np.array(list(read_frames(describe_path(path, deinterlace=False))))
            yield "CREMA-D", frames[:56, ..., ::-1].copy()


def detect_interlacing(frames: np.ndarray, codec: str, path: Path) -> bool:
    """Encode RGB frames to ``path``, and return whether `read_frames` deinterlaces the file."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options=CODEC_OPTIONS[codec])
        stream.cctx.height, stream.cctx.width = frames.shape[1:3]
        stream.cctx.thread_count = 1
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return read_frames(describe_path(path)).choices["deinterlace"] == "true"


def main() -> None:
    correct_counts: Counter = Counter()
    total_counts: Counter = Counter()
    with tempfile.TemporaryDirectory() as temporary_directory:
        for origin, fields in iter_clips():
            interlaced_frames = fields[0::2].copy()
            interlaced_frames[:, 1::2] = fields[1::2, 1::2]
            for codec in CODEC_OPTIONS:
                for kind, frames in (("interlaced", interlaced_frames), ("progressive", fields)):
                    is_detected = detect_interlacing(
                        frames, codec, Path(temporary_directory, "clip.mkv")
                    )
                    correct_counts[origin, kind, codec] += is_detected == (kind == "interlaced")
                    total_counts[origin, kind, codec] += 1
    for key in sorted(total_counts):
        print(*key, f"{correct_counts[key]} of {total_counts[key]} right")


if __name__ == "__main__":
    main()
