"""Keeping the dispatcher abreast of the nodes that are up, and saying what a sweep waits for."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from engine.method import InputError
from engine.runtime.launches import Launches
from engine.runtime.nodes import Node, cluster_node_types, nodes_seen
from engine.runtime.private import AutoscalerLog
from engine.schedule.dispatch import Dispatcher
from engine.store import StoreError
from engine.store.claims import Claims

LOOK_SECONDS = 1
START_SECONDS = 60
"""A task that the nodes have room for, and that has not started by then, waits for other jobs."""


class Lookout:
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
        kinds = cluster_node_types() if on_cluster else []
        self._types = [k.name for k in kinds if dispatcher.capacity.room(k.cpus, k.gpus)]
        self._looked_at = -math.inf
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
            self._claims.wait_with(keys, ". ".join(sentences))
        # The first sentence's count changes with every task, which is no news.
        news = [f"{len(up)} nodes", *sentences[1:]]
        if sentences and news != self._said:
            self._said = news
            self._notice(f"{'. '.join(sentences)}.")

    def _waiting_for(self, up: Sequence[Node]) -> list[str]:
        dispatcher = self._dispatcher
        wanted = sum(task.workers for task in dispatcher.running.values())
        is_short = wanted > sum(dispatcher.rooms.values())
        workers = sum(
            dispatcher.running[name].workers
            for name, since in dispatcher.unplaced.items()
            if is_short or time.monotonic() - since > START_SECONDS
        )
        _, cpus, gpus = dispatcher.capacity
        sentence = (
            f"Waiting for nodes with room for {workers} × ({cpus:g} CPUs, {gpus:g} GPUs); the "
            f"cluster now has {sum(node.cpus for node in up):g} CPUs and "
            f"{sum(node.gpus for node in up):g} GPUs on {len(up)} node{'s' * (len(up) != 1)}"
        )
        return [sentence] if workers else []
