"""`engine stop`."""

import sys

from engine.cli.options import Address, Cluster, Profile, Sets, SweepName


def stop(
    sweep: SweepName,
    profile: Profile = None,
    sets: Sets = None,
    cluster: Cluster = None,
    address: Address = None,
) -> None:
    """Stops a sweep that runs on a cluster.

    Example: engine stop table3-demo
    """
    from engine.api.lookup import sweep_name
    from engine.cluster.place import choose_place
    from engine.cluster.submit import stop_sweep

    place = choose_place(cluster=cluster, address=address)
    print(stop_sweep(place, sweep_name(sweep, profile, sets or ())), file=sys.stderr)
