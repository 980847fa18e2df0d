"""`eval`, `tag` and `export`."""

import shutil
import zipfile
from pathlib import Path
from unittest.mock import patch

import pytest

import engine
from tests.conftest import ROOT
from tests.tables.made_up import like_built_ins, made_up

METHOD = """
import random
import engine

class Config(engine.Config):
    primary = "score"
    gain: float = 0

def train(config: Config, run):
    score = config.gain + run.seed
    with open("note.txt", "w") as note:
        note.write(str(score))
    run.report({"score": score})
"""
EVAL = """
from helper import FACTOR

def more(trial):
    offset = float(open("offset.txt").read())
    return {"more": FACTOR * float(trial.files["note.txt"].read_text()) + offset}
"""
SPEC = "method: m.py:train\nvariants: {A: {}, B: {gain: 10}}\nseeds: 2\nproject: {}\n"


@pytest.fixture
def swept(project):
    files = {"m.py": METHOD, "spec.yaml": SPEC, "e.py": EVAL, "helper.py": "FACTOR = 2"}
    for name, text in (files | {"offset.txt": "0"}).items():
        project.write(name, text)
    sweep(project)
    return project


def sweep(project, *words, **options):
    return project.invoke("sweep", "spec.yaml", "--inline", *words, **options)


def values(project, name="spec", metric="more"):
    return [row["values"] for row in project.report(name) if row["metric"] == metric]


@pytest.mark.slow
def test_eval_adds_metrics_and_caches_them_by_what_it_read(swept):
    def told():
        return swept.invoke("eval", "spec", "e.py:more").stderr.splitlines()[-1]

    assert told() == "4 evaluated, 0 reused, 0 failed"
    assert values(swept) == [[0, 2], [20, 22]]
    assert "21.00 ± 1.41" in swept.invoke("report", "spec").stdout
    swept.write("e.py", EVAL + "# a comment")
    assert told() == "0 evaluated, 4 reused, 0 failed"
    for name, text, first in (("helper.py", "FACTOR = 30", [0, 30]), ("offset.txt", "1", [1, 31])):
        swept.write(name, text)
        assert told() == "4 evaluated, 0 reused, 0 failed" and values(swept)[0] == first

    assert "2 of 6 trials lack that" in " ".join(sweep(swept, "--set", "seeds=3").stdout.split())
    assert told() == "2 evaluated, 4 reused, 0 failed"
    sweep(swept, "--rerun", "--where", "variant=B")
    assert len(values(swept)) == 1
    swept.invoke("eval", "spec", "e.py:more", "--remove")
    assert values(swept) == []


def test_eval_refuses_what_it_cannot_use_and_keeps_what_worked(swept):
    bodies = {
        "clash": ("trial", "{'score': 1}", "already has"),
        "bare": ("trial", "3", "dict of metrics"),
        "text": ("trial", "{'a': '1'}", "one number"),
        "two": ("config, run", "{}", "one argument"),
        "part": ("trial", "{'inverse': 1 / trial.seed}", None),
    }
    swept.write("f.py", "".join(f"def {n}({a}): return {b}\n" for n, (a, b, _) in bodies.items()))
    before = swept.report("spec")
    for name, (_, _, message) in list(bodies.items())[:-1]:
        assert message in swept.invoke("eval", "spec", f"f.py:{name}", code=2).stderr
    assert "Did you mean 'part'" in swept.invoke("eval", "spec", "f.py:prat", code=2).stderr
    assert swept.report("spec") == before
    told = swept.invoke("eval", "spec", "f.py:part", code=1).stderr
    assert "Failed on 2 trials" in told and "ZeroDivisionError" in told
    assert values(swept, metric="inverse") == [[1], [1]]


@pytest.mark.slow
def test_a_tag_outlives_reruns_edits_and_cleaning(swept):
    assert swept.invoke("tag", "spec", "submitted").stdout == "spec@submitted holds 4 results.\n"
    swept.invoke("tag", "spec", "submitted")
    then = swept.invoke("report", "spec").stdout
    swept.write("m.py", METHOD.replace("+ run.seed", "+ run.seed + random.SystemRandom().random()"))
    sweep(swept, "--rerun")
    assert "never changes" in swept.invoke("tag", "spec", "submitted", code=2).stderr
    swept.invoke("tag", "spec", "second")
    second = values(swept, metric="score")
    sweep(swept, "--rerun")
    for words in (("clean", "--outdated"), ("clean", "--weights"), ("remove", "spec")):
        swept.invoke("store", *words, "--yes")

    for name in ("spec@submitted", "spec.yaml@submitted"):
        assert swept.invoke("report", name).stdout == then
    notes = [float(trial.files["note.txt"].read_text()) for trial in engine.trials("spec@second")]
    assert notes == second[0] + second[1]
    assert "4 done" in swept.invoke("status", "spec@submitted").stdout
    swept.invoke("eval", "spec@submitted", "e.py:more")
    assert values(swept, "spec@submitted") == [[0, 2], [20, 22]]
    swept.write("offset.txt", "1")
    assert "never change" in swept.invoke("eval", "spec@submitted", "e.py:more", code=2).stderr
    for name in ("spec@submitted", "spec@second"):
        swept.invoke("store", "remove", name, "--yes")
    assert not any(Path("runs/trials").iterdir())


def test_tags_are_checked(project):
    made_up(project.folder, "seeds: 2")
    assert "will not do" in project.invoke("tag", "spec", "../a", code=2).stderr
    project.invoke("tag", "spec", "v1")
    assert "Did you mean 'spec@v1'" in project.invoke("report", "spec@v2", code=2).stderr


def unpack(monkeypatch, folder):
    shutil.unpack_archive("paper.zip", folder)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("ENGINE_OWNER", "reviewer")


@pytest.mark.slow
def test_an_export_prints_and_trains_the_same_table_elsewhere(swept, monkeypatch, tmp_path_factory):
    swept.invoke("eval", "spec", "e.py:more")
    then = swept.report("spec")
    swept.invoke("tag", "spec", "submitted")
    swept.write("m.py", "raise SystemExit")
    swept.invoke("export", "spec@submitted", "-o", "paper.zip")
    names = set(zipfile.ZipFile("paper.zip").namelist())
    wanted = ("table.tex", "versions.txt", "figures/forest-score.pdf", "eval/e.py", "README.txt")
    assert {"m.py", "spec.yaml", *(f"exported/{name}" for name in wanted)} <= names

    unpack(monkeypatch, tmp_path_factory.mktemp("elsewhere"))
    assert swept.report("spec") == swept.report("spec.yaml") == then
    assert swept.invoke("report", "spec").stdout == Path("exported/table.txt").read_text()
    assert "4 trained" in sweep(swept, "--rerun").stderr
    swept.invoke("eval", "spec", "e.py:more")
    assert swept.report("spec") == then


def test_a_built_in_methods_export_has_its_spec_whole(project, monkeypatch, tmp_path_factory):
    spec = ROOT / "ablations/jocot_plus.yaml"
    snapshot, _ = made_up(project.folder, spec, like_built_ins, profile="demo")
    with patch("engine.api.exporting.write_figures"):
        project.invoke("export", "jocot_plus-demo", "-o", "paper.zip")
    unpack(monkeypatch, tmp_path_factory.mktemp("elsewhere"))
    assert (
        "engine sweep jocot_plus-demo.yaml --local --rerun"
        in Path("exported/README.txt").read_text()
    )
    plan = project.invoke("sweep", "jocot_plus-demo.yaml", "--dry-run").stdout
    assert f"Already finished: {len(snapshot.results)}. To train: 0" in plan
