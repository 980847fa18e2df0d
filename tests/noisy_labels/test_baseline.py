"""The speed benchmarks are fair only if their baseline does the engine's training."""

import pytest

from benchmarks import plain_jocot
from benchmarks.packs import train_in_packs


def test_the_benchmarks_baseline_reaches_the_engines_scores():
    config = {"hidden": [16, 16], "lr": 3e-3, "epochs": 2, "select": "last", "lambda": 0.4}
    config |= {"noise": {"type": "pairflip", "rate": 0.3}, "precision": "fp64"}
    for method, (run,) in train_in_packs("jocot", [(config, 1)]).items():
        curve = plain_jocot.train(method, "pairflip", 0.3, 16, 3e-3, 2, 1, 0.4, precision="fp64")
        for metric in ("val_accuracy", "test_accuracy"):
            assert curve[-1][metric] == pytest.approx(run.result()[metric], abs=1e-4), method
