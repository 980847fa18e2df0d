"""Saying what a sweep waits for, while Ray has no node for some of its workers."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from engine.runtime.nodes import Node, nodes_seen
from engine.runtime.private import unplaced_groups
from engine.store import StoreError
from engine.store.claims import Claims

LOOK_SECONDS = 5


@contextmanager
def telling_of_waits(claims: Claims, notice: Callable[[str], None]) -> Iterator[None]:
    """To `notice`, and through `claims` to `engine status`. Ray must be connected."""
    stop = threading.Event()

    def watch() -> None:
        before: dict[str, list[Mapping[str, float]]] = {}
        while not stop.wait(LOOK_SECONDS):
            now = unplaced_groups()
            workers = [worker for group in now.keys() & before.keys() for worker in now[group]]
            before = now
            if (sentence := waiting_for(workers, nodes_seen())) != claims.driver.waiting_for:
                claims.driver.waiting_for = sentence
                with suppress(StoreError):
                    claims.beat()
                if sentence:
                    notice(f"{sentence}.")

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(1)


def waiting_for(workers: Sequence[Mapping[str, float]], nodes: Sequence[Node]) -> str:
    sizes = Counter((w["CPU"], w.get("GPU", 0)) for w in workers if "CPU" in w)
    if not sizes:
        return ""
    wanted = " and ".join(f"{n} × ({c:g} CPUs, {g:g} GPUs)" for (c, g), n in sorted(sizes.items()))
    up = [node for node in nodes if node.alive]
    cpus, gpus = sum(node.cpus for node in up), sum(node.gpus for node in up)
    return (
        f"Waiting for nodes with room for {wanted}; the cluster now has {cpus:g} CPUs and "
        f"{gpus:g} GPUs on {len(up)} node{'s' * (len(up) != 1)}"
    )
