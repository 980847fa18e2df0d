"""Why finished work would be trained again: changed code, changed data, or `--rerun`."""

import time
from collections import Counter
from contextlib import suppress

from engine.method import InputError
from engine.plan.plan import Plan
from engine.plan.record import trial_record
from engine.store import Store, SweepRecord
from engine.store.sweeps import read_sweep, sweep_names
from engine.store.trials import Damaged, read_result

GUARDED_SECONDS = 600
"""An edit to a method without a version retrains no more finished work than this unasked."""


def retraining_notes(
    plan: Plan, store: Store, previous: SweepRecord | None, guard: bool
) -> list[str]:
    """With `guard`, raises if a changed code digest alone would retrain much finished work."""
    if previous is None:
        return []
    dropped = {
        (old.settings, old.seed): key
        for key, old in previous.trials.items()
        if key not in plan.ledger.trials
    }
    causes: Counter[str] = Counter()
    digests: dict[str, str] = {}
    seconds = 0.0
    for trial in plan.ledger.missing() if dropped else ():
        new = trial_record(trial)
        key = dropped.get((new.settings, new.seed))
        if key is None or trial.recipe.missing or (spent := _seconds(store, key)) is None:
            continue
        old = previous.trials[key]
        changed = {name: was for name, was in old.code.items() if new.code.get(name) != was}
        causes.update(f"the code of {name} changed" for name in changed)
        if old.data != new.data:
            causes["their data changed"] += 1
        undeclared = {r.method.name for r in trial.recipe.chain() if r.hooks.version is None}
        if old.data == new.data and changed and changed.keys() <= undeclared:
            digests |= changed
            seconds += spent
    if guard and seconds > GUARDED_SECONDS:
        pins = "; ".join(
            f'version = "{was}" in the Config of {name}' for name, was in digests.items()
        )
        raise InputError(
            f"the code of {', '.join(digests)} changed, which would retrain {seconds / 60:.0f} "
            f"minutes of finished work. If its results changed, add --rerun. If not, write {pins}."
        )
    return [
        f"{count} finished trials are retrained, as {cause}." for cause, count in causes.items()
    ]


def plan_rerun(plan: Plan, store: Store) -> tuple[Plan, list[str]]:
    """The plan that trains the chosen cells again, and the other sweeps that this affects.

    An upstream trial is trained again too, unless a cell that was not chosen uses it.
    """
    ledger = plan.ledger
    others = {key for planned in plan.cells if not planned.chosen for key in planned.own}
    kept = {k for k in ledger.trials if not others.isdisjoint(ledger.downstream(k))}
    keys = {key for planned in plan.chosen for key in planned.own} | (ledger.needed.keys() - kept)
    outdated = {k for key in keys for k in ledger.downstream(key) if k in ledger.results}
    cells = [p.cell for p in plan.cells if p.chosen or not outdated.isdisjoint(p.own)]
    affected = []
    for name in sweep_names(store):
        with suppress(Damaged):
            record = read_sweep(store, name)
            if record and name != plan.sweep.name and not outdated.isdisjoint(record.trials):
                affected.append(name)
    return Plan(plan.sweep, store, cells, rerun=keys, rerun_at=time.time_ns()), affected


def _seconds(store: Store, key: str) -> float | None:
    try:
        result = read_result(store, key)
    except Damaged:
        return None
    return result.seconds if result else None
