import pytest


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def brief_matching(monkeypatch):
    """DGM's 450 eigendecompositions for each camera are most of a tiny trial."""
    monkeypatch.setattr("engine.methods.reid.graph_matching._GRADIENT_STEPS", 2)
