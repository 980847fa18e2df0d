"""A pack's networks, and one epoch of training or scoring them, on one worker or several."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from engine.methods.noisy_labels.batches import Features, Rows
from engine.methods.noisy_labels.member import Member
from engine.methods.noisy_labels.networks import Stack
from engine.methods.noisy_labels.optimizer import StackedAdam, State
from engine.methods.noisy_labels.rules import Batch, rule_for
from engine.methods.noisy_labels.schedules import lr_factor, remember_rate
from engine.methods.parallel import gather_rows, shard

_SCORED_ROWS = {"cpu": 128, "cuda": 1024}


class StackedPack:
    """Members come longest first, so those that still have a batch are always the leading ones."""

    def __init__(self, members: Sequence[Member], states: Sequence[State]) -> None:
        self.members = members
        self._config, self._run = members[0].config, members[0].run
        self._features = Features(members)
        self.optimizer = StackedAdam(states, self._run.device)
        self.stack = Stack(self.optimizer.stacked["weights"], members[0].widths)
        self._model: nn.Module = self.stack
        if self._run.world_size > 1:
            self._model = DistributedDataParallel(self.stack)
        self._held_out = {
            "val_accuracy": self._as_labelled([m.split.val for m in members]),
            "test_accuracy": self._as_labelled([m.split.test for m in members]),
        }

    def train_epoch(self, epoch: int) -> tuple[list[float], list[np.ndarray]]:
        """Each member's mean loss over its batches, and a mask of the training rows it kept."""
        members, config, weights = self.members, self._config, self.stack.weights
        orders = [member.order(epoch) for member in members]
        rows = self._features.rows(
            [m.split.train[order] for m, order in zip(members, orders, strict=True)],
            [m.labels[order] for m, order in zip(members, orders, strict=True)],
        )
        rule = rule_for(config, epoch)
        rates = [m.config.lr * lr_factor(epoch, config.epochs) for m in members]
        remember = [[remember_rate(epoch, m.config.tau)] for m in members]
        settings = (
            weights.new_tensor(remember, dtype=torch.float64),
            weights.new_tensor([[getattr(m.config, "lambda_", 0.0)] for m in members]),
            self.optimizer.stacked["updates"][:, None],
        )
        total, kept = weights.new_zeros(len(members)), torch.zeros_like(rows.real)
        for place, features in self._features.batches(rows, config.batch_size):
            busy = len(features)
            batch = Batch(
                rows.labels[:busy, place], rows.real[:busy, place], *(s[:busy] for s in settings)
            )
            losses, kept[:busy, place] = rule(self._logits(features).log_softmax(2), batch)
            # DistributedDataParallel averages the workers' gradients, and here they should add up.
            (losses.sum() * self._run.world_size).backward()
            assert weights.grad is not None
            self.optimizer.step(weights.grad, rates[:busy])
            weights.grad = None
            total[:busy] += losses.detach()

        total += 0 * weights.detach().sum((1, 2))  # NaN too if the last update broke the weights
        masks = [np.zeros(len(member.labels), dtype=bool) for member in members]
        for mask, order, verdicts in zip(masks, orders, kept.cpu().numpy(), strict=True):
            mask[order] = verdicts[: len(order)]
        batches = np.ceil(np.array(rows.counts) / config.batch_size)
        return (total.cpu().numpy() / batches).tolist(), masks

    def scores(self) -> list[dict[str, float]]:
        """Each member's accuracies in percent: the mean of its networks', with no ensembling."""
        scores = {name: self._accuracy(rows) for name, rows in self._held_out.items()}
        return [dict(zip(scores, own, strict=True)) for own in zip(*scores.values(), strict=True)]

    def _logits(self, features: Tensor) -> Tensor:
        """The whole batch's logits, so that ranking is global. Only this worker's have a graph."""
        run, rows = self._run, features.shape[1]
        if run.world_size == 1:
            return self._model(features)
        mine = shard(rows, run)
        own = self._model(features[:, mine])
        whole = gather_rows(own, rows, run, dim=3)
        return torch.cat([whole[..., : mine.start], own, whole[..., mine.stop :]], dim=3)

    @torch.no_grad()
    def _accuracy(self, rows: Rows) -> list[float]:
        run = self._run
        correct = rows.labels.new_zeros(len(self.members))
        for place, features in self._features.batches(rows, _SCORED_ROWS[run.device.type]):
            busy, mine = len(features), shard(features.shape[1], run)
            predicted = self.stack(features[:, mine]).max(2).indices
            labels, real = (t[:busy, None, place][..., mine] for t in (rows.labels, rows.real))
            correct[:busy] += ((predicted == labels) & real).sum((1, 2))
        if run.world_size > 1:
            dist.all_reduce(correct)
        return (
            100 * correct.cpu().numpy() / np.array(rows.counts) / self._config.networks
        ).tolist()

    def _as_labelled(self, numbers: Sequence[np.ndarray]) -> Rows:
        labels = self.members[0].table.labels
        return self._features.rows(numbers, [labels[own] for own in numbers])
