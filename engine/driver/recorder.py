"""Keeping the sweep's record, MLflow and the watcher abreast of a plan in progress."""

import time
from collections.abc import Callable
from contextlib import suppress

from engine.driver.request import owner
from engine.driver.watcher import Watcher
from engine.plan.plan import Plan
from engine.plan.record import record_of, snapshot_of_plan
from engine.plan.summary import count
from engine.store import Snapshot, Store, StoreError, SweepRecord
from engine.store.sweeps import write_sweep

SAVE_SECONDS = 5


class Recorder:
    def __init__(
        self, plan: Plan, store: Store, command: str, previous: SweepRecord | None, watcher: Watcher
    ) -> None:
        self.watcher = watcher
        self.on_news: Callable[[], None] = lambda: None
        self._plan = plan
        self._store = store
        self._command = command
        self._previous = self._saved = previous
        self._tick_at = self._save_at = 0.0
        self._ended = 0

    def snapshot(self) -> Snapshot:
        return snapshot_of_plan(self._plan, self._record())

    def save(self, store: Store | None = None) -> SweepRecord:
        record = self._record()
        if record != self._saved:
            write_sweep(store or self._store, record)
            self._saved = record
        return record

    def save_if_possible(self) -> None:
        """On the way out, perhaps after Ctrl-C or because the store is away: no waiting."""
        with suppress(StoreError):
            self.save(Store(self._store.uri))

    def tick(self, running: int) -> None:
        started = time.monotonic()
        if started < self._tick_at:
            return
        ledger = self._plan.ledger
        ended = len(ledger.results) + len(ledger.pruned) + len(ledger.failures)
        if ended != self._ended and started >= self._save_at:
            self._ended, self._save_at = ended, started + SAVE_SECONDS
            if any(planned.study for planned in self._plan.cells):
                self.save()
            self.on_news()
        self.watcher.progress(count(self._plan), running, self.snapshot)
        # However large the sweep, this takes a small share of the driver's time.
        self._tick_at = time.monotonic() + min(30, max(0.5, 20 * (time.monotonic() - started)))

    def _record(self) -> SweepRecord:
        return record_of(self._plan, owner(), self._command, self._previous)
