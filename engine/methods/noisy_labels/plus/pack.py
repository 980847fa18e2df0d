"""A pack of `jocot_plus` trials, which learn from beliefs and revise them after every epoch."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import pyarrow as pa
import torch
import torch.distributed as dist
from torch import Tensor

from engine.methods.noisy_labels.batches import Rows
from engine.methods.noisy_labels.equations import shares
from engine.methods.noisy_labels.member import Member
from engine.methods.noisy_labels.optimizer import State
from engine.methods.noisy_labels.pack import StackedPack
from engine.methods.noisy_labels.plus.beliefs import Beliefs, believe, targets, trust
from engine.methods.noisy_labels.plus.config import JocotPlusConfig
from engine.methods.noisy_labels.plus.folds import deal
from engine.methods.noisy_labels.plus.learners import Choice, Lessons, choose, voter
from engine.methods.noisy_labels.rules import Batch, Lesson, Rule


class RelabellingPack(StackedPack):
    """Beliefs follow from the weights alone, so a checkpoint holds no more than the others' do."""

    def __init__(self, members: Sequence[Member], states: Sequence[State]) -> None:
        super().__init__(members, states)
        self._configs = [cast(JocotPlusConfig, member.config) for member in members]
        self._folds = [*map(_folds, members, self._configs)]
        self._choices: dict[int, Choice] = {}
        self._training = self._in_order([member.usable for member in members])
        count, longest = self._training.numbers.shape
        self._targets = self.stack.weights.new_zeros(count, 1, members[0].widths[-1], longest)
        self._taught = self._training.real.new_zeros(count, self._config.networks, longest)
        if any(config.jitter for config in self._configs):
            moves = self._rows.numbers.clone(), self.stack.weights.new_zeros(count, longest)
            self._rows = self._rows._replace(moves=moves)

    @cached_property
    def beliefs(self) -> list[Beliefs]:
        """Each member's, under the present weights."""
        return [
            believe(probs[: len(member.labels)], member.labels, config.confusions)
            for probs, member, config in zip(
                self._held_out_probabilities(), self.members, self._configs, strict=True
            )
        ]

    def train_epoch(self, epoch: int) -> tuple[list[float], list[np.ndarray]]:
        """A row counts as kept if its given label is still its likeliest."""
        losses, _ = super().train_epoch(epoch)
        del self.beliefs
        if epoch == self._config.epochs - 1:
            self._choose_learners()
        pairs = zip(self.beliefs, self.members, strict=True)
        return losses, [own.posterior.argmax(1) == member.labels for own, member in pairs]

    def scores(self) -> list[dict[str, float]]:
        pairs = zip(super().scores(), self.beliefs, strict=True)
        return [scores | {"estimated_noise": 100 * own.rate} for scores, own in pairs]

    def outputs(self, index: int, kept: np.ndarray) -> dict[str, Any]:
        """`suspects` is the rows that were not kept, the surest first."""
        member, posterior = self.members[index], self.beliefs[index].posterior[~kept]
        suggested = pa.array(member.table.classes).take(posterior.argmax(1))
        suspects = member.listed(~kept).append_column("suggested", suggested)
        suspects = suspects.append_column("confidence", pa.array(posterior.max(1)))
        outputs = {"kept": kept, "suspects": suspects.sort_by([("confidence", "descending")])}
        if choice := self._choices.get(index):
            names, accuracies = zip(*choice.accuracies.items(), strict=True)
            outputs["learners"] = pa.table({"learner": names, "held_out_accuracy": accuracies})
        return outputs

    def other_weights(self, index: int) -> dict[str, Any]:
        if not ((choice := self._choices.get(index)) and choice.models):
            return {}
        arrays = map(torch.from_numpy, choice.lessons[:3])
        return {"learner": choice.learner, "lessons": [*arrays, *choice.lessons[3:]]}

    def _choose_learners(self) -> None:
        for index, (member, config) in enumerate(zip(self.members, self._configs, strict=True)):
            if config.learners and config.folds > 1:
                features, classes = member.standardised(member.split.train), member.widths[-1]
                seed = member.run.rng("learners")
                lessons = Lessons(features, member.labels, self._folds[index], classes, seed)
                right = self.beliefs[index].predicted == member.labels
                self._choices[index] = choose(lessons, config.learners, 100 * float(right.mean()))

    def _predictions(self, rows: Rows) -> np.ndarray:
        predicted = super()._predictions(rows)
        for index, choice in self._choices.items():
            if choice.models:
                numbers = rows.numbers[index, : rows.counts[index]].cpu().numpy()
                features = self.members[index].standardised(numbers)
                predicted[index, :, : len(numbers)] = voter(choice.models)(features)
        return predicted

    def _prepare(self, epoch: int, orders: Sequence[np.ndarray]) -> Rule:
        weight, networks = trust(epoch, self._config.epochs), np.arange(self._config.networks)
        for index, (member, order) in enumerate(zip(self.members, orders, strict=True)):
            posterior, relabel = self.beliefs[index].posterior, self._configs[index].relabel
            wanted = targets(posterior[order], member.labels[order], weight, relabel)
            taught = (self._folds[index][order] != networks[:, None]) | (len(networks) == 1)
            self._targets[index, 0, :, : len(order)].copy_(torch.from_numpy(wanted).T)
            self._taught[index, :, : len(order)].copy_(torch.from_numpy(taught))
            if self._rows.moves and (spread := self._configs[index].jitter):
                drawn = jitter(member, spread, epoch)
                for held, values in zip(self._rows.moves, drawn, strict=True):
                    held[index, : len(order)].copy_(torch.from_numpy(values[order]))
        return self._towards_targets

    def _towards_targets(self, log_probs: Tensor, batch: Batch) -> Lesson:
        """Each network's cross-entropy with the targets, outside its own fold."""
        busy = len(log_probs)
        weights = shares(self._taught[:busy, :, batch.place], log_probs.dtype)
        wanted = self._targets[:busy, ..., batch.place] * weights[:, :, None]
        gradient = log_probs.exp().mul_(wanted.sum(2, keepdim=True)).sub_(wanted)
        return Lesson(-(wanted * log_probs).sum((1, 2, 3)), batch.real, gradient)

    def _held_out_probabilities(self) -> np.ndarray:
        """[M, longest, C]: each training row under the network of its fold."""
        judges = self._features.rows(self._folds, self._folds).numbers[:, None, None]
        probs = torch.zeros_like(self._targets)
        for busy, place, logits in self._logits(self._training):
            chosen = logits.take_along_dim(judges[:busy, ..., place], 1)
            probs[:busy, ..., place] = chosen.softmax(2)
        if self._run.world_size > 1:
            dist.all_reduce(probs)
        return probs[:, 0].mT.cpu().contiguous().numpy()


def jitter(member: Member, spread: float, epoch: int) -> tuple[np.ndarray, np.ndarray]:
    """For each training row, a neighbour's row in the table, and how far to move towards it."""
    rng = np.random.default_rng([member.run.rng("jitter"), epoch])
    count, choices = member.neighbours.shape
    chosen = member.neighbours[np.arange(count), rng.integers(choices, size=count)]
    return member.split.train[chosen], rng.normal(0, spread, (count,))


def _folds(member: Member, config: JocotPlusConfig) -> np.ndarray:
    groups = member.groups if config.group_folds else None
    return deal(member.labels, groups, config.folds, member.run.rng("folds"))
