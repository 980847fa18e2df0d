"""Every way to run a trial gives it the same folder, watch and guard."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from engine.store import Store
from engine.store.sweeps import load_snapshot
from tests.trust.own import answer, outside, write_method

LAUNCHERS = {
    "inline": ["--inline"],
    "debug": ["--debug"],
    "ray_tune": ["--local"],
    "ray_train": ["--local", "--set", "resources.workers=2"],
}
BODY = """
import sqlite3, pyarrow, mine
native = pyarrow.OSFile(f"{OUTSIDE}/value") if run.rank == run.world_size - 1 else None
if run.rank == 0:
    with sqlite3.connect("notes.db") as notes:
        notes.execute("delete from notes")
    os.system("printf new > large.bin")
    images = len([*Path().rglob("*.jpg")])
    run.report({"images": images, "in_copy": mine.__file__.startswith(os.getcwd())})
"""


@pytest.mark.parametrize(
    "launcher",
    [
        "inline",
        "debug",
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("ray_tune", "ray_train")),
    ],
)
def test_a_trial_is_apart_watched_and_asked_about(project, database, monkeypatch, launcher):
    def sweep(*more, code=0):
        run = project.run if "ray" in launcher else project.invoke
        done = run("sweep", "spec.yaml", *LAUNCHERS[launcher], *more, code=code)
        return done.stdout + done.stderr

    with closing(sqlite3.connect("notes.db")) as notes, notes:
        notes.execute("create table notes(x)")
        notes.executemany("insert into notes values (?)", [("x" * 1000,)] * 3000)
    for name in ("data/a.jpg", "src/mine.py", "README.md"):
        project.write(name, "")
    project.write("large.bin", "o" * 3_000_000)
    write_method(project, BODY, top="sys.path.append(os.environ['TEST_PROJECT'] + '/src')")
    (outside(project) / "value").write_text("1")
    before = {name: Path(name).read_bytes() for name in ("notes.db", "large.bin")}

    answer(sweep(code=2), "include")
    sweep()
    (result,) = load_snapshot(Store("runs"), "spec").results.values()
    assert (result.placement["launcher"], result.metrics) == (launcher, {"images": 1, "in_copy": 1})
    assert {name: Path(name).read_bytes() for name in before} == before
    project.write("README.md", "News")
    assert "To train: 0" in sweep("--dry-run")
    (outside(project) / "value").write_text("2")
    assert f"retrained, as {outside(project)}/value changed" in sweep("--dry-run")
