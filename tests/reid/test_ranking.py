import numpy as np
import pytest
import torch

from engine.methods.reid import ranking
from engine.methods.reid.ranking import Embedded, score_queries, summarise
from tests.reid.brute_force import reference_scores
from tests.reid.tiny import DEVICE


def test_a_worked_example():
    # Nearest first: junk, the query's own camera, a distractor, a match, somebody else, a match.
    gallery = Embedded(
        torch.arange(1.0, 7)[:, None], np.array([-1, 7, 0, 7, 8, 7]), np.array([2, 1, 2, 2, 1, 3])
    )
    query = Embedded(torch.zeros(2, 1), np.array([7, 8]), np.array([1, 1]))
    scores = summarise(score_queries(query, gallery))
    assert scores["map"] == pytest.approx(100 * ((0 + 1 / 2) / 2 + (1 / 3 + 2 / 4) / 2) / 2)
    assert scores["map_step"] == pytest.approx(50)
    assert (scores["rank1"], scores["rank5"], scores["skipped_queries"]) == (0, 100, 1)


@pytest.mark.parametrize("levels", [1, 3, 10**6], ids=["all tied", "many ties", "no ties"])
@pytest.mark.parametrize("seed", range(3))
def test_ranking_matches_brute_force(levels, seed, monkeypatch):
    monkeypatch.setattr(ranking, "_CHUNK_DISTANCES", 2000)
    random = np.random.default_rng(seed)

    def embedded(count, lowest, highest):
        features = torch.from_numpy(random.integers(levels, size=(count, 3))).double()
        people = random.integers(lowest, highest, count)
        return Embedded(features, people, random.integers(3, size=count))

    query, gallery = embedded(60, 1, 45), embedded(256, -1, 40)
    placed = [side._replace(features=side.features.to(DEVICE)) for side in (query, gallery)]
    expected = reference_scores(query, gallery)
    assert expected["skipped_queries"] > 0
    assert summarise(score_queries(*placed)) == pytest.approx(expected)
