"""A damaged or degenerate sample raises `SampleError`: any other exception would fail its job."""

import struct

import cv2
import numpy as np
import pytest
import scipy.io
from PIL import Image

from ferbench.core import config
from ferbench.core.errors import SampleError
from ferbench.core.sheet import Source
from ferbench.datasets.simulator.render import sequence
from ferbench.descriptors.head_motion import compute_head_motion
from ferbench.faces.align import align_sample, make_aligner
from ferbench.faces.landmark_files import read_points
from ferbench.faces.thermal.align import align_thermal
from ferbench.io.temperatures.recordings import Recording
from support.frame_helpers import load_frames, make_drifting_frames
from support.replica_media import write_video

TEMPERATURES = (30 + make_drifting_frames(3)[..., 0] / 50).astype(np.float32)


@pytest.fixture(scope="module")
def recording():
    return sequence(3, 0, "happiness", frames=4, glasses=False)


def read_thermal(path):
    return list(Recording(path, config.Thermal()))


def count_exclusions(path, read, mutation_count=60):
    """Read seeded truncations and byte mutations of a valid file."""
    read(path)
    data, rng, exclusion_count = path.read_bytes(), np.random.default_rng(0), 0
    for index in range(mutation_count):
        mutated = bytearray(data if index % 4 else data[: rng.integers(len(data))])
        for offset in rng.integers(min(300, len(data)), size=2 * (index % 4)):
            mutated[offset] = rng.choice([0, 127, 255])
        path.write_bytes(mutated)
        try:
            read(path)
        except SampleError:
            exclusion_count += 1
    return exclusion_count


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif", "webp", "avif", "ppm", "heic"])
def test_mutated_images(tmp_path, suffix):
    Image.fromarray(make_drifting_frames(1)[0]).save(path := tmp_path / f"a.{suffix}")
    assert count_exclusions(path, load_frames) >= 15


@pytest.mark.parametrize("suffix", ["avi", "mov", "mkv", "wmv", "ts"])
def test_mutated_videos(tmp_path, suffix):
    write_video(path := tmp_path / f"a.{suffix}", make_drifting_frames(4), "mpeg4")
    assert count_exclusions(path, load_frames) >= 10


THERMAL_WRITERS = {
    "a.npy": lambda path: np.save(path, TEMPERATURES),
    "a.tif": lambda path: cv2.imwritemulti(path, list(TEMPERATURES)),
    "a.csv": lambda path: np.savetxt(path, TEMPERATURES[0], "%.2f", ","),
    "a.mat": lambda path: scipy.io.savemat(path, {"t": TEMPERATURES.T}),
    "zlib.mat": lambda path: scipy.io.savemat(path, {"t": TEMPERATURES.T}, do_compression=True),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", THERMAL_WRITERS)
def test_mutated_thermal_files(tmp_path, name):
    THERMAL_WRITERS[name](tmp_path / name)
    assert count_exclusions(tmp_path / name, read_thermal) >= 10


def test_an_invalid_matlab_data_type_does_not_crash_the_process(tmp_path):
    THERMAL_WRITERS["a.mat"](path := tmp_path / "a.mat")
    valid, invalid = (struct.pack("<II", code, TEMPERATURES.nbytes) for code in (7, 0))
    path.write_bytes(path.read_bytes().replace(valid, invalid))
    with pytest.raises(SampleError, match="damaged"):
        read_thermal(path)


@pytest.mark.parametrize("is_big", [False, True])
def test_a_truncated_tiff_stack_is_not_read_as_a_shorter_one(tmp_path, is_big):
    first, *others = map(Image.fromarray, TEMPERATURES)
    first.save(path := tmp_path / "a.tif", save_all=True, append_images=others, big_tiff=is_big)
    assert np.array_equal(read_thermal(path), TEMPERATURES)
    path.write_bytes(path.read_bytes()[: int(1.9 * TEMPERATURES[0].nbytes)])
    with pytest.raises(SampleError, match="truncated"):
        Recording(path, config.Thermal())


def test_an_offset_that_the_file_system_rejects_is_no_system_error(tmp_path):
    (tmp_path / "a.tif").write_bytes(b"II" + struct.pack("<HHHQ", 43, 8, 0, 2**63 - 1) + bytes(99))
    with pytest.raises(SampleError, match="damaged") as caught:
        load_frames(tmp_path / "a.tif")
    assert getattr(caught.value.__context__, "errno", None) is None


def test_a_no_data_value_among_temperatures(tmp_path, recording):
    frames = recording.thermal.copy()
    frames[:, 70, 60:80] = np.finfo(np.float32).min
    np.save(tmp_path / "a.npy", frames)
    with pytest.raises(SampleError, match="20 pixels that are NaN, infinite or over 1e20"):
        align_thermal(Source("", thermal_path=str(tmp_path / "a.npy")), config.Thermal(), None)


@pytest.mark.parametrize("scale", [np.nan, 1e38, 1e300])
def test_thermal_points_that_are_no_coordinates(tmp_path, recording, scale):
    np.save(tmp_path / "a.npy", recording.thermal[[0, -1]])
    points = recording.thermal_points[[0, -1]] * np.array([1, scale])[:, None, None]
    cell = " ".join(map(str, points.ravel()))
    source = Source("", thermal_path=str(tmp_path / "a.npy"), thermal_points=cell)
    with pytest.raises(SampleError, match="NaN or too large"):
        align_thermal(source, config.Thermal(), None)


def write_sequence(directory, frames, landmarks=(), **columns):
    for index, frame in enumerate(frames):
        cv2.imwrite(directory / f"{index}.png", frame)
    for index, points in enumerate(landmarks):
        np.savetxt(directory / f"{index}.txt", points)
    return Source("", str(directory), "sequence", landmarks=str(directory), **columns)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e39])
def test_a_landmark_that_is_no_coordinate(tmp_path, recording, value):
    landmarks = recording.landmarks.astype(float)
    landmarks[2, 50] = value
    with pytest.raises(SampleError, match=r"2\.txt is not a complete list of landmarks"):
        align_sample(write_sequence(tmp_path, recording.frames, landmarks), make_aligner("given"))


def test_coincident_eye_centres_have_no_head_motion(tmp_path, recording):
    source = write_sequence(tmp_path, recording.frames, recording.landmarks, onset="0", apex="3")
    clip = align_sample(source, make_aligner("given"))
    clip.landmarks[0, 36:48] = 100
    with pytest.raises(SampleError, match="both eye centres"):
        compute_head_motion(clip)


def test_a_landmark_table_that_is_one_long_field(tmp_path):
    (tmp_path / "a.csv").write_bytes(bytes(200_000))
    with pytest.raises(SampleError, match="not a CSV table"):
        read_points(tmp_path / "a.csv")


@pytest.mark.parametrize("aligner", ["none", "mesh"])
@pytest.mark.parametrize("view", ["", "left", "two"])
def test_a_frame_that_shrinks_to_one_pixel(tmp_path, recording, aligner, view):
    source = write_sequence(
        tmp_path, [recording.frames[0], recording.frames[1, :1, :1, 0]], view=view
    )
    with pytest.raises(SampleError, match="1 x 1 pixels"):
        align_sample(source, make_aligner(aligner))
