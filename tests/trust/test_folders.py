"""Each trial works in a folder of its own, made from a snapshot."""

import io
import os
import subprocess
import zipfile
from pathlib import Path

import pytest

from engine.cluster.bundle import bundle_of
from engine.method import InputError
from engine.spec import read_spec
from engine.store import Store
from engine.store.code import CodeSnapshot, read_record
from engine.store.kept import fetch_kept
from engine.store.sweeps import load_snapshot
from tests.driver import drive
from tests.trust.own import answer, asked, flat, outside, said, scores, write_method

BOTH_HAVE_WRITTEN = """
(OUTSIDE / str(config.x)).touch()
while len([*OUTSIDE.glob("*.0")]) < 2:
    time.sleep(0.01)
"""


def stored_files(driven):
    return read_record(Store("runs"), driven.snapshot.sweep.snapshot, CodeSnapshot).files


@pytest.mark.slow
def test_trials_at_once_do_not_load_each_others_file(project):
    body = f"""
Path("best.pt").write_text(str(config.x))
{BOTH_HAVE_WRITTEN}
run.report({{"v": float(Path("best.pt").read_text())}})
"""
    write_method(project, body, spec="grid: {x: [90, 10]}")
    assert scores(cpus=2) == [90, 10]


@pytest.mark.slow
@pytest.mark.parametrize("size", [10, 3_000_000])
@pytest.mark.parametrize(
    "write",
    [
        'Path("best.pt").write_text("new")',
        'open("best.pt", "r+").write("new")',
        'os.system("printf new > best.pt")',
        'import pyarrow as pa; pa.OSFile("best.pt", "wb").write(b"new")',
    ],
)
def test_saving_over_a_leftover_reaches_neither_it_nor_the_next_trial(project, write, size):
    original = project.write("best.pt", "o" * size)
    body = f"""
    before = Path("best.pt").read_text()
    {write}
    run.report({{"v": before.count("o"), "wrote": Path("best.pt").read_text()[:3] == "new"}})
    """
    write_method(project, body, spec="seeds: 2")
    answer(asked(project), "include")
    driven = drive("spec.yaml")
    assert (flat(driven), flat(driven, "wrote")) == ([size, size], [1, 1])
    assert original.read_text() == "o" * size


def test_an_edit_during_a_sweep_changes_nothing_in_it(project):
    project.write("scoring.py", "V = 1\n")
    project.write("configs/base.yaml", "10")
    body = """
    live = OUTSIDE.with_name(OUTSIDE.name.removesuffix("-outside"))
    os.system(f"cd {live}; echo V = 2 >> scoring.py; echo 0 >> configs/base.yaml; echo Y=1 >> m.py")
    from scoring import V
    run.report({"v": V + int(Path("configs/base.yaml").read_text().split()[0])})
    """
    write_method(project, body, spec="seeds: 3")
    assert scores() == [11] * 3
    assert scores() == [102] * 3


def test_the_snapshot_leaves_out_what_is_hidden_ignored_or_no_part_of_the_project(project):
    for name in (".env", ".ssh/id", "local.yaml", "out/log", "env/pyvenv.cfg", "env/lib.py"):
        project.write(name, "secret 7")
    project.write(".gitignore", "local.yaml\nout/")
    project.write("configs/a.yaml", "a: 1")
    body = 'run.report({"v": sum(int(Path(f).read_text()[-1]) for f in (".env", "local.yaml"))})'
    write_method(project, body)
    driven = drive("spec.yaml")
    assert flat(driven) == [14]
    assert set(stored_files(driven)) == {"configs/a.yaml", "m.py", "spec.yaml"}
    assert not any(b"secret" in f.read_bytes() for f in Path("runs").rglob("*") if f.is_file())
    assert "local.yaml" in stored_files(drive("spec.yaml", sets=["project.include=[local.yaml]"]))


