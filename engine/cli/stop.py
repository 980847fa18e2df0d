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

    It returns once the sweep has ended, and on Slurm it cancels all of its jobs. Finished trials
    stay, and the same `engine sweep` resumes. Only the sweep's owner can stop it. For a sweep that
    has a terminal on this machine, press Ctrl-C there.
    """
    from engine.api.lookup import sweep_name
    from engine.api.waiting import stop
    from engine.cluster.place import choose_place

    place = choose_place(local, cluster, address)
    print(stop(place, storage, sweep_name(sweep, profile, sets or ())), file=sys.stderr)
