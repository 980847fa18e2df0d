"""How the ranks of one trial begin and end together.

For a rank that has returned, the backends would wait for 10 to 30 minutes, and a shorter limit
would end a rank 0 that only evaluates. So ranks compare how many collectives each has begun, which
needs no clock.
"""

import json
import os
import pickle
import socket
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from engine.method import InputError, Run
from engine.worker.task import Placement

if TYPE_CHECKING:
    from torch.distributed import Store

T = TypeVar("T")

_store: Any = None
"""The process group's, which outlasts a method's `destroy_process_group`."""

_TELL_SECONDS = 1
_LOOK_SECONDS = 0.05


def meet(placement: Placement, own: T) -> T:
    """What the first rank on this machine gave as `own`."""
    import torch.distributed as dist

    global _store
    if ":" in placement.device:
        sys.modules["torch"].cuda.set_device(placement.device)
    backend = "gloo" if placement.device == "cpu" else "nccl"
    place, size = urlsplit(placement.rendezvous or ""), placement.world_size
    store = dist.TCPStore(place.hostname, place.port) if place.hostname and place.port else None
    method = None if store else placement.rendezvous
    dist.init_process_group(backend, method, rank=placement.rank, world_size=size, store=store)
    _store = dist.group.WORLD.get_group_store()  # type: ignore[union-attr]
    given: list[Any] = [None] * placement.world_size
    dist.all_gather_object(given, own)
    return given[placement.hosts.index(placement.hosts[placement.rank])]


def distributed_variables(placement: Placement) -> dict[str, str]:
    """As `torchrun` sets them, for a command that makes a process group of its own."""
    if placement.world_size == 1:
        return {}
    import torch.distributed as dist

    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    index = int(placement.device.partition(":")[2] or 0)
    gpu = "" if placement.device == "cpu" else visible[index] if visible[0] else str(index)
    with socket.create_server(("", 0)) as free:
        told: list[Any] = [None] * placement.world_size
        dist.all_gather_object(told, (gpu, free.getsockname()[1]))
    hosts, host = placement.hosts, placement.hosts[placement.rank]
    local = [rank for rank, other in enumerate(hosts) if other == host]
    variables = {
        "RANK": placement.rank,
        "WORLD_SIZE": placement.world_size,
        "LOCAL_RANK": local.index(placement.rank),
        "LOCAL_WORLD_SIZE": len(local),
        "NODE_RANK": list(dict.fromkeys(hosts)).index(host),
        "MASTER_ADDR": urlsplit(placement.rendezvous or "").hostname or "127.0.0.1",
        "MASTER_PORT": told[0][1],
    }
    if gpu:  # so that a rank's own is cuda:LOCAL_RANK
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(told[rank][0] for rank in local)
    return {name: str(value) for name, value in variables.items()}


def publish(run: Run, value: Any) -> None:
    """For `gathered`. It is no collective, so it cannot be mistaken for one of the method's."""
    if run.rank and _store:
        _store.set(f"engine/told/{run.rank}", zlib.compress(pickle.dumps(value), 1))


def gathered(run: Run) -> list[Any]:
    """On rank 0, after `ending_together`."""
    if run.rank or not run.active or _store is None:
        return []
    told = (_store.get(f"engine/told/{rank}") for rank in range(1, run.world_size))
    return [pickle.loads(zlib.decompress(content)) for content in told]


@contextmanager
def ending_together(run: Run) -> Iterator[None]:
    """A rank that returns waits here for the others, and raises if one of them waits for it."""
    if run.world_size == 1:
        yield
        return
    import torch.distributed as dist

    store = dist.group.WORLD.get_group_store()  # type: ignore[union-attr]
    returned = threading.Event()

    def tell() -> None:
        with suppress(RuntimeError, ValueError):  # a rank died, or a group was destroyed
            while not returned.wait(_TELL_SECONDS):
                if store.check(["engine/returned"]):
                    store.set(f"engine/begun/{run.rank}", json.dumps(_collectives()))

    threading.Thread(target=tell, daemon=True).start()
    try:
        yield
    finally:
        returned.set()
    if run.active:  # or else the launcher ends the others
        _await_others(store, run)


def _await_others(store: "Store", run: Run) -> None:
    own = _collectives()
    store.set("engine/returned", "")
    store.set(f"engine/returned/{run.rank}", "")
    while not store.check([f"engine/returned/{rank}" for rank in range(run.world_size)]):
        for rank in range(run.world_size):
            key = f"engine/begun/{rank}"
            theirs = json.loads(store.get(key)) if store.check([key]) else {}
            if any(theirs.get(group, 0) > begun for group, begun in own.items()):
                raise InputError(
                    f"rank {run.rank} returned while rank {rank} waits for it in a collective. "
                    "Give every rank the same number of batches, or use "
                    "DistributedDataParallel's join()."
                )
        time.sleep(_LOOK_SECONDS)


def _collectives() -> dict[str, int]:
    """How many this rank has begun in each of its groups. Torch has no public count."""
    import torch.distributed as dist
    from torch._C._distributed_c10d import _dump_fr_trace_json  # type: ignore[attr-defined]

    # Gloo's own count includes sends, in which ranks may differ. Its flight recorder's does not.
    recorded = json.loads(_dump_fr_trace_json()).get("entries", [])
    counts = {entry["process_group"][0]: entry["collective_seq_id"] for entry in recorded}
    for group, name in list(dist.distributed_c10d._world.pg_names.items()):
        if dist.get_backend(group) == "nccl":
            counts[name] = group._get_sequence_number_for_group()  # type: ignore[attr-defined]
    return counts
