"""Shared fixtures and the Hypothesis profile."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from support.small_study import SmallStudy, create_finished_study

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def isolate_user_state(tmp_path_factory):
    """Keep the tests' trusted plugins out of the user's state directory."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def real_data():
    """The directory of real, openly licensed face datasets; see docs/development.md."""
    directory = os.environ.get("FERBENCH_REAL_DATA")
    if not directory:
        pytest.skip("FERBENCH_REAL_DATA is not set")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The project directory of a small completed study, shared by all tests: do not modify it."""
    directory = tmp_path_factory.mktemp("finished")
    create_finished_study(directory)
    return directory


@pytest.fixture
def study(finished, tmp_path):
    """A `SmallStudy` on a copy of `finished`, with its data, plugin and results."""
    return SmallStudy(shutil.copytree(finished, tmp_path / "project"))
