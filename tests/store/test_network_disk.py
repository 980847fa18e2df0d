"""A store that several machines mount, each with caches of its own."""

import errno
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

import engine
from engine.store import Store, claims
from engine.store.claims import Claims, driving
from engine.store.code import Reads, read_record
from engine.store.housekeeping import Inventory
from engine.store.network import is_on_network
from engine.store.sweeps import load_snapshot
from engine.tracking.database import artifact_folder, sqlite_file, sqlite_uri
from engine.tracking.working_copy import readable, working_copy
from tests.disks import mounted
from tests.driver import drive, with_toy

TRAIN = """
import engine

class Config(engine.Config):
    lr: float = 0.5

def train(config: Config, run):
    for epoch in range(run.step, 3):
        print("epoch", epoch)
        run.report({"val_acc": config.lr + epoch}, state={"epoch": epoch})
"""
SEARCH = "search: {space: {lr: {low: 0.1, high: 1.0}}, trials: 2}"


@pytest.fixture
def disk(tmp_path_factory):
    return tmp_path_factory.mktemp("disk")


@pytest.fixture
def one(disk, tmp_path_factory):
    with mounted(disk, tmp_path_factory.mktemp("one")) as folder:
        yield folder


@pytest.fixture
def other(disk, tmp_path_factory):
    with mounted(disk, tmp_path_factory.mktemp("other")) as folder:
        yield folder


def test_a_remembered_miss_hides_nothing(disk, one):
    here, there = Store(str(one / "runs")), Store(str(disk / "runs"))
    assert is_on_network(one / "runs") and not is_on_network(disk)
    asks = {
        "read": (lambda: here.read("read/b/c"), b"12"),
        "size": (lambda: here.size("size/b/c"), 2),
        "list": (lambda: [entry.base_name for entry in here.entries("list/b")], ["c"]),
        "walk": (lambda: here.files_under("walk"), [("b/c", 2)]),
    }
    for name, (ask, answer) in asks.items():
        for folder in (disk / "runs", disk / "runs" / name, disk / "runs" / name / "b"):
            assert not ask()
            folder.mkdir(exist_ok=True)
        assert not ask() and here.size(f"{name}/b/c") is None
        there.write(f"{name}/b/c", b"12")
        assert not (one / "runs" / name / "b/c").exists()
        assert ask() == answer


def test_a_folder_that_was_missed_can_be_written_to(disk, one):
    assert not (one / "runs").exists()
    (disk / "runs/a").mkdir(parents=True)
    Store(str(one / "runs")).write("a/b/c", b"12")
    assert (disk / "runs/a/b/c").read_bytes() == b"12"


def test_a_file_that_another_machine_replaced_or_removed_is_seen_as_it_is(disk, one):
    here, there = Store(str(one)), Store(str(disk))
    for content in (b"short", b"a longer one", b"s"):
        there.write("a/b", content)
        assert (here.read("a/b"), here.size("a/b")) == (content, len(content))
    there.delete("a/b")
    assert (here.size("a/b"), here.entries("a")) == (None, [])
    there.write("a/b", b"")
    here.delete("a/b")
    assert there.entries("a") == []


def test_a_stale_handle_is_opened_again(tmp_path):
    answers = [OSError(errno.ESTALE, "Stale file handle"), None]

    def read():
        if error := answers.pop(0):
            raise error
        return b"whole"

    assert Store(str(tmp_path)).call("read", read) == b"whole"


def test_a_worker_finds_the_snapshot_and_upstream_trials_that_it_once_missed(project, disk, one):
    with_toy(project, "{method: toy.py:student, grid: {x: [0.2, 0.4]}, seeds: 1}")
    expected = drive("spec.yaml", str(disk / "runs")).values()
    trials = load_snapshot(store := Store(str(disk / "runs")), "spec").sweep.trials
    store.each(store.delete_folder, [f"trials/{key}" for key in trials if trials[key].needs])
    for path in [path for path in (disk / "runs").rglob("*") if path.is_file()]:
        path.rename(aside := disk / "aside")
        assert not (one / path.relative_to(disk)).exists()
        aside.rename(path)
    outcome = drive("spec.yaml", str(one / "runs"))
    assert outcome.values() == expected and outcome.counts.trained == 2


def test_asking_the_server_is_nothing_that_a_trial_read_or_wrote(project, disk, monkeypatch):
    monkeypatch.setenv("ENGINE_CHECKPOINT_SECONDS", "0")
    project.write("train.py", TRAIN)
    project.write("spec.yaml", "{method: train.py:train, seeds: 1}")
    with mounted(disk, project.folder / "runs"):
        (result,) = drive("spec.yaml").snapshot.results.values()
        reads = read_record(Store("runs"), result.reads, Reads)
        assert (result.metrics, result.kept, reads.written) == ({"val_acc": 2.5}, {}, [])
        assert [path for path in reads.files if "runs" in path] == []


