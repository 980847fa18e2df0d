import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

import pytest
from ruamel.yaml import YAML

import engine
from engine.driver.request import Request
from engine.driver.sweep import run_sweep
from engine.driver.watcher import Watcher
from engine.store import Store
from engine.store.sweeps import load_snapshot
from engine.tracking.client import ClientWriter
from engine.tracking.database import experiment_name, tracking_uri
from engine.tracking.names import safe_keys
from engine.tracking.passes import if_level
from engine.tracking.process import mirroring
from engine.tracking.reading import fetch_snapshot, find_run, mirrored_names
from engine.tracking.sqlite import TESTED_SCHEMAS, SqliteWriter
from engine.tracking.writers import writer_for
from tests.conftest import ROOT, clean_environment
from tests.driver import drive, with_toy
from tests.mirrored import assert_mirrors, client_of, runs_of, sync

SPEC = """
method: toy.py:student
config: {fault: raise, fault_above: 0.5}
variants: {"w/o C&U": {}, "it's λ=0.3": {boost: 1}}
grid: {x: [0.2, 0.8]}
seeds: 2
"""


pytestmark = pytest.mark.usefixtures("database")


def test_cells_are_parents_and_trials_their_children(project):
    snapshot = drive(with_toy(project, SPEC)).snapshot
    assert sync() == sync() == []
    assert_mirrors(snapshot)
    parents = {run.info.run_id: run for run in runs_of("spec", "cell")}
    assert len(parents) == 4
    for run in runs_of("spec", "final"):
        parent = parents[run.data.tags["mlflow.parentRunId"]]
        assert run.info.run_name == f"seed {run.data.params['seed']}, {parent.info.run_name}"
        assert (run.data.params["x"], run.data.params["epochs"]) == (parent.data.params["x"], "3")
    row = next(r for r in engine.report("spec").to_pylist() if r["metric"] == "test_score")
    (parent,) = (run for run in parents.values() if run.info.run_name == "w/o C&U 0.2")
    assert parent.data.metrics["mean/test_score"] == pytest.approx(row["mean"])
    assert parent.data.metrics["sd/test_score"] == pytest.approx(row["sd"])
    (shared,) = runs_of("spec", "shared")
    upstream = runs_of("spec", "upstream")
    assert [run.data.tags["mlflow.parentRunId"] for run in upstream] == [shared.info.run_id] * 4


@pytest.mark.slow
def test_a_failure_a_retry_and_a_rerun_leave_one_run_for_each_trial(project):
    spec = with_toy(project, SPEC)
    Path("broken").touch()
    drive(spec)
    sync()
    failed = [run for run in runs_of("spec", "upstream") if run.info.status == "FAILED"]
    assert ["the toy broke" in run.data.tags["failure"] for run in failed] == [True] * 2
    Path("broken").unlink()
    for options in ({}, {"rerun": True}):
        snapshot = drive(spec, **options).snapshot
        sync()
        assert_mirrors(snapshot)


def test_a_write_broken_off_anywhere_is_completed(project, monkeypatch):
    snapshot = drive(with_toy(project, "{method: toy.py:train, seeds: 2}")).snapshot
    monkeypatch.setattr("engine.tracking.passes.writer_for", ClientWriter)
    client = type(client_of())
    terminate, calls = client.set_terminated, []

    def dies_every_other_time(*arguments):
        calls.append(None)
        if len(calls) % 2:
            raise ConnectionError("gone")
        terminate(*arguments)

    monkeypatch.setattr(client, "set_terminated", dies_every_other_time)
    assert "is not up to date (gone)" in sync()[0]
    assert any(not sync() for _ in range(10))
    assert_mirrors(snapshot)


@pytest.mark.slow
def test_sqlite_gets_the_rows_that_mlflows_client_would_write(project, monkeypatch):
    shutil.copy("runs/mlflow.db", "by-client.db")
    monkeypatch.setattr("engine.tracking.held.now", lambda: 10**12)
    spec = with_toy(project, SPEC)
    Path("broken").touch()
    # After the first, runs are rewritten, then deleted, and then outdated.
    for options in ({}, {}, {"rerun": True}, {"sets": ["config.epochs=2"]}):
        drive(spec, **options)
        assert sync() == []
        with monkeypatch.context() as patch:
            patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{project.folder}/by-client.db")
            patch.setattr("engine.tracking.passes.writer_for", ClientWriter)
            assert sync() == []
        assert dump("runs/mlflow.db") == dump("by-client.db")
        Path("broken").unlink(missing_ok=True)


