"""`sweep`: on this machine, or sent to a cluster."""

from dataclasses import replace

from engine.cluster.detaching import sweep_from_here
from engine.cluster.place import Place, lies_on_cluster
from engine.driver.request import Request
from engine.driver.sweep import Outcome
from engine.driver.watcher import Watcher
from engine.method import InputError


def sweep_at(place: Place, request: Request, watcher: Watcher, detach: bool = False) -> Outcome:
    """With `detach` it raises `Left` once the sweep has begun, unless nothing is to train."""
    if detach and request.debug:
        raise InputError("--debug needs the terminal, so it goes without --detach.")
    if not (place.is_local or request.debug or request.inline):
        from engine.cluster.submit import sweep_on_cluster

        return sweep_on_cluster(place, request, watcher, detach)
    if not request.storage and lies_on_cluster(None, place):
        flag = "--debug" if request.debug else "--inline"
        raise InputError(f"{flag} trains here, but the store is on {place}. Add --local.")
    request = replace(request, storage=place.storage(request.storage))
    return sweep_from_here(place, request, watcher, detach)
