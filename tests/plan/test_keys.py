import shutil
from pathlib import Path

import pytest

from engine.method import InputError
from engine.plan.retraining import retraining_notes
from engine.plan.summary import count, describe
from engine.store import Store
from tests.driver import drive, plan_of, with_toy


def key(project, config="{}", method="toy.py:train", more="", **options):
    spec = with_toy(project, f"method: {method}\nconfig: {config}\n{more}")
    return plan_of(spec, **options).cells[0].keys[0]


def test_keys_are_stable_across_releases(project):
    """A change here makes every user's stored results unreachable."""
    synthetic = "{data.format: synthetic, pretrained: false}"
    assert key(project) == "580ad416cdcae1e7854e15de8996e0ff"
    assert key(project, method="jocot") == "c9bca23f802682d5bd48b1abdc056b4a"
    assert key(project, synthetic, method="pl") == "fcb3b4062b4fb5ead86127011f09a1a5"
    assert key(project, synthetic, method="spue_net") == "f12fa328c8d5965517c6e4799119fe63"


def test_a_key_holds_what_decides_the_result_and_nothing_else(project):
    plain = key(project)
    assert key(project, "{x: 0.50, momentum: 0.9}", more="name: b\nresources: {cpus: 2}") == plain
    assert key(project, more="minimize: val_score") == plain
    assert key(project, "{y: 1}") == key(project, "{y: '1.0'}")
    best = "{select: best_val}"
    different = [
        plain,
        key(project, "{x: 0.6}"),
        key(project, "{optimizer: sgd}"),
        key(project, "{optimizer: sgd, momentum: 0.9}"),
        key(project, more="seeds: [1]"),
        key(project, method="toy.py:student"),
        key(project, best),
        key(project, best, more="minimize: val_score"),
        key(project, best, more="maximize: val_other"),
    ]
    assert len(set(different)) == len(different)


def test_data_is_keyed_by_its_contents_and_not_its_place(project):
    project.write("data/set/a.txt", "one")
    shutil.copytree("data/set", "moved/copy")
    project.write("moved/copy/.DS_Store", "stray")
    before = key(project, "{data.path: set}")
    assert key(project, "{data.path: copy}", data_root=Path("moved")) == before
    project.write("data/set/a.txt", "two")
    assert key(project, "{data.path: set}") != before


def test_absent_data_is_counted_but_not_trained(project):
    project.write("data/here", "")
    spec = with_toy(project, "method: toy.py:student\ngrid: {data.path: [here, gone]}\nseeds: 2")
    plan = plan_of(spec)
    assert count(plan).trials == 8
    assert any("Reuse is unknown" in line for line in describe(plan))
    with pytest.raises(InputError, match=r"(?s)spec.yaml:2: .*no data at.*--where data.path=here"):
        plan.check()
    assert drive(spec, where=["data.path=here"]).counts.trained == 4


OWN = '''
"""A docstring."""
import engine
import helper

class Config(engine.Config):
    lr: float = 1
    {more}

def train(config: Config, run):  # a comment
    run.report({{"score": helper.SCORE}})
'''


def own_key(project, more="", config="{}"):
    project.write("own.py", OWN.format(more=more))
    return key(project, config, "own.py:train")


def test_a_setting_added_later_leaves_old_keys_alone(project):
    project.write("helper.py", "SCORE = 1")
    before = own_key(project, "version = 1")
    added = "version = 1; added = {'decay': 0.0}; decay: float = 0"
    assert own_key(project, added) == before
    assert own_key(project, added, "{decay: 0.1}") != before


def test_the_plan_says_why_it_retrains_and_guards_long_work(project, monkeypatch):
    def notes(guard=True):
        return retraining_notes(plan_of("spec.yaml"), Store("runs"), guard)

    project.write("helper.py", "SCORE = 1")
    project.write("data/a", "one")
    own_key(project, "path: engine.DataPath = 'a'")
    drive("spec.yaml")
    project.write("data/a", "two")
    monkeypatch.setattr("engine.plan.retraining.GUARDED_SECONDS", 0)
    assert notes() == ["1 finished trial is retrained, as the data changed."]
    project.write("data/a", "one")
    project.write("helper.py", "SCORE = 2")
    assert notes(False) == ["1 finished trial is retrained, as helper.py changed."]
    with pytest.raises(InputError, match=r"--rerun.*--same-results"):
        notes()


@pytest.mark.parametrize("more", ["maximize: test_score", "minimize: test/loss"])
def test_no_choice_may_see_test_data(project, more):
    with pytest.raises(InputError, match=r"spec.yaml:3: .* is test data"):
        key(project, more=more)
