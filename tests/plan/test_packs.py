import uuid

import pytest

from engine.driver.context import context_of
from engine.method import InputError
from engine.schedule.capacity import Capacity, NodeType, capacity_of
from engine.schedule.dispatch import Dispatcher
from engine.schedule.queue import Queue
from engine.spec.resources import Resources
from engine.store import Store
from engine.store.claims import Claims
from engine.store.trials import write_checkpoint
from tests.conftest import ROOT
from tests.driver import plan_of, with_toy


def dealt(plan, capacity, observed=None):
    """The work that idle machines would start on."""
    queue = Queue(plan.sweep.seeds, capacity, plan.sweep.resources.workers)
    ready = plan.ledger.take_ready()
    queue.add(ready)
    if observed:
        queue.observe(ready[0], observed)
    work = []
    while next_work := queue.take(capacity.slots - sum(w.workers for w in work)):
        work.append(next_work)
    return work


@pytest.mark.parametrize(
    ("slots", "sizes"), [(1, [14]), (3, [14, 13, 13]), (5, [8] * 5), (64, [1] * 40)]
)
def test_packs_form_across_cells_and_seeds_and_keep_every_slot_busy(project, slots, sizes):
    spec = "{method: toy.py:train, config: {stack: true}, grid: {x: [0, 0.1, 0.2, 0.3]}, seeds: 10}"
    work = dealt(plan_of(with_toy(project, spec)), Capacity(slots, 1, 0))
    assert [len(w.packs[0]) for w in work] == sizes


def test_only_equal_stack_keys_share_a_pack(project):
    spec = "{method: toy.py:train, config: {stack: true}, grid: {epochs: [1, 2]}, seeds: 3}"
    work = dealt(plan_of(with_toy(project, spec)), Capacity(2, 1, 0))
    assert [[t.recipe.config.epochs for t in w.packs[0]] for w in work] == [[2] * 3, [1] * 3]


@pytest.mark.parametrize(("seconds", "lengths"), [(None, [1, 1]), (60, [1, 1]), (0.3, [10, 10])])
def test_lone_trials_go_in_rows_once_they_prove_short(project, seconds, lengths):
    plan = plan_of(with_toy(project, "{method: toy.py:train, seeds: 100}"))
    assert [len(w.packs) for w in dealt(plan, Capacity(2, 1, 0), seconds)] == lengths


def test_idle_gpus_go_to_long_trials_and_are_kept_for_those_to_come(project):
    spec = "{method: toy.py:train, grid: {epochs: [1, 3, 12]}, resources: {workers: auto}}"
    trials = plan_of(with_toy(project, spec)).ledger.take_ready()

    def workers(coming):
        queue, free, given = Queue([0], Capacity(5, 1, 1), "auto"), 5, []
        queue.add(trials)
        while work := queue.take(free - sum(n for _, n in given), coming):
            given.append((work.trials[0].recipe.config.epochs, work.workers))
        return given

    assert workers([]) == [(12, 3), (3, 1), (1, 1)]
    assert workers([trials[-1]]) == [(12, 2), (3, 1), (1, 1)]


def test_table3_on_64_gpus_gives_trials_several_workers(project):
    def workers(nodes):
        plan = plan_of(ROOT / "ablations/table3.yaml")
        return [w.workers for w in dealt(plan, capacity_of(nodes, plan.sweep.resources))]

    head = NodeType("head", 8, 0)
    many = workers([head, NodeType("gpu", 32, 4, most=16)])
    assert min(many) > 1
    assert 16 < sum(many) <= 64
    assert workers([head, NodeType("gpu", 32, 4)]) == [1] * 4
    assert set(workers([NodeType("cpu", 64, 0)])) == {1}


def test_capacity_counts_whole_workers_on_each_node():
    nodes = [NodeType("head", 4, 0), NodeType("gpu", 6, 2, most=3)]
    assert capacity_of(nodes, Resources()) == Capacity(6, 3, 1)
    assert capacity_of(nodes, Resources(gpus=0.3)).slots == 18
    assert capacity_of(nodes, Resources(gpus=0, cpus=4)).slots == 4
    for impossible in (Resources(cpus=8), Resources(workers=7)):
        with pytest.raises(InputError, match=r"3 × gpu \(6 CPUs, 2 GPUs\)"):
            capacity_of(nodes, impossible)


