"""Trials in MLflow and in `engine status` while they train. The mirror's passes are made here."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import engine
from engine.api.logs import logs
from engine.api.status import status_of_sweep
from engine.store import Store
from engine.store.activity import Activity
from engine.store.claims import Claims
from engine.store.executions import (
    Event,
    Execution,
    announce,
    events_in,
    live_executions,
    write_segment,
)
from engine.store.sweeps import load_snapshot
from engine.tracking.client import ClientWriter
from engine.tracking.passes import SweepMirror
from engine.tracking.thinning import Thinning, kept_steps
from tests.driver import drive
from tests.mirrored import client_of, runs_of, sync
from tests.processes import wait_until

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture(params=["sqlite", "client"])
def mirror(request, project, monkeypatch):
    if request.param == "client":
        monkeypatch.setattr("engine.tracking.passes.writer_for", ClientWriter)
    return SweepMirror(Store("runs"), "spec")


@contextmanager
def training(spec, monkeypatch, *holds):
    monkeypatch.setattr("engine.worker.log_sender.SEND_SECONDS", 0.05)
    for step in holds:
        Path(f"hold-{step}").touch()
    with ThreadPoolExecutor(1) as thread:
        sweep = thread.submit(drive, spec)
        try:
            yield
        finally:
            for file in Path().glob("hold-*"):
                file.unlink()
        sweep.result()


def has_sent(step):
    store = Store("runs")
    sent = (execution.read(store, "events") for execution in Activity(store).running.values())
    return any(f', {step}, {{"val"'.encode() in events for events in sent)


def history(run, metric):
    points = client_of().get_metric_history(run.info.run_id, metric)
    return sorted((point.step, point.value) for point in points)


def test_a_running_trial_is_one_run_whose_curve_grows(project, talker, mirror, monkeypatch):
    with training(talker("config: {x: 5}, seeds: 1"), monkeypatch, 1, 3):
        wait_until(lambda: has_sent(0))
        mirror.keep_up(False)
        (run,) = runs_of("spec", "final")
        assert (run.info.status, run.data.params["x"]) == ("RUNNING", "5")
        assert history(run, "val") == [(0, 5)]
        Path("hold-1").unlink()
        wait_until(lambda: has_sent(2))
        assert not mirror.keep_up(False)
        assert history(run, "val") == history(run, "curve/val") == [(0, 5), (1, 6), (2, 7)]
    assert mirror.sync(final=True).warnings == []
    (ended,) = runs_of("spec", "final")
    assert (ended.info.run_id, ended.info.status) == (run.info.run_id, "FINISHED")
    assert history(run, "score") == [(step, 10 * step) for step in range(4)]
    assert history(run, "loss") == [(step, 1 / (1 + step % 3)) for step in range(12)]
    assert history(run, "curve/loss") == [(step, -step) for step in range(4)]
    times = [p.timestamp for p in client_of().get_metric_history(run.info.run_id, "val")]
    assert ended.info.start_time <= times[0] < times[1] < times[3] <= ended.info.end_time
    artifacts = Path(client_of().download_artifacts(run.info.run_id, ""))
    assert (artifacts / "output.log").read_text() == engine.trials("spec")[0].log
    assert [file.name for file in (artifacts / "files").rglob("*.*")] == ["a b.txt"]
    assert live_executions(Store("runs")) == []


def test_status_and_logs_follow_a_trial_and_point_out_a_quiet_one(project, talker, monkeypatch):
    store = Store("runs")
    monkeypatch.setattr("engine.api.logs.LOOK_SECONDS", 0.05)
    with training(talker("config: {x: 5}, seeds: 1"), monkeypatch, 2):
        wait_until(lambda: has_sent(1))
        monkeypatch.setattr("engine.api.progress.QUIET_SECONDS", 3000)
        status = status_of_sweep(load_snapshot(store, "spec"), store)
        assert status.endswith("(seed 0): step 2, val 6")
        for file in Path("runs/live").iterdir():
            os.utime(file, (0, file.stat().st_mtime - 7200))
        assert "step 2, val 6, quiet for 2" in status_of_sweep(load_snapshot(store, "spec"), store)
        followed = logs(lambda: store, "spec", [], None, False, follow=True)
        first = next(followed)
        assert first.endswith(b"epoch 1\n")
    assert first + b"".join(followed) == engine.trials("spec")[0].log.encode()


def test_a_silent_trial_that_computes_is_not_quiet(project, talker, monkeypatch):
    store = Store("runs")
    monkeypatch.setattr("engine.worker.log_sender.BUSY_SECONDS", 0.5)
    with training(talker("config: {computes: true}, seeds: 1"), monkeypatch, 2):
        wait_until(lambda: has_sent(1))
        for file in Path("runs/live").iterdir():
            os.utime(file, (0, file.stat().st_mtime - 7200))
        wait_until(lambda: "computing, and" in status_of_sweep(load_snapshot(store, "spec"), store))
        status = status_of_sweep(load_snapshot(store, "spec"), store)
        assert "computing, and silent for 2" in status and "hang" not in status
    assert not any(Path("runs/live").glob("*"))


@pytest.mark.slow
def test_a_resumed_trial_is_the_same_run_with_no_point_twice(project, talker, mirror):
    Path("break-3").touch()
    spec = talker("config: {x: 1, stateful: true}, seeds: 1")
    drive(spec)
    mirror.sync(final=True)
    (run,) = runs_of("spec", "final")
    assert (run.info.status, len(history(run, "val"))) == ("FAILED", 3)
    Path("break-3").rename("drift")
    drive(spec)
    assert mirror.sync(final=True).warnings == []
    (resumed,) = runs_of("spec", "final")
    assert (resumed.info.run_id, resumed.info.status) == (run.info.run_id, "FINISHED")
    assert "from 1\n" in engine.trials("spec")[0].log
    assert [step for step, _ in history(run, "score")] == [0, 1, 2, 3]
    assert [step for step, _ in history(run, "rate")] == list(range(12))
    lost = [] if engine.tracking.passes.writer_for is not ClientWriter else [(1, 2), (2, 3)]
    assert history(run, "val") == sorted([(0, 1), (1, 2.125), (2, 3.125), (3, 4.125), *lost])


@pytest.mark.parametrize("next_command", ["status", "sweep"])
def test_no_run_stays_running_after_a_kill(project, talker, next_command):
    Path("break-0").touch()
    (key,) = drive(talker("config: {x: 1}, seeds: 1")).snapshot.sweep.trials
    store = Store("runs")
    store.delete_folder(f"trials/{key}")
    claims = Claims(store, "spec")
    claims.claim([key])
    announce(store, execution := Execution.begin({key: 0}, claims.driver.id, 0))
    write_segment(store, execution, "log", 0, b"last words")
    SweepMirror(store, "spec").keep_up(False)
    assert [run.info.status for run in runs_of("spec", "final")] == ["RUNNING"]
    store.delete(f"drivers/{claims.driver.id}.json")
    project.invoke("status") if next_command == "status" else sync()
    (run,) = runs_of("spec", "final")
    assert (run.info.status, run.data.tags["state"]) == ("KILLED", "interrupted")
    assert project.invoke("logs", "spec").stdout == "last words"


def test_a_long_log_is_sent_in_segments_and_read_from_anywhere(project, monkeypatch):
    store, text = Store("runs"), bytes(range(256)) * 4
    announce(store, execution := Execution.begin({"key": 0}, "", 0))
    for index, start in enumerate(range(0, len(text), 300)):
        write_segment(store, execution, "log", index, text[start : start + 300])
    (found,) = live_executions(store)
    for start in (0, 299, 300, 1023, 1024):
        assert found.read(store, "log", start) == text[start:]


@pytest.mark.slow
def test_a_trials_own_mlflow_calls_land_in_its_run(project, talker):
    drive(talker("config: {calls_mlflow: true}, seeds: 2"))
    assert sync() == []
    runs = runs_of("spec", "final")
    assert len(runs) == 2 and not any(Path().glob("ml*"))
    for run in runs:
        params, tags, seed = run.data.params, run.data.tags, int(run.data.params["seed"])
        assert history(run, "mine") == [(2, 5 + seed)]
        assert (history(run, "logged/val"), len(history(run, "val"))) == ([(0, -1)], 4)
        assert (params["own"], params["epochs"], params["logged.epochs"]) == (
            str(seed),
            "4",
            "many",
        )
        assert "logged.x" not in params
        assert (tags["team"], tags["logged.role"]) == ("a", "mine")
        note = client_of().download_artifacts(run.info.run_id, "notes/note.txt")
        assert Path(note).read_text() == "a matrix"
    assert engine.trials("spec")[0].files["mlflow/notes/note.txt"].read_text() == "a matrix"


LONG = """
    import os, time, engine

    class Config(engine.Config):
        pass

    def train(config: Config, run):
        for step in range(run.step, 1235):
            while os.path.exists(f"{os.environ['TEST_PROJECT']}/hold-{step}"):
                time.sleep(0.01)
            run.log({"batch": step})
            run.report({"val": -abs(step - 1111), **({"rare": step} if step % 400 == 3 else {})})
