"""Trials and sweeps on a pyarrow filesystem."""

from engine.store.files import Store, StoreError, open_store
from engine.store.records import (
    CellRecord,
    Failure,
    Result,
    SearchRecord,
    Snapshot,
    Suggestion,
    SweepRecord,
    TrialRecord,
)

__all__ = [
    "CellRecord",
    "Failure",
    "Result",
    "SearchRecord",
    "Snapshot",
    "Store",
    "StoreError",
    "Suggestion",
    "SweepRecord",
    "TrialRecord",
    "open_store",
]
