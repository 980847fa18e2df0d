"""Each use of Ray's private parts, against the real thing."""

import shlex
import subprocess
import sys
import time

import pytest
import ray

from engine.cluster.reach import jobs_at
from engine.method import InputError
from engine.runtime import ClusterError, private
from tests.conftest import clean_environment
from tests.driver import with_toy
from tests.processes import wait_until
from tests.runtime.conftest import free_port

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def dashboard(head):
    command = [sys.executable, "-P", "-c", private.PRINT_DASHBOARD, head.address]
    return subprocess.check_output(command, text=True).split()[-1]


def test_the_dashboard_is_found_from_the_clusters_address(dashboard):
    assert private.ray_version_of(jobs_at(dashboard)) == ray.__version__


@pytest.mark.parametrize("form", ["{head}", "{dashboard}/", "{bare}"])
def test_an_address_counts_for_more_than_variables(head, dashboard, form, monkeypatch):
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "http_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    address = form.format(head=head.address, dashboard=dashboard, bare=dashboard.split("/")[-1])
    assert jobs_at(address).get_address() == dashboard


def test_a_wrong_token_is_named_and_can_be_put_right(dashboard, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(InputError, match="RAY_AUTH_TOKEN"):
        patch.setenv("RAY_AUTH_TOKEN", "wrong")
        jobs_at(dashboard)
    with pytest.raises(ClusterError, match=r"refused GET /api/jobs/absent \(404\)"):
        jobs_at(dashboard).get_job_info("absent")


def test_a_job_runs_rays_python_whatever_its_path(dashboard, tmp_path):
    script, jobs = tmp_path / "start.sh", jobs_at(dashboard)
    script.write_text(private.RUN_RAYS_PYTHON)
    words = ["exec", "sh", str(script), "-c", "import sys; print('in', sys.prefix)"]
    job = jobs.submit_job(
        entrypoint=shlex.join(words), runtime_env={"env_vars": {"PATH": "/usr/bin:/bin"}}
    )
    wait_until(lambda: time.sleep(0.5) or jobs.get_job_status(job).is_terminal())
    assert f"in {sys.prefix}\n" in jobs.get_job_logs(job)


def test_an_upload_is_taken_once(dashboard, cluster, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    uri = private.upload(jobs_at(dashboard), b"order")
    assert [private.take_upload(uri), private.take_upload(uri)] == [b"order", None]


def test_the_autoscalers_config_is_found(cluster):
    config, started = private.autoscaler_config()
    assert config["available_node_types"]["gpu"]["resources"] == {"CPU": 6, "GPU": 2}
    assert (cluster.folder / "cluster.yaml").stat().st_mtime - 2 < started < time.time()


def test_the_autoscalers_log_follows_a_node_from_refusal_to_joining(cluster):
    cluster.empty()
    log, events = private.AutoscalerLog(), []
    list(log.news())
    ray.util.placement_group([{"GPU": 1}])

    def has(kind):
        events.extend(log.news())
        return any(event.kind == kind for event in events)

    wait_until(lambda: has("refused"))
    cluster.allow(1)
    wait_until(lambda: has("joined"))
    assert {(e.kind, e.node_type, e.detail) for e in events if e.kind != "other"} == {
        ("refused", "gpu", "MaxSpotInstanceCountExceeded: The request was refused."),
        *((kind, "gpu", "") for kind in ("launched", "starting", "joined")),
    }


def test_workers_that_find_no_room_are_told_from_workers_that_fail(cluster, monkeypatch, tmp_path):
    from ray.train.torch import TorchTrainer

    monkeypatch.setenv("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", "1")
    trainer = TorchTrainer(
        lambda: None,
        scaling_config=ray.train.ScalingConfig(resources_per_worker={"absent": 1}),
        run_config=ray.train.RunConfig(
            storage_path=str(tmp_path),
            failure_config=ray.train.FailureConfig(controller_failure_limit=0),
        ),
    )
    with pytest.raises(ray.train.TrainingFailedError) as raised:
        trainer.fit()
    assert private.found_no_room(raised.value)
    assert not private.found_no_room(type(raised.value)(RuntimeError()))


LOCAL_SWEEP = """
import pathlib, sys
from engine.driver.request import Request
from engine.driver.sweep import run_sweep
from engine.driver.watcher import Watcher

assert run_sweep(Request(pathlib.Path("spec.yaml")), Watcher()).complete
print(*sys.modules)
"""


def test_a_local_sweep_imports_no_tracker(project):
    with_toy(project, "{method: toy.py:train}")
    command = [sys.executable, "-P", "-c", LOCAL_SWEEP]
    seen = set(subprocess.check_output(command, env=clean_environment(), text=True).split())
    assert "ray.tune" in seen
    assert not seen & {"mlflow", "wandb"}
