"""A wheel and a git URL, installed outside the checkout, in folders with spaces and accents."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import nbclient
import nbformat
import pytest
from uv import find_uv_bin

from tests.conftest import ROOT, clean_environment
from tests.environments import linked_environment

pytestmark = pytest.mark.slow

PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
OFFLINE = ("--no-index", "--no-build-isolation")
BRIEFLY = ("--profile", "demo", "--set", "seeds=1", "--set", "config.epochs=2")
DEMOS = (
    ("ablations/single_teacher.yaml", *BRIEFLY, "--where", "noise.rate=0.4"),
    ("ablations/table3.yaml", *BRIEFLY, "--where", "expansion_rate=0.3"),
)
NOTEBOOK = """
import engine
assert "l'été" in engine.__file__
table = engine.sweep("examples/spirals.yaml", set={"search.trials": 2, "seeds": 1})
print(sorted(set(table["variant"].to_pylist())), len(engine.studies("spirals")))
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    junk = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "runs")

    def ignored(folder, names):
        return junk(folder, names) | ({"data"} if Path(folder) == ROOT else set())

    return shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)


class Installed:
    """A new environment, with only the libraries that pyproject.toml asks for."""

    def __init__(self, folder, target):
        self.environment, self.work = folder / "l'été env", folder / "mon étude"
        declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
        self.packages = linked_environment(self.environment, [*declared, "setuptools"])
        self.variables = clean_environment() | {"VIRTUAL_ENV": str(self.environment)}
        self.variables.pop("PYTHONPATH", None)
        self.variables["PATH"] = f"{self.environment}/bin:{os.defpath}"
        python = ("--python", self.environment / "bin/python")
        run(*PIP, *python, "install", *OFFLINE, target, env=self.variables, cwd=folder)
        run("engine", "init", self.work, env=self.variables, cwd=folder)

    def run(self, *command):
        return run(*command, env=self.variables, cwd=self.work)

    def assert_demos_run(self):
        """Inline, since each test's search shows that Ray's workers find the package."""
        for demo, row in zip(DEMOS, ("Co-teaching teacher only", "w/o C&U"), strict=True):
            assert row in self.run("engine", "sweep", *demo, "--inline")


def test_a_wheel_runs_both_demos_and_a_search_under_uv(tmp_path, source):
    run(*PIP, "wheel", *OFFLINE, "--no-deps", "--wheel-dir", tmp_path, source)
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    for name in ("py.typed", "poses/LICENSE", "page.html", "kuberay.yaml", "licenses/LICENSE"):
        assert any(held.endswith(name) for held in names), name
    installed = Installed(tmp_path, wheel)
    installed.assert_demos_run()
    search = ("search_spaces/jocot.yaml", *BRIEFLY, "--where", "noise.rate=0.4")
    under_uv = (find_uv_bin(), "run", "--offline", "--no-project", "--no-cache")
    assert "what the searches chose" in installed.run(*under_uv, "engine", "sweep", *search)


def test_a_git_url_runs_both_demos_and_a_search_in_a_notebook(tmp_path, source):
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for words in (("init",), ("add", "."), (*identity, "commit", "--message", "All")):
        run("git", *words, cwd=source)
    installed = Installed(tmp_path, f"git+{source.as_uri()}")
    shutil.rmtree(source)
    installed.assert_demos_run()

    (installed.packages / "kernel.pth").write_text(sysconfig.get_path("purelib"))
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(NOTEBOOK)])
    client = nbclient.NotebookClient(notebook, timeout=900, startup_timeout=300)
    client.km = client.create_kernel_manager()
    client.km.kernel_spec.argv[0] = str(installed.environment / "bin/python")
    client.execute(cwd=installed.work, env=installed.variables)
    printed = [part.text for part in notebook.cells[0].outputs if part.get("name") == "stdout"]
    assert "".join(printed) == "['Narrow', 'Wide'] 2\n"
