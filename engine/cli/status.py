"""`engine status`."""

from typing import Annotated

from typer import Argument

from engine.cli.options import Cluster, Local, Profile, Sets, Storage, stored_sweeps


def status(
    sweep: Annotated[
        str | None,
        Argument(help="A sweep's name or spec file. [default: all]", autocompletion=stored_sweeps),
    ] = None,
    profile: Profile = None,
    sets: Sets = None,
    storage: Storage = None,
    local: Local = False,
    cluster: Cluster = None,
) -> None:
    """Shows what is done, running, waiting and failed, with causes.

    Example: engine status table3-demo

    For one sweep it lists each cell, the latest step and value of each running trial, and the
    failures' tracebacks. It says what a waiting sweep waits for, in the cloud's or Slurm's own
    words. If trials are left and nothing drives them, it gives the command to go on.

    A trial counts as waiting until it has a worker. It is quiet, and may hang, when it uses no core
    and has printed and reported nothing for 30 seconds and for three times its longest recent step.
    """
    from engine.api.lookup import find_snapshot, find_store, sweep_name
    from engine.api.status import status_of_store, status_of_sweep
    from engine.cluster.place import choose_place

    store = find_store(storage, choose_place(local, cluster))
    if sweep is None:
        print(status_of_store(store))
    else:
        print(status_of_sweep(find_snapshot(store, sweep_name(sweep, profile, sets or ())), store))
