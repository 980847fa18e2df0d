import pytest

from engine.method import InputError
from engine.schedule.capacity import Capacity, NodeType, capacity_of
from engine.schedule.queue import Queue
from engine.spec.resources import Resources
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
