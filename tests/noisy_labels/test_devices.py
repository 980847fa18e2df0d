"""The paths that are meant for a GPU, as far as a CPU can run them."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from engine.methods.noisy_labels import devices
from tests.noisy_labels.samples import DEVICE, METHODS, distance, train

WAITS = ("_local_scalar_dense", "nonzero", "lift_fresh")


class Recording(TorchDispatchMode):
    """Stands in for a CUDA graph: a replay repeats the operators, and none of the Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert not any(name in str(operator) for name in WAITS), operator
        result = operator(*args, **(kwargs or {}))
        self.calls.append((operator, (args, kwargs or {}), result))
        return result

    def replay(self):
        fresh = {}

        def current(value):
            return fresh.get(id(value), value)

        for operator, inputs, result in self.calls:
            args, kwargs = tree_map(current, inputs)
            again = tree_leaves(operator(*args, **kwargs))
            pairs = zip(tree_leaves(result), again, strict=True)
            fresh |= {id(old): new for old, new in pairs if torch.is_tensor(old)}


def capture_on_the_cpu(work, device):
    """Recording runs the work, which a real capture does not, so the first replay is skipped."""
    with Recording() as recording:
        work()
    replays = iter([lambda: None])
    return lambda: next(replays, recording.replay)()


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
