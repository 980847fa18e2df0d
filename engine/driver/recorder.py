"""Keeping the sweep's record, MLflow and the watcher abreast of a plan in progress."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from engine.driver.doubts import Doubts
from engine.driver.notes import table_notes
from engine.driver.request import owner
from engine.driver.watcher import Watcher
from engine.plan.plan import Plan
from engine.plan.record import record_of, snapshot_of_plan
from engine.plan.summary import count
from engine.schedule.dispatch import TimeLeft
from engine.schedule.forecast import Forecast
from engine.schedule.timings import Timings
from engine.store import Snapshot, Store, StoreError, SweepRecord
from engine.store.claims import turn
from engine.store.code import write_contents
from engine.store.decisions import Vouches, settle_reruns, write_rerun, write_vouches
from engine.store.records import BorrowedTable
from engine.store.sweeps import read_sweep, write_sweep
from engine.store.trials import Damaged

SAVE_SECONDS = 5


class Recorder:
    def __init__(
        self, plan: Plan, store: Store, command: str, watcher: Watcher, timings: Timings
    ) -> None:
        self.watcher = watcher
        self.forecast = Forecast(plan, timings)
        self.on_news: Callable[[], None] = lambda: None
        self.borrowed: dict[str, BorrowedTable] = {}
        self.flags: list[str] = []
        self._plan = plan
        self._store = store
        self._command = command
        self._previous = self._saved = plan.ledger.reuse.previous
        self.doubts = Doubts(plan, store)
        self._tick_at = self._save_at = 0.0
        self._ended = 0

    def begin(self) -> None:
        """Stores what trials and later commands go by: the code, and what the user decided."""
        ledger, store = self._plan.ledger, self._store
        if contents := ledger.reuse.taken.contents:
            write_contents(store, contents)
        ledger.store_rereadings()
        if vouches := ledger.reuse.new_vouches:
            write_vouches(store, Vouches(owner=owner(), trials=vouches))
        if ledger.reuse.same_results:
            settle_reruns(store, dict.fromkeys(ledger.results, time.time_ns()))
        if ledger.rerun_keys:
            write_rerun(store, ledger.rerun_at, ledger.rerun_keys)

    def end(self) -> SweepRecord:
        ledger = self._plan.ledger
        ended = ledger.pruned | ledger.results
        settle_reruns(self._store, {key: result.rerun for key, result in ended.items()})
        self.doubts.look()
        return self.save()

    def snapshot(self) -> Snapshot:
        return snapshot_of_plan(self._plan, self._record(), self._store)

    def save(self, store: Store | None = None) -> SweepRecord:
        store, plan = store or self._store, self._plan
        plan.save_draws(store)
        if plan.judge:
            plan.judge.save(store)
        with ExitStack() as stack:
            if len(plan.chosen) < len(plan.cells):  # another driver may be training the others
                stack.enter_context(turn(store, f"record/{plan.sweep.name}"))
                with suppress(Damaged):
                    self._previous = self._saved = read_sweep(store, plan.sweep.name)
            record = self._record()
            if record != self._saved:
                write_sweep(store, record)
                self._saved = record
        self.watcher.begun()
        return record

    def save_if_possible(self) -> None:
        """On the way out, perhaps after Ctrl-C or because the store is away: no waiting."""
        with suppress(StoreError):
            self.doubts.look()
            self.save(Store(self._store.uri))

    def tick(self, running: int, left: TimeLeft) -> None:
        started = time.monotonic()
        if started < self._tick_at:
            return
        self.doubts.look_now_and_then()
        self.doubts.stop_if_any()
        ended = self._plan.ledger.endings
        if ended != self._ended and started >= self._save_at:
            self._ended, self._save_at = ended, started + SAVE_SECONDS
            if self._plan.sweep.adaptive or any(planned.study for planned in self._plan.cells):
                self.save()
            self.on_news()
        self.watcher.progress(count(self._plan), running, left(), self.snapshot)
        # However large the sweep, this takes a small share of the driver's time.
        self._tick_at = time.monotonic() + min(30, max(0.5, 20 * (time.monotonic() - started)))

    def _record(self) -> SweepRecord:
        plan, doubts = self._plan, self.doubts
        notes, doubted = [*doubts.sentences, *table_notes(plan)], plan.ledger.doubted
        notes += [f"Withheld: {len(doubted)} in doubt. `engine explain` says why."] * bool(doubted)
        return record_of(
            plan, owner(), self._command, self._previous, notes, doubts.withheld | {*doubted}
        ).model_copy(update={"borrowed": self.borrowed, "flags": self.flags})
