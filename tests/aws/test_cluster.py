"""The shipped cluster.yaml on a mock AWS account. The tests share one cluster.

`MARKET1501` may name the real data set's folder. Without it, a small one is drawn.
"""

import hashlib
import json
import os
import re
import shutil
import signal
import sys
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.aws.account import READER, ROOT, Account
from tests.cluster.hosts import signal_command, why_no_hosts
from tests.cluster.lab import read_until
from tests.processes import wait_until
from tests.reid.tiny import market_tree

pytestmark = pytest.mark.slow

MARKET = "Market-1501-v15.09.15"
SHRUNK = [
    *("config.backbone=test_resnet", "config.pretrained=false", "config.image_size=[32, 16]"),
    *(
        "config.head_width=32",
        "config.epochs=1",
        "config.data.identities=4",
        "seeds=1",
        "name=table3",
    ),
]
TABLE3 = [
    *("engine", "sweep", "ablations/table3.yaml"),
    *("--where", "dataset=Market-1501", "--where", "expansion_rate=0.3"),
    *(word for text in SHRUNK for word in ("--set", text)),
]
LONG = """
import hashlib, os, pathlib, time, engine

class Config(engine.Config):
    pass

def train(config: Config, run):
    first = run.step
    token = int(hashlib.sha256(os.environ["HF_TOKEN"].encode()).hexdigest()[:6], 16)
    for step in range(first, 8):
        if step == 6 and first == 0:
            (pathlib.Path.home() / "halfway").touch()
            time.sleep(3600)
        time.sleep(0.5)
        run.report({"resumed_at": first, "token": token}, state={"step": step})
"""
READ_BUCKET = """
import boto3, json, sys
found = {}
for one in boto3.resource("s3").Bucket("bucket").objects.filter(Prefix=sys.argv[1]):
    if not one.key.endswith(".zip"):
        found[one.key] = one.get()["Body"].read().decode("latin1")
print(json.dumps(found))
"""
ASK_MLFLOW = """
import json, urllib.request

def ask(what, **body):
    url = f"http://127.0.0.1:5000/api/2.0/mlflow/{what}/search"
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request))[what]

(table,) = ask("experiments", filter="name = 'table3'", max_results=9)
runs = ask("runs", experiment_ids=[table["experiment_id"]], filter="tags.role = 'final'")
print(json.dumps({run["info"]["run_name"]: run["info"]["status"] for run in runs}))
"""


@pytest.fixture(scope="module")
def account(tmp_path_factory):
    if reason := why_no_hosts():
        pytest.skip(reason)
    with ExitStack() as stack:
        account = Account(tmp_path_factory.mktemp("aws"), stack)
        account.write("long.py", LONG)
        account.write("long.yaml", "{method: long.py:train, seeds: 1, pass_env: [HF_TOKEN]}")
        data = account.checkout / "data"
        if real := os.environ.get("MARKET1501"):
            shutil.copytree(real, data / MARKET, copy_function=os.link)
        else:
            market_tree(data / MARKET)
        account.write("data/MARS/readme.txt", "No trial needs this.")
        for name in (MARKET, "MARS"):
            account.run("engine", "data", "upload", f"data/{name}")
        yield account


@pytest.fixture
def cluster(account):
    """The account, with its head up and room for one worker."""
    account.set_quota(1)
    account.bring_up()
    return account


@pytest.fixture(scope="module")
def table3(account):
    """What the sweep printed."""
    account.bring_up()
    account.preempt_all()
    account.set_quota(1)
    done = account.run(*TABLE3)
    print(done.stderr, done.stdout)
    return done.stdout


def objects(account, prefix=""):
    return json.loads(account.run("python", "-c", READ_BUCKET, prefix).stdout)


def results(account, methods):
    found = objects(account, "runs/trials/")
    stored = [json.loads(text) for key, text in found.items() if key.endswith("result.json")]
    return [result for result in stored if result["method"] in methods]


def test_a_quota_of_zero_is_named(account, cluster):
    account.preempt_all()
    began = time.monotonic()
    sweep = account.start(
        "engine", "sweep", "long.yaml", "--set", "seeds=[9]", env={"HF_TOKEN": "-"}
    )
    named = read_until(sweep.stderr, "quota")
    print(f"It took {time.monotonic() - began:.0f} s to say:\n{named}")
    assert "MaxSpotInstanceCountExceeded" in named and "gave up" not in named
    said = sweep.stderr.read()
    print(f"It took {time.monotonic() - began:.0f} s to end:\n{said}")
    assert sweep.wait() == 2, said
    assert "gave up" in said and "MaxSpotInstanceCountExceeded" in said
    status = account.run("engine", "status", "long", env=READER).stdout
    assert "quota" in status and "1 running" not in status
    assert account.workers() == []


