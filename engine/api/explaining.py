"""`explain`: the step and the line that each value of a table came from."""

import io
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from engine.api.lookup import cells_where, require_seed
from engine.method import InputError, nearest
from engine.method.command import STREAMS, Command
from engine.method.selection import MEAN, Selection
from engine.plan.rereading import record_of
from engine.project.changes import listed
from engine.reading.lines import as_shown
from engine.reading.logged import Where
from engine.reading.reader import Reading
from engine.reading.record import Record, read
from engine.reading.series import Collected
from engine.reading.wording import shown, worded
from engine.store import CellRecord, Result, Snapshot, Store
from engine.store.executions import events_of, executions_of, live_executions
from engine.store.trials import Damaged, read_curve, read_result

_AROUND = 2
_MOST_LEFT_OUT = 12


def explain(
    snapshot: Snapshot, store: Store, where: Sequence[str], seed: int | None, metric: str | None
) -> Iterator[str]:
    """Without `where`, of one trial: the first in doubt, or else the first that has begun."""
    require_seed(snapshot, seed)
    sweep, live = snapshot.sweep, live_executions(store)
    running = {key for execution in live for key in execution.reruns}
    trials = [
        (cell, key)
        for cell in cells_where(sweep.cells, where)
        for key in cell.trial_keys()
        if seed in (None, sweep.trials[key].seed)
        and (
            key in (cell.keys or ()) or key in sweep.withheld or (key in running and not cell.keys)
        )
    ]
    if not where:
        trials.sort(
            key=lambda t: [t[1] not in some for some in (sweep.withheld, snapshot.results, running)]
        )
    wanted = [metric] if metric else sweep.spec.get("report", {}).get("metrics")
    wanted = [wanted] if isinstance(wanted, str) else wanted
    for cell, key in trials if where else trials[:1]:
        result = snapshot.results.get(key)
        with suppress(Damaged):
            result = result or (read_result(store, key) if key in sweep.withheld else None)
        state = "" if key in snapshot.results else ", in doubt" if result else ", not finished"
        yield f"{cell.label} (seed {sweep.trials[key].seed}{state})"
        names = wanted or cell.primary
        if command := Command.of(cell.reference):
            lines = _of_command(store, cell, command, key, sweep.trials[key].seed, result, names)
        else:
            lines = _of_method(store, cell, key, result, names)
        yield from (f"  {line}" for text in lines for line in text.split("\n"))
        if metric and result and metric not in result.metrics | result.doubts:
            raise InputError(f"{cell.label} has no {metric}. {nearest(metric, result.metrics)}")
        yield ""


def _of_method(
    store: Store, cell: CellRecord, key: str, result: Result | None, wanted: Sequence[str]
) -> Iterator[str]:
    if result:
        curve, metrics, chosen = read_curve(store, result), result.metrics, result.chosen_step
        yield from result.doubts.values()
    else:
        events = events_of(store, key, executions_of(store, key, live_executions(store)))
        curve = list({e.step: e.values for e in events if e.kind == "step"}.values())
        metrics, chosen = Selection.of(cell.select).result(curve, cell.objective)
    for name in (name for name in wanted or metrics if name in metrics):
        steps = [step for step, values in enumerate(curve) if name in values]
        if not steps:
            yield f"{name} = {metrics[name]:.10g}, from `engine eval`"
            continue
        is_chosen = chosen in steps and repr(curve[chosen or 0][name]) == repr(metrics[name])
        step = chosen if is_chosen and chosen is not None else steps[-1]
        yield _heading(name, metrics[name], step, len(curve), cell)
        for near in range(max(0, step - _AROUND), min(len(curve), step + _AROUND + 1)):
            yield f"  {'>' if near == step else ' '} step {near}: {curve[near]}"[:300]


