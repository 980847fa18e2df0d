"""A stand-in for CUDA graphs, which records operators and runs them again."""

from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from engine.methods import graphs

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

    @torch.no_grad()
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


def recorded_graphs():
    """A context in which every method that can replays its work."""
    return patch.multiple(graphs, capture=capture_on_the_cpu, wanted=lambda _: True)
