"""Adam for a stack whose members have their own learning rates and numbers of updates."""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor

from engine.methods.noisy_labels.schedules import BETA1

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

    def __init__(
        self, states: Sequence[State], rates: Sequence[float], device: torch.device
    ) -> None:
        self.stacked = {key: torch.stack([s[key] for s in states]).to(device) for key in states[0]}
        self._members = {key: value.unbind() for key, value in self.stacked.items()}
        self._rates, self.beta1 = rates, BETA1
        self._scaled = {rate: torch.tensor(rate, dtype=torch.float64) for rate in rates}

    def state(self, member: int) -> State:
        """A copy, on the CPU, that shares no storage with the other members."""
        return {key: views[member].to("cpu", copy=True) for key, views in self._members.items()}

    def keep_rates_on_device(self) -> None:
        """For a CUDA graph, which would freeze a rate on the host. CUDA's Adam reads float32."""
        like = self.stacked["updates"]
        self._scaled = {rate: scaled.to(like) for rate, scaled in self._scaled.items()}

    def scale_rates(self, factor: float) -> None:
        for rate, scaled in self._scaled.items():
            scaled.fill_(rate * factor)

    def step(self, busy: int, gradients: Iterable[tuple[range, Tensor]]) -> None:
        """Updates the first `busy` members, whose gradients come a few members at a time."""
        self.stacked["updates"][:busy].add_(1)
        for members, gradient in gradients:
            by_rate: dict[float, dict[int, Tensor]] = {}
            for member, own in zip(members, gradient.unbind(), strict=True):
                by_rate.setdefault(self._rates[member], {})[member] = own
            for rate, chosen in by_rate.items():
                self._update(chosen, self._scaled[rate])

    def _update(self, gradients: Mapping[int, Tensor], rate: Tensor) -> None:
        state = {key: [views[m] for m in gradients] for key, views in self._members.items()}
        # The kernel of `Adam(fused=True)`, whose Python wrapper takes longer than a tile's update.
        torch._fused_adam_(
            state["weights"],
            list(gradients.values()),
            state["mean"],
            state["square"],
            [],
            state["updates"],
            lr=rate,
            beta1=self.beta1,
            beta2=0.999,
            eps=1e-8,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
        )
