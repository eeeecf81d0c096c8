"""Images, directories of frames, and behaviour that all recordings share."""

import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from ferbench.core import limits
from ferbench.core.errors import SampleError, UnreadableError
from ferbench.datasets.reading import describe_path
from ferbench.faces.align import align_sample, make_aligner
from ferbench.io.arrays import as_frame
from ferbench.io.paths import sort_frame_names
from support.case_files import get_case_file
from support.frame_helpers import (
    NOISE,
    compute_mean_difference,
    load_frames,
    make_drifting_frames,
    open_frames,
)
from support.replica_media import LFS_POINTER, write_video


def test_frames_are_in_natural_order_and_system_files_are_ignored(tmp_path):
    for name, level in [("1.png", 1), ("2.png", 2), ("10.PNG", 10), ("._1.png", 99)]:
        Image.new("L", (8, 6), level).save(tmp_path / name, "PNG")
    for name in [".DS_Store", "Thumbs.db"]:
        (tmp_path / name).write_text("not an image")
    frames = open_frames(tmp_path)
    for _ in range(2):
        assert [(frame.shape, frame.max()) for frame in frames] == [((6, 8), n) for n in (1, 2, 10)]


@given(st.sets(st.integers(0, 10**9), min_size=1), st.sampled_from(["{}", "S5_01_{:03}", "f {} b"]))
def test_any_numbering_is_sorted(numbers, template):
    names = [f"{template.format(number)}.png" for number in sorted(numbers)]
    assert sort_frame_names(sorted(names, reverse=True)) == names


def test_a_prefix_on_one_frame_does_not_change_the_order():
    names = ["FirstF_000.jpeg", "001.jpeg", "002.jpeg"]
    assert sort_frame_names(sorted(names)) == names


def test_a_pair_is_onset_then_apex(tmp_path):
    cv2.imwrite(tmp_path / "z.png", NOISE[:20, :, 0])
    cv2.imwrite(tmp_path / "a.png", NOISE)
    onset, apex = load_frames(tmp_path / "a.png", onset_path=tmp_path / "z.png")
    assert np.array_equal(onset, NOISE[:20, :, 0])
    assert np.array_equal(apex, NOISE)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *[(mode, "png") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
        *[("L", "pgm"), ("L", "jpg"), ("CMYK", "jpg"), ("L", "bmp"), ("RGBA", "tif")],
    ],
)
def test_image_modes(tmp_path, mode, suffix):
    path = tmp_path / f"é.{suffix}"
    Image.fromarray(make_drifting_frames(1)[0]).convert(mode).save(path)
    grey = mode in ("1", "L", "LA")
    with Image.open(path) as saved:
        expected = (
            np.array(saved.convert("L")) if grey else np.array(saved.convert("RGB"))[..., ::-1]
        )
    (frame,) = load_frames(path)
    assert (frame.shape, frame.dtype) == (expected.shape, np.uint8)
    assert compute_mean_difference(frame, expected) < 1.5


