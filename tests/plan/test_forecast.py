"""The time that a running sweep is said to have left."""

import pytest

from engine.schedule.forecast import Forecast
from engine.schedule.queue import Task
from engine.schedule.timings import Timings
from tests.driver import plan_of
from tests.tables.made_up import result_of

ROUNDS = """
method: pl
config: {data.format: synthetic, backbone: test_resnet, pretrained: false}
"""


@pytest.fixture
def sweep(project):
    """Plans it. `finish` ends the first ready trial, or only gives it out if it has no seconds."""

    def start(text):
        plan = plan_of(project.write("spec.yaml", ROUNDS + text))
        forecast, ready = Forecast(plan, Timings()), []

        def finish(seconds=None, rounds=None, overhead=0):
            ready.extend(plan.ledger.take_ready())
            trial = next(t for t in ready if rounds in (None, t.recipe.steps - 1))
            ready.remove(trial)
            if seconds is not None:
                result = result_of(trial, {}, seconds)
                result.work = trial.recipe.work()
                forecast.observe([result], seconds + overhead)
                plan.settle(trial.key, result)
            return Task([[trial]])

        return forecast, finish

    return start


def test_quick_initial_models_say_nothing_of_the_rounds_after_them(sweep):
    forecast, finish = sweep("seeds: 3")
    for _ in range(3):
        finish(7, rounds=0)
        assert forecast.seconds_left([], 1) is None
    finish(2700)
    assert forecast.seconds_left([], 1) == pytest.approx(5400)
    running = [(finish(), 700), (finish(), 2000)]
    assert forecast.seconds_left(running, 2) == pytest.approx(2000)
    assert forecast.seconds_left([(task, 2730) for task, _ in running], 2) is None


def test_rounds_count_by_how_much_they_select(sweep):
    forecast, finish = sweep("grid: {expansion_rate: [0.1, 0.5], rounds: [2]}")
    finish(5, rounds=0)
    finish(450)  # 0.05 + 0.15 + 0.25 of the samples, against 0.05 + 0.55 + 1.05
    assert forecast.seconds_left([], 1) == pytest.approx(1650)


def test_what_a_trial_costs_beside_its_training_counts(sweep):
    forecast, finish = sweep("grid: {rounds: [0]}\nseeds: 11")
    finish(0.1, overhead=0.9)
    assert forecast.seconds_left([], 2) == pytest.approx(5)


def test_a_pack_that_is_just_overdue_has_no_time_left(project):
    plan = plan_of(project.write("spec.yaml", "{method: standard, seeds: 3}"))
    first, *others = plan.ledger.take_ready()
    forecast = Forecast(plan, Timings())
    forecast.observe([result := result_of(first, {}, 2)], 2)
    plan.settle(first.key, result)
    assert forecast.seconds_left([(Task([others]), 5)], 1) == 0
