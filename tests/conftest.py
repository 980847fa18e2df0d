import json
import os
import signal
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# A shell starts background jobs with Ctrl-C ignored, which the tests' children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Project:
    """A user's folder, and the `engine` command run in it."""

    folder: Path

    def write(self, name, text):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text), encoding="utf-8")
        return file

    def start(self, *words, env=None, **options):
        """In a session of its own, so that a signal can go to all of it, as Ctrl-C does."""
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "engine", *map(str, words)],
            cwd=self.folder,
            env=clean_environment() | (env or {}),
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
            text=True,
            start_new_session=True,
        )

    def run(self, *words, code=0, env=None, timeout=900):
        process = self.start(*words, env=env)
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        finally:
            process.kill()
        assert process.returncode == code, stderr
        return subprocess.CompletedProcess(words, code, stdout, stderr)

    def sweep(self, *words, **options):
        return json.loads(self.run("sweep", *words, "--json", **options).stdout)

    def report(self, *words, **options):
        return json.loads(self.run("report", *words, "--format", "json", **options).stdout)


def clean_environment():
    own = ("ENGINE_", "MLFLOW_TRACKING", "RAY_ADDRESS")
    return {name: value for name, value in os.environ.items() if not name.startswith(own)}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The test itself also runs in the project's folder."""
    monkeypatch.chdir(tmp_path)
    for name in os.environ.keys() - clean_environment().keys():
        monkeypatch.delenv(name)
    return Project(tmp_path)
