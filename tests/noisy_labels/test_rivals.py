import pytest
import torch

from benchmarks.rivals import classical, losses
from benchmarks.rivals.rows import Data, Noise, Rows
from engine.method import Run
from tests.noisy_labels.samples import blobs, train, write_csv

NETWORK = {"hidden": (9,), "lr": 0.01, "epochs": 8}
NOISE = {"rate": 0.2, "val": True}


@pytest.fixture
def data(tmp_path):
    frame = blobs(600)
    frame["a"] += 10 * (frame.index % 3)
    return write_csv(tmp_path / "blobs.csv", frame)


def test_elr_without_its_pull_is_standard(data):
    (standard,) = train("standard", (NETWORK | {"data": data, "noise": NOISE}, 3))
    steps = losses.elr(Data(**data), Noise(**NOISE), Run(3), strength=0, **NETWORK)
    for ours, theirs in zip(steps, standard.curve, strict=True):
        assert ours == {name: pytest.approx(theirs[name]) for name in ours}


def test_gce_with_q_of_one_is_the_missing_probability(data, monkeypatch):
    monkeypatch.setattr(losses, "_train", lambda _, loss: [loss])
    (loss,) = losses.gce(Data(**data), Noise(), Run(0), q=1, **NETWORK)
    assert loss(torch.tensor([[0.7, 0.3]]).log(), torch.tensor([1]), None) == pytest.approx(0.7)


def test_each_classical_rival_beats_the_commonest_class(data):
    given = Data(**data), Noise(**NOISE), Run(0)
    floor = classical.commonest(*given)["test_accuracy"]
    labels = Rows(*given).test[1]
    assert floor in [pytest.approx(100 * (labels == c).mean()) for c in range(3)]
    results = [rival(*given) for rival in (classical.svm, classical.cleanlab, classical.clean_rows)]
    for scores in (*results, next(classical.trees(*given))):
        assert scores["test_accuracy"] > floor + 30
