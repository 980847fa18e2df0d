"""The paths that are meant for a GPU, as far as a CPU can run them."""

import pytest
import torch

from engine.methods.noisy_labels import devices
from tests.gpu.graphs import capture_on_the_cpu
from tests.noisy_labels.samples import DEVICE, METHODS, distance, train


@pytest.mark.parametrize("method", METHODS)
def test_a_replayed_epoch_equals_one_that_is_run(method, small, monkeypatch):
    pack = [(small, 0), (small | {"lr": 0.003}, 1)]
    plain, replays = train(method, *pack), []
    capture = capture_on_the_cpu if DEVICE == "cpu" else devices.capture
    monkeypatch.setattr(devices, "graphs_wanted", lambda *_: True)
    monkeypatch.setattr(devices, "capture", lambda *a: replays.append(a) or capture(*a))
    assert max(map(distance, plain, train(method, *pack))) < 1e-6
    assert replays


def test_graphs_are_off_unless_asked_for(monkeypatch):
    monkeypatch.delenv(devices.GRAPHS_VARIABLE, raising=False)
    assert not devices.graphs_wanted(torch.device("cuda"), 10)
    monkeypatch.setenv(devices.GRAPHS_VARIABLE, "1")
    assert devices.graphs_wanted(torch.device("cuda"), 10)
    assert not devices.graphs_wanted(torch.device("cpu"), 10)
