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

    The function takes an `engine.Trial` and returns a dict of numbers. It is called for one trial
    after another on this machine, with the random generators seeded by the trial's seed. Its
    metrics get the same tests as any other, and cannot take a name that the table already has.

    Values are cached. The function is called again if the trial is retrained, or if a file that it
    read changes in more than comments. Use `--rerun` after changing a library, or data that only
    compiled code reads.

    A trial that is added or retrained later lacks the metrics until you run this again, and the
    table says so. If the function fails on some trials, the others keep their values and the exit
    code is 1.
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

    `SWEEP@TAG` then works wherever a stored sweep is named. It keeps the results, the layout and
    the code that the sweep had, with its curves, weights and files, even if the sweep is removed.
    Logs and MLflow's runs are not frozen. `engine eval` can add metrics to a tag, but cannot change
    any.

    A tag has up to 40 letters, digits, dots and dashes. `engine store show` lists the tags, and
    `engine store remove SWEEP@TAG` removes one.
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

    The file holds the project's snapshot with its spec, and in `runs/` a store with the results,
    curves and outputs. `exported/` has the table in each format, the figures, `versions.txt` and
    each `engine eval` function's file. Its `README.txt` gives the commands that print the table and
    train it again.

    Data sets are left out, and so are large, ignored and cluster files.

    An export is not anonymous. It has every file of the snapshot, and its results name your
    machines and folders. Look through it before you send it.
    """
    from engine.api import exporting
    from engine.api.lookup import find_results, find_store
    from engine.api.reporting import laid_out
    from engine.cluster.place import choose_place

    store = find_store(storage, choose_place(local, cluster))
    snapshot = find_results(store, sweep, profile, sets or ())
    snapshot = laid_out(snapshot, store, sweep, profile, sets or ())
    print(*exporting.export(snapshot, store, output, weights), sep="\n", file=sys.stderr)
