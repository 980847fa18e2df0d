"""The log is the record: a doubt stops the sweep, and no answer or new reading trains anything."""

import re
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest

import engine
from engine.store import Store
from engine.store.sweeps import load_snapshot
from engine.tables.figures.curves import band
from tests.driver import drive
from tests.trust.own import asked, flat, outside, said, scores, write_command, write_method

BEST = "maximize: val_acc\nselect: best_val\n"
PRINTS = """
import csv, sys
rows = csv.writer(open("m.csv", "w"))
rows.writerow(["val_acc", "test_acc"])
for val in (1, 5, 3):
    print(f"val_acc: {val} test_acc: {val + 1} val_loss: {val}")
    print(f"val_acc: {10 * val}", file=sys.stderr)
    rows.writerow([100 * val, 0])
"""


def paste(doubt, value):
    """The line that follows the reading which gives `value`."""
    line = re.search(
        rf"# {value}\b.*? ((?:metrics|maximize): (?:\{{.*?\}}+|\S+))(?= #| Or leave|$)", doubt
    )[1]
    spec = re.sub(rf"(?m)^{line.split()[0]}.*", "", Path("spec.yaml").read_text())
    Path("spec.yaml").write_text(f"{spec}\n{line}\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sets", "metric", "value"),
    [
        (["select=best_val"], "test_acc", 6),
        (["select=mean"], "test_acc", 4),
        (["select={mean_of_last: 2}"], "val_acc", 4),
        (["select=best_val", "maximize=null", "minimize=val_loss"], "test_acc", 2),
        (["metrics.from=stderr"], "val_acc", 30),
        (["metrics.from=m.csv"], "val_acc", 300),
        ([r"metrics.pattern='t_acc: (?P<val_acc>\d)'"], "val_acc", 4),
    ],
)
def test_a_new_reading_of_a_command_trains_nothing(project, sets, metric, value):
    write_command(project, "python run.py", PRINTS, "maximize: val_acc")
    assert scores("val_acc") == [3]
    before = set(Path("runs").rglob("*"))
    words = [word for one in sets for word in ("--set", one)]
    assert "Read again, without training: 1" in said(project, "--dry-run", *words)
    assert set(Path("runs").rglob("*")) == before
    driven = drive("spec.yaml", sets=[*sets, "name=other"])
    assert (flat(driven, metric), driven.counts.trained) == ([value], 0)
    (trial,) = engine.trials("other")
    assert "val_acc: 5" in trial.log and "m.csv" in trial.files
    project.write("run.py", PRINTS.replace("(1, 5, 3)", "(1, 5, 4)"))
    assert drive("spec.yaml", sets=["select=mean", "name=third"]).counts.trained == 1


def test_a_new_reading_of_a_method_trains_only_for_weights_that_are_needed(project):
    body = "for val in (1, 5, 3): run.report({'val_acc': val, 'v': val + 1}, weights={'w': val})"
    write_method(project, body, spec="maximize: val_acc")
    assert scores() == [4]
    for select, value in (("best_val", 6), ("mean", 4)):
        driven = drive("spec.yaml", sets=[f"select={select}", "name=b"])
        assert (flat(driven), driven.counts.trained) == ([value], 0)
        assert engine.trials("b")[0].weights == (None if select == "best_val" else {"w": 3})
    assert "never reports" in asked(project, "--set", "select=best_val", "--set", "maximize=vl")
    sets = ["select=best_val", "maximize=v", "log_models=true"]
    assert drive("spec.yaml", sets=sets).counts.trained == 1


def test_a_doubt_stops_the_sweep_at_once_and_its_answer_trains_nothing(project):
    script = f"""
    print(file=open("{outside(project)}/starts", "a"))
    for val, test in ((5, 41), (9, 82), (7, None)):
        print("val_acc:", val)
        test and print("test_acc:", test)
    """
    write_command(project, "python run.py {seed}", script, f"{BEST}seeds: 3")
    doubt = asked(project)
    assert "stdout:2: test_acc: 41" in doubt and "stdout:4: test_acc: 82" in doubt
    assert not load_snapshot(Store("runs"), "spec").results
    assert "in doubt" in (explained := project.invoke("explain", "spec").stdout)
    assert "choose: {test_acc: after}" in explained
    assert asked(project) == doubt
    assert "To train: 2" in said(project, "--dry-run", "--set", "report.metrics=[val_acc]")
    paste(doubt, 82)
    assert scores("test_acc") == [82] * 3
    assert (outside(project) / "starts").read_text() == "\n" * 3


def test_a_missing_column_comes_with_a_pattern_that_keeps_the_others(project):
    script = "print('val_acc: 3'); print('the bleu came to 24 points')"
    write_command(project, "python run.py", script, BEST + "report: {metrics: [val_acc, bleu]}")
    paste(" ".join(said(project).split()).replace("']}", "']} #"), 24)
    driven = drive("spec.yaml")
    assert (flat(driven, "val_acc"), flat(driven, "bleu"), driven.counts.trained) == ([3], [24], 0)


