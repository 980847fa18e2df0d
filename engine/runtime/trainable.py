"""The Tune trainable: a reused actor that works through one Task at a time."""

import pickle
import time
from typing import Any

import ray
from ray import tune

from engine.plan.packs import ROW_SECONDS
from engine.plan.recipes import Recipes
from engine.runtime.execute import Placement, execute
from engine.runtime.isolation import WarmProcess
from engine.runtime.task import Job, Outcomes, Task


class Worker(tune.Trainable):
    """It reports a task's outcomes in one step, and ends in the next.

    Tune keeps a finished trial's actor only if another trial is waiting for it, and the pause lets
    the searcher suggest what those outcomes have made ready.
    """

    _warm: WarmProcess | None = None

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        task: Task = config["task"]
        if task.workers > 1:
            # Ray Train reserves its workers itself, and this actor, which only waits for them,
            # would starve them if it held a CPU. It stays with the driver, which outlives them.
            here = f"node:{ray.util.get_node_ip_address()}"
            return tune.PlacementGroupFactory([{here: 0.001}])
        return tune.PlacementGroupFactory([{"CPU": task.setting.cpus, "GPU": task.setting.gpus}])

    def setup(self, config: dict[str, Any]) -> None:
        self._task: Task | None = config["task"]

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        task, self._task = self._task, None
        if task is None:
            return {"done": True}
        recipes = Recipes(task.setting.data_root)
        outcomes: Outcomes = {}
        started = time.monotonic()
        for pack in task.packs:
            outcomes |= self._train(pack, task, recipes)
            if time.monotonic() - started > 3 * ROW_SECONDS:
                break  # longer than the driver thought: it deals the rest out again
        return {"outcomes": pickle.dumps(outcomes)}

    def cleanup(self) -> None:
        if self._warm:
            self._warm.close()

    def _train(self, pack: list[Job], task: Task, recipes: Recipes) -> Outcomes:
        if task.workers > 1:
            from engine.runtime.ddp import train_on_workers

            return train_on_workers(pack[0], task.setting, task.workers)
        device = "cuda" if task.setting.gpus else "cpu"
        if not task.isolated:
            return execute(pack, task.setting, Placement("ray_tune", device=device), recipes)
        self._warm = self._warm or WarmProcess(task.setting.preload)
        return self._warm.execute(pack, task.setting, device)
