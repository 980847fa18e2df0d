"""`sweep`, on the machine that drives it: plan, check, train what is missing, mirror."""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Protocol

from engine.driver.costing import cost_of
from engine.driver.doubts import Doubts
from engine.driver.hardware import SweepHardware
from engine.driver.notes import download_advice, missing_columns, table_notes
from engine.driver.recorder import Recorder
from engine.driver.request import Request, owner
from engine.driver.watcher import Watcher
from engine.method import InputError
from engine.method.data import full_data_root
from engine.plan.plan import Plan
from engine.plan.record import snapshot_of_plan
from engine.plan.retraining import plan_rerun, plan_rewriting, retraining_notes
from engine.plan.reuse import Reuse
from engine.plan.summary import Counts, count, describe, repeat_notes
from engine.project.frozen import Frozen
from engine.schedule.allowance import Allowance, stop_notice
from engine.schedule.cost import write_pace
from engine.spec import Sweep, choose_cells
from engine.spec.sides import expand_any
from engine.store import Snapshot, Store, StoreError, SweepRecord, open_store
from engine.store.examples.saved import save_examples
from engine.store.files import OUTAGE_SECONDS
from engine.store.records import Comparison
from engine.store.sweeps import folder_of, safe_name, snapshot_of
from engine.tables.borrowing import borrow
from engine.tracking.database import local_folder
from engine.tracking.passes import Mirrored
from engine.tracking.process import mirroring


@dataclass
class Outcome:
    name: str
    counts: Counts
    plan: list[str]
    cells: list[str]
    """The ids of the chosen cells."""
    store: Store
    snapshot: Snapshot | None = None
    """None after a dry run, or once it has been handed over."""
    mirrored: Mirrored = field(default_factory=Mirrored)
    complete: bool = True
    """Whether every chosen cell has all its seeds, and nothing failed."""
    estimate: dict[str, float] | None = None
    """The plan's `device_hours` and `wall_seconds`, if every trial to train had a like one."""
    comparisons: list[Comparison] = field(default_factory=list)


class HandOver(Protocol):
    """What has another driver do the training."""

    def check(self, plan: Plan) -> None: ...

    def take(self, plan: Plan) -> None: ...


