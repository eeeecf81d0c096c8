"""The check that `make` runs first, and the commands without the Unix-only standard library."""

import os
import shutil
import sys

import pytest

from support.workflow_helpers import ROOT, run_command, run_workflow, write_grating_dataset

# subprocess and asyncio are imported first: their Unix implementations need what is removed.
WITHOUT_UNIX = """
import asyncio, os, signal, socket, subprocess, sys

for name in "fcntl grp pty pwd resource snakemake syslog termios tty".split():
    sys.modules[name] = None
for module, names in {
    os: "fork forkpty getpgid killpg setsid mkfifo O_ASYNC O_NOFOLLOW O_NONBLOCK pread statvfs",
    signal: "SIGALRM SIGCHLD SIGHUP SIGKILL SIGPIPE SIGQUIT SIGUSR1 alarm pthread_sigmask",
    socket: "AF_UNIX",
}.items():
    for name in names.split():
        delattr(module, name)

from ferbench.cli import main

main()
"""


def run_without_unix(directory, *arguments, fails=False):
    command = [sys.executable, "-c", WITHOUT_UNIX, *arguments]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    return run_command(command, directory, fails, env=environment, encoding="utf-8")


@pytest.mark.parametrize("command", ["run", "export", "clean"])
def test_workflow_commands_point_to_wsl(tmp_path, command):
    output = run_without_unix(tmp_path, command, fails=True)
    assert "wsl --install" in output and "Traceback" not in output


def test_help_check_and_score_work_without_unix(tmp_path):
    assert "predict" in run_without_unix(tmp_path, "--help")
    manifest = write_grating_dataset(tmp_path / "raw", subject_count=2, labels=("怒", "喜"))
    assert "怒" in run_without_unix(tmp_path, "check", manifest, "--aligner", "none")
    (tmp_path / "p.csv").write_text("label,predicted\n怒,怒\n喜,怒\n", encoding="utf-8")
    assert "50.0" in run_without_unix(tmp_path, "score", "p.csv")


@pytest.mark.slow
def test_predict_works_without_unix(tmp_path):
    manifest = write_grating_dataset(tmp_path / "raw", subject_count=4, labels=("怒", "喜"))
    run_workflow(tmp_path, "models", data=manifest, name="d", aligner="none", methods=["gabor"])
    output = run_without_unix(tmp_path, "predict", "results/d/models/gabor.h5", "raw/p0/take1")
    assert "take1\t喜" in output


@pytest.fixture
def clone(tmp_path):
    shutil.copytree(ROOT / "envs", tmp_path / "envs")
    for name in ("Makefile", "pyproject.toml", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("variable", "expected"),
    [
        ("PYTHON=absent-python", "needs absent-python"),
        ("CC=absent-compiler", "the C compiler absent-compiler"),
        ("CC=false", "a working C compiler"),
    ],
)
def test_make_names_what_is_missing_before_it_installs(clone, variable, expected):
    command = ["make", "install", f"PYTHON={sys.executable}", "SKIP_CHECK=", variable]
    assert expected in run_command(command, clone, fails=True)
    assert not (clone / ".venv").exists()


@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        ("sysconfig.get_path = lambda name: 'absent'", "Python's headers"),
        ("sys.modules['ensurepip'] = None", "ensurepip"),
        ("platform.python_version = lambda: '3.12.1'", "not 3.12.1"),
        ("platform.system = lambda: 'Linux'; platform.libc_ver = lambda: ('musl', '1')", "glibc"),
        ("platform.system = lambda: 'Darwin'; platform.machine = lambda: 'x86_64'", "Apple"),
    ],
)
def test_platform_check_names_each_requirement(clone, patch, expected):
    check = "runpy.run_path('envs/check_platform.py', run_name='__main__')"
    script = f"import platform, runpy, sys, sysconfig; {patch}; {check}"
    assert expected in run_command([sys.executable, "-c", script], clone, fails=True)
