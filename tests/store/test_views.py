"""What MLflow's views are made of. tests/tables/test_mlflow_pages.py opens them in a browser."""

import json
import shutil
from pathlib import Path

import pytest
from mlflow.entities import Metric

import engine
from engine.tracking.client import ClientWriter
from tests.driver import drive, with_toy
from tests.mirrored import client_of, runs_of, sync
from tests.tables.made_up import made_up

pytestmark = pytest.mark.usefixtures("database")

SEARCH = """
method: toy.py:train
config: {select: best_val}
variants: {A: {}, B: {z: 0.5}}
grid: {best_x: [0.1, 0.9]}
search: {space: {x: [0.1, 0.4, 0.9]}}
seeds: 2
report: {labels: {x: λ}}
"""


def views():
    """By name, the runs that each view lists, as MLflow filters and orders them."""
    client = client_of()
    experiment, found = client.get_experiment_by_name("spec"), {}
    for tag, text in experiment.tags.items():
        if tag.startswith("mlflow.sharedViewState."):
            state = json.loads(json.loads(text)["state"])
            order = f"{state['orderByKey']} {'ASC' if state['orderByAsc'] else 'DESC'}"
            found[json.loads(text)["name"]] = client.search_runs(
                [experiment.experiment_id], state["searchFilter"], order_by=[order]
            )
    return found


def test_views_put_the_best_cell_and_each_searchs_winner_first(project):
    drive(with_toy(project, SEARCH))
    assert sync() == []
    shown = views()
    rows = [row for row in engine.report("spec").to_pylist() if row["metric"] == "test_score"]
    means = [run.data.metrics["mean/test_score"] for run in shown["Cells"]]
    assert means == pytest.approx(sorted((row["mean"] for row in rows), reverse=True))
    assert len(shown["Trials"]) == 8 and shown["Running now"] == []
    winners = {run.info.run_name for run in shown["Searches"][:4]}
    assert winners == {f"λ={x} (winner), {v} {x}" for v in "AB" for x in (0.1, 0.9)}
    assert [run.data.params["x"] for run in shown["Search of B 0.9"]] == ["0.9", "0.4", "0.1"]
    assert [run.info.run_name for run in shown["Seeds of B 0.9"]] == [
        "seed 0, B 0.9",
        "seed 1, B 0.9",
    ]
    (cell,) = (run for run in shown["Cells"] if run.info.run_name == "A 0.9")
    own = {"variant": "A", "best_x": "0.9", "z": "0.0", "x": "0.9"}
    assert cell.data.params == {"method": "toy:train", **own}
    assert next(iter(cell.data.metrics)) == "mean/test_score"


@pytest.mark.parametrize(
    ("spec", "names"),
    [
        ("grid: {rate: [0.1, 0.2]}", {"rate=0.1", "rate=0.2"}),
        ("grid: {rate: [0.1], kind: [a, b], size: [1, 2]}", {"a 1", "a 2", "b 1", "b 2"}),
        ("grid: {rate: [0, 1], size: [2, 3]}", {f"rate={r} size={s}" for r in "01" for s in "23"}),
    ],
)
def test_a_cells_name_is_what_sets_it_apart(project, spec, names):
    made_up(project.folder, spec)
    sync()
    assert {run.info.run_name for run in runs_of("spec", "cell")} == names


@pytest.mark.parametrize("through_client", [False, True])
def test_a_cells_mean_stays_a_bar_and_goes_when_its_trials_do(project, monkeypatch, through_client):
    if through_client:
        monkeypatch.setattr("engine.tracking.passes.writer_for", ClientWriter)
    for seeds in (2, 3, 1):
        snapshot, _ = made_up(project.folder, f"seeds: {seeds}")
        assert sync() == []
        (cell,) = runs_of("spec", "cell")
        scores = [result.metrics["test_score"] for result in snapshot.results.values()]
        assert cell.data.metrics["mean/test_score"] == pytest.approx(sum(scores) / seeds)
        assert ("sd/test_score" in cell.data.metrics) == (seeds > 1)
        history = client_of().get_metric_history(cell.info.run_id, "mean/test_score")
        assert {point.step for point in history} == {0}


@pytest.mark.parametrize("through_client", [False, True])
def test_an_earlier_releases_runs_are_mended_in_place(project, monkeypatch, through_client):
    if through_client:
        monkeypatch.setattr("engine.tracking.passes.writer_for", ClientWriter)
    made_up(project.folder, "seeds: 1")
    sync()
    client, before = client_of(), runs_of("spec")
    for run in before:
        stale = [
            Metric(name, -1, 2 * 10**12, 3)
            for name in run.data.metrics
            if "t/" in name or "n/" in name
        ]
        client.log_batch(run.info.run_id, stale)
        client.set_tag(run.info.run_id, "engine.holds", "0123456789abcdef")
        client.update_run(run.info.run_id, name="as it was")
    client.set_experiment_tag(before[0].info.experiment_id, "engine.state", "0123456789abcdef")
    assert sync() == []

    def seen(runs):
        return {run.info.run_id: (run.info.run_name, run.data.metrics) for run in runs}

    assert seen(runs_of("spec")) == seen(before)
    (final,) = runs_of("spec", "final")
    assert len(client.get_metric_history(final.info.run_id, "test_score")) == 4


@pytest.mark.slow
def test_a_search_that_chooses_anew_keeps_no_old_param(project, monkeypatch):
    monkeypatch.setattr("engine.tracking.passes.writer_for", ClientWriter)
    spec = "{method: toy.py:train, config: {best_x: 0.9, fault: raise, fault_above: 0.5}, %s}"
    spec = with_toy(project, spec % "search: {space: {x: [0.4, 0.9]}}, seeds: 1")
    Path("broken").touch()
    for winner in ("0.4", "0.9"):
        drive(spec)
        assert sync() == []
        shown = views()
        assert [run.data.params["x"] for run in shown["Cells"]] == [winner]
        assert len(shown["Search of toy.py:train"]) == 2
        Path("broken").unlink(missing_ok=True)


def test_artifacts_follow_a_folder_that_has_moved(project, monkeypatch, tmp_path_factory):
    made_up(project.folder, "seeds: 1")
    sync()
    monkeypatch.chdir(
        shutil.move(project.folder / "runs", tmp_path_factory.mktemp("a b") / "runs").parent
    )
    assert sync() == []
    (report,) = runs_of("spec", "report")
    assert "report.html" in {file.path for file in client_of().list_artifacts(report.info.run_id)}
