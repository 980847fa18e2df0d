"""The estimate, the probe and `resources.max_gpu_hours`. Trials' times are given, not measured."""

from collections import Counter
from types import SimpleNamespace

import pytest

from engine.driver import probe
from engine.driver.costing import cost_of
from engine.driver.watcher import Watcher
from engine.plan.recipes import Recipes
from engine.plan.summary import count
from engine.schedule.allowance import Allowance, stop_notice
from engine.schedule.capacity import Capacity
from engine.schedule.cost import work_left, write_pace
from engine.schedule.dispatch import Dispatcher
from engine.store import Failure
from engine.store.claims import driving
from engine.worker.task import Context
from tests.tables.made_up import made_up, plan_for, result_of

TWO = 'variants: {A: {}, B: {method: "made.py:student"}}\n'
SEARCH = "search: {space: {lr: {low: 0.1, high: 0.9}}, trials: 7}\n"


def cost(folder, spec, with_probe=False):
    return cost_of(*plan_for(folder, spec), not with_probe, with_probe, Watcher())[0]


def test_cost_is_unknown_until_a_like_trial_is_stored(tmp_path):
    assert str(cost(tmp_path, TWO)).startswith("Cost: unknown")
    made_up(tmp_path, TWO)
    assert cost(tmp_path, TWO) is None
    more = cost(tmp_path, TWO + "seeds: 5")
    assert (more.device_seconds, more.wall_seconds, more.known) == (16, 16, True)
    assert str(more) == "Cost: about 0.0044 device-hours (cpu), 16 s on 1 worker"
    assert cost(tmp_path, TWO + "name: other\nconfig: {lr: 0.5, epochs: 12}").device_seconds == 12
    wider = cost(tmp_path, TWO + "grid: {size: [1, 2]}\nseeds: [1]")
    assert (wider.timed, wider.untimed) == (2, 2) and "unknown for 2 trials" in str(wider)


def test_wall_time_uses_the_last_sweeps_workers_and_overhead(tmp_path):
    made_up(tmp_path, TWO)
    plan, store = plan_for(tmp_path, TWO)
    plan.ledger.trained.update(plan.ledger.results)
    write_pace(store, plan, True, slots=8, seconds=30)  # 4 s of which the chain of two took
    assert cost(tmp_path, TWO + "seeds: 2").wall_seconds == 26 + 4
    assert cost(tmp_path, TWO + "seeds: 41").wall_seconds == 26 + 160 / 8


def test_searches_count_the_trials_that_they_have_yet_to_ask_for(tmp_path):
    plan, _ = plan_for(tmp_path, SEARCH + "seeds: 3\ngrid: {size: [1, 2]}")
    assert sum(work_left(plan).values()) == count(plan).left == 2 * (7 + 3)