def run_sweep(
    request: Request,
    watcher: Watcher,
    hand_over: HandOver | None = None,
    frozen: Frozen | None = None,
) -> Outcome:
    """Bad input raises `InputError` before anything is stored.

    A driver that it was handed over to has it `frozen`, and asks nothing again.
    """
    sweep = (
        expand_any(frozen.spec, full_data_root(request.data_root)) if frozen else request.sweep()
    )
    chosen = choose_cells(sweep.cells, request.where)
    store = open_store(request.storage)
    is_told = not (frozen or request.sides)
    if is_told:
        watcher.notice(f"{sweep.name} runs on {request.place} and stores in {store}")
    if request.rerun and request.same_results:
        raise InputError("give only one of --rerun and --same-results.")
    reuse = Reuse(sweep, store, request.same_results, frozen and frozen.taken)
    _require_owner(reuse.previous, store)
    borrowed = borrow(sweep.spec, store, reuse.previous)
    hardware = SweepHardware(sweep, request, reuse.previous, watcher.notice)

    def planned(sweep: Sweep, judge: Any = None) -> Plan:
        return Plan(
            sweep, store, chosen, notice=watcher.notice, reuse=reuse, hardware=hardware, judge=judge
        )

    if request.sides:
        from engine.plan.judging import Judge

        judge = Judge(sweep, store, request.is_total, request.same_data)
        plan, notes = judge.plan(planned), list[str]()
    else:
        plan, notes = _retraining(
            planned(sweep), store, request, asks=not (request.dry_run or frozen)
        )
    if question := Doubts(plan, store).about_libraries():
        if not request.dry_run:
            raise InputError(question)
        notes.append(question)
    cost, timings = cost_of(plan, store, bool(request.address), request.probe, watcher)
    notes += table_notes(plan)
    if request.dry_run:
        notes += filter(None, [Doubts(plan, store).about_readings()])
    lines = [*describe(plan), *notes, *([str(cost)] if cost else [])]
    outcome = Outcome(sweep.name, count(plan), lines, [p.cell.id for p in plan.chosen], store)
    if cost and cost.known:
        outcome.estimate = {
            "device_hours": cost.device_seconds / 3600,
            "wall_seconds": cost.wall_seconds,
        }
    if request.dry_run:
        return outcome
    began, slots = time.monotonic(), None
    plan.check()
    trains = plan.ledger.missing() and not plan.ledger.is_in_doubt
    context = None
    if trains:  # only then are the worker and its sandbox imported
        from engine.driver.context import context_of
        from engine.driver.launch import check_launch, train_missing
        from engine.sandbox.folder import tidy

        context = context_of(sweep, store, reuse.taken.project)
        hardware.check(plan)
        context = replace(context, job_seconds=request.job_seconds)
        if hand_over:
            hand_over.check(plan)
        check_launch(plan, context, request, watcher.notice)
    if is_told:
        watcher.notice("\n".join(lines))
    try:
        store.create()
    except StoreError as error:
        raise InputError(str(error)) from None
    store.patience = OUTAGE_SECONDS
    recorder = Recorder(plan, store, request.command(), watcher, timings)
    recorder.borrowed, recorder.flags = borrowed, request.flags()
    recorder.begin()
    if context and hand_over:
        recorder.save()
        hand_over.take(plan)
        return outcome
    log_file = local_folder(store) / "logs" / f"{safe_name(sweep.name)}.log"
    with mirroring(store, sweep.name, log_file, trains=context is not None) as mirror:
        recorder.on_news = mirror.nudge
        with ExitStack() as ray:
            if context:
                tidy(context.project)
                ray.callback(tidy, context.project)
            if context and (request.debug or Allowance(plan, store).allows_any()):
                slots = train_missing(ray, plan, context, request, recorder, log_file).slots
            record = recorder.end()
            mirror.last_call()  # it works while Ray shuts down
        snapshot = cache(partial(_snapshot, plan, record, store, request.rerun))
        outcome.mirrored = mirror.finish(snapshot)
    recorder.doubts.stop_if_any()
    if question := recorder.doubts.about_readings():
        raise InputError(question)
    if slots and plan.ledger.trained and not request.debug:
        write_pace(store, plan, bool(request.address), slots, time.monotonic() - began)
    if not request.debug and (stopped := stop_notice(plan)):
        watcher.notice(stopped)
    for note in (*repeat_notes(plan), *missing_columns(plan, store)):
        watcher.notice(note)
    outcome.counts = count(plan)
    outcome.comparisons = plan.judge.answers(plan) if plan.judge else []
    outcome.snapshot = snapshot()
    save_examples(outcome.snapshot, store, folder_of(record.name))
    trained = (result for key, result in plan.ledger.results.items() if key in plan.ledger.trained)
    data = os.path.relpath(reuse.taken.project.data_root or "data", reuse.taken.project.root)
    if advice := download_advice([r for r in trained if r.seed in plan.sweep.seeds], data):
        watcher.notice(advice)
    outcome.complete = not (outcome.counts.left or outcome.counts.failed) and all(
        planned.keys is not None for planned in plan.chosen
    )
    return outcome


def _snapshot(plan: Plan, record: SweepRecord, store: Store, is_rerun: bool) -> Snapshot:
    is_known = not is_rerun and record.trials.keys() <= plan.ledger.trials.keys()
    return snapshot_of_plan(plan, record, store) if is_known else snapshot_of(store, record)


def _retraining(plan: Plan, store: Store, request: Request, asks: bool) -> tuple[Plan, list[str]]:
    """With the finished trials that must train again, and why."""
    notes = retraining_notes(plan, store, guard=asks and not request.rerun)
    if not request.rerun:
        plan, more = plan_rewriting(plan, store, guard=asks)
        return plan, notes + more
    plan, affected = plan_rerun(plan, store)
    return plan, notes + [f"--rerun also changes these sweeps: {', '.join(affected)}"] * bool(
        affected
    )


def _require_owner(previous: SweepRecord | None, store: Store) -> None:
    if previous and previous.owner not in (owner(), ""):  # an exported sweep is no one's
        raise InputError(
            f"the sweep {previous.name!r} in {store} belongs to {previous.owner}. Give yours "
            "another name with --set name=NAME (finished trials are still shared), or set "
            "ENGINE_OWNER if that is you."
        )
