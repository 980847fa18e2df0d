"""The Tune trainable: a reused actor that works through one task at a time."""

import pickle
from functools import cached_property
from typing import Any

import ray
from ray import tune

from engine.worker.execute import Placement
from engine.worker.slot import Slot
from engine.worker.task import Outcomes, SentTask


class Worker(tune.Trainable):
    """It reports a task's outcomes in one step, and ends in the next.

    Tune keeps a finished trial's actor only if another trial is waiting for it, and the pause lets
    the searcher suggest what those outcomes have made ready.
    """

    @cached_property
    def _slot(self) -> Slot:
        return Slot()

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        task: SentTask = config["task"]
        if task.workers > 1:
            # Ray Train reserves its workers itself, and this actor, which only waits for them,
            # would starve them if it held a CPU. It stays with the driver, which outlives them.
            here = f"node:{ray.util.get_node_ip_address()}"
            return tune.PlacementGroupFactory([{here: 0.001}])
        return tune.PlacementGroupFactory([{"CPU": task.context.cpus, "GPU": task.context.gpus}])

    def setup(self, config: dict[str, Any]) -> None:
        self._task: SentTask | None = config["task"]

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        task, self._task = self._task, None
        if task is None:
            return {"done": True}
        return {"outcomes": pickle.dumps(self._train(task))}

    def cleanup(self) -> None:
        self._slot.close()

    def _train(self, task: SentTask) -> Outcomes:
        if task.workers > 1:
            from engine.runtime.ddp import train_on_workers

            return train_on_workers(task.packs[0][0], task.context, task.workers)
        device = "cuda" if task.context.gpus else "cpu"
        return self._slot.run(task, Placement("ray_tune", device=device))
