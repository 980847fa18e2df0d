import pytest

from tests.noisy_labels.samples import blobs, write_csv


@pytest.fixture
def table(tmp_path):
    """A `data` section for a small clean table."""
    return write_csv(tmp_path / "blobs.csv", blobs())


@pytest.fixture
def small(table):
    """Settings that train in a moment. The 120 training rows leave a last batch of one."""
    return {
        "data": table,
        "noise": {"rate": 0.4},
        "hidden": [9, 7],
        "lr": 0.01,
        "epochs": 4,
        "batch_size": 17,
        "select": "last",
        "precision": "fp64",
    }