def test_drivers_that_see_no_other_still_share_no_claim(one, other, monkeypatch):
    monkeypatch.setattr(claims, "live_drivers", lambda *_: [])
    keys, won = [str(number) for number in range(30)], []

    def race(folder):
        own = Claims(Store(str(folder)), "spec")
        won.extend(key for wanted in keys for key in own.claim([wanted]))

    threads = [threading.Thread(target=race, args=[folder]) for folder in (one, other) * 2]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(won) == sorted(keys)


def test_another_machines_lock_holds_until_it_lapses(disk, one, other, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(claims, "_machine", lambda: "another machine")
        first = Claims(Store(str(one)), "spec")
    assert first.claim(["key"]) == {"key"}
    (disk / "drivers" / f"{first.driver.id}.json").unlink()  # as if it were not seen yet
    with driving(Store(str(other)), "spec") as second:
        assert second.claim(["key"]) == set()
        monkeypatch.setattr(claims, "LAPSE_SECONDS", 0)
        assert second.claim(["key"]) == {"key"}
        first.release(["key"])
        assert [file.name for file in disk.glob("drivers/claims/*/*")] == [second.driver.id]
    assert list(disk.glob("drivers/claims/*")) == []


@pytest.mark.parametrize(
    ("method", "own", "suggestions"),
    [
        ("method: train.py:train", "weights.pt", []),
        ("command: 'python script.py {lr}'", "printed.zip", ["printed.zip"]),
    ],
)
def test_a_finished_trial_leaves_five_files(project, method, own, suggestions):
    project.write("train.py", TRAIN)
    project.write("script.py", "import sys\nprint('val_acc:', sys.argv[1])")
    project.write(
        "spec.yaml", f"{{{method}, config: {{lr: 0.5}}, maximize: val_acc, seeds: 1, {SEARCH}}}"
    )
    drive("spec.yaml")
    (table,) = engine.trials("spec")
    left = {
        folder.name: sorted(
            file.suffix if "stint" in file.name else file.name.rpartition("-")[2]
            for file in folder.iterdir()
        )
        for folder in Path("runs/trials").iterdir()
    }
    usual = [".events", ".log", "curve.parquet", "result.json"]
    assert left.pop(table.key) == sorted([*usual, own])
    assert list(left.values()) == [sorted(usual + suggestions)] * 2
    assert load_snapshot(Store("runs"), "spec").failures == {}


def note(uri, text):
    with closing(sqlite3.connect(sqlite_file(uri))) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS notes (text)")
        database.execute("INSERT INTO notes VALUES (?)", [text])


def notes(uri):
    with closing(sqlite3.connect(sqlite_file(uri))) as database:
        return [text for (text,) in database.execute("SELECT * FROM notes")]


def test_notes_go_from_machine_to_machine_and_sqlite_stays_off_the_disk(disk, one, other):
    note(sqlite_uri(disk / "mlflow.db"), "old")
    for folder in (one, other, one):
        with working_copy(folder / "mlflow.db", Store(str(folder)), pytest.fail) as uri:
            assert not is_on_network(sqlite_file(uri))
            assert artifact_folder(uri) == folder / "mlflow-artifacts"
            note(uri, folder.name)
            (inventory := Inventory(Store(str(folder)))).remove(inventory.unreferenced())
        assert not sqlite_file(uri).parent.exists()
    copy = readable(sqlite_uri(other / "mlflow.db"))
    assert not is_on_network(sqlite_file(copy))
    assert notes(copy) == ["old", one.name, other.name, one.name]


def test_a_second_ui_says_that_it_keeps_no_notes(disk, one, other):
    note(original := sqlite_uri(disk / "mlflow.db"), "old")
    said = []
    with working_copy(one / "mlflow.db", Store(str(one)), pytest.fail) as first:
        with working_copy(other / "mlflow.db", Store(str(other)), said.append) as second:
            note(second, "second")
        note(first, "first")
    assert notes(original) == ["old", "first"]
    assert "are not kept" in said[0]


def test_a_database_that_was_written_meanwhile_is_not_replaced(disk, one):
    note(original := sqlite_uri(disk / "mlflow.db"), "old")
    said = []
    with working_copy(one / "mlflow.db", Store(str(one)), said.append) as uri:
        note(uri, "ours")
        note(original, "theirs")
    (beside,) = disk.glob("mlflow-*.db")
    assert (notes(original), notes(sqlite_uri(beside))) == (["old", "theirs"], ["old", "ours"])
    assert beside.name in said[0]
