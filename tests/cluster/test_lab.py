"""The real `ray up` and `engine`, on a laptop, a head and a worker."""

import json
import re
import shutil
import signal
import textwrap
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import torch

from engine.store import Store
from engine.store.sweeps import load_snapshot
from engine.store.trials import read_result, read_weights
from engine.worker.devices import has_bf16
from tests.cluster import services
from tests.cluster.hosts import ADDRESSES, signal_command, why_no_hosts
from tests.cluster.lab import CHECKOUT, HOME, Lab, compare_an_edit, read_until
from tests.conftest import ROOT
from tests.processes import wait_until

pytestmark = pytest.mark.slow

TABLE3 = ("engine", "sweep", "ablations/table3.yaml", "--profile", "demo")
MINE = ("engine", "sweep", "specs/mine.yaml")
ASK_MLFLOW = """
from mlflow import MlflowClient
print(*(e.name for e in MlflowClient("http://127.0.0.1:5000").search_experiments()))
"""
AWAIT_LOSS = """
import ray, time
ray.init("auto")
while sum(node["Alive"] for node in ray.nodes()) > 1:
    time.sleep(1)
"""
ASK_HEALTH = "exec 3<>/dev/tcp/127.0.0.1/5000"


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    if reason := why_no_hosts():
        pytest.skip(reason)
    with ExitStack() as stack:
        lab = Lab(tmp_path_factory.mktemp("lab"), stack)
        lab.write("own/__init__.py", "")
        shutil.copy(Path(__file__).with_name("gated.py"), lab.checkout / "own")
        lab.write("specs/_base.yaml", "{method: ../own/gated.py:train, config: {notes: /mnt}}")
        lab.write("specs/mine.yaml", "{extends: _base.yaml, grid: {x: [1, 2]}, seeds: 1}")
        (lab.shared / "gate").touch()
        yield lab


@pytest.fixture
def lab(hosts):
    """The whole cluster is up, whatever the test before did to it."""
    hosts.bring_up()
    return hosts


def _first_table(done):
    """Its rows, which a sweep and a report follow with different notes."""
    return re.search(r"(?s)\n─.*?\n\n", done.stdout)[0]


def test_table_3_is_printed_and_no_trial_ran_on_the_laptop(lab):
    done = lab.run(*TABLE3)
    assert done.stderr.startswith("table3-demo runs on the cluster lab")
    assert all(label in done.stdout for label in ("SPUE-Net", "w/o C", "w/o C&U"))
    assert _first_table(done) == _first_table(lab.run("engine", "report", "table3-demo"))
    assert {row["n"] for row in lab.report("table3-demo")} == {2}
    keys = load_snapshot(Store(str(lab.shared / "runs")), "table3-demo").results
    placements = [result["placement"] for key, result in lab.results().items() if key in keys]
    assert {host for placed in placements for host in placed["hosts"]} == {"head", "worker"}
    assert not (lab.checkout / "runs").exists()


def test_a_sweep_outlives_the_laptop_and_is_attached_to_stopped_and_resumed(lab):
    """It has its own gate, which starts shut."""
    (lab.shared / "held").mkdir()
    lab.write("specs/held.yaml", "{extends: mine.yaml, name: held, config: {notes: /mnt/held}}")
    held, journal = ("engine", "sweep", "specs/held.yaml"), lab.shared / "held/journal"
    first = lab.start(*held)
    wait_until(lambda: journal.exists() and journal.read_text().count("start") == 2, first)
    signal_command(first, signal.SIGINT)
    printed, said = first.communicate()
    assert (first.returncode, printed) == (130, "")
    assert "`engine stop held` stops it" in said

    lab.laptop.spaces.kill()
    lab.laptop.boot()
    wait_until(lambda: "held: 2 running" in lab.run("engine", "status", "held").stdout, seconds=60)
    assert "other than this" in lab.run(*held, "--set", "seeds=3", code=2).stderr
    as_bob = lab.run("engine", "stop", "held", env={"ENGINE_OWNER": "bob"}, code=2)
    assert "belongs to alice" in as_bob.stderr

    second = lab.start(*held)
    read_until(second.stderr, "Attaching")
    lab.run("engine", "stop", "specs/held.yaml")
    assert "was stopped" in second.communicate()[1]
    assert second.returncode == 1
    assert journal.read_text().count("start") == 2
    assert "to go on: engine sweep specs/held.yaml" in lab.run("engine", "status", "held").stdout

    (lab.shared / "held/gate").touch()
    assert json.loads(lab.run(*held, "--json").stdout)["trained"] == 2
    record = json.loads((lab.shared / "runs/sweeps/held/sweep.json").read_text())
    assert record["owner"] == "alice"
    assert {cell["reference"] for cell in record["cells"]} == {f"{CHECKOUT}/own/gated.py:train"}


