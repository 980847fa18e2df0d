import numpy as np
import pytest
from pytest import approx

from engine.store.examples.files import scores_of
from tests.noisy_labels.samples import blobs, train, write_csv


@pytest.mark.parametrize("method", ["standard", "coteaching", "jocot_plus"])
def test_each_test_row_is_scored_at_the_chosen_epoch(method, small):
    runs = train(method, *((small | {"select": "best_val", "epochs": 6}, s) for s in range(4)))
    for run in runs:
        scores = scores_of(run.outputs["test_scores"])
        assert scores.columns["test_accuracy"].mean() == approx(run.result()["test_accuracy"])
    assert any(run.result()["test_accuracy"] != run.curve[-1]["test_accuracy"] for run in runs)


def test_a_group_is_a_cluster(small, tmp_path):
    frame = blobs(150).assign(subject=np.arange(150) // 5)
    small["data"] = write_csv(tmp_path / "grouped.csv", frame, group="subject")
    (run,) = train("standard", (small, 0))
    assert np.bincount(scores_of(run.outputs["test_scores"]).clusters).tolist() == [5, 5, 5]
