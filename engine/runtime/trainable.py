"""The Tune trainable: a reused actor that works through one task at a time."""

import pickle
import socket
from collections.abc import Iterator
from concurrent.futures import wait
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import ray
from ray import tune

from engine.method.shipped import enter_shipment
from engine.worker.devices import gpu_refusal
from engine.worker.execute import Placement
from engine.worker.slot import Slot
from engine.worker.task import SentTask


@dataclass(frozen=True)
class Terms:
    """What a sweep's actors get through Ray's memory. Tune writes a trial's config to disk."""

    secrets: dict[str, str] = field(repr=False)
    on_one_node: bool
    """Whether a trial's workers must share a node."""
    examines_gpus: bool


class Worker(tune.Trainable):
    """Its steps report where a task was placed, then its outcomes, and then that it is done.

    Tune keeps a finished trial's actor only if another trial is waiting for it, and the last pause
    lets the searcher suggest what those outcomes have made ready.
    """

    @cached_property
    def _slot(self) -> Slot:
        enter_shipment()
        return Slot()

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        task: SentTask = config["task"]
        if task.workers > 1:
            # Ray Train reserves its workers itself, and this actor, which only waits for them,
            # would starve them if it held a CPU. It stays with the driver, which outlives them.
            here = f"node:{ray.util.get_node_ip_address()}"
            return tune.PlacementGroupFactory([{here: 0.001}])
        gpus = 0 if task.gpus else task.context.gpus
        return tune.PlacementGroupFactory([{"CPU": task.context.cpus, "GPU": gpus}])

    def setup(self, config: dict[str, Any], terms: Terms) -> None:  # type: ignore[override]
        self._terms = terms
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        task: SentTask = new_config["task"]
        task = replace(task, context=replace(task.context, secrets=self._terms.secrets))
        self._nodes: list[str] = []
        self._steps = self._on_workers(task) if task.workers > 1 else self._here(task)
        return True

    def step(self) -> dict[str, Any]:
        return next(self._steps, {"done": True})

    def placed_on(self, nodes: list[str]) -> None:
        """Called by a trial's first rank, between two steps."""
        self._nodes = nodes

    def cleanup(self) -> None:
        self._slot.close()

    def _here(self, task: SentTask) -> Iterator[dict[str, Any]]:
        if self._terms.examines_gpus and (refusal := gpu_refusal()):
            yield {"refusal": f"on {socket.gethostname()}, {refusal}"}
            return
        yield {"nodes": [ray.get_runtime_context().get_node_id()]}
        device = "cuda" if task.context.gpus else "cpu"
        placement = Placement("ray_tune", device=device, gpus=task.gpus)
        yield {"outcomes": pickle.dumps(self._slot.run(task, placement))}

    def _on_workers(self, task: SentTask) -> Iterator[dict[str, Any]]:
        from engine.runtime.ddp import Refused, in_background, train_on_workers

        actor = ray.get_runtime_context().current_actor
        terms = {"on_one_node": self._terms.on_one_node, "examines_gpus": self._terms.examines_gpus}
        training = in_background(lambda: train_on_workers(task, actor, **terms))
        while not (self._nodes or wait([training], 1).done):
            yield {"waiting": True}
        if self._nodes:
            yield {"nodes": self._nodes}
        try:
            yield {"outcomes": pickle.dumps(training.result())}
        except Refused as refusal:
            yield {"refusal": str(refusal)}
