"""The stand-in GPU takes over its process for good, so `on_device/` gets a pytest of its own."""

import subprocess
import sys

import pytest

from tests.conftest import ROOT


@pytest.mark.slow
def test_on_the_stand_in_gpu():
    files = sorted((ROOT / "tests/gpu/on_device").glob("*.py"))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.gpu.standin", *files]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
