"""`engine eval`, `tag` and `export`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from engine.cli.options import Cluster, Local, Profile, Sets, Storage, SweepName
from engine.cli.output import emit


def eval(
    sweep: SweepName,
    function: Annotated[
        str, Argument(metavar="FILE.py:FUNCTION", help="Takes a trial, and returns its metrics.")
    ],
    rerun: Annotated[bool, Option("--rerun", help="Calls it even where it is cached.")] = False,
    remove: Annotated[bool, Option("--remove", help="Takes its metrics out instead.")] = False,
    profile: Profile = None,
    sets: Sets = None,
    storage: Storage = None,
    local: Local = False,
    cluster: Cluster = None,
) -> None:
    """Adds metrics to a sweep's table from its stored weights and files, retraining nothing.

    Example: engine eval distil examples/robustness.py:under_noise
    """
    from engine.api.evaluating import evaluate, forget
    from engine.api.lookup import find_results, find_store, sweep_name
    from engine.cli.terminal import screen
    from engine.cluster.place import choose_place
    from engine.tables.report import Report
    from engine.tables.text import in_brief

    store = find_store(storage, choose_place(local, cluster))
    given = (
        find_results(store, sweep, profile, sets or ()),
        store,
        sweep_name(sweep, profile, sets or ()),
    )
    done = forget(*given, function) if remove else evaluate(*given, function, rerun)
    print(*done.failures, done.summary, sep="\n", file=sys.stderr)
    emit(in_brief(Report(done.snapshot), *screen()), None)
    if done.failures:
        raise Exit(1)


def tag(
    sweep: SweepName,
    tag: Annotated[str, Argument(metavar="TAG", help="Such as submitted.")],
    profile: Profile = None,
    sets: Sets = None,
    storage: Storage = None,
    local: Local = False,
    cluster: Cluster = None,
) -> None:
    """Freezes a sweep's table as SWEEP@TAG, which no later sweep or cleaning changes.

    Example: engine tag table3-demo submitted
    """
    from engine.api.lookup import find_results, find_store
    from engine.api.reporting import laid_out
    from engine.api.tagging import freeze
    from engine.cluster.place import choose_place

    store = find_store(storage, choose_place(local, cluster))
    snapshot = find_results(store, sweep, profile, sets or ())
    print(freeze(laid_out(snapshot, store, sweep, profile, sets or ()), store, tag))


def export(
    sweep: SweepName,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The zip file.")],
    weights: Annotated[
        bool, Option("--weights", help="Also the trials' weights, and the files that they wrote.")
    ] = False,
    profile: Profile = None,
    sets: Sets = None,
    storage: Storage = None,
    local: Local = False,
    cluster: Cluster = None,
) -> None:
    """Packs a sweep's spec, code, versions, results, tables and figures into a zip file.

    Example: engine export table3-demo -o paper.zip
    """
    from engine.api import exporting
    from engine.api.lookup import find_results, find_store
    from engine.api.reporting import laid_out
    from engine.cluster.place import choose_place

    store = find_store(storage, choose_place(local, cluster))
    snapshot = find_results(store, sweep, profile, sets or ())
    snapshot = laid_out(snapshot, store, sweep, profile, sets or ())
    print(*exporting.export(snapshot, store, output, weights), sep="\n", file=sys.stderr)
