"""Stores written by earlier releases. The folders beside this file are never written again.

Each holds a user's method, specs, data, the zipped store, and `report`'s JSON at the time. In
`mine`, seed 2 of "Alone" was interrupted, and has a checkpoint.
"""

import json
import shutil
from pathlib import Path

import pytest

import engine
from engine.store import Store
from engine.store.files import FORMAT
from engine.store.sweeps import load_snapshot
from engine.store.trials import output_names, read_curve, read_output, read_weights
from engine.tables import FORMATS, render
from tests.driver import drive

SWEEPS = ("mine", "papers")


@pytest.fixture(params=range(1, FORMAT + 1))
def release(project, request):
    shutil.copytree(Path(__file__).with_name(f"format{request.param}"), ".", dirs_exist_ok=True)
    shutil.unpack_archive("runs.zip", "runs")


@pytest.mark.parametrize("name", SWEEPS)
def test_it_opens_whole_and_reports_the_same(release, name):
    store = Store("runs")
    snapshot = load_snapshot(store, name)
    assert snapshot.results.keys() | snapshot.pruned.keys() == snapshot.sweep.trials.keys()
    for result in snapshot.results.values():
        assert len(read_curve(store, result)) == result.steps
        assert all(read_output(store, result, n) is not None for n in output_names(result))
    for key in (key for cell in snapshot.sweep.cells for key in cell.keys):
        assert read_weights(store, snapshot.results[key])
    now, then = (
        json.loads(render(snapshot, "json", store)),
        json.loads(Path(f"{name}.json").read_text()),
    )
    for row, old in zip(now, then, strict=True):
        for key, value in old.items():
            assert row[key] == (pytest.approx(value) if isinstance(value, float) else value)
    assert all(render(snapshot, format, store) for format in FORMATS if format != "html")


def test_it_is_extended_without_retraining(release):
    assert [drive(f"{name}.yaml").counts.trained for name in SWEEPS] == [0, 0]
    engine.best("mine", output="final.yaml")
    assert drive("final.yaml").counts.trained == 0
    assert engine.outputs("mine", "guesses").num_rows == 4
    assert not Path("steps").exists()

    assert drive("mine.yaml", sets=["seeds=3"], where=["variant=Alone"]).counts.trained == 1
    assert Path("steps").read_text().splitlines() == [f"2 {step}" for step in range(4, 10)]
    assert drive("mine.yaml", sets=["seeds=3", "search.trials=7"]).counts.failed == 0


def test_a_store_from_a_later_release_is_refused_untouched(release, project):
    Path("runs/engine-store.json").write_text(json.dumps({"format": FORMAT + 1}))

    def contents():
        return {file: file.read_bytes() for file in Path("runs").rglob("*") if file.is_file()}

    before = contents()
    for words in (("sweep", "mine.yaml"), ("report", "mine"), ("store", "clean", "--yes")):
        assert "Upgrade engine" in project.run(*words, code=2).stderr
    assert contents() == before
