"""The number of workers changes speed, and not results."""

import copy

import pytest
from pytest import approx

from engine.method.train import train_here
from tests.noisy_labels.samples import METHODS, blobs, flat, write_csv
from tests.workers import on_workers


def train_everything(rank, world_size, values, checkpoint):
    def result(method, values, **options):
        (run,) = train_here(method, [(values, 0)], rank=rank, world_size=world_size, **options)
        return run.kept_weights(), run.curve, run.failure

    return {method: result(method, values) for method in METHODS} | {
        "resumed": result("jocor", values, checkpoints=[checkpoint]),
        "diverged": result("jocor", values | {"lr": 1e200}),
    }


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """One worker's and two workers'. The last batch has one row, so one worker has none."""
    data = write_csv(tmp_path_factory.mktemp("data") / "blobs.csv", blobs())
    values = {"data": data, "noise": {"rate": 0.6}, "hidden": [9, 7], "lr": 0.01, "epochs": 4}
    values |= {"batch_size": 17, "precision": "fp64", "select": "last"}
    saved = []
    train_here("jocor", [(values, 0)], write_checkpoint=lambda c: saved.append(copy.deepcopy(c)))
    arguments = (values, saved[1])
    return train_everything(0, 1, *arguments), on_workers(2, train_everything, *arguments)


@pytest.mark.parametrize("case", [*METHODS, "resumed"])
@pytest.mark.slow
def test_two_workers_give_one_workers_result(case, results):
    (weights, curve, _), (their_weights, their_curve, _) = (side[case] for side in results)
    assert (flat(weights) - flat(their_weights)).abs().max() < 1e-6
    assert len(curve) == 4
    assert their_curve == [approx(step) for step in curve]


@pytest.mark.slow
def test_workers_fail_together(results):
    assert "diverged" in results[1]["diverged"][2]
