import pytest


@pytest.fixture
def brief_matching(monkeypatch):
    """DGM's 450 eigendecompositions for each camera are most of a tiny trial."""
    monkeypatch.setattr("engine.methods.reid.graph_matching._GRADIENT_STEPS", 2)
