"""On a small store a verb's time is its imports, so each loads only what it uses."""

import gc
import subprocess
import sys
from pathlib import Path

import pytest

import engine
from tests.conftest import clean_environment
from tests.driver import drive, with_toy
from tests.mirrored import sync

NEVER = {"ray", "mlflow", "torch", "pandas", "matplotlib", "optuna", "engine.worker.slot"}
READING = {*NEVER, "engine.driver.sweep", "engine.tracking.passes"}
UNUSED = {
    "run(['--help'])": {"numpy", "pydantic", "engine.store"},
    "run(['status', 'spec'])": {*READING, "scipy.special"},
    "run(['explain', 'spec'])": {*READING, "scipy.special"},
    "run(['best', 'spec', '--over', 'x'])": {*READING, "scipy.special"},
    "run(['report', 'spec'])": READING,
    "engine.report('spec')": READING,
    "engine.sweep('spec.yaml')": NEVER,
}
PRELUDE = """
import atexit, sys, engine
from engine.cli import run
atexit.register(lambda: print(*sys.modules, file=open("modules", "w")))
"""
METHOD = """
import engine

class Config(engine.Config):
    x: int = 0
    y: int = 0

def train(config: Config, run):
    run.report({"val_score": config.x + config.y * run.seed})
"""
SPEC = """
method: plain.py:train
maximize: val_score
variants: {A: {}, B: {y: 1}}
grid: {x: [1]}
seeds: 2
"""


@pytest.mark.slow
def test_no_verb_imports_what_it_does_not_use(project):
    project.write("plain.py", METHOD)
    drive(project.write("spec.yaml", SPEC))
    sync()
    for code, unused in UNUSED.items():
        command = [sys.executable, "-P", "-c", PRELUDE + code]
        subprocess.run(command, check=True, env=clean_environment())
        assert unused & set(Path("modules").read_text().split()) == set(), code


def test_a_python_verb_leaves_the_garbage_collector_as_it_was(project):
    drive(with_toy(project, "{method: toy.py:train}"))
    before = gc.get_threshold()
    assert engine.report("spec").num_rows
    with pytest.raises(engine.InputError):
        engine.report("absent")
    assert gc.get_threshold() == before
