"""Searches that cells share, and searches with several objectives."""

import pytest
from ruamel.yaml import YAML

from engine.api.best import best_spec
from engine.method import InputError
from engine.plan.summary import count
from engine.tables import render
from engine.tables.figures import drawings
from engine.tables.report import Report
from engine.tables.studies import study_of
from tests.tables.made_up import made_up, plan_for

SPACE = "search:\n  space: {size: [1, 2, 3]}\n"
VARIANTS = "variants: {Full: {}, Less: {gain: 2}, Fixed: {gain: 1, size: 3}}\n"


def peaked(config, seed, progress):
    """The best size is one more than gain and rate together."""
    score = -((config["size"] - 1 - config["gain"] - config["rate"]) ** 2)
    return {"val_score": score, "test_score": score}


def chosen(snapshot):
    return [snapshot.results[cell.keys[0]].config["size"] for cell in snapshot.sweep.cells]


def text_of(snapshot):
    return " ".join(render(snapshot, "text", None).split())


def test_tune_on_gives_the_other_variants_its_values(tmp_path):
    spec = f"{VARIANTS}grid: {{rate: [0, 1]}}\n{SPACE}  tune_on: {{variant: Full}}"
    snapshot, store = made_up(tmp_path, spec, peaked)
    assert chosen(snapshot) == [1, 2, 1, 2, 3, 3]
    assert len(snapshot.sweep.trials) == 2 * 3 + 6
    assert "Less: size not tuned here, but taken from the search on Full." in text_of(snapshot)
    (final := tmp_path / "final.yaml").write_text(best_spec(snapshot, store, (), None, None, final))
    assert count(plan_for(tmp_path, final)[0]).left == 0


def test_where_trains_the_search_that_a_variant_depends_on(tmp_path):
    spec = f"{VARIANTS}{SPACE}  tune_on: {{variant: Full}}"
    snapshot, _ = made_up(tmp_path, spec, peaked, where=["variant=Less"])
    full, less, _ = snapshot.sweep.cells
    assert less.params == {"size": 1} and less.keys[0] in snapshot.results
    assert len(snapshot.results) == 4 and full.keys[0] not in snapshot.results


@pytest.mark.parametrize("pruner", ["none", "median"])
def test_mean_over_picks_one_config_for_all_folds(tmp_path, pruner):
    spec = f"grid: {{rate: [0, 1, 2]}}\n{SPACE}  mean_over: [rate]\n  pruner: {pruner}\n  seeds: 2"
    assert count(plan_for(tmp_path, spec)[0]).trials <= 20 * 6 + 3
    snapshot, _ = made_up(tmp_path, spec + "\nreport: {averages: {rate: {CV: all}}}", peaked)
    assert chosen(snapshot) == [2, 2, 2] and len(snapshot.sweep.trials) == 3 * 3 * 2 + 3
    search = snapshot.sweep.cells[1].search
    assert search.suggestions[search.winner].value == pytest.approx(-2 / 3)
    assert {snapshot.results[k].config["rate"] for s in search.suggestions for k in s.keys} == {1}
    assert "CV -0.667" in text_of(snapshot) and "by its mean over rate" in text_of(snapshot)


def test_a_suggestion_that_fails_in_one_fold_never_wins(tmp_path):
    def fate(config, seed):
        return "failed" if (config["size"], config["rate"]) == (2, 2) else None

    spec = f"grid: {{rate: [0, 1, 2]}}\n{SPACE}  mean_over: rate"
    assert set(chosen(made_up(tmp_path, spec, peaked, fate)[0])) in ({1}, {3})


FRONT = """search:
  space: {size: [1, 2, 3, 4, 5, 6]}
  objectives: {val_score: maximize, latency: minimize}
  startup: 2
  batch: 1
"""


def costly(config, seed, progress):
    score, latency = {1: (5, 1), 2: (7, 2), 3: (6, 3), 4: (9, 5), 5: (9, 4), 6: (3, 9)}[
        config["size"]
    ]
    return {"val_score": score, "test_score": score, "latency": latency}


def test_several_objectives_give_a_front(tmp_path):
    snapshot, store = made_up(tmp_path, FRONT, costly)
    (cell,) = snapshot.sweep.cells
    assert [cell.search.suggestions[n].params["size"] for n in cell.search.front] == [5, 2, 1]
    assert sorted(cell.search.front) == [trial.number for trial in study_of(cell).best_trials]
    assert chosen(snapshot) == [5]
    assert "{size: 2}: val_score 7, latency 2" in best_spec(snapshot, store, (), None, None, None)

    file = tmp_path / "front.yaml"
    file.write_text(best_spec(snapshot, store, (), None, None, file, front=True))
    assert [p.recipe.settings["size"] for p in plan_for(tmp_path, file)[0].cells] == [5, 2, 1]
    assert "search" not in YAML().load(file)
    (drawing,) = [d for d in drawings(Report(snapshot), store, []) if d.name.startswith("pareto")]
    front, _, ring = drawing.draw().axes[0].lines
    assert (front.get_xydata().tolist(), ring.get_xydata().tolist()) == (
        [[4, 9], [2, 7], [1, 5]],
        [[4, 9]],
    )


def test_an_objective_that_is_never_reported_stops_the_sweep(tmp_path):
    with pytest.raises(InputError, match="latency"):
        made_up(tmp_path, FRONT, peaked)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("tune_on: {variant: Ful}", "matches no cell. variant takes: Full, Less, Fixed"),
        ("tune_on: {variant: Fixed}", "Full would take size from Fixed, which does not search"),
        ("tune_on: {fold: 0}", "no axis 'fold'"),
        ("tune_on: Full", "should be a mapping"),
        ("mean_over: [fold]", "no axis 'fold'"),
        ("objectives: {val_score: maximize}", "two or more"),
        ("objectives: {val_score: max, a: minimize}", "maximize"),
        ("objectives: {val_score: maximize, test_score: maximize}", "test_score is test data"),
        ("objectives: {val_score: maximize, a: minimize}\n  pruner: median", "one objective"),
    ],
)
def test_mistakes_name_their_line(tmp_path, lines, message):
    with pytest.raises(InputError, match=rf"spec.yaml:\d.*{message}"):
        plan_for(tmp_path, f"{VARIANTS}{SPACE}  {lines}")
