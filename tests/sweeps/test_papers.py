"""Searches, logged models and outputs, with the papers' own methods."""

import csv
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from engine.method import find_method
from engine.methods.reid.ranking import Embedded
from engine.methods.reid.samples import cameras, identities
from engine.methods.reid.synthetic import draw
from engine.store import Store
from engine.store.sweeps import load_snapshot
from tests.driver import Driven, drive
from tests.mirrored import assert_mirrors, runs_of, sync
from tests.noisy_labels.samples import blobs
from tests.processes import wait_until
from tests.reid.brute_force import reference_scores

SEARCH = """
method: jocot
config:
  data: {format: table, path: blobs.csv}
  hidden: [8]
  epochs: 12
  lr: 1e-2
  batch_size: 32
  precision: fp64
grid: {noise.rate: [0.3, 0.5]}
search:
  space: {lambda: {low: 0.05, high: 0.95}}
  trials: 8
  batch: 2
  startup: 3
seeds: 2
"""


@pytest.fixture
def table(project):
    frame = blobs(400, ("=sit", "fall", "walk"))
    frame.to_csv(project.write("data/blobs.csv", ""), index=False)
    return frame


def rows_tested():
    values = {"data": {"format": "table", "path": "blobs.csv"}}
    return find_method("jocot").config.model_validate(values).data.load().split(0).test


@pytest.mark.slow
def test_changing_every_test_label_changes_no_suggestion_or_winner(project, table):
    spec = project.write("spec.yaml", SEARCH.replace("0.3, 0.5", "0.3").replace("s: 12", "s: 6"))
    before, rows = drive(spec), rows_tested()
    shifted = {"=sit": "fall", "fall": "walk", "walk": "=sit"}
    table.loc[rows, "label"] = table.loc[rows, "label"].map(shifted)
    table.to_csv("data/blobs.csv", index=False)
    after = drive(spec)
    assert after.counts.reused == 0
    assert after.suggestions() == before.suggestions()
    assert [c.params for c in after.snapshot.sweep.cells] == [
        c.params for c in before.snapshot.sweep.cells
    ]
    assert after.values("test_accuracy") != before.values("test_accuracy")


@pytest.mark.slow
def test_a_study_is_the_same_on_one_core_or_two_and_after_kill_9(project, database, table):
    spec = project.write("spec.yaml", SEARCH)
    driver = project.start("sweep", spec)
    wait_until(lambda: len(list(Path().glob("runs/trials/*/result.json"))) >= 12, driver)
    driver.kill()
    driver.communicate()
    counts = project.sweep(spec)
    assert min(counts["reused"], counts["trained"]) > 0
    resumed, alone = Driven(None, load_snapshot(Store("runs"), "spec"), []), drive(spec, "alone")
    assert resumed.suggestions() == alone.suggestions()
    assert resumed.values("test_accuracy") == alone.values("test_accuracy")
    assert_mirrors(resumed.snapshot)

    project.invoke("best", "spec", "-o", "final.yaml")
    final = json.loads(project.invoke("sweep", "final.yaml", "--inline", "--json").stdout)
    assert final["trained"] == 0
    assert [row["values"] for row in final["table"]] == [row["values"] for row in counts["table"]]


def test_the_rejected_rows_come_as_a_table(project, table):
    spec = SEARCH.split("grid:")[0] + "  forget_rate: 0.25\nseeds: 2"
    results = drive(project.write("spec.yaml", spec)).snapshot.results.values()
    rows = list(csv.DictReader(io.StringIO(project.invoke("outputs", "spec", "rejected").stdout)))
    for student in (result for result in results if result.method == "jocot"):
        own = [row for row in rows if row["seed"] == str(student.seed)]
        assert len(own) == round(320 * (1 - student.metrics["kept_share"] / 100))
    assert all(row["label"].lstrip("'") == table.label[int(row["row"])] for row in rows)
    assert "'=sit" in {row["label"] for row in rows}
    assert "Did you mean 'rejected'" in project.invoke("outputs", "spec", "reject", code=2).stderr


OWN = """
import numpy as np
import engine
import scaling

class Config(engine.Config):
    pass

def train(config: Config, run):
    run.report({"test_score": 1}, state={"weight": 3.0})

def export(config, weights):
    return engine.Exported(lambda x: scaling.double(x) * weights["weight"], np.ones((1, 2)))
"""
MODELS = """
log_models: true
config: {epochs: 3}
variants:
  JoCoT: {method: jocot, data: {format: table, path: blobs.csv}, hidden: [8], lr: 1e-2}
  JoCoR: {method: jocor, data: {format: table, path: blobs.csv}, hidden: [8], lr: 1e-2}
  Own: {method: code/own.py:train}
  SPUE-Net:
    method: spue_net
    data: {format: synthetic, people: 6}
    backbone: test_resnet
    pretrained: false
    image_size: [32, 16]
    head_width: 8
    rounds: 0
"""
PREDICT = """
import pickle, sys, mlflow
mlflow.set_tracking_uri("sqlite:///runs/mlflow.db")
asked = pickle.load(sys.stdin.buffer)
answers = [mlflow.pyfunc.load_model(f"runs:/{run}/model").predict(rows) for run, rows in asked]
pickle.dump(answers, open("answers", "wb"))
"""


@pytest.mark.slow
def test_logged_models_reproduce_their_test_scores_in_a_fresh_process(project, database, table):
    project.write("code/own.py", OWN)
    project.write("code/scaling.py", "def double(x): return 2 * x")
    driven = drive(project.write("spec.yaml", MODELS))
    assert sync() == []
    runs = {run.data.tags["variant"]: run.info.run_id for run in runs_of("spec", "final")}
    test = table.iloc[rows_tested()]
    people = {"data": {"format": "synthetic", "people": 6}}
    people = find_method("spue_net").config.model_validate(people).data.read()
    parts = (people.query, people.gallery)
    images = [np.stack([draw(frame) for s in part for frame in s.frames()]) for part in parts]
    asked = [
        *((runs[name], test.drop(columns="label")) for name in ("JoCoT", "JoCoR")),
        (runs["Own"], np.ones((1, 2))),
        *((runs["SPUE-Net"], batch) for batch in images),
    ]

    subprocess.run([sys.executable, "-c", PREDICT], input=pickle.dumps(asked), check=True)

    jocot, jocor, own, *features = pickle.loads(Path("answers").read_bytes())
    assert (list(jocot), list(jocor)) == (["label"], ["network_1", "network_2"])
    for name, predicted in (("JoCoT", jocot), ("JoCoR", jocor)):
        accuracy = 100 * np.mean(predicted.to_numpy() == test[["label"]].to_numpy())
        assert [accuracy] == pytest.approx(driven.values("test_accuracy")[name])
    assert own.tolist() == [[6, 6]]
    query, gallery = (
        Embedded(torch.from_numpy(found), identities(part), cameras(part))
        for found, part in zip(features, parts, strict=True)
    )
    score = reference_scores(query, gallery)["map"]
    assert [score] == pytest.approx(driven.values("test_map")["SPUE-Net"])
