"""A pack's networks, and one epoch of training or scoring them, on one worker or several."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from engine.methods import graphs
from engine.methods.noisy_labels.batches import Features, Rows
from engine.methods.noisy_labels.denormals import denormals_flushed
from engine.methods.noisy_labels.member import Member
from engine.methods.noisy_labels.networks import COMPUTE_TYPES, Stack
from engine.methods.noisy_labels.optimizer import StackedAdam, State
from engine.methods.noisy_labels.rules import Batch, Rule, rule_for
from engine.methods.noisy_labels.schedules import beta1, lr_factor, remember_rate
from engine.methods.noisy_labels.scores import prediction_scores
from engine.methods.noisy_labels.workers import SharedStack
from engine.methods.parallel import shard

_SCORED_ROWS = {"cpu": 128, "cuda": 1024}

_MOST_BATCHES_IN_A_GRAPH = 1000


class StackedPack:
    """Members come longest first, so those that still have a batch are always the leading ones."""

    def __init__(self, members: Sequence[Member], states: Sequence[State]) -> None:
        self.members = members
        self._config, self._run = config, run = members[0].config, members[0].run
        self._features = Features(members)
        self.optimizer = StackedAdam(states, [m.config.lr for m in members], run.device)
        weights = self.optimizer.stacked["weights"]
        self.stack = Stack(weights, members[0].widths, COMPUTE_TYPES[config.precision])
        self._model = self.stack if run.world_size == 1 else SharedStack(self.stack, run)
        val, test = [m.split.val for m in members], [m.split.test for m in members]
        parts = {
            "val": (val, [m.val_labels for m in members]),
            "test": (test, [members[0].table.labels[rows] for rows in test]),
        }
        self._held_out = {
            part: self._features.rows(rows, labels)
            for part, (rows, labels) in parts.items()
            if len(rows[0])
        }
        # An epoch reads and writes only tensors that stay in place, so a CUDA graph can replay it.
        self._rows = self._in_order([m.usable for m in members])
        self._remember = weights.new_ones((len(members), 1), dtype=torch.float64)
        self._lambda = weights.new_tensor([[getattr(m.config, "lambda_", 0.0)] for m in members])
        self._total, self._kept = weights.new_zeros(len(members)), torch.zeros_like(self._rows.real)
        self._batches = np.ceil(np.array(self._rows.counts) / config.batch_size)
        self._right: list[np.ndarray] = []
        self._graphs: dict[tuple[Rule, float], graphs.Replayed] | None = None
        if graphs.wanted(run) and self._batches.max() <= _MOST_BATCHES_IN_A_GRAPH:
            self._graphs = {}
            self.optimizer.keep_rates_on_device()

    def train_epoch(self, epoch: int) -> tuple[list[float], list[np.ndarray]]:
        """Each member's mean loss over its batches, and a mask of the training rows it kept."""
        members, config = self.members, self._config
        orders = [member.order(epoch) for member in members]
        rows = self._in_order(orders)
        self._rows.numbers.copy_(rows.numbers)
        self._rows.labels.copy_(rows.labels)
        rule = self._prepare(epoch, orders)
        self.optimizer.scale_rates(lr_factor(epoch, config.epochs, config.decay_from))
        self.optimizer.beta1 = beta1(epoch, config.epochs, config.decay_from, config.decay_beta1)
        with denormals_flushed():
            if self._graphs is None:
                self._learn(rule)
            else:
                frozen = rule, self.optimizer.beta1
                graph = self._graphs.setdefault(frozen, graphs.Replayed(self._run.device))
                graph.run(partial(self._learn, rule))

        masks = [np.zeros(len(member.labels), dtype=bool) for member in members]
        for mask, order, verdicts in zip(masks, orders, self._kept.cpu().numpy(), strict=True):
            mask[order] = verdicts[: len(order)]
        return (self._total.cpu().numpy() / self._batches).tolist(), masks

    def scores(self) -> list[dict[str, float]]:
        """Each member's scores in percent: the mean of its networks', or of their ensemble."""
        scores: list[dict[str, float]] = [{} for _ in self.members]
        classes = self.members[0].table.classes
        for part, rows in self._held_out.items():
            predicted, labels = self._predictions(rows), rows.labels.cpu().numpy()
            for index, count in enumerate(rows.counts):
                own = prediction_scores(predicted[index, :, :count], labels[index, :count], classes)
                scores[index] |= {f"{part}_{name}": value for name, value in own.items()}
            if part == "test":
                right = predicted == labels[:, None]
                self._right = [own[:, :n] for own, n in zip(right, rows.counts, strict=True)]
        return scores

    def test_scores(self, index: int) -> dict[str, np.ndarray]:
        """Each test row's part in the latest `scores`. The rows of a group are not independent."""
        member = self.members[index]
        rows, groups = member.split.test, member.table.groups
        name = "epoch_test_accuracy" if member.config.mean_of_last > 1 else "test_accuracy"
        columns = {"id": rows, name: 100 * self._right[index].mean(0)}
        return columns if groups is None else columns | {"cluster": groups[rows]}

    def outputs(self, index: int, kept: np.ndarray) -> dict[str, Any]:
        """What a member that selects rows stores after its last epoch."""
        # What Co-teaching+ passes over is mostly what it has learnt, not what it doubts.
        if self._config.kind == "coteaching_plus":
            return {"kept": kept}
        return {"kept": kept, "rejected": self.members[index].listed(~kept)}

    def other_weights(self, index: int) -> dict[str, Any]:
        """What a member predicts with, besides its networks."""
        return {}

    def _prepare(self, epoch: int, orders: Sequence[np.ndarray]) -> Rule:
        """The epoch's rule, after filling the tensors that it reads."""
        remember = [[remember_rate(epoch, m.config.tau)] for m in self.members]
        self._remember.copy_(torch.tensor(remember, dtype=torch.float64))
        return rule_for(self._config, epoch)

    def _learn(self, rule: Rule) -> None:
        """An epoch's batches. Nothing in here waits for the device or copies to it."""
        rows, total = self._rows, self._total.zero_()
        per_class = getattr(self._config, "per_class", False)
        settings = self._remember, self._lambda, self.optimizer.stacked["updates"][:, None]
        for place, features in self._features.batches(rows, self._config.batch_size):
            busy = len(features)
            remember, lambda_, updates = (setting[:busy] for setting in settings)
            labels, real = rows.labels[:busy, place], rows.real[:busy, place]
            batch = Batch(labels, real, remember, lambda_, updates, place, per_class)
            lesson = rule(self._model.forward(features).log_softmax(2), batch)
            self.optimizer.step(busy, self._model.backward(lesson.gradient))
            self._kept[:busy, place] = lesson.kept
            total[:busy].add_(lesson.loss)
        total += 0 * self.stack.weights.sum((1, 2))  # NaN too if the last update broke the weights

    def _predictions(self, rows: Rows) -> np.ndarray:
        """[M, voters, longest]."""
        jointly, (members, longest) = self._config.predicts_jointly, rows.labels.shape
        predicted = rows.labels.new_zeros(members, 1 if jointly else self._config.networks, longest)
        for busy, place, logits in self._logits(rows):
            votes = logits.softmax(2).sum(1, keepdim=True) if jointly else logits
            predicted[:busy, :, place] = votes.max(2).indices
        if self._run.world_size > 1:
            dist.all_reduce(predicted)
        return predicted.cpu().numpy()

    def _logits(self, rows: Rows) -> Iterator[tuple[int, slice, Tensor]]:
        """This worker's share of `rows`: how many members have any, their place, and the logits."""
        for place, features in self._features.batches(rows, _SCORED_ROWS[self._run.device.type]):
            mine = shard(features.shape[1], self._run)
            own = slice(place.start + mine.start, place.start + mine.stop)
            yield len(features), own, self.stack.forward(features[:, mine])

    def _in_order(self, orders: Sequence[np.ndarray]) -> Rows:
        pairs = list(zip(self.members, orders, strict=True))
        return self._features.rows(
            [m.split.train[order] for m, order in pairs], [m.labels[order] for m, order in pairs]
        )