def test_cpus_auto_is_the_smallest_share_of_a_gpus_node():
    nodes = [NodeType("head", 64, 0), NodeType("big", 48, 4), NodeType("small", 8, 1, most=2)]
    assert capacity_of(nodes, Resources()) == Capacity(6, 8, 1)
    assert capacity_of(nodes, Resources(gpus=0.5)) == Capacity(12, 4, 0.5)
    assert capacity_of(nodes, Resources(gpus=0)) == Capacity(128, 1, 0)
    assert capacity_of([NodeType("thin", 2, 4)], Resources()) == Capacity(2, 1, 1)


def test_several_workers_cannot_share_a_gpu(project):
    spec = with_toy(project, "method: toy.py:train\nresources: {workers: 2, gpus: 0.5}")
    with pytest.raises(InputError, match=r"spec\.yaml:2.*NCCL refuses two on one"):
        plan_of(spec)


def dispatcher_of(project, text, slots, rooms):
    plan, store = plan_of(with_toy(project, text)), Store("runs")
    store.create()
    context, claims = (
        context_of(plan.sweep, store, plan.ledger.reuse.taken.project),
        Claims(store, "spec"),
    )
    dispatcher = Dispatcher(plan, context, Capacity(slots, 1, 1), claims, lambda *_: None)
    dispatcher.rooms = rooms
    return dispatcher


def shapes(dispatcher):
    """The size and the width of each task that is given out now."""
    found = []
    while task := dispatcher.next_task(uuid.uuid4().hex):
        found.append((len(task.packs[0]), task.workers))
    return found


@pytest.mark.parametrize(
    ("rooms", "seeds", "sizes"),
    [({}, 16, [16]), ({"a": 1}, 16, [16]), ({"a": 1, "b": 1}, 16, [8, 8]), ({}, 600, None)],
)
def test_packs_are_split_only_for_nodes_that_are_up(project, rooms, seeds, sizes):
    text = f"{{method: toy.py:train, config: {{stack: true}}, seeds: {seeds}}}"
    dispatcher = dispatcher_of(project, text, 16, rooms)
    found = [size for size, _ in shapes(dispatcher)]
    limit = next(iter(dispatcher.running.values())).trials[0].recipe.hooks.pack_limit("cuda")
    assert found == sizes if sizes else len(found) == min(16, -(-seeds // limit)) > 1


@pytest.mark.parametrize(
    ("rooms", "width"),
    [({}, 1), ({"a": 1}, 1), (dict.fromkeys("abcd", 1), 1), ({"a": 1, "b": 3}, 3)],
)
def test_auto_widens_only_within_a_node_that_is_up(project, rooms, width):
    text = "{method: toy.py:train, resources: {workers: auto}}"
    assert shapes(dispatcher_of(project, text, 16, rooms)) == [(1, width)]


def test_nodes_beyond_those_declared_are_used(project):
    dispatcher = dispatcher_of(project, "{method: toy.py:train, seeds: 4}", 1, {"a": 1})
    assert len(shapes(dispatcher)) == 1
    dispatcher.rooms["b"] = 2
    assert len(shapes(dispatcher)) == 2


@pytest.mark.parametrize(
    ("node_lost", "progress", "tries"), [(True, True, 9), (True, False, 4), (False, True, 4)]
)
def test_only_a_node_lost_after_progress_is_not_a_death(project, node_lost, progress, tries):
    dispatcher, tried = dispatcher_of(project, "method: toy.py:train", 1, {"stays": 1}), 0
    while tried < 9 and (task := dispatcher.next_task("task")):
        tried += 1
        dispatcher.placed("task", [f"spot {tried}" if node_lost else "stays"])
        if progress:
            write_checkpoint(Store("runs"), task.packs[0][0].key, b"." * tried)
        dispatcher.worker_died("task")
    assert tried == tries
