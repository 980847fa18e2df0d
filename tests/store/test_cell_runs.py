"""What a cell's run says, in a SQLite database and through the client that writes to a server."""

import json
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.entities import Metric

import engine
from engine.store import Store
from engine.tracking.client import ClientWriter
from engine.tracking.colours import colours
from engine.tracking.passes import SweepMirror
from engine.tracking.settings import told_apart
from tests.driver import drive, with_toy
from tests.mirrored import client_of, runs_of, sync
from tests.tables.made_up import made_up

STUDENTS = """
variants:
  Alone: {}
  Teacher: {width: 64}
  Student, T=1: {method: toy.py:student, boost: 1}
  Student, T=4: {method: toy.py:student, boost: 4}
method: toy.py:train
seeds: 1
"""


@pytest.fixture(params=["sqlite", "client"])
def writer(request, database, monkeypatch):
    if request.param == "client":
        monkeypatch.setattr("engine.tracking.passes.writer_for", ClientWriter)
    return request.param


def cells():
    current = (run for run in runs_of("spec", "cell") if run.data.tags["outdated"] == "false")
    return {run.info.run_name: run for run in current}


def artifact(run, name):
    return Path(client_of().download_artifacts(run.info.run_id, name)).read_text()


@given(st.lists(st.text("ab …(:😀", max_size=5).map(lambda end: f"Student{end}"), unique=True))
def test_labels_differ_within_what_mlflow_shows_and_keep_the_whole_text(texts):
    labels = told_apart(texts)
    assert len({label.encode("utf-16-le")[:20] for label in labels.values()}) == len(texts)
    assert all(text in labels[text] for text in texts)


def test_only_texts_that_would_be_confused_get_labels():
    numbers = ["0.000000001234", "0.000000001235"]
    assert list(told_apart(numbers).values()) == numbers
    assert list(
        told_apart(["A long name of its own", "[64, 64, 32]", "[64, 64, 36]"]).values()
    ) == [
        "A long name of its own",
        "[64, 6…32] ([64, 64, 32])",
        "[64, 6…36] ([64, 64, 36])",
    ]


def test_every_cell_has_every_setting_that_differs(project, writer):
    drive(with_toy(project, STUDENTS))
    assert sync() == []
    keys = ("variant", "width", "boost")
    assert {name: tuple(map(run.data.params.get, keys)) for name, run in cells().items()} == {
        "Alone": ("Alone", "1", "–"),
        "Teacher": ("Teacher", "64", "–"),
        "Student, T=1": ("Studen…T=1 (Student, T=1)", "1", "1.0"),
        "Student, T=4": ("Studen…T=4 (Student, T=4)", "1", "4.0"),
    }


@pytest.mark.slow
def test_params_follow_a_variant_that_comes_and_goes(project, writer):
    one, two = ('"Student, T=1": {}', '"Student, T=4": {size: 2}')
    for variants, label in ((one, ""), (f"{one}, {two}", "Studen…T=1"), (one, "")):
        made_up(project.folder, f"seeds: 1\nvariants: {{{variants}}}")
        assert sync() == []
        cell = cells()["Student, T=1"]
        own = {"variant": f"{label} (Student, T=1)", "size": "1"} if label else {}
        assert cell.data.params == {"method": "made:train", "variant": "Student, T=1"} | own
        (seed,) = (run for run in runs_of("spec", "final") if "T=1" in run.info.run_name)
        assert seed.data.tags["mlflow.parentRunId"] == cell.info.run_id


def test_a_cell_is_rounded_for_reading_and_still_gives_its_exact_config(project, database):
    search = "search: {space: {x: {low: 0, high: 1}}, trials: 2}"
    snapshot = drive(with_toy(project, f"method: toy.py:train\nseeds: 2\n{search}")).snapshot
    sync()
    (cell,) = cells().values()
    exact = snapshot.sweep.cells[0].params["x"]
    assert cell.data.params["x"] == f"{exact:.4g}"
    assert all(float(f"{value:.7g}") == value for value in cell.data.metrics.values())
    assert repr(exact) in engine.best("spec", run=cell.info.run_id)


def test_no_two_of_hundreds_of_cells_share_a_colour(project, database):
    assert len(set(islice(colours(), 300))) == 300
    made_up(project.folder, f"seeds: 1\ngrid: {{size: {list(range(12))}}}")
    sync()
    assert len({run.data.tags["mlflow.runColor"] for run in cells().values()}) == 12