@pytest.mark.slow
def test_a_sqlite_database_is_made_and_filled_without_importing_mlflow(project, database):
    snapshot = drive(with_toy(project, "{method: toy.py:train, seeds: 2}")).snapshot
    database.unlink()  # this machine has made one before
    code = "import sys, tests.mirrored as m; print(m.sync(), 'mlflow' in sys.modules)"
    environment = clean_environment() | {"PYTHONPATH": str(ROOT)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"[] False\n"
    assert_mirrors(snapshot)
    default = client_of().get_experiment("0").artifact_location
    assert default == (project.folder / "runs/mlflow-artifacts/0").as_uri()


@pytest.mark.slow
def test_a_damaged_empty_database_in_the_cache_is_made_again(project, database, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    empty = project.write(f"cache/engine/mlflow/empty-{version('mlflow')}.db", "cut short")
    snapshot = drive(with_toy(project, "{method: toy.py:train}")).snapshot
    database.unlink()
    assert sync() == []
    assert_mirrors(snapshot)
    assert empty.read_bytes().startswith(b"SQLite")


@pytest.mark.slow
def test_a_sweep_with_nothing_to_train_starts_a_mirror_only_if_mlflow_is_behind(project):
    spec = with_toy(project, "{method: toy.py:train, grid: {x: [0.1, 0.2]}, seeds: 2}")

    def again():
        with mirroring(Store("runs"), "spec", Path("log"), trains=False) as mirror:
            return mirror.finish()

    snapshot = drive(spec).snapshot
    first = again()
    assert_mirrors(snapshot)
    Path("log").unlink()
    assert again() == first and "Side by side" in first.links and not Path("log").exists()
    drive(spec, sets=["seeds=1"])
    assert if_level(Store("runs"), "spec") is None


def test_results_that_the_driver_has_read_are_not_read_again_for_mlflow(project):
    spec = with_toy(project, "{method: toy.py:train, search: {space: {x: [0.1, 0.2]}}, seeds: 2}")
    drive(spec)
    sync()
    known = run_sweep(Request(Path(spec), inline=True), Watcher()).snapshot
    with patch("engine.tracking.passes.load_snapshot", wraps=load_snapshot) as load:
        assert if_level(Store("runs"), "spec", lambda: known) and not load.called
        known.results.popitem()
        assert if_level(Store("runs"), "spec", lambda: known) and load.called
    changed = drive(spec, sets=["seeds=1"]).snapshot
    assert if_level(Store("runs"), "spec", lambda: changed) is None


def test_an_experiment_that_was_deleted_comes_back(project):
    snapshot = drive(with_toy(project, "{method: toy.py:train}")).snapshot
    sync()
    client_of().delete_experiment(client_of().get_experiment_by_name("spec").experiment_id)
    assert sync() == []
    assert_mirrors(snapshot)


def test_the_installed_mlflows_schema_is_one_that_sqlite_writer_is_tested_on(database):
    with closing(sqlite3.connect(database)) as tables:
        (revision,) = tables.execute("select version_num from alembic_version").fetchone()
    assert revision in TESTED_SCHEMAS
    assert type(writer_for(tracking_uri(Store("runs")))) is SqliteWriter


def test_any_other_schema_is_written_through_mlflows_client(project, database, monkeypatch):
    snapshot = drive(with_toy(project, "{method: toy.py:train, seeds: 2}")).snapshot
    client_of().search_experiments()  # MLflow checks the revision only when it first connects
    with closing(sqlite3.connect(database)) as tables, tables:
        tables.execute("update alembic_version set version_num = 'a_later_one'")
    monkeypatch.delattr(SqliteWriter, "put")
    assert sync() == []
    assert_mirrors(snapshot)


def dump(file):
    """Every row of every table, with runs named by their slots, and each cell's newest values."""
    with closing(sqlite3.connect(file)) as database:
        cells = "run_uuid in (select run_uuid from tags where key='role' and value='cell')"
        database.execute("update experiments set creation_time = 0, last_update_time = 0")
        database.execute("update runs set deleted_time = deleted_time > 0")
        database.execute(f"delete from metrics where {cells}")
        database.execute(f"update latest_metrics set timestamp = 0 where {cells}")
        slots = dict(database.execute("select run_uuid, value from tags where key='engine.slot'"))
        text = "\0".join(row for row in database.iterdump() if "engine.writer" not in row)
    text = re.sub("[0-9a-f]{32}(?![0-9a-f])", lambda found: slots.get(found[0], found[0]), text)
    return sorted(text.replace("/runs/mlflow-artifacts", "/mlflow-artifacts").split("\0"))


def test_runs_of_an_earlier_config_are_marked_outdated(project):
    for x in (0.1, 0.2):
        drive(with_toy(project, f"{{method: toy.py:train, config: {{x: {x}}}}}"))
        sync()
    names = {run.data.params["x"]: run.info.run_name for run in runs_of("spec", "final")}
    assert names == {"0.1": "(outdated) seed 0, toy.py:train", "0.2": "seed 0, toy.py:train"}


def test_keys_that_mlflow_refuses_are_mended_and_kept_apart():
    keys = safe_keys(
        {"rank@1": 1, "mAP (%)": 2, "a+b": 3, "a=b": 4, "a_b": 5, "../x//y": 6, "λ": 7}
    )
    assert (keys["rank_at_1"], keys["a_b"], keys["λ"], keys["_/x/_/y"]) == (1, 5, 7, 6)
    assert sorted(keys.values()) == [1, 2, 3, 4, 5, 6, 7]


def test_report_and_best_need_only_the_tracking_uri(project, monkeypatch):
    drive(with_toy(project, "{method: toy.py:train, search: {space: {x: [0.1, 0.4, 0.9]}}}"))
    sync()
    table, best = engine.report("spec"), engine.best("spec")
    (picked,) = (run for run in runs_of("spec", "search") if run.data.params["x"] == "0.9")
    assert len(client_of().get_metric_history(picked.info.run_id, "val_score")) == 1
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri(Store("runs")))
    assert engine.report("spec", storage="nothing") == table
    assert engine.best("spec", storage="nothing") == best
    chosen = YAML().load(engine.best("spec", run=picked.info.run_id, storage="nothing"))
    assert chosen["config"] == {"x": 0.9}
    assert "best" not in engine.best("spec", run=picked.info.run_id).partition("\n")[0]
    with pytest.raises(engine.InputError, match="--run is empty"):
        engine.best("spec", run="")
    with pytest.raises(engine.InputError, match="Did you mean 'spec'"):
        engine.report("specc", storage="nothing")
    assert not Path("nothing").exists()


def test_experiments_can_lie_in_a_folder_as_on_databricks(project, monkeypatch):
    assert experiment_name("databricks", "spec") == "/Shared/spec"
    assert experiment_name("databricks://lab", "spec") == "/Shared/spec"
    assert experiment_name("https://databricks.example", "spec") == "spec"
    monkeypatch.setenv("ENGINE_MLFLOW_FOLDER", "/Users/ana/")
    drive(with_toy(project, "{method: toy.py:train, seeds: 1}"))
    assert sync() == []
    (run,) = runs_of("/Users/ana/spec", "final")
    uri = tracking_uri(Store("runs"))
    assert mirrored_names(uri) == ["spec"] == [find_run(uri, run.info.run_id).sweep]
    assert fetch_snapshot(uri, "spec").sweep.name == "spec"


def test_without_export_log_models_only_warns(project):
    snapshot = drive(with_toy(project, "{method: toy.py:train, log_models: true}")).snapshot
    assert sync() == [
        "log_models: toy:train has no export(config, weights), so no model was logged."
    ]
    assert_mirrors(snapshot)


def test_a_suggestion_that_goes_on_after_a_pause_has_one_run_with_one_curve(project):
    search = "search: {space: {x: {low: 0, high: 1}}, budget: 2}"
    spec = with_toy(
        project, f"method: toy.py:train\nconfig: {{epochs: 9, stateful: true}}\n{search}"
    )
    drive(spec, stop_after=3)
    sync()
    assert "KILLED" in {run.info.status for run in runs_of("spec", "search")}
    snapshot = drive(spec).snapshot
    sync()
    results, runs = snapshot.results | snapshot.pruned, runs_of("spec", "search")
    assert len(runs) == len(snapshot.sweep.cells[0].search.suggestions)
    for run in runs:
        result = results[run.data.tags["key"]]
        points = client_of().get_metric_history(run.info.run_id, "curve/val_score")
        assert sorted(point.step for point in points) == list(range(result.steps))
        assert run.info.status == ("KILLED" if result.pruned else "FINISHED")
