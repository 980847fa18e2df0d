import math
from pathlib import Path
from statistics import median
from unittest.mock import patch

import pytest

from engine.method import InputError
from engine.plan.summary import count
from engine.tables.studies import study_of
from tests.driver import drive, journal, plan_of, with_toy


def searching(project, space, search="", more="", method="train"):
    text = f"method: toy.py:{method}\nsearch: {{space: {space}, {search}}}\n{more}"
    return with_toy(project, text)


X = "{x: {low: 0, high: 1}}"


@pytest.mark.slow
def test_each_cell_finds_its_own_validation_optimum_and_not_the_test_one(project):
    spec = searching(project, X, "trials: 25", "grid: {best_x: [0.05, 0.2, 0.35, 0.7, 0.85, 0.97]}")
    for cell in drive(spec).snapshot.sweep.cells:
        assert cell.params["x"] == pytest.approx(cell.grid["best_x"], abs=0.07)


@pytest.mark.slow
def test_tpe_beats_random_on_three_parameters(project):
    space = "{x: {low: 0, high: 1}, y: {low: -1, high: 2}, z: {low: -2, high: 1}}"
    grid = f"grid: {{best_x: {[i / 10 + 0.05 for i in range(10)]}}}"

    def best(sampler):
        spec = searching(project, space, f"trials: 40, sampler: {sampler}", grid)
        searches = [cell.search for cell in drive(spec).snapshot.sweep.cells]
        return median(search.suggestions[search.winner].value for search in searches)

    assert best("tpe") > best("random")


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "pruner: median", "pruner: hyperband, seeds: 2"])
def test_a_study_does_not_depend_on_timing_or_interruptions(project, options):
    more = "config: {epochs: 10}\ngrid: {best_x: [0.2, 0.9]}"
    spec = searching(project, X, f"trials: 14, {options}", more)
    alone = drive(spec, "one").suggestions()
    assert drive(spec, "five", slots=5).suggestions() == alone
    assert drive(spec, "stopped", slots=3, stop_after=5).counts.left
    assert drive(spec, "stopped", slots=2).suggestions() == alone
    again = drive(spec, "stopped")
    assert (again.counts.trained, again.suggestions()) == (0, alone)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["qmc", "gp", "nsgaii", "nsgaiii"])
def test_other_samplers_give_the_same_study_twice(project, sampler):
    spec = searching(project, X, f"trials: 7, batch: 2, sampler: {sampler}")
    first = drive(spec).suggestions()
    assert len({params["x"] for params, _, _ in first["toy.py:train"]}) == 7
    assert drive(spec, "other", slots=2).suggestions() == first


def test_a_finite_space_ends_when_every_distinct_config_is_tried(project):
    space = "{momentum: {low: 0.05, high: 0.25, step: 0.1}, "
    space += "optimizer: [adam, sgd], layers: [[1], [2, 2]]}"
    driven = drive(searching(project, space, "trials: 50"))
    tried = [params for params, _, _ in driven.suggestions()["toy.py:train"]]
    optimizers = [
        {"optimizer": "adam"},
        *({"momentum": m, "optimizer": "sgd"} for m in (0.05, 0.15, 0.25)),
    ]
    expected = [o | {"layers": layers} for o in optimizers for layers in ([1], [2, 2])]
    assert sorted(tried, key=repr) == sorted(expected, key=repr)
    assert driven.counts.trained == len(journal(project)) == 9
    assert len(study_of(driven.snapshot.sweep.cells[0]).trials) == 8


def test_ranges_keep_to_their_type_and_scale(project):
    space = "{width: {low: 2, high: 200, log: true}, y: {low: 1e-6, high: 1, log: true}}"
    suggestions = drive(searching(project, space, "trials: 30, sampler: random")).suggestions()
    tried = [params for params, _, _ in suggestions["toy.py:train"]]
    assert all(type(p["width"]) is int and 2 <= p["width"] <= 200 for p in tried)
    assert 1e-5 < median(p["y"] for p in tried) < 1e-1


def test_a_larger_budget_or_another_space_reuses_what_recurs(project):
    before = drive(searching(project, X, "trials: 6", "seeds: 2")).snapshot.sweep.cells[0]
    raised = drive(searching(project, X, "trials: 10", "seeds: 2"))
    after = raised.snapshot.sweep.cells[0]
    assert after.search.suggestions[:6] == before.search.suggestions
    assert raised.counts.trained == 4 + 2 * (after.params != before.params)
    drive(searching(project, "{x: [0.1, 0.5]}"))
    assert drive(searching(project, "{x: [0.5, 0.9, 0.1]}")).counts.trained == 1


def test_suggestions_share_upstream_trials_and_packs(project):
    spec = searching(project, "{boost: {low: 0, high: 1}}", "trials: 6", "seeds: 2", "student")
    assert count(plan_of(spec)).trials == 11
    assert drive(spec).counts.trials == 11
    teachers = [seed for method, _, seed, *_ in journal(project) if method == "train"]
    assert teachers == ["1000000", "0", "1"]
    drive(searching(project, X, "trials: 4", "config: {stack: true}\ngrid: {best_x: [0, 0.5, 1]}"))
    assert journal(project, "pack")[0] == ["12"]


def test_search_config_applies_to_search_trials_only(project):
    spec = searching(
        project, X, "trials: 2, seeds: 2, config: {epochs: 1}", "config: {stateful: true}"
    )
    results = drive(spec).snapshot.results.values()
    assert sorted((r.seed, r.steps, "weights" in r.files) for r in results) == [
        (0, 3, True), *[(1_000_000, 1, False)] * 2, *[(1_000_001, 1, False)] * 2,
    ]  # fmt: skip


