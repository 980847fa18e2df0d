"""How far each running trial has come, and which have gone quiet."""

import time
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from engine.schedule.cost import duration
from engine.store import Snapshot, Store
from engine.store.activity import Activity
from engine.store.executions import Event, Execution, events_in
from engine.tables.numbers import value_text

QUIET_SECONDS = 30
_QUIET_STEPS = 3
"""A quiet trial has not computed for that long, nor said anything for this many of its steps."""


def progress_of(
    snapshot: Snapshot, store: Store, activity: Activity
) -> dict[str, tuple[bool, str]]:
    """For each running trial's key, whether it is quiet, and a few words."""
    running = {key: s for key, s in activity.running.items() if key in snapshot.sweep.trials}
    shown = {
        key: [*(cell.objective or ())[1:], *cell.primary]
        for cell in snapshot.sweep.cells
        for key in running.keys() & cell.trial_keys()
    }
    executions = list({execution.id: execution for execution in running.values()}.values())
    told = store.each(lambda execution: _latest(store, execution, shown), executions)
    events = {execution.id: by_key for execution, by_key in zip(executions, told, strict=True)}
    heard: dict[str, float] = {}
    busy: set[str] = set()
    now = time.time()
    for execution in activity.live:  # any rank counts
        heard |= {key: max(heard.get(key, 0), execution.heard_at) for key in execution.reruns}
        busy.update(execution.reruns if now - execution.busy_at < QUIET_SECONDS else ())
    return {
        key: _describe(events[execution.id][key], shown.get(key, []), now - heard[key], key in busy)
        for key, execution in running.items()
    }


def _latest(
    store: Store, execution: Execution, shown: Mapping[str, list[str]]
) -> dict[str, list[Event]]:
    """Each trial's last steps. Values for every batch can make an execution's events very long."""
    size, length = execution.size("events"), 2**18
    while True:
        steps = defaultdict(list)
        for event in events_in(execution.read(store, "events", max(0, size - length))):
            if event.kind in ("config", "step"):
                steps[event.key].append(event)
        if length >= size or all(
            steps[key][1:] and any({*shown.get(key, ())[:1]} <= e.values.keys() for e in steps[key])
            for key in execution.reruns
        ):
            return steps
        length *= 4


def _describe(
    events: list[Event], shown: list[str], silence: float, is_busy: bool
) -> tuple[bool, str]:
    latest = {k: v for event in events if event.kind == "step" for k, v in event.values.items()}
    steps = events[-1].step + (events[-1].kind == "step") if events else 0
    words = [f"step {steps}" if steps else "no step yet"]
    if metric := next((name for name in (*shown, *latest) if name in latest), None):
        words.append(f"{metric} {value_text(latest[metric])}")
    longest = max((b.time - a.time for a, b in pairwise(events[-20:])), default=0) / 1000
    is_silent = silence > max(QUIET_SECONDS, _QUIET_STEPS * longest)
    if is_silent and is_busy:
        words.append(f"computing, and silent for {duration(silence)}")
    elif is_silent:
        usual = f", though its steps took at most {duration(max(1, longest))}" if latest else ""
        words.append(f"quiet for {duration(silence)}{usual}")
    return is_silent and not is_busy, ", ".join(words)
