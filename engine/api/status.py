"""`status`: what is done, running, waiting and failed, with causes."""

import shlex
from collections import Counter, defaultdict

from engine.api.lookup import trial_names
from engine.api.progress import progress_of
from engine.cluster.launch import has_launches
from engine.plan.summary import Counts
from engine.store import Snapshot, Store, SweepRecord
from engine.store.activity import Activity
from engine.store.claims import why_given_up
from engine.store.sweeps import load_snapshot, sweep_names
from engine.tables.numbers import counted

STATES = ("done", "pruned", "running", "waiting", "failed", "blocked")


_MOST_RUNNING = 40


def status_of_store(store: Store) -> str:
    activity, lines = _look(store), []
    for snapshot in (load_snapshot(store, name) for name in sweep_names(store)):
        lines += [_headline(snapshot, store, activity), *_running(snapshot, store, activity)]
    return "\n".join(lines) or f"There are no sweeps in {store}."


def status_of_sweep(snapshot: Snapshot, store: Store) -> str:
    activity = _look(store)
    states = _states(snapshot, activity)
    lines = [_headline(snapshot, store, activity)]
    for cell in snapshot.sweep.cells:
        parts = [_tally([states[key] for key in cell.trial_keys()])] if cell.trial_keys() else []
        if search := cell.search:
            ended = sum(suggestion.state != "waiting" for suggestion in search.suggestions)
            lost = search.finished and search.winner is None
            parts += ["every suggestion failed"] if lost else []
            parts += [] if search.finished else [f"{ended} of {search.budget} suggestions tried"]
        lines.append(f"  {cell.label}: {'; '.join(parts) or 'its data was absent'}")
    if running := _running(snapshot, store, activity):
        lines += ["", "Running:", *running]
    return "\n".join([*lines, *describe_failures(snapshot, states, tracebacks=True)])


def counts_of(snapshot: Snapshot, store: Store) -> Counts:
    states = Counter(_states(snapshot, Activity(store)).values())
    ended, lost = states["done"] + states["pruned"], (states["failed"], states["blocked"])
    return Counts(len(snapshot.sweep.cells), states.total(), ended, 0, *lost, states["pruned"])


def command_to_go_on(record: SweepRecord) -> str:
    return " ".join([record.command, *map(shlex.quote, record.flags)])


def describe_causes(snapshot: Snapshot) -> list[str]:
    """For under a table, which has named the cells."""
    causes = Counter(failure.reason for failure in snapshot.failures.values())
    lines = [f"Cause of {counted(n, 'failure')}: {reason}" for reason, n in causes.items()]
    return [*lines, *_refusals(snapshot)]


def describe_failures(
    snapshot: Snapshot, states: dict[str, str] | None = None, tracebacks: bool = False
) -> list[str]:
    """Trials with the same cause are told together."""
    names = trial_names(snapshot, snapshot.sweep.cells)
    by_cause = defaultdict(list)
    for key, failure in snapshot.failures.items():
        if states is None or states[key] == "failed":
            by_cause[failure.reason].append(key)
    blocked = defaultdict(list)
    for key in snapshot.sweep.trials:
        if (blocker := snapshot.blocker(key)) not in (None, key):
            blocked[blocker].append(key)
    lines = []
    for reason, keys in by_cause.items():
        lines += ["", f"Failed: {_some([names[key] for key in keys])}", f"  {reason}"]
        if waiting := [names[dependant] for key in keys for dependant in blocked[key]]:
            lines.append(f"  Not run, since they need it: {_some(waiting)}")
        if tracebacks:
            lines += [f"  {line}" for line in snapshot.failures[keys[0]].traceback.splitlines()]
    return [*lines, *_refusals(snapshot)]


def _refusals(snapshot: Snapshot) -> list[str]:
    return [
        f"Refused in {cell.label}: {suggestion.params}: {suggestion.refusal}"
        for cell in snapshot.sweep.cells
        for suggestion in (cell.search.suggestions if cell.search else ())
        if suggestion.refusal
    ]


def _look(store: Store) -> Activity:
    if (activity := Activity(store)).abandoned and not store.is_copy:
        from engine.tracking.passes import mend_after_kill

        mend_after_kill(store)
    return activity


def _running(snapshot: Snapshot, store: Store, activity: Activity) -> list[str]:
    """The quiet ones come first."""
    if not (progress := progress_of(snapshot, store, activity)):
        return []
    names = trial_names(snapshot, snapshot.sweep.cells)
    keys = sorted((key for key in names if key in progress), key=lambda key: not progress[key][0])
    lines = [f"  {names[key]}: {progress[key][1]}" for key in keys[:_MOST_RUNNING]]
    lines += [f"  and {len(keys) - _MOST_RUNNING} more"] * (len(keys) > _MOST_RUNNING)
    if any(is_quiet for is_quiet, _ in progress.values()):
        lines.append(
            "  A quiet trial is not computing, printing or reporting, and may hang. `engine logs` "
            "has its last words, and resources.timeout would end it."
        )
    return lines


def _headline(snapshot: Snapshot, store: Store, activity: Activity) -> str:
    name = snapshot.sweep.name
    states = _states(snapshot, activity)
    line = f"{name}: {_tally(list(states.values())) or 'no trials'}"
    drivers = [driver for driver in activity.drivers.values() if driver.sweep == name]
    if launches := _launches(store, name):
        return ". ".join(
            [line, *(d.waiting_for for d in drivers if d.waiting_for), " ".join(launches)]
        )
    if not drivers and "waiting" in states.values():
        if cause := why_given_up(store, name):
            line = f"{line}. Its driver gave up waiting for nodes. {cause}"
        return f"{line}. No driver is running; to go on: {command_to_go_on(snapshot.sweep)}"
    return ". ".join([line, *(driver.waiting_for for driver in drivers if driver.waiting_for)])


def _launches(store: Store, name: str) -> list[str]:
    if not has_launches(store):
        return []
    from engine.cluster.following import states_of  # and so the whole driver

    return states_of(store, name)


def _states(snapshot: Snapshot, activity: Activity) -> dict[str, str]:
    drivers, claimed = activity.drivers.values(), activity.claimed
    unplaced = set().union(*(driver.claims & driver.unplaced for driver in drivers))

    def state(key: str) -> str:
        if key in unplaced:
            return "waiting"
        if key in claimed or key in snapshot.results:
            return "running" if key in claimed else "done"
        if key in snapshot.pruned:
            return "pruned"
        blocker = snapshot.blocker(key)
        if blocker is None or blocker in claimed:
            return "waiting"
        return "failed" if blocker == key else "blocked"

    return {key: state(key) for key in snapshot.sweep.trials}


def _tally(states: list[str]) -> str:
    counts = Counter(states)
    return ", ".join(f"{counts[state]} {state}" for state in STATES if counts[state])


def _some(names: list[str], most: int = 8) -> str:
    return "; ".join(names[:most]) + (
        f"; and {len(names) - most} more" if len(names) > most else ""
    )
