"""A store written by commit 9e42dd5: commands, a budget, a tag and kept files.

That release was the first to record reads. Each JSON file is what its `report` printed.
"""

import json
import shutil
from pathlib import Path

import pytest

import engine
from engine.store import Store
from engine.store.sweeps import load_snapshot
from engine.store.trials import read_curve
from tests.driver import drive
from tests.release.test_stores import on_their_python

FOLDER = Path(__file__).with_name("with_reads")
DROPPED = {"ci_low", "ci_high", "p_holm"}
"""The rows' fields that CHANGELOG.md tells users to replace."""


@pytest.fixture(autouse=True)
def release(project, monkeypatch):
    monkeypatch.setenv("ENGINE_OWNER", "researcher")
    shutil.copytree(FOLDER, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.json"))
    shutil.unpack_archive("runs.zip", "runs")
    project.write(".gitignore", "local.py")


@pytest.mark.parametrize("name", ["table", "table@submitted", "budget", "workers"])
def test_it_opens_whole_and_reports_the_same(project, name):
    then = json.loads((FOLDER / f"{name.partition('@')[0]}.json").read_text())
    for row, old in zip(project.report(name), then, strict=True):
        assert old.keys() - row.keys() == DROPPED
        for key, value in row.items():
            assert old[key] == (pytest.approx(value) if isinstance(value, float) else value)
    trials = engine.trials(name)
    assert len(trials) == sum(row["n"] for row in then if row["metric"] == "val_acc") > 0
    for trial in trials:
        assert int(trial.files["last.txt"].read_text()) == len(trial.curve)
        assert "val_acc" in trial.log


def test_every_trial_of_its_search_opens():
    store = Store("runs")
    snapshot = load_snapshot(store, "budget")
    stored = {**snapshot.results, **snapshot.pruned}
    assert snapshot.pruned and stored.keys() == snapshot.sweep.trials.keys()
    assert all(len(read_curve(store, result)) == result.steps for result in stored.values())


@pytest.mark.parametrize("name", ["table", "budget", "workers"])
def test_the_upgrade_retrains_nothing(name):
    assert drive(f"{name}.yaml", cpus=2).counts.trained == 0


@pytest.mark.parametrize("change", ["file", "variable", "workers"])
def test_what_they_recorded_still_counts(project, monkeypatch, change):
    if change == "file":
        project.write("local.py", "BONUS = 2")
    if change == "variable":
        monkeypatch.setenv("LAB_SHIFT", "1")
    sets = ["resources.workers=1"] * (change == "workers")
    assert drive("workers.yaml", cpus=2, sets=sets).counts.trained == 1


@pytest.mark.slow
@on_their_python
def test_a_finished_budget_keeps_its_winner_until_its_search_or_code_changes(project):
    def search(*sets):
        return drive("budget.yaml", cpus=2, sets=sets).snapshot.sweep.cells[0].search

    kept = search("seeds=3")
    assert (len(kept.suggestions), kept.winner, kept) == (11, 8, search())
    project.write("train.py", Path("train.py").read_text() + "\nprint('edited')")
    assert search().suggestions[0].params == {"lr": 0.1}