def test_a_search_waits_for_the_answer(project):
    script = "import sys; print('Dev-a val_acc:', sys.argv[1], 'Dev-b val_acc: 0')"
    write_command(project, "python run.py {x}", script, f"{BEST}search: {{space: {{x: [1, 2]}}}}")
    assert "stands for several values" in asked(project)
    assert scores("Dev-a_val_acc", sets=["maximize=Dev-a_val_acc"]) == [2]


@pytest.mark.parametrize(("crash", "word"), [("1 / 0", "traceback"), ("exit()", "short")])
def test_an_early_end_with_exit_code_0_is_a_doubt(project, crash, word):
    project.write("train.py", f"print('val_acc: 1', flush=True); {crash}")
    spec = f"{BEST}config: {{epochs: 2}}\nlength: {{key: epochs}}"
    write_command(project, "sh run.sh {epochs}", "python train.py | tee log", spec)
    assert f"metrics: {{accept: {word}}}" in asked(project)
    driven = drive("spec.yaml", sets=["metrics.accept=[traceback, short]"])
    assert (flat(driven, "val_acc"), driven.counts.trained) == ([1], 0)


def test_explain_and_the_page_show_each_values_line(project):
    script = PRINTS + "print('<b>best val_acc: 5')"
    write_command(project, "python run.py {x}", script, f"{BEST}grid: {{x: [1, 2]}}")
    drive("spec.yaml")
    text = project.invoke("explain", "spec", "--where", "x=2", "--metric", "test_acc").stdout
    assert "x=2 (seed 0)" in text and "test_acc = 6, at step 1 of steps 0 to 2" in text
    assert "> stdout:2: val_acc: 5 test_acc: 6" in text and "  stdout:1: val_acc: 1" in text
    assert project.invoke("explain", "spec").stdout.count("(seed 0)") == 1
    assert "test_acc" in project.invoke("explain", "spec", "--metric", "tst_acc", code=2).stderr
    page = project.invoke("report", "spec", "--format", "html").stdout
    assert "test_acc = 6 from stdout:2: val_acc: 5" in page and "<b>best" not in page


def test_explain_shows_a_methods_step(project):
    write_method(project, "for val in (1, 5, 3): run.report({'val_acc': val})", spec=BEST)
    drive("spec.yaml")
    assert "> step 1: {'val_acc': 5.0}" in project.invoke("explain", "spec").stdout


@pytest.mark.slow
def test_explain_shows_a_trial_that_is_running(project, database):

    script = "import time; print('val_acc: 4'); time.sleep(600)"
    write_command(project, "python run.py", script, BEST)
    process = project.start("sweep", "spec.yaml", "--inline")
    try:
        while not [*Path("runs").glob("live/*.log.*0")]:
            assert process.poll() is None
            time.sleep(0.2)
        text = project.invoke("explain", "spec").stdout
    finally:
        process.terminate()
        process.communicate()
    assert "not finished" in text and "> stdout:1: val_acc: 4" in text


def test_a_secret_is_not_in_the_record(project):

    script = "import os; print(t := os.environ['T'], 'v: 1'); open('a.json', 'w').write(t)"
    write_command(project, "python run.py", script, "pass_env: [T]")
    said(project, env={"T": "made-up-secret"})
    with zipfile.ZipFile(next(Path("runs").rglob("*printed.zip"))) as record:
        assert b"*" * 14 in record.read("files/a.json")
        assert not [name for name in record.namelist() if b"secret" in record.read(name)]


@pytest.mark.slow
def test_event_files_keep_their_steps_and_their_folders(project):
    script = """
    from tensorboardX import SummaryWriter
    for folder, curve in {"learn": (1, 2, 3), "val": (4, 6, 5), "test": (7, 8, 9)}.items():
        with SummaryWriter(f"logs/{folder}") as writer:
            for frames, value in zip((100, 500, 9000), curve):
                writer.add_scalar("acc", value, frames)
    """
    spec = "metrics: {from: tensorboard}\nmaximize: acc\nselect: best_val"
    write_command(project, "python run.py", script, spec)
    paste(asked(project), 6)
    driven = drive("spec.yaml")
    assert (flat(driven, "test/acc"), flat(driven, "learn/acc"), driven.counts.trained) == (
        [8],
        [2],
        0,
    )
    assert [step["step"] for step in engine.trials("spec")[0].curve] == [100, 500, 9000]


def test_seeds_are_averaged_along_the_curves_own_axis():

    axes = (np.arange(gap, 1001.0, gap) for gap in (10, 100))
    x, mean, sd = band([{"frames": at, "ret": at / 10} for at in axes], "ret", "frames")
    assert (x[0], x[-1]) == (100, 1000)
    assert mean == pytest.approx(x / 10) and sd == pytest.approx(0 * x, abs=1e-9)
