"""A budgeted search's stops, on curves that are given and not trained."""

from fractions import Fraction
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.search.curves import STEPS, Task
from benchmarks.search.ours import by_engine
from engine.plan.search import waves
from engine.plan.search.nearby import likeness
from engine.plan.search.standings import WHOLE, Standings, stops_of
from engine.store import Store
from engine.store.draws import read_draws
from tests.driver import drive
from tests.plan.test_budget import racing

DEFAULTS = np.array([0.5, 0.5])


@settings(max_examples=200)
@given(
    st.integers(1, 300), st.integers(1, 13), st.lists(st.floats(0.15, 1), min_size=3), st.integers()
)
def test_waves_keep_to_the_budget_and_train_one_to_the_end(steps, budget, shares, seed):
    standings = Standings(stops_of(steps))
    keeps = {stop: shares[index] for stop, index in standings.stops.items()}

    def train(some):
        for until, numbers in some:
            assert Fraction(until * steps).denominator == 1
            for number in numbers:
                assert standings.reached(number) < until
                standings.spent += until - standings.reached(number)
                for stop in (stop for stop in (*keeps, WHOLE) if stop <= until):
                    standings.values.setdefault(number, {}).setdefault(stop, draws.random())

    draws = Random(seed)
    for end in waves.cycle_ends(budget):
        while (start := waves.starts(standings, keeps, end))[1] > 0:
            train([(start[0], range(n := len(standings.values), n + start[1]))])
            train(waves.defaults(standings, end))
            train(waves.promotions(standings, keeps, end))
        train(waves.finals(standings, end))
        train(waves.retries(standings))
        assert standings.order_at(WHOLE)
        assert standings.spent <= end <= budget


def test_a_later_stop_reorders_only_those_that_came_so_far():
    half = Fraction(1, 2)
    standings = Standings({half: 0})
    standings.values = {0: {half: 1, WHOLE: 9}, 1: {half: 2}, 2: {half: 3, WHOLE: 8}, 3: {half: 4}}
    assert standings.ranking() == [2, 1, 0, 3]


def task(early):
    """Until the 20th step, its loss is `early` of the last."""

    def curve(point):
        last = ((point - 0.3) ** 2).sum()
        return np.where(np.arange(STEPS) < 20, 10 + early(point, last), last)

    return Task(curve, np.zeros((1, 2)), np.zeros(1))


@pytest.mark.slow
def test_where_early_steps_mislead_it_trains_more_to_the_end():
    telling, misleading = task(lambda _, last: last), task(lambda _, last: -last)
    counts = [
        [len(by_engine([one], 24, DEFAULTS, seed)[0]) for seed in range(3)]
        for one in (telling, misleading)
    ]
    assert 1.5 * sum(counts[0]) < sum(counts[1])


@pytest.mark.parametrize("budget", [3, 4])
def test_defaults_that_start_worst_and_end_best_win(budget):
    best = np.array([0.3, 0.3])
    (trace,) = by_engine([task(lambda _, last: -last)], budget, best, 0)
    assert min(loss for _, loss in trace) == 0


def test_another_cell_counts_as_far_as_it_has_proved_alike():
    ranking = [{"x": number / 90} for number in range(90)]
    assert likeness(ranking, {"x": 0}) == likeness([], {"x": 1}) == 1
    assert likeness(ranking, {"x": 1}) == pytest.approx(0.1)


@pytest.mark.slow
def test_a_search_starts_from_what_earlier_ones_found_of_its_stops(project):
    def first_keeps(store, *sets):
        (cell,) = drive(spec, store, sets=sets).snapshot.sweep.cells
        return next(iter(read_draws(Store(store), cell.search.draws).keeps.values()))

    spec = racing(project, {"budget": 4}, config={"epochs": 10})
    alone = first_keeps("runs")
    assert first_keeps("runs", "name=later", "config.best_x=0.1")[1] < alone[1]
    assert first_keeps("runs") == alone
