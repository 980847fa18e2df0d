"""Every built-in method, and the examples, where a tensor on the wrong device is an error."""

import pytest
import torch
from torch import nn

from benchmarks.qualify import methods
from benchmarks.qualify.stage import Bench
from engine.method import Run
from engine.method.find import installed_methods
from engine.method.train import train_here
from engine.methods.reid import trial
from engine.methods.reid.config import SpueNetConfig
from tests.conftest import ROOT
from tests.gpu import standin
from tests.reid.tiny import tiny

CHECKS = methods.checks(Bench("stand-in", ROOT))


def test_every_built_in_method_has_a_case():
    assert {method for method, _ in methods.CASES.values()} == set(installed_methods())


@pytest.mark.parametrize("name", [name for name in CHECKS if "two workers" not in name])
def test_a_method_does_on_the_device_what_it_does_on_the_cpu(name, monkeypatch):
    monkeypatch.setattr("engine.methods.reid.graph_matching._GRADIENT_STEPS", 2)
    launched = standin.COUNTS["launches"]
    figures = CHECKS[name]()
    assert figures["holds"], figures
    assert standin.COUNTS["launches"] > launched + 100


@pytest.mark.parametrize("case", methods.REPLAYED)
def test_what_a_graph_would_capture_neither_uploads_nor_waits(case, monkeypatch):
    counted = []

    def capture(work, device):
        def replay():
            before = standin.COUNTS.copy()
            work()
            counted.append(set(standin.COUNTS - before))

        return replay

    monkeypatch.setattr(methods.graphs, "wanted", lambda _: True)
    monkeypatch.setattr(methods.graphs, "capture", capture)
    methods._train(case, "cuda", methods.REPLAYED[case])
    assert counted and all(kinds == {"launches"} for kinds in counted), standin.WAITS


@pytest.mark.parametrize("function", ["after.py:train", "distil.py:student"])
def test_an_example_trains_on_the_runs_device(function):
    def curve(device):
        (run,) = train_here(f"{ROOT}/examples/{function}", [({"epochs": 2}, 0)], device=device)
        return run.curve

    launched = standin.COUNTS["launches"]
    assert curve("cuda") == [pytest.approx(step, abs=1) for step in curve("cpu")]
    assert standin.COUNTS["launches"] > launched + 100


@pytest.mark.parametrize("backbone", ["test_resnet", "test_efficientnet"])
def test_several_gpus_use_torchs_batch_norm_and_frozen_norms_stay_frozen(backbone, monkeypatch):
    monkeypatch.setattr(trial, "DistributedDataParallel", lambda network, **_: network)
    config = SpueNetConfig.model_validate(tiny(backbone=backbone, freeze_early=True))
    one, two = (
        trial.Trial(config, Run(0, device="cuda", world_size=size)).network.train()
        for size in (1, 2)
    )

    def norms(network, kind):
        found = ((n, m) for n, m in network.named_modules() if isinstance(m, kind))
        return {name: (norm.training, norm.weight.requires_grad) for name, norm in found}

    assert norms(two, nn.SyncBatchNorm) == norms(one, nn.BatchNorm1d | nn.BatchNorm2d)
    assert set(norms(two, nn.SyncBatchNorm).values()) == {(True, True), (False, False)}
    assert list(two.state_dict()) == list(one.state_dict())
    images = 255 * torch.rand(4, 3, 32, 16)
    assert (two.frame_features(images) - one.frame_features(images)).abs().max() < 1e-4
