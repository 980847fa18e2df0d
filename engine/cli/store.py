"""`engine store show`, `remove` and `clean`."""

import sys
from functools import partial
from typing import Annotated

import typer
from typer import Option

from engine.cli.options import Cluster, Local, Profile, Sets, Storage, SweepName

Yes = Annotated[bool, Option("--yes", "-y", help="Removes without asking.")]

app = typer.Typer(
    help="Shows what the store holds, and frees space.\n\nExample: engine store show",
    no_args_is_help=True,
)


@app.command()
def show(storage: Storage = None, local: Local = False, cluster: Cluster = None) -> None:
    """Lists the store's sweeps and their sizes.

    Example: engine store show

    Tags are listed too, and each has the size that nothing else shares. Below come the trials that
    `engine store clean` would remove.
    """
    from engine.api.housekeeping import describe_store
    from engine.api.lookup import find_store
    from engine.cluster.place import choose_place

    print(describe_store(find_store(storage, choose_place(local, cluster))))


@app.command()
def remove(
    sweep: SweepName,
    yes: Yes = False,
    profile: Profile = None,
    sets: Sets = None,
    storage: Storage = None,
    local: Local = False,
    cluster: Cluster = None,
) -> None:
    """Removes a sweep, and those of its trials that no other sweep uses.

    Example: engine store remove table3-demo

    It removes only a sweep or a tag of yours, and spares the trials of other sweeps' earlier
    revisions too. It says what would go and asks first. It refuses while a sweep runs on the store.
    MLflow keeps its runs.
    """
    from engine.api.housekeeping import remove_sweep
    from engine.api.lookup import find_store, sweep_name
    from engine.cluster.place import choose_place

    store = find_store(storage, choose_place(local, cluster))
    print(remove_sweep(store, sweep_name(sweep, profile, sets or ()), partial(_confirm, yes)))


@app.command()
def clean(
    outdated: Annotated[
        bool, Option("--outdated", help="Also those that only earlier revisions of yours used.")
    ] = False,
    weights: Annotated[
        bool, Option("--weights", help="Frees weights and files over 1 MB, and keeps every table.")
    ] = False,
    yes: Yes = False,
    storage: Storage = None,
    local: Local = False,
    cluster: Cluster = None,
) -> None:
    """Removes the trials that belong to no sweep or, with --weights, what makes trials large.

    Example: engine store clean --outdated

    It says what would go and asks first. It refuses while a sweep runs on the store, and removes
    only files that engine has named.

    With `--weights`, every table, curve and log stays. It spares tags, the trials that other
    people's sweeps use, and the checkpoints of unfinished trials. A freed trial is trained again
    only if a new trial needs its weights or files.
    """
    from engine.api import housekeeping
    from engine.api.lookup import find_store
    from engine.cluster.place import choose_place

    store = find_store(storage, choose_place(local, cluster))
    if outdated or not weights:
        print(housekeeping.clean(store, outdated, partial(_confirm, yes)))
    if weights:
        print(housekeeping.free_weights(store, partial(_confirm, yes)))


def _confirm(yes: bool, sentence: str) -> bool:
    print(sentence, file=sys.stderr)
    if not (yes or sys.stdin.isatty()):
        print("Add --yes to go ahead.", file=sys.stderr)
        return False
    return yes or typer.confirm("Go ahead?", err=True)