def test_a_probe_extrapolates_from_few_epochs_and_stores_nothing(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    clock.monotonic = lambda: clock.now

    def train(method, configs, runs):
        clock.now += 5
        for _ in range(configs[0].epochs):
            clock.now += 0.25 + 0.25 * len(runs[0].inputs)
            runs[0].report({"val_score": 1})

    def in_this_process(trial, context, gpu):
        recipes = Recipes(tmp_path, {})
        recipe = recipes.make(recipes.method(trial.reference), trial.values, trial.objective)
        return probe.Probe(recipes, context.gpus).timing(recipe)

    monkeypatch.setattr(probe, "time", clock)
    monkeypatch.setattr(probe, "call_method", train)
    monkeypatch.setattr("engine.driver.probe.probe_here", in_this_process)
    found = cost(tmp_path, TWO + "config: {epochs: 1000}\nseeds: 2", with_probe=True)
    assert found.device_seconds == pytest.approx(2 * (255 + 505)) and clock.now < 100
    assert not (tmp_path / "runs").exists()


def test_a_probe_allows_for_steps_that_grow_and_not_for_noise():
    rounds = [10 + 3 * number for number in range(20)]
    assert probe.seconds_to_come(rounds[:4], 16) == pytest.approx(sum(rounds[4:]))
    assert probe.seconds_to_come([10, 9, 12, 11], 1000) == 10_500
    assert probe.seconds_to_come([13, 12, 11, 10], 1000) == 11_500


def test_a_method_that_raises_leaves_the_cost_unknown(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("engine.driver.context.loaded_libraries", list)  # a new process, no torch
    assert not cost(tmp_path, TWO, with_probe=True).timed
    assert "gave no timing" in capsys.readouterr().err


def seeds_trained(folder, spec, hours, fails=lambda trial: False):
    """Every trial takes an hour, and three run at once."""
    plan, store = plan_for(folder, spec + f"resources: {{max_gpu_hours: {hours}}}")
    store.create()
    with driving(store, "spec") as claims:
        context = Context(store, folder, 1e9, [], [])
        dispatcher = Dispatcher(plan, context, Capacity(3, 1, 1), claims, lambda *_: None)
        names = map(str, range(10_000))
        while not dispatcher.finished:
            while dispatcher.next_task(next(names)):
                pass
            name, work = next(iter(dispatcher.running.items()))
            outcomes = {
                trial.key: Failure(reason="no", failed_at=0)
                if fails(trial)
                else result_of(trial, {"val_score": trial.recipe.config.lr}, 3600, gpus=1)
                for trial in work.trials
            }
            dispatcher.settle(name, outcomes)
    return Counter(result.seed for result in plan.ledger.results.values()), plan


@pytest.mark.parametrize(("hours", "whole"), [(4, 1), (7.9, 1), (8, 2), (15, 3), (20, 5)])
def test_the_limit_leaves_whole_tables_of_fewer_seeds(tmp_path, hours, whole):
    seeds, plan = seeds_trained(tmp_path, TWO + "grid: {size: [1, 2]}\nseeds: 5\n", hours)
    assert seeds == dict.fromkeys(range(whole), 4)
    assert count(plan).left == 4 * (5 - whole)
    assert stop_notice(plan) is None if whole == 5 else f"{whole} of 5 seeds" in stop_notice(plan)


def test_the_limit_holds_even_within_the_first_seed(tmp_path):
    seeds, plan = seeds_trained(tmp_path, f"grid: {{size: {list(range(1, 30))}}}\nseeds: 2\n", 5)
    assert seeds == {0: 8}  # the sixth broke the limit, while two more were running
    assert "0 of 2 seeds" in stop_notice(plan)


def test_searches_are_paid_for_first(tmp_path, monkeypatch):
    monkeypatch.setattr("engine.plan.reuse.read_curve", lambda store, result: [result.metrics])
    seeds, _ = seeds_trained(tmp_path, SEARCH + "seeds: 5\n", 9.5)
    assert seeds == {1_000_000: 7, 0: 1, 1: 1}


def test_a_cell_that_always_fails_does_not_hold_the_others_back(tmp_path):
    spec = "grid: {size: [1, 2]}\nseeds: 4\n"
    seeds, _ = seeds_trained(tmp_path, spec, 3.5, lambda trial: trial.recipe.config.size == 2)
    assert seeds == {0: 1, 1: 1, 2: 1}


def test_nothing_is_launched_if_the_next_seed_would_not_fit(tmp_path):
    made_up(tmp_path, TWO)
    for seconds, allowed in ((3, False), (5, True)):
        spec = TWO + f"seeds: 3\nresources: {{max_gpu_hours: {seconds / 3600}}}"
        assert Allowance(*plan_for(tmp_path, spec)).allows_any() == allowed


@pytest.mark.slow
def test_a_real_sweep_stops_at_the_limit_with_exit_1(project):
    project.write(
        "mine.py",
        """
        import engine

        class Config(engine.Config):
            gain: float = 0

        def train(config: Config, run):
            run.report({"score": config.gain + run.seed})
        """,
    )
    spec = "method: mine.py:train\ngrid: {gain: [1, 2, 3]}\nseeds: 3\n"
    project.write("spec.yaml", spec + "resources: {max_gpu_hours: 1e-12}")
    result = project.sweep("spec.yaml", code=1)
    assert [row["n"] for row in result["table"]] == [1, 1, 1] and result["left"] == 6
    plan = project.sweep("spec.yaml", "--dry-run")
    assert plan["estimate"]["wall_seconds"] > 0 and plan["plan"][-1].startswith("Cost: about")
