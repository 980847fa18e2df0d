"""`search.budget` and `search.share`."""

import json
import shutil
from collections import Counter
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import engine
from engine.method import InputError
from engine.plan.search.waves import halving_waves
from engine.plan.summary import describe
from tests.conftest import ROOT
from tests.driver import drive, journal, plan_of, with_toy

UNIT = {"low": 0, "high": 1}
NEAR = {"best_x": [0.2, 0.22, 0.25]}


def racing(project, search, **more):
    shutil.copy(ROOT / "tests/stepping.py", project.folder)
    spec = {
        "method": "stepping.py:train",
        "length": {"key": "epochs"},
        "search": {"space": {"x": UNIT, "y": UNIT}, **search},
    }
    return project.write("spec.yaml", json.dumps(spec | more))


def searched_steps(project):
    """By cell. It empties the journal."""
    steps = Counter(cell for seed, cell, _ in journal(project, "step") if int(seed) >= 10**6)
    Path("journal").unlink(missing_ok=True)
    return list(steps.values())


@given(st.integers(1, 500), st.integers(1, 40), st.integers(0, 20))
def test_waves_keep_to_the_budget_end_on_a_full_training_and_only_grow(steps, budget, more):
    waves = halving_waves(steps, budget)
    rungs = [0, *sorted({wave.rung for wave in waves})]
    cost = sum(wave.size * (wave.rung - rungs[rungs.index(wave.rung) - 1]) for wave in waves)
    assert budget - 2 < cost <= budget
    assert (waves[0].starts, waves[-1].rung, waves[-1].spent) == (True, 1, cost)
    assert all(Fraction(wave.rung * steps).denominator == 1 for wave in waves)
    if budget >= 3:
        assert halving_waves(steps, budget + more)[: len(waves)] == waves


def test_a_budget_starts_many_and_trains_no_step_twice(project):
    spec = racing(project, {"budget": 4}, config={"best_x": 0.2, "best_y": 0.9})
    driven = drive(spec)
    (cell,) = driven.snapshot.sweep.cells
    assert searched_steps(project) == [100]
    states = Counter(suggestion.state for suggestion in cell.search.suggestions)
    assert (states["complete"], states["pruned"]) == (2, cell.search.budget - 2)
    assert cell.search.budget > 25
    assert cell.params == pytest.approx({"x": 0.2, "y": 0.9}, abs=0.12)

    winner = cell.search.suggestions[cell.search.winner]
    settings = {"best_x": 0.2, "best_y": 0.9, **cell.params}
    straight = {"method": "stepping.py:train", "config": settings, "seeds": [10**6]}
    alone = drive(project.write("alone.yaml", json.dumps(straight)), "alone").snapshot
    assert [r.metrics for r in alone.results.values()] == [
        driven.snapshot.results[winner.keys[0]].metrics
    ]
    (study,) = engine.studies("spec", storage="runs", local=True).values()
    assert (study.best_params, len(study.trials)) == (cell.params, cell.search.budget)
    assert "in the steps of 4 full trainings" in " ".join(
        project.invoke("report", "spec").stdout.split()
    )


@pytest.mark.parametrize(
    "search",
    [
        {"budget": 3, "share": True},
        {"budget": 2, "share": True, "sampler": "tpe", "seeds": 2},
        {"trials": 7, "startup": 2, "batch": 3, "share": True},
    ],
)
def test_timing_interruptions_and_the_order_of_cells_change_nothing(project, search):
    spec = racing(project, search, grid=NEAR, config={"epochs": 6})
    alone = drive(spec, "one").suggestions()
    assert len(set(searched_steps(project))) == 1
    assert drive(spec, "stopped", slots=4, stop_after=7).counts.left
    shutil.rmtree("stopped/draws")  # as after a kill
    assert drive(spec, "stopped", slots=3).suggestions() == alone
    again = drive(spec, "stopped")
    assert (again.counts.trained, again.suggestions()) == (0, alone)
    spec = racing(project, search, grid={"best_x": NEAR["best_x"][::-1]}, config={"epochs": 6})
    assert drive(spec, "reversed", where=["best_x=0.22"]).suggestions() == alone