def _of_command(
    store: Store,
    cell: CellRecord,
    command: Command,
    key: str,
    seed: int,
    result: Result | None,
    wanted: Sequence[str],
) -> Iterator[str]:
    if result is None and command.source not in STREAMS:
        yield f"Its rows in {command.source} are kept when it ends. So far:"
        yield from _of_method(store, cell, key, None, wanted)
    elif result is None:
        executions = executions_of(store, key, live_executions(store))
        logs = (one.read(store, "log") for one in executions[-1:] if one.rank == 0)
        text = b"".join(log.partition(b"\n")[2] for log in logs)
        record = Record({command.source: partial(io.BytesIO, text)})
        selection = Selection.of(cell.select)
        reading, reader = read(record, command.source, command, cell.objective, selection)
        yield from (worded(doubt, command, cell.objective) for doubt in reading.doubts.values())
        sources = {name: (step, where) for name, (step, where) in reading.sources.items()}
        yield from _values(record, cell, reading.metrics, sources, reading.steps, wanted)
        yield from _kinds(reader.collected, reading)
    elif "reader" not in result.identity or not (result.sources or result.doubts):
        yield "Its lines were not recorded. The next sweep reads its log again, if that is stored."
        yield from _of_method(store, cell, key, result, wanted)
    else:
        yield from (
            text for name, text in result.doubts.items() if not (name and wanted) or name in wanted
        )
        sources = {n: (s.step, Where(s.file, s.line, s.text)) for n, s in result.sources.items()}
        with record_of(store, result) as record:
            yield from _values(
                record, cell, result.metrics, sources, result.scored_steps or 0, wanted
            )
            source = command.source.replace("{seed}", str(seed)).replace("{dir}", ".")
            for name, value in result.config.items():
                source = source.replace(f"{{{name}}}", str(value))
            selection = Selection.of(cell.select)
            reading, reader = read(record, str(Path(source)), command, cell.objective, selection)
        yield from _kinds(reader.collected, reading)


def _values(
    record: Record,
    cell: CellRecord,
    metrics: dict[str, float],
    sources: dict[str, tuple[int | None, Where]],
    steps: int,
    wanted: Sequence[str],
) -> Iterator[str]:
    for name in (name for name in wanted or metrics if name in metrics):
        if name not in sources:
            yield f"{name} = {metrics[name]:.10g}, from `engine eval`"
            continue
        step, source = sources[name]
        yield _heading(name, metrics[name], step, steps, cell)
        near = deque[Where](maxlen=2 * _AROUND + 1)
        for where in record.lines(source.file) if source.line > 0 else ():
            if where.line > source.line + _AROUND:
                break
            near += [where._replace(text=as_shown(where.text))] * (
                where.line >= source.line - _AROUND
            )
        for where in [where for where in near if where.text] or [source]:
            is_it = where.line == source.line
            yield f"  {'>' if is_it else ' '} {shown(source if is_it else where)}"


def _heading(name: str, value: float, step: int | None, steps: int, cell: CellRecord) -> str:
    selection = Selection.of(cell.select)
    place = "of no one step" if step is None else f"at step {step} of steps 0 to {steps - 1}"
    if selection.rule == MEAN and step is not None:
        place = (
            f"the mean of {min(selection.window or steps, steps)} steps. The last is step {step}"
        )
    return f"{name} = {value:.10g}, {place}"


def _kinds(collected: Collected, reading: Reading) -> Iterator[str]:
    names = collected.names()
    yield f"Read: {listed([name for name in names if name in reading.metrics], 40) or 'nothing'}."
    left = [
        (n, series) for n, found in names.items() for series in found if series not in reading.used
    ]
    left.sort(key=lambda one: one[0] not in reading.metrics and one[0] not in reading.doubts)
    for name, series in left[:_MOST_LEFT_OUT]:
        count = sum(value.stands_for for value in series.values)
        yield f"Left out: {count} of {name}, as in {shown(series.values[-1].where)}"
    yield from [f"Left out: {len(left) - _MOST_LEFT_OUT} more kinds."] * (
        len(left) > _MOST_LEFT_OUT
    )
