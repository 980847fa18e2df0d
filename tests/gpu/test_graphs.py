"""Work that a GPU replays as a CUDA graph, as far as a CPU can imitate that."""

import gc
from unittest.mock import MagicMock

import pytest

from benchmarks.qualify import methods
from benchmarks.qualify.stage import Bench
from engine.methods import graphs
from tests.conftest import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("case", methods.REPLAYED)
def test_replayed_work_equals_work_that_is_run(case):
    figures = methods.replays(case, Bench("cpu", ROOT))
    assert figures["graphs"] and figures["from_uncaptured"] < 1e-6


def test_no_earlier_graph_is_collected_during_a_capture(monkeypatch):
    monkeypatch.setattr(graphs, "torch", MagicMock())
    collecting = []
    graphs.capture(lambda: collecting.append(gc.isenabled()), "cuda")
    assert collecting == [False] and gc.isenabled()