@pytest.mark.slow
def test_raising_the_budget_wastes_nothing(project):
    spec = racing(project, {"budget": 6, "share": True}, grid=NEAR, config={"epochs": 10})
    whole = drive(spec, "whole").suggestions()
    assert searched_steps(project) == [60] * 3
    drive(spec, sets=["search.budget=3"])
    assert drive(spec).suggestions() == whole
    assert searched_steps(project) == [60] * 3


def test_a_new_variant_changes_no_finished_cell_under_any_name(project):
    variants = {"A": {"best_x": 0.2}, "B": {"best_x": 0.3}}
    spec = racing(project, {"budget": 3, "share": True}, variants=variants, config={"epochs": 10})
    before = drive(spec).suggestions()
    searched_steps(project)
    more = {"New": {"best_x": 0.25}, **variants}
    after = drive(spec, sets=[f"variants={json.dumps(more)}"]).suggestions()
    assert searched_steps(project) == [30]
    assert {label: after[label] for label in before} == before
    assert drive(spec, "fresh", sets=[f"variants={json.dumps(more)}"]).suggestions() != after


@pytest.mark.slow
def test_sharing_starts_from_the_defaults_and_an_unlike_cell_finds_its_own_optimum(project):
    like = {f"like {n}": {"best_x": 0.1 + n / 100, "best_y": 0.1} for n in range(3)}
    variants = like | {"unlike": {"best_x": 0.9, "best_y": 0.85}}
    spec = racing(project, {"budget": 6, "share": True}, variants=variants, config={"y": 0.3})
    for cell in drive(spec).snapshot.sweep.cells:
        assert cell.search.suggestions[0].params == {"x": 0.5, "y": 0.3}
        best = {"x": cell.settings["best_x"], "y": cell.settings["best_y"]}
        assert cell.params == pytest.approx(best, abs=0.12)


def test_without_sharing_cells_that_behave_alike_get_one_winner(project):
    spec = racing(project, {"budget": 2}, grid={"late": [0, 1]}, config={"epochs": 6})
    one, other = drive(spec).suggestions().values()
    assert one == other


def test_folds_never_share(project):
    grid = {"fold": [0, 1], "best_x": [0.2, 0.3]}
    spec = racing(project, {"budget": 3, "share": True}, grid=grid, config={"epochs": 6})
    assert "Searches share along best_x, and not along fold" in describe(plan_of(spec))
    both = drive(spec).suggestions()
    one = drive(spec, "one", sets=["grid.fold=[1]"]).suggestions()
    assert one == {label: both[label] for label in one}


@pytest.mark.slow
def test_what_was_drawn_under_other_rules_is_not_taken_over(project):
    spec = racing(project, {"budget": 3, "share": True}, grid=NEAR, config={"epochs": 6})
    drive(spec)
    drive(spec, sets=["search.share=[variant]", "search.budget=2"])
    apart = {"sets": ["search.share=[variant]"]}
    assert drive(spec, **apart).suggestions() == drive(spec, "fresh", **apart).suggestions()


def test_a_budget_that_cannot_be_kept_is_not_passed_over(project):
    project.write("once.py", "def train(x=0.5, epochs=50):\n    return {'val': x}")
    project.write(
        "sparse.py",
        """
        def train(x=0.5, epochs=50):
            for epoch in range(1, epochs + 1):
                yield {"loss": 1} | ({} if epoch % 10 else {"val": x})
        """,
    )
    search = {"space": {"x": {"low": 0.0, "high": 1.0}}, "budget": 2}
    with pytest.raises(InputError, match="reported once in its 50"):
        drive(racing(project, search, method="once.py:train", maximize="val"))
    spec = racing(project, search, method="sparse.py:train", maximize="val")
    assert "Suggestions ran past their stops" in project.invoke("sweep", spec, "--inline").stderr


