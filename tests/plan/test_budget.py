"""`search.budget` and `search.share`."""

import json
import math
import shutil
from collections import Counter
from pathlib import Path

import pytest

import engine
from engine.method import InputError
from engine.plan.summary import describe
from engine.store import Store
from engine.store.sweeps import load_snapshot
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


def test_a_budget_starts_many_and_trains_no_step_twice(project):
    spec = racing(project, {"budget": 4}, config={"best_x": 0.2, "best_y": 0.9})
    driven = drive(spec)
    (cell,) = driven.snapshot.sweep.cells
    (steps,) = searched_steps(project)
    assert steps == sum(max(one.intermediate) for one in cell.search.suggestions) <= 100
    states = Counter(suggestion.state for suggestion in cell.search.suggestions)
    assert states["pruned"] > 10 > states["complete"] > 1
    assert math.dist(cell.params.values(), (0.2, 0.9)) < math.dist((0.5, 0.5), (0.2, 0.9)) / 2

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


@pytest.mark.slow
@pytest.mark.parametrize(
    "search",
    [
        {"budget": 4, "share": "best_x"},
        {"budget": 2, "share": "best_x", "sampler": "random", "seeds": 2},
        {"trials": 7, "startup": 2, "batch": 3, "share": "best_x"},
    ],
)
def test_timing_interruptions_and_the_order_of_cells_change_nothing(project, search):
    spec = racing(project, search, grid=NEAR, config={"epochs": 6})
    alone = drive(spec, "one").suggestions()
    assert drive(spec, "stopped", slots=4, stop_after=7).counts.left
    shutil.rmtree("stopped/draws")  # as after a kill
    assert drive(spec, "stopped", slots=3).suggestions() == alone
    again = drive(spec, "stopped")
    assert (again.counts.trained, again.suggestions()) == (0, alone)
    spec = racing(project, search, grid={"best_x": NEAR["best_x"][::-1]}, config={"epochs": 6})
    assert drive(spec, "reversed", where=["best_x=0.22"]).suggestions() == alone


@pytest.mark.slow
def test_raising_the_budget_wastes_nothing(project):
    spec = racing(project, {"budget": 6, "share": "best_x"}, grid=NEAR, config={"epochs": 10})
    whole = drive(spec, "whole").suggestions()
    steps = sorted(searched_steps(project))
    drive(spec, sets=["search.budget=3"])
    assert drive(spec).suggestions() == whole
    assert sorted(searched_steps(project)) == steps
    assert 40 < steps[0] <= steps[-1] <= 60


@pytest.mark.slow
def test_a_new_variant_changes_no_finished_cell_under_any_name(project):
    variants = {"A": {"best_x": 0.2}, "B": {"best_x": 0.3}}
    spec = racing(project, {"budget": 3}, variants=variants, config={"epochs": 10})
    before = drive(spec).suggestions()
    searched_steps(project)
    more = {"New": {"best_x": 0.25}, **variants}
    after = drive(spec, sets=[f"variants={json.dumps(more)}"]).suggestions()
    assert len(searched_steps(project)) == 1
    assert {label: after[label] for label in before} == before
    assert drive(spec, "fresh", sets=[f"variants={json.dumps(more)}"]).suggestions() != after


@pytest.mark.slow
def test_sharing_starts_from_the_defaults_and_an_unlike_cell_finds_its_own_optimum(project):
    like = {f"like {n}": {"best_x": 0.1 + n / 100, "best_y": 0.1} for n in range(3)}
    variants = like | {"unlike": {"best_x": 0.9, "best_y": 0.85}}
    spec = racing(project, {"budget": 6}, variants=variants, config={"y": 0.3})
    for cell in drive(spec).snapshot.sweep.cells:
        assert cell.search.suggestions[0].params == {"x": 0.5, "y": 0.3}
        best = {"x": cell.settings["best_x"], "y": cell.settings["best_y"]}
        assert cell.params == pytest.approx(best, abs=0.12)


def test_without_sharing_cells_that_behave_alike_get_one_winner(project):
    spec = racing(
        project, {"budget": 2, "share": False}, grid={"late": [0, 1]}, config={"epochs": 6}
    )
    one, other = drive(spec).suggestions().values()
    assert one == other


@pytest.mark.slow
def test_folds_never_share(project):
    cells = {"grid": {"fold": [0, 1]}, "variants": {"A": {"best_x": 0.2}, "B": {"best_x": 0.3}}}
    spec = racing(project, {"budget": 3}, **cells, config={"epochs": 6})
    assert "Searches share along variant, and not along fold" in describe(plan_of(spec))
    both = drive(spec).suggestions()
    one = drive(spec, "one", sets=["grid.fold=[1]"]).suggestions()
    assert one == {label: both[label] for label in one}


@pytest.mark.slow
def test_what_was_drawn_under_other_rules_is_not_taken_over(project):
    spec = racing(project, {"budget": 3, "share": "best_x"}, grid=NEAR, config={"epochs": 6})
    drive(spec)
    apart = {"sets": ["search.share=[variant]"]}
    assert drive(spec, **apart).suggestions() == drive(spec, "fresh", **apart).suggestions()


@pytest.mark.slow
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
    project.write("rare.py", "def train(x=0.5, epochs=12):\n    yield from [{'val': x}] * 3")
    with pytest.raises(InputError, match="reported 3 times in its 12"):
        drive(racing(project, search | {"budget": 4}, method="rare.py:train", maximize="val"))
    spec = racing(project, search, method="sparse.py:train", maximize="val")
    assert "Suggestions ran past their stops" in project.invoke("sweep", spec, "--inline").stderr


@pytest.mark.parametrize(
    ("more", "share", "along"),
    [
        ("grid: {data.path: [toy.py, spec.yaml]}", "true", []),
        ("grid: {setting: {fold_a: {y: 1}, fold_b: {y: 2}}}", "true", []),
        ("variants: {A: {data.size: 1}, B: {data.size: 2}}", "true", []),
        ("grid: {y: [1, 2]}\nvariants: {A: {z: 1}, B: {z: 2}}", "true", ["variant"]),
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
    stderr = " ".join(project.invoke("sweep", spec, "--inline").stderr.split())
    (steps,), (cell,) = searched_steps(project), load_snapshot(Store("runs"), "spec").sweep.cells
    repeated = steps - sum(max(one.intermediate) for one in cell.search.suggestions)
    assert repeated and f"trained straight through, and repeated {repeated} steps" in stderr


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
    assert journal(project, "pack")[0] == ["3"]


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
