"""Thermal files in the formats of cameras, camera software and spreadsheets."""

import struct

import av
import cv2
import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy.io import savemat

from ferbench.core.config import Thermal
from ferbench.core.errors import SampleError
from ferbench.io.temperatures import files as temperature_files
from ferbench.io.temperatures.recordings import Recording, check_scene
from support.replica_media import write_av_frames

CELSIUS = Thermal()
RELATIVE = Thermal(unit="relative")
CENTIKELVIN = Thermal(unit="counts", scale=0.01, offset=-273.15)


def make_scene(seed=0):
    """Return (24, 32) degrees Celsius to two decimals: an off-centre warm blob in a room."""
    y, x = np.mgrid[:24, :32]
    blob = np.exp(-((((x - 12) / 8) ** 2 + ((y - 10) / 8) ** 2) ** 2))
    return (21 + 13 * blob + np.random.default_rng(seed).normal(0, 0.05, x.shape)).round(2)


FRAME = make_scene()
STACK = np.array([make_scene(seed) for seed in range(3)])
COUNTS = ((FRAME + 273.15) * 100).round().astype(np.uint16)
GREY = ((FRAME - 20) * 16).astype(np.uint8)


def format_table(frame=FRAME, delimiter=",", cell="{:.2f}", decimal=".", start="", end="\n"):
    rows = [[cell.format(value).replace(".", decimal) for value in row] for row in frame]
    return "".join(start.format(i) + delimiter.join(row) + end for i, row in enumerate(rows))


def read_recording(path, settings=CELSIUS, **options):
    return np.array(list(Recording(path, settings, **options)))


def read_from_text(tmp_path, text):
    (tmp_path / "frame.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_recording(tmp_path / "frame.csv")


def edit_table_line(line, change):
    lines = format_table().splitlines()
    lines[line - 1] = change(lines[line - 1])
    return "\n".join(lines)


TABLES = {
    "plain": format_table(),
    "byte order mark and CRLF": "\ufeff" + format_table(end="\r\n"),
    "semicolons and decimal commas": format_table(delimiter=";", decimal=",", end=";\n"),
    "tabs and decimal commas": format_table(delimiter="\t", decimal=","),
    "aligned with spaces": format_table(delimiter=" ", cell="{:8.2f}"),
    "spaces and decimal commas": format_table(delimiter=" ", decimal=","),
    "commas and spaces": format_table(delimiter=", "),
    "quoted decimal commas": format_table(cell='"{:.2f}"', decimal=","),
    "exponents": format_table(cell="{:.6e}"),
    "units": format_table(cell="{:.2f} °C"),
    "a code page": ("Température;°C\n" + format_table(delimiter=";", cell="{:.2f}°C")).encode(
        "cp1252"
    ),
    "header lines": "File:,C:\\IR_1.jpg\n\nEmissivity:,0.98\n24,32\n\nFrame 1"
    + format_table(start=","),
    "numbered rows and columns": ","
    + ",".join(map(str, range(32)))
    + "\n"
    + format_table(start="{},"),
    "numbered columns": ",".join(map(str, range(1, 33))) + "\n" + format_table(),
    "named columns": ",".join(f"V{i}" for i in range(32)) + "\n" + format_table(),
    "named rows": format_table(start="row {},"),
    "double spaced": format_table(end="\n\n"),
    "an empty row": edit_table_line(5, lambda line: line + "\n" + "," * 31),
    "a footer": format_table() + "Maximum,34.1\n",
}


@pytest.mark.parametrize("name", TABLES)
def test_every_dialect_of_a_table_gives_the_same_frame(name, tmp_path):
    assert read_from_text(tmp_path, TABLES[name]) == pytest.approx(FRAME[None], abs=1e-5)


@pytest.mark.parametrize("separator", ["\n", "Frame 2\n", "Frame 2"])
def test_a_table_may_hold_several_frames(separator, tmp_path):
    text = separator.join(format_table(frame, start=",") for frame in STACK)
    assert read_from_text(tmp_path, text) == pytest.approx(STACK, abs=1e-5)


@given(st.integers(0, 999), st.sampled_from(";\t |"), st.sampled_from(".,"), st.integers(0, 4))
def test_any_values_survive_any_dialect(tmp_path_factory, seed, delimiter, decimal, digits):
    frame = (make_scene(seed) * 3 - 80).round(digits)
    text = format_table(frame, delimiter, f"{{:.{digits}f}}", decimal)
    assert read_from_text(tmp_path_factory.mktemp("csv"), text)[0] == pytest.approx(frame, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_table()[:-40], "line 24 has 26 numbers, but other lines have 32"),
        (format_table()[:-150], "line 24 is a truncated row of pixels"),
        (
            edit_table_line(7, lambda line: line[:12] + "#N/A" + line[17:]),
            "line 7, column 3 is '#N/A'",
        ),
        (edit_table_line(7, lambda line: line[:12] + line[17:]), "line 7, column 3 is empty"),
        (edit_table_line(7, lambda line: line[5:]), "line 7 has 31 numbers"),
        (edit_table_line(7, lambda line: "nan" + line[5:]), "NaN"),
        (edit_table_line(7, lambda line: line + "\nPage 2"), "matrices of different sizes"),
        (format_table(decimal=","), "commas both between values and as the decimal mark"),
        (format_table().encode("utf-16"), "not UTF-8"),
        ("subject,label\n1,fear\n", "no matrix"),
        ("", "empty"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS"),
    ],
    ids=lambda value: str(value)[:20] if len(value) < 60 else "table",
)
def test_a_broken_table_is_rejected_with_the_location(text, message, tmp_path):
    with pytest.raises(SampleError, match=message):
        read_from_text(tmp_path, text)


