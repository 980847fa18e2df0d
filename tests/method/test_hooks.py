"""Settings that have a hook's name, and which function a train_pack belongs to."""

import pytest
from pydantic import ValidationError, create_model

import engine
from engine.method.config import HOOKS
from engine.plan.summary import describe
from tests.driver import drive, plan_of

NAMED = """
    import engine

    class Quick(engine.Config):
        reuse_process = True

    class Part(Quick):
        {fields}

    class Base(Part):
        part: Part = Part()

    class Config(Base):
        x: float = 0

    def train(config: Config, run):
        seen = [getattr(one, name) for one in (config, config.part) for name in {names}]
        run.report({{"val": config.x, "seen": set(seen) == {{{value!r}}}}})
"""
SEARCH = "search: {space: {x: [0, 1]}, pruner: median}, maximize: val, resources: {workers: auto}"

TWO = """
    import engine

    class Config(engine.Config):
        def stack_key(self):
            return "same shape"

    def baseline(config: Config, run):
        run.report({"test_score": 1.0})

    def ours(config: Config, run):
        run.report({"test_score": 2.0})

    def train_pack(configs, runs):
        for config, run in zip(configs, runs):
            baseline(config, run)
"""
BOTH = "{variants: {Baseline: {method: m.py:baseline}, Ours: {method: m.py:ours}}, seeds: 3}"


def write_named(project, names, value):
    fields = "; ".join(f"{name}: {type(value).__name__} = {value!r}" for name in names)
    project.write("m.py", NAMED.format(fields=fields, names=names, value=value))


def test_the_hooks_are_those_documented():
    assert len(HOOKS) == 22 and {"steps", "version", "needs"} <= HOOKS and "select" not in HOOKS


@pytest.mark.parametrize("value", [3, "loss"])
def test_any_hooks_name_can_be_a_setting(project, value):
    write_named(project, sorted(HOOKS), value)
    done = drive(project.write("spec.yaml", f"{{method: m.py:train, {SEARCH}}}"))
    assert done.values("seen") == {"m.py:train": [1]}
    (cell,) = done.snapshot.sweep.cells
    assert {cell.config[part + name] for part in ("", "part.") for name in HOOKS} == {value}
    assert cell.primary == []


@pytest.mark.parametrize("name", sorted(HOOKS))
def test_such_a_setting_can_be_required(name):
    model = create_model("Mine", __base__=engine.Config, **{name: int})
    for kind in (model, create_model("Child", __base__=model)):
        assert getattr(kind(**{name: 2}), name) == 2
        with pytest.raises(ValidationError, match="Field required"):
            kind()


@pytest.mark.parametrize("rest", ["", "maximize: val"])
def test_an_objective_setting_with_a_direction_is_refused(project, rest):
    write_named(project, ["objective"], "minimize val")
    project.write("spec.yaml", f"method: m.py:train\n{rest}")
    refusal = " ".join(project.invoke("sweep", "spec.yaml", "--inline", code=2).stderr.split())
    assert "Write `objective = 'minimize val'` in the class, with no annotation" in refusal


def pack_sizes(done):
    return {r.method: r.placement["pack_size"] for r in done.snapshot.results.values()}


def test_a_train_pack_beside_two_methods_is_unused_with_a_note(project):
    project.write("m.py", TWO)
    spec = project.write("spec.yaml", BOTH)
    assert any("`baseline.train_pack = train_pack`" in line for line in describe(plan_of(spec)))
    done = drive(spec)
    assert done.values() == {"Baseline": [1, 1, 1], "Ours": [2, 2, 2]}
    assert pack_sizes(done) == {"m:baseline": 1, "m:ours": 1}


def test_a_bound_train_pack_serves_only_its_function(project):
    project.write("m.py", TWO + "\n    baseline.train_pack = train_pack\n")
    done = drive(project.write("spec.yaml", BOTH))
    assert done.values() == {"Baseline": [1, 1, 1], "Ours": [2, 2, 2]}
    assert pack_sizes(done) == {"m:baseline": 3, "m:ours": 1}


def test_a_train_pack_beside_one_method_needs_no_binding(project):
    project.write("m.py", TWO.replace("ours(config: Config, run)", "accuracy(model, run_time)"))
    done = drive(project.write("spec.yaml", "{method: m.py:baseline, seeds: 3}"))
    assert pack_sizes(done) == {"m:baseline": 3}
