"""`engine sweep`."""

import json
import shlex
import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from engine.cli.options import (
    Address,
    AsJson,
    Cluster,
    DataRoot,
    Inline,
    Local,
    Profile,
    Sets,
    SpecFile,
    Storage,
    Where,
)

if TYPE_CHECKING:
    from engine.driver.sweep import Outcome
    from engine.driver.watcher import Watcher


def sweep(
    spec: SpecFile,
    profile: Profile = None,
    sets: Sets = None,
    where: Where = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Prints the plan and trains nothing.")
    ] = False,
    as_json: AsJson = False,
    rerun: Annotated[
        bool, Option("--rerun", help="Trains the chosen cells again, and what depends on them.")
    ] = False,
    same_results: Annotated[
        bool, Option("--same-results", help="Keeps finished trials across an edit of their code.")
    ] = False,
    debug: Annotated[
        bool, Option("--debug", help="Trains the first missing trial with the terminal, for pdb.")
    ] = False,
    inline: Inline = False,
    probe: Annotated[
        bool, Option("--probe", help="Trains briefly where the plan's cost is unknown, to time it.")
    ] = False,
    detach: Annotated[
        bool, Option("--detach", help="Returns once it has begun. It goes on after you log out.")
    ] = False,
    local: Local = False,
    cluster: Cluster = None,
    address: Address = None,
    storage: Storage = None,
    data_root: DataRoot = None,
) -> None:
    """Trains what a spec still needs, and prints its table.

    Example: engine sweep ablations/table3.yaml --profile demo
    """
    from engine.api.sweeping import sweep_at
    from engine.cluster.place import choose_place
    from engine.driver.request import Request

    request = Request(
        spec,
        profile,
        sets or (),
        where or (),
        storage,
        data_root,
        dry_run=dry_run,
        rerun=rerun,
        same_results=same_results,
        debug=debug,
        inline=inline,
        probe=probe,
    )
    place = choose_place(local, cluster, address)
    show_how_it_ends(lambda watcher: sweep_at(place, request, watcher, detach), as_json, debug)


def show_how_it_ends(
    sweep: "Callable[[Watcher], Outcome]", as_json: bool, debug: bool = False
) -> None:
    from engine.cli.live import watching
    from engine.cluster import RESUME, Detached, Left

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # A method's prints are not the result.
        with watching() as watcher, redirect_stdout(sys.stderr):
            outcome = sweep(watcher)
    except Left as left:
        name = shlex.quote(str(left))
        watcher.notice(
            f"You can log out. `engine wait {name}` follows it, and `engine stop {name}` stops it."
        )
        if as_json:
            print(json.dumps({"sweep": str(left), "detached": True}, ensure_ascii=False))
        return
    except KeyboardInterrupt as cause:
        watcher.notice(str(cause) if isinstance(cause, Detached) else f"Interrupted. {RESUME}")
        raise typer.Exit(130) from None
    _show(outcome, as_json, watcher)
    finished_its_trial = debug and not outcome.counts.failed
    raise typer.Exit(0 if outcome.complete or finished_its_trial else 1)


def _show(outcome: "Outcome", as_json: bool, watcher: "Watcher") -> None:
    from engine.api.status import describe_failures
    from engine.cli.terminal import for_terminal
    from engine.tables import render
    from engine.tracking.server import link_lines

    snapshot, counts = outcome.snapshot, outcome.counts
    if as_json:
        result = {
            "sweep": outcome.name,
            **asdict(counts),
            "left": counts.left,
            "plan": outcome.plan,
            "estimate": outcome.estimate,
        }
        if snapshot:
            result["table"] = json.loads(render(snapshot, "json", outcome.store, outcome.cells))
        print(json.dumps(result, ensure_ascii=False), flush=True)
    elif snapshot:
        print(for_terminal(snapshot, outcome.cells), flush=True)
    else:
        print("\n".join(outcome.plan))
    if snapshot is None:
        return
    tally = {name: getattr(counts, name) for name in ("pruned", "failed", "blocked", "left")}
    parts = [f"{counts.trained} trained", f"{counts.reused} reused"]
    lines = [", ".join(parts + [f"{n} {name}" for name, n in tally.items() if n]) + "."]
    if failures := describe_failures(snapshot):
        lines += [
            *failures,
            f"`engine status {outcome.name}` has the tracebacks. Run again to retry.",
        ]
    lines += [*outcome.mirrored.warnings, *link_lines(outcome.store, outcome.mirrored)]
    watcher.notice("\n".join(lines))