def test_the_best_config_runs_from_python(lab):
    lab.run(*MINE)
    lab.run("engine", "best", "mine", "--over", "x", "-o", "final.yaml")
    script = "import engine, json; print(json.dumps(engine.sweep('final.yaml').to_pylist()))"
    final = json.loads(lab.run("python", "-c", script).stdout)
    best = [row for row in lab.report("mine") if row["grid"] == {"x": 2}]
    assert [row["values"] for row in final] == [row["values"] for row in best]


def test_a_command_runs_on_both_nodes_and_is_reused_by_what_it_read(lab):
    shutil.copytree(ROOT / "examples/recipes", lab.checkout / "recipes")
    spec = """
    command: python recipes/with_hydra.py seed={seed} {overrides}
    variants: {Forest: {model: forest}, Tree: {model: tree}}
    maximize: val_acc
    seeds: 3
    """
    lab.write("hydra.yaml", spec)
    assert json.loads(lab.run("engine", "sweep", "hydra.yaml", "--json").stdout)["trained"] == 6
    results = [result for result in lab.results().values() if "with_hydra" in result["method"]]
    assert {host for r in results for host in r["placement"]["hosts"]} == {"head", "worker"}
    lab.write("recipes/conf/model/tree.yaml", "_target_: sklearn.tree.ExtraTreeClassifier")
    done = json.loads(lab.run("engine", "sweep", "hydra.yaml", "--json", "--dry-run").stdout)
    assert (done["reused"], done["left"]) == (3, 3)


def test_stages_variants_of_the_code_and_the_other_keys_reach_the_nodes(lab):
    lab.write("pre.py", "import sys; open('n', 'w').write(sys.argv[1])")
    fine = """
    import json, os, sys
    C = 1
    m, base = float(open(sys.argv[1]).read()), json.load(open(sys.argv[2]))
    print("v:", m + C + base["a"] * base["b"] + ("PORT" in os.environ))
    """
    lab.write("fine.py", textwrap.dedent(fine))
    lab.write("base.json", '{"a": 100, "b": 0}\n')
    steps = """
    git() { command git -c user.name=u -c user.email=u@example.invalid "$@"; }
    git init -b main; git add pre.py base.json; git commit -m a
    sed -i 's/1]/1] + "0"/' pre.py; git commit -am b; git tag idea; git reset --hard HEAD~
    sed -i s/100/200/ base.json; git diff > a.patch; git checkout base.json
    """
    lab.run("sh", "-ec", steps)
    spec = """
    python: /usr/bin/python3
    stages: {pre: {command: "python pre.py {n}"}}
    command: python fine.py {pre.dir}/n {config}
    base_config: base.json
    constants: [fine.py]
    env: {PORT: "{port}"}
    config: {n: 2, b: !derive n + 1}
    variants: {A: {}, B: {C: 5}, C: {code: {ref: idea}}, D: {code: {patch: a.patch}}}
    """
    lab.write("keys.yaml", spec)
    try:
        assert "You can log out" in lab.run("engine", "sweep", "keys.yaml", "--detach").stderr
        table = json.loads(lab.run("engine", "wait", "keys", "--json").stdout)["table"]
    finally:
        shutil.rmtree(lab.checkout / ".git")
    assert [row["values"] for row in table] == [[304], [308], [322], [604]]


def test_an_edit_is_compared_on_the_nodes(lab):
    assert compare_an_edit(lab) == ("better", 2, 50)