def write_matlab73(path, array):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["celsius"], file["rate"] = array.T, [[30.0]]


def test_binary_stacks(tmp_path):
    np.save(tmp_path / "a.npy", STACK.astype(">f4"))
    cv2.imwritemulti(str(tmp_path / "b.TIFF"), list(STACK.astype(np.float32)))
    cv2.imwritemulti(str(tmp_path / "c.tif"), list(STACK))
    savemat(tmp_path / "d.mat", {"celsius": STACK.transpose(1, 2, 0), "times": np.arange(30)})
    write_matlab73(tmp_path / "e.mat", STACK.transpose(1, 2, 0))
    for path in tmp_path.iterdir():
        assert read_recording(path) == pytest.approx(STACK, abs=1e-5), path.name


def test_declared_units(tmp_path):
    cv2.imwrite(str(tmp_path / "counts.png"), COUNTS)
    Image.fromarray(COUNTS.astype(">u2")).save(tmp_path / "big-endian.tif")
    write_matlab73(tmp_path / "kelvin.mat", FRAME + 273.15)
    cv2.imwrite(str(tmp_path / "grey.bmp"), cv2.cvtColor(GREY, cv2.COLOR_GRAY2BGR))
    for name, settings, expected in [
        ("counts.png", CENTIKELVIN, FRAME),
        ("big-endian.tif", CENTIKELVIN, FRAME),
        ("kelvin.mat", Thermal(unit="kelvin"), FRAME),
        ("grey.bmp", RELATIVE, GREY),
        ("grey.bmp", Thermal(unit="counts", scale=1 / 16, offset=20), GREY / 16 + 20),
    ]:
        assert read_recording(tmp_path / name, settings)[0] == pytest.approx(expected, abs=1e-4), (
            name
        )


def test_a_grey_video_is_relative_intensity(tmp_path):
    codec = cv2.VideoWriter_fourcc(*"FFV1")
    video = cv2.VideoWriter(str(tmp_path / "take.avi"), codec, 9, (32, 24))
    for step in range(3):
        video.write(cv2.cvtColor(GREY + 5 * step, cv2.COLOR_GRAY2BGR))
    video.release()
    expected = GREY + 5.0 * np.arange(3)[:, None, None]
    assert read_recording(tmp_path / "take.avi", RELATIVE) == pytest.approx(expected, abs=1)


def test_a_directory_is_read_in_numeric_order_and_a_pair_onset_first(tmp_path):
    for name, frame in zip(("1.csv", "2.csv", "10.CSV"), STACK, strict=True):
        (tmp_path / name).write_text(format_table(frame))
    (tmp_path / "._1.csv").write_bytes(b"\0")
    assert read_recording(tmp_path) == pytest.approx(STACK, abs=1e-5)
    pair = read_recording(tmp_path / "1.csv", onset_path=tmp_path / "2.csv")
    assert pair == pytest.approx(STACK[[1, 0]], abs=1e-5)
    cv2.imwrite(str(tmp_path / "1.png"), GREY)
    with pytest.raises(SampleError, match=r"mixes \.csv and \.png"):
        read_recording(tmp_path)


@pytest.mark.parametrize("settings", [CELSIUS, RELATIVE, CENTIKELVIN])
def test_false_colour_is_rejected_under_any_declaration(settings, tmp_path):
    image = cv2.applyColorMap(GREY, cv2.COLORMAP_INFERNO)
    cv2.imwrite(str(tmp_path / "a.jpg"), image)
    Image.fromarray(image).quantize().save(tmp_path / "b.png")
    np.save(tmp_path / "c.npy", image)
    savemat(tmp_path / "d.mat", {"picture": image})
    savemat(tmp_path / "e.mat", {"movie": np.stack([image] * 2, axis=-1)})
    for path in tmp_path.iterdir():
        with pytest.raises(SampleError, match="false-colour"):
            read_recording(path, settings)


