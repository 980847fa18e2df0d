"""The store on a real S3 server, and MLflow as a server on PostgreSQL."""

import shutil
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from engine.store import Store, StoreError, claims
from engine.store.sweeps import load_snapshot, sweep_names
from tests.cluster import services
from tests.cluster.services import SECRET, Cable, s3_uri
from tests.driver import drive, journal, plan_of, with_toy
from tests.mirrored import assert_mirrors
from tests.processes import wait_until

pytestmark = pytest.mark.slow

PASSWORD = "mlflow-secret-77e2b9"

OTHER_MACHINE = """
import sys
from engine.store import Store, claims
claims.HEARTBEAT_SECONDS = 0.2
claims._machine = lambda: "another machine"
with claims.driving(Store(sys.argv[1]), "spec") as own:
    print(*own.claim(sys.argv[2:]), flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def _no_instance_metadata(monkeypatch):
    for name, value in services.S3_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with services.s3_server(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture(scope="module")
def postgresql():
    with services.postgresql() as uri:
        yield uri


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory, postgresql):
    with services.mlflow_server(tmp_path_factory.mktemp("mlflow"), postgresql) as port:
        yield port


def test_a_bucket_gives_the_results_of_a_folder(project, s3):
    with_toy(project, "{method: toy.py:student, grid: {x: [0.2, 0.4]}, seeds: 2}")
    uri = s3_uri("same", s3)
    assert drive("spec.yaml", uri, where=["x=0.2"]).counts.trained > 0
    assert drive("spec.yaml", uri).values() == drive("spec.yaml", "folder").values()
    assert drive("spec.yaml", uri).counts.trained == 0
    assert sweep_names(Store(uri)) == ["spec"]


@pytest.mark.parametrize("replacement", [b"a much longer one", b"a", b"", None])
def test_an_object_replaced_between_opening_and_reading_comes_back_whole(s3, replacement):
    store, writer = (Store(s3_uri("replaced", s3)) for _ in range(2))
    writer.write("file", b"first")
    filesystem = store._fs

    class Interrupted:
        def open_input_file(self, path):
            stream, store._fs = filesystem.open_input_file(path), filesystem
            writer.delete("file") if replacement is None else writer.write("file", replacement)
            return stream

    store._fs = Interrupted()
    assert store.read("file") == replacement


def test_a_refused_key_is_named_without_its_secret(s3):
    with pytest.raises(StoreError, match=r"ACCESS_DENIED|SIGNATURE") as raised:
        Store(s3_uri("refused", s3).replace(SECRET, "wrong-secret")).write("file", b"")
    assert "wrong-secret" not in str(raised.value)


def test_training_goes_on_while_mlflow_and_the_bucket_are_down(
    project, monkeypatch, s3, mlflow, postgresql
):
    shutil.copy(Path(__file__).with_name("gated.py"), project.folder)
    config = f"{{notes: {project.folder}, stateful: true}}"
    project.write("spec.yaml", f"{{method: gated.py:train, config: {config}, seeds: 1}}")
    with closing(Cable(s3)) as to_bucket, closing(Cable(mlflow)) as to_mlflow:
        storage = s3_uri("outage", to_bucket.port)
        tracking = f"http://someone:{PASSWORD}@127.0.0.1:{to_mlflow.port}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking)
        env = {"ENGINE_STORAGE": storage, "MLFLOW_TRACKING_URI": tracking}
        to_mlflow.cut()
        sweep = project.start("sweep", "spec.yaml", env=env | {"ENGINE_CHECKPOINT_SECONDS": "0"})
        try:
            wait_until(lambda: journal(project), sweep)
            to_bucket.cut()
            (project.folder / "gate").touch()
            wait_until(lambda: journal(project, "end") and to_bucket.refused > 40, sweep)
            to_bucket.mend()
            table, said = sweep.communicate(timeout=900)
        finally:
            sweep.kill()
        assert sweep.returncode == 0, said
        assert "is not up to date" in said

        to_mlflow.mend()
        again = project.run("sweep", "spec.yaml", env=env)
        assert again.stdout == table
        assert "0 trained, 1 reused" in again.stderr
        assert len(journal(project)) == 1
        assert_mirrors(load_snapshot(Store(storage), "spec"))

    logs = "".join(file.read_text() for file in project.folder.glob("runs/logs/*"))
    with psycopg.connect(postgresql) as connection:
        tables = ("experiments", "experiment_tags", "runs", "tags", "params")
        held = str([connection.execute(f"select * from {name}").fetchall() for name in tables])
    assert "gated" in held
    for text in (said, again.stderr, logs, held):
        assert SECRET not in text
        assert PASSWORD not in text


STEPS = """
import os, pathlib, time
notes, step = pathlib.Path(os.environ["NOTES"]), 0
while not (notes / "end").exists():
    pathlib.Path("ckpt.tmp").write_text(str(step := step + 1))
    os.replace("ckpt.tmp", "ckpt.pt")
    with (notes / "steps").open("a") as steps:
        steps.write(".")
    time.sleep(0.05)
