import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from engine import cli
from tests.driver import small_machine

ROOT = Path(__file__).parent.parent

# A shell starts background jobs with Ctrl-C ignored, which the tests' children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.set_threshold(100_000)  # as the command does: imports make many objects, and little garbage
os.environ.setdefault("HF_HUB_OFFLINE", "1")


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
            env=clean_environment() | {"TEST_PROJECT": str(self.folder)} | (env or {}),
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
            text=True,
            start_new_session=True,
        )

    def run(self, *words, code=0, env=None, timeout=900):
        """In a process of its own, with the mirror, and with Ray unless the words say not."""
        process = self.start(*words, env=env)
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        finally:
            process.kill()
        assert process.returncode == code, stderr
        return subprocess.CompletedProcess(words, code, stdout, stderr)

    def invoke(self, *words, code=0, env=None):
        """In this process, which saves seconds. A sweep needs `--inline`, and is not mirrored."""
        on_sigterm = signal.getsignal(signal.SIGTERM)
        with (
            small_machine(),
            patch.dict(os.environ, env or {}),
            CliRunner().isolation() as streams,
            pytest.raises(SystemExit) as ended,
        ):
            try:
                cli.run([*map(str, words)])
            finally:
                signal.signal(signal.SIGTERM, on_sigterm)
                sys.stdout.flush()
                sys.stderr.flush()
                stdout, stderr = (stream.getvalue().decode() for stream in streams[:2])
        assert (ended.value.code or 0) == code, stderr
        return subprocess.CompletedProcess(words, code, stdout, stderr)

    def sweep(self, *words, **options):
        return json.loads(self.run("sweep", *words, "--json", **options).stdout)

    def report(self, *words, **options):
        return json.loads(self.invoke("report", *words, "--format", "json", **options).stdout)


def clean_environment():
    own = ("ENGINE_", "MLFLOW_TRACKING", "RAY_ADDRESS")
    return {name: value for name, value in os.environ.items() if not name.startswith(own)}


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Every sweep reads the cache's list of what trials wrote, which each run would add to."""
    with patch.dict(os.environ, XDG_CACHE_HOME=str(tmp_path_factory.mktemp("cache"))):
        yield


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The test itself also runs in the project's folder, which trials find in `TEST_PROJECT`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # finding a method adds its folder
    monkeypatch.setenv("TEST_PROJECT", str(tmp_path))
    for name in os.environ.keys() - clean_environment().keys():
        monkeypatch.delenv(name)
    return Project(tmp_path)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    from engine.tracking.database import open_client

    file = tmp_path_factory.mktemp("a b é%20") / "mlflow.db"  # a path that a URI must quote
    open_client(f"sqlite:///{file}".replace("%", "%25"))
    return file


@pytest.fixture
def database(project, empty_database):
    """The project's MLflow database, copied, since MLflow takes seconds to make one."""
    (project.folder / "runs").mkdir(exist_ok=True)
    return Path(shutil.copy(empty_database, project.folder / "runs"))