def test_errors_name_the_users_own_files(lab):
    lab.write("specs/typo.yaml", "extends: _base.yaml\nconfig: {y: 1}")
    said = lab.run("engine", "sweep", f"{CHECKOUT}/specs/typo.yaml", code=2).stderr
    assert f"error: {CHECKOUT}/specs/typo.yaml:2: unknown key 'y'" in said
    lab.write("broken.yaml", "{method: own.gated:train, config: {notes: /mnt, x: -1}, seeds: 1}")
    assert "x is negative" in lab.run("engine", "sweep", "broken.yaml", code=1).stderr
    assert f'File "{CHECKOUT}/own/gated.py"' in lab.run("engine", "status", "broken").stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--set", "resources.gpus=1"], "the nodes can hold 0"),
        (["--storage", "/srv/own/runs"], "on worker, /srv/own/runs is not the store that the head"),
        (["--storage", "/proc/runs"], "on the head, cannot write the store"),
        (["--storage", "runs"], "a folder of this machine, which the head does not see"),
        (["--data-root", "/srv", "--set", "config.table=head.csv"], "on worker, there is no data"),
        (["--data-root", "/srv", "--set", "config.table=both.csv"], "differs from the head's"),
    ],
)
def test_what_could_not_run_is_refused_before_anything_is_stored(lab, options, cause):
    for node, name in ((lab.head, "head.csv"), (lab.head, "both.csv"), (lab.worker, "both.csv")):
        (node.folder / name).write_text(node.name)
    refused = lab.run(
        *MINE, "--set", "seeds=[7]", *options, env={"ENGINE_STORAGE": "/mnt/new"}, code=2
    )
    assert cause in refused.stderr
    assert not (lab.shared / "new").exists()
    assert not (lab.head.folder / "own").exists()


def test_other_code_on_the_laptop_or_a_node_is_refused(lab):
    for checkout, names in (
        (lab.checkout, ("this machine", "the head")),
        (lab.worker.home / "engine-node", ("the head", "worker")),
    ):
        with _edited(checkout / "engine/methods/reid/losses.py"):
            said = lab.run(*MINE, "--set", "seeds=[7]", code=2).stderr
        assert "versions differ: engine is" in said
        assert all(f") on {name}" in said for name in names)


def test_rays_token_is_needed(lab):
    assert "token" in lab.run(*MINE, env={"RAY_AUTH_TOKEN": "wrong"}, code=2).stderr


@pytest.mark.parametrize("workers", [1, 2])
def test_in_fp64_killing_the_worker_host_changes_no_result(lab, workers):
    """Each worker takes a whole node, so two trials, or one trial's two workers, use both."""
    cpus = lab.await_worker()
    sets = ["config.precision=fp64", "config.epochs=6", f"seeds={3 - workers}"]
    sets += [f"resources.workers={workers}", f"resources.cpus={cpus}", f"name=fp64-{workers}"]
    command = [*TABLE3, "--where", "variant=SPUE-Net", "--where", "expansion_rate=0.3"]
    command += [word for text in sets for word in ("--set", text)]
    calm, killed = f"calm-{workers}", f"killed-{workers}"
    table = lab.run(*command, "--storage", f"/mnt/{calm}").stdout
    placements = [result["placement"] for result in lab.results(calm).values()]
    assert {host for placed in placements for host in placed["hosts"]} == {"head", "worker"}
    assert {len(set(placed["hosts"])) for placed in placements} == {workers}

    storage = ("--storage", f"/mnt/{killed}")
    sweep = lab.start(*command, *storage, env={"ENGINE_CHECKPOINT_SECONDS": "0"})
    checkpoints = lambda: len([*(lab.shared / killed).glob("trials/*/checkpoint.pt")])  # noqa: E731
    wait_until(lambda: checkpoints() == 3 - workers, sweep)
    lab.worker.spaces.kill()
    if workers == 2:
        read_until(sweep.stderr, "Waiting for nodes")
        assert "Waiting for nodes" in lab.run("engine", "status", *storage).stdout
        lab.worker.boot()  # the head's autoscaler starts Ray on it again
    printed, said = sweep.communicate(timeout=1800)
    assert (sweep.returncode, printed) == (0, table), said
    assert lab.results(killed).keys() == lab.results(calm).keys()
    for key in lab.results(calm):
        stores = [Store(str(lab.shared / name)) for name in (calm, killed)]
        results = [read_result(store, key) for store in stores]
        assert results[0].metrics == results[1].metrics
        torch.testing.assert_close(*map(read_weights, stores, results), rtol=0, atol=1e-9)


