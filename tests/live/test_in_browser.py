"""A real sweep, killed on the way, whose trial's curve grows on an open page."""

import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

from engine.store import Store
from engine.store.activity import Activity
from engine.tracking.views import view_link
from tests.browser import browser_in, engine_ui
from tests.cluster import services
from tests.mirrored import client_of, runs_of
from tests.processes import wait_until
from tests.programs import needs

pytestmark = [pytest.mark.slow, needs("chromium"), pytest.mark.usefixtures("database")]


@pytest.mark.parametrize("place", ["folder", pytest.param("bucket", marks=needs("weed"))])
def test_a_curve_grows_and_outlasts_a_kill(project, talker, place, monkeypatch, tmp_path_factory):
    talker("seeds: 1, config: {epochs: 6}")
    for step in (2, 4):
        Path(f"hold-{step}").touch()
    with ExitStack() as stack:
        env, storage = {}, "runs"
        if place == "bucket":
            folder = tmp_path_factory.mktemp("servers")
            database = Path("runs/mlflow.db").rename(folder / "mlflow.db")
            storage = services.s3_uri("live", stack.enter_context(services.s3_server(folder)))
            port = stack.enter_context(services.mlflow_server(folder, f"sqlite:///{database}"))
            base = f"http://127.0.0.1:{port}"
            env = {"ENGINE_STORAGE": storage, "MLFLOW_TRACKING_URI": base} | services.S3_ENVIRONMENT
            for name, value in env.items():
                monkeypatch.setenv(name, value)
        sweep = project.start("sweep", "spec.yaml", "--inline", env=env)
        stack.callback(sweep.kill)
        wait_until(lambda: Activity(Store(storage)).running, sweep)
        if place == "folder":
            base, _ = stack.enter_context(engine_ui(project))
        wait_until(lambda: client_of().get_experiment_by_name("spec") and runs_of("spec", "final"))
        (run,) = runs_of("spec", "final")

        browser = stack.enter_context(browser_in(tmp_path_factory.mktemp("browser")))
        browser.open(f"{base}/{view_link(run.info.experiment_id, 'trials', charts=True)}")
        browser.until(lambda: [c[0]["y"] for c in browser.charts()[:1] if c] == [[0, 10]])
        Path("hold-2").unlink()
        browser.until(lambda: [c[0]["y"] for c in browser.charts()[:1] if c] == [[0, 10, 20, 30]])
        assert "(seed 0): step 4, val 3" in project.invoke("status").stdout

        os.killpg(sweep.pid, signal.SIGKILL)
        sweep.communicate()
        assert [r.info.status for r in runs_of("spec", "final")] == ["RUNNING"]
        project.invoke("status")
        assert [r.info.status for r in runs_of("spec", "final")] == ["KILLED"]
        Path("hold-4").unlink()
        project.run("sweep", "spec.yaml", "--inline", env=env)
        (ended,) = runs_of("spec", "final")
        assert (ended.info.run_id, ended.info.status) == (run.info.run_id, "FINISHED")
        points = client_of().get_metric_history(run.info.run_id, "score")
        assert sorted(point.step for point in points) == list(range(6))
        log = Path(client_of().download_artifacts(run.info.run_id, "output.log")).read_text()
        assert (log.count("epoch 3"), log.count("epoch 5")) == (2, 1)
