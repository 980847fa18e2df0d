"""Adam for a stack whose members have their own learning rates and numbers of updates."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

State = Mapping[str, Tensor]


def fresh_state(weights: Tensor) -> State:
    """A member's weights [N, P] and optimizer state before its first update."""
    return {
        "weights": weights,
        "mean": torch.zeros_like(weights),
        "square": torch.zeros_like(weights),
        "updates": torch.zeros((), dtype=torch.float32),
    }


class StackedAdam:
    """Holds the members' states, stacked along a first dimension, and updates them in place."""

    def __init__(self, states: Sequence[State], device: torch.device) -> None:
        self.stacked = {key: torch.stack([s[key] for s in states]).to(device) for key in states[0]}
        self._members = {key: value.unbind() for key, value in self.stacked.items()}

    def state(self, member: int) -> State:
        """A copy, on the CPU, that shares no storage with the other members."""
        return {key: views[member].to("cpu", copy=True) for key, views in self._members.items()}

    @torch.no_grad()
    def step(self, gradient: Tensor, rates: Sequence[float]) -> None:
        """Updates the first `len(rates)` members, with one fused call for each distinct rate."""
        gradients = gradient.unbind()
        for rate in dict.fromkeys(rates):
            chosen = [member for member, own in enumerate(rates) if own == rate]
            state = {key: [views[m] for m in chosen] for key, views in self._members.items()}
            adam(
                state["weights"],
                [gradients[m] for m in chosen],
                state["mean"],
                state["square"],
                [],
                state["updates"],
                fused=True,
                lr=rate,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                weight_decay=0.0,
                amsgrad=False,
                maximize=False,
            )
