"""Report what this machine lacks to install the locked packages. `make` runs it first.

It uses only the standard library, and syntax that older interpreters parse.
"""

from __future__ import annotations

import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
# The oldest systems for which every locked package has a wheel.
MIN_GLIBC = (2, 28)
MIN_MACOS = (15,)


def _parse_version(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.split(".") if part.isdigit())


def _find_platform_problems() -> Iterator[str]:
    system, machine = platform.system(), platform.machine()
    if system == "Darwin":
        if machine != "arm64" or _parse_version(platform.mac_ver()[0]) < MIN_MACOS:
            yield f"macOS {MIN_MACOS[0]} or later, with a Python built for Apple silicon"
    elif system == "Linux":
        library, version = platform.libc_ver()
        if library != "glibc" or _parse_version(version) < MIN_GLIBC:
            yield "glibc {}.{} or later".format(*MIN_GLIBC)
        if machine not in ("x86_64", "aarch64"):
            yield f"an x86_64 or aarch64 processor, not {machine}"
    else:
        yield f"Linux or macOS, not {system}. On Windows, use WSL: wsl --install"


def _find_compiler_problems() -> Iterator[str]:
    reason = "to build Snakemake's dependency immutables"
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
    include_directory = sysconfig.get_path("include")
    has_headers = Path(include_directory, "Python.h").is_file()
    if not has_headers:
        yield (
            f"Python's headers in {include_directory}, {reason}: "
            f"apt install python{PYTHON_VERSION}-dev, or dnf install python{PYTHON_VERSION}-devel"
        )
    hint = "apt install build-essential, dnf install gcc, or xcode-select --install; or set CC"
    if not shutil.which(compiler[0]):
        yield f"the C compiler {compiler[0]}, {reason}: {hint}"
    elif has_headers:
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "probe.c").write_text("#include <Python.h>\n")
            command = [*compiler, "-I", include_directory, "-c", "probe.c"]
            result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        if result.returncode:
            yield f"a working C compiler, {reason}: {hint}\n{result.stderr.strip()}"


def find_problems() -> Iterator[str]:
    """Check the interpreter, the platform and the build tools.

    Yields
    ------
    str
        A missing requirement, and how to install it.
    """
    if not platform.python_version().startswith(f"{PYTHON_VERSION}."):
        yield f"Python {PYTHON_VERSION}, not {platform.python_version()}: set PYTHON=PATH"
        return
    if not importlib.util.find_spec("ensurepip"):
        yield f"the module ensurepip, to create .venv: apt install python{PYTHON_VERSION}-venv"
    yield from _find_platform_problems()
    if not any(ROOT.glob(".venv/lib/*/site-packages/immutables")):
        yield from _find_compiler_problems()


if __name__ == "__main__":
    problems = "".join(f"\n- {problem}" for problem in find_problems())
    if problems:
        sys.exit(f"Installing ferbench needs:{problems}\nTo try anyway, add SKIP_CHECK=1.")
