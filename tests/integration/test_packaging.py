"""The generated files, and the workflow as a wheel and as another workflow's module."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml

from ferbench.core.config import parse_config
from support.workflow_helpers import ROOT, read_summary, run_command, write_grating_dataset
from tools.generate_files import render_files


@pytest.mark.parametrize("name", list(render_files()))
def test_generated_file_is_up_to_date(name):
    assert (ROOT / name).read_text() == render_files()[name], "run `make docs`"


def test_the_shipped_config_and_its_commented_example_are_valid():
    text = (ROOT / "config/config.yaml").read_text()
    assert parse_config(yaml.safe_load(text)) == parse_config({})
    example = text.partition("seed: 0")[2].replace("\n# ", "\n")
    assert set(parse_config(yaml.safe_load(example)).datasets) == {"ckplus", "mine"}


def test_catalog_entry_point_runs_the_study_by_default(tmp_path):
    snakemake = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "workflow/Snakefile"]
    assert "draw_demo" in run_command([*snakemake, "--dry-run"], tmp_path)


@pytest.mark.slow
def test_the_wheel_runs_from_a_path_with_spaces_and_finds_installed_plugins(tmp_path):
    """The new environment reuses this one's site-packages; .ci/check-install installs anew."""
    build_command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    run_command(build_command, ROOT)
    environment = tmp_path / "my env"
    run_command([sys.executable, "-m", "venv", "--without-pip", environment], tmp_path)
    site_packages = next(environment.glob("lib/*/site-packages"))
    (site_packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    install_command = [
        environment / "bin/python",
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--ignore-installed",
    ]
    run_command([*install_command, *tmp_path.glob("*.whl")], tmp_path)

    (site_packages / "my_method.py").write_text((ROOT / "docs/examples/mouth.py").read_text())
    (dist_info := site_packages / "my_method-1.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Metadata-Version: 2.1\nName: my_method\nVersion: 1\n")
    (dist_info / "entry_points.txt").write_text("[ferbench.plugins]\nmine = my_method\n")

    (directory := tmp_path / "it's a {folder}").mkdir()
    arguments = [
        environment / "bin/ferbench",
        "run",
        "--config",
        "demo={people: 2}",
        "methods=mouth",
    ]
    output = run_command([*arguments, "--printshellcmds"], directory)
    assert str(site_packages / "ferbench/bundle") in output
    assert read_summary(directory)["demo", "subject10", "mouth"]["synthetic"] == "true"


@pytest.mark.slow
def test_another_workflow_imports_ferbench_as_a_module(tmp_path):
    write_grating_dataset(tmp_path / "raw")
    manual = (ROOT / "docs/cluster.md").read_text()
    example = manual.split("```python\n")[1].split("```")[0]
    (tmp_path / "Snakefile").write_text(example.replace('"data/faces"', '"raw", "aligner": "none"'))
    snakemake = Path(sys.executable).with_name("snakemake")
    run_command([snakemake, "--cores", "2"], tmp_path)
    assert "gabor" in (tmp_path / "best.tsv").read_text()
    process = subprocess.run(
        [snakemake, "--list-rules"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "fer_align" in process.stdout