print("steps:", step)
"""


def test_a_command_goes_on_while_the_bucket_is_away(project, s3, tmp_path_factory):
    (steps := (notes := tmp_path_factory.mktemp("notes")) / "steps").touch()
    project.write("train.py", STEPS)
    spec = f"command: python train.py\nresume: --from ckpt.pt\nseeds: 1\nenv: {{NOTES: {notes}}}"
    project.write("spec.yaml", spec)
    store = Store(s3_uri("away", s3))
    with closing(Cable(s3)) as cable:
        env = {"ENGINE_STORAGE": s3_uri("away", cable.port), "ENGINE_CHECKPOINT_SECONDS": "0"}
        with project.start("sweep", "spec.yaml", "--inline", env=env) as sweep:
            try:
                wait_until(lambda: "checkpoint.pt" in str(store.files_under("trials")), sweep)
                cable.cut()
                wanted = steps.stat().st_size + 40
                wait_until(lambda: cable.refused and steps.stat().st_size > wanted, sweep, 300)
            finally:
                cable.mend()
                (notes / "end").touch()
            said = sweep.communicate()[1]
    assert sweep.returncode == 0, said
    (result,) = load_snapshot(store, "spec").results.values()
    kept = store.read(f"trials/{result.key}/{result.kept['ckpt.pt'].name}")
    assert int(kept) == result.metrics["steps"] == steps.stat().st_size


def test_with_the_cluster_down_report_reads_its_bucket(project, s3):
    with_toy(project, "{method: toy.py:train, seeds: 2}")
    uri = s3_uri("down", s3)
    expected = drive("spec.yaml", uri).values()
    project.write(
        "cluster.yaml",
        f"""
        cluster_name: gone
        provider: {{type: local, head_ip: 127.0.0.1, worker_ips: []}}
        auth: {{ssh_proxy_command: "false"}}
        metadata: {{engine: {{storage: "{uri}"}}}}
        """,
    )
    rows = [row for row in project.report("spec") if row["metric"] == "test_score"]
    assert [row["values"] for row in rows] == list(expected.values())


def test_a_driver_waits_for_another_machines_trial_until_its_claim_lapses(project, monkeypatch, s3):
    assert claims.LAPSE_SECONDS + claims.HEARTBEAT_SECONDS <= 120
    with_toy(project, "{method: toy.py:train, seeds: 2}")
    uri = s3_uri("rivals", s3)
    Store(uri).create()
    first, _ = plan_of("spec.yaml", uri).cells[0].keys
    command = [sys.executable, "-c", OTHER_MACHINE, uri, first]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as rival:
        assert rival.stdout.readline().decode().split() == [first]
        driven = []
        driver = threading.Thread(
            target=lambda: driven.append(drive("spec.yaml", uri)), daemon=True
        )
        driver.start()
        wait_until(lambda: journal(project))
        rival.kill()
    driver.join(4)  # its death alone frees nothing, since no other machine can see that
    assert [seed for _, _, seed, *_ in journal(project)] == ["1"]
    monkeypatch.setattr(claims, "LAPSE_SECONDS", 5)
    driver.join(600)
    assert [seed for _, _, seed, *_ in journal(project)] == ["1", "0"]
    assert driven[0].counts.trained == 2
