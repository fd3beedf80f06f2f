"""End-to-end tests of the release binaries. `./do test` builds them first."""

import subprocess
from pathlib import Path

import pytest
from harness import Syrinx


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=25, help="how many kills the soak test makes")


@pytest.fixture
def syrinx(tmp_path):
    """Runs the binary in a folder of its own, and ends whatever it started."""
    runner = Syrinx(tmp_path)
    yield runner
    runner.close()


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    """A library that, preloaded, crashes a process or fills its disk at a chosen step."""
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("faults.c"), "-ldl"], check=True)
    return str(library)
