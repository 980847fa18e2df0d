import pytest
from ruamel.yaml import YAML

import engine
from tests.driver import drive, with_toy

SEARCH = """
method: toy.py:train
config: {boost: 1, data: {size: 2}}
variants:
  "a: 0.10": {}
  Pinned: {x: 1}
  Student: {method: toy.py:student}
baseline: Pinned
grid:
  best_x: [0.2, 0.8]
  size: {small: {width: 1, layers: [1]}, 2: {width: 2}}
exclude: [{variant: Student, size: 2}]
overrides: [{where: {size: small, best_x: 0.8}, config: {y: 1e-5}}]
search: {space: {x: [0.2, 0.5, 0.8]}, config: {epochs: 1}}
seeds: [3, 4]
"""


def test_the_final_spec_gives_the_same_table_and_trains_nothing(project):
    searched = drive(with_toy(project, SEARCH))
    project.write("out/keep", "")
    text = engine.best("spec.yaml", output="out/final.yaml")
    assert "# Suggestion" in text
    assert "method: ../toy.py:train" in text
    final = drive("out/final.yaml")
    assert (final.counts.trained, final.values()) == (0, searched.values())
    assert (final.snapshot.sweep.name, final.snapshot.sweep.baseline) == ("spec-final", "Pinned")
    assert list(engine.studies("spec")["Student, best_x=0.8, size=small"].best_params.items()) == [
        ("x", 0.8)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "where", [{"best_x": 0.8}, {"variant": "a: 0.10"}, ["size=2", "best_x=0.2", "variant=a: 0.10"]]
)
def test_where_keeps_only_those_cells(project, where):
    searched = drive(with_toy(project, SEARCH)).values()
    engine.best("spec", where=where, output="final.yaml")
    final = drive("final.yaml")
    assert final.counts.trained == 0
    assert 0 < len(final.values()) < len(searched)
    assert final.values().items() <= searched.items()


GRID = """
method: toy.py:train
config: {fault: raise, fault_above: 0.7}
grid:
  best_x: [0.1, 0.9]
  at: {low: {x: 0.2, width: 2}, high: {x: 0.8}}
seeds: 2
"""


def test_over_chooses_by_validation_and_not_by_test(project):
    drive(with_toy(project, GRID))
    spec = YAML().load(engine.best("spec", over="at", output="final.yaml"))
    assert spec["grid"] == {"best_x": [0.1, 0.9]}
    assert [o["config"] for o in spec["overrides"]] == [{"x": 0.2, "width": 2}, {"x": 0.8}]
    assert drive("final.yaml").counts.trained == 0


def test_best_refuses_what_it_cannot_judge(project):
    project.write("broken", "")
    drive(with_toy(project, GRID))
    for options, message in [
        ({}, r"nothing was searched.*--over AXIS.*\(best_x, at\)"),
        ({"over": "att"}, "Did you mean 'at'"),
        ({"over": "at"}, "has 0 of 2 seeds"),
    ]:
        with pytest.raises(engine.InputError, match=message):
            engine.best("spec", **options)
    drive(with_toy(project, SEARCH), stop_after=1)
    with pytest.raises(engine.InputError, match="is unfinished"):
        engine.best("spec")