def test_transparent_pixels_become_grey(tmp_path):
    alpha = np.where(np.arange(64) < 32, 255, 0).astype(np.uint8)
    cv2.imwrite(tmp_path / "a.png", np.dstack([NOISE, np.tile(alpha, (48, 1))]))
    (frame,) = load_frames(tmp_path / "a.png")
    assert np.array_equal(frame[:, :32], NOISE[:, :32])
    assert (frame[:, 32:] == 128).all()


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_high_bit_depth_frames_share_one_scale(tmp_path, bits):
    levels = [NOISE[..., 0] // 8, NOISE[..., 0]]
    for number, level in enumerate(levels):
        cv2.imwrite(tmp_path / f"{number}.png", (level / 255 * (2**bits - 1)).astype(np.uint16))
    frames = open_frames(tmp_path)
    assert np.array_equal(list(frames), levels)
    assert frames.choices == {"bit_depth": str(bits)}


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_orientation(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / f"a.{suffix}"
    image = Image.fromarray(make_drifting_frames(1)[0])
    image.save(path, exif=exif, quality=98, **({"compression": "jpeg"} if suffix == "tif" else {}))
    image.getexif()[0x0112] = orientation
    expected = np.array(ImageOps.exif_transpose(image))[..., ::-1]
    frames = open_frames(path)
    assert compute_mean_difference(next(iter(frames)), expected) < 12
    assert np.allclose(frames.to_upright(np.array([[3.0, 5.0]])), [[3, 5]])


@given(
    rotation=st.sampled_from([0, 90, 180, 270]),
    view=st.sampled_from(["full", "left", "right"]),
    aspect=st.sampled_from([1, 16 / 15, 2, 0.9]),
    orientation=st.sampled_from([1, 3, 6, 7]),
)
def test_points_are_transformed_like_the_pixels(
    tmp_path_factory, rotation, view, aspect, orientation
):
    path = tmp_path_factory.getbasetemp() / "spots.png"
    image = np.zeros((61, 81), np.uint8)
    image[10:15, 8:13], image[44:49, 62:67] = 255, 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(image).save(path, exif=exif)
    spots = cv2.connectedComponentsWithStats(cv2.imread(path, cv2.IMREAD_GRAYSCALE))[3][1:]
    frames = open_frames(path, rotation=rotation, view=view, pixel_aspect=aspect)
    (frame,) = frames
    mapped = frames.to_upright(spots)
    visible = mapped[(mapped[:, 0] >= 0) & (mapped[:, 0] < frame.shape[1])]
    moments = cv2.moments(frame)
    centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    assert len(visible) == (2 if view == "full" else 1)
    assert np.allclose(visible.mean(axis=0), centre, atol=0.3)


def test_rotation_is_clockwise(tmp_path):
    cv2.imwrite(tmp_path / "a.png", NOISE)
    assert np.array_equal(load_frames(tmp_path / "a.png", rotation=90)[0], np.rot90(NOISE, -1))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.flv", LFS_POINTER.encode(), "Git LFS"),
        ("a.png", LFS_POINTER.encode(), "Git LFS"),
        ("a.mp4", b"", "empty file"),
        ("a.mp4", b"<html>Not found</html>", "not a video"),
        ("a.png", b"<html>Not found</html>", "not an image"),
        ("a.png", cv2.imencode(".png", NOISE)[1].tobytes()[:4000], "truncated"),
        ("a.jpg", cv2.imencode(".jpg", NOISE)[1].tobytes()[:2000], "truncated"),
        ("a.tif", cv2.imencode(".tif", np.float32(NOISE[..., 0]))[1].tobytes(), "thermal_path"),
        ("a.heic", b"<html>Not found</html>", "not an image"),
        ("a.avi", None, "does not exist"),
        ("a.png", None, "does not exist"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_files_name_the_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UnreadableError, match=cause):
        load_frames(tmp_path / name)


def test_irregular_frames_in_a_directory(tmp_path):
    with pytest.raises(SampleError, match="no images"):
        load_frames(tmp_path)
    cv2.imwrite(tmp_path / "1.png", NOISE)
    cv2.imwrite(tmp_path / "2.png", NOISE[:44, :60, 0])
    (tmp_path / "3.png").touch()
    frames = open_frames(tmp_path)
    assert [frame.shape for frame in frames] == [NOISE.shape] * 2
    assert frames.choices == {"empty_files_at_end": "1", "resized_to": "64x48"}
    cv2.imwrite(tmp_path / "4.png", NOISE[:8])
    with pytest.raises(SampleError, match=r"3\.png is an empty file"):
        load_frames(tmp_path)
    (tmp_path / "3.png").unlink()
    with pytest.raises(SampleError, match=r"4\.png is 64 x 8 pixels"):
        load_frames(tmp_path)


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_a_huge_image_is_rejected_by_its_header(tmp_path, side):
    data = bytearray(cv2.imencode(".png", NOISE)[1].tobytes())
    struct.pack_into(">II", data, 16, side, side)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(SampleError, match="over the limit"):
        open_frames(tmp_path / "a.png")


def test_too_many_frames_are_rejected_before_the_first_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FRAMES", 3)
    write_video(tmp_path / "a.avi", make_drifting_frames(5), "mpeg4")
    for number in range(4):
        cv2.imwrite(tmp_path / f"{number}.png", NOISE)
    for path in (tmp_path, tmp_path / "a.avi"):
        with pytest.raises(SampleError, match="over 3 frames"):
            next(iter(open_frames(path)))
        assert len(list(open_frames(path).iter_timed_frames())) > 3


@pytest.mark.parametrize(
    ("numbered", "unnumbered"),
    [(["1.png", "2.png", "10.png"], ["preview.png"]), (["a.png", "b.png", "c2.png"], [])],
)
def test_an_unnumbered_image_among_numbered_frames_is_not_the_apex(tmp_path, numbered, unnumbered):
    for level, name in enumerate(numbered + unnumbered):
        cv2.imwrite(str(tmp_path / name), np.full((48, 64), level, np.uint8))
    frames = open_frames(tmp_path)
    assert [frame[0, 0] for frame in frames] == [0, 1, 2]
    assert frames.choices == ({"unnumbered_files": "1"} if unnumbered else {})


@pytest.mark.parametrize("white", [15, 156, 255, 1000, 4095])
def test_netpbm_is_scaled_by_its_maxval(tmp_path, white):
    values = np.arange(48 * 64).reshape(48, 64) % (white // 5)
    values[0, 0] = white // 5
    binary = values.astype(">u2" if white > 255 else np.uint8).tobytes()
    (tmp_path / "a.pgm").write_bytes(b"P5 64 48 %d " % white + binary)
    (tmp_path / "b.pgm").write_text(f"P2 64 48 {white} {' '.join(map(str, values.flat))} ")
    (first,), (second,) = load_frames(tmp_path / "a.pgm"), load_frames(tmp_path / "b.pgm")
    assert np.array_equal(first, second)
    assert np.abs(first - values * 255 / white).max() < 1


@pytest.mark.parametrize("orientation", [1, 2, 6, 7])
def test_heic_is_read_like_jpeg(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    for name in ("a.HEIC", "a.jpg"):
        image = Image.fromarray(make_drifting_frames(1, (256, 192))[0])
        image.save(tmp_path / name, exif=exif.tobytes(), quality=95)
    assert (
        compute_mean_difference(load_frames(tmp_path / "a.HEIC"), load_frames(tmp_path / "a.jpg"))
        < 4
    )
    (tmp_path / "a.HEIC").write_bytes((tmp_path / "a.HEIC").read_bytes()[:-2000])
    with pytest.raises(UnreadableError, match="damaged"):
        load_frames(tmp_path / "a.HEIC")


@pytest.mark.real
def test_a_real_heic_photo_shows_its_face(real_data):
    clip = align_sample(describe_path(get_case_file(real_data, "photo.heic")), make_aligner("mesh"))
    red, _, blue = clip.wide[1, 70:90, 70:90].mean(axis=(0, 1))
    assert clip.choices["rotation"] == "0"
    assert red > blue + 10


@given(
    shape=st.tuples(st.integers(1, 48), st.integers(1, 64)),
    colour=st.booleans(),
    level=st.integers(0, 9),
)
def test_a_png_gives_exactly_what_was_saved(tmp_path_factory, shape, colour, level):
    path, image = tmp_path_factory.mktemp("png") / "a.png", NOISE[: shape[0], : shape[1]]
    cv2.imwrite(
        path, saved := image if colour else image[..., 0], [cv2.IMWRITE_PNG_COMPRESSION, level]
    )
    assert np.array_equal(load_frames(path), [saved])


def test_a_png_with_a_flipped_bit_is_damaged(tmp_path):
    data = bytearray(cv2.imencode(".png", NOISE)[1])
    data[len(data) // 2] ^= 4
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(UnreadableError, match="truncated or damaged"):
        load_frames(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["frames", "clip.mp4"])
def test_a_second_pass_may_start_at_any_frame(tmp_path, name):
    if name == "frames":
        (tmp_path / name).mkdir()
        for number, frame in enumerate(
            make_drifting_frames(30)
        ):  # cropped individually, so of unequal sizes
            cv2.imwrite(tmp_path / name / f"{number}.png", frame[number % 3 :])
    else:
        write_video(tmp_path / name, make_drifting_frames(30), "libx264", options={"g": "7"})
    frames = open_frames(tmp_path / name).select_segment(2, 28)
    first = list(frames)
    for skip in (25, 0, 13, 1, 14):
        assert np.array_equal(list(frames.onwards(skip)), first[skip:])


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparency_in_memory_gives_the_pixels_of_the_file(tmp_path, mode):
    image = Image.fromarray(np.dstack([NOISE, NOISE[::-1, :, 0]])).convert(mode)
    image.save(tmp_path / "a.png")
    (expected,) = load_frames(tmp_path / "a.png")
    assert np.array_equal(as_frame(image, "bgr"), expected)
    if mode == "RGBA":
        assert np.array_equal(as_frame(np.array(image), "rgb"), expected)
