"""A rare class shows in the scores and the notes, and can be kept."""

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx

from engine.methods.noisy_labels.data import Data
from engine.methods.noisy_labels.equations import small_loss_per_class
from engine.methods.noisy_labels.scores import mostly_rejected, prediction_scores
from engine.tables.notes import caveats
from tests.driver import drive
from tests.noisy_labels.samples import distance, train
from tests.tables.made_up import made_up


def test_scores_by_hand():
    labels, never_falls, better = np.array([[0, 0, 0, 1], [0, 0, 0, 0], [0, 0, 2, 1]])
    assert prediction_scores(np.stack([never_falls, better]), labels, ["walk", "fall", "sit"]) == {
        "accuracy": 75,
        "balanced_accuracy": approx((50 + 250 / 3) / 2),
        "macro_f1": approx(((600 / 7 + 0) / 2 + (80 + 100 + 0) / 3) / 2),
        "recall/walk": approx(250 / 3),
        "recall/fall": 50,
    }


def test_a_class_is_mostly_rejected_only_beside_the_others():
    labels = np.repeat([0, 2], 5)
    assert mostly_rejected(np.arange(10) < 6, labels) == {2: 80}
    assert mostly_rejected(np.arange(10) % 5 == 0, labels) == {}


def test_each_class_keeps_its_share_of_the_candidates():
    losses = torch.tensor([[[4.0, 3, 2, 1, 8, 7, 9, 0], [1, 2, 3, 4, 7, 8, 9, 0]]])
    labels, candidates = torch.tensor([[[0, 0, 0, 0, 1, 1, 2, 1]]]), torch.arange(8) < 7
    chosen = small_loss_per_class(losses, candidates[None, None], torch.tensor([[[3]]]), labels, 4)
    assert chosen.int().tolist() == [[[0, 0, 1, 1, 0, 1, 1, 0], [1, 1, 0, 0, 1, 0, 1, 0]]]


@pytest.mark.parametrize("method", ["coteaching", "coteaching_plus", "jocor"])
def test_selection_per_class_is_the_same_in_a_pack(method, small):
    values = small | {"per_class": True, "epochs": 8}
    packed, _ = train(method, (values, 0), (values | {"forget_rate": 0.1}, 1))
    assert distance(packed, *train(method, (values, 0))) < 1e-8
    assert distance(packed, *train(method, (values | {"per_class": False}, 0))) > 1e-3


@pytest.mark.parametrize("select", ["last", "best_val"])
def test_the_result_has_each_class_s_recall(select, small):
    (run,) = train("jocor", (small | {"select": select, "epochs": 12}, 0))
    recalls = [run.result()[f"test_recall/{name}"] for name in ("fall", "sit", "walk")]
    assert run.result()["test_balanced_accuracy"] == approx(np.mean(recalls))
    assert not all("test_recall/fall" in step for step in run.curve)


@pytest.mark.slow
def test_a_rejected_class_is_warned_of_and_selection_per_class_keeps_it(project):
    random = np.random.default_rng(0)
    falls = random.random(1000) < 0.08
    frame = pd.DataFrame(random.normal(2 * falls[:, None], size=(1000, 4)), columns=[*"abcd"])
    frame["label"] = np.where(falls, "fall", "walk")
    project.write("data/falls.csv", frame.to_csv(index=False))
    assert "rare, so accuracy says little of them: ['fall']" in str(
        Data(format="table", path="falls.csv").describe().warnings
    )
    project.write(
        "spec.yaml",
        """
        method: jocot
        config:
          data: {format: table, path: falls.csv}
          forget_rate: 0.2
          hidden: [32]
          lr: 1e-3
          epochs: 40
        """,
    )
    warning = "rejected most training rows of class 'fall'"
    assert drive("spec.yaml").values("test_recall/fall") == {"jocot": [0]}
    assert warning in " ".join(project.invoke("report", "spec").stdout.split())
    mended = drive("spec.yaml", sets=["config.per_class=true", "name=spec"])
    assert mended.values("test_recall/fall")["jocot"][0] > 70
    assert "rejected most" not in " ".join(project.invoke("report", "spec").stdout.split())


def test_the_warning_stands_once_and_names_its_variants(project):
    spec = """
    config: {noise: {type: symmetric, rate: 0.2}}
    variants: {A: {method: coteaching}, B: {method: jocor}, C: {method: standard}}
    """

    def metrics(config, seed, progress=1.0):
        rejected = {f"rejected_share/{seed}": 90} if "forget_rate" in config else {}
        return {"val_accuracy": 50, "test_accuracy": 50 + seed} | rejected

    snapshot, _ = made_up(project.folder, spec, metrics)
    (said,) = (text for text in caveats(snapshot.sweep, snapshot.sweep.cells) if "rejected" in text)
    assert said.endswith("This applies to: A; B.")
