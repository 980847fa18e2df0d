"""One round's training: the only loop of the family."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from engine.method import Run
from engine.methods.parallel import gather_rows, shard
from engine.methods.reid import losses
from engine.methods.reid.batch_norm import GlobalBatchNorm
from engine.methods.reid.batches import Batches, Lesson, Order
from engine.methods.reid.config import ReidConfig
from engine.methods.reid.frames import Frames
from engine.methods.reid.network import Network, Outputs
from engine.methods.reid.schedule import is_late


class Fitting:
    """Trains `network` on a lesson. `model` is the network, or its DDP wrapper."""

    def __init__(
        self,
        config: ReidConfig,
        lesson: Lesson,
        network: Network,
        model: nn.Module,
        frames: Frames,
        run: Run,
    ) -> None:
        self._config, self._recipe, self._lesson = config, config.recipe(), lesson
        self._network, self._model, self._run = network, model, run
        self._batches = Batches(config, lesson, network, frames, run)
        self._order = Order(len(lesson.labelled), config.batch_size, run, f"order/{run.step}")
        # Batch norm needs two rows, and a lone sample has nothing to be told apart from.
        indexed = len(lesson.unselected) if self._recipe.gamma < 1 else 0
        indexed = indexed if indexed > 1 else 0
        self._index_order = Order(indexed, config.batch_size, run, f"index order/{run.step}")
        self._memory = network.place(torch.zeros(indexed, 2 * config.head_width))
        self._optimizer = _optimizer(network)
        self._iteration = 0

    def state_dict(self) -> dict[str, Any]:
        """All that the rest of the round depends on. It is the same on every worker."""
        return {
            "iteration": self._iteration,
            "network": self._network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "memory": self._memory,
            "streams": self._batches.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._iteration = state["iteration"]
        self._network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._memory.copy_(state["memory"])
        self._batches.load_state_dict(state["streams"])

    def finish(self, save: Callable[[dict[str, Any]], None]) -> None:
        """Trains to the round's end, calling `save` with the state when a checkpoint is due."""
        config, per_epoch = self._config, self._order.batches_per_pass
        self._network.train()
        for epoch in range(self._iteration // per_epoch, config.epochs):
            late = is_late(epoch, config.epochs)
            rates = (config.backbone_lr, config.lr)
            for group, rate in zip(self._optimizer.param_groups, rates, strict=True):
                group["lr"] = rate / 10 if late else rate
            total = self._network.place(torch.zeros(()))
            while self._iteration < (epoch + 1) * per_epoch:
                total += self._step(exclusive=len(self._memory) > 0 and not late)
                self._iteration += 1
                if self._run.save_due and total.isfinite():
                    save(self.state_dict())
            self._fail_unless_finite(total, epoch)

    def _step(self, exclusive: bool) -> Tensor:
        run, rows = self._run, self._order.rows(self._iteration)
        indices = self._index_order.rows(self._iteration) if exclusive else None
        labelled = self._batches.labelled(rows)
        unselected = None if indices is None else self._batches.unselected(indices)
        with GlobalBatchNorm() if run.world_size > 1 else nullcontext():
            outputs: Outputs = self._model(labelled, unselected)
        loss = self._share_of_mean(self._labelled_losses(outputs, rows), len(rows))
        features = outputs.index_features
        if indices is not None and features is not None:
            indices = self._network.send(indices)
            each = losses.exclusive_loss(features, self._memory, indices[shard(len(indices), run)])
            apart = self._share_of_mean(each, len(indices))
            loss = losses.total_loss(loss, apart, self._recipe.gamma)
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        if indices is not None and features is not None:
            features = gather_rows(features, len(indices), run)
            self._memory[indices] = losses.remembered(self._memory[indices], features)
        return loss.detach()

    def _labelled_losses(self, outputs: Outputs, rows: Tensor) -> Tensor:
        rows = rows[shard(len(rows), self._run)]
        labels = self._network.send(self._lesson.labels[rows])
        identity = losses.identity_loss(outputs.logits, labels)
        if outputs.log_variance is None:
            return identity
        kl = losses.kl_to_standard_normal(outputs.mean, outputs.log_variance)
        uncertain = self._network.place(rows < self._lesson.uncertain)
        return losses.uncertainty_loss(identity, kl, uncertain, self._recipe.kl_weight)

    def _share_of_mean(self, mine: Tensor, rows: int) -> Tensor:
        """A value whose mean over workers, which is what DDP takes, is the global batch's mean."""
        return mine.sum() * (self._run.world_size / rows)

    def _fail_unless_finite(self, total: Tensor, epoch: int) -> None:
        if self._run.world_size > 1:
            dist.all_reduce(total)
        if not total.isfinite():
            self._run.fail(
                f"diverged: the loss is {total.item()} in epoch {epoch} of round {self._run.step}. "
                "Try a lower lr or backbone_lr."
            )


def _optimizer(network: Network) -> torch.optim.SGD:
    backbone: list[Tensor] = []
    heads: list[Tensor] = []
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            (backbone if name.startswith("backbone.") else heads).append(parameter)
    groups = [{"params": backbone}, {"params": heads}]
    return torch.optim.SGD(groups, momentum=0.5, weight_decay=5e-4, nesterov=True, foreach=True)
