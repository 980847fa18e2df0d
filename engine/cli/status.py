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
    """
    from engine.api.lookup import find_snapshot, find_store, sweep_name
    from engine.api.status import status_of_store, status_of_sweep
    from engine.cluster.place import choose_place

    store = find_store(storage, choose_place(local, cluster))
    if sweep is None:
        print(status_of_store(store))
    else:
        print(status_of_sweep(find_snapshot(store, sweep_name(sweep, profile, sets or ())), store))
