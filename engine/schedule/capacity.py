"""How many workers the machines can hold."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from engine.method import InputError
from engine.spec.resources import Resources


class NodeType(NamedTuple):
    name: str
    cpus: float
    gpus: float
    most: int = 1
    """How many such nodes there can be."""
    declared_gpu: str | None = None
    """For nodes that an autoscaler launches: Ray's name for their GPU, or else empty."""


class Capacity(NamedTuple):
    """`slots` workers at once when every node is up, each with `cpus` and `gpus`."""

    slots: int
    cpus: float
    gpus: float

    def room(self, cpus: float, gpus: float) -> int:
        """How many of these workers a node of that size holds."""
        by_cpu = math.floor(cpus / self.cpus + 1e-9)
        return min(by_cpu, _sharers(gpus, self.gpus)) if self.gpus else by_cpu


def capacity_of(nodes: Sequence[NodeType], resources: Resources) -> Capacity:
    """Raises if the request could never be met, since Ray would wait for ever."""
    with_gpus = [node for node in nodes if node.gpus >= 1 and node.cpus and node.most]
    gpus = float(bool(with_gpus)) if isinstance(resources.gpus, str) else resources.gpus
    if resources.gpus == "share" and with_gpus:  # cores set this limit, and memory a later one
        cores = 1 if resources.cpus == "auto" else resources.cpus
        gpus = 1 / max(1, *(math.ceil(node.cpus // cores / node.gpus) for node in with_gpus))
    if resources.cpus == "auto":
        # The smallest share, so that no node's GPU is left idle for want of cores.
        shares = (n.cpus // _sharers(n.gpus, gpus) for n in with_gpus if 0 < gpus <= n.gpus)
        cpus = max(1, min(shares, default=1))
    else:
        cpus = resources.cpus
    each = Capacity(1, cpus, gpus)
    slots = sum(node.most * each.room(node.cpus, node.gpus) for node in nodes)
    if slots < (workers := resources.fewest_workers):
        have = "; ".join(f"{n.most} × {n.name} ({n.cpus:g} CPUs, {n.gpus:g} GPUs)" for n in nodes)
        raise InputError(
            f"resources asks for {workers} × ({cpus:g} CPUs, {gpus:g} GPUs) for each "
            f"trial, and the nodes can hold {slots}: {have}. Ask for less, or add nodes."
        )
    return each._replace(slots=slots)


def _sharers(gpus: float, each: float) -> int:
    return int(gpus // each) if each > 1 else int(gpus) * math.floor(1 / each + 1e-9)
