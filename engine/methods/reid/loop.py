"""One round's training: the only loop of the family."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from engine.method import Run
from engine.methods.reid.batch_norm import GlobalBatchNorm
from engine.methods.reid.batches import Batches, Lesson, Order
from engine.methods.reid.config import ReidConfig
from engine.methods.reid.encoder import Encoder
from engine.methods.reid.frames import Frames
from engine.methods.reid.schedule import is_late


class Loop:
    """Trains `network` on a lesson. `model` is the network, or its DDP wrapper."""

    def __init__(
        self,
        config: ReidConfig,
        lesson: Lesson,
        network: Encoder,
        model: nn.Module,
        frames: Frames,
        run: Run,
        optimizer: torch.optim.Optimizer,
    ) -> None:
        self._config, self._lesson = config, lesson
        self._network, self._model, self._run = network, model, run
        self._batches = Batches(config, lesson, network, frames, run)
        self._order = Order(len(lesson.labelled), config.batch_size, run, f"order/{run.step}")
        self._optimizer = optimizer
        self._rates = [group["lr"] for group in optimizer.param_groups]
        self._iteration = 0

    def state_dict(self) -> dict[str, Any]:
        """All that the rest of the round depends on. It is the same on every worker."""
        return {
            "iteration": self._iteration,
            "network": self._network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "streams": self._batches.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._iteration = state["iteration"]
        self._network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._batches.load_state_dict(state["streams"])

    def finish(self, save: Callable[[dict[str, Any]], None]) -> None:
        """Trains to the round's end, calling `save` with the state when a checkpoint is due."""
        epochs, per_epoch = self._config.epochs, self._order.batches_per_pass
        left = range(self._iteration, epochs * per_epoch)
        self._network.train()
        with self._batches.foreseeing(map(self._order.rows, left), self._unselected_rows(left)):
            for epoch in range(self._iteration // per_epoch, epochs):
                self._finish_epoch(epoch, save)

    def _finish_epoch(self, epoch: int, save: Callable[[dict[str, Any]], None]) -> None:
        late = is_late(epoch, self._config.epochs)
        for group, rate in zip(self._optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate / 10 if late else rate
        total = self._network.place(torch.zeros(()))
        while self._iteration < (epoch + 1) * self._order.batches_per_pass:
            total += self._step(self._order.rows(self._iteration), late)
            self._iteration += 1
            if self._run.save_due and total.isfinite():
                save(self.state_dict())
        self._fail_unless_finite(total, epoch)

    def _unselected_rows(self, iterations: range) -> Iterable[Tensor]:
        """The batches of unselected rows that these steps would take. Late steps take none."""
        return ()

    def _step(self, rows: Tensor, late: bool) -> Tensor:
        """Trains on these rows of the lesson, and returns the loss without its gradient."""
        raise NotImplementedError

    def _forward(self, *inputs: Any) -> Any:
        shared = self._run.world_size > 1 and self._run.device.type != "cuda"
        with GlobalBatchNorm() if shared else nullcontext():
            return self._model(*inputs)

    def _descend(self, loss: Tensor) -> None:
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()

    def _share_of_mean(self, mine: Tensor, rows: int) -> Tensor:
        """A value whose mean over workers, which is what DDP takes, is the global batch's mean."""
        return mine.sum() * (self._run.world_size / rows)

    def _fail_unless_finite(self, total: Tensor, epoch: int) -> None:
        if self._run.world_size > 1:
            dist.all_reduce(total)
        if not total.isfinite():
            self._run.fail(
                f"diverged: the loss is {total.item()} in epoch {epoch} of round {self._run.step}. "
                "Try a lower learning rate."
            )
