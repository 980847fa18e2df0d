"""Keeping the dispatcher abreast of the nodes that are up, and saying what a sweep waits for."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import ray

from engine.method import InputError
from engine.runtime.launches import Launches
from engine.runtime.nodes import Node, cluster_node_types, nodes_seen
from engine.runtime.private import AutoscalerLog
from engine.schedule.capacity import Capacity
from engine.schedule.dispatch import Dispatcher
from engine.store import StoreError
from engine.store.claims import Claims

T = TypeVar("T")

LOOK_SECONDS = 1
START_SECONDS = 60
"""A task that the nodes have room for, and that has not started by then, waits for other jobs."""


class ClusterMonitor:
    """It tells `notice`, and through `claims` `engine status`. Ray must be connected."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        claims: Claims,
        notice: Callable[[str], None],
        on_cluster: bool,
    ) -> None:
        self._dispatcher = dispatcher
        self._claims = claims
        self._notice = notice
        self._launches = Launches(AutoscalerLog()) if on_cluster else None
        self._types = _types_for(dispatcher.capacity) if on_cluster else []
        self._looked_at = self._short_at = -math.inf
        self._had_nodes = False
        self._said: list[str] = []

    def look(self, now: bool = False) -> None:
        """Raises `InputError` once no node will ever come."""
        if not now and time.monotonic() < self._looked_at + LOOK_SECONDS:
            return
        self._looked_at = time.monotonic()
        dispatcher, up = self._dispatcher, [node for node in nodes_seen() if node.alive]
        dispatcher.rooms = {node.id: dispatcher.capacity.room(node.cpus, node.gpus) for node in up}
        has_room = sum(dispatcher.rooms.values()) >= dispatcher.fewest_workers
        self._had_nodes |= has_room
        sentences = []
        if launches := self._launches:
            sentences = self._waiting_for(up)
            launches.look()
            if sentences and not has_room and launches.are_hopeless(self._types, self._had_nodes):
                cause = ". ".join(launches.causes())
                self._claims.give_up(cause)
                raise InputError(f"gave up waiting for nodes. {cause}.")
            sentences += launches.causes() if sentences else []
        waiting = (dispatcher.running[name] for name in dispatcher.unplaced)
        with suppress(StoreError):
            keys = {trial.key for task in waiting for trial in task.trials}
            self._claims.wait_with(keys, ". ".join(sentences) or dispatcher.waiting_for)
        # The first sentence's count changes with every task, which is no news.
        news = [f"{len(up)} nodes", *sentences[1:]]
        if sentences and news != self._said:
            self._said = news
            self._notice(f"{'. '.join(sentences)}.")

    def _waiting_for(self, up: Sequence[Node]) -> list[str]:
        dispatcher = self._dispatcher
        wanted = sum(task.workers for task in dispatcher.running.values())
        if is_short := wanted > sum(dispatcher.rooms.values()):
            self._short_at = time.monotonic()
        workers = sum(
            dispatcher.running[name].workers
            for name, since in dispatcher.unplaced.items()
            if is_short or time.monotonic() - max(since, self._short_at) > START_SECONDS
        )
        _, cpus, gpus = dispatcher.capacity
        sentence = (
            f"Waiting for nodes with room for {workers} × ({cpus:g} CPUs, {gpus:g} GPUs); the "
            f"cluster now has {sum(node.cpus for node in up):g} CPUs and "
            f"{sum(node.gpus for node in up):g} GPUs on {len(up)} node{'s' * (len(up) != 1)}"
        )
        return [sentence] if workers else []


def call_on_a_worker(
    capacity: Capacity, notice: Callable[[str], None], function: Callable[..., T], *arguments: Any
) -> T:
    """With what a trial's worker has, on a node that the autoscaler may first have to launch."""
    launches, types, said = Launches(AutoscalerLog()), _types_for(capacity), ""
    call = ray.remote(num_cpus=capacity.cpus, num_gpus=capacity.gpus)(function).remote(*arguments)
    while not ray.wait([call], timeout=LOOK_SECONDS)[0]:
        launches.look()
        if not any(node.alive and capacity.room(node.cpus, node.gpus) for node in nodes_seen()):
            causes = launches.causes()
            if launches.are_hopeless(types, had_nodes=False):
                raise InputError(f"gave up waiting for nodes. {'. '.join(causes)}.")
            if (sentence := ". ".join(["Waiting for a node", *causes])) != said:
                notice(f"{(said := sentence)}.")
    return ray.get(call)


def _types_for(capacity: Capacity) -> list[str]:
    return [kind.name for kind in cluster_node_types() if capacity.room(kind.cpus, kind.gpus)]