@pytest.mark.parametrize("name", ["cluster.yaml", "clusters/OLD.YML", "cluster.yaml.bak"])
@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_cluster_files_credentials_reach_neither_a_store_nor_a_job(project, name, start, newline):
    lines = ["cluster_name: lab", '"provider": {type: local}', "metadata:", "  engine:"]
    project.write(name, start + newline.join([*lines, "    storage: s3://me:hunter2@results"]))
    project.write("kmeans.yaml", "cluster_name: digits\ndata: {provider: openml}")
    write_method(project, 'run.report({"v": 1})')
    assert set(stored_files(drive("spec.yaml"))) == {"kmeans.yaml", "m.py", "spec.yaml"}
    assert not any(b"hunter2" in f.read_bytes() for f in Path("runs").rglob("*") if f.is_file())
    with zipfile.ZipFile(
        io.BytesIO(bundle_of(read_spec(Path("spec.yaml")), None, []).archive)
    ) as job:
        assert [file for file in job.namelist() if b"digits" in job.read(file)]
        assert not [file for file in job.namelist() if b"hunter2" in job.read(file)]
    assert name in stored_files(drive("spec.yaml", sets=[f"project.include=[{name}]"]))


def test_the_git_root_is_the_root_and_the_commit_is_recorded(project, monkeypatch):
    project.write("common/value.txt", "5")
    body = 'run.report({"v": int(Path("../common/value.txt").read_text())})'
    write_method(project, body, file="lab/m.py")
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "a"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    monkeypatch.chdir("lab")
    driven = drive("../spec.yaml")
    (result,) = driven.snapshot.results.values()
    assert (result.metrics, result.commit) == ({"v": 5}, commit)
    assert {"python", "numpy"} <= result.libraries.keys()
    assert "common/value.txt" in stored_files(driven)


@pytest.mark.parametrize("cause", ["home", "size"])
def test_without_a_snapshot_a_trial_writes_only_once_that_is_wanted(project, monkeypatch, cause):
    if cause == "home":
        monkeypatch.setenv("HOME", str(project.folder))
    monkeypatch.setattr("engine.project.survey.MOST_FILES", 5)
    for number in range(4):
        project.write(f"vendored/{number}.py", "")
    mine = project.write("best.pt", "mine")
    write_method(project, 'run.report({"v": Path.cwd().name == OUTSIDE.name[:-8]})')
    assert (scores(), drive("spec.yaml").snapshot.sweep.snapshot) == ([1], None)
    write_method(project, 'run.report({"v": Path("best.pt").write_text("new")})')
    doubt = asked(project)
    assert "has no snapshot" in doubt
    assert mine.read_text() == "mine"
    answer(doubt, "shared")
    assert (scores(), mine.read_text()) == ([3], "new")


WRITES = """
Path("plots").mkdir(exist_ok=True)
Path("plots/a.png").write_text(str(run.seed))
(run.dir / "notes.txt").write_text("n")
with open("log.txt", "a") as log:
    print(run.seed, file=log)
run.report({"v": run.dir == Path.cwd()})
"""


def test_what_a_trial_wrote_is_kept_with_it(project):
    write_method(project, WRITES, spec="seeds: [4]\nproject: {}")
    (result,) = drive("spec.yaml").snapshot.results.values()
    assert (set(result.kept), result.metrics) == ({"plots/a.png", "notes.txt", "log.txt"}, {"v": 1})
    assert sorted(os.listdir()) == ["m.py", "runs", "spec.yaml"]  # noqa: PTH208
    fetch_kept(Store("runs"), result.key, {Path("copy").absolute(): result.kept["plots/a.png"]})
    assert Path("copy").read_text() == "4"
    (result,) = drive(
        "spec.yaml", sets=["seeds=[5]", "project.keep=['*.png']"]
    ).snapshot.results.values()
    assert set(result.kept) == {"plots/a.png"}
    assert not [*project.folder.parent.glob(".engine-*")]


