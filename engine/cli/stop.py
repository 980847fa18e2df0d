"""`engine stop`."""

import sys

from engine.cli.options import Address, Cluster, Local, Profile, Sets, Storage, SweepName


def stop(
    sweep: SweepName,
    profile: Profile = None,
    sets: Sets = None,
    cluster: Cluster = None,
    address: Address = None,
    local: Local = False,
    storage: Storage = None,
) -> None:
    """Stops a sweep that runs detached, or on a cluster.

    Example: engine stop table3-demo
    """
    from engine.api.lookup import sweep_name
    from engine.api.waiting import stop
    from engine.cluster.place import choose_place

    place = choose_place(local, cluster, address)
    print(stop(place, storage, sweep_name(sweep, profile, sets or ())), file=sys.stderr)
