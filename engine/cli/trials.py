"""`engine logs`, `engine files` and `engine explain`."""

import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from engine.cli.options import Cluster, Local, Profile, Sets, Storage, SweepName, Where

Seed = Annotated[int | None, Option(metavar="N", help="Only the trials with this seed.")]


def logs(
    sweep: SweepName,
    where: Where = None,
    seed: Seed = None,
    failed: Annotated[bool, Option("--failed", help="Only the trials that failed.")] = False,
    follow: Annotated[bool, Option("--follow", "-f", help="Goes on while they train.")] = False,
    profile: Profile = None,
    sets: Sets = None,
    storage: Storage = None,
    local: Local = False,
    cluster: Cluster = None,
) -> None:
    """Prints what a sweep's trials, and their child processes, printed.

    Example: engine logs single_teacher-demo --where variant=JoCoT --seed 0

    That is both standard output and standard error. A failed trial's traceback follows its log. A
    resumed trial has a part for each start, and a trial with several workers has one for each rank.
    The trials of a pack share one log.

    The values of `pass_env` are masked. What a trial prints under `--debug` is not kept.
    """
    from engine.api import logs
    from engine.api.lookup import find_store, sweep_name
    from engine.cluster.place import choose_place

    store = partial(find_store, storage, choose_place(local, cluster))
    name, is_empty = sweep_name(sweep, profile, sets or ()), True
    with suppress(KeyboardInterrupt):
        for text in logs.logs(store, name, where or (), seed, failed, follow):
            sys.stdout.buffer.write(text)
            sys.stdout.buffer.flush()
            is_empty = False
        if is_empty:
            print(f"None of those trials has {'failed' if failed else 'printed'}.", file=sys.stderr)


def files(
    sweep: SweepName,
    where: Where = None,
    seed: Seed = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Copies them into this folder.")
    ] = None,
    profile: Profile = None,
    sets: Sets = None,
    storage: Storage = None,
    local: Local = False,
    cluster: Cluster = None,
) -> None:
    """Lists or copies out the files and weights of a sweep's finished trials.

    Example: engine files single_teacher-demo --where variant=JoCoT --seed 0 -o kept

    Each is named `CELL/seed-N/PATH`. They are what the table's trials wrote, the artifacts that
    they logged, under `mlflow/`, and `weights.pt`, which holds the weights or the state that
    `run.report` was given. Search trials keep no weights.
    """
    from engine.api.lookup import find_results, find_store
    from engine.api.trials import list_or_copy
    from engine.cluster.place import choose_place

    store = find_store(storage, choose_place(local, cluster))
    snapshot = find_results(store, sweep, profile, sets or ())
    print(list_or_copy(snapshot, store, where or (), seed, output))


def explain(
    sweep: SweepName,
    where: Where = None,
    seed: Seed = None,
    metric: Annotated[str | None, Option(metavar="NAME", help="Only this metric.")] = None,
    profile: Profile = None,
    sets: Sets = None,
    storage: Storage = None,
    local: Local = False,
    cluster: Cluster = None,
) -> None:
    """Shows the step and the line that each value of a table came from.

    Example: engine explain single_teacher-demo --where variant=JoCoT --seed 0

    It also lists what it left out of a command's output, and works on a trial that is in doubt or
    still running. Without `--where` it shows one trial: the first in doubt, or else the first that
    has begun.
    """
    from engine.api import explaining
    from engine.api.lookup import find_snapshot, find_store, sweep_name
    from engine.cluster.place import choose_place

    store = find_store(storage, choose_place(local, cluster))
    snapshot = find_snapshot(store, sweep_name(sweep, profile, sets or ()))
    for line in explaining.explain(snapshot, store, where or (), seed, metric):
        print(line)
