"""A store of the release that first recorded reads: commands, a budget, a tag and kept files."""

import json
import shutil
from pathlib import Path

import pytest

import engine
from tests.driver import drive

FOLDER = Path(__file__).with_name("with_reads")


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
        for key, value in row.items():
            assert old[key] == (pytest.approx(value) if isinstance(value, float) else value)
    for trial in engine.trials(name):
        assert int(trial.files["last.txt"].read_text()) == len(trial.curve)
        assert "val_acc" in trial.log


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


def test_a_finished_budget_keeps_its_winner_until_its_search_or_code_changes(project):
    def search(*sets):
        return drive("budget.yaml", cpus=2, sets=sets).snapshot.sweep.cells[0].search

    kept = search("seeds=3")
    assert (len(kept.suggestions), kept.winner, kept) == (11, 8, search())
    project.write("train.py", Path("train.py").read_text() + "\nprint('edited')")
    assert search().suggestions[0].params == {"lr": 0.1}