@pytest.mark.parametrize(
    ("more", "share", "along"),
    [
        ("grid: {data.path: [toy.py, spec.yaml]}", "true", []),
        ("grid: {setting: {fold_a: {y: 1}, fold_b: {y: 2}}}", "true", []),
        ("variants: {A: {data.size: 1}, B: {data.size: 2}}", "true", []),
        ("grid: {y: [1, 2]}\nreport: {replicates: y}", "true", []),
        ("grid: {y: [1, 2], z: [1, 2]}", "z", ["z"]),
        ("grid: {data.size: [1, 2]}", "[data.size]", ["data.size"]),
    ],
)
def test_what_may_change_the_rows_keeps_cells_apart(project, more, share, along):
    search = f"search: {{space: {{x: [0, 1]}}, share: {share}}}"
    spec = with_toy(project, f"method: toy.py:train\n{search}\n{more}")
    assert plan_of(spec).cells[0].study.protocol()["shared_along"] == along


def test_without_a_state_promising_suggestions_start_again_and_the_sweep_says_so(project):
    spec = racing(project, {"budget": 3}, config={"fault": "stateless"})
    stderr = project.invoke("sweep", spec, "--inline").stderr
    (steps,) = searched_steps(project)
    assert f"trained straight through, and repeated {steps - 75} steps" in " ".join(stderr.split())


def test_a_finished_search_stays_finished_although_training_again_gives_other_values(project):
    spec = racing(project, {"budget": 4}, config={"fault": "jitters"})
    first = drive(spec).suggestions()
    again = drive(spec)
    assert (again.counts.trained, again.suggestions()) == (0, first)


def test_a_suggestion_that_diverges_late_gives_way_to_the_next(project):
    spec = racing(project, {"budget": 3, "share": True}, config={"fault": "diverges"})
    search = drive(spec).snapshot.sweep.cells[0].search
    assert search.suggestions[0].state == "failed"  # the defaults, which lead until then
    assert search.suggestions[search.winner].state == "complete"


def test_a_small_space_ends_early_and_packs_pause_together(project):
    text = "method: toy.py:train\nconfig: {epochs: 30, stack: true, stateful: true}\n"
    spec = with_toy(project, text + "search: {space: {x: [0.1, 0.45, 0.7, 1]}, budget: 4}")
    assert drive(spec).snapshot.sweep.cells[0].params == {"x": 0.45}
    assert journal(project, "pack")[0] == ["4"]


@pytest.mark.parametrize(
    ("search", "more", "cause"),
    [
        ({"budget": 4}, {"length": None}, "as in `length: {key: epochs}`"),
        ({"budget": 4}, {"length": {"key": "epoch"}}, "no setting 'epoch'. Did you mean"),
        ({"budget": 4}, {"length": {"key": "late"}}, "must be a whole number of steps"),
        ({"budget": 4}, {"length": {"continues": True}}, "length needs `key:`"),
        ({"budget": 4, "trials": 4}, {}, "`trials` or `budget`, not both"),
        ({"budget": 0.5}, {}, "search.budget: 0.5 will not do"),
        ({"budget": True}, {}, "search.budget: true will not do"),
        ({"budget": 4, "pruner": "median"}, {}, "goes without a pruner"),
        ({"share": True, "sampler": "nsgaii"}, {}, "but not nsgaii"),
        ({"share": ["fould"]}, {"grid": {"fold": [0, 1]}}, "no axis 'fould'"),
        ({"share": "fold"}, {"grid": {"fold": [0, 1]}, "report": {"replicates": "fold"}}, "rows"),
    ],
)
def test_mistakes_are_named(project, search, more, cause):
    with pytest.raises(InputError, match=r"spec\.yaml") as refusal:
        plan_of(racing(project, search, **more))
    assert cause in str(refusal.value)


def test_an_overlay_may_give_trials_for_a_budget(project):
    spec = racing(project, {"budget": 4})
    assert plan_of(spec, sets=["search.trials=3"]).cells[0].study.protocol()["budget"] == 3
