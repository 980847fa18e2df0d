import shutil
from pathlib import Path

import pytest


@pytest.fixture
def talker(project):
    """Writes the spec of a sweep of tests/live/talker.py."""
    shutil.copy(Path(__file__).with_name("talker.py"), project.folder)

    def write(text, function="train"):
        return project.write(
            "spec.yaml", f"{{method: talker.py:{function}, project: {{}}, {text}}}"
        )

    return write
