"""The speed benchmarks are fair only if their baseline does the engine's training."""

import pytest

from benchmarks import plain_jocot
from benchmarks.packs import train_in_packs


def test_the_benchmarks_baseline_reaches_the_engines_scores():
    noise = {"type": "pairflip", "rate": 0.3}
    config = {"hidden": [16, 16], "lr": 3e-3, "epochs": 2, "select": "last", "lambda": 0.4}
    for method, (run,) in train_in_packs("jocot", [(config | {"noise": noise}, 1)]).items():
        plain = plain_jocot.train(method, "pairflip", 0.3, 16, 3e-3, 2, seed=1, weight=0.4)[-1]
        for metric in ("val_accuracy", "test_accuracy"):
            assert plain[metric] == pytest.approx(run.result()[metric], abs=0.3), method