def test_a_cells_status_is_that_of_its_seeds(project, writer):
    fates = {0: [None, None], 1: [None, "failed"], 2: ["failed"] * 2, 3: ["failed", "missing"]}
    spec = "seeds: 2\ngrid: {size: [0, 1, 2, 3]}"
    made_up(project.folder, spec, fate=lambda config, seed: fates[config["size"]][seed])
    assert sync() == []
    statuses = [run.info.status for _, run in sorted(cells().items())]
    assert statuses == ["FINISHED", "FINISHED", "FAILED", "SCHEDULED"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "more", ["method: toy.py:student", "method: toy.py:train\nsearch: {space: {x: [0.1, 0.2]}}"]
)
def test_a_cell_has_failed_if_its_upstream_or_its_whole_search_has(project, database, more):
    spec = with_toy(project, f"config: {{fault: raise}}\nseeds: 1\n{more}")
    Path("broken").touch()
    for status in ("FAILED", "FINISHED"):
        drive(spec)
        sync()
        parents = [*runs_of("spec", "cell"), *runs_of("spec", "shared")]
        assert {run.info.status for run in parents} == {status}
        Path("broken").unlink(missing_ok=True)


@pytest.mark.slow
def test_a_replaced_cell_is_marked_until_it_is_asked_for_again(project, writer):
    def after(gain):
        made_up(project.folder, f"seeds: 1\nconfig: {{gain: {gain}}}\ngrid: {{size: [1, 2]}}")
        assert sync() == []
        return cells()

    first = after(0)
    after(1)
    old = [client_of().get_run(run.info.run_id) for run in first.values()]
    assert [run.info.run_name for run in old] == [f"(outdated) {name}" for name in first]
    assert len({run.data.params["OUTDATED"] for run in old}) == 2
    assert {name: run.data.params for name, run in after(0).items()} == {
        name: run.data.params for name, run in first.items()
    }


def test_a_mean_that_no_longer_holds_is_gone_or_marked(project, writer):
    made_up(project.folder, "seeds: 2")
    sync()
    (before,) = cells().values()
    made_up(project.folder, "seeds: 1")
    sync()
    (after,) = cells().values()
    assert set(after.data.metrics) == {"mean/test_score", "mean/val_score", "seeds"}
    name = client_of().get_run(before.info.run_id).info.run_name
    assert (name == after.info.run_name) if writer == "sqlite" else name.startswith("(outdated)")


@pytest.mark.slow
def test_the_report_of_an_earlier_sweep_gives_way_as_the_next_begins(project, writer):
    snapshot, _ = made_up(project.folder, "seeds: 1")
    sync()
    (report,), (result,) = runs_of("spec", "report"), snapshot.results.values()
    score = f"{result.metrics['test_score']:.2f}"
    assert score in artifact(report, "report.html")
    assert artifact(report, "table.tex.txt") == artifact(report, "table.tex")
    made_up(project.folder, "seeds: 1\nconfig: {gain: 5}", fate=lambda *_: "missing")
    assert SweepMirror(Store("runs"), "spec").sync(final=False).warnings == []
    for name in ("report.html", "table.md", "table.txt", "table.tex"):
        assert score not in artifact(report, name) and "had not ended" in artifact(report, name)
    assert json.loads(artifact(report, "results.json"))["results"] == {}
    made_up(project.folder, "seeds: 1\nconfig: {gain: 5}")
    sync()
    assert "had not ended" not in artifact(report, "report.html")


@pytest.mark.slow
def test_what_the_last_release_wrote_is_brought_up_to_date(project, writer, monkeypatch):
    drive(with_toy(project, STUDENTS))
    with monkeypatch.context() as then:
        then.setattr("engine.tracking.sync._FORM", 1)
        then.setattr("engine.tracking.settings.told_apart", lambda texts: {t: t for t in texts})
        then.setattr("engine.tracking.sync.sweep_note", lambda links: f"[Runs]({links['Runs']})")
        then.setattr("engine.tracking.trials.LOG_ARTIFACT", "other")
        sync()
    client = client_of()
    client.log_batch(cells()["Alone"].info.run_id, [Metric("sd/test_score", float("nan"), 0, 0)])
    assert sync() == []
    assert cells()["Student, T=4"].data.params["variant"].startswith("Studen…T=4")
    assert "sd/test_score" not in cells()["Alone"].data.metrics
    assert [artifact(run, "output.log") for run in runs_of("spec", "final")] == [""] * 4
    note = client.get_experiment_by_name("spec").tags["mlflow.note.content"]
    assert note.index("[") > 70 and "[Side by side](#/compare-runs" in note
