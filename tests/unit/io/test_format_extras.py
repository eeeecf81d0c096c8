"""HEIC and FLIR files when the extras that read them are not installed."""

import os
import sys

import pillow_heif
import pytest
from PIL import Image

from ferbench.core.errors import UnreadableError
from ferbench.io import images
from ferbench.io.extras import MissingExtraError
from ferbench.io.temperatures import files, flir
from support.workflow_helpers import (
    FERBENCH,
    prepare_run_command,
    run_command,
    write_grating_stills,
    write_rows,
)


@pytest.fixture
def environment_without_extras(tmp_path):
    (directory := tmp_path / "site").mkdir()
    (directory / "sitecustomize.py").write_text(
        "import sys\nsys.modules.update(pillow_heif=None, flyr=None)\n"
    )
    return os.environ | {"PYTHONPATH": str(directory)}


def write_manifest(directory, extra):
    """One file of the dataset needs the extra."""
    rows = write_grating_stills(directory, 3)
    image = Image.open(directory / rows[-1]["path"]).convert("RGB")
    if extra == "heic":
        pillow_heif.from_pillow(image).save(directory / "special.heic")
        rows[-1]["path"] = "special.heic"
    else:
        image.save(path := directory / "special.jpg")
        data, segment = path.read_bytes(), b"\xff\xe1\x00\x0aFLIR\x00\x01\x00\x00"
        path.write_bytes(data[:2] + segment + data[2:])
        rows = [row | {"thermal_path": path.name} for row in rows]
    write_rows(directory / "manifest.csv", rows)
    return directory / "manifest.csv"


@pytest.mark.parametrize("extra", ["heic", "flir"])
def test_check_stops_and_names_the_extra(tmp_path, environment_without_extras, extra):
    arguments = [*FERBENCH, "check", write_manifest(tmp_path, extra)]
    output = run_command(arguments, tmp_path, fails=True, env=environment_without_extras)
    assert f'pip install ".[{extra}]"' in output and "Traceback" not in output


@pytest.mark.slow
def test_a_run_stops_and_succeeds_with_every_sample_once_the_extra_is_installed(
    tmp_path, environment_without_extras
):
    config = {"data": write_manifest(tmp_path, "heic"), "aligner": "none", "methods": "gabor"}
    arguments = prepare_run_command(tmp_path, cores=1, protocols="loso", **config)
    output = run_command(arguments, tmp_path, fails=True, env=environment_without_extras)
    assert 'pip install ".[heic]"' in output
    run_command(arguments, tmp_path)
    assert "\tloso\tgabor\t9\t" in (tmp_path / "results/summary.tsv").read_text()


def test_reading_a_flir_jpeg_without_the_extra_is_no_sample_error(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "flyr", None)
    write_manifest(tmp_path, "flir")
    with pytest.raises(MissingExtraError, match="extra 'flir'"):
        files.open_stack(tmp_path / "special.jpg")
    with pytest.raises(MissingExtraError, match=r"special\.jpg"):
        flir.require_extra(tmp_path)


def test_an_ordinary_jpeg_needs_no_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "flyr", None)
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg")
    assert flir.read_celsius(tmp_path / "a.jpg") is None


def test_a_file_that_is_only_named_heic_is_unreadable_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "_HAS_HEIF_READER", False)
    (tmp_path / "a.heic").write_text("<html>Not found</html>")
    with pytest.raises(UnreadableError):
        images.read_header(tmp_path / "a.heic")
