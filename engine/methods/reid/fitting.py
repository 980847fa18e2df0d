"""A round of SPUE-Net, PL or EUG: Eq. 8, by SGD."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from engine.method import Run
from engine.methods import graphs
from engine.methods.parallel import gather_rows, shard
from engine.methods.reid import losses
from engine.methods.reid.batches import Lesson, Order
from engine.methods.reid.config import ReidConfig
from engine.methods.reid.frames import Frames
from engine.methods.reid.loop import Loop
from engine.methods.reid.network import IdentityBatch, IndexBatch, Network, Outputs


class Targets(NamedTuple):
    """For this worker's share of a labelled batch."""

    labels: Tensor
    rows: Tensor
    """Of the lesson."""


class Fitting(Loop):
    """A labelled batch and, until the late epochs, an unselected one in each step."""

    def __init__(
        self,
        config: ReidConfig,
        lesson: Lesson,
        network: Network,
        model: nn.Module,
        frames: Frames,
        run: Run,
    ) -> None:
        super().__init__(config, lesson, network, model, frames, run, _optimizer(config, network))
        self._formulation = config.formulation()
        # Batch norm needs two rows, and a lone sample has nothing to be told apart from.
        indexed = len(lesson.unselected) if self._formulation.gamma < 1 else 0
        indexed = indexed if indexed > 1 else 0
        self._index_order = Order(indexed, config.batch_size, run, f"index order/{run.step}")
        self._memory = network.place(torch.zeros(indexed, 2 * config.head_width))
        self._loss = network.place(torch.zeros(()))
        self._graphs: dict[bool, graphs.Replayed] = {}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"memory": self._memory}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._memory.copy_(state["memory"])
        # The fused step pairs values by address, and another device may have laid them out.
        for parameter, kept in self._optimizer.state.items():
            kept["momentum_buffer"] = torch.empty_like(parameter).copy_(kept["momentum_buffer"])

    def _unselected_rows(self, iterations: range) -> Iterable[Tensor]:
        return map(self._index_order.rows, iterations)

    def _step(self, rows: Tensor, late: bool) -> Tensor:
        network, mine = self._network, rows[shard(len(rows), self._run)]
        labelled = self._batches.labelled(rows)
        targets = Targets(network.send(self._lesson.labels[mine]), network.send(mine))
        unselected = indices = None
        if len(self._memory) > 0 and not late:
            indices = self._index_order.rows(self._iteration)
            unselected, indices = self._batches.unselected(indices), network.send(indices)
        if graphs.wanted(self._run) and network.is_resnet:
            # A graph holds the learning rates, which fall in the late epochs.
            graph = self._graphs.setdefault(late, graphs.Replayed(self._run.device))
            graph.run(self._learn, labelled, targets, unselected, indices)
        else:
            self._learn(labelled, targets, unselected, indices)
        return self._loss

    def _learn(
        self,
        labelled: IdentityBatch,
        targets: Targets,
        unselected: IndexBatch | None,
        indices: Tensor | None,
    ) -> None:
        """The device's part of a step. `indices` are the whole batch's rows of the memory."""
        outputs: Outputs = self._forward(labelled, unselected)
        loss = self._share_of_mean(self._labelled_losses(outputs, targets), self._order.size)
        features = outputs.index_features
        if indices is not None and features is not None:
            mine = indices[shard(len(indices), self._run)]
            each = losses.exclusive_loss(features, self._memory, mine)
            apart = self._share_of_mean(each, len(indices))
            loss = losses.total_loss(loss, apart, self._formulation.gamma)
        self._descend(loss)
        if indices is not None and features is not None:
            features = gather_rows(features, len(indices), self._run)
            self._memory[indices] = losses.remembered(self._memory[indices], features)
        self._loss.copy_(loss.detach())

    def _labelled_losses(self, outputs: Outputs, targets: Targets) -> Tensor:
        identity = losses.identity_loss(outputs.logits, targets.labels)
        if outputs.log_variance is None:
            return identity
        kl = losses.kl_to_standard_normal(outputs.mean, outputs.log_variance)
        uncertain = (targets.rows < self._lesson.uncertain).to(kl)
        return losses.uncertainty_loss(identity, kl, uncertain, self._formulation.kl_weight)


def _optimizer(config: ReidConfig, network: Network) -> torch.optim.SGD:
    backbone: list[Tensor] = []
    heads: list[Tensor] = []
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            (backbone if name.startswith("backbone.") else heads).append(parameter)
    groups = [{"params": backbone, "lr": config.backbone_lr}, {"params": heads, "lr": config.lr}]
    fused = network.pixel_mean.is_cpu
    return torch.optim.SGD(
        groups, momentum=0.5, weight_decay=5e-4, nesterov=True, fused=fused, foreach=not fused
    )
