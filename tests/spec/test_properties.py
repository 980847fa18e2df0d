"""Seeded property tests of overlays, cell expansion and keys."""

import itertools
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.driver import plan_of, sweep_of, with_toy

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)

VALUES = {
    "x": st.floats(0, 1).map(abs),
    "y": st.integers(-5, 5),
    "width": st.integers(1, 9),
    "data.size": st.integers(0, 9),
    "layers": st.lists(st.integers(1, 3), max_size=2),
}
DEFAULTS = {"x": 0.5, "y": 0, "width": 1, "data.size": 1, "layers": []}
configs = st.fixed_dictionaries({}, optional=VALUES)
grids = st.fixed_dictionaries(
    {}, optional={k: st.lists(v, min_size=1, max_size=3, unique_by=repr) for k, v in VALUES.items()}
)
labels = st.text(st.characters(categories=("L", "N", "P", "S"), max_codepoint=0xFFFD), min_size=1)


def text_of(**spec):
    return json.dumps({"method": "toy.py:train", **spec}, ensure_ascii=False)


def nested(config):
    return dict(("data", {"size": v}) if k == "data.size" else (k, v) for k, v in config.items())


def values_of(cell):
    config = cell.config({})
    return {key: config.data.size if key == "data.size" else getattr(config, key) for key in VALUES}


@pytest.mark.slow
@seeded
@given(configs, configs, configs, configs)
def test_the_last_overlay_to_set_a_key_wins(project, base, own, profile, sets):
    project.write("base.yaml", text_of(config=nested(base)))
    spec = text_of(extends="base.yaml", config=own, profiles={"p": {"config": nested(profile)}})
    words = [f"config.{key}={json.dumps(value)}" for key, value in sets.items()]
    sweep = sweep_of(project, spec, profile="p", sets=words)
    assert values_of(sweep.cells[0]) == DEFAULTS | base | own | profile | sets
    (flattened,) = sweep_of(project, json.dumps(sweep.spec.plain())).cells
    assert values_of(flattened) == values_of(sweep.cells[0])


@pytest.mark.slow
@seeded
@given(configs, grids, st.lists(labels, min_size=1, max_size=3, unique=True))
def test_cells_are_the_whole_product_and_each_has_its_own_values(project, config, grid, names):
    variants = {name: {"z": number} for number, name in enumerate(names)}
    cells = sweep_of(project, text_of(config=config, grid=grid, variants=variants)).cells
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    assert [(cell.variant, cell.config({}).z, values_of(cell)) for cell in cells] == [
        (name, number, DEFAULTS | config | point)
        for number, name in enumerate(names)
        for point in points
    ]
    assert len({cell.id for cell in cells}) == len(cells)


@seeded
@given(configs, configs)
@pytest.mark.slow
def test_keys_are_equal_exactly_when_the_settings_are(project, one, other):
    def key(**spec):
        return plan_of(with_toy(project, text_of(**spec))).cells[0].keys

    spelt_out = dict(reversed((DEFAULTS | one).items()))
    assert key(config=one) == key(config=nested(spelt_out)) == key(variants={"A": one})
    assert key(config=one) == key(grid={name: [value] for name, value in one.items()})
    assert (key(config=one) == key(config=other)) == (DEFAULTS | one == DEFAULTS | other)
