"""Why finished work would be trained again: an edit, changed data, or `--rerun`."""

import os
import time
from collections import Counter
from contextlib import suppress

from engine.method import InputError
from engine.method.made import Made
from engine.plan.plan import Plan
from engine.plan.trial import Trial, writer_of
from engine.project.changes import listed
from engine.project.fingerprints import fingerprint
from engine.spec import Cell
from engine.store import Store
from engine.store.sweeps import read_sweep, sweep_names
from engine.store.trials import Damaged, read_checkpoint, read_result, stored_keys

GUARDED_SECONDS = 600
"""An edit to a method without a version retrains no more finished work than this unasked."""


def retraining_notes(plan: Plan, store: Store, guard: bool) -> list[str]:
    """With `guard`, raises if an edit alone would retrain much of the sweep's finished work."""
    ledger, previous = plan.ledger, plan.ledger.reuse.previous
    earlier = previous.trials if previous else {}
    dropped = {(t.settings, t.seed): key for key, t in earlier.items() if key not in ledger.trials}
    causes: Counter[str] = Counter()
    edited: dict[str, None] = {}
    seconds, unwatched = 0.0, set[str | None]()
    for trial in (trial for trial in ledger.missing() if not trial.recipe.missing):
        if trial.key in ledger.rerun_before and _is_finished(store, trial.key):
            causes["a --rerun is unfinished (--same-results calls it off)"] += 1
            continue
        if changed := _changed(plan, trial):
            causes[f"{listed(changed)} changed"] += 1
            passed = ledger.reuse.passed_over.get(trial.key)
            unwatched |= {passed and ledger.reuse.decider.unwatched(passed.result)}
            if passed and passed.result.key in earlier:
                edited |= dict.fromkeys(changed)
                seconds += passed.result.seconds
            continue
        key = dropped.get((trial.recipe.settings_digest, trial.seed))
        if key and _is_finished(store, key):
            if earlier[key].data != trial.recipe.data_digest:
                causes["the data changed"] += 1
            for link in trial.recipe.chain():
                if link.is_declared and earlier[key].code.get(link.method.name) != link.version:
                    causes[f"the version of {link.method.name} changed"] += 1
    blind = [
        f"Any change in the project counts, since the kernel could not watch the trials ({why})."
        for why in sorted(filter(None, unwatched))
    ]
    if guard:
        _ask_if_long(list(edited), seconds, *blind)
    return [
        f"{count} finished trial{' is' if count == 1 else 's are'} retrained, as {cause}."
        for cause, count in causes.items()
    ] + [*blind, *_dropped_checkpoints(plan, store)]


def _ask_if_long(changed: list[str], seconds: float, *more: str) -> None:
    if seconds > GUARDED_SECONDS:
        question = (
            f"{listed(changed)} changed, which would retrain {seconds / 60:.0f} minutes of "
            "finished work. If that changes results, add --rerun. If not, add --same-results."
        )
        raise InputError(" ".join([question, *more]))


def plan_rewriting(plan: Plan, store: Store, guard: bool) -> tuple[Plan, list[str]]:
    """Also trains again those whose files in a shared folder another trial has since replaced."""
    ledger, made = plan.ledger, Made(plan.sweep.makers)
    results = [result for key, result in ledger.results.items() if key in ledger.needed]
    writers = Counter(path for result in ledger.results.values() for path in result.left_in_shared)
    replaced = {
        path: result
        for result in results
        for path, then in result.left_in_shared.items()
        if writers[path] == 1 and path in made and fingerprint(path, False) != then
        if made.writers[path] not in {writer_of([t]) for t in ledger.trials.values()}
    }
    if not replaced or ledger.reuse.same_results:
        return plan, []
    keys, paths = {result.key for result in replaced.values()}, [*map(os.path.relpath, replaced)]
    if guard:
        _ask_if_long(paths, sum(ledger.results[key].seconds for key in keys))
    note = f"{len(keys)} finished trials are retrained, as others have replaced {listed(paths)}."
    return _again(plan, store, keys, [planned.cell for planned in plan.chosen]), [note]


def _dropped_checkpoints(plan: Plan, store: Store) -> list[str]:
    """Of trials that the last run left unfinished. Reading one is slow, so it takes an edit."""
    ledger, previous = plan.ledger, plan.ledger.reuse.previous
    if previous is None or not (missing := ledger.missing()):
        return []
    is_edited = previous.snapshot != ledger.reuse.taken.project.snapshot
    earlier = {(t.settings, t.seed): key for key, t in previous.trials.items()}
    begun, causes = set(stored_keys(store)), Counter[str]()
    for trial in (trial for trial in missing if not trial.recipe.missing):
        key = earlier.get((trial.recipe.settings_digest, trial.seed))
        if key not in begun or (key == trial.key and not is_edited):
            continue
        if not (found := read_checkpoint(store, key)):
            continue
        if key not in (trial.key, *trial.other_keys):
            same_data = previous.trials[key].data == trial.recipe.data_digest
            causes["a method's version" if same_data else "the data"] += 1
        elif changed := ledger.reuse.decider.of(trial.recipe).about_checkpoint(
            found, trial.recipe, trial.upstream
        ):
            causes[listed(changed)] += 1
    return [
        f"{count} unfinished trial{' starts' if count == 1 else 's start'} again, as {cause} "
        "changed since the last checkpoint."
        for cause, count in causes.items()
    ]


def _changed(plan: Plan, trial: Trial) -> list[str]:
    """The files whose edit set its last result aside, or that of a trial upstream."""
    if (passed := plan.ledger.reuse.passed_over.get(trial.key)) is None:
        return []
    upstream = (name for need in trial.needs for name in _changed(plan, need))
    return passed.changed or list(dict.fromkeys(upstream))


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
    return _again(plan, store, keys, cells), affected


def _again(plan: Plan, store: Store, keys: set[str], cells: list[Cell]) -> Plan:
    return Plan(
        plan.sweep,
        store,
        cells,
        rerun=keys,
        rerun_at=time.time_ns(),
        reuse=plan.ledger.reuse,
        hardware=plan.recipes.hardware,
    )


def _is_finished(store: Store, key: str) -> bool:
    try:
        return read_result(store, key) is not None
    except Damaged:
        return False
