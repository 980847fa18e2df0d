"""`engine check`, on every built-in method and on methods that break its promises."""

import json

import pytest

from engine.api.checking import check_methods
from engine.driver.request import Request
from engine.method import find_method
from engine.method.find import installed_methods
from tests.conftest import ROOT
from tests.driver import warm_slot

SMALL = {
    "noisy_labels": {"hidden": [8], "epochs": 3, "batch_size": 1024, "noise.rate": 0.4},
    "reid": {
        "data": {"format": "synthetic", "people": 4},
        "backbone": "test_resnet",
        "pretrained": False,
        "image_size": [32, 16],
        "head_width": 8,
        "batch_size": 4,
        "epochs": 1,
    },
}
FAULTY = """
import os
import engine

class Config(engine.Config):
    fault: str = ""
    def stack_key(self):
        return 0

def train(config: Config, run):
    train_pack([config], [run])

def train_pack(configs, runs):
    fault = configs[0].fault
    assert fault != "raises in a pack" or len(runs) == 1
    totals = [0 if fault == "forgets" else run.state or 0 for run in runs]
    for _ in range(runs[0].step, 6):
        for index, run in enumerate(runs):
            totals[index] += 1 + {"unseeded": os.getpid(), "leaks": len(runs)}.get(fault, 0)
            run.report({"total": totals[index]}, state=totals[index])
"""


@pytest.fixture(autouse=True)
def _one_warm_process_for_all_checks(monkeypatch):
    monkeypatch.setattr("engine.api.contract.closing", lambda _: warm_slot())


def verdicts(spec, **options):
    return [finding.verdict for _, finding in check_methods(Request(spec, **options))]


@pytest.mark.parametrize(
    "name",
    [
        name if name == "jocor" else pytest.param(name, marks=pytest.mark.slow)
        for name in sorted(installed_methods())
    ],
)
def test_a_built_in_keeps_every_promise(project, name):
    method = find_method(name)
    family = method.module.__name__.rpartition(".")[2]
    config = SMALL[family] | {"precision": "fp64"}
    if "expansion_rate" in method.config.model_fields:
        config["expansion_rate"] = 0.5
    spec = project.write("spec.yaml", json.dumps({"method": name, "config": config}))
    packing = "holds" if family == "noisy_labels" else "does not apply"
    assert verdicts(spec) == ["holds", "holds", packing]


@pytest.mark.slow
def test_each_broken_promise_is_found(project):
    project.write("faulty.py", FAULTY)
    faults = ["none", "unseeded", "forgets", "leaks", "raises in a pack"]
    variants = {fault: {"fault": fault} for fault in faults}
    project.write("spec.yaml", json.dumps({"method": "faulty.py:train", "variants": variants}))
    lines = project.invoke("check", "spec.yaml", code=1).stdout.splitlines()
    broken = {
        fault: ["BROKEN" in line for line in lines[lines.index(fault) + 1 :][:3]]
        for fault in faults
    }
    assert broken == {
        "none": [False, False, False],
        "unseeded": [True, True, True],
        "forgets": [False, True, False],
        "leaks": [False, False, True],
        "raises in a pack": [False, False, True],
    }


@pytest.mark.slow
def test_the_upstream_example_keeps_them(project):
    options = {"sets": ["config.epochs=3"], "where": ["variant=Student, T=4"]}
    assert verdicts(ROOT / "examples/distil.yaml", **options)[:2] == ["holds", "holds"]
