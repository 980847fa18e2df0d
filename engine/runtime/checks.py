"""Checks before launch: whether each node that is up could train the sweep's trials."""

import os
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from engine.method import InputError, find_method
from engine.method.shipped import as_users
from engine.plan.plan import Plan
from engine.plan.recipes import Recipes
from engine.runtime import GPU_WITH_BF16
from engine.runtime.connect import connected
from engine.runtime.nodes import Node, await_listed_machines, cluster_node_types, nodes_seen
from engine.runtime.versions import mismatch, node_versions, own_sources
from engine.schedule.capacity import capacity_of
from engine.spec.resources import Resources
from engine.store import Store, StoreError
from engine.store.files import redact
from engine.worker.devices import gpu_refusal, has_bf16
from engine.worker.task import Context, SentTrial

PATIENCE_SECONDS = 15
"""A node that takes longer than this is named, and still waited for."""


def check_cluster(
    address: str, plan: Plan, context: Context, notice: Callable[[str], None]
) -> None:
    """Raises `InputError`, and leaves the store as it was."""
    with connected(address, False, Path(os.devnull)):
        _check(plan, context, notice)


def cluster_has_bf16(
    address: str, asked: Sequence[Resources], notice: Callable[[str], None]
) -> bool:
    """Whether every node that could train is known to. One that may be launched goes by its GPU."""
    answers = []
    with connected(address, False, Path(os.devnull)):
        await_listed_machines(notice)
        kinds, up = cluster_node_types(), [node for node in nodes_seen() if node.alive]
        for resources in asked:
            try:
                capacity = capacity_of(kinds, resources)
            except InputError:  # the launch says so, with the spec's line
                return False
            on_gpu = capacity.gpus > 0
            nodes = [node for node in up if capacity.room(node.cpus, node.gpus)]
            answers += [answer for _, answer in _ask(nodes, notice, has_bf16, on_gpu)]
            answers += [
                on_gpu and bool(GPU_WITH_BF16.match(kind.declared_gpu))
                for kind in kinds
                if kind.declared_gpu is not None and capacity.room(kind.cpus, kind.gpus)
            ]
    return bool(answers) and all(answers)


def _check(plan: Plan, context: Context, notice: Callable[[str], None]) -> None:
    await_listed_machines(notice)
    resources = plan.resources[0]
    try:
        capacity, *_ = (capacity_of(cluster_node_types(), each) for each in plan.resources)
    except InputError as error:
        raise plan.sweep.spec.at_resources(error) from None
    nodes = [node for node in nodes_seen() if node.alive and capacity.room(node.cpus, node.gpus)]
    sources = own_sources()
    ours = node_versions(sources)
    for node, theirs in _ask(nodes, notice, node_versions, sources):
        if problem := mismatch(ours, "the head", theirs, node.name):
            raise InputError(problem)
    if resources.gpus == "auto" and capacity.gpus:
        for node, problem in _ask(nodes, notice, gpu_refusal):
            if problem:
                raise InputError(f"on {node.name}, {problem}")
    _check_store(Store(context.store.uri), nodes, notice)
    for node, problem in _ask(nodes, notice, _data_problem, _samples(plan), context):
        if problem:
            raise InputError(f"on {node.name}, {problem}")


def _ask(
    nodes: Sequence[Node],
    notice: Callable[[str], None],
    question: Callable[..., Any],
    *arguments: Any,
) -> list[tuple[Node, Any]]:
    """Each node's answer. A node that goes away meanwhile gives none."""
    task = ray.remote(num_cpus=0, max_retries=0)(question)
    calls = {
        task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)
        ).remote(*arguments): node
        for node in nodes
    }
    if calls and (slow := ray.wait([*calls], num_returns=len(calls), timeout=PATIENCE_SECONDS)[1]):
        notice(f"Waiting for the checks on {', '.join(calls[call].name for call in slow)}.")
    answers = []
    for call, node in calls.items():
        try:
            answers.append((node, ray.get(call)))
        except ray.exceptions.RayError as error:
            if any(other.id == node.id and other.alive for other in nodes_seen()):
                cause = str(error).strip().splitlines()[-1]
                raise InputError(f"{node.name} cannot run engine: {cause}") from None
    return answers


def _check_store(store: Store, nodes: Sequence[Node], notice: Callable[[str], None]) -> None:
    """The head writes a file, which every node must find, and write one of its own beside."""
    probe = f".probe-{uuid.uuid4().hex}"
    folders = [store.folder, *store.folder.parents] if store.folder else []
    made = [folder for folder in folders if not folder.exists()]
    try:
        try:
            store.write(probe, b"")
        except StoreError as error:
            raise InputError(f"on the head, {error}") from None
        for node, problem in _ask(nodes, notice, _store_problem, store.uri, probe):
            if problem:
                raise InputError(f"on {node.name}, {problem}")
    finally:
        with suppress(StoreError, OSError):
            store.delete(probe)
            for folder in made:
                folder.rmdir()


def _store_problem(uri: str, probe: str) -> str | None:
    own = f"{probe}-{uuid.uuid4().hex[:8]}"
    try:
        store = Store(uri)
        if store.read(probe) is None:
            return (
                f"{store} is not the store that the head sees there. Give --storage a bucket, or "
                "a folder that every node mounts."
            )
        store.write(own, b"")
        store.delete(own)
    except (InputError, StoreError) as error:
        return str(error)
    return None


def _samples(plan: Plan) -> list[SentTrial]:
    """A trial for each method's code and each data set."""
    trials = (trial for trial in plan.ledger.missing() if not trial.recipe.code)
    return list(
        {(t.recipe.method.name, t.recipe.data_digest): SentTrial.of(t) for t in trials}.values()
    )


def _data_problem(trials: Sequence[SentTrial], context: Context) -> str | None:
    recipes = Recipes(context.data_root, context.environment, False, context.project.makers)
    for trial in trials:
        try:
            recipe = recipes.make(find_method(trial.reference), trial.values, trial.objective)
        except InputError as error:
            return as_users(str(error))
        if recipe.missing:
            return str(recipe.missing)
        if recipe.key(trial.seed) != trial.base:
            return (
                f"the data under {redact(str(context.data_root))}, or the code of "
                f"{recipe.method.name}, differs from the head's. Give every node the same."
            )
    return None