@pytest.mark.parametrize("settings", [CELSIUS, RELATIVE, CENTIKELVIN])
def test_swapped_bytes_are_named_under_any_declaration(settings, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), COUNTS.byteswap())
    np.save(tmp_path / "b.npy", COUNTS.byteswap().view(np.int16))
    (tmp_path / "c.csv").write_text(format_table(COUNTS.byteswap(), cell="{}"))
    for path in tmp_path.iterdir():
        with pytest.raises(SampleError, match="byte-swapped"):
            read_recording(path, settings)


@pytest.mark.parametrize("factor", [1, 16, 256, 257])
def test_valid_counts_are_not_reported_as_byte_swapped(factor, tmp_path):
    np.save(tmp_path / "a.npy", GREY * np.uint16(factor))
    assert read_recording(tmp_path / "a.npy", RELATIVE)[0] == pytest.approx(GREY * float(factor))


@pytest.mark.parametrize(
    ("stored", "settings", "message"),
    [
        (FRAME + 273.15, CELSIUS, "set thermal.unit: kelvin"),
        (FRAME, Thermal(unit="kelvin"), "set thermal.unit: celsius"),
        (FRAME * 1.8 + 32, CELSIUS, "Fahrenheit"),
        (COUNTS, CELSIUS, "thermal.scale: 0.01 and thermal.offset: -273.15"),
        (COUNTS, Thermal(unit="counts", scale=0.04, offset=-273.15), "thermal.scale: 0.01"),
        (COUNTS // 7, CENTIKELVIN, "implausible skin temperature.*check thermal.unit"),
        (GREY, CELSIUS, "8-bit.*relative"),
    ],
)
def test_a_wrong_declaration_names_the_setting(stored, settings, message, tmp_path):
    np.save(tmp_path / "a.npy", stored)
    with pytest.raises(SampleError, match=message):
        check_scene(read_recording(tmp_path / "a.npy", settings)[0], settings)


@given(st.sampled_from([".npy", ".mat", ".png", ".tif", ".jpg"]), st.floats(0, 0.9))
def test_a_truncated_file_excludes_only_its_sample(tmp_path_factory, suffix, fraction):
    path = tmp_path_factory.mktemp("cut") / f"a{suffix}"
    if suffix == ".npy":
        np.save(path, FRAME)
    elif suffix == ".mat":
        savemat(path, {"a": FRAME}, do_compression=True)
    else:
        cv2.imwrite(str(path), GREY)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(SampleError, match=path.name):
        read_recording(path, RELATIVE)


def test_unusable_files_report_the_reason(tmp_path, monkeypatch):
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    np.save(tmp_path / "frames-last.npy", np.zeros((24, 32, 5)))
    savemat(tmp_path / "two.mat", {"before": FRAME, "after": FRAME})
    (tmp_path / "take.seq").write_bytes(b"FFF\0")
    cv2.imwrite(str(tmp_path / "huge.png"), np.zeros((4097, 4096), np.uint8))
    (tmp_path / "long.csv").write_text(format_table())
    (tmp_path / "empty").mkdir()
    monkeypatch.setattr(temperature_files, "MAX_TEXT_BYTES", 1000)
    for name, message in {
        "pickled.npy": "cannot be read",
        "frames-last.npy": r"\(frames, height, width\) in NumPy",
        "two.mat": "exactly one.*before, after",
        "take.seq": "not a thermal format",
        "huge.png": "the limit is",
        "long.csv": "one file per frame",
        "empty": "no thermal frames",
        "absent.npy": "does not exist",
    }.items():
        with pytest.raises(SampleError, match=message):
            read_recording(tmp_path / name)


@pytest.mark.real
def test_one_real_scene_agrees_in_three_formats(real_data):
    frames = [read_recording(path) for path in (real_data / "thermal-formats").glob("scene.*")]
    assert len(frames) == 3
    assert np.ptp(frames, axis=0).max() < 0.2


@pytest.mark.real
def test_real_camera_files(real_data, tmp_path):
    flir = real_data / "thermal-formats/flir_example.jpg"
    check_scene(read_recording(flir)[0], CELSIUS)
    with pytest.raises(SampleError, match=r"FLIR JPEG.*celsius"):
        read_recording(flir, RELATIVE)
    with pytest.raises(SampleError, match="false-colour"):
        read_recording(real_data / "thermal-pair/thermal_palette.png", RELATIVE)
    counts = read_recording(real_data / "thermal-formats/counts_16bit.tiff", RELATIVE)[0]
    assert (counts.min(), counts.max()) == (6743, 7077)
    np.save(tmp_path / "swapped.npy", counts.astype(np.uint16).byteswap())
    with pytest.raises(SampleError, match="byte-swapped"):
        read_recording(tmp_path / "swapped.npy", RELATIVE)


@pytest.mark.parametrize("pixel_format", ["gray16le", "gray16be", "gbrp16le"])
def test_a_16_bit_video_keeps_its_counts(tmp_path, pixel_format):
    counts = ((STACK + 273.15) * 100).round().astype(np.uint16)
    values = counts if "gray" in pixel_format else np.stack([counts] * 3, axis=-1)
    frames = [av.VideoFrame.from_ndarray(frame, pixel_format) for frame in values]
    name, codec = ("a.mov", "png") if pixel_format == "gray16be" else ("a.mkv", "ffv1")
    write_av_frames(tmp_path / name, frames, codec, pixel_format)
    assert read_recording(tmp_path / name, CENTIKELVIN) == pytest.approx(STACK, abs=1e-3)
    assert Recording(tmp_path / name, CENTIKELVIN)[0] == pytest.approx(STACK[0], abs=1e-3)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_the_orientation_of_thermal_images_is_applied(tmp_path, orientation, suffix):
    image = Image.fromarray(GREY)
    image.getexif()[0x0112] = orientation
    options = {"quality": 100} if suffix == "jpg" else {}
    image.save(tmp_path / f"a.{suffix}", exif=image.getexif(), **options)
    expected = np.array(ImageOps.exif_transpose(image))
    assert read_recording(tmp_path / f"a.{suffix}", RELATIVE)[0] == pytest.approx(expected, abs=2)


@pytest.mark.parametrize("binary", [False, True])
def test_a_pgm_gives_counts_as_stored_and_grey_levels_by_its_maxval(tmp_path, binary):
    values = GREY // 2
    body = values.tobytes() if binary else " ".join(map(str, values.flat)).encode() + b" "
    (tmp_path / "a.pgm").write_bytes((b"P5" if binary else b"P2") + b" 32 24 120 " + body)
    counts = Thermal(unit="counts", scale=0.125, offset=20)
    assert read_recording(tmp_path / "a.pgm", counts)[0] == pytest.approx(values / 8 + 20)
    assert read_recording(tmp_path / "a.pgm", RELATIVE)[0] == pytest.approx(
        values / 120 * 255, abs=1
    )


def write_flir(path, celsius, order, orientation):
    """Write a black body without atmospheric attenuation, in the layout that ExifTool describes."""
    r1, r2, b, zero = 17096.0, 0.048, 1428.0, -370
    counts = (r1 / r2 / (np.exp(b / (celsius + 273.15)) - 1) - zero).round().astype("<u2")
    raw = struct.pack("<3H26x", 2, *celsius.shape[::-1]) + counts.tobytes()
    camera = bytearray(900)
    struct.pack_into(
        "<6f4xf24x3f12x5f", camera, 32, 1, 0, 295, 295, 295, 1, 0.5, r1, b, 1, *[1] * 5
    )
    struct.pack_into("<if", camera, 776, zero, r2)
    data = struct.pack(f"{order}4s16x3I32x", b"FFF", 100, 64, 2)
    for kind, start, record in ((1, 128, raw), (32, 128 + len(raw), camera)):
        data += struct.pack(f"{order}H10x2I12x", kind, start, len(record))
    segment = b"FLIR\0\1\0\0" + data + raw + camera
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(cv2.applyColorMap(GREY, cv2.COLORMAP_INFERNO)).save(path, exif=exif)
    jpeg = path.read_bytes()
    path.write_bytes(jpeg[:2] + struct.pack(">2H", 0xFFE1, len(segment) + 2) + segment + jpeg[2:])


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("orientation", "rotation_count"), [(1, 0), (6, -1)])
def test_flir_in_either_byte_order_and_any_orientation(
    tmp_path, order, orientation, rotation_count
):
    write_flir(tmp_path / "a.jpg", FRAME, order, orientation)
    assert read_recording(tmp_path / "a.jpg")[0] == pytest.approx(
        np.rot90(FRAME, rotation_count), abs=0.05
    )


@pytest.mark.real
def test_a_real_drones_flir(real_data):
    path = real_data / "thermal-formats/little_endian.jpg"
    (celsius,) = read_recording(path)
    assert 20 < np.median(celsius) < 35
    assert np.corrcoef(celsius.ravel(), cv2.imread(path, cv2.IMREAD_GRAYSCALE).ravel())[0, 1] > 0.8
