"""`sweep`: on this machine, or sent to a cluster."""

from dataclasses import replace

from engine.cluster.place import Place, lies_on_cluster
from engine.driver.request import Request
from engine.driver.sweep import Outcome, run_sweep
from engine.driver.watcher import Watcher
from engine.method import InputError


def sweep_at(place: Place, request: Request, watcher: Watcher) -> Outcome:
    if not (place.is_local or request.debug or request.inline):
        from engine.cluster.submit import sweep_on_cluster

        return sweep_on_cluster(place, request, watcher)
    if not request.storage and lies_on_cluster(None, place):
        flag = "--debug" if request.debug else "--inline"
        raise InputError(f"{flag} trains here, but the store is on {place}. Add --local.")
    return run_sweep(replace(request, storage=place.storage(request.storage)), watcher)
