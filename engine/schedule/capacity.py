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


class Capacity(NamedTuple):
    """`slots` workers at once, each with `cpus` and `gpus`."""

    slots: int
    cpus: float
    gpus: float


def capacity_of(nodes: Sequence[NodeType], resources: Resources) -> Capacity:
    """Raises if the request could never be met, since Ray would wait for ever."""
    has_gpus = any(node.gpus and node.most for node in nodes)
    gpus = float(has_gpus) if resources.gpus == "auto" else resources.gpus
    slots = sum(node.most * _fits(node, resources.cpus, gpus) for node in nodes)
    workers = 1 if resources.workers == "auto" else resources.workers
    if slots < workers:
        have = "; ".join(f"{n.most} × {n.name} ({n.cpus:g} CPUs, {n.gpus:g} GPUs)" for n in nodes)
        raise InputError(
            f"resources asks for {workers} × ({resources.cpus:g} CPUs, {gpus:g} GPUs) for each "
            f"trial, and the nodes can hold {slots}: {have}. Ask for less, or add nodes."
        )
    return Capacity(slots, resources.cpus, gpus)


def _fits(node: NodeType, cpus: float, gpus: float) -> int:
    by_cpu = math.floor(node.cpus / cpus + 1e-9)
    return min(by_cpu, int(node.gpus) * math.floor(1 / gpus + 1e-9)) if gpus else by_cpu
