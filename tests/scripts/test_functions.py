"""Plain functions as methods."""

import pytest

from engine.spec import SpecError
from tests.driver import drive, plan_of

PLAIN = """
from __future__ import annotations

def train(lr: float = 0.1, steps=2, lambda_=0, select="x", act=abs, *, seed: int = 9, **rest):
    for step in range(steps):
        yield {"val": -abs(step - 1), "score": act(-lr) + lambda_ + 10 * seed + 100 * step}
    return {"after": len(select)}

def once(size, run):
    run.output("size", size)
    return {"score": size["a"] + run.seed}

def number():
    return 0.5
"""


def test_its_signature_is_its_settings(project):
    project.write("mine.py", PLAIN)
    spec = """
    method: mine.py:train
    variants:
      A: {steps: 3, lambda: 0.5, select: abc}
      B: {method: mine.py:once, size.a: 7}
    seeds: [1]
    """
    file = project.write("spec.yaml", spec)
    driven = drive(file)
    assert driven.values("score") == {"A": [210.6], "B": [8]}
    assert driven.values("after")["A"] == [3]
    best = drive(file, sets=["select=best_val", "maximize=val"], where=["variant=A"])
    assert best.values("score")["A"] == [110.6]


def test_a_parameter_that_is_a_config_is_a_section(project):
    code = """
    import engine

    class Data(engine.Config):
        rows: int = 1

    def train(data: Data, scale, run):
        return {"score": data.rows * scale}
    """
    project.write("mine.py", code)
    spec = "{method: mine.py:train, config: {data.rows: 3, scale: 2}, variants: {A: {}}}"
    assert drive(project.write("spec.yaml", spec)).values("score") == {"A": [6]}


def test_variants_that_tie_only_on_validation_are_no_twins(project):
    project.write("mine.py", "def train(k=0, idle=0): return {'val': 1, 'test': k, 'idle': idle}")
    spec = """
    method: mine.py:train
    variants: {A: {}, B: {k: 1}, C: {idle: 1}}
    maximize: val
    report: {metrics: [test]}
    """
    (doubt,) = drive(project.write("spec.yaml", spec)).snapshot.sweep.doubts
    assert ": A; C." in doubt


def test_mistakes_are_named(project):
    project.write("mine.py", PLAIN)
    for config, message in ("lr: fast", "valid number"), ("seed: 1", "`seeds:`"), ("r: 1", "'lr'"):
        with pytest.raises(SpecError, match=message):
            plan_of(project.write("spec.yaml", f"method: mine.py:train\nconfig: {{{config}}}"))
    (cause,) = drive(project.write("a.yaml", "method: mine.py:number")).snapshot.failures.values()
    assert "gave a float. Return or yield a dict" in cause.reason


def test_select_holds_for_a_config_method_and_keeps_a_fields_key(project):
    method = """
    import engine
    class Config(engine.Config): pass
    def train(config: Config, run):
        for value in (1, 3, 2):
            run.report({"val": value})
    """
    project.write("mine.py", method)
    spec = project.write("spec.yaml", "{method: mine.py:train, maximize: val, select: best_val}")
    assert drive(spec).values("val") == {"mine.py:train": [3]}
    spec = project.write("spec.yaml", "method: standard")
    top, own = (plan_of(spec, sets=[f"{key}=best_val"]) for key in ("select", "config.select"))
    assert top.cells[0].keys == own.cells[0].keys


@pytest.mark.slow
@pytest.mark.parametrize("file", ["engine.py", "engine/__init__.py", "engine/trainer.py"])
def test_a_project_may_have_its_own_engine(project, file):
    script = f"""
    from {"engine.trainer" if "trainer" in file else "engine"} import one_epoch
    def train():
        return {{"loss": one_epoch()}}
    if __name__ == "__main__":
        print(train())
    """
    project.write("main.py", script)
    spec = "variants: {Function: {method: main.py:train}, Command: {command: python main.py}}"
    for loss in (0.5, 0.25):
        project.write(file, f"def one_epoch(): return {loss}")
        if "trainer" in file:
            project.write("engine/__init__.py", "")
        driven = drive(project.write("spec.yaml", spec))
        assert driven.values("loss") == {"Function": [loss], "Command": [loss]}


@pytest.mark.slow
def test_rays_workers_are_not_misled_by_a_projects_engine(project):
    project.write("engine.py", "def one_epoch(): return 0.5")
    method = """
    import engine
    from engine import one_epoch
    class Config(engine.Config): pass
    def train(config: Config, run): run.report({"loss": one_epoch()})
    """
    project.write("main.py", method)
    project.write("script.py", "import engine\nprint('loss:', engine.one_epoch())")
    project.write(
        "spec.yaml", "variants: {A: {method: main.py:train}, B: {command: python script.py}}"
    )
    assert [row["mean"] for row in project.sweep("spec.yaml")["table"]] == [0.5, 0.5]
