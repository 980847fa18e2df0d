"""Stores written by earlier releases. The folders beside this file are never written again.

Each holds a user's method, specs, data, the zipped store, and `report`'s JSON at the time. In
`mine`, seed 2 of "Alone" was interrupted, and has a checkpoint.
"""

import csv
import io
import json
import re
import shutil
import sys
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
PRINTED = {"mine": (["test_loss"], 3), "papers": (["test_accuracy", "test_map", "test_rank1"], 2)}
"""Each table's columns, and its digits."""
PAIRED = {"ci_low": "low", "ci_high": "high", "p_holm": "p"}
"""The stored rows' fields, and those that hold their values under `test: paired`."""

on_their_python = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="new trials would mix this Python with the store's"
)


@pytest.fixture(params=range(1, FORMAT + 1))
def release(project, request, monkeypatch):
    monkeypatch.setenv("ENGINE_OWNER", "researcher")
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
    snapshot.sweep.spec.setdefault("report", {})["test"] = "paired"
    now, then = json.loads(render(snapshot, "json", store)), rows_of_the_time(name)
    for row, old in zip(now, then, strict=True):
        for key, value in old.items():
            assert row[key] == (pytest.approx(value) if isinstance(value, float) else value)
    printed = list(csv.DictReader(io.StringIO(render(snapshot, "csv", store))))
    for row, old in zip(printed, then, strict=True):
        assert (row["variant"], row["metric"]) == (old["variant"], old["metric"])
        for key in ("n", "values", "mean", "sd", "diff", "low", "high", "p"):
            assert json.loads(row[key] or "null") == pytest.approx(old[key])


@pytest.mark.parametrize("format", sorted({*FORMATS} - {"csv", "json"}))
@pytest.mark.parametrize("name", SWEEPS)
def test_its_tables_print_the_numbers_of_the_time(release, name, format):
    metrics, digits = PRINTED[name]
    then = rows_of_the_time(name)
    snapshot = load_snapshot(Store("runs"), name)
    snapshot.sweep.spec.setdefault("report", {})["test"] = "paired"
    page = render(snapshot, format, Store("runs"))
    if format == "html":  # a line for each row, as in the other formats
        page = re.sub("<[^>]*>", " ", re.sub("</?tr[^>]*>", "\n", " ".join(page.split())))
    for variant in {row["variant"] for row in then}:
        rows = [r for m in metrics for r in then if (r["variant"], r["metric"]) == (variant, m)]
        first, *later = re.findall(rf"(?m)^[| ]*{variant} +(?=[|&\d–+-])(.*)", page)
        assert numbers(first) == rounded(rows, ("mean", "sd"), digits)
        if differences := rounded(rows, ("diff", "low", "high", "p"), digits):
            assert numbers(later[0]) == differences


def rows_of_the_time(name):
    rows = json.loads(Path(f"{name}.json").read_text())
    return [{PAIRED.get(key, key): value for key, value in row.items()} for row in rows]


def numbers(line):
    signed = line.replace("$-$", "-").replace("−", "-")
    return [float(number) for number in re.findall(r"-?\d+\.\d+", signed)]


def rounded(rows, keys, digits):
    return [round(row[key], digits) for row in rows for key in keys if row[key] is not None]


def test_results_without_reads_are_kept_by_a_version_or_by_their_user(release, project):
    before = sorted(Path("runs/trials").rglob("*"))
    plan = project.invoke("sweep", "mine.yaml", "--dry-run").stdout
    assert "retrained, as engine's record of what" in plan
    assert drive("papers.yaml", where=["variant=JoCoT"]).counts.trained == 0
    assert drive("mine.yaml", same_results=True).counts.trained == 0
    assert drive("mine.yaml").counts.trained == 0
    assert engine.outputs("mine", "guesses").num_rows == 4
    assert sorted(Path("runs/trials").rglob("*")) == before
    old = drive("mine.yaml").values("test_loss")
    more = drive("mine.yaml", sets=["seeds=3"], same_results=True).values("test_loss")
    assert {name: (len(values), values[:2]) for name, values in more.items()} == {
        name: (3, values) for name, values in old.items()
    }


@pytest.mark.slow
@on_their_python
def test_a_method_with_a_new_version_is_trained_again_and_loses_nothing(release, capsys):
    before = set(Path("runs/trials").rglob("*"))
    assert drive("papers.yaml").counts.trained == 2
    assert "as the version of spue_net changed" in capsys.readouterr().err
    assert before < set(Path("runs/trials").rglob("*"))


def test_a_store_from_a_later_release_is_refused_untouched(release, project):
    Path("runs/engine-store.json").write_text(json.dumps({"format": FORMAT + 1}))

    def contents():
        return {file: file.read_bytes() for file in Path("runs").rglob("*") if file.is_file()}

    before = contents()
    for words in (("sweep", "mine.yaml"), ("report", "mine"), ("store", "clean", "--yes")):
        assert "Upgrade engine" in project.invoke(*words, code=2).stderr
    assert contents() == before


def test_a_trial_stored_under_a_setting_named_version_is_found(project, monkeypatch):
    monkeypatch.setenv("ENGINE_OWNER", "researcher")
    shutil.copytree(Path(__file__).with_name("version_field"), ".", dirs_exist_ok=True)
    shutil.unpack_archive("runs.zip", "runs")
    driven = drive("versioned.yaml", same_results=True)
    assert (driven.counts.reused, driven.counts.trained) == (1, 0)
    assert [*drive("versioned.yaml", sets=["config.version=3"]).values("score").values()] == [[3]]


def test_a_stored_noise_recall_is_mended_to_the_last_steps(release):
    store = Store("runs")
    key = load_snapshot(store, "papers").sweep.cells[0].keys[0]
    file = Path("runs/trials", key, "result.json")
    result = json.loads(file.read_text())
    result["metrics"]["noise_recall"] = -1  # as if another step had been the best
    file.write_text(json.dumps(result))
    mended = load_snapshot(store, "papers").results[key]
    assert mended.metrics["noise_recall"] == read_curve(store, mended)[-1]["noise_recall"]
