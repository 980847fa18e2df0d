"""The nodes that a cluster has, and those that its autoscaler may add."""

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from engine.method import InputError
from engine.runtime.private import autoscaler_config, node_records
from engine.schedule.capacity import NodeType

STARTING_SECONDS = 600
"""For this long after `ray up`, machines that it lists are waited for."""


class Node(NamedTuple):
    id: str
    name: str
    address: str
    cpus: float
    gpus: float
    alive: bool
    is_head: bool


def nodes_seen() -> list[Node]:
    return [
        Node(
            node.node_id.hex(),
            node.node_manager_hostname,
            node.node_manager_address,
            node.resources_total.get("CPU", 0),
            node.resources_total.get("GPU", 0),
            node.state == node.ALIVE,
            "node:__internal_head__" in node.resources_total,
        )
        for node in node_records()
    ]


def cluster_node_types() -> list[NodeType]:
    return node_types_of(nodes_seen(), _autoscaler()[0])


def node_types_of(nodes: Sequence[Node], config: Mapping[str, Any]) -> list[NodeType]:
    """From the autoscaler's `config` where it gives the workers' sizes, else the nodes now up.

    A machine that `config` lists counts while it is down too, since the autoscaler starts it again.
    """
    listed = {*(config.get("provider", {}).get("worker_ips") or ())}
    back = {node.address for node in nodes if node.alive}
    lost = {n.address: n for n in nodes if n.address not in back and listed & {n.address, n.name}}
    counted = [*(node for node in nodes if node.alive), *lost.values()]
    up = [(node, NodeType(node.name, node.cpus, node.gpus)) for node in counted]
    declared = []
    limit = config.get("max_workers")
    for name, kind in config.get("available_node_types", {}).items():
        sizes = kind.get("resources") or {}
        most = min(n for n in (kind.get("max_workers", limit or 0), limit) if n is not None)
        if most and ("CPU" in sizes or "GPU" in sizes):
            gpu = next(
                (s.partition(":")[2] for s in sizes if s.startswith("accelerator_type:")), ""
            )
            declared.append(NodeType(name, sizes.get("CPU", 0), sizes.get("GPU", 0), most, gpu))
    if not declared:
        return [kind for _, kind in up]
    return [*(kind for node, kind in up if node.is_head and kind.cpus), *_within(declared, limit)]


def await_listed_machines(notice: Callable[[str], None]) -> None:
    """`ray up` returns before a lab's workers join, and until they do their sizes are unknown."""
    config, started = _autoscaler()
    said: list[str] = []
    while absent := machines_to_come(nodes_seen(), config):
        if time.time() > started + STARTING_SECONDS:
            notice(f"Going on without {', '.join(absent)}, which never joined the cluster.")
            return
        if absent != said:
            notice(f"Waiting for {', '.join(said := absent)} to join the cluster.")
        time.sleep(1)


def machines_to_come(nodes: Sequence[Node], config: Mapping[str, Any]) -> list[str]:
    listed = config.get("provider", {}).get("worker_ips") or []
    kinds = config.get("available_node_types", {}).values()
    wanted = min(len(listed), sum(kind.get("min_workers", 0) for kind in kinds))
    workers = [node for node in nodes if not node.is_head]
    if len({node.address for node in workers}) >= wanted:
        return []
    return [host for host in listed if all(host not in (n.address, n.name) for n in workers)]


def _within(kinds: list[NodeType], limit: int | None) -> list[NodeType]:
    """The cluster's own `max_workers` caps the sum of its types'. The largest nodes go first."""
    if limit is None:
        return kinds
    kept = []
    for kind in sorted(kinds, key=lambda kind: (-kind.gpus, -kind.cpus)):
        kept.append(kind._replace(most=min(kind.most, limit)))
        limit -= kept[-1].most
    return kept


def _autoscaler() -> tuple[dict[str, Any], float]:
    """The config of the autoscaler on this head, and when it started."""
    if declared := os.environ.get("ENGINE_NODE_TYPES"):
        try:
            return {"available_node_types": dict(json.loads(declared))}, 0
        except (ValueError, TypeError):
            raise InputError("ENGINE_NODE_TYPES on the head is not a JSON object.") from None
    return autoscaler_config()