def test_table_3_trains_from_zero_workers_through_the_fast_path(account, table3):
    assert all(label in table3 for label in ("SPUE-Net", "w/o C", "w/o C&U", "bf16"))
    stored = results(account, ("spue_net", "pl"))
    assert len(stored) == 5  # three cells, and two initial models
    for result in stored:
        assert (result["config"]["precision"], result["config"]["fast_gpu"]) == ("bf16", True)
        assert result["placement"]["device"] == "stand-in"
    runs = json.loads(account.head().run(sys.executable, "-c", ASK_MLFLOW).stdout)
    assert list(runs.values()) == 3 * ["FINISHED"]


def test_the_worker_fetched_one_archive_once_and_nobody_what_no_trial_needs(account, table3):
    gets = [r for r in account.requests() if r.method == "GET" and r.target.endswith(".zip")]
    assert {request.target for request in gets} == {f"bucket/data/{MARKET}.zip"}
    by_head, by_worker = (sum(r.who == who for r in gets) for who in ("HeadRole", "WorkerRole"))
    assert by_head == by_worker > 0


def test_the_folder_on_the_laptop_has_the_same_keys(account, table3):
    local = ("--local", "--storage", "s3://bucket/runs", "--dry-run", "--json")
    counts = json.loads(account.run(*TABLE3, *local, env=READER).stdout)
    assert (counts["reused"], counts["left"]) == (5, 0)


def test_a_trial_resumes_after_its_spot_node_is_lost_and_its_secret_is_in_no_file(account, cluster):
    token = f"hf_{uuid.uuid4().hex}"
    variables = {"HF_TOKEN": token, "ENGINE_CHECKPOINT_SECONDS": "0"}
    sweep = account.start("engine", "sweep", "long.yaml", env=variables)
    wait_until(lambda: any((one.home / "halfway").exists() for one in account.workers()), sweep)
    account.preempt(*account.workers())
    printed, said = sweep.communicate(timeout=900)
    assert sweep.returncode == 0, said
    (result,) = results(account, ["long:train"])
    (worker,) = account.workers()
    assert result["metrics"]["resumed_at"] > 0
    assert result["metrics"]["token"] == int(hashlib.sha256(token.encode()).hexdigest()[:6], 16)
    assert result["placement"]["hosts"] == [worker.name]
    assert not (worker.home / ".cache/engine/data").exists()

    assert token not in printed + said + json.dumps(objects(account))
    for node in account.instances.values():
        node.run("grep", "-rlD", "skip", token, "/srv", "/dev/shm", code=1)


def test_after_ray_down_a_reader_has_the_table_and_mlflow(account, table3):
    account.run("ray", "down", "-y", "cluster.yaml")
    wait_until(lambda: not account.instances, seconds=30)
    report = account.run("engine", "report", "table3", env=READER).stdout
    scores = re.findall(r"\d+\.\d\b", table3.partition("─\n")[2].partition("\n\n")[0])
    assert len(scores) >= 6 and all(score in report for score in scores)
    ui = account.start("engine", "ui", env=READER)
    try:
        assert ui.stdout.readline() == "http://127.0.0.1:5000\n", ui.communicate()
        knock = ("bash", "-c", "until : </dev/tcp/127.0.0.1/5000; do sleep 1; done")
        account.run(*knock, timeout=300)
        assert len(json.loads(account.run("python", "-c", ASK_MLFLOW).stdout)) == 3
    finally:
        signal_command(ui, signal.SIGINT)
        ui.wait()


def test_the_template_allows_all_that_was_asked_and_nothing_idle_on_ec2_or_iam(account, table3):
    requests = account.requests()
    assert [r for r in requests if not r.allowed and r.who != "ReadPolicy"] == []
    resources = yaml.safe_load(Path(ROOT, "clusters/aws-iam.yaml").read_text())["Resources"]
    asked = {(r.who, r.action) for r in requests}
    idle = {
        (who, action)
        for who, resource in resources.items()
        for policy in resource["Properties"].get("Policies", [resource["Properties"]])
        for statement in policy.get("PolicyDocument", {}).get("Statement", ())
        for action in statement["Action"]
        if not action.startswith("s3:") and (who, action) not in asked
    }
    assert {action for _, action in idle} <= {"ec2:TerminateInstances"}  # idle nodes, `ray down`