def test_a_search_trial_is_retrained_if_its_weights_come_to_be_needed(project):
    drive(searching(project, "{x: [0.5, 0.6]}", more="config: {stateful: true}"))
    more = "config: {stateful: true, needs_weights: true}"
    driven = drive(searching(project, "{boost: [0, 1]}", more=more, method="student"))
    assert (driven.counts.failed, driven.counts.trained) == (0, 4)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["raise", "nan"])
def test_a_failed_suggestion_never_wins_and_a_failed_cell_stops_no_other(project, fault):
    Path("broken").touch()
    more = f"config: {{fault: {fault}, best_x: 0.9}}\ngrid: {{fault_above: [-1, 0.6]}}"
    driven = drive(searching(project, X, "trials: 10", more))
    hopeless, other = driven.snapshot.sweep.cells
    assert (hopeless.search.finished, hopeless.params, hopeless.keys) == (True, None, None)
    assert "failed" in {s.state for s in other.search.suggestions}
    assert other.params["x"] <= 0.6
    assert other.keys[0] in driven.snapshot.results


@pytest.mark.parametrize("select", ["last", "best_val"])
def test_an_objective_that_is_never_reported_stops_the_sweep(project, select):
    spec = searching(project, X, more=f"maximize: val_acc\nconfig: {{select: {select}}}")
    with pytest.raises(InputError, match=r"never reports. It reports: val_score, test_score"):
        drive(spec)
    assert len(journal(project)) == 1


def test_a_reid_search_needs_validation_identities(project):
    spec = project.write("s.yaml", "{method: spue_net, search: {space: {alpha: [0.1, 0.2]}}}")
    with pytest.raises(InputError, match="val_identities"):
        plan_of(spec)
    assert plan_of(spec, sets=["search.config.data.val_identities=10"]).cells[0].study


PRUNED = "trials: 16, sampler: random, pruner: median"


def test_a_pruned_trial_is_never_taken_for_a_finished_one(project):
    more = "config: {epochs: 20, stack: true}"
    driven = drive(searching(project, X, PRUNED, more))
    pruned = driven.snapshot.pruned
    assert len(pruned) == driven.counts.pruned > 0
    assert all(result.steps < 20 for result in pruned.values())
    states = [trial.state.name for trial in study_of(driven.snapshot.sweep.cells[0]).trials]
    assert states.count("PRUNED") == len(pruned)

    whole = drive(searching(project, X, "trials: 16, sampler: random", more))
    assert whole.counts.trained == len(pruned)
    assert all(whole.snapshot.results[key].steps == 20 for key in pruned)
    assert drive(searching(project, X, PRUNED, more)).suggestions() == driven.suggestions()


def test_an_upstream_trial_that_is_needed_is_not_pruned(project):
    variants = "variants: {Teacher: {}, Student: {method: toy.py:student}}\nconfig: {epochs: 20}"
    driven = drive(searching(project, X, PRUNED, variants), slots=3)
    teachers = {need for trial in driven.snapshot.sweep.trials.values() for need in trial.needs}
    assert {driven.snapshot.results[key].steps for key in teachers} == {20}
    assert driven.snapshot.pruned


def test_pruning_compares_equal_fractions_of_training(project):
    """The toy's score follows the fraction done, so by raw steps every longer run would lose."""
    space = "{epochs: [20, 40, 60, 80, 100, 120, 140, 160, 180, 200]}"
    driven = drive(
        searching(project, space, "trials: 10, batch: 1, sampler: random, pruner: median")
    )
    for suggestion in driven.snapshot.sweep.cells[0].search.suggestions:
        for mark, value in suggestion.intermediate.items():
            assert value == pytest.approx(mark / 20, abs=0.002)
        assert suggestion.intermediate


def test_the_first_suggestions_fill_each_range_and_follow_the_seed(project):
    space = "{x: {low: 0, high: 1}, y: {low: 1e-5, high: 1, log: true}}"

    def first(search):
        tried = drive(searching(project, space, search)).suggestions()["toy.py:train"]
        assert sorted(int(5 * params["x"]) for params, _, _ in tried) == [0, 1, 2, 3, 4]
        assert sorted(int(-math.log10(params["y"])) for params, _, _ in tried) == [0, 1, 2, 3, 4]
        return tried

    assert first("trials: 5") == first("trials: 5, seed: 0") != first("trials: 5, seed: 1")


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "sampler: qmc", "sampler: nsgaii", "pruner: median"])
def test_stored_draws_are_not_drawn_again_and_more_follow_as_if_they_were(project, options):
    whole = drive(searching(project, X, f"trials: 16, {options}"), "whole").suggestions()
    drive(spec := searching(project, X, f"trials: 12, {options}"))
    with patch("engine.plan.search.series.draw", side_effect=AssertionError):
        assert plan_of(spec).cells[0].study.finished
    assert drive(searching(project, X, f"trials: 16, {options}")).suggestions() == whole


def test_a_study_keeps_its_suggestions_when_optuna_comes_to_draw_others(project):
    before = drive(searching(project, X, "trials: 7")).suggestions()["toy.py:train"]
    with patch("engine.plan.search.series.seed_of", return_value=5):
        after = drive(searching(project, X, "trials: 9")).suggestions()["toy.py:train"]
    assert (after[:7], len(after)) == (before, 9)
