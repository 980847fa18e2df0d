"""How `sweep` and `wait` end: the table, its warnings, one link and the next command."""

import json
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from engine.driver.sweep import Outcome
    from engine.driver.watcher import Watcher
    from engine.store import Snapshot


def show_how_it_ends(
    sweep: "Callable[[Watcher], Outcome]", lookup: Sequence[str], as_json: bool, debug: bool = False
) -> None:
    """`lookup` has the flags with which another command finds the same store."""
    from engine.cli.live import watching
    from engine.cluster import RESUME, Detached, Left

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # A method's prints are not the result.
        with watching() as watcher, redirect_stdout(sys.stderr):
            outcome = sweep(watcher)
    except Left as left:
        wait, stop = (_command(verb, str(left), *lookup) for verb in ("wait", "stop"))
        watcher.notice(f"You can log out. `{wait}` follows it, and `{stop}` stops it.")
        if as_json:
            print(json.dumps({"sweep": str(left), "detached": True}, ensure_ascii=False))
        return
    except KeyboardInterrupt as cause:
        watcher.notice(str(cause) if isinstance(cause, Detached) else f"Interrupted. {RESUME}")
        raise typer.Exit(130) from None
    print(_json(outcome) if as_json else _text(outcome, watcher), flush=True)
    if outcome.snapshot:
        watcher.notice("\n".join(_last_lines(outcome, outcome.snapshot, lookup, as_json, watcher)))
    finished_its_trial = debug and not outcome.counts.failed
    raise typer.Exit(0 if outcome.complete or finished_its_trial else 1)


def _json(outcome: "Outcome") -> str:
    from engine.tables import render

    result = {
        "sweep": outcome.name,
        **asdict(outcome.counts),
        "left": outcome.counts.left,
        "plan": outcome.plan,
        "estimate": outcome.estimate,
    }
    if outcome.snapshot:
        result["table"] = json.loads(render(outcome.snapshot, "json", outcome.store, outcome.cells))
    return json.dumps(result, ensure_ascii=False)


def _text(outcome: "Outcome", watcher: "Watcher") -> str:
    from engine.cli.terminal import screen
    from engine.tables.numbers import counted
    from engine.tables.report import Report
    from engine.tables.text import in_brief

    def untold(notes: list[str]) -> list[str]:
        """The plan may have scrolled away, or gone to another file than the table."""
        news = watcher.untold(notes)
        if earlier := len({*notes} - {*news}):
            news.append(f"Mind the plan's {counted(earlier, 'warning')} too, or see the report.")
        return news

    if outcome.snapshot is None:
        return "\n".join(outcome.plan)
    watcher.notice("")
    return in_brief(Report(outcome.snapshot, outcome.cells), *screen(), untold)


def _last_lines(
    outcome: "Outcome",
    snapshot: "Snapshot",
    lookup: Sequence[str],
    as_json: bool,
    watcher: "Watcher",
) -> list[str]:
    from engine.api.status import describe_causes, describe_failures
    from engine.tables.notes import caveats
    from engine.tracking.server import link_lines

    counts, record = outcome.counts, snapshot.sweep
    tally = {name: getattr(counts, name) for name in ("pruned", "failed", "blocked", "left")}
    parts = [f"{counts.trained} trained", f"{counts.reused} reused"]
    parts += [f"{n} {name}" for name, n in tally.items() if n]
    cells = [cell for cell in record.cells if cell.id in outcome.cells]
    return [
        *(watcher.untold(caveats(record, cells)) if as_json else [""]),
        f"{', '.join(parts)}.",
        *(describe_failures if as_json else describe_causes)(snapshot),
        *watcher.untold(outcome.mirrored.warnings),
        *link_lines(outcome.store, outcome.mirrored, _command("ui", *lookup)),
        _next(outcome, snapshot, lookup),
    ]


def _next(outcome: "Outcome", snapshot: "Snapshot", lookup: Sequence[str]) -> str:
    from engine.api.status import command_to_go_on

    cells, about = snapshot.sweep.cells, (outcome.name, *lookup)
    if outcome.counts.failed:
        return f"Run it again to retry. For the tracebacks: {_command('status', *about)}"
    if not outcome.complete and len(outcome.cells) == len(cells):
        return f"To go on: {command_to_go_on(snapshot.sweep)}"
    is_whole = all(cell.keys and snapshot.results.keys() >= {*cell.keys} for cell in cells)
    if is_whole and any(c.search for c in cells) and not any(c.outdated for c in cells):
        return f"For a spec of the winners: {_command('best', *about)}"
    return f"For the report, with its method notes: {_command('report', *about)}"


def _command(*words: str) -> str:
    from engine.store.files import redact

    return shlex.join(["engine", *map(redact, words)])
