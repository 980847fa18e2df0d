"""A search's compute as recorded, against the steps that its trials really trained."""

from itertools import accumulate

import pytest

from tests.driver import drive, journal
from tests.plan.test_budget import racing


def trained(project):
    """The epoch of each step of a search trial, in order."""
    return [int(epoch) for seed, _, epoch in journal(project, "step") if int(seed) >= 10**6]


@pytest.mark.slow
@pytest.mark.parametrize("epochs", [7, 25])
def test_a_budget_counts_all_that_paused_before_each_full_training_ended(project, epochs):
    spec = racing(project, {"budget": 6}, config={"epochs": epochs})
    (cell,) = drive(spec).snapshot.sweep.cells
    steps = trained(project)
    ends = [count / epochs for count, epoch in enumerate(steps, 1) if epoch == epochs - 1]
    pairs = zip(cell.spent, cell.search.suggestions, strict=True)
    assert sorted(spent for spent, s in pairs if s.state == "complete") == pytest.approx(ends)
    assert max(cell.spent) == pytest.approx(len(steps) / epochs) and len(ends) > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "search, more",
    [
        ({"pruner": "median"}, {"config": {"epochs": 7}}),
        ({"pruner": "hyperband"}, {"config": {"epochs": 33}}),
        ({"pruner": "median", "seeds": 2}, {"config": {"epochs": 7}}),
        ({"pruner": "median", "mean_over": ["fold"]}, {"grid": {"fold": [0, 1]}}),
        ({"budget": 3, "seeds": 2}, {}),
    ],
)
def test_pruned_suggestions_count_for_their_steps(project, search, more):
    search = search if "budget" in search else search | {"trials": 12}
    cells = drive(racing(project, search, **more)).snapshot.sweep.cells
    epochs = more.get("config", {}).get("epochs", 25)
    assert any(s.state == "pruned" for s in cells[0].search.suggestions)
    assert sum(max(c.spent) for c in cells) == pytest.approx(len(trained(project)) / epochs)


def test_without_a_declared_length_finished_trials_say_what_a_full_training_is(project):
    snapshot = drive(racing(project, {"trials": 12, "pruner": "median"}, length=None)).snapshot
    (cell,), results = snapshot.sweep.cells, snapshot.pruned | snapshot.results
    steps = [results[s.keys[0]].steps for s in cell.search.suggestions]
    assert cell.spent == pytest.approx([n / max(steps) for n in accumulate(steps)])
    assert cell.spent[-1] < 12


@pytest.mark.slow
@pytest.mark.parametrize("search", [{"budget": 4}, {"trials": 9, "pruner": "median", "seeds": 2}])
def test_what_the_store_held_changes_no_count(project, search):
    spec = racing(project, search)
    (first,) = drive(spec).snapshot.sweep.cells
    steps = len(trained(project))
    (again,) = drive(spec).snapshot.sweep.cells
    assert again.spent == first.spent and len(trained(project)) == steps


def test_a_cell_that_takes_another_search_spends_nothing(project):
    spec = racing(project, {"trials": 3, "tune_on": {"fold": 0}}, grid={"fold": [0, 1]})
    assert [cell.spent for cell in drive(spec).snapshot.sweep.cells] == [[1, 2, 3], None]
