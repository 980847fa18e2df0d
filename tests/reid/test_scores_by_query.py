import pytest
from pytest import approx

from engine.method import Objective, Run
from engine.store.examples.files import scores_of
from tests.reid.tiny import tiny, train


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_each_query_is_scored_at_the_chosen_round(direction, monkeypatch):
    def run_of(seed, **options):
        return Run(seed, **options | {"best_by": Objective(direction, "test_map")})

    monkeypatch.setattr("engine.method.train.Run", run_of)
    run = train("eug", tiny(expansion_rate=1))
    scores = scores_of(run.outputs["test_scores"])
    assert run.curve[0]["test_map"] != run.curve[1]["test_map"]
    for metric in ("test_map", "test_rank1"):
        assert scores.columns[metric].mean() == approx(run.result()[metric])
    assert scores.clusters.max() + 1 < scores.rows