def test_an_upstream_trials_file_is_in_its_dir(project):
    top = """
    class First(engine.Config):
        pass
    def first(config: First, run):
        Path("teacher.txt").write_text(str(run.seed + 5))
    """
    needs = "def needs(self): return {'first': engine.Need(first, {})}"
    body = """
    assert not Path("teacher.txt").exists()
    run.report({"v": int((run.inputs["first"].dir / "teacher.txt").read_text())})
    """
    write_method(project, body, needs, top, "seeds: 2")
    assert scores() == [5, 6]


def test_members_of_a_pack_each_have_a_dir(project):
    top = """
    def train_pack(configs, runs):
        for config, run in zip(configs, runs):
            (run.dir / "own").write_text(str(config.x))
        for run in runs:
            run.report({"v": float((run.dir / "own").read_text()), "pack": len(runs)})
    """
    write_method(project, "pass", "def stack_key(self): return 1", top, "grid: {x: [1, 2]}")
    driven = drive("spec.yaml")
    assert (flat(driven), flat(driven, "pack")) == ([1, 2], [2, 2])
    assert [set(result.kept) for result in driven.snapshot.results.values()] == [{"own"}] * 2


def test_a_shared_folder_is_filled_once_and_a_large_download_suggests_one(project, monkeypatch):
    monkeypatch.setattr("engine.driver.notes.LARGE_DOWNLOAD_BYTES", 1000)
    body = """
    if absent := not Path("cache/set.bin").exists():
        Path("cache").mkdir(exist_ok=True)
        Path("cache/set.bin").write_bytes(bytes(2000))
    run.report({"v": absent})
    """
    write_method(project, body, spec="seeds: 2\nproject: {}")
    assert "`project: {shared: [cache]}`" in said(project)
    assert scores(storage="other", sets=["project.shared=[cache]"]) == [1, 0]


def test_sharing_the_root_runs_trials_in_the_launch_folder(project):
    body = 'run.report({"v": Path.cwd().name == OUTSIDE.name[:-8]})'
    write_method(project, body, spec='project: {shared: ["."]}')
    assert scores() == [1]


def test_trials_that_meet_in_one_file_elsewhere_are_stopped(project):
    body = f"""
(OUTSIDE / "best.pt").write_text(str(config.x))
{BOTH_HAVE_WRITTEN}
run.report({{"v": float((OUTSIDE / "best.pt").read_text())}})
"""
    write_method(project, body, spec="grid: {x: [1, 2]}")
    with pytest.raises(InputError, match=f"{outside(project)}/best.pt, which another trial wrote"):
        drive("spec.yaml", cpus=2)
    for result in load_snapshot(Store("runs"), "spec").results.values():
        assert result.metrics["v"] == result.config["x"]


def test_a_log_in_the_package_and_a_shared_cache_beside_the_data_retrain_nothing(project):
    project.write("lab/__init__.py", "")
    project.write("data/set/x.txt", "1")
    body = """
    (logs := Path(__file__).parent / "logs").mkdir(exist_ok=True)
    (logs / "last.json").write_text(str(time.time()))
    if not (cache := config.root / "labels.cache").exists():
        cache.write_text("3")
    run.report({"v": int(cache.read_text())})
    """
    write_method(project, body, "root: engine.DataPath = 'set'", spec="seeds: 3", file="lab/m.py")
    doubt = asked(project)
    assert "read data/set/labels.cache, which another trial wrote" in doubt
    assert "private" not in doubt  # a DataPath leads past the trial's folder
    answer(doubt, "shared")
    assert scores() == [3] * 3
    assert drive("spec.yaml").counts.trained == 0


def test_data_that_changes_under_a_trial_is_not_stored_under_the_old_key(project):
    project.write("data/x.txt", "1")
    body = """
    os.system(f"sh -c 'echo 2 > {config.file}'")
    run.report({"v": int(config.file.read_text())})
    """
    write_method(project, body, "file: engine.DataPath = 'x.txt'")
    answer(asked(project), "shared")
    assert Path("data/x.txt").read_text() == "1"
    (cause,) = drive("spec.yaml").snapshot.failures.values()
    assert "changed while the trial trained" in cause.reason
