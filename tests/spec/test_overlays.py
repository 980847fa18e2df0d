import re

import pytest

from engine.driver.request import Request
from engine.method import InputError
from engine.spec import read_spec
from tests.driver import with_toy

BASE = """
name: base
method: ../toy.py:train
config: {y: 1, layers: [1, 2], data: {format: odd, size: 4}}
variants: {A: {}, B: {z: 1}}
baseline: B
grid: {width: [1, 2], epochs: [1, 2]}
overrides: [{where: {width: 2}, config: {pause: 1}}]
search: {space: {x: {low: 0, high: 1}, best_x: [0, 1]}, trials: 7}
resources: {cpus: 2}
profiles:
  demo: {config: {y: 5}, seeds: 2, search: {trials: 2}}
  other: {}
"""


@pytest.fixture
def child(project):
    project.write("bases/_base.yaml", BASE)
    return lambda text: with_toy(project, f"extends: bases/_base.yaml\n{text}\n", "child.yaml")


def test_extends_merges_some_keys_and_replaces_others(child):
    spec = child(
        "config: {layers: [3], data.size: 5, data.path: null}\n"
        "variants: {C: {}}\n"
        "grid: {width: [2, 3], epochs: null}\n"
        "overrides: [{where: {width: 3}, config: {pause: 2}}]\n"
        "search: {space: {z: [0, 1]}}\n"
        "resources: {gpus: 0}"
    )
    sweep = Request(spec).sweep()
    first, second = (cell.config({}) for cell in sweep.cells)
    assert (sweep.name, sweep.baseline) == ("child", "C")
    assert (first.y, first.layers, first.data.format, first.data.size) == (1, [3], "odd", 5)
    assert [(c.width, c.pause) for c in (first, second)] == [(2, 1), (3, 2)]
    assert (list(sweep.cells[0].space), sweep.search.trials) == (["z"], 7)
    assert (sweep.resources.cpus, sweep.resources.gpus) == (2, 0)


def test_a_new_data_format_drops_the_old_ones_keys(project, child):
    def size(spec):
        return Request(spec).sweep().cells[0].config({}).data.size

    assert size(child("config: {data.format: even}")) == 1
    assert size(child("config: {data.format: odd}")) == 4
    project.write("default.yaml", "{method: toy.py:train, config: {data.size: 4}}")
    for format, expected in (("plain", 4), ("even", 1)):
        spec = project.write(
            "s.yaml", f"{{extends: default.yaml, config: {{data.format: {format}}}}}"
        )
        assert size(spec) == expected


def test_null_removes_a_search_and_a_profile(child):
    spec = child("search: null\nprofiles: {other: null, demo: {config: {z: 3}}}")
    sweep = Request(spec, "demo").sweep()
    config = sweep.cells[0].config({})
    assert (sweep.cells[0].space, sweep.seeds, config.y, config.z) == ({}, [0, 1], 5, 3)
    with pytest.raises(InputError, match="no profile 'other'"):
        Request(spec, "other").sweep()


def test_an_axis_takes_its_key_out_of_an_inherited_search(child):
    sweep = Request(child("grid: {x: [0.1]}")).sweep()
    assert list(sweep.cells[0].space) == ["best_x"]
    assert "The axis 'x' takes x out of the inherited search." in sweep.notes


def test_an_inherited_where_that_matches_nothing_gets_a_note(child):
    sweep = Request(child("grid: {width: [1]}")).sweep()
    assert any("_base.yaml:8: {width: 2} matches no cell" in note for note in sweep.notes)


@pytest.mark.parametrize(
    ("setting", "replacer"),
    [("width=3", "the axis 'width'"), ("x=0.1", "the search"), ("pause=3", "an override")],
)
def test_a_set_value_is_never_replaced_silently(child, setting, replacer):
    with pytest.raises(InputError, match=f"--set config.{setting}: .* is replaced by {replacer}"):
        Request(child(""), sets=[f"config.{setting}"]).sweep()
    key, value = setting.split("=")
    spec = child(f"profiles: {{quick: {{config: {{{key}: {value}}}}}}}")
    with pytest.raises(InputError, match=f"child.yaml:2: .* is replaced by {replacer}"):
        Request(spec, "quick").sweep()


def test_names_keep_different_configs_apart(child):
    spec = child("")

    def name(*sets, profile=None):
        return read_spec(spec, profile, sets).name

    assert name(profile="demo") == "child-demo"
    assert name("seeds=9", "resources.cpus=1", "config.y=1") == "child"
    assert re.fullmatch("child-demo-[0-9a-f]{6}", name("config.y=2", profile="demo"))
    assert len({name("config.y=2"), name("config.y=3"), name("grid.width=[1]"), name()}) == 4
    assert name("config.y=2", "name=mine") == "mine"


def test_set_refuses_what_it_cannot_place(child):
    with pytest.raises(InputError, match=r"--set y=2: unknown key 'y'.*config.y"):
        read_spec(child(""), sets=["y=2"])
    with pytest.raises(InputError, match="KEY=VALUE"):
        read_spec(child(""), sets=["config.y"])


def test_a_circle_of_extends_is_named(project):
    project.write("b.yaml", "extends: a.yaml")
    with pytest.raises(InputError, match=r"b.yaml:1: .* a.yaml -> b.yaml -> a.yaml"):
        read_spec(project.write("a.yaml", "extends: b.yaml"))
