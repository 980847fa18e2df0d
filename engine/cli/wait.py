"""`engine wait`."""

from engine.cli.ending import show_how_it_ends
from engine.cli.options import (
    Address,
    AsJson,
    Cluster,
    Local,
    Profile,
    Sets,
    Storage,
    SweepName,
    typed,
)


def wait(
    sweep: SweepName,
    profile: Profile = None,
    sets: Sets = None,
    as_json: AsJson = False,
    local: Local = False,
    cluster: Cluster = None,
    address: Address = None,
    storage: Storage = None,
) -> None:
    """Follows a sweep to its end, and gives its table and its exit code.

    Example: engine wait table3-demo

    It ends as `engine sweep` does, also if the sweep has ended already. Ctrl-C only lets go, and
    the sweep goes on.
    """
    from engine.api.lookup import sweep_name
    from engine.api.waiting import wait_for
    from engine.cluster.place import choose_place

    place, name = choose_place(local, cluster, address), sweep_name(sweep, profile, sets or ())
    lookup = typed(local=local, cluster=cluster, storage=storage)
    show_how_it_ends(lambda watcher: wait_for(place, storage, name, watcher), lookup, as_json)