"""


@pytest.mark.slow
@pytest.mark.parametrize("is_followed", [False, True])
def test_a_long_curve_is_thinned_in_mlflow_and_whole_in_the_store(
    project, mirror, monkeypatch, is_followed
):
    project.write("long.py", LONG)
    text = "{method: long.py:train, maximize: val, select: best_val, seeds: 1}"
    with training(project.write("spec.yaml", text), monkeypatch, *[1106] * is_followed):
        if is_followed:
            wait_until(lambda: has_sent(1105))
            mirror.keep_up(False)
            assert len(history(runs_of("spec", "final")[0], "batch")) == 1011
    assert mirror.sync(final=True).warnings == []
    (run,) = runs_of("spec", "final")
    assert history(run, "batch") == [(n, n) for n in (*range(1000), *range(1000, 1235, 10), 1234)]
    assert history(run, "rare") == [(n, n) for n in (3, 403, 803, 1203)]
    points = history(run, "val")
    assert len(points) == len(dict(points)) < 1050
    assert {(1111, 0), (1234, -123)} < {*points} <= {(n, -abs(n - 1111)) for n in range(1235)}
    assert len(engine.trials("spec")[0].curve) == 1235


def test_a_line_that_was_cut_short_costs_only_its_own_event():
    events = [Event("key", "step", 0, step, {"loss": 1.5}) for step in range(2500)]
    lines = [event.line() for event in events]
    lines[1200], lines[-1] = lines[1200][:20] + b"\n", lines[-1][:-1]
    assert list(events_in(b"".join(lines))) == events[:1200] + events[1201:-1]


def test_each_tenfold_of_a_curves_length_adds_900_points():
    events = (Event("", "log", 0, step, {"loss": 0}) for step in range(100_000))
    steps = [event.step for event in Thinning().kept(events)]
    assert steps == [*range(1000), *range(1000, 10_000, 10), *range(10_000, 100_000, 100)]
    assert list(kept_steps([[0.5] * 100_000])) == [*steps, 99_999]
