import subprocess
import sys

import pytest
from pydantic import ValidationError

from engine.method import find_method
from engine.method.config import unused_keys
from tests.noisy_labels.samples import METHODS


def config(method, **values):
    return find_method(method).config.model_validate(values)


def test_planning_imports_no_torch():
    script = f"""
import sys
from engine.method import find_method
for name in {METHODS}:
    c = find_method(name).config()
    c.needs(), c.unused(), hash(c.stack_key()), c.pack_limit("cpu"), c.max_workers(), c.steps()
    c.contents(), c.caveats(), c.data.contents(), c.data.check()
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_the_teachers_are_the_baselines(table):
    shared = {"data": table, "noise": {"rate": 0.3}, "hidden": [8], "forget_rate": 0.2}
    method, jocot = find_method("jocot"), config("jocot", **shared, lambda_=0.4)
    needed = {name: config(name, **method.upstream(n)[1]) for name, n in jocot.needs().items()}
    assert needed == {
        "coteaching": config("coteaching", **shared),
        "jocor": config("jocor", **shared, lambda_=0.4),
    }


def test_the_order_of_teachers_does_not_matter():
    assert config("jocot", teachers=["jocor", "coteaching"]) == config("jocot")


def test_keys_without_effect_are_unused(table):
    values = {"data": table, "noise": {"rate": 0.2}}
    always = unused_keys(config("jocot", **values))
    assert always == {"noise.map", "data.trust"}
    assert unused_keys(config("jocot", **values, teachers=["coteaching"])) - always == {"lambda"}
    assert {"noise.type", "data.path", "data.label"} <= unused_keys(config("standard"))


def test_only_what_a_stack_shares_is_in_its_key():
    key = config("jocor").stack_key()
    free = {"lr": 0.1, "lambda": 0.1, "noise": {"rate": 0.5}, "forget_rate": 0.1, "select": "last"}
    assert config("jocor", **free).stack_key() == key
    shared = {"hidden": [8], "epochs": 2, "batch_size": 2, "precision": "fp64"}
    shared |= {"decay_from": 0.5, "decay_beta1": 0.1, "per_class": True}
    for name, value in (shared | {"data": {"split_seed": 1}}).items():
        assert config("jocor", **{name: value}).stack_key() != key
    assert len({config(method).stack_key() for method in METHODS}) == len(METHODS)


def test_wider_networks_make_smaller_packs():
    narrow, wide = config("jocor", hidden=[128, 128]), config("jocor", hidden=[2048, 2048])
    assert narrow.pack_limit("cpu") >= 16
    assert wide.pack_limit("cuda") > wide.pack_limit("cpu") == 1


@pytest.mark.parametrize(
    ("method", "values", "message"),
    [
        ("coteaching", {"lambda": 0.5}, "Extra inputs"),
        ("standard", {"forget_rate": 0.5}, "Extra inputs"),
        ("jocor", {"lambda": 1.5}, "less than or equal to 1"),
        ("jocor", {"noise": {"rate": 20}}, "less than 1"),
        ("jocor", {"hidden": [0]}, "greater than 0"),
        ("jocot", {"teachers": []}, "at least 1"),
        ("jocot", {"data": {"path": "mine.csv"}}, "set data.format: table"),
        ("jocot", {"data": {"group": "subject"}}, "data.group has no meaning"),
        ("jocot", {"data": {"format": "table"}}, "needs data.path"),
        ("jocot", {"data": {"format": "mnist", "label": "y"}}, "no meaning for data.format: mnist"),
        ("jocot", {"data": {"val_rows": 0}}, "Set select: last"),
        ("jocot", {"noise": {"type": "map", "rate": 0.4}}, "need each other"),
    ],
)
def test_bad_settings_are_refused(method, values, message):
    with pytest.raises(ValidationError, match=message):
        config(method, **values)
