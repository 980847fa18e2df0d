"""`--inline`, and the variables that trials get."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import engine
from tests.conftest import clean_environment
from tests.driver import drive, plan_of, small_machine, with_toy

WITHOUT_RAY_OR_MLFLOW = """
import atexit, sys
sys.modules["ray"] = sys.modules["mlflow"] = None
atexit.register(lambda: print(*sys.modules, file=open("modules", "w")))
from engine.cli import main
main()
"""
READS_VARIABLES = """
    import os, engine

    class Config(engine.Config):
        leak: bool = False

    def train(config: Config, run):
        if config.leak:
            raise RuntimeError(f"{os.environ['TOKEN']} was refused")
        run.report({"level": float(os.environ["LEVEL"]), "length": len(os.getenv("TOKEN", ""))})
"""


def bare(*words):
    command = [sys.executable, "-P", "-c", WITHOUT_RAY_OR_MLFLOW, "sweep", "spec.yaml", *words]
    return subprocess.run(command, capture_output=True, text=True, env=clean_environment())


@pytest.mark.slow
def test_it_needs_neither_ray_nor_mlflow_and_loads_nothing_that_tunnels(project):
    with_toy(project, "{method: toy.py:student, search: {space: {x: [0, 0.5, 1]}}, seeds: 2}")
    refused = bare()
    assert refused.returncode == 2 and "add --inline" in refused.stderr
    done = bare("--inline", "--json")
    assert done.returncode == 0 and "MLflow is not installed" in done.stderr
    assert json.loads(done.stdout)["trained"] == 10
    modules = Path("modules").read_text().split()
    reached = {name for name in modules if name.startswith("engine.cluster.")}
    tunnelling = {f"engine.cluster.{name}" for name in ("reach", "relay", "ssh", "submit")}
    assert reached and not reached & tunnelling


def test_a_trial_that_ends_its_process_fails_alone(project):
    project.write("broken", "")
    spec = with_toy(project, "{method: toy.py:train, grid: {fault: [none, exit]}}")
    with small_machine(), pytest.raises(engine.Incomplete, match="exit code 7, 4 times") as raised:
        engine.sweep(spec, inline=True)
    assert sorted(raised.value.table["n"].to_pylist())[-1] == 1


@pytest.mark.slow
def test_env_is_set_as_typed_and_keyed(project):
    project.write("m.py", READS_VARIABLES)
    spec = project.write("spec.yaml", "{method: m.py:train, env: {LEVEL: 1.50}}")
    assert plan_of(spec).sweep.environment == {"LEVEL": "1.50"}
    assert drive(spec).values("level") == {"m.py:train": [1.5]}
    assert drive(spec, sets=["env.LEVEL=2"]).values("level") == {"m.py:train": [2]}
    assert drive(spec).counts.trained == 0


def test_pass_env_reaches_trials_and_no_file(project, monkeypatch):
    project.write("m.py", READS_VARIABLES)
    text = "{method: m.py:train, env: {LEVEL: 1}, pass_env: [TOKEN], grid: {leak: [false, true]}}"
    spec = project.write("spec.yaml", text)
    with pytest.raises(engine.InputError, match=r"spec\.yaml:1.*TOKEN, which is not set"):
        drive(spec)
    monkeypatch.setenv("TOKEN", "hf_s3cret")
    done = drive(spec)
    assert done.values("length")["m.py:train, leak=false"] == [9]
    assert [f.reason for f in done.snapshot.failures.values()] == [
        "RuntimeError: $TOKEN was refused"
    ]
    files = (file for file in Path("runs").rglob("*") if file.is_file())
    assert not any(b"hf_s3cret" in file.read_bytes() for file in files)