def test_a_sweep_that_begins_while_the_worker_rejoins_waits_for_it(lab):
    cpus = lab.await_worker()
    lab.worker.spaces.kill()
    lab.head.run(f"{HOME}/engine-node/.venv/bin/python", "-c", AWAIT_LOSS)
    sets = ["resources.workers=2", f"resources.cpus={cpus}", "seeds=1", "config.precision=auto"]
    command = [*TABLE3, "--where", "variant=SPUE-Net", "--where", "expansion_rate=0.3"]
    sweep = lab.start(*command, *(word for text in sets for word in ("--set", text)))
    read_until(sweep.stderr, "Waiting for nodes")
    lab.worker.boot()
    printed, said = sweep.communicate(timeout=1800)
    assert sweep.returncode == 0, said
    assert f"chose {'bf16' if has_bf16(on_gpu=False) else 'fp32'}" in " ".join(printed.split())


def test_ui_is_a_tunnel_to_the_heads_mlflow(lab):
    lab.run(*MINE)
    with _ui(lab) as ui:
        read_until(ui.stderr, "tunnel")
        assert "mine" in lab.run("python", "-c", ASK_MLFLOW).stdout.split()


def test_a_buckets_secret_is_kept_and_its_results_outlast_the_cluster(lab):
    lab.run(*MINE)
    (lab.head.folder / "s3").mkdir()
    ports = range(8333, 8341)
    command = services.s3_command(lab.head.folder / "s3", "/srv/s3", ADDRESSES["head"], ports)
    with (lab.head.folder / "s3/log").open("w") as log:
        lab.head.start(*command, stdout=log, stderr=log)
    uri = services.s3_uri("runs", ports[0], ADDRESSES["head"])
    lab.run("python", "-c", services.MAKE_BUCKET, uri)
    text = (lab.checkout / "cluster.yaml").read_text()
    lab.write("bucket.yaml", text.replace("/mnt/runs", f'"{uri}"'))
    done = lab.run(*MINE, "--set", "name=bucket", "--cluster", "bucket.yaml")
    listing = lab.run("ray", "exec", "cluster.yaml", "ray job list").stdout
    assert "engine.cluster.job" in listing
    assert services.SECRET not in listing + done.stderr
    for node in (lab.head, lab.worker):
        node.run("grep", "-rlD", "skip", services.SECRET, "/srv/tmp", "/srv/home", code=1)

    lab.bring_down()
    lab.head.run("sh", "-c", "kill -9 $(ps -o sid= -C flock | xargs ps -o pid= -s)")  # its MLflow
    refused = lab.run(*MINE, code=2).stderr
    assert "`ray up cluster.yaml`" in refused
    assert "--local" in refused
    assert [row["n"] for row in lab.report("mine")] == [1] * 4
    report = lab.run("engine", "report", "bucket", "--cluster", "bucket.yaml")
    assert _first_table(report) == _first_table(done)
    with _ui(lab, "--cluster", "bucket.yaml") as ui:
        wait_until(lambda: lab.start("bash", "-c", ASK_HEALTH).communicate()[1] == "", ui)
        assert lab.run("python", "-c", ASK_MLFLOW).stdout.split() == ["bucket", "Default"]


@contextmanager
def _ui(lab, *options):
    ui = lab.start("engine", "ui", *options)
    assert ui.stdout.readline() == "http://127.0.0.1:5000\n", ui.communicate()
    try:
        yield ui
    finally:
        signal_command(ui, signal.SIGINT)
        ui.wait()


@contextmanager
def _edited(file):
    text = file.read_text()
    file.write_text(f"{text}EDITED = True\n")
    try:
        yield
    finally:
        file.write_text(text)
